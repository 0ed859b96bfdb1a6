//! Runs many seeds, on every core, and adds up what they did.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use sha2::{Digest, Sha256};

use crate::tally::Tally;
use crate::trace::hex;
use crate::{Driver, Outcome, Plan, Violation};

/// A sweep of `chaos` with at least this many seeds must reach every rare situation.
pub const THOROUGH: u64 = 1000;

/// What a sweep found.
#[derive(Debug, Default)]
pub struct Sweep {
    /// How many seeds ran.
    pub seeds: u64,
    /// Their totals.
    pub tally: Tally,
    /// The seeds that failed, lowest first.
    pub failures: BTreeMap<u64, Violation>,
    /// The seeds' trace hashes folded into one, whatever their order.
    hash: [u8; 8],
}

impl Sweep {
    /// Runs the `plan` of `count` seeds from `first` on, and starts no more once one has failed.
    pub fn run(
        first: u64,
        count: u64,
        driver: Driver,
        plan: impl Fn(u64) -> Plan + Sync,
        progress: impl Fn() + Sync,
    ) -> Self {
        let (sweep, next, has_failed) =
            (Mutex::new(Self::default()), AtomicU64::new(0), AtomicBool::new(false));
        let work = || {
            let indexes = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            for index in indexes.take_while(|&index| index < count && !has_failed.load(Relaxed)) {
                let seed = first.wrapping_add(index);
                let outcome = crate::run(&plan(seed), driver);
                has_failed.fetch_or(outcome.violation.is_some(), Relaxed);
                sweep.lock().expect("runs catch their panics").add(seed, outcome);
                progress();
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..std::thread::available_parallelism().map_or(1, NonZeroUsize::get) {
                scope.spawn(work);
            }
        });
        sweep.into_inner().expect("runs catch their panics")
    }

    /// Adds one run.
    pub fn add(&mut self, seed: u64, outcome: Outcome) {
        self.seeds += 1;
        self.tally.absorb(&outcome.tally);
        self.failures.extend(outcome.violation.map(|violation| (seed, violation)));
        let digest = Sha256::digest(outcome.trace_hash);
        self.hash.iter_mut().zip(digest).for_each(|(mine, theirs)| *mine ^= theirs);
    }

    /// A digest of every byte that a client sent or received in any run, with its time.
    pub fn trace_hash(&self) -> String {
        hex(&self.hash)
    }
}
