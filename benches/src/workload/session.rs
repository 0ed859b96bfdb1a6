//! The steps that open sessions, keep them and end them.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

use super::broadcast::CHANNEL;
use crate::measure::{Nanos, nanos, now};
use crate::net::{Clients, Fleet, Next, Step, unexpected};
use crate::protocol::{Channel, Client, Event, Protocol, Request};

/// Connections being opened or closed at once: enough to share the server's commits, and few
/// enough for its accept queue.
pub(crate) const WINDOW: usize = 256;
/// The time allowed for each connection, which is ample on a busy machine too.
pub(crate) const CONNECT_TIME: Duration = Duration::from_millis(5);

/// What a usual client follows: a shared channel and its own.
pub(super) fn two_channels(client: Client) -> Vec<Channel> {
    vec![CHANNEL, Channel::Private(client)]
}

/// Opens `count` more sessions, each subscribed to its `channels`.
pub(super) fn join(
    fleet: &mut Fleet<impl Protocol>,
    count: usize,
    channels: impl Fn(Client) -> Vec<Channel>,
) -> Result<Range<Client>> {
    let first = fleet.opened();
    let mut step = Join { first, count, channels, states: Vec::new(), due: Vec::new(), ready: 0 };
    fleet.run("connecting", CONNECT_TIME * count as u32, &mut step)?;
    Ok(first..first + count)
}

/// Only answers heartbeats for a time.
pub(crate) fn hold(fleet: &mut Fleet<impl Protocol>, span: Duration) -> Result<()> {
    fleet.run("holding", span, &mut Hold { start: now(), span: nanos(span) })
}

/// Only answers heartbeats while another thread is busy with something that ends by itself.
pub(super) fn hold_while(
    fleet: &mut Fleet<impl Protocol>,
    is_busy: impl Fn() -> bool,
) -> Result<()> {
    while is_busy() {
        hold(fleet, Duration::from_millis(100))?;
    }
    Ok(())
}

/// Resets these clients' connections, which leaves their sessions to be resumed.
pub(super) fn cut(fleet: &mut Fleet<impl Protocol>, clients: Range<Client>) -> Result<()> {
    clients.into_iter().try_for_each(|client| fleet.clients().cut(client))
}

/// Ends every session. Whatever the server still had to send comes before its close, so a double
/// of the very last message is caught here.
pub(super) fn leave(fleet: &mut Fleet<impl Protocol>) -> Result<()> {
    let mut step = Leave { count: fleet.opened(), asked: 0, closed: 0 };
    fleet.run("leaving", Duration::ZERO, &mut step)
}

struct Join<F> {
    first: Client,
    count: usize,
    channels: F,
    /// For each connection opened: once it is welcomed, the subscriptions not yet confirmed.
    states: Vec<Option<Vec<Channel>>>,
    /// Subscriptions to ask for.
    due: Vec<(Client, Channel)>,
    ready: usize,
}

impl<F: Fn(Client) -> Vec<Channel>> Step for Join<F> {
    fn act(&mut self, _: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        for (client, channel) in self.due.drain(..) {
            clients.send(client, Request::Subscribe { channel, from_start: false });
        }
        while self.states.len() < self.count.min(self.ready + WINDOW) {
            clients.connect()?;
            self.states.push(None);
        }
        Ok(Next::done_if(self.ready == self.count))
    }

    fn hear(&mut self, _: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        let state = client.checked_sub(self.first).map(|index| &mut self.states[index]);
        let unconfirmed = match (event, state) {
            (Event::Welcome { .. }, Some(state @ None)) => {
                let channels = (self.channels)(client);
                self.due.extend(channels.iter().map(|&channel| (client, channel)));
                state.insert(channels)
            }
            (Event::Subscribed { channel, .. }, Some(Some(asked))) if asked.contains(&channel) => {
                asked.retain(|&other| other != channel);
                asked
            }
            _ => return unexpected(event, text),
        };
        self.ready += usize::from(unconfirmed.is_empty());
        Ok(())
    }

    fn progress(&self, _: Nanos) -> (u64, u64) {
        (self.ready as u64, self.count as u64)
    }
}

struct Hold {
    start: Nanos,
    span: Nanos,
}

impl Step for Hold {
    fn act(&mut self, now: Nanos, _: &mut Clients<impl Protocol>) -> Result<Next> {
        let end = self.start + self.span;
        Ok(if now < end { Next::WakeAt(end) } else { Next::Done })
    }

    fn hear(&mut self, _: Nanos, _: Client, event: Event<'_>, text: &str) -> Result<()> {
        unexpected(event, text)
    }

    fn progress(&self, now: Nanos) -> (u64, u64) {
        (now - self.start, self.span)
    }
}

struct Leave {
    count: usize,
    asked: usize,
    closed: usize,
}

impl Step for Leave {
    fn act(&mut self, _: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        while self.asked < self.count.min(self.closed + WINDOW) {
            clients.send(self.asked, Request::Bye);
            self.asked += 1;
        }
        Ok(Next::done_if(self.closed == self.count))
    }

    fn hear(&mut self, _: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        if event != Event::Closed || client >= self.asked {
            return unexpected(event, text);
        }
        self.closed += 1;
        Ok(())
    }

    fn progress(&self, _: Nanos) -> (u64, u64) {
        (self.closed as u64, self.count as u64)
    }
}
