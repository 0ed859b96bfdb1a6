//! A histogram of how long something took. Its buckets are fixed, so that those of shards and of
//! nodes can be added, and two readings subtracted.

use std::iter::Sum;
use std::time::Duration;

/// The buckets' upper bounds. One more bucket takes what is longer.
pub const BOUNDS_MS: [f64; 24] = [
    0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 7.5, 10.0, 15.0, 20.0, 30.0, 50.0, 75.0,
    100.0, 200.0, 500.0, 1000.0, 2000.0, 5000.0, 10_000.0,
];

/// How many spans fell in each bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// By the index in [`BOUNDS_MS`] of the least bound that the span is not over.
    pub counts: [u64; BOUNDS_MS.len() + 1],
    /// All the spans together.
    pub sum: Duration,
}

impl Histogram {
    /// Counts one span.
    pub fn record(&mut self, span: Duration) {
        let ms = span.as_nanos() as f64 / 1e6;
        self.counts[BOUNDS_MS.partition_point(|&bound| bound < ms)] += 1;
        self.sum += span;
    }
}

impl Sum for Histogram {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |one, other| Self {
            counts: std::array::from_fn(|bucket| one.counts[bucket] + other.counts[bucket]),
            sum: one.sum + other.sum,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket_and_the_last_takes_the_rest() {
        let bucket = |micros| {
            let mut histogram = Histogram::default();
            histogram.record(Duration::from_micros(micros));
            histogram.counts.iter().position(|&count| count == 1)
        };
        assert!(BOUNDS_MS.is_sorted());
        let found = [0, 100, 101, 350, 10_000_000, 10_000_001].map(bucket);
        assert_eq!(found, [0, 0, 1, 2, 23, 24].map(Some));
    }
}
