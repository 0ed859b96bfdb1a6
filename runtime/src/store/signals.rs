//! The allowances of those who signal. They last a second at most, and are only in memory.

use moorline_core::hash::{self, Map};
use moorline_core::name::Name;
use moorline_core::rate::Allowance;
use moorline_core::store::engine::append::instant;

#[derive(Debug)]
pub(super) struct Signallers {
    allowances: Map<Name, Allowance>,
    /// The number of them at which those who have gone quiet are forgotten.
    tidy_at: usize,
    /// Those that the transaction in hand has changed, as they were, oldest change first.
    replaced: Vec<(Name, Allowance)>,
}

impl Signallers {
    pub(super) fn new(seed: u64) -> Self {
        Self { allowances: hash::map(seed), tidy_at: 0, replaced: Vec::new() }
    }

    pub(super) fn get(&self, user: &str) -> Allowance {
        self.allowances.get(user).copied().unwrap_or_default()
    }

    pub(super) fn put(&mut self, user: &Name, allowance: Allowance, now: u64) {
        if self.allowances.len() >= self.tidy_at {
            self.allowances.retain(|_, allowance| !allowance.is_whole(instant(now)));
            self.tidy_at = 2 * self.allowances.len() + 64;
        }
        let before = self.allowances.insert(user.clone(), allowance);
        self.replaced.push((user.clone(), before.unwrap_or_default()));
    }

    pub(super) fn commit(&mut self) {
        self.replaced.clear();
    }

    /// The signals of a failed transaction went nowhere, and it may be made again.
    pub(super) fn undo(&mut self) {
        self.allowances.extend(self.replaced.drain(..).rev());
    }
}
