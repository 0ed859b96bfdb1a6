//! Delays that double with each failure, spread so that peers who fail together return apart.

use std::time::Duration;

use rand::{Rng, RngExt};

/// A schedule of delays. Whoever uses it counts the failures, and decides when to forget them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    /// The longest delay after the first failure.
    pub first: Duration,
    /// The longest delay after any.
    pub cap: Duration,
}

impl Backoff {
    /// The delay before retry `n`, counted from 0: between half and all of `first` × 2^n, or of
    /// `cap` once that is less.
    pub fn delay(&self, n: u32, rng: &mut impl Rng) -> Duration {
        let longest = self.first.saturating_mul(2u32.saturating_pow(n)).min(self.cap);
        rng.random_range(longest / 2..=longest)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro128PlusPlus;

    use super::*;

    #[test]
    fn delays_double_up_to_the_cap_and_fill_their_upper_half() {
        let backoff = Backoff { first: Duration::from_millis(100), cap: Duration::from_secs(3) };
        let mut rng = Xoshiro128PlusPlus::seed_from_u64(1);
        for (n, longest) in [(0, 100), (1, 200), (4, 1600), (5, 3000), (u32::MAX, 3000)] {
            let mut delays: Vec<_> =
                (0..500).map(|_| backoff.delay(n, &mut rng).as_millis()).collect();
            delays.sort_unstable();
            assert!((longest / 2..longest * 55 / 100).contains(&delays[0]), "{n}");
            assert!((longest * 95 / 100..=longest).contains(&delays[499]), "{n}");
        }
    }
}
