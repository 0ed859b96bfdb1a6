//! The step that reads channels from their start and compares them with what was acknowledged.

use std::time::Duration;

use anyhow::{Context, Result};

use super::session;
use crate::check::{Entry, Ledger};
use crate::measure::Nanos;
use crate::net::{Clients, Fleet, Next, Step, unexpected};
use crate::payload::Payload;
use crate::protocol::{Channel, Client, Event, Log, Protocol, Request};

/// A gateway's default limit on the subscriptions of one connection.
const CHANNELS_PER_READER: usize = 1000;

/// How many connections it takes to read so many channels.
pub(super) fn readers(channels: usize) -> usize {
    channels.div_ceil(CHANNELS_PER_READER)
}

/// Checks each shared channel against its ledger, through new connections and as far as the
/// server's [`Log`] allows. It may take as long as `writing` did.
pub(super) fn run(
    fleet: &mut Fleet<impl Protocol>,
    ledgers: Vec<Ledger>,
    payload: Payload,
    writing: Duration,
) -> Result<()> {
    let from_start = match fleet.protocol().log() {
        Log::Whole => true,
        Log::Heads => false,
        Log::Merged | Log::Absent => return Ok(()),
    };
    let first_reader = session::join(fleet, readers(ledgers.len()), |_| Vec::new())?.start;
    let total = ledgers.iter().map(|ledger| 1 + if from_start { ledger.sent() } else { 0 }).sum();
    let subscribed = vec![false; ledgers.len()];
    let mut step = ReadBack {
        first_reader,
        from_start,
        ledgers,
        payload,
        subscribed,
        asked: 0,
        done: 0,
        total,
    };
    fleet.run("reading back", writing, &mut step)
}

struct ReadBack {
    first_reader: Client,
    /// Whether messages are checked, or only heads.
    from_start: bool,
    ledgers: Vec<Ledger>,
    payload: Payload,
    /// By channel.
    subscribed: Vec<bool>,
    /// How many channels have been asked for.
    asked: usize,
    /// Heads and messages checked, out of `total`.
    done: u64,
    total: u64,
}

impl ReadBack {
    fn reader(&self, channel: usize) -> Option<Client> {
        (channel < self.ledgers.len()).then(|| self.first_reader + channel / CHANNELS_PER_READER)
    }
}

impl Step for ReadBack {
    fn act(&mut self, _: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        while let Some(reader) = self.reader(self.asked) {
            let channel = Channel::Shared(self.asked);
            clients.send(reader, Request::Subscribe { channel, from_start: self.from_start });
            self.asked += 1;
        }
        Ok(Next::done_if(self.done == self.total))
    }

    fn hear(&mut self, _: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        let (channel, checked) = match event {
            Event::Subscribed { channel: Channel::Shared(channel), head }
                if self.reader(channel) == Some(client) && !self.subscribed[channel] =>
            {
                self.subscribed[channel] = true;
                (channel, self.ledgers[channel].check_head(head))
            }
            Event::Message { channel: Channel::Shared(channel), offset, id, data }
                if self.reader(channel) == Some(client) =>
            {
                let found = self.payload.stamp_of(data).map(|stamp| Entry { stamp, id });
                (channel, found.and_then(|found| self.ledgers[channel].read(offset, found)))
            }
            _ => return unexpected(event, text),
        };
        self.done += 1;
        checked.with_context(|| format!("channel {channel}"))
    }

    fn progress(&self, _: Nanos) -> (u64, u64) {
        (self.done, self.total)
    }

    fn missing(&self) -> Result<()> {
        self.ledgers.iter().enumerate().try_for_each(|(channel, ledger)| {
            ledger.all_read().with_context(|| format!("channel {channel}"))
        })
    }
}
