//! Backends that publish over the HTTP API.

pub(crate) mod callers;

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use moorline_core::id::MessageId;
use serde::{Deserialize, Serialize};

use self::callers::Callers;
use super::{Setup, Throughput, read_back, session};
use crate::check::{Entry, Ledger};
use crate::measure::{Latencies, Meter, Nanos, Process, nanos, now};
use crate::net::Fleet;
use crate::payload::Payload;
use crate::protocol::{Channel, Log, Protocol};
use crate::target::{self, Placement};
use crate::{cli, report};

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Connections that publish
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = cli::count())]
    pub(crate) connections: usize,
    /// Send batches of this many messages, not single ones
    #[arg(long, value_name = "N", value_parser = cli::count())]
    pub(crate) batch: Option<usize>,
    /// Bytes of each message's data, a JSON string
    #[arg(long, value_name = "BYTES", default_value_t = 128, value_parser = cli::size())]
    pub(crate) size: usize,
    /// How long to publish
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = cli::span)]
    #[serde(rename = "seconds", serialize_with = "cli::seconds")]
    pub(crate) duration: Duration,
}

#[derive(Debug, Serialize)]
#[serde(tag = "workload", rename = "http")]
pub(crate) struct Outcome<'a> {
    #[serde(flatten)]
    throughput: Throughput,
    settings: &'a Options,
    placement: Option<Placement>,
}

pub(crate) fn run<'a>(options: &'a Options, setup: &Setup<'_>) -> Result<Outcome<'a>> {
    target::allow_sockets(options.connections + 1)?;
    setup.with_server("", |site| {
        let (mut fleet, api) = (site.fleet()?, site.target.api(site.timeout)?);
        let callers = Callers::open(&api, options.connections, site.timeout)?;
        let throughput = measure(options, callers, &mut fleet, site.target.process)?;
        session::leave(&mut fleet)?;
        Ok(Outcome { throughput, settings: options, placement: site.target.placement.clone() })
    })
}

/// An operation is a message, and a latency is that of a request.
pub(crate) fn measure(
    options: &Options,
    mut callers: Callers,
    fleet: &mut Fleet<impl Protocol>,
    server: Option<Process>,
) -> Result<Throughput> {
    let mut run = Run::new(options, fleet.protocol());
    let (meter, end) = (Meter::start(server)?, now() + nanos(options.duration));
    (0..options.connections).try_for_each(|caller| run.post(&mut callers, caller))?;
    let mut in_flight = options.connections;
    while in_flight > 0 {
        fleet.check_interrupt()?;
        for caller in callers.wait()? {
            let Some(answer) = callers.answer(caller)? else { continue };
            run.check(caller, &answer).with_context(|| format!("connection {caller}"))?;
            if now() < end {
                run.post(&mut callers, caller)?;
            } else {
                in_flight -= 1;
            }
        }
    }
    let cost = meter.finish(run.ledger.sent())?;
    if run.has_offsets {
        run.ledger.audit(|stamp| stamp as usize % options.connections).context("the answers")?;
    }
    read_back::run(fleet, vec![run.ledger], run.payload, options.duration)?;
    Ok(Throughput { cost, latency_ms: run.latencies.percentiles() })
}

/// A caller's `n`th message, from 0, is stamped `n * connections + caller`.
struct Run<'a> {
    options: &'a Options,
    has_offsets: bool,
    path: String,
    /// What comes before each message's data in a batch.
    entry: String,
    payload: Payload,
    body: Vec<u8>,
    /// By caller: how many of its messages were answered, and when it sent the next.
    states: Vec<(u64, Nanos)>,
    ledger: Ledger,
    latencies: Latencies,
}

/// Peers have no ids, and some no offsets.
#[derive(Deserialize)]
struct Position {
    #[serde(default)]
    offset: u64,
    id: Option<MessageId>,
}

impl<'a> Run<'a> {
    fn new(options: &'a Options, protocol: &impl Protocol) -> Self {
        let channel = protocol.name(Channel::Shared(0));
        Self {
            options,
            has_offsets: protocol.log() != Log::Absent,
            path: match options.batch {
                Some(_) => "/v1/messages".into(),
                None => format!("/v1/channels/{channel}/messages"),
            },
            entry: format!(r#"{{"channel":"{channel}","data":"#),
            payload: Payload::new(options.size),
            body: Vec::new(),
            states: vec![(0, 0); options.connections],
            ledger: Ledger::default(),
            latencies: Latencies::new(),
        }
    }

    /// The stamps of the caller's request that is, or is about to be, in flight.
    fn stamps(&self, caller: usize) -> impl ExactSizeIterator<Item = u64> + use<> {
        let (first, callers) = (self.states[caller].0, self.options.connections as u64);
        (0..self.options.batch.unwrap_or(1))
            .map(move |n| (first + n as u64) * callers + caller as u64)
    }

    fn post(&mut self, callers: &mut Callers, caller: usize) -> Result<()> {
        self.body.clear();
        for stamp in self.stamps(caller) {
            self.ledger.send();
            let data = self.payload.stamped(stamp);
            if self.options.batch.is_some() {
                let before = if self.body.is_empty() { b"[" } else { b"," };
                for part in [before, self.entry.as_bytes(), data, b"}"] {
                    self.body.extend_from_slice(part);
                }
            } else {
                self.body.extend_from_slice(data);
            }
        }
        self.body.extend(self.options.batch.map(|_| b']'));
        self.states[caller].1 = now();
        callers.post(caller, &self.path, &self.body)
    }

    fn check(&mut self, caller: usize, answer: &[u8]) -> Result<()> {
        self.latencies.record(now() - self.states[caller].1);
        let positions: Vec<Position> = match self.options.batch {
            Some(_) => serde_json::from_slice(answer)?,
            None => vec![serde_json::from_slice(answer)?],
        };
        let (stamps, count) = (self.stamps(caller), positions.len());
        ensure!(
            count == stamps.len(),
            "lost or doubled: {count} of {} were answered",
            stamps.len()
        );
        self.states[caller].0 += count as u64;
        for (stamp, Position { offset, id }) in stamps.zip(positions).filter(|_| self.has_offsets) {
            self.ledger
                .acknowledge(offset, Entry { stamp, id: id.map_or(offset, MessageId::get) })?;
        }
        Ok(())
    }
}

impl Display for Outcome<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Options { connections, batch, size, .. } = self.settings;
        let shape = batch.map_or("single messages".into(), |count| format!("batches of {count}"));
        writeln!(f, "http: connections {connections}, {shape}, {size} bytes")?;
        report::cost(f, "rate", &self.throughput.cost, ["message", "messages"])?;
        report::latency(f, "latency", &self.throughput.latency_ms)?;
        report::ending(f, self.placement.as_ref())
    }
}
