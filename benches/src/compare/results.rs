//! The figures of each workload on each server, over the rounds.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::case::Case;
use super::server::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Metric {
    /// The server's CPU time for an operation.
    CpuUs,
    PerSecond,
    P50Ms,
    P99Ms,
    /// The growth of the server's resident set for each connection.
    BytesEach,
    PeakBytes,
    /// Of a core.
    ServerPercent,
    GeneratorPercent,
}

/// The figures of one round.
pub(super) type Sample = BTreeMap<Metric, f64>;

/// One workload on one server.
#[derive(Debug, Serialize)]
pub(super) struct Cell {
    #[serde(rename = "workload")]
    pub(super) case: Case,
    pub(super) server: Server,
    /// Empty if a round failed.
    pub(super) figures: BTreeMap<Metric, Spread>,
    pub(super) error: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Spread {
    pub(super) median: f64,
    pub(super) min: f64,
    pub(super) max: f64,
    rounds: Vec<f64>,
}

impl Cell {
    pub(super) fn new(case: Case, server: Server) -> Self {
        Self { case, server, figures: BTreeMap::new(), error: None }
    }

    pub(super) fn add(&mut self, sample: Result<Sample>) {
        match sample {
            Ok(sample) => {
                for (metric, value) in sample {
                    self.figures.entry(metric).or_default().add(value);
                }
            }
            Err(error) => {
                (self.figures, self.error) = (BTreeMap::new(), Some(format!("{error:#}")))
            }
        }
    }
}

impl Spread {
    fn add(&mut self, value: f64) {
        self.rounds.push(value);
        let mut sorted = self.rounds.clone();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len();
        self.median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2.0;
        (self.min, self.max) = (sorted[0], sorted[count - 1]);
    }

    /// Half the range as a percentage of the median, if there was more than one round.
    pub(super) fn percent(&self) -> Option<f64> {
        (self.rounds.len() > 1).then(|| (self.max - self.min) * 50.0 / self.median)
    }
}

/// Writes `value` with three significant digits, or whole and with commas if it has more.
pub(super) fn short(value: f64) -> String {
    match value.abs() {
        100.0.. if value > 0.0 => indicatif::HumanCount(value.round() as u64).to_string(),
        10.0.. => format!("{value:.1}"),
        1.0.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn rounds_give_a_median_and_a_range_and_one_failure_voids_them_all() {
        let mut cell = Cell::new(Case::Paced, Server::Bun);
        let mut add = |value| {
            cell.add(Ok(Sample::from([(Metric::CpuUs, value)])));
            let spread = &cell.figures[&Metric::CpuUs];
            (spread.median, spread.percent())
        };
        assert_eq!(add(12.0), (12.0, None));
        assert_eq!(add(4.0), (8.0, Some(50.0)));
        assert_eq!(add(5.0), (5.0, Some(80.0)));
        cell.add(Err(anyhow!("lost")));
        assert!(cell.figures.is_empty());
    }
}
