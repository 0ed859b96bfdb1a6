//! What a client gives out: actions for its driver, and events and deliveries for its application.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Cause, Error};
use crate::id::MessageId;
use crate::name::Name;
use crate::position::{Gap, Position};

/// Names one connection. It is never used again, so what an old one reports late is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link(pub(super) u64);

/// Pairs a request with its answer. One client's tickets rise, and are never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(super) u64);

/// What the driver must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Get a new token, and give it to [`handle_token`](super::Client::handle_token). This replaces
    /// any earlier request.
    FetchToken(Ticket),
    /// Open a connection. Any earlier one was closed first.
    Open(Link),
    /// Close this connection, or stop opening it, without waiting for the peer. Each `Open` is
    /// followed by one `Close`, whoever ended the connection.
    Close(Link),
}

/// Where a client stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Waiting to try again.
    Disconnected,
    /// Getting a token, a connection or a welcome.
    Connecting,
    /// Welcomed.
    Connected,
    /// Stopped for good by an error.
    Failed,
    /// Stopped for good by the application, with nothing left unanswered.
    Closed,
}

/// What the application is told.
#[derive(Clone, Debug)]
pub enum Event {
    /// The state changed. `Disconnected` and `Failed` come with their cause.
    State(State, Option<Cause>),
    /// The session is gone, and a new one will be opened. [`Cause::DataLost`] deserves an alarm.
    SessionLost(Cause),
    /// The one answer to a publish.
    Published(Ticket, Result<Stored, Error>),
    /// The one answer to a call.
    Replied(Ticket, Result<Box<Message>, Error>),
    /// The one answer to a request for history.
    History(Ticket, Result<Vec<Message>, Error>),
    /// [`poll_delivery`](super::Client::poll_delivery) has something for this channel. It is not
    /// said again until that has given `None`.
    Readable(Name),
    /// The cursor of the subscription to this channel is saved at this offset.
    Acked(Name, u64),
    /// Something went wrong that no call is waiting for, and the client goes on: a signal or an ack
    /// was refused, or rights could not be refreshed.
    Warning(String),
}

/// A publish that is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    /// Where it is. `None` if the answer that said so was lost with a connection.
    pub position: Option<Position>,
    /// Whether the gateway said that its idempotency key or its content was already stored.
    pub duplicate: bool,
}

/// What a subscription gives its reader, in order.
#[derive(Clone, Debug)]
pub enum Delivery {
    /// Comes first, and once: every message after `position` will follow.
    Started {
        /// Where delivery starts.
        position: Position,
        /// The channel's newest offset at that time.
        head: u64,
    },
    /// The next message.
    Message(Message),
    /// Messages that cannot be had.
    Gap(Gap),
    /// A signal.
    Signal(Signal),
    /// Who is in the room, if the channel is one. A reader who is behind gets the changes merged.
    Presence(Box<super::Presence>),
    /// Comes last: the gateway refused the subscription, or the client has stopped.
    Ended(Error),
}

/// A stored message.
#[derive(Clone, Debug, Serialize)]
pub struct Message {
    /// The channel that holds it.
    pub channel: Name,
    /// Its place in the channel, from 1.
    pub offset: u64,
    /// Its id, which stays the same if it is ever delivered again.
    pub id: MessageId,
    /// When it was stored, in milliseconds since the Unix epoch.
    pub time: u64,
    /// The user who published it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The headers that it was published with.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// Its JSON, byte for byte as published.
    pub data: Box<RawValue>,
    /// Whether the reader asked for it again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redelivered: bool,
}

impl Message {
    /// The position to ack, or to subscribe after.
    pub fn position(&self) -> Position {
        Position::new(self.offset, self.id)
    }

    /// Reads `data` as a `T`.
    pub fn parse<'a, T: serde::Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.data.get())
    }
}

/// A message that is not stored, such as a typing mark.
#[derive(Clone, Debug, Serialize)]
pub struct Signal {
    /// The channel that it was sent to.
    pub channel: Name,
    /// The user who sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Its JSON, byte for byte as sent.
    pub data: Box<RawValue>,
}

pub(super) type Events = VecDeque<Event>;
