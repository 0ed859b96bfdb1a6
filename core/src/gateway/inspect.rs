//! What an operator may ask of a shard at any rate, since none of it visits every connection.

use super::{Counters, Gateway};
use crate::api::Connection;
use crate::breaker::Health;
use crate::latency::Histogram;
use crate::time::millis;

/// The most channels that are named for one connection.
const NAMED_CHANNELS: usize = 20;

/// A shard's main figures.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vitals {
    /// Totals since it started.
    pub counters: Counters,
    /// How long its commits took, from the arrival of the first publish in each to the answers.
    pub commits: Histogram,
    /// Connections in any stage.
    pub connections: usize,
    /// Subscriptions.
    pub subscriptions: usize,
    /// What its breaker says of the store.
    pub store: Health,
}

impl Gateway {
    /// The shard's main figures, in constant time.
    pub fn vitals(&self) -> Vitals {
        Vitals {
            counters: self.counters,
            commits: self.commits.latency,
            connections: self.conns.iter().len(),
            subscriptions: self.subs.len(),
            store: self.store_health(),
        }
    }

    /// The open connections of `user` on this shard, which is part of `node`.
    pub fn connections_of(&self, user: &str, node: &str) -> Vec<Connection> {
        let describe = |&(_, id): &(u64, _)| {
            let conn = self.conns.get(id)?;
            let session = conn.session()?;
            let channels = session.subs.iter().take(NAMED_CHANNELS);
            Some(Connection {
                node: node.into(),
                session: session.hold.session,
                address: conn.address,
                age_ms: millis(self.now.mono - conn.since),
                silent_ms: millis(self.now.mono - conn.heard),
                rtt: conn.pulse.round_trip(),
                waiting_bytes: conn.output.len(),
                subscriptions: session.subs.len(),
                channels: channels.map(|&(key, _)| self.channels[key].name.clone()).collect(),
            })
        };
        self.users.get(user).into_iter().flatten().filter_map(describe).collect()
    }
}
