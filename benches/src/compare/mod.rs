//! Moorline beside its peers: every [`Case`] on every [`Server`] that has the feature, in rounds.

mod case;
mod chart;
pub(crate) mod floor;
mod results;
mod server;
mod table;
mod targets;
mod trial;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use serde::Serialize;

use self::case::Case;
use self::results::Cell;
use self::server::Server;
use self::targets::Verdict;
use self::trial::Trial;
use crate::target::{self, Placement};
use crate::{cli, payload};

/// The most data that every peer takes in every workload with the limits that it is given.
const MAX_SIZE: u64 = 16 * 1024;

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// The workloads to run, with commas between [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    workloads: Vec<Case>,
    /// The servers to run beside Moorline, or `moorline` for none [default: all, except in `idle`]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    peers: Vec<Server>,
    /// How often to run each workload on each server. `idle` runs once
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = cli::count())]
    rounds: usize,
    /// How long to measure each time, and `delivery` 8 times that. A warm-up of a quarter of that comes first
    #[arg(long, value_name = "TIME", default_value = "1500ms", value_parser = cli::span)]
    #[serde(rename = "seconds", serialize_with = "cli::seconds")]
    duration: Duration,
    /// How long `idle` holds its connections. The default takes in a round of heartbeats
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = cli::span)]
    #[serde(rename = "hold_seconds", serialize_with = "cli::seconds")]
    hold: Duration,
    /// The connections of `connect`, `resume`, `delivery` and `idle`, and the most of any other
    #[arg(long, value_name = "N", default_value_t = 15_000, value_parser = cli::count())]
    connections: usize,
    /// Bytes of each message's data, a JSON string
    #[arg(long, value_name = "BYTES", default_value_t = 128)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::from(payload::MIN_SIZE as u64..=MAX_SIZE))]
    size: usize,
    /// Where the peers are installed
    #[arg(long, value_name = "DIR", default_value = "benches/peers")]
    #[serde(skip)]
    peer_dir: PathBuf,
    /// Also write the result to this file as JSON
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    save: Option<PathBuf>,
    /// Also draw the result in this file as SVG
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    chart: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "workload", rename = "compare")]
pub(crate) struct Comparison<'a> {
    results: Vec<Cell>,
    targets: Vec<Verdict>,
    settings: &'a Options,
    placement: Option<Placement>,
}

impl Options {
    /// What is to be run, in the order of the table.
    fn plan(&self) -> Vec<Cell> {
        let is_wanted = |case: Case, server: Server| match &self.peers[..] {
            _ if server == Server::Moorline => true,
            // Half a minute for each is too long for a figure that has no target.
            [] => case != Case::Idle,
            peers => peers.contains(&server),
        };
        let cases = Case::value_variants().iter().copied();
        cases
            .filter(|case| self.workloads.is_empty() || self.workloads.contains(case))
            .flat_map(|case| case.servers().iter().map(move |&server| (case, server)))
            .filter(|&(case, server)| is_wanted(case, server))
            .map(|(case, server)| Cell::new(case, server))
            .collect()
    }
}

/// Runs one round after another, so that a machine's changing moods fall on all servers alike.
pub(crate) fn run<'a>(
    options: &'a Options,
    target: &target::Options,
    timeout: Duration,
    interrupted: &Arc<AtomicBool>,
) -> Result<Comparison<'a>> {
    let mut cells = options.plan();
    target::allow_sockets(cells.iter().map(|cell| cell.case.sockets(options)).max().unwrap_or(0))?;
    cells.iter().try_for_each(|cell| cell.server.check_installed(&options.peer_dir))?;
    for path in [&options.save, &options.chart].into_iter().flatten() {
        let opened = fs::File::options().append(true).create(true).open(path);
        opened.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut placement = None;
    for round in 1..=options.rounds {
        let is_due =
            |cell: &&mut Cell| cell.error.is_none() && (round == 1 || cell.case != Case::Idle);
        for cell in cells.iter_mut().filter(is_due) {
            let (case, server) = (cell.case, cell.server);
            let trial = Trial { options, case, server, timeout, interrupted };
            // Starting a server pins the thread, and the next must find every core free again.
            let run = || trial.start(target).map(|mut it| (trial.run(&it), it.placement.take()));
            let ran = thread::scope(|scope| scope.spawn(run).join()).expect("it does not panic");
            ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
            let sample;
            (sample, placement) = ran.with_context(|| server.to_string())?;
            eprintln!("round {round}: {}", table::progress(cell, &sample));
            cell.add(sample);
        }
    }
    let targets = targets::judge(&cells, options);
    Ok(Comparison { results: cells, targets, settings: options, placement })
}

impl Comparison<'_> {
    /// Writes the files that were asked for, and fails if any trial did.
    pub(crate) fn conclude(&self) -> Result<()> {
        if let Some(path) = &self.settings.save {
            fs::write(path, serde_json::to_string_pretty(self)? + "\n")?;
        }
        if let Some(path) = &self.settings.chart {
            fs::write(path, chart::Chart(&self.results).to_string())?;
        }
        let failed = self.results.iter().filter(|cell| cell.error.is_some()).count();
        ensure!(failed == 0, "{failed} of {} failed, and have no figures", self.results.len());
        Ok(())
    }
}

/// What the command line calls `value`.
fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is skipped").get_name().into()
}
