//! Many WebSocket clients on one thread, with one read buffer for all and one write for whatever a
//! client has to say at a time.

mod blocking;
mod endpoint;
mod fleet;
mod link;
mod tls;

use anyhow::{Result, bail};

pub(crate) use self::blocking::Blocking;
pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::fleet::{Clients, Fleet};
pub(crate) use self::link::{KnownFrame, MASK};
use crate::measure::Nanos;
use crate::protocol::{Client, Event, Protocol};

/// One part of a workload, which a [`Fleet`] drives to its end.
pub(crate) trait Step {
    /// Sends what is due. Called at the start, after each read, and when the time asked for comes.
    fn act(&mut self, now: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next>;

    /// Takes an event that was read at `now`. Heartbeats are answered without the step.
    fn hear(&mut self, now: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()>;

    /// Takes any [`KnownFrame`]s off the front of `input`, which spares decoding them.
    fn recognise(&mut self, _now: Nanos, _client: Client, _input: &mut &mut [u8]) {}

    /// How much is done, and of what total.
    fn progress(&self, now: Nanos) -> (u64, u64);

    /// Names the first thing that never came, once time has run out.
    fn missing(&self) -> Result<()> {
        Ok(())
    }
}

/// What a step waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// Events.
    Wait,
    /// Events, or this time.
    WakeAt(Nanos),
    /// Nothing.
    Done,
}

impl Next {
    pub(crate) fn done_if(done: bool) -> Self {
        if done { Self::Done } else { Self::Wait }
    }
}

/// Fails on an event that has no place in a step.
pub(crate) fn unexpected(event: Event<'_>, text: &str) -> Result<()> {
    match event {
        Event::Refused(_) => bail!("the server is too busy: {text:.400}"),
        Event::Closed => bail!("the server closed the connection unasked"),
        _ => bail!("doubled or made up: nothing called for {text:.400}"),
    }
}
