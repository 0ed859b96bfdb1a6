//! The HTTP API without HTTP: each request checked and turned into a [`Call`], and its
//! [`Response`]. The adapter routes, authenticates and moves bytes.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::config::Config;
use crate::dedup::{Author, Outcome};
use crate::id::MessageId;
use crate::name::{self, Name, NameError};
use crate::position::Position;
use crate::refusal::Refusal;
use crate::store::{Append, Cursor, Page, Read, Request, Start};
use crate::wire::outbound::Messages;
use crate::wire::{Draft, Field, Fields, json};

/// Messages in a page or a `history` answer when no `limit` is given.
pub(crate) const DEFAULT_LIMIT: usize = 100;

/// A checked request, for [`Gateway::handle_call`](crate::gateway::Gateway::handle_call).
#[derive(Clone, Debug)]
pub struct Call(pub(crate) Work);

#[derive(Clone, Debug)]
pub(crate) enum Work {
    /// One request, whose reply is the answer.
    Ask(Request),
    /// As `Ask`, answered with a list even if it has one entry.
    Batch(Request),
    /// A read that may wait this long for a message.
    Read(Read, Duration),
    Revoke(Name),
}

/// An HTTP status and a JSON body, which is empty for 204.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The status.
    pub status: u16,
    /// The body, which several answers may share.
    pub body: Bytes,
}

/// The query of `GET /v1/channels/{c}/messages`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadQuery {
    /// The offset to read after.
    pub after: Option<u64>,
    /// The id of the message at that offset.
    pub after_id: Option<MessageId>,
    /// The API's cursor to read after, if `after` is not given.
    pub cursor: Option<String>,
    /// At most this many messages.
    pub limit: Option<usize>,
    /// Seconds to wait if there is nothing to read.
    pub wait: Option<f64>,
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
        let mut append = Append::default();
        append.begin(None);
        append.push(config, Author::Api(checked_from(from)?), 0, &draft)?;
        Ok(Self(Work::Ask(Request::Append(Arc::new(append)))))
    }

    /// `POST /v1/messages`.
    pub fn batch(config: &Config, body: &[u8]) -> Result<Self, Response> {
        let mut batch = Batch { config, append: Append::default(), fault: None };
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
        Ok(Self(Work::Batch(Request::Append(Arc::new(append)))))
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
        Ok(Self(Work::Ask(Request::Signal(None, channel.into(), body))))
    }

    /// `GET /v1/channels/{c}/messages`.
    pub fn read(config: &Config, channel: &str, query: ReadQuery) -> Result<Self, Response> {
        let (most, longest) = (config.limits.page_messages, config.timeouts.long_poll);
        let bad = |msg: &str| Response::error(400, msg);
        let start = match (query.after, query.after_id, query.cursor) {
            (Some(offset), id, _) => Start::After(Position { offset, id }),
            (None, Some(_), _) => return Err(bad("`after_id` needs `after`")),
            (None, None, Some(name)) => Start::Cursor(own_cursor(&name)?),
            (None, None, None) => Start::After(Position::START),
        };
        let limit = query.limit.unwrap_or(DEFAULT_LIMIT.min(most));
        if !(1..=most).contains(&limit) {
            return Err(bad(&format!("`limit` must be from 1 to {most}")));
        }
        let wait = Duration::try_from_secs_f64(query.wait.unwrap_or(0.0)).ok();
        let wait = wait.filter(|&wait| wait <= longest).ok_or_else(|| {
            bad(&format!("`wait` must be from 0 to {} seconds", longest.as_secs_f64()))
        })?;
        let (channel, bytes) = (checked_channel(channel)?, config.limits.page_size);
        Ok(Self(Work::Read(Read { channel, start, limit, bytes, watch: !wait.is_zero() }, wait)))
    }

    /// `GET /v1/channels/{c}`.
    pub fn describe(channel: &str) -> Result<Self, Response> {
        Ok(Self(Work::Ask(Request::Describe(checked_channel(channel)?))))
    }

    /// `PUT /v1/channels/{c}/cursors/{name}`.
    pub fn set_cursor(channel: &str, name: &str, body: &[u8]) -> Result<Self, Response> {
        let position =
            json::object(parse::<&RawValue>(body)?.get().as_bytes()).map_err(|cause| {
                Response::error(400, &format!("the body is no position: {}", json::cause(&cause)))
            })?;
        let request = Request::SetCursor(checked_channel(channel)?, own_cursor(name)?, position);
        Ok(Self(Work::Ask(request)))
    }

    /// `POST /v1/users/{sub}/revoke`.
    pub fn revoke(user: &str) -> Result<Self, Response> {
        name::check_user(user).map_err(bad_name("the user's name"))?;
        Ok(Self(Work::Revoke(user.into())))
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

fn push_entry(config: &Config, fields: &Fields<'_>, append: &mut Append) -> Result<(), String> {
    let from: Option<Cow<'_, str>> = fields.text(Field::From)?;
    if let Some(from) = &from {
        name::check_user(from).map_err(|cause| format!("`from` {cause}"))?;
    }
    Draft::from_fields(fields)
        .and_then(|draft| append.push(config, Author::Api(from.as_deref()), 0, &draft))
        .map_err(|refusal| refusal.to_string())
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Response> {
    parse_with(body, PhantomData)
}

/// Reads a body as JSON, with or without the byte order mark that Windows tools put first.
fn parse_with<'a, S: DeserializeSeed<'a>>(body: &'a [u8], seed: S) -> Result<S::Value, Response> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let text = str::from_utf8(body)
        .map_err(|cause| Response::error(400, &format!("the body is not UTF-8: {cause}")))?;
    let mut reader = serde_json::Deserializer::from_str(text);
    seed.deserialize(&mut reader).and_then(|value| reader.end().map(|()| value)).map_err(|cause| {
        let fault = if cause.is_data() { "has the wrong shape" } else { "is not JSON" };
        Response::error(400, &format!("the body {fault}: {cause}"))
    })
}

fn bad_name(what: &str) -> impl FnOnce(NameError) -> Response {
    move |cause| Response::error(400, &format!("{what} {cause}"))
}

fn checked_channel(channel: &str) -> Result<Name, Response> {
    name::check(channel).map(|()| channel.into()).map_err(bad_name("the channel's name"))
}

fn checked_from(from: Option<&str>) -> Result<Option<&str>, Response> {
    from.map_or(Ok(()), name::check_user).map(|()| from).map_err(bad_name("`from`"))
}

fn own_cursor(name: &str) -> Result<Cursor, Response> {
    name::check(name).map_err(bad_name("the cursor's name"))?;
    Ok(Cursor { user: None, name: name.into() })
}

/// What became of one message.
#[derive(Serialize)]
#[serde(untagged)]
enum Receipt {
    Stored(Position),
    Duplicate {
        #[serde(flatten)]
        position: Position,
        duplicate: bool,
    },
    Refused {
        code: u16,
        msg: String,
    },
}

impl From<Outcome> for Receipt {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Stored(position) => Self::Stored(position),
            Outcome::Duplicate(position) => Self::Duplicate { position, duplicate: true },
            Outcome::Refused(why) => Self::Refused { code: why.code(), msg: why.to_string() },
            _ => unreachable!("the other outcomes concern a `seq`, and the API has none"),
        }
    }
}

impl Response {
    /// `{"code":…,"msg":…}` under the same status.
    pub fn error(status: u16, msg: &str) -> Self {
        Self::json(status, &serde_json::json!({ "code": status, "msg": msg }))
    }

    pub(crate) fn json(status: u16, value: &impl Serialize) -> Self {
        let mut body = Vec::new();
        json::value(&mut body, value);
        Self { status, body: body.into() }
    }

    pub(crate) fn no_content() -> Self {
        Self { status: 204, body: Bytes::new() }
    }

    pub(crate) fn receipt(outcome: Outcome) -> Self {
        let receipt = Receipt::from(outcome);
        let status = match receipt {
            Receipt::Stored(_) => 201,
            Receipt::Duplicate { .. } => 200,
            Receipt::Refused { code, .. } => code,
        };
        Self::json(status, &receipt)
    }

    pub(crate) fn receipts(outcomes: Vec<Outcome>) -> Self {
        Self::json(200, &outcomes.into_iter().map(Receipt::from).collect::<Vec<_>>())
    }

    pub(crate) fn page(channel: &str, page: &Page) -> Self {
        let mut body = vec![b'{'];
        Messages::of(channel).write_list(&mut body, &page.run);
        if let Some(gap) = page.gap() {
            body.extend_from_slice(br#","gap":"#);
            json::value(&mut body, &gap);
        }
        body.push(b'}');
        Self { status: 200, body: body.into() }
    }

    pub(crate) fn empty_page() -> Self {
        Self { status: 200, body: Bytes::from_static(br#"{"messages":[]}"#) }
    }

    pub(crate) fn store_away() -> Self {
        Self::error(503, "outcome unknown: the store is not answering")
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        Self::error(refusal.code(), &refusal.to_string())
    }
}
