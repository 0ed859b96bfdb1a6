//! The `moorline-sim` command.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use moorline_sim::bugs::Bug;
use moorline_sim::scenario::Scenario;
use moorline_sim::sweep::{Sweep, THOROUGH};
use moorline_sim::tally::Situation;
use moorline_sim::{Outcome, Plan, report};

/// Moorline's deterministic simulator: the real gateway, client and store under faults.
#[derive(Parser)]
#[command(name = "moorline-sim", version)]
enum Command {
    /// Run a scenario, and exit with 1 if a promise is broken
    #[command(after_help = "\
Examples:
  moorline-sim run --seeds 2000
  moorline-sim run --scenario hundred-thousand --seed 1 --report run.html
  moorline-sim run --seeds 200 --plant answer-before-commit")]
    Run(Run),
}

#[derive(clap::Args)]
struct Run {
    /// What to run
    #[arg(long, value_name = "NAME", default_value = "chaos", ignore_case = true)]
    scenario: Scenario,
    /// The seed, or the first of several [default: a fresh one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many seeds to run, on all cores. From 1,000 on, `chaos` must reach every rare situation
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// End with one line of JSON
    #[arg(long)]
    json: bool,
    /// Write a page with plots of the run: the first that failed, or else the first
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Plant a bug outside the product's code, to see the checker catch it
    #[arg(long, value_name = "BUG", ignore_case = true)]
    plant: Option<Bug>,
}

fn main() -> ExitCode {
    let Command::Run(run) = Command::parse();
    run.run().unwrap_or_else(|error| {
        eprintln!("moorline-sim: {error:#}");
        ExitCode::from(2)
    })
}

impl Run {
    fn run(&self) -> Result<ExitCode> {
        let first = self.seed.map_or_else(fresh_seed, Ok)?;
        // A long run must not end in finding that its report cannot be written.
        self.write_report("")?;
        let started = Instant::now();
        let (sweep, only) = self.sweep(first)?;
        let seconds = started.elapsed().as_secs_f64();

        let failure = sweep.failures.first_key_value();
        if let Some((&seed, violation)) = failure {
            for line in moorline_sim::explain(&self.plan(seed), self.scenario.driver(), violation) {
                println!("{line}");
            }
            println!("\nSeed {seed}: {violation}\nReplay it with: {}\n", self.command(seed));
        }
        if self.report.is_some() {
            let seed = failure.map_or(first, |(&seed, _)| seed);
            let outcome =
                only.unwrap_or_else(|| moorline_sim::run(&self.plan(seed), self.scenario.driver()));
            self.write_report(&report::page(&self.command(seed), &outcome))?;
        }
        let is_thorough = self.scenario == Scenario::Chaos && sweep.seeds >= THOROUGH;
        let unreached = if is_thorough { sweep.tally.unreached() } else { Vec::new() };
        self.summarise(first, &sweep, seconds, &unreached);
        Ok(ExitCode::from(u8::from(failure.is_some() || !unreached.is_empty())))
    }

    /// Gives the run itself too, if there is only one.
    fn sweep(&self, first: u64) -> Result<(Sweep, Option<Outcome>)> {
        let driver = self.scenario.driver();
        if self.seeds > 1 {
            let style = ProgressStyle::with_template(
                "{wide_bar} {human_pos}/{human_len} seeds, {eta} left",
            )?;
            let bar = ProgressBar::new(self.seeds).with_style(style);
            let sweep =
                Sweep::run(first, self.seeds, driver, |seed| self.plan(seed), || bar.inc(1));
            bar.finish_and_clear();
            return Ok((sweep, None));
        }
        let style = ProgressStyle::with_template("{spinner} {pos} simulated seconds in {elapsed}")?;
        let bar = ProgressBar::new_spinner().with_style(style);
        let outcome = moorline_sim::run_watched(&self.plan(first), driver, |now| {
            bar.set_position(now.as_secs())
        });
        bar.finish_and_clear();
        let mut sweep = Sweep::default();
        sweep.add(first, outcome.clone());
        Ok((sweep, Some(outcome)))
    }

    fn summarise(&self, first: u64, sweep: &Sweep, seconds: f64, unreached: &[&str]) {
        let tally = &sweep.tally;
        for &(situation, text) in Situation::ALL.iter().filter(|&&(it, _)| tally.count(it) > 0) {
            println!("{:>12}  {text}", HumanCount(tally.count(situation)).to_string());
        }
        unreached.iter().for_each(|text| println!("NEVER REACHED: {text}"));
        println!(
            "\n{}: {} seed(s) from {first} in {seconds:.1} s, trace hash {}\n\
             {} connections at the peak, {} messages, {} deliveries, {} faults, {} violation(s); \
             converged within {} s",
            name(self.scenario),
            HumanCount(sweep.seeds),
            sweep.trace_hash(),
            HumanCount(tally.connections),
            HumanCount(tally.messages),
            HumanCount(tally.deliveries),
            HumanCount(tally.faults),
            sweep.failures.len(),
            tally.convergence.div_ceil(1000),
        );
        println!("{}", tally.liveness);
        if self.json {
            let summary = serde_json::json!({
                "scenario": name(self.scenario),
                "seed": first,
                "seeds": sweep.seeds,
                "connections": tally.connections,
                "messages": tally.messages,
                "deliveries": tally.deliveries,
                "faults": tally.faults,
                "violations": sweep.failures.len(),
                "unreached": unreached,
                "trace_hash": sweep.trace_hash(),
            });
            println!("{summary}");
        }
    }

    fn plan(&self, seed: u64) -> Plan {
        let mut plan = self.scenario.plan(seed);
        plan.setup.bug = self.plant;
        plan
    }

    fn command(&self, seed: u64) -> String {
        let plant = self.plant.map_or(String::new(), |bug| format!(" --plant {}", name(bug)));
        format!("moorline-sim run --scenario {} --seed {seed}{plant}", name(self.scenario))
    }

    fn write_report(&self, page: &str) -> Result<()> {
        let Some(path) = &self.report else { return Ok(()) };
        std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Microseconds since the epoch, so that one sweep's seeds do not run into the next's.
fn fresh_seed() -> Result<u64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64)
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map_or(String::new(), |value| value.get_name().into())
}
