//! What workloads ask of a server and hear from it, in words that are no one server's.

mod moorline;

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
    /// The server wants a sign of life.
    Heartbeat(u64),
    /// The server closed the connection in the normal way.
    Closed,
}

/// One server's wording of requests and events, a text frame each.
pub(crate) trait Protocol {
    /// Appends the text of `client`'s request.
    fn encode(&mut self, client: Client, request: Request<'_>, out: &mut Vec<u8>);

    /// Reads a frame's text. A refusal, or anything else that no faultless run has, is an error.
    fn decode<'a>(&self, text: &'a str) -> Result<Event<'a>>;
}
