//! How quickly dead links were noticed, for how long live ones were kept, and at what cost.

use std::fmt;

use indicatif::HumanCount;

use crate::{MS, Time};

/// Heartbeats are counted in slices of this length, ten of which make any one second.
const SLICE: Time = 100 * MS;

/// The figures of a run, or of several together.
#[derive(Clone, Debug, Default)]
pub struct Liveness {
    /// For each connection in a black hole, the milliseconds until its client gave it up.
    pub noticed: Vec<u64>,
    /// The same, until the client was welcomed again.
    pub resumed: Vec<u64>,
    /// The seconds for which connections were open, added up.
    pub connection_seconds: u64,
    /// Those of them in which a connection carried more than heartbeats.
    pub busy_seconds: u64,
    /// Connections and attempts that ended before their clients left.
    pub disconnects: u64,
    /// Heartbeats of both sides by slice of time. Of several runs, the most that any had.
    heartbeats: Vec<u64>,
}

impl Liveness {
    /// The most heartbeats of both sides in any one second between these two.
    pub fn peak_heartbeats(&self, from: usize, to: usize) -> u64 {
        let slices = self.heartbeats.iter().take(to.saturating_mul(10)).skip(from * 10);
        let slices: Vec<_> = slices.chain(&[0; 9]).copied().collect();
        slices.windows(10).map(|second| second.iter().sum()).max().unwrap_or(0)
    }

    pub(crate) fn note_heartbeat(&mut self, now: Time) {
        *self.slice((now / SLICE) as usize) += 1;
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.noticed.extend(&other.noticed);
        self.resumed.extend(&other.resumed);
        self.connection_seconds += other.connection_seconds;
        self.busy_seconds += other.busy_seconds;
        self.disconnects += other.disconnects;
        for (index, &theirs) in other.heartbeats.iter().enumerate() {
            let mine = self.slice(index);
            *mine = theirs.max(*mine);
        }
    }

    fn slice(&mut self, index: usize) -> &mut u64 {
        self.heartbeats.resize(self.heartbeats.len().max(index + 1), 0);
        &mut self.heartbeats[index]
    }
}

/// The least value that 99 in 100 of `samples` do not exceed.
pub fn p99(samples: &[u64]) -> Option<u64> {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted.get((sorted.len() * 99).div_ceil(100).checked_sub(1)?).copied()
}

impl fmt::Display for Liveness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} disconnects in {} connection-hours, {} of them busy; at most {} heartbeats in a second",
            HumanCount(self.disconnects),
            HumanCount(self.connection_seconds / 3600),
            HumanCount(self.busy_seconds / 3600),
            HumanCount(self.peak_heartbeats(0, usize::MAX)),
        )?;
        let Some((noticed, resumed)) = p99(&self.noticed).zip(p99(&self.resumed)) else {
            return Ok(());
        };
        let count = HumanCount(self.noticed.len() as u64);
        write!(
            f,
            "\n{count} black holes, at p99 noticed in {noticed} ms and resumed in {resumed} ms"
        )
    }
}
