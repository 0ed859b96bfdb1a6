//! Reads the gateway's messages, in one pass and borrowing what it can.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Cause, Error, Message, Signal};
use crate::id::MessageId;
use crate::name::Name;
use crate::position::{GapReason, Position};
use crate::presence::{Member, Version};
use crate::wire::Announced;

/// A message's `type`, or an error's `op`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Type {
    Message,
    Published,
    Acked,
    Signal,
    Gap,
    Presence,
    Subscribed,
    Unsubscribed,
    History,
    Heartbeat,
    HeartbeatAck,
    Welcome,
    Refreshed,
    Error,
    Publish,
    Subscribe,
    Unsubscribe,
    Ack,
    Refresh,
    /// One that asks nothing of the client, or that a newer gateway added.
    #[default]
    #[serde(other)]
    Other,
}

/// The fields of every type of message. A tagged enum would buffer each one before reading it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Frame<'a> {
    pub(super) r#type: Type,
    #[serde(borrow)]
    pub(super) channel: Cow<'a, str>,
    pub(super) seq: Option<u64>,
    pub(super) offset: Option<u64>,
    pub(super) id: Option<MessageId>,
    time: u64,
    from: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    /// `None` is JSON's `null`.
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    pub(super) duplicate: bool,
    pub(super) position: Option<Position>,
    pub(super) head: u64,
    pub(super) reason: Option<GapReason>,
    #[serde(borrow)]
    pub(super) messages: Vec<Frame<'a>>,
    pub(super) presence: bool,
    pub(super) version: Version,
    pub(super) users: u64,
    pub(super) sessions: u64,
    pub(super) crowded: bool,
    pub(super) members: Option<Vec<Member>>,
    pub(super) joined: Vec<Member>,
    pub(super) left: Vec<Member>,
    pub(super) op: Type,
    pub(super) code: u16,
    pub(super) msg: String,
    pub(super) retry_after_ms: u64,
    pub(super) session: Option<String>,
    pub(super) user: Option<String>,
    pub(super) resume: Option<String>,
    pub(super) last_seq: u64,
    pub(super) expires_in_ms: Option<u64>,
    pub(super) limits: Option<Box<Announced>>,
}

impl<'a> Frame<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, Cause> {
        #[derive(Deserialize)]
        struct Typed {
            r#type: Type,
        }

        // A type that we do not know may use a field's name for something else.
        serde_json::from_str(text).or_else(|cause| match serde_json::from_str(text) {
            Ok(Typed { r#type: Type::Other }) => Ok(Self::default()),
            _ => Err(Cause::protocol(cause)),
        })
    }

    pub(super) fn take_message(&mut self, channel: Name) -> Result<Message, Cause> {
        Ok(Message {
            channel,
            offset: required(self.offset, "offset")?,
            id: required(self.id, "id")?,
            time: self.time,
            from: self.from.take(),
            headers: self.headers.take().unwrap_or_default(),
            data: self.data(),
            redelivered: false,
        })
    }

    pub(super) fn take_signal(&mut self, channel: Name) -> Signal {
        Signal { channel, from: self.from.take(), data: self.data() }
    }

    pub(super) fn refusal(&self) -> Error {
        Error::Refused { code: self.code, msg: self.msg.clone() }
    }

    fn data(&self) -> Box<RawValue> {
        self.data.unwrap_or(RawValue::NULL).to_owned()
    }
}

pub(super) fn required<T>(field: Option<T>, name: &str) -> Result<T, Cause> {
    field.ok_or_else(|| Cause::protocol(format_args!("`{name}` is missing")))
}
