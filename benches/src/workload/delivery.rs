//! A steady stream of messages, each for one of many connections.
//!
//! Message `n`, counted from 0 and stamped so, is the next for channel `n % connections`. A channel
//! always has the same publisher, so its order is known.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;

use super::{Throughput, session};
use crate::check::Sequence;
use crate::cli;
use crate::measure::{Latencies, Meter, Nanos, Process, now};
use crate::net::{Clients, Fleet, Next, Step, unexpected};
use crate::payload::Payload;
use crate::protocol::{Channel, Client, Event, Log, Protocol, Request};

/// The most data that awaits delivery, all of which may wait in the generator's memory.
const WINDOW_BYTES: usize = 256 << 20;

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Command {
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) load: Options,
    /// Publish to the readers' inboxes, which they follow with a cursor, acknowledging each message
    #[arg(long)]
    pub(crate) inboxes: bool,
}

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Connections that each follow a channel of their own
    #[arg(long, value_name = "N", default_value_t = 15_000, value_parser = cli::count())]
    pub(crate) connections: usize,
    /// Further connections, which publish in turn
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = cli::count())]
    pub(crate) publishers: usize,
    /// Messages published a second, in all
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = cli::count())]
    pub(crate) rate: usize,
    /// Bytes of each message's data, a JSON string
    #[arg(long, value_name = "BYTES", default_value_t = 128, value_parser = cli::size())]
    pub(crate) size: usize,
    /// How long to publish
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = cli::span)]
    #[serde(rename = "seconds", serialize_with = "cli::seconds")]
    pub(crate) duration: Duration,
}

impl Options {
    pub(crate) fn sockets(&self) -> usize {
        self.connections + self.publishers
    }
}

impl Display for Options {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { connections, rate, size, .. } = self;
        write!(f, "connections {connections}, {rate} messages a second, {size} bytes")
    }
}

pub(crate) fn run(
    options: &Options,
    fleet: &mut Fleet<impl Protocol>,
    server: Option<Process>,
) -> Result<Throughput> {
    run_after(&[], options, fleet, server)
}

/// Runs it on channels of which the first already have messages up to these `heads`.
pub(super) fn run_after(
    heads: &[u64],
    options: &Options,
    fleet: &mut Fleet<impl Protocol>,
    server: Option<Process>,
) -> Result<Throughput> {
    let publishers = session::join(fleet, options.publishers, |_| Vec::new())?;
    let own = |client| vec![Channel::Shared(client - publishers.end)];
    session::join(fleet, options.connections, own)?;
    server.map(Process::settle).transpose()?;
    let meter = Meter::start(server)?;
    let mut step = Delivery::new(options, heads, fleet.protocol(), publishers);
    fleet.run("delivering", options.duration, &mut step)?;
    Ok(Throughput { cost: meter.finish(step.delivered)?, latency_ms: step.latencies.percentiles() })
}

struct Delivery<'a> {
    options: &'a Options,
    heads: &'a [u64],
    log: Log,
    /// The readers follow them.
    publishers: Range<Client>,
    payload: Payload,
    start: Nanos,
    total: u64,
    sent: u64,
    answered: u64,
    delivered: u64,
    /// By publisher: how many it has sent, and the answers.
    answers: Vec<(u64, Sequence)>,
    /// By channel, likewise.
    received: Vec<(u64, Sequence)>,
    /// By channel, how far its cursor is stored. Empty if there are no cursors.
    cursors: Vec<u64>,
    /// Channels and offsets to acknowledge.
    acks_due: Vec<(usize, u64)>,
    /// Messages that were delivered and that their cursor has yet to pass.
    unacked: u64,
    latencies: Latencies,
}

impl<'a> Delivery<'a> {
    fn new(
        options: &'a Options,
        heads: &'a [u64],
        protocol: &impl Protocol,
        publishers: Range<Client>,
    ) -> Self {
        Self {
            options,
            heads,
            log: protocol.log(),
            cursors: vec![0; if protocol.has_cursors() { options.connections } else { 0 }],
            acks_due: Vec::new(),
            unacked: 0,
            answers: vec![Default::default(); publishers.len()],
            publishers,
            payload: Payload::new(options.size),
            total: (options.rate as f64 * options.duration.as_secs_f64()).ceil() as u64,
            sent: 0,
            answered: 0,
            delivered: 0,
            received: vec![Default::default(); options.connections],
            latencies: Latencies::new(),
            start: now(),
        }
    }

    fn due_time(&self, number: u64) -> Nanos {
        self.start + (number as f64 * 1e9 / self.options.rate as f64) as Nanos
    }
}

impl Step for Delivery<'_> {
    fn act(&mut self, now: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        for (channel, offset) in self.acks_due.drain(..) {
            clients.send(
                self.publishers.end + channel,
                Request::Ack { channel: Channel::Shared(channel), offset },
            );
        }
        let window = (WINDOW_BYTES / self.options.size) as u64;
        while self.sent < self.total.min(self.delivered + window) {
            if self.due_time(self.sent) > now {
                return Ok(Next::WakeAt(self.due_time(self.sent)));
            }
            let channel = self.sent as usize % self.received.len();
            let publisher = channel % self.answers.len();
            self.received[channel].0 += 1;
            self.answers[publisher].0 += 1;
            let (seq, data) = (self.answers[publisher].0, self.payload.stamped(self.sent));
            let request = Request::Publish { seq, channel, data, keyed: false };
            clients.send(self.publishers.start + publisher, request);
            self.sent += 1;
        }
        Ok(Next::done_if(
            self.answered == self.total && self.delivered == self.total && self.unacked == 0,
        ))
    }

    fn hear(&mut self, now: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        match event {
            Event::Published { seq, .. } if self.publishers.contains(&client) => {
                let (sent, answers) = &mut self.answers[client - self.publishers.start];
                answers.next(seq, *sent).context("answers")?;
                self.answered += 1;
            }
            Event::Message { channel: Channel::Shared(channel), offset, data, .. }
                if client == self.publishers.end + channel =>
            {
                let (stamp, channels) = (self.payload.stamp_of(data)?, self.received.len() as u64);
                ensure!(stamp % channels == channel as u64, "another channel's message came");
                let (number, (sent, received)) =
                    (stamp / channels + 1, &mut self.received[channel]);
                received.next(number, *sent).context("messages")?;
                let is_in_place =
                    self.log.allows(offset, self.heads.get(channel).unwrap_or(&0) + number);
                ensure!(is_in_place, "lost or doubled: message {number} has offset {offset}");
                self.latencies.record(now - self.due_time(stamp));
                self.delivered += 1;
                if !self.cursors.is_empty() {
                    self.acks_due.push((channel, offset));
                    self.unacked += 1;
                }
            }
            // One may cover several acks, and no ack is repeated.
            Event::Acked { channel: Channel::Shared(channel), offset }
                if client == self.publishers.end + channel
                    && self.cursors.get(channel).is_some_and(|&cursor| cursor < offset)
                    && offset <= self.received[channel].1.seen() =>
            {
                self.unacked -= offset - std::mem::replace(&mut self.cursors[channel], offset);
            }
            _ => return unexpected(event, text),
        }
        Ok(())
    }

    fn progress(&self, _: Nanos) -> (u64, u64) {
        (self.delivered, self.total)
    }

    fn missing(&self) -> Result<()> {
        let mut all = (self.publishers.start..).zip(self.answers.iter().chain(&self.received));
        all.try_for_each(|(client, &(sent, got))| {
            got.complete(sent).with_context(|| format!("connection {client}"))
        })?;
        ensure!(self.unacked == 0, "lost: {} acks were never answered", self.unacked);
        Ok(())
    }
}
