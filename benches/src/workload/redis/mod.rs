//! What one Redis can take: the cost of a session, of a publish, and a commit's latency beside a bare write's.

mod paced;

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use serde::Serialize;

use super::site::{Setup, Site};
use super::{Throughput, publish, read_back, session};
use crate::measure::{Cost, Latencies, Meter, Percentiles, nanos, now};
use crate::payload::Payload;
use crate::protocol::Channel;
use crate::target::{self, Placement, redis::Redis};
use crate::{cli, report};

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    #[command(flatten)]
    #[serde(flatten)]
    publish: publish::Options,
    /// The Redis or Valkey to start
    #[arg(long, value_name = "PATH", default_value = "redis-server")]
    redis_server: PathBuf,
    /// Sessions that are opened, each with two subscriptions
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = cli::count())]
    sessions: usize,
    /// Publishes a second in the paced part
    #[arg(long, value_name = "N", default_value_t = 12_500, value_parser = cli::count())]
    rate: usize,
}

#[derive(Debug, Serialize)]
#[serde(tag = "workload", rename = "redis")]
pub(crate) struct Outcome<'a> {
    sessions: Share,
    bare_write_ms: Percentiles,
    paced_answer_ms: Percentiles,
    paced: Share,
    saturated: Throughput,
    publishes: Share,
    settings: &'a Options,
    placement: Option<Placement>,
}

/// Redis's part in some operations.
#[derive(Debug, Serialize)]
struct Share {
    /// Here the server is Redis.
    cost: Cost,
    bytes_each: f64,
}

pub(crate) fn run<'a>(options: &'a Options, setup: &Setup<'_>) -> Result<Outcome<'a>> {
    let publish::Options { connections, channels, .. } = options.publish;
    target::allow_sockets(options.sessions.max(connections + read_back::readers(channels)))?;
    let redis = Redis::start(&options.redis_server, setup.server, setup.timeout)?;
    setup
        .with_server(&format!("redis.url = '{}'", redis.url), |site| measure(options, site, &redis))
}

fn measure<'a>(options: &'a Options, site: &Site, redis: &Redis) -> Result<Outcome<'a>> {
    let publish::Options { connections, size, duration, .. } = options.publish;
    let bare_write_ms = write_bare(redis, size, duration)?;
    let mut fleet = site.fleet()?;
    session::join(&mut fleet, connections, |_| Vec::new())?;
    let ((paced_answer_ms, ledger), paced) = share(redis, || {
        let written = paced::run(&mut fleet, connections, options.rate, size, duration)?;
        let count = written.1.sent();
        Ok((written, count))
    })?;
    ledger.audit(|stamp| stamp as usize % connections).context("the paced answers")?;
    read_back::run(&mut fleet, vec![ledger], Payload::new(size), duration)?;
    session::leave(&mut fleet)?;

    fleet = site.fleet()?;
    let ((), sessions) = share(redis, || {
        let two = |client| vec![Channel::Shared(0), Channel::Shared(1 + client)];
        Ok(((), session::join(&mut fleet, options.sessions, two)?.len() as u64))
    })?;
    session::leave(&mut fleet)?;

    fleet = site.fleet()?;
    let ((saturated, ledgers), publishes) = share(redis, || {
        let written = publish::write(&options.publish, &mut fleet, site.target.process)?;
        let count = written.0.cost.operations;
        Ok((written, count))
    })?;
    read_back::run(&mut fleet, ledgers, Payload::new(size), duration)?;
    session::leave(&mut fleet)?;
    Ok(Outcome {
        sessions,
        bare_write_ms,
        paced_answer_ms,
        paced,
        saturated,
        publishes,
        settings: options,
        placement: site.target.placement.clone(),
    })
}

/// Measures Redis during `work`, which gives its number of operations too.
fn share<V>(redis: &Redis, work: impl FnOnce() -> Result<(V, u64)>) -> Result<(V, Share)> {
    let (before, meter) = (redis.memory()?, Meter::start(Some(redis.process()))?);
    let (value, count) = work()?;
    let cost = meter.stop(count)?;
    let bytes_each = redis.memory()?.saturating_sub(before) as f64 / count as f64;
    Ok((value, Share { cost, bytes_each }))
}

/// One `XADD` after another, with nothing else going on.
fn write_bare(redis: &Redis, size: usize, duration: Duration) -> Result<Percentiles> {
    let (mut connection, mut latencies, start) = (redis.connect()?, Latencies::new(), now());
    let mut write = redis::cmd("XADD");
    write.arg(&["bare", "*", "data"]).arg(vec![b'x'; size]);
    while now() < start + nanos(duration) {
        let sent = now();
        write.exec(&mut connection)?;
        latencies.record(now() - sent);
    }
    Ok(latencies.percentiles())
}

impl Share {
    fn show(&self, f: &mut Formatter<'_>, each: &str) -> fmt::Result {
        let cpu = self.cost.server_cpu.as_ref().and_then(|cpu| cpu.us_per_operation);
        let (us, bytes) = (cpu.unwrap_or_default(), self.bytes_each);
        report::row(f, "  Redis", &format!("{us:.2} µs of CPU and {bytes:.0} bytes per {each}"))
    }
}

impl Display for Outcome<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let publish::Options { channels, size, keys, .. } = self.settings.publish;
        let keys = if keys { ", with keys" } else { "" };
        writeln!(f, "redis: one node and one Redis that syncs each write, {size} bytes")?;
        report::row(
            f,
            "opening",
            &format!("{:.0} sessions a second", self.sessions.cost.per_second),
        )?;
        self.sessions.show(f, "session")?;
        report::latency(f, "bare write", &self.bare_write_ms)?;
        report::row(f, "paced", &format!("{:.0} publishes a second", self.paced.cost.per_second))?;
        self.paced.show(f, "publish")?;
        report::latency(f, "  to the answer", &self.paced_answer_ms)?;
        report::cost(f, "saturated", &self.saturated.cost, ["publish", "publishes"])?;
        report::row(f, "  channels", &format!("{channels}{keys}"))?;
        self.publishes.show(f, "publish")?;
        report::latency(f, "  to the answer", &self.saturated.latency_ms)?;
        report::ending(f, self.placement.as_ref())
    }
}
