//! One workload, once, on a new server.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::Options;
use super::case::Case;
use super::results::{Metric, Sample};
use super::server::Server;
use crate::measure::{Cost, Percentiles, Process};
use crate::net::Fleet;
use crate::protocol::peers::{Bare, Centrifuge, Nats, SocketIo, Storage};
use crate::protocol::{Moorline, Protocol};
use crate::target::{self, Target};
use crate::workload::http::callers::Callers;
use crate::workload::{delivery, fanout, http, idle, publish, resume, session};

/// Those of [`Case::Delivery`].
pub(super) const PUBLISHERS: usize = 100;
/// It lasts so many times as long as the others, to take in a fold of the store's journal.
const DELIVERY_TIMES: u32 = 8;
/// Enough to make a compiler optimise what every connection does.
const WARM_UP_CONNECTIONS: usize = 200;
/// How long clients go on listening after a workload, for anything that comes twice.
const AFTERMATH: Duration = Duration::from_millis(20);

pub(super) struct Trial<'a> {
    pub(super) options: &'a Options,
    pub(super) case: Case,
    pub(super) server: Server,
    pub(super) timeout: Duration,
    pub(super) interrupted: &'a Arc<AtomicBool>,
}

/// A trial's server, once it listens.
struct Running {
    process: Process,
    /// The address and key of its HTTP API, if the workload uses that.
    api: Option<(String, String)>,
}

impl Trial<'_> {
    pub(super) fn start(&self, options: &target::Options) -> Result<Target> {
        if self.server == Server::Moorline {
            return Target::start(options, self.timeout, "");
        }
        Target::peer(options, self.timeout, |data| {
            self.server.command(&self.options.peer_dir, data, self.case.is_crowd())
        })
    }

    pub(super) fn run(&self, target: &Target) -> Result<Sample> {
        let sample = match self.server {
            Server::Moorline => self.speak(target, || Moorline::new(target.key.clone())),
            Server::Floor | Server::Bun => {
                self.speak(target, || Ok(Bare::new(self.case.is_crowd())))
            }
            Server::Nats => self.speak(target, || Nats::new(Storage::None)),
            Server::Jetstream => self.speak(target, || Nats::new(Storage::StreamWithIds)),
            Server::JetstreamNoIds => self.speak(target, || Nats::new(Storage::Stream)),
            Server::Centrifuge => self.speak(target, Centrifuge::new),
            Server::SocketIo => self.speak(target, SocketIo::new),
        };
        sample.inspect_err(|_| target.show_log())
    }

    /// Warms the server up, on other channels, and measures. A crowd gets no warm-up, because
    /// memory that one had left free would be taken for nothing.
    fn speak<P: Protocol>(
        &self,
        target: &Target,
        protocol: impl Fn() -> Result<P>,
    ) -> Result<Sample> {
        let uses_api = matches!(self.case, Case::Http | Case::Batch);
        let running = Running {
            process: target.process.expect("it was started here"),
            api: uses_api.then(|| target.api(self.timeout)).transpose()?,
        };
        let pass = |connections, duration| {
            running.process.settle()?;
            let (endpoint, interrupted) = (target.endpoint.clone(), self.interrupted.clone());
            let mut fleet = Fleet::new(endpoint, protocol()?, self.timeout, interrupted)?;
            let sample = self.measure(&mut fleet, &running, connections, duration)?;
            session::hold(&mut fleet, AFTERMATH).map(|()| (sample, fleet))
        };
        let (connections, duration) = (self.case.connections(self.options), self.options.duration);
        if !self.case.is_crowd() {
            pass(connections.min(WARM_UP_CONNECTIONS), duration / 4).context("warming up")?;
        }
        let (mut sample, _fleet) = pass(connections, duration)?;
        sample.insert(Metric::PeakBytes, running.process.peak_rss()? as f64);
        // Seeing thousands of connections off would only take time.
        signal(running.process, Signal::KILL)?;
        Ok(sample)
    }

    fn measure(
        &self,
        fleet: &mut Fleet<impl Protocol>,
        running: &Running,
        connections: usize,
        duration: Duration,
    ) -> Result<Sample> {
        let (case, size, server) = (self.case, self.options.size, Some(running.process));
        Ok(match case {
            Case::Connect | Case::Idle => {
                let duration = if case == Case::Idle { self.options.hold } else { AFTERMATH };
                let options = idle::Options { connections, duration };
                let outcome = idle::run(&options, fleet, server, || self.collect(running.process))?;
                let mut sample =
                    costs(if case == Case::Idle { &outcome.idle } else { &outcome.setup });
                sample
                    .extend(outcome.memory.map(|it| (Metric::BytesEach, it.bytes_per_connection)));
                sample
            }
            Case::Resume => costs(&resume::run(&resume::Options { connections }, fleet, server)?),
            Case::Paced | Case::Burst => {
                let (rate, burst) =
                    if case == Case::Paced { (Some(20), None) } else { (None, Some(100)) };
                let options =
                    fanout::Options { subscribers: connections, rate, burst, size, duration };
                let outcome = fanout::run(&options, fleet, server)?;
                timed(&outcome.cost, &outcome.latency_ms)
            }
            // Here and over HTTP a client waits for its answer, so a latency would leave out the
            // requests that a stall kept it from making.
            Case::Single | Case::Pipelined | Case::Keys | Case::Channels => {
                let options = publish::Options {
                    connections,
                    in_flight: if case == Case::Single { 1 } else { 32 },
                    channels: if case == Case::Channels { 10_000 } else { 1 },
                    keys: case == Case::Keys,
                    size,
                    duration,
                    count: publish::MOST,
                };
                costs(&publish::run(&options, fleet, server)?.cost)
            }
            Case::Http | Case::Batch => {
                let api = running.api.as_ref().expect("it was asked for");
                let batch = (case == Case::Batch).then_some(100);
                let options = http::Options { connections, batch, size, duration };
                let callers = Callers::open(api, connections, self.timeout)?;
                costs(&http::measure(&options, callers, fleet, server)?.cost)
            }
            Case::Delivery => {
                let (publishers, rate, duration) = (PUBLISHERS, 10_000, duration * DELIVERY_TIMES);
                let options = delivery::Options { connections, publishers, rate, size, duration };
                let outcome = delivery::run(&options, fleet, server)?;
                timed(&outcome.cost, &outcome.latency_ms)
            }
        })
    }

    /// Has a peer collect its garbage, so that only what it needs is counted.
    fn collect(&self, process: Process) -> Result<()> {
        if self.server.collects() {
            signal(process, Signal::USR2)?;
        }
        process.settle().map(drop)
    }
}

fn signal(process: Process, signal: Signal) -> Result<()> {
    Ok(kill_process(Pid::from_raw(process.0 as i32).expect("a child's id is positive"), signal)?)
}

fn costs(cost: &Cost) -> Sample {
    let server = cost.server_cpu.as_ref().expect("it was started here");
    let mut sample = Sample::from([
        (Metric::PerSecond, cost.per_second),
        (Metric::ServerPercent, server.percent_of_core),
        (Metric::GeneratorPercent, cost.generator_cpu.percent_of_core),
    ]);
    sample.extend(server.us_per_operation.map(|us| (Metric::CpuUs, us)));
    sample
}

fn timed(cost: &Cost, latency: &Percentiles) -> Sample {
    let mut sample = costs(cost);
    sample.extend([(Metric::P50Ms, latency.p50), (Metric::P99Ms, latency.p99)]);
    sample
}
