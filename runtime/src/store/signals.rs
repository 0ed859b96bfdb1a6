//! Signals. They pass through the store, so a user's allowance holds over all shards.

use bytes::Bytes;
use moorline_core::hash::{self, Map};
use moorline_core::name::Name;
use moorline_core::rate::Allowance;
use moorline_core::rights::Right;
use moorline_core::store::{Notice, Reply, Signaller};
use moorline_core::time::Instant;

use super::{Result, Store};

#[derive(Debug)]
pub(super) struct Signallers {
    allowances: Map<Name, Allowance>,
    /// The number of them at which those who have gone quiet are forgotten.
    tidy_at: usize,
}

impl Signallers {
    pub(super) fn new(seed: u64) -> Self {
        Self { allowances: hash::map(seed), tidy_at: 0 }
    }

    fn take(&mut self, user: Name, now: Instant, per_second: usize) -> bool {
        if self.allowances.len() >= self.tidy_at {
            self.allowances.retain(|_, allowance| !allowance.is_whole(now));
            self.tidy_at = 2 * self.allowances.len() + 64;
        }
        self.allowances.entry(user).or_default().take(now, per_second)
    }
}

impl Store {
    pub(super) fn signal(
        &mut self,
        from: Option<Signaller>,
        channel: &Name,
        body: Bytes,
    ) -> Result<Reply> {
        if let Some(Signaller { user, needs_membership, .. }) = from {
            if needs_membership && self.admitted(&user, Right::Signal, channel)?.is_none() {
                return Ok(Reply::NotMember);
            }
            let now = Instant::ORIGIN + std::time::Duration::from_millis(self.time.steady);
            if !self.signallers.take(user, now, self.config.quotas.signals) {
                return Ok(Reply::TooOften);
            }
        }
        self.watchers.tell(channel, || Notice::Signal(channel.clone(), body, self.edition));
        Ok(Reply::Done)
    }
}
