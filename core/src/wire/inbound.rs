//! What a client says, parsed without copying.

use std::borrow::Cow;

use super::{Draft, Field, Fields, json};
use crate::name;
use crate::position::Position;
use crate::presence::Version;
use crate::refusal::Refusal;

/// A client's text frame.
#[derive(Debug)]
pub(crate) struct Inbound<'a> {
    /// Its `type`, for the `op` of an error.
    pub op: Option<Cow<'a, str>>,
    /// Its `channel`, valid or not, if it is anything but a publish.
    pub channel: Option<Cow<'a, str>>,
    /// What it asks, or why it asks nothing that we know.
    pub command: Result<Command<'a>, String>,
}

/// Commands that concern a channel find it, checked, in [`Inbound::channel`].
#[derive(Debug)]
pub(crate) enum Command<'a> {
    Hello(Hello<'a>),
    Refresh(Option<Cow<'a, str>>),
    Bye,
    Publish {
        seq: u64,
        draft: Result<Draft<'a>, Refusal>,
    },
    Signal(Result<Draft<'a>, Refusal>),
    Subscribe(Subscribe<'a>),
    Unsubscribe,
    Ack(Position),
    History {
        before: Option<u64>,
        limit: Option<u64>,
    },
    /// With the JSON text of its `seq`.
    Heartbeat(&'a str),
    /// With its `seq`, or 0 if that is none that we could have sent.
    HeartbeatAck(u64),
}

#[derive(Debug)]
pub(crate) struct Hello<'a> {
    pub token: Option<Cow<'a, str>>,
    pub resume: Option<Cow<'a, str>>,
    pub attempt: Option<u64>,
    /// The client promises to answer heartbeats as they arrive.
    pub prompt: bool,
    /// The client probes the link, and gives it up within seconds if it hears nothing.
    pub probes: bool,
}

#[derive(Debug)]
pub(crate) struct Subscribe<'a> {
    pub after: Option<Position>,
    pub cursor: Option<Cow<'a, str>>,
    pub last: Option<u64>,
    pub redeliver: bool,
    /// The state of the room that the client already has.
    pub presence: Version,
    pub paused: bool,
}

/// An error repeats a frame's `type` and `channel` only up to this length.
const MAX_ECHO: usize = 1024;

impl<'a> Inbound<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        let fields = match serde_json::from_str::<Fields<'_>>(text) {
            Ok(fields) => fields,
            Err(error) => {
                let msg = match error.is_data() {
                    true => "a message must be a JSON object".into(),
                    false => format!("not JSON: {error}"),
                };
                return Self { op: None, channel: None, command: Err(msg) };
            }
        };
        let echo =
            |field| fields.raw(field).and_then(json::as_text).filter(|t| t.len() <= MAX_ECHO);
        let op = echo(Field::Type);
        let channel = if op.as_deref() == Some("publish") { None } else { echo(Field::Channel) };
        let command = command(op.as_deref(), &fields);
        Self { op, channel, command }
    }
}

fn command<'a>(op: Option<&str>, fields: &Fields<'a>) -> Result<Command<'a>, String> {
    let required = |field| Fields::require(field, fields.count(field)?);
    // A credential of the wrong type is a bad credential, and is refused as one.
    let credential = |field| fields.given(field).map(|raw| json::as_text(raw).unwrap_or_default());
    if let Some("subscribe" | "unsubscribe" | "ack" | "history") = op {
        let channel = Fields::require(Field::Channel, fields.text(Field::Channel)?)?;
        name::check(&channel).map_err(|cause| format!("the channel's name {cause}"))?;
    }
    Ok(match op.ok_or("`type` is missing or is not a short string")? {
        "publish" => match required(Field::Seq)? {
            0 => return Err("`seq` counts from 1".into()),
            seq => Command::Publish { seq, draft: Draft::from_fields(fields) },
        },
        "ack" => {
            let id =
                fields.read(Field::Id, "a message's id", |raw| serde_json::from_str(raw).ok())?;
            Command::Ack(Position { offset: required(Field::Offset)?, id })
        }
        "signal" => {
            Command::Signal(Draft::from_fields(fields).map(|d| Draft { headers: None, ..d }))
        }
        "heartbeat" => {
            let number =
                |raw: &'a str| (raw.len() < 32 && raw.parse::<f64>().is_ok()).then_some(raw);
            Command::Heartbeat(Fields::require(
                Field::Seq,
                fields.read(Field::Seq, "a number", number)?,
            )?)
        }
        "heartbeat_ack" => Command::HeartbeatAck(required(Field::Seq).unwrap_or(0)),
        "subscribe" => Command::Subscribe(subscribe(fields)?),
        "unsubscribe" => Command::Unsubscribe,
        "history" => match fields.count(Field::Limit)? {
            Some(0) => return Err("`limit` must be at least 1".into()),
            limit => Command::History { before: fields.count(Field::Before)?, limit },
        },
        "hello" => Command::Hello(Hello {
            token: credential(Field::Token),
            resume: credential(Field::Resume),
            attempt: fields.count(Field::Attempt)?,
            prompt: fields.flag(Field::Prompt)?,
            probes: fields.flag(Field::Probes)?,
        }),
        "refresh" => Command::Refresh(credential(Field::Token)),
        "bye" => Command::Bye,
        _ => return Err("unknown message type".into()),
    })
}

fn subscribe<'a>(fields: &Fields<'a>) -> Result<Subscribe<'a>, String> {
    let cursor = fields.text(Field::Cursor)?;
    if let Some(cursor) = &cursor {
        name::check(cursor).map_err(|cause| format!("the cursor's name {cause}"))?;
    }
    let redeliver = fields.flag(Field::Redeliver)?;
    if redeliver && cursor.is_none() {
        return Err("`redeliver` needs a `cursor`".into());
    }
    let position = r#"a position such as {"offset":41,"id":"…"}"#;
    Ok(Subscribe {
        after: fields.read(Field::After, position, |raw| json::object(raw.as_bytes()).ok())?,
        cursor,
        last: fields.count(Field::Last)?,
        redeliver,
        paused: fields.flag(Field::Paused)?,
        presence: fields.read(Field::Presence, "the `version` of a `presence` frame", |raw| {
            serde_json::from_str(raw).ok()
        })?,
    })
}
