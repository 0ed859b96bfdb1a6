//! How the server's time and memory grow with the size of what one client sends.

mod cases;
mod probe;

use std::fmt::{self, Display, Formatter};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, value_parser};
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use self::cases::{CASES, Case};
use self::probe::Probe;
use crate::cli;
use crate::target::{self, Target};

/// The larger input is this many times the usual one.
const FACTOR: usize = 10;

#[derive(Debug, Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Measure only this. May be repeated
    #[arg(long, value_name = "WHAT")]
    #[arg(value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.name)))]
    only: Vec<String>,
    /// How long to repeat each input. It is sent at least once
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = cli::span)]
    duration: Duration,
    /// Use this share of every size, for a quick run
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u8).range(1..=100))]
    percent: u8,
}

#[derive(Debug, Serialize)]
#[serde(tag = "workload", rename = "growth")]
pub(crate) struct Outcome {
    cases: Vec<Row>,
}

#[derive(Debug, Serialize)]
struct Row {
    name: &'static str,
    usual: Figures,
    tenfold: Figures,
}

#[derive(Debug, Serialize)]
struct Figures {
    size: usize,
    repeats: usize,
    /// The server's, for one input.
    cpu_ms: f64,
    /// How far the first input raised the peak of the server's resident set.
    memory_bytes: u64,
}

/// Gives each case a new server at each size, so that no peak hides another.
pub(crate) fn run(
    options: &Options,
    target: &target::Options,
    timeout: Duration,
    interrupted: &AtomicBool,
) -> Result<Outcome> {
    target.refuse_tls()?;
    let is_chosen =
        |case: &&Case| options.only.is_empty() || options.only.iter().any(|it| it == case.name);
    let row = |case: &Case| {
        let usual = (case.usual * usize::from(options.percent)).div_ceil(100);
        let [usual, tenfold] = [usual, usual * FACTOR].map(|size| {
            ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
            target::allow_sockets(if case.name == "sessions" { size + cases::WAVE } else { 1 })?;
            let run = || {
                let target = Target::start(target, timeout, &case.config(size))?;
                measure(case, size, &target, options.duration, timeout)
                    .inspect_err(|_| target.show_log())
            };
            // Starting a server pins the thread, and the next must find every core free again.
            let figures = std::thread::scope(|scope| scope.spawn(run).join());
            figures.expect("it does not panic").with_context(|| format!("{} at {size}", case.name))
        });
        Ok(Row { name: case.name, usual: usual?, tenfold: tenfold? })
    };
    Ok(Outcome { cases: CASES.iter().filter(is_chosen).map(row).collect::<Result<_>>()? })
}

fn measure(
    case: &Case,
    size: usize,
    target: &Target,
    duration: Duration,
    timeout: Duration,
) -> Result<Figures> {
    let server = target.process.expect("it was started here");
    let mut probe = Probe::new(target, timeout)?;
    // What a server does only once is not charged to the input.
    (case.send)(probe.next_round(), 1)?;
    let (peak, cpu, began) = (server.peak_rss()?, server.cpu()?, Instant::now());
    (case.send)(probe.next_round(), size)?;
    let (memory_bytes, mut repeats) = (server.peak_rss()?.saturating_sub(peak), 1);
    while began.elapsed() < duration {
        (case.send)(probe.next_round(), size)?;
        repeats += 1;
    }
    let cpu_ms = (server.cpu()? - cpu) * 1e3 / repeats as f64;
    Ok(Figures { size, repeats, cpu_ms, memory_bytes })
}

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "growth: the server's CPU and memory for an input, and for {FACTOR} times that"
        )?;
        for Row { name, usual, tenfold } in &self.cases {
            let ratio = tenfold.cpu_ms / usual.cpu_ms;
            writeln!(f, "  {name:14}{usual}  |{tenfold}  | CPU × {ratio:.1}")?;
        }
        Ok(())
    }
}

impl Display for Figures {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (size, memory) = (HumanCount(self.size as u64), HumanBytes(self.memory_bytes));
        write!(f, "{:>11}{:>9.2} ms{:>12}", size.to_string(), self.cpu_ms, memory.to_string())
    }
}
