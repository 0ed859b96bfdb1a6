//! What a 2xx response asks for: replies to calls, rejections, and other messages to publish.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::batch::Batch;
use super::{dead, preamble};
use crate::api::push_entry;
use crate::call;
use crate::config::Config;
use crate::dedup::Author;
use crate::id::MessageId;
use crate::store::Append;
use crate::wire::{Draft, Fields, json};

/// Other fields are ignored, as is any body that is not an object: most backends say "OK" somehow.
#[derive(Deserialize)]
struct Body<'a> {
    #[serde(borrow)]
    reply: Option<Vec<Reply<'a>>>,
    #[serde(borrow)]
    reject: Option<Vec<Rejection<'a>>>,
    #[serde(borrow)]
    publish: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply<'a> {
    id: MessageId,
    #[serde(borrow)]
    data: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rejection<'a> {
    id: MessageId,
    #[serde(borrow)]
    reason: Option<Cow<'a, str>>,
}

/// As much of a message as says who waits for its reply.
#[derive(Deserialize)]
struct Caller<'a> {
    #[serde(borrow)]
    from: Option<Cow<'a, str>>,
    headers: Option<BTreeMap<String, String>>,
}

/// What to append together with the cursors' move.
#[derive(Debug)]
pub(super) struct Effects {
    pub append: Append,
    /// How many of its messages are dead letters.
    pub rejected: usize,
}

impl Effects {
    pub(super) fn none(webhook: &str) -> Self {
        let mut append = Append::with_preamble(preamble(webhook));
        append.begin(None);
        Self { append, rejected: 0 }
    }

    /// Reads the response to `batch`. If any of it is wrong, none of it counts.
    pub(super) fn read(
        config: &Config,
        webhook: &str,
        batch: &Batch,
        body: &[u8],
    ) -> Result<Self, String> {
        let mut effects = Self::none(webhook);
        let body = json::without_bom(body);
        if !body.trim_ascii_start().starts_with(b"{") {
            return Ok(effects);
        }
        let Body { reply, reject, publish } =
            serde_json::from_slice(body).map_err(|cause| without_value(cause.to_string()))?;
        let messages: BTreeMap<_, _> = match (&reply, &reject) {
            (None, None) => BTreeMap::new(),
            _ => batch.messages().collect(),
        };
        let find = |list: &str, id, seen: &mut BTreeSet<_>| match messages.get(&id) {
            Some(message) if seen.insert(id) => Ok(*message),
            Some(_) => Err(format!("`{list}` names the message {id} twice")),
            None => Err(format!("`{list}` names the message {id}, which is not in the request")),
        };

        // A caller who has its reply can count on finding what was published with it.
        for (index, entry) in publish.into_iter().flatten().enumerate() {
            serde_json::from_str::<Fields<'_>>(entry.get())
                .map_err(|cause| without_value(json::cause(&cause)))
                .and_then(|fields| push_entry(config, &fields, &mut effects.append))
                .map_err(|cause| format!("entry {index} of `publish`: {cause}"))?;
        }
        let (mut rejected, mut replied) = (BTreeSet::new(), BTreeSet::new());
        for Rejection { id, reason } in reject.into_iter().flatten() {
            let message = find("reject", id, &mut rejected)?;
            dead::bury(&mut effects.append, webhook, reason.as_deref(), message);
        }
        for Reply { id, data } in reply.into_iter().flatten() {
            effects
                .reply(config, find("reply", id, &mut replied)?, data)
                .map_err(|cause| format!("the reply to the message {id}: {cause}"))?;
        }
        Ok(Self { rejected: rejected.len(), ..effects })
    }

    /// A reply to what is no call is dropped, or any publisher could make a response invalid.
    fn reply(&mut self, config: &Config, message: &[u8], data: &RawValue) -> Result<(), String> {
        let Ok(Caller { from: Some(user), headers: Some(headers) }) =
            serde_json::from_slice(message)
        else {
            return Ok(());
        };
        let Some(call) = call::id(headers.iter().map(|(name, value)| (&**name, &**value))) else {
            return Ok(());
        };
        let headers = serde_json::value::to_raw_value(&BTreeMap::from([(call::HEADER, call)]));
        let (channel, headers) = (call::replies(&user), headers.expect("strings serialize"));
        Draft::new(&channel, data, Some(&headers))
            .and_then(|draft| self.append.push(config, Author::Api(None), 0, &draft))
            .map_err(|refusal| refusal.to_string())
    }
}

/// serde quotes a value that it did not expect. That may be a payload, and this text is logged.
fn without_value(cause: String) -> String {
    match cause.rsplit_once(", expected ") {
        Some((_, expected)) if cause.starts_with("invalid ") => format!("expected {expected}"),
        _ => cause,
    }
}
