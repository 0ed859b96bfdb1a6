//! The circuit breaker for anything that we depend on: the store, a gateway, a webhook.
//!
//! It only judges. Its owner sends the probes, reports each one, and acts on the [`Health`].

use std::time::Duration;

/// A probe that takes longer than this counts against what it probes.
pub const SLOW: Duration = Duration::from_millis(1500);
/// A probe that takes this long is a miss, so its owner need not wait for it any longer.
pub const LOST: Duration = Duration::from_secs(3);
/// The slow or missed probes in a row that break what was healthy.
const STRIKES: u8 = 3;

/// What may be asked of a dependency.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Deserialize,
    serde::Serialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// Anything.
    #[default]
    Healthy,
    /// No new work. What is under way goes on.
    SoftBroken,
    /// Nothing but probes. What depended on it is closed.
    HardBroken,
}

/// How a probe ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// It succeeded after this long.
    Took(Duration),
    /// It failed, or was given up.
    Missed,
}

/// One dependency's health, from its recent probes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Breaker {
    health: Health,
    strikes: u8,
}

impl Breaker {
    /// The verdict so far.
    pub fn health(self) -> Health {
        self.health
    }

    /// Takes the result of a probe, and gives the new health if that has changed.
    pub fn record(&mut self, probe: Probe) -> Option<Health> {
        let before = self.health;
        match (before, probe) {
            (_, Probe::Took(time)) if time <= SLOW => *self = Self::default(),
            (Health::Healthy, _) => {
                self.strikes += 1;
                if self.strikes == STRIKES {
                    self.health = Health::SoftBroken;
                }
            }
            // What answers again, however slowly, can finish the work that it has.
            (_, Probe::Took(time)) if time < LOST => self.health = Health::SoftBroken,
            _ => self.health = Health::HardBroken,
        }
        (self.health != before).then_some(self.health)
    }
}

#[cfg(test)]
mod tests {
    use super::Health::{HardBroken, Healthy, SoftBroken};
    use super::*;

    /// The health after each probe, given in milliseconds with 0 for a miss.
    fn healths<const N: usize>(probes: [u64; N]) -> [Health; N] {
        let mut breaker = Breaker::default();
        probes.map(|ms| {
            let before = breaker.health();
            let probe =
                if ms == 0 { Probe::Missed } else { Probe::Took(Duration::from_millis(ms)) };
            assert_eq!(breaker.record(probe).is_some(), breaker.health() != before);
            breaker.health()
        })
    }

    #[test]
    fn only_three_bad_probes_in_a_row_break_it() {
        assert_eq!(healths([1501, 0, 1500, 9000, 0, 1]), [Healthy; 6]);
        assert_eq!(healths([1501, 0, 1501]), [Healthy, Healthy, SoftBroken]);
    }

    #[test]
    fn a_miss_or_three_seconds_break_it_for_good_and_a_quick_probe_mends_it() {
        assert_eq!(healths([0, 0, 0, 2999, 3000])[3..], [SoftBroken, HardBroken]);
        assert_eq!(healths([0, 0, 0, 0, 2000])[3..], [HardBroken, SoftBroken]);
        assert_eq!(healths([0, 0, 0, 0, 1500, 0])[3..], [HardBroken, Healthy, Healthy]);
    }
}
