//! Every deadline of a state machine, in one ordered set.
//!
//! Arming, cancelling and firing each cost O(log n), and a wake-up touches only what is due. Equal
//! deadlines fire in the order of their keys, so a run replays.

use std::collections::BTreeSet;

use crate::time::Instant;

/// Deadlines, each with the key that says what it is for.
#[derive(Debug)]
pub struct Timers<K> {
    due: BTreeSet<(Instant, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { due: BTreeSet::new() }
    }
}

impl<K: Ord + Copy> Timers<K> {
    /// Arms `key` to fire at `at`.
    pub fn arm(&mut self, at: Instant, key: K) {
        self.due.insert((at, key));
    }

    /// Cancels what was armed with the same arguments, if it has not fired.
    pub fn cancel(&mut self, at: Instant, key: K) {
        self.due.remove(&(at, key));
    }

    /// The earliest deadline.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.due.first().map(|&(at, _)| at)
    }

    /// Removes and gives the earliest key that is due at `now`.
    pub fn pop_due(&mut self, now: Instant) -> Option<K> {
        if self.next_deadline()? > now {
            return None;
        }
        self.due.pop_first().map(|(_, key)| key)
    }

    /// How many are armed.
    pub fn armed(&self) -> usize {
        self.due.len()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_what_is_due_fires_and_in_order() {
        let at = |seconds| Instant::ORIGIN + Duration::from_secs(seconds);
        let mut timers = Timers::default();
        for (seconds, key) in [(3, 'a'), (2, 'c'), (2, 'b'), (1, 'd')] {
            timers.arm(at(seconds), key);
        }
        timers.cancel(at(1), 'd');
        let fired: Vec<_> = std::iter::from_fn(|| timers.pop_due(at(2))).collect();
        assert_eq!(fired, ['b', 'c']);
        assert_eq!((timers.next_deadline(), timers.armed()), (Some(at(3)), 1));
    }
}
