//! The figures of a cluster's run.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use anyhow::Result;
use humantime::format_duration;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use super::Options;
use super::generator::{Made, Tally};
use crate::measure::{Latencies, Percentiles, Process};
use crate::report::{ending, latency, row};
use crate::target::Cluster;

/// The targets, and the size of run that they are for.
const MOST_BYTES: u64 = 200 << 20;
const LONGEST_BROADCAST_MS: f64 = 1500.0;
const FULL_SIZE: usize = 102_000;

#[derive(Debug, Serialize)]
pub(crate) struct Report<'a> {
    pub(super) settings: &'a Options,
    pub(super) nodes: usize,
    pub(super) connections: usize,
    pub(super) connecting_seconds: f64,
    /// At the end of the calm.
    pub(super) memory: Memory,
    pub(super) memory_after_faults: Memory,
    /// Over the calm.
    pub(super) cpu_percent_of_core: Load,
    /// From the fault until the last of the node's clients has resumed and caught up.
    pub(super) back_after_kill_seconds: f64,
    pub(super) back_after_drain_seconds: f64,
    #[serde(flatten)]
    pub(super) traffic: Traffic,
}

#[derive(Debug, Serialize)]
pub(super) struct Memory {
    /// The sum of their resident sets, each of which has the program's own pages.
    nodes_bytes: u64,
    /// The same with shared pages counted once.
    nodes_proportional_bytes: u64,
    redis_bytes: u64,
}

#[derive(Debug, Serialize)]
pub(super) struct Load {
    nodes: f64,
    redis: f64,
    generators: f64,
}

#[derive(Debug, Serialize)]
pub(super) struct Traffic {
    direct_messages: u64,
    broadcasts: u64,
    deliveries: u64,
    cuts: u64,
    failed_dials: u64,
    resent: u64,
    calm: Delays,
    during_faults: Delays,
}

/// From the time a message was due until a client has it.
#[derive(Debug, Serialize)]
struct Delays {
    broadcast_latency_ms: Percentiles,
    direct_latency_ms: Percentiles,
}

impl Memory {
    pub(super) fn of(cluster: &Cluster) -> Result<Self> {
        Ok(Self {
            nodes_bytes: cluster.nodes().map(Process::rss).sum::<Result<_>>()?,
            nodes_proportional_bytes: cluster.nodes().map(Process::pss).sum::<Result<_>>()?,
            redis_bytes: cluster.redis().rss()?,
        })
    }
}

impl Load {
    pub(super) fn new(before: [f64; 3], after: [f64; 3], span: Duration) -> Self {
        let [nodes, redis, generators] =
            [0, 1, 2].map(|side| (after[side] - before[side]) * 100.0 / span.as_secs_f64());
        Self { nodes, redis, generators }
    }
}

impl Traffic {
    pub(super) fn new(made: Made, tallies: &[Tally]) -> Self {
        let sum = |count: fn(&Tally) -> u64| tallies.iter().map(count).sum();
        let [calm, during_faults] = [0, 1].map(|phase| {
            let [broadcast_latency_ms, direct_latency_ms] = [0, 1].map(|lane| {
                let counts = tallies.iter().flat_map(|tally| &tally.latencies[phase][lane]);
                Latencies::from_counts(counts.copied()).percentiles()
            });
            Delays { broadcast_latency_ms, direct_latency_ms }
        });
        Self {
            direct_messages: made.direct,
            broadcasts: made.broadcasts,
            deliveries: sum(|it| it.latencies.iter().flatten().flatten().map(|it| it.1).sum()),
            cuts: sum(|it| it.cuts),
            failed_dials: sum(|it| it.failed_dials),
            resent: sum(|it| it.resent),
            calm,
            during_faults,
        }
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [nodes, once, redis] =
            [self.nodes_bytes, self.nodes_proportional_bytes, self.redis_bytes].map(HumanBytes);
        write!(f, "nodes {nodes} ({once} with shared pages counted once), Redis {redis}")
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { settings, nodes, connections, traffic, .. } = self;
        let [held, every] = [settings.duration, settings.broadcast_every].map(format_duration);
        writeln!(
            f,
            "cluster: {connections} connections on {nodes} node(s) for {held}, {} direct messages a \
             second, a broadcast every {every}",
            settings.rate
        )?;
        row(f, "connected in", &format!("{:.1} s", self.connecting_seconds))?;
        row(f, "memory", &self.memory.to_string())?;
        let Load { nodes, redis, generators } = self.cpu_percent_of_core;
        let cpu = format!("nodes {nodes:.0}%, Redis {redis:.0}%, generators {generators:.0}%");
        row(f, "CPU, of a core", &cpu)?;
        latency(f, "broadcast", &traffic.calm.broadcast_latency_ms)?;
        latency(f, "direct", &traffic.calm.direct_latency_ms)?;
        row(f, "kill -9", &format!("all back in {:.2} s", self.back_after_kill_seconds))?;
        row(f, "drain", &format!("all back in {:.2} s", self.back_after_drain_seconds))?;
        latency(f, "  broadcast", &traffic.during_faults.broadcast_latency_ms)?;
        latency(f, "  direct", &traffic.during_faults.direct_latency_ms)?;
        row(f, "  memory", &self.memory_after_faults.to_string())?;
        let [cuts, dials, resent] =
            [traffic.cuts, traffic.failed_dials, traffic.resent].map(HumanCount);
        row(f, "  clients", &format!("{cuts} cut, {dials} failed dials, {resent} sent again"))?;
        let [direct, broadcasts, deliveries] =
            [traffic.direct_messages, traffic.broadcasts, traffic.deliveries].map(HumanCount);
        let messages = format!("{direct} direct, {broadcasts} broadcasts, {deliveries} deliveries");
        row(f, "messages", &messages)?;
        if *connections >= FULL_SIZE {
            let verdict = |is_met| if is_met { "met" } else { "MISSED" };
            let bytes = self.memory.nodes_bytes.max(self.memory_after_faults.nodes_bytes);
            let memory = verdict(bytes < MOST_BYTES);
            row(f, "target", &format!("nodes under {}: {memory}", HumanBytes(MOST_BYTES)))?;
            let reach = verdict(traffic.calm.broadcast_latency_ms.max <= LONGEST_BROADCAST_MS);
            row(
                f,
                "target",
                &format!("every broadcast within {LONGEST_BROADCAST_MS} ms: {reach}"),
            )?;
        }
        ending(f, None)
    }
}
