//! A comparison as text.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use indicatif::HumanCount;

use super::results::{Cell, Metric, Sample, short};
use super::{Comparison, Options, name};
use crate::report;

/// Each with its heading, what its figures are divided by, and whether their spread is shown.
const COLUMNS: [(Metric, &str, f64, bool); 8] = [
    (Metric::CpuUs, "CPU µs", 1.0, true),
    (Metric::PerSecond, "a second", 1.0, true),
    (Metric::P50Ms, "p50 ms", 1.0, false),
    (Metric::P99Ms, "p99 ms", 1.0, true),
    (Metric::BytesEach, "bytes each", 1.0, true),
    (Metric::PeakBytes, "peak MiB", (1 << 20) as f64, false),
    (Metric::ServerPercent, "server %", 1.0, false),
    (Metric::GeneratorPercent, "generator %", 1.0, false),
];

/// What to say when a trial has ended.
pub(super) fn progress(cell: &Cell, sample: &Result<Sample>) -> String {
    let outcome = match sample.as_ref().map(|sample| sample.get(&Metric::CpuUs)) {
        Ok(Some(&us)) => format!("{} µs", short(us)),
        Ok(None) => "done".into(),
        Err(error) => format!("failed: {error:#}"),
    };
    format!("{} on {}: {outcome}", name(&cell.case), cell.server)
}

impl Display for Comparison<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Options { rounds, duration, size, .. } = self.settings;
        let duration = humantime::format_duration(*duration);
        writeln!(
            f,
            "compare: rounds {rounds} of {duration}, {size} bytes; medians ± half the range"
        )?;
        for cells in self.results.chunk_by(|a, b| a.case == b.case) {
            let (case, [title, operation]) = (cells[0].case, cells[0].case.title());
            let connections = HumanCount(case.connections(self.settings) as u64);
            writeln!(
                f,
                "\n{}: {title}; {connections} connections; CPU per {operation}",
                name(&case)
            )?;
            block(f, cells)?;
        }
        if !self.targets.is_empty() {
            let count = |met| self.targets.iter().filter(|it| it.met == Some(met)).count();
            writeln!(f, "\ntargets: {} met, {} missed", count(true), count(false))?;
            self.targets.iter().try_for_each(|verdict| writeln!(f, "  {verdict}"))?;
        }
        writeln!(f)?;
        report::cores(f, self.placement.as_ref())
    }
}

/// One workload's rows, with the columns that it has figures for.
fn block(f: &mut Formatter<'_>, cells: &[Cell]) -> fmt::Result {
    let has = |metric| cells.iter().any(|cell| cell.figures.contains_key(&metric));
    let columns = || COLUMNS.into_iter().filter(|&(metric, ..)| has(metric));
    let column = |figure: &str, spread: Option<String>| {
        format!("{figure:>12}{}", spread.map_or(String::new(), |spread| format!(" {spread:5}")))
    };
    let headings =
        columns().map(|(_, heading, _, spreads)| column(heading, spreads.then(String::new)));
    writeln!(f, "  {:17}{}", "", headings.collect::<String>())?;
    for cell in cells {
        let figures = columns().map(|(metric, _, unit, spreads)| {
            let spread = cell.figures.get(&metric);
            let percent = spread.and_then(|it| it.percent()).map(|it| format!("±{it:.0}%"));
            let median = spread.map(|it| short(it.median / unit)).unwrap_or_default();
            column(&median, spreads.then(|| percent.unwrap_or_default()))
        });
        let failure = cell.error.as_ref().map(|error| format!(" failed: {error}"));
        report::row(f, &cell.server.to_string(), &failure.unwrap_or_else(|| figures.collect()))?;
    }
    Ok(())
}
