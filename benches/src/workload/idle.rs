//! Many connections that do nothing.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::broadcast::{Broadcast, Schedule};
use super::session;
use crate::cli;
use crate::measure::{Cost, Meter, Percentiles, Process};
use crate::net::Fleet;
use crate::protocol::Protocol;

const BROADCAST_SIZE: usize = 128;

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Connections to hold. Generator and server each need an open file for every one
    #[arg(long, value_name = "N", default_value_t = 19_000, value_parser = cli::count())]
    pub(crate) connections: usize,
    /// How long to hold them. The default takes in a round of heartbeats
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = cli::span)]
    #[serde(rename = "seconds", serialize_with = "cli::seconds")]
    pub(crate) duration: Duration,
}

#[derive(Debug, Serialize)]
pub(crate) struct Outcome {
    /// An operation is a connection with its session and subscriptions.
    pub(crate) setup: Cost,
    /// An operation is a heartbeat.
    pub(crate) idle: Cost,
    pub(crate) memory: Option<Memory>,
    pub(crate) broadcast_latency_ms: Percentiles,
}

/// The server's resident set.
#[derive(Debug, Serialize)]
pub(crate) struct Memory {
    pub(crate) bytes_before: u64,
    /// At the end of the hold.
    pub(crate) bytes_after: u64,
    pub(crate) bytes_per_connection: f64,
}

/// Calls `tidy` before each look at the server's memory.
pub(crate) fn run(
    options: &Options,
    fleet: &mut Fleet<impl Protocol>,
    server: Option<Process>,
    tidy: impl Fn() -> Result<()>,
) -> Result<Outcome> {
    let &Options { connections, duration } = options;
    let rss = || tidy().and_then(|()| server.map(Process::rss).transpose());
    // The publisher comes first, so what a server does once is not charged to the connections.
    let publisher = session::join(fleet, 1, |_| Vec::new())?.start;
    let before = rss()?;

    let meter = Meter::start(server)?;
    let held = session::join(fleet, connections, session::two_channels)?;
    let setup = meter.finish(connections as u64)?;

    let (meter, heartbeats) = (Meter::start(server)?, fleet.heartbeats());
    session::hold(fleet, duration)?;
    let idle = meter.stop(fleet.heartbeats() - heartbeats)?;
    let memory = before.zip(rss()?).map(|(bytes_before, bytes_after)| Memory {
        bytes_before,
        bytes_after,
        bytes_per_connection: (bytes_after as f64 - bytes_before as f64) / connections as f64,
    });

    let once = Schedule::Bursts { size: 1, span: Duration::ZERO };
    let mut broadcast = Broadcast::new(publisher, held, BROADCAST_SIZE, once);
    fleet.run("broadcasting", Duration::ZERO, &mut broadcast)?;
    Ok(Outcome { setup, idle, memory, broadcast_latency_ms: broadcast.latency() })
}
