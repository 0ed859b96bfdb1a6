//! Readers who are far behind, on a server that has none of their messages in memory.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::{Restart, Site};
use crate::measure::{Cost, Meter};
use crate::payload::Payload;
use crate::workload::{read_back, session};
use crate::{cli, report};

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Messages to store and read. Checking takes 16 bytes of memory for each
    #[arg(long, value_name = "N", default_value_t = 2_000_000, value_parser = cli::many())]
    messages: usize,
    /// Channels over which they are scattered. One connection reads up to 1,000
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = cli::count())]
    channels: usize,
    /// Bytes of each message's data, a JSON string
    #[arg(long, value_name = "BYTES", default_value_t = 128, value_parser = cli::size())]
    size: usize,
}

#[derive(Debug, Serialize)]
pub(super) struct Outcome {
    restart: Restart,
    /// An operation is a message read.
    #[serde(flatten)]
    cost: Cost,
    peak_bytes: u64,
}

impl Options {
    pub(super) fn sockets(&self) -> usize {
        read_back::readers(self.channels)
    }
}

pub(super) fn run(options: &Options, site: &mut Site) -> Result<Outcome> {
    let &Options { messages, channels, size } = options;
    let (restart, protocol, ledgers) = site.fill_and_restart([messages, channels, size], "")?;
    let mut fleet = site.fleet_with(protocol)?;
    let writing = Duration::from_secs_f64(restart.filling.seconds);
    let meter = Meter::start(Some(site.server()))?;
    read_back::run(&mut fleet, ledgers, Payload::new(size), writing)?;
    let cost = meter.finish(restart.filling.operations)?;
    session::leave(&mut fleet)?;
    Ok(Outcome { restart, cost, peak_bytes: site.server().peak_rss()? })
}

impl Display for Options {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { messages, channels, size } = self;
        write!(f, "catch-up: messages {messages}, channels {channels}, {size} bytes")
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.restart.fmt(f)?;
        report::cost(f, "reading", &self.cost, ["message", "messages"])?;
        report::peak(f, Some(self.peak_bytes))
    }
}
