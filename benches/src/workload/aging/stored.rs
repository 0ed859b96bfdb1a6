//! A start on a large store, and traffic on what it holds.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;
use serde::Serialize;

use super::{Restart, Site};
use crate::check::Ledger;
use crate::workload::{Throughput, delivery, session};
use crate::{cli, report};

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Messages to store first. Checking takes 16 bytes of memory for each
    #[arg(long, value_name = "N", default_value_t = 10_000_000, value_parser = cli::many())]
    messages: usize,
    /// Channels over which they are scattered
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = cli::count())]
    channels: usize,
    /// Start again with a retention of a second, so that all of it expires during the measurement
    #[arg(long)]
    expire: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) delivery: delivery::Options,
}

#[derive(Debug, Serialize)]
pub(super) struct Outcome {
    restart: Restart,
    #[serde(flatten)]
    delivery: Throughput,
    /// At the end.
    disk_bytes: u64,
    peak_bytes: u64,
}

pub(super) fn run(options: &Options, site: &mut Site) -> Result<Outcome> {
    let Options { messages, channels, expire, delivery } = options;
    let config = if *expire { "retention.messages = '1s'" } else { "" };
    let (restart, protocol, ledgers) =
        site.fill_and_restart([*messages, *channels, delivery.size], config)?;
    let heads: Vec<_> = ledgers.iter().map(Ledger::sent).collect();
    let mut fleet = site.fleet_with(protocol)?;
    let delivery = delivery::run_after(&heads, delivery, &mut fleet, Some(site.server()))?;
    session::leave(&mut fleet)?;
    let (disk_bytes, peak_bytes) = (site.target.disk_bytes()?, site.server().peak_rss()?);
    Ok(Outcome { restart, delivery, disk_bytes, peak_bytes })
}

impl Display for Options {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { messages, channels, expire, delivery } = self;
        let expiring = if *expire { ", all expiring" } else { "" };
        write!(f, "stored: messages {messages}, channels {channels}{expiring}; then {delivery}")
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.restart.fmt(f)?;
        report::throughput(f, &self.delivery, ["delivery", "deliveries"])?;
        report::row(f, "disk at the end", &HumanBytes(self.disk_bytes).to_string())?;
        report::peak(f, Some(self.peak_bytes))
    }
}
