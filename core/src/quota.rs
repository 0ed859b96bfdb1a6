//! The per-user quotas that a store keeps, as rules that any store applies to its own records.
//!
//! Times are milliseconds on the store's [steady clock](crate::store::SteadyClock).

use crate::config::Quotas;
use crate::time::millis;

/// The least that a message counts for, since even an empty one takes space.
pub const LEAST_CHARGE: usize = 64;

/// What a user has published in their current period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spending {
    /// The bytes counted.
    pub bytes: u64,
    /// When the period ends. The next begins with the next publish.
    pub until: u64,
}

impl Spending {
    /// Counts a message, or says that it does not fit and counts nothing.
    pub fn charge(&mut self, bytes: usize, now: u64, quotas: &Quotas) -> bool {
        let Self { bytes: spent, until } = match *self {
            current if now < current.until => current,
            _ => Self { bytes: 0, until: now + millis(quotas.publish_period) },
        };
        let fits = spent + bytes as u64 <= quotas.publish_size as u64;
        if fits {
            *self = Self { bytes: spent + bytes as u64, until };
        }
        fits
    }
}

/// One run of one shard. A session is connected while the holder that claimed it lives and has not
/// let go of it, so a crash needs no cleaning up after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holder(pub std::num::NonZeroU64);

/// How long a holder that the store has not heard from is still taken to live.
pub const HOLDER_SILENCE: u64 = 30_000;

/// How much a session is in use. When a user has too many, the least makes way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It has had no connection since then.
    Idle(u64),
    /// Its holder has not been heard from since the store started, which was not long ago.
    Doubtful,
    /// It has a connection.
    Connected,
}

impl Standing {
    /// That of a claimed session whose holder was last `heard` from then, or not since the store
    /// `started`.
    pub fn of_held(heard: Option<u64>, started: u64, now: u64) -> Self {
        match heard.unwrap_or(started) {
            last if now >= last + HOLDER_SILENCE => Self::Idle(last),
            _ if heard.is_none() => Self::Doubtful,
            _ => Self::Connected,
        }
    }
}
