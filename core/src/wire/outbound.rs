//! What the gateway says. Each function appends one JSON object to the caller's buffer.

use serde::Serialize;

use super::{Announced, json};
use crate::dedup::Outcome;
use crate::position::{Gap, Position};
use crate::store::{Record, Run};

/// The messages that are rare enough to go through serde.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Outbound<'a> {
    Welcome {
        session: String,
        user: &'a str,
        resume: String,
        resumed: bool,
        last_seq: u64,
        expires_in_ms: u64,
        limits: Announced,
    },
    Refreshed {
        expires_in_ms: u64,
    },
    Subscribed {
        channel: &'a str,
        position: Position,
        head: u64,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        presence: bool,
    },
    Unsubscribed {
        channel: &'a str,
    },
    Gap {
        channel: &'a str,
        #[serde(flatten)]
        gap: Gap,
    },
    Acked {
        channel: &'a str,
        offset: u64,
    },
    Heartbeat {
        seq: u64,
    },
    Error(Error<'a>),
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Error<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<&'a str>,
    pub code: u16,
    pub msg: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

/// The answer to the publish numbered `seq`.
pub(crate) fn answer(out: &mut Vec<u8>, seq: u64, outcome: Outcome) {
    let msg = match outcome {
        Outcome::Stored(position) | Outcome::Duplicate(position) => {
            json::number(out, r#"{"type":"published","seq":"#, seq);
            let is_duplicate = matches!(outcome, Outcome::Duplicate(_));
            return receipt(out, r#","offset":"#, position, is_duplicate);
        }
        Outcome::Repeat => "duplicate sequence".into(),
        Outcome::Refused(refusal) => refusal.to_string(),
        Outcome::Forgotten => "outcome unknown: this `seq` is too old to look up".into(),
        Outcome::Skipped(next) => format!("`seq` skips ahead: the next is {next}"),
    };
    let code = outcome.code().expect("it has no position");
    let error = Error { op: Some("publish"), seq: Some(seq), code, msg: &msg, ..Error::default() };
    json::value(out, &Outbound::Error(error));
}

/// Ends an object with where a message is stored, beginning with `before` and the offset.
pub(crate) fn receipt(out: &mut Vec<u8>, before: &str, position: Position, is_duplicate: bool) {
    place(out, before, position);
    out.extend_from_slice(if is_duplicate { br#","duplicate":true}"# } else { b"}" });
}

fn place(out: &mut Vec<u8>, before: &str, position: Position) {
    json::number(out, before, position.offset);
    if let Some(id) = position.id {
        json::number(out, r#","id":""#, id.get());
        out.push(b'"');
    }
}

/// Writes the `message`s of one channel.
pub(crate) struct Messages {
    /// What they all start with.
    opening: Vec<u8>,
}

impl Messages {
    pub(crate) fn of(channel: &str) -> Self {
        let mut opening = Vec::with_capacity(32 + channel.len());
        json::string(&mut opening, r#"{"type":"message","channel":"#, channel);
        Self { opening }
    }

    /// Roughly how many bytes a message adds to its record, framing included.
    pub(crate) fn overhead(&self) -> usize {
        self.opening.len() + 56
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>, position: Position, record: &Record<'_>) {
        out.extend_from_slice(&self.opening);
        place(out, r#","offset":"#, position);
        json::number(out, r#","time":"#, record.time.0);
        close_with(out, record.body);
    }

    /// Appends `"messages":[…]`.
    pub(crate) fn write_list(&self, out: &mut Vec<u8>, run: &Run) {
        out.extend_from_slice(br#""messages":["#);
        for (index, (position, record)) in run.messages().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            self.write(out, position, &record);
        }
        out.push(b']');
    }
}

/// `message`, which [`Messages::write`] made, marked as sent before.
pub(crate) fn redelivered(out: &mut Vec<u8>, message: &[u8]) {
    out.extend_from_slice(&message[..message.len() - 1]);
    close_with(out, br#""redelivered":true"#);
}

pub(crate) fn history(out: &mut Vec<u8>, channel: &str, run: &Run) {
    json::string(out, r#"{"type":"history","channel":"#, channel);
    out.push(b',');
    Messages::of(channel).write_list(out, run);
    out.push(b'}');
}

pub(crate) fn signal(out: &mut Vec<u8>, channel: &str, body: &[u8]) {
    json::string(out, r#"{"type":"signal","channel":"#, channel);
    close_with(out, body);
}

/// `seq` is the JSON text that the heartbeat had.
pub(crate) fn heartbeat_ack(out: &mut Vec<u8>, seq: &str) {
    out.extend_from_slice(br#"{"type":"heartbeat_ack","seq":"#);
    out.extend_from_slice(seq.as_bytes());
    out.push(b'}');
}

fn close_with(out: &mut Vec<u8>, last_fields: &[u8]) {
    out.push(b',');
    out.extend_from_slice(last_fields);
    out.push(b'}');
}
