//! What a shard has done and what it holds, for metrics and for tests of its bounds.

use super::Gateway;
use super::audit::Slice;
use crate::breaker::Health;
use crate::name::Name;

/// Totals since the shard started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Connections accepted.
    pub accepted: u64,
    /// Sessions opened.
    pub opened: u64,
    /// Sessions resumed.
    pub resumed: u64,
    /// Publishes stored.
    pub stored: u64,
    /// Publishes known as repeats, by `seq`, key or content.
    pub duplicates: u64,
    /// Publishes answered with any other error.
    pub refused: u64,
    /// Messages sent to subscribers, not counting redeliveries.
    pub delivered: u64,
    /// Messages sent again for want of an ack.
    pub redelivered: u64,
    /// Signals sent to subscribers.
    pub signals: u64,
    /// Frames that told a subscriber of its room.
    pub presence: u64,
    /// Times that its lease had lapsed, and its seats were entered again.
    pub lapses: u64,
    /// Gaps sent to subscribers.
    pub gaps: u64,
    /// Heartbeats sent.
    pub heartbeats: u64,
    /// Connections closed because their probes went unanswered.
    pub dead_links: u64,
    /// Connections marked as zombies: their sockets live, and their applications say nothing.
    pub zombies_marked: u64,
    /// Connections closed as zombies.
    pub zombies_closed: u64,
    /// Reads of the store for subscribers behind the cache.
    pub fetches: u64,
    /// Requests that the store failed.
    pub store_failures: u64,
    /// Connections closed or turned away because of load.
    pub shed: u64,
    /// Times that a large message or page waited for room.
    pub deferred: u64,
}

/// What a shard holds now. All of it returns to zero once its connections and calls have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    /// Connections in any stage.
    pub connections: usize,
    /// How many are in each of [`Stage::LIVE`](super::Stage::LIVE).
    pub stages: [usize; 4],
    /// Those of them that are opening or closing.
    pub guests: usize,
    /// Connections that are marked as zombies.
    pub zombies: usize,
    /// Users with an open connection.
    pub users: usize,
    /// Subscriptions.
    pub subscriptions: usize,
    /// Channels watched.
    pub channels: usize,
    /// Those of them that have presence and a subscriber.
    pub rooms: usize,
    /// Long polls, for messages and for receipts.
    pub long_polls: usize,
    /// Ranges and pages that readers wait for.
    pub fetches: usize,
    /// Timers, other than the audit's.
    pub timers: usize,
    /// Bytes received and not yet served.
    pub input_bytes: usize,
    /// Bytes waiting to be written. Shared frames count once for each connection.
    pub output_bytes: usize,
    /// Bytes that only waiting output keeps alive, small remainders aside.
    pub backlog_bytes: usize,
    /// Bytes of publishes that have no answer.
    pub commit_bytes: usize,
    /// Bytes in the cache.
    pub cache_bytes: usize,
    /// What its breaker says of the store.
    pub store: Health,
}

/// Whom a shard serves. Users and channels are named, since other shards may have them too.
#[derive(Clone, Debug, Default)]
pub struct Census {
    /// Connections that have a session.
    pub sessions: usize,
    /// Their subscriptions.
    pub subscriptions: usize,
    /// Their users.
    pub users: Vec<Name>,
    /// The channels that they are subscribed to.
    pub channels: Vec<Name>,
}

impl Gateway {
    /// Whom the shard serves now.
    pub fn census(&self) -> Census {
        let channels = self.channels.keys(Slice::ALL).into_iter().map(|key| &self.channels[key]);
        Census {
            sessions: self.users.values().map(|conns| conns.len()).sum(),
            subscriptions: self.subs.len(),
            users: self.users.keys().cloned().collect(),
            channels: channels
                .filter(|it| !it.readers.is_empty())
                .map(|it| it.name.clone())
                .collect(),
        }
    }

    /// Totals since the shard started.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// What the shard holds now. This visits every connection.
    pub fn inventory(&self) -> Inventory {
        let mut stages = [0; 4];
        self.conns.iter().for_each(|conn| stages[conn.state.stage() as usize] += 1);
        Inventory {
            connections: self.conns.iter().len(),
            stages,
            guests: self.admission.guests(),
            zombies: self.conns.iter().filter(|conn| conn.pulse.is_zombie()).count(),
            users: self.users.len(),
            subscriptions: self.subs.len(),
            channels: self.channels.len(),
            rooms: self.rooms.len(),
            long_polls: self.polls.len() + self.receipts.len(),
            fetches: self.fetches.len() + self.pages.len(),
            timers: self.timers.armed() - 1,
            input_bytes: self.intake.bytes(),
            output_bytes: self.conns.iter().map(|conn| conn.output.len()).sum(),
            backlog_bytes: self.backlog_bytes(),
            commit_bytes: self.commits.weight(),
            cache_bytes: self.cache.bytes(),
            store: self.store_health(),
        }
    }
}
