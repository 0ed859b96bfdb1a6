//! When an issuer's key set is fetched, and what the shards are then told.
//!
//! A process has one [`Fetcher`] for each issuer, so the rate does not grow with its shards.

use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha12Rng;

use super::{Issuer, KeySet};
use crate::backoff::Backoff;
use crate::time::Instant;

/// How long a fetch may take. A `hello` that waits for it has `timeouts.hello`, twice this by default.
pub const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// The most that is read of an answer. Real sets have a few kilobytes.
pub const MAX_KEY_SET_BYTES: usize = 256 * 1024;

const DEFAULT_REFRESH: Duration = Duration::from_secs(10 * 60);
/// The pause after a fetch that a token caused. Anyone can send a token with a new `kid`.
const PAUSE: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(30) };
/// How long keys stay in use while they cannot be fetched. The provider may have withdrawn one.
const OUTAGE: Duration = Duration::from_secs(24 * 60 * 60);

/// What every shard is told after each fetch, by
/// [`Gateway::handle_keys`](crate::gateway::Gateway::handle_keys).
#[derive(Clone, Debug, Default)]
pub struct KeyReport {
    /// The keys to use.
    pub keys: Arc<KeySet>,
    /// Why the fetch failed, if it did. The keys are then those of an earlier one.
    pub failure: Option<String>,
    /// For how long it is no use asking for another.
    pub pause: Duration,
    /// How long the fetch took. It says nothing of a key that was first asked for meanwhile.
    pub took: Duration,
}

/// Fetch at [`next_fetch`](Self::next_fetch), one fetch at a time, and pass on what comes of it.
#[derive(Debug)]
pub struct Fetcher {
    refresh: Duration,
    keys: Arc<KeySet>,
    next: Instant,
    paused_until: Instant,
    is_wanted: bool,
    /// When the present run of failures began, and how many it has had.
    outage: Option<(Instant, u32)>,
    rng: ChaCha12Rng,
}

impl Fetcher {
    /// One whose first fetch is due at once.
    pub fn new(issuer: &Issuer, seed: [u8; 32]) -> Self {
        Self {
            refresh: issuer.refresh.unwrap_or(DEFAULT_REFRESH),
            keys: Arc::default(),
            next: Instant::ORIGIN,
            paused_until: Instant::ORIGIN,
            is_wanted: false,
            outage: None,
            rng: ChaCha12Rng::from_seed(seed),
        }
    }

    /// When to fetch.
    pub fn next_fetch(&self) -> Instant {
        self.next
    }

    /// A shard has a token whose key it does not know. Do not call this during a fetch: a shard
    /// that its report does not satisfy asks again.
    pub fn handle_wanted(&mut self) {
        self.is_wanted = true;
        self.next = self.next.min(self.paused_until);
    }

    /// Takes the body of a 200, or else why there is none.
    pub fn handle_fetched(
        &mut self,
        began: Instant,
        now: Instant,
        body: Result<Vec<u8>, String>,
    ) -> KeyReport {
        let was_wanted = std::mem::take(&mut self.is_wanted);
        let (failure, pause) = match body.and_then(|body| KeySet::parse(&body)) {
            Ok(keys) => {
                (self.keys, self.outage, self.next) = (Arc::new(keys), None, now + self.refresh);
                (None, if was_wanted { PAUSE } else { self.paused_until - now })
            }
            Err(cause) => {
                let (since, failures) = self.outage.unwrap_or((now, 0));
                if now - since >= OUTAGE {
                    self.keys = Arc::default();
                }
                let delay = RETRY.delay(failures, &mut self.rng);
                (self.outage, self.next) = (Some((since, failures.saturating_add(1))), now + delay);
                (Some(cause), delay)
            }
        };
        self.paused_until = now + pause;
        KeyReport { keys: self.keys.clone(), failure, pause, took: now - began }
    }
}
