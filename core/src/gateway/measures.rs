//! The histograms and the counts by kind that only Prometheus asks for.

use std::collections::BTreeMap;

use super::conn::ConnId;
use super::{Cause, Gateway, Stage, Transition};
use crate::dedup::Outcome;
use crate::heartbeat;
use crate::latency::Histogram;

/// The names of the refusals, by their codes.
const REFUSALS: [(u16, &str); 8] = [
    (400, "invalid"),
    (403, "forbidden"),
    (410, "unknown"),
    (412, "out_of_order"),
    (413, "too_large"),
    (422, "key_reused"),
    (429, "over_quota"),
    (507, "storage_full"),
];

/// Totals since the shard started. Every kind is there from the start, so that a rate sees its first.
#[derive(Clone, Debug)]
pub struct Measures {
    /// From a connection's accept to the answer to its upgrade.
    pub accepts: Histogram,
    /// From a connection's upgrade to its `welcome`.
    pub welcomes: Histogram,
    /// From a heartbeat to its ack.
    pub round_trips: Histogram,
    /// Connections, by the name of the [`Cause`] that ended their service.
    pub closes: BTreeMap<&'static str, u64>,
    /// Refused publishes, by kind.
    pub refusals: BTreeMap<&'static str, u64>,
}

impl Default for Measures {
    fn default() -> Self {
        Self {
            accepts: Histogram::default(),
            welcomes: Histogram::default(),
            round_trips: Histogram::default(),
            closes: Cause::ENDINGS.iter().map(|&name| (name, 0)).collect(),
            refusals: REFUSALS.iter().map(|&(_, name)| (name, 0)).collect(),
        }
    }
}

impl Outcome {
    /// Its name in metrics and spans.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stored(_) => "stored",
            Self::Duplicate(_) | Self::Repeat => "duplicate",
            _ => REFUSALS.iter().find(|it| Some(it.0) == self.code()).map_or("invalid", |it| it.1),
        }
    }
}

impl Gateway {
    /// The shard's histograms and counts by kind.
    pub fn measures(&self) -> &Measures {
        &self.measures
    }

    pub(super) fn count_outcomes(&mut self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            match outcome {
                Outcome::Stored(_) => self.counters.stored += 1,
                Outcome::Duplicate(_) | Outcome::Repeat => self.counters.duplicates += 1,
                _ => {
                    self.counters.refused += 1;
                    *self.measures.refusals.entry(outcome.name()).or_default() += 1;
                }
            }
        }
    }

    pub(super) fn measure_transition(&mut self, transition: &Transition) {
        if transition.is_ending() {
            *self.measures.closes.entry(transition.cause.name()).or_default() += 1;
        } else if transition.to == Stage::Active {
            self.measures.accepts.record(self.now.mono - self.conns[transition.conn].heard);
        }
    }

    pub(super) fn measure_welcome(&mut self, id: ConnId) {
        self.measures.welcomes.record(self.now.mono - self.conns[id].since);
    }

    pub(super) fn measure_round_trip(&mut self, id: ConnId, acked: u64) {
        if let Some(trip) = heartbeat::round_trip(self.now.mono - self.conns[id].since, acked) {
            self.measures.round_trips.record(trip);
        }
    }
}
