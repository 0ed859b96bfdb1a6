//! What Moorline is meant to reach, and whether it did.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::Options;
use super::case::Case::{self, *};
use super::results::Metric::{self, *};
use super::results::{Cell, short};
use super::server::Server::{self, *};

/// What Moorline's median may be at most.
#[derive(Clone, Copy)]
enum Bound {
    Absolute(f64),
    /// So many times this server's.
    Times(f64, Server),
}
use Bound::{Absolute, Times};

const CENTRIFUGE: &[Bound] = &[Times(0.5, Centrifuge)];
const CENTRIFUGE_OR_FLOOR: &[Bound] = &[Times(0.5, Centrifuge), Times(1.2, Floor)];

/// A target is met if any one of its bounds holds.
const TARGETS: &[(Case, Metric, &[Bound])] = &[
    (Connect, BytesEach, &[Absolute(1024.0)]),
    (Connect, BytesEach, &[Times(0.5, Bun)]),
    (Connect, BytesEach, CENTRIFUGE),
    (Connect, CpuUs, &[Times(2.0, Bun)]),
    (Connect, CpuUs, CENTRIFUGE_OR_FLOOR),
    (Resume, CpuUs, &[Times(2.0, Bun)]),
    (Resume, CpuUs, CENTRIFUGE_OR_FLOOR),
    (Paced, CpuUs, &[Times(1.2, Floor)]),
    (Paced, CpuUs, CENTRIFUGE_OR_FLOOR),
    (Burst, CpuUs, &[Times(0.5, Bun)]),
    (Burst, CpuUs, CENTRIFUGE_OR_FLOOR),
    (Single, CpuUs, &[Times(0.5, Jetstream)]),
    (Single, CpuUs, CENTRIFUGE_OR_FLOOR),
    (Pipelined, CpuUs, &[Times(0.28, Jetstream)]),
    (Pipelined, CpuUs, CENTRIFUGE_OR_FLOOR),
    (Keys, CpuUs, &[Times(0.5, Jetstream)]),
    (Keys, CpuUs, CENTRIFUGE),
    (Channels, CpuUs, &[Times(0.5, Jetstream)]),
    (Channels, CpuUs, CENTRIFUGE),
    (Http, CpuUs, CENTRIFUGE_OR_FLOOR),
    (Batch, CpuUs, CENTRIFUGE),
    (Delivery, P99Ms, &[Absolute(6.0)]),
    (Idle, ServerPercent, &[Absolute(1.0)]),
];

#[derive(Debug, Serialize)]
pub(super) struct Verdict {
    #[serde(rename = "workload")]
    pub(super) case: Case,
    metric: Metric,
    bounds: Vec<Reading>,
    /// Absent if what was measured does not decide it.
    pub(super) met: Option<bool>,
}

#[derive(Debug, Serialize)]
struct Reading {
    /// The server whose figure Moorline's is divided by, if any.
    against: Option<Server>,
    value: Option<f64>,
    at_most: f64,
}

/// Judges the workloads that were run, unless that was at another size than the targets are for.
pub(super) fn judge(cells: &[Cell], options: &Options) -> Vec<Verdict> {
    let is_full_size = |case: Case| {
        let is_whole_round = case != Idle || options.hold.as_secs() >= 30;
        options.size == 128 && options.connections >= 15_000 && is_whole_round
    };
    let targets = TARGETS.iter().filter(|(case, ..)| is_full_size(*case));
    targets.filter_map(|&(case, metric, bounds)| verdict(cells, case, metric, bounds)).collect()
}

fn verdict(cells: &[Cell], case: Case, metric: Metric, bounds: &[Bound]) -> Option<Verdict> {
    let median = |server: Server| {
        // A server with no sessions can only connect again.
        let case = if case.servers().contains(&server) { case } else { Connect };
        let cell = cells.iter().find(|cell| cell.case == case && cell.server == server)?;
        Some(cell.figures.get(&metric)?.median)
    };
    let ours = median(Moorline)?;
    let read = |&bound: &Bound| match bound {
        Absolute(at_most) => Reading { against: None, value: Some(ours), at_most },
        Times(at_most, peer) => {
            let value = median(peer).filter(|&theirs| theirs > 0.0).map(|theirs| ours / theirs);
            Reading { against: Some(peer), value, at_most }
        }
    };
    let bounds: Vec<_> = bounds.iter().map(read).collect();
    let is_met = bounds.iter().any(|it| it.value.is_some_and(|value| value <= it.at_most));
    let met = (is_met || bounds.iter().all(|it| it.value.is_some())).then_some(is_met);
    bounds.iter().any(|it| it.value.is_some()).then_some(Verdict { case, metric, bounds, met })
}

impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let word = self.met.map_or("open", |met| if met { "met" } else { "MISSED" });
        let (what, unit) = match self.metric {
            BytesEach => ("memory", " bytes"),
            P99Ms => ("p99", " ms"),
            _ => ("CPU", "% of a core"),
        };
        let reading = |&Reading { against, value, at_most }: &Reading| {
            let value = value.map_or("?".into(), short);
            let unit = against.map_or(unit.into(), |peer| format!(" × {peer}"));
            format!("{value}{unit} (at most {at_most})")
        };
        let readings: Vec<_> = self.bounds.iter().map(reading).collect();
        write!(f, "{word:8}{:11}{what:8}{}", super::name(&self.case), readings.join(", or "))
    }
}

#[cfg(test)]
mod tests {
    use super::super::results::Sample;
    use super::*;

    fn met(case: Case, figures: &[(Case, Server, f64)]) -> Option<Option<bool>> {
        let cell = |&(case, server, us)| {
            let mut cell = Cell::new(case, server);
            cell.add(Ok(Sample::from([(CpuUs, us)])));
            cell
        };
        let cells: Vec<_> = figures.iter().map(cell).collect();
        verdict(&cells, case, CpuUs, CENTRIFUGE_OR_FLOOR).map(|verdict| verdict.met)
    }

    #[test]
    fn one_bound_that_holds_meets_a_target_and_it_takes_all_to_miss_it() {
        let (ours, near) = ((Paced, Moorline, 6.0), (Paced, Centrifuge, 11.0));
        assert_eq!(met(Paced, &[ours, (Paced, Centrifuge, 12.0)]), Some(Some(true)));
        assert_eq!(met(Paced, &[ours, near, (Paced, Floor, 5.5)]), Some(Some(true)));
        assert_eq!(met(Paced, &[ours, near, (Paced, Floor, 4.9)]), Some(Some(false)));
        assert_eq!(met(Paced, &[ours, near, (Connect, Floor, 99.0)]), Some(None));
        assert_eq!(met(Paced, &[ours]), None);
    }

    #[test]
    fn a_resume_is_held_against_the_set_up_of_a_server_without_sessions() {
        assert_eq!(
            met(Resume, &[(Resume, Moorline, 6.0), (Connect, Floor, 5.5)]),
            Some(Some(true))
        );
    }

    #[test]
    fn every_server_that_a_target_names_runs_its_workload() {
        for &(case, _, bounds) in TARGETS {
            for bound in bounds {
                let Times(_, server) = bound else { continue };
                assert!(case.servers().contains(server) || case == Resume, "{case:?} {server}");
            }
        }
    }
}
