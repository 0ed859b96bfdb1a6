//! Workloads about a server that has been running for long: one that holds much, and one that has
//! seen much come and go.

pub(crate) mod catch_up;
pub(crate) mod churn;
pub(crate) mod stored;

use std::fmt::{self, Display, Formatter};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Subcommand;
use indicatif::HumanBytes;
use serde::Serialize;

use super::site::{Setup, Site};
use super::{publish, session};
use crate::check::Ledger;
use crate::measure::Cost;
use crate::protocol::Moorline;
use crate::report;
use crate::target::{self, Placement};

#[derive(Debug, Serialize, Subcommand)]
#[serde(untagged)]
pub(crate) enum Workload {
    /// Read stored messages from the disk: rate and CPU per message
    ///
    /// After publishing, the server is killed, its files are dropped from the page cache, and it is
    /// started again. Every channel is then read from its start, and must be as acknowledged.
    CatchUp(catch_up::Options),
    /// Start on a large store: the time that takes, and then the latency from publish to delivery
    ///
    /// After filling the store, the server is killed, its files are dropped from the page cache, and
    /// it is started again. Then `delivery` runs on channels that it holds.
    Stored(stored::Options),
    /// Let users, channels and messages come and go: memory and disk over time
    ///
    /// Each second new users connect and publish to new channels. Every other lot says goodbye, and
    /// the rest vanish. The server keeps everything for --keep, after which both should be flat.
    Churn(churn::Options),
}

#[derive(Debug, Serialize)]
#[serde(tag = "workload", rename_all = "kebab-case")]
enum Figures {
    CatchUp(catch_up::Outcome),
    Stored(stored::Outcome),
    Churn(churn::Outcome),
}

#[derive(Debug, Serialize)]
pub(crate) struct Outcome<'a> {
    #[serde(flatten)]
    figures: Figures,
    settings: &'a Workload,
    placement: Option<Placement>,
}

/// How a store was filled, and how the server started on it.
#[derive(Debug, Serialize)]
struct Restart {
    filling: Cost,
    disk_bytes: u64,
    /// From starting the process to the first welcome.
    start_ms: f64,
    /// Resident then.
    memory_bytes: u64,
}

pub(crate) fn run<'a>(workload: &'a Workload, setup: &Setup<'_>) -> Result<Outcome<'a>> {
    let (sockets, config) = match workload {
        Workload::CatchUp(options) => (options.sockets(), String::new()),
        Workload::Stored(options) => (options.delivery.sockets(), String::new()),
        Workload::Churn(options) => (options.delivery().sockets(), options.config()),
    };
    target::allow_sockets(sockets.max(FILLERS))?;
    setup.with_server(&config, |site| {
        let figures = match workload {
            Workload::CatchUp(options) => Figures::CatchUp(catch_up::run(options, site)?),
            Workload::Stored(options) => Figures::Stored(stored::run(options, site)?),
            Workload::Churn(options) => Figures::Churn(churn::run(options, site)?),
        };
        Ok(Outcome { figures, settings: workload, placement: site.target.placement.clone() })
    })
}

/// The connections that fill a store, and the most time that they are given.
const FILLERS: usize = 200;
const FILLING_TIME: Duration = Duration::from_secs(3600);

impl Site {
    /// Publishes `count` messages of `size` over so many `channels`, and starts the server again with
    /// more `config`. Gives the protocol that names those channels, and their ledgers.
    fn fill_and_restart(
        &mut self,
        [count, channels, size]: [usize; 3],
        config: &str,
    ) -> Result<(Restart, Moorline, Vec<Ledger>)> {
        let protocol = Moorline::new(self.target.key.clone())?;
        let options = publish::Options {
            connections: FILLERS,
            in_flight: ((1 << 20) / size).clamp(1, 32),
            channels,
            keys: false,
            size,
            duration: FILLING_TIME,
            count: count as u64,
        };
        let mut fleet = self.fleet_with(protocol.clone())?;
        let (filling, ledgers) = publish::write(&options, &mut fleet, Some(self.server()))?;
        let disk_bytes = self.target.disk_bytes()?;

        self.target.crash()?;
        let began = Instant::now();
        self.target.restart(config, self.timeout)?;
        session::join(&mut self.fleet_with(protocol.clone())?, 1, |_| Vec::new())?;
        let (start_ms, memory_bytes) = (began.elapsed().as_secs_f64() * 1e3, self.server().rss()?);
        Ok((
            Restart { filling: filling.cost, disk_bytes, start_ms, memory_bytes },
            protocol,
            ledgers,
        ))
    }
}

impl Display for Restart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        report::cost(f, "filling", &self.filling, ["publish", "publishes"])?;
        report::row(f, "disk", &HumanBytes(self.disk_bytes).to_string())?;
        let (ms, memory) = (self.start_ms, HumanBytes(self.memory_bytes));
        report::row(
            f,
            "start",
            &format!("{ms:.0} ms to the first welcome, with {memory} of memory"),
        )
    }
}

impl Display for Outcome<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.settings {
            Workload::CatchUp(options) => writeln!(f, "{options}")?,
            Workload::Stored(options) => writeln!(f, "{options}")?,
            Workload::Churn(options) => writeln!(f, "{options}")?,
        }
        match &self.figures {
            Figures::CatchUp(outcome) => outcome.fmt(f)?,
            Figures::Stored(outcome) => outcome.fmt(f)?,
            Figures::Churn(outcome) => outcome.fmt(f)?,
        }
        report::ending(f, self.placement.as_ref())
    }
}
