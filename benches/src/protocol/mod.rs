//! What workloads ask of a server and hear from it, in words that are no one server's.

mod moorline;
pub(crate) mod peers;

use std::time::Duration;

use anyhow::Result;

pub(crate) use self::moorline::Moorline;

/// A connection's number, from 0 in the order opened. Each is a user of its own.
pub(crate) type Client = usize;

/// A channel that no other run has used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channel {
    /// One that every client may use.
    Shared(usize),
    /// One that only this client reads.
    Private(Client),
}

/// What a client says.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Request<'a> {
    /// Opens a session, or resumes one with what its last welcome gave.
    Hello(Option<&'a str>),
    /// Follows a channel from its head, or from its first message.
    Subscribe { channel: Channel, from_start: bool },
    /// Publishes to a shared channel, if `keyed` with a new idempotency key.
    Publish { seq: u64, channel: usize, data: &'a [u8], keyed: bool },
    /// Moves the client's cursor.
    Ack { channel: Channel, offset: u64 },
    /// Answers [`Event::Heartbeat`].
    HeartbeatAck(u64),
    /// Ends the session.
    Bye,
}

/// What a client hears.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event<'a> {
    /// The session is open.
    Welcome { resume: &'a str, resumed: bool },
    /// The server is too busy, closes the connection, and wants no other for this long.
    Refused(Duration),
    /// The subscription is in place, to a log whose last offset is `head`.
    Subscribed { channel: Channel, head: u64 },
    /// A publish is stored.
    Published { seq: u64, offset: u64, id: u64 },
    /// A delivery.
    Message { channel: Channel, offset: u64, id: u64, data: &'a str },
    /// The cursor is stored at this offset.
    Acked { channel: Channel, offset: u64 },
    /// The server wants a sign of life.
    Heartbeat(u64),
    /// The server closed the connection in the normal way.
    Closed,
}

/// What a server tells of the messages that it took, and so how far they can be checked. An offset
/// that it does not tell is 0 in an [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Log {
    /// Every answer and delivery has its offset in its channel, and channels can be read back.
    Whole,
    /// Answers have offsets in one log for all channels.
    Merged,
    /// Subscribing tells how many messages a channel has had.
    Heads,
    /// Nothing.
    Absent,
}

impl Log {
    /// Whether `offset` may stand on the message that is `due` in its channel.
    pub(crate) fn allows(self, offset: u64, due: u64) -> bool {
        offset == due || (offset == 0 && self != Self::Whole)
    }
}

/// Takes each event with the text that told of it.
pub(crate) trait Listener: FnMut(Event<'_>, &str) -> Result<()> {}
impl<F: FnMut(Event<'_>, &str) -> Result<()>> Listener for F {}

/// One server's wording of requests and events.
pub(crate) trait Protocol {
    /// Whether the server puts its text into binary frames.
    const IS_BINARY: bool = false;
    /// Whether a connection that breaks is an [`Event::Refused`] after its welcome too, and no error.
    const SURVIVES_CUTS: bool = false;

    fn log(&self) -> Log;

    /// Whether subscriptions have a cursor, so that every message calls for a [`Request::Ack`].
    fn has_cursors(&self) -> bool {
        false
    }

    /// What the server calls `channel`.
    fn name(&self, channel: Channel) -> String;

    /// Appends the text of `client`'s request.
    fn encode(&mut self, client: Client, request: Request<'_>, out: &mut Vec<u8>);

    /// What stands for the answer to a request that this server does not answer. Of such requests,
    /// only a publish is sent.
    fn implied(&self, _request: Request<'_>) -> Option<Event<'static>> {
        None
    }

    /// Reads a frame's text. A refusal, or anything else that no faultless run has, is an error.
    fn events(&mut self, client: Client, text: &str, each: impl Listener) -> Result<()>;
}
