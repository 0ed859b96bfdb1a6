//! Many publishers, each with a window of publishes in flight.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use serde::Serialize;

use super::{Throughput, read_back, session};
use crate::check::{Entry, Ledger, Sequence};
use crate::cli;
use crate::measure::{Latencies, Meter, Nanos, Process, nanos, now};
use crate::net::{Clients, Fleet, Next, Step, unexpected};
use crate::payload::Payload;
use crate::protocol::{Client, Event, Log, Protocol, Request};

/// The most data in flight, all of which may wait in the generator's memory.
const MAX_IN_FLIGHT_BYTES: u128 = 1 << 30;
/// The most publishes of a run, unless it is told otherwise.
pub(crate) const MOST: u64 = 50_000_000;

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Connections that publish, each as a user of its own
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = cli::count())]
    pub(crate) connections: usize,
    /// Publishes that each connection keeps unanswered
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = cli::count())]
    pub(crate) in_flight: usize,
    /// Channels over which every connection scatters its publishes
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = cli::count())]
    pub(crate) channels: usize,
    /// Give each publish a random idempotency key
    #[arg(long)]
    pub(crate) keys: bool,
    /// Bytes of each message's data, a JSON string
    #[arg(long, value_name = "BYTES", default_value_t = 128, value_parser = cli::size())]
    pub(crate) size: usize,
    /// How long to publish
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = cli::span)]
    #[serde(rename = "seconds", serialize_with = "cli::seconds")]
    pub(crate) duration: Duration,
    /// Stop early after this many publishes. Checking takes 16 bytes of memory for each
    #[arg(long, value_name = "N", default_value_t = MOST)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub(crate) count: u64,
}

impl Options {
    /// The stamp of a client's publish. Stamps take turns among the clients.
    fn stamp(&self, client: Client, seq: u64) -> u64 {
        (seq - 1) * self.connections as u64 + client as u64
    }

    fn client(&self, stamp: u64) -> Client {
        stamp as usize % self.connections
    }

    /// Scatters stamps evenly over the channels, by Fibonacci hashing.
    fn channel(&self, stamp: u64) -> usize {
        let fraction = stamp.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((u128::from(fraction) * self.channels as u128) >> 64) as usize
    }
}

pub(crate) fn run(
    options: &Options,
    fleet: &mut Fleet<impl Protocol>,
    server: Option<Process>,
) -> Result<Throughput> {
    let (throughput, ledgers) = write(options, fleet, server)?;
    read_back::run(fleet, ledgers, Payload::new(options.size), options.duration)?;
    Ok(throughput)
}

/// Publishes, and gives what was acknowledged in each channel.
pub(super) fn write(
    options: &Options,
    fleet: &mut Fleet<impl Protocol>,
    server: Option<Process>,
) -> Result<(Throughput, Vec<Ledger>)> {
    let in_flight = options.connections as u128 * options.in_flight as u128;
    ensure!(
        in_flight * options.size as u128 <= MAX_IN_FLIGHT_BYTES,
        "--connections times --in-flight times --size is over 1 GiB; lower one of them"
    );
    let publishers = session::join(fleet, options.connections, |_| Vec::new())?;
    let log = fleet.protocol().log();
    let meter = Meter::start(server)?;
    let mut step = Publish {
        options,
        log,
        payload: Payload::new(options.size),
        publishers: vec![Publisher::default(); publishers.len()],
        with_room: publishers.collect(),
        ledgers: vec![Ledger::default(); options.channels],
        sent: 0,
        answered: 0,
        latencies: Latencies::new(),
        start: now(),
    };
    fleet.run("publishing", options.duration, &mut step)?;
    let cost = meter.finish(step.answered)?;

    for (channel, ledger) in step.ledgers.iter().enumerate().filter(|_| step.has_offsets()) {
        let audit = ledger.audit(|stamp| options.client(stamp));
        audit.with_context(|| format!("the answers for channel {channel}"))?;
    }

    Ok((Throughput { cost, latency_ms: step.latencies.percentiles() }, step.ledgers))
}

/// The timed step. The publishers are the fleet's only clients.
struct Publish<'a> {
    options: &'a Options,
    log: Log,
    payload: Payload,
    publishers: Vec<Publisher>,
    /// Publishers whose window is not full.
    with_room: Vec<Client>,
    /// By channel.
    ledgers: Vec<Ledger>,
    sent: u64,
    answered: u64,
    latencies: Latencies,
    start: Nanos,
}

#[derive(Clone, Default)]
struct Publisher {
    answers: Sequence,
    /// When each unanswered publish was sent.
    in_flight: VecDeque<Nanos>,
}

impl Publisher {
    fn sent(&self) -> u64 {
        self.answers.seen() + self.in_flight.len() as u64
    }
}

impl Publish<'_> {
    fn has_offsets(&self) -> bool {
        matches!(self.log, Log::Whole | Log::Merged)
    }
}

/// The ledger in which a channel's messages stand.
fn ledger(log: Log, channel: usize) -> usize {
    if log == Log::Merged { 0 } else { channel }
}

impl Step for Publish<'_> {
    fn act(&mut self, now: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        let options = self.options;
        let time_is_up = self.sent > 0 && now - self.start >= nanos(options.duration);
        let limit = if time_is_up { self.sent } else { options.count };
        for client in self.with_room.drain(..) {
            let publisher = &mut self.publishers[client];
            while publisher.in_flight.len() < options.in_flight && self.sent < limit {
                publisher.in_flight.push_back(now);
                let seq = publisher.sent();
                let stamp = options.stamp(client, seq);
                let (channel, data) = (options.channel(stamp), self.payload.stamped(stamp));
                clients.send(client, Request::Publish { seq, channel, data, keyed: options.keys });
                self.ledgers[ledger(self.log, channel)].send();
                self.sent += 1;
            }
        }
        Ok(Next::done_if(self.answered == limit))
    }

    fn hear(&mut self, now: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        let Event::Published { seq, offset, id } = event else { return unexpected(event, text) };
        let publisher = &mut self.publishers[client];
        publisher.answers.next(seq, publisher.sent()).context("answers")?;
        let sent_at = publisher.in_flight.pop_front().expect("the answer was due");
        self.latencies.record(now - sent_at);

        let stamp = self.options.stamp(client, seq);
        let channel = self.options.channel(stamp);
        if self.has_offsets() {
            let noted =
                self.ledgers[ledger(self.log, channel)].acknowledge(offset, Entry { stamp, id });
            noted.with_context(|| format!("seq {seq} on channel {channel}"))?;
        }
        self.answered += 1;
        if self.with_room.last() != Some(&client) {
            self.with_room.push(client);
        }
        Ok(())
    }

    fn progress(&self, now: Nanos) -> (u64, u64) {
        let span = nanos(self.options.duration);
        let by_count = span as f64 * self.answered as f64 / self.options.count as f64;
        ((now - self.start).max(by_count as u64), span)
    }

    fn missing(&self) -> Result<()> {
        self.publishers.iter().enumerate().try_for_each(|(client, publisher)| {
            let complete = publisher.answers.complete(publisher.sent());
            complete.with_context(|| format!("connection {client}: answers"))
        })
    }
}
