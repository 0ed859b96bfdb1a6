//! Publishing one message, a batch, or a signal.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};
use utoipa::ToSchema;

use super::input::{bad_name, parse, parse_with};
use super::{Call, Failure, Response, Work};
use crate::config::Config;
use crate::dedup::{Author, Outcome};
use crate::name;
use crate::position::Position;
use crate::refusal::Refusal;
use crate::store::{Append, Reply, Request};
use crate::trace::TraceContext;
use crate::wire::{Draft, Field, Fields, json, outbound};

/// The usual length of a [`Receipt`] as JSON.
const RECEIPT_BYTES: usize = 48;

// This and `BatchResult` are written by hand. Their `serde` attributes shape the schema.
/// Where a message is stored.
#[derive(Debug, ToSchema)]
pub struct Receipt {
    /// The message's position.
    #[serde(flatten)]
    pub position: Position,
    /// Present if this was a repeat, and the position is the first message's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub duplicate: bool,
}

/// What became of one entry of a batch.
#[derive(Debug, ToSchema)]
#[serde(untagged)]
pub enum BatchResult {
    /// It is stored.
    Stored(Receipt),
    /// It was refused, with 422 or 507.
    Refused(Failure),
}

impl Call {
    /// `POST /v1/channels/{c}/messages`. `keys` are the request's idempotency headers.
    pub fn publish(
        config: &Config,
        channel: &str,
        from: Option<&str>,
        keys: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Self, Response> {
        let mut headers = serde_json::Map::new();
        for &(header, key) in keys {
            if headers.insert(header.into(), key.into()).is_some_and(|other| other != key) {
                return Err(Refusal::BadKey.into());
            }
        }
        let headers = (!keys.is_empty())
            .then(|| serde_json::value::to_raw_value(&headers).expect("strings serialize"));
        let draft = Draft::new(channel, parse(body)?, headers.as_deref())?;
        let mut append = Append::sized_for(body);
        append.begin(None);
        append.push(config, Author::Api(checked_from(from)?), 0, &draft)?;
        Ok(Self::append_one(append))
    }

    pub(crate) fn append_one(append: Append) -> Self {
        Self::ask(Request::Append(Arc::new(append)), receipt)
    }

    /// `POST /v1/messages`.
    pub fn batch(config: &Config, body: &[u8]) -> Result<Self, Response> {
        let mut batch = Batch { config, append: Append::sized_for(body), fault: None };
        batch.append.begin(None);
        let parsed = parse_with(body, &mut batch);
        let Batch { append, fault, .. } = batch;
        if let Some(cause) = fault {
            let index = append.count();
            return Err(Response::error(
                400,
                &format!("entry {index}: {cause}; nothing was stored"),
            ));
        }
        parsed?;
        Ok(Self::append(append))
    }

    /// Answered with a [`BatchResult`] for each entry.
    pub(super) fn append(append: Append) -> Self {
        Self::ask(Request::Append(Arc::new(append)), receipts)
    }

    /// Puts `context` among the headers of each message that it publishes, unless that has its own.
    /// The limits have been checked, so tracing a request never gets it refused.
    pub fn within(mut self, context: &TraceContext) -> Self {
        if let Work::Ask(Request::Append(append), _) = &mut self.0
            && let Some(append) = Arc::get_mut(append)
        {
            append.rewrite_bodies(|body, out| context.write_into(body, out));
        }
        self
    }

    /// `POST /v1/channels/{c}/signals`.
    pub fn signal(
        config: &Config,
        channel: &str,
        from: Option<&str>,
        body: &[u8],
    ) -> Result<Self, Response> {
        let draft = Draft::new(channel, parse(body)?, None)?;
        let body = draft.signal_body(config, checked_from(from)?)?;
        Ok(Self::ask(Request::Signal(None, channel.into(), body), Response::done))
    }
}

/// Checks a batch's entries as they are read, since a list of them all can be far above its JSON.
struct Batch<'a> {
    config: &'a Config,
    append: Append,
    /// What is wrong with the entry at which reading stopped.
    fault: Option<String>,
}

impl<'de> DeserializeSeed<'de> for &mut Batch<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Batch<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of messages")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(fields) = entries.next_element()? {
            if let Err(cause) = push_entry(self.config, &fields, &mut self.append) {
                return Err(de::Error::custom(self.fault.insert(cause)));
            }
        }
        Ok(())
    }
}

pub(crate) fn push_entry(
    config: &Config,
    fields: &Fields<'_>,
    append: &mut Append,
) -> Result<(), String> {
    let from: Option<Cow<'_, str>> = fields.text(Field::From)?;
    if let Some(from) = &from {
        name::check_user(from).map_err(|cause| format!("`from` {cause}"))?;
    }
    Draft::from_fields(fields)
        .and_then(|draft| append.push(config, Author::Api(from.as_deref()), 0, &draft))
        .map_err(|refusal| refusal.to_string())
}

fn checked_from(from: Option<&str>) -> Result<Option<&str>, Response> {
    from.map_or(Ok(()), name::check_user).map(|()| from).map_err(bad_name("`from`"))
}

fn receipt(reply: Reply) -> Option<Response> {
    let Reply::Appended(_, outcomes) = reply else { return None };
    let (result, mut body) = (BatchResult::from(outcomes[0]), Vec::with_capacity(RECEIPT_BYTES));
    result.write(&mut body);
    let status = match result {
        BatchResult::Stored(Receipt { duplicate: false, .. }) => 201,
        BatchResult::Stored(_) => 200,
        BatchResult::Refused(failure) => failure.code,
    };
    Some(Response { status, body: body.into() })
}

fn receipts(reply: Reply) -> Option<Response> {
    let Reply::Appended(_, outcomes) = reply else { return None };
    let mut body = Vec::with_capacity(outcomes.len() * RECEIPT_BYTES);
    body.push(b'[');
    for (index, outcome) in outcomes.into_iter().enumerate() {
        body.extend((index > 0).then_some(b','));
        BatchResult::from(outcome).write(&mut body);
    }
    body.push(b']');
    Some(Response { status: 200, body: body.into() })
}

impl BatchResult {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Stored(it) => outbound::receipt(out, r#"{"offset":"#, it.position, it.duplicate),
            Self::Refused(failure) => json::value(out, failure),
        }
    }
}

impl From<Outcome> for BatchResult {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Stored(position) => Self::Stored(Receipt { position, duplicate: false }),
            Outcome::Duplicate(position) => Self::Stored(Receipt { position, duplicate: true }),
            Outcome::Refused(refusal) => Self::Refused(refusal.into()),
            _ => unreachable!("the other outcomes concern a `seq`, and the API has none"),
        }
    }
}
