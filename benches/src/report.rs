//! A run's result, as text for people or as JSON.

use std::fmt::{self, Display, Formatter};

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use crate::measure::{Cost, Cpu, Percentiles};
use crate::target::Placement;
use crate::workload::{Outcome, Throughput, Workload, abuse, idle, storm};

const UNKNOWN: &str = "not measured: give --pid";

#[derive(Debug, Serialize)]
pub(crate) struct Report<'a> {
    #[serde(flatten)]
    pub(crate) outcome: Outcome,
    pub(crate) settings: &'a Workload,
    pub(crate) placement: &'a Option<Placement>,
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", title(self.settings))?;
        match &self.outcome {
            Outcome::Idle(outcome) => idle(f, outcome)?,
            Outcome::Publish(outcome) => throughput(f, outcome, ["publish", "publishes"])?,
            Outcome::Fanout(outcome) | Outcome::Delivery(outcome) => {
                throughput(f, outcome, ["delivery", "deliveries"])?
            }
            Outcome::Resume(outcome) => cost(f, "rate", outcome, ["resume", "resumes"])?,
            Outcome::Storm(outcome) => storm(f, outcome)?,
            Outcome::Abuse(outcome) => abuse(f, outcome)?,
        }
        ending(f, self.placement.as_ref())
    }
}

pub(crate) fn ending(f: &mut Formatter<'_>, placement: Option<&Placement>) -> fmt::Result {
    cores(f, placement)?;
    row(f, "checked", "nothing lost, doubled or reordered")
}

pub(crate) fn cores(f: &mut Formatter<'_>, placement: Option<&Placement>) -> fmt::Result {
    let cores = placement.map(|Placement { server_cores, generator_core }| {
        format!("server on {server_cores:?}, generator on [{generator_core}]")
    });
    row(f, "cores", cores.as_deref().unwrap_or("not pinned"))
}

fn title(workload: &Workload) -> String {
    match workload {
        Workload::Idle(run) => {
            format!("idle: {} connections, each with two subscriptions", run.connections)
        }
        Workload::Delivery(run) => {
            format!(
                "delivery: {}{}",
                run.load,
                if run.inboxes { ", to inboxes with acks" } else { "" }
            )
        }
        Workload::Resume(run) => format!("resume: {} connections", run.connections),
        Workload::Storm(run) => format!("storm: {} connections cut at once", run.connections),
        Workload::Abuse(run) => format!(
            "abuse: {} stalled readers fed {} MB, {} slow handshakes, {} half frames, {} flooders",
            run.stalled, run.feed, run.handshakes, run.half_frames, run.flooders
        ),
        Workload::Publish(run) => format!(
            "publish: connections {}, in flight {}, channels {}, {} bytes{}",
            run.connections,
            run.in_flight,
            run.channels,
            run.size,
            if run.keys { ", with keys" } else { "" }
        ),
        Workload::Fanout(run) => {
            let paced = run.rate.map(|rate| format!("{rate} messages a second"));
            let bursts = run.burst.map(|size| format!("bursts of {size}"));
            let schedule = bursts.or(paced).unwrap_or_default();
            format!("fanout: subscribers {}, {schedule}, {} bytes", run.subscribers, run.size)
        }
    }
}

fn idle(f: &mut Formatter<'_>, outcome: &idle::Outcome) -> fmt::Result {
    let memory = outcome.memory.as_ref().map(|memory| {
        let (before, after) = (HumanBytes(memory.bytes_before), HumanBytes(memory.bytes_after));
        format!("{:.0} bytes per connection ({before} to {after})", memory.bytes_per_connection)
    });
    row(f, "server memory", memory.as_deref().unwrap_or(UNKNOWN))?;
    cost(f, "set-up", &outcome.setup, ["connection", "connections"])?;
    cost(f, "idle", &outcome.idle, ["heartbeat", "heartbeats"])?;
    latency(f, "broadcast", &outcome.broadcast_latency_ms)
}

fn storm(f: &mut Formatter<'_>, outcome: &storm::Outcome) -> fmt::Result {
    cost(f, "rate", &outcome.cost, ["resume", "resumes"])?;
    latency(f, "back after", &outcome.latency_ms)?;
    row(f, "sent away", &format!("{} dials", HumanCount(outcome.refusals)))?;
    peak(f, outcome.peak_bytes)
}

fn abuse(f: &mut Formatter<'_>, outcome: &abuse::Outcome) -> fmt::Result {
    latency(f, "alone", &outcome.quiet_latency_ms)?;
    latency(f, "among them", &outcome.latency_ms)?;
    let [fed, flooded, closed] = [outcome.fed, outcome.flooded, outcome.closed].map(HumanCount);
    row(f, "abusers", &format!("{fed} messages fed, {flooded} flooded, {closed} times closed"))?;
    peak(f, outcome.peak_bytes)
}

pub(crate) fn peak(f: &mut Formatter<'_>, bytes: Option<u64>) -> fmt::Result {
    let text = bytes.map(|bytes| format!("{} at the peak", HumanBytes(bytes)));
    row(f, "server memory", text.as_deref().unwrap_or(UNKNOWN))
}

pub(crate) fn throughput(
    f: &mut Formatter<'_>,
    outcome: &Throughput,
    noun: [&str; 2],
) -> fmt::Result {
    cost(f, "rate", &outcome.cost, noun)?;
    latency(f, "latency", &outcome.latency_ms)
}

pub(crate) fn cost(
    f: &mut Formatter<'_>,
    label: &str,
    cost: &Cost,
    [one, many]: [&str; 2],
) -> fmt::Result {
    let (rate, count) = (HumanCount(cost.per_second.round() as u64), HumanCount(cost.operations));
    row(f, label, &format!("{rate} {many} a second ({count} in {:.2} s)", cost.seconds))?;
    let cpu = |cpu: &Cpu| {
        let each = cpu.us_per_operation.map(|us| format!("{us:.3} µs per {one}, "));
        format!("{}{:.2}% of a core", each.unwrap_or_default(), cpu.percent_of_core)
    };
    row(f, "  server CPU", cost.server_cpu.as_ref().map(cpu).as_deref().unwrap_or(UNKNOWN))?;
    row(f, "  generator CPU", &cpu(&cost.generator_cpu))
}

pub(crate) fn latency(f: &mut Formatter<'_>, label: &str, ms: &Percentiles) -> fmt::Result {
    let Percentiles { p50, p90, p99, p999, max } = ms;
    let text =
        format!("p50 {p50:.2}, p90 {p90:.2}, p99 {p99:.2}, p99.9 {p999:.2}, max {max:.2} ms");
    row(f, label, &text)
}

pub(crate) fn row(f: &mut Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    writeln!(f, "  {label:17}{text}")
}
