//! What only the Redis store can do wrong: several nodes, a server of its own, and replicas.

mod keys;
mod nodes;
mod replicas;
mod servers;

use moorline::redis_store::{RedisSettings, RedisStore};
use moorline_core::config::Config;
use moorline_core::store::presence::{Change, Lease, Seating};

use crate::backend::{self, Backend, Place};
use crate::rig::*;

impl Rig {
    fn at(place: Place, config: Config) -> Self {
        let config = std::sync::Arc::new(config);
        Self::around(place.open(config.clone(), START), config, START)
    }

    /// A node that enrols when it is first used, as after a takeover.
    fn inheriting(place: Place, config: Config) -> Self {
        let config = std::sync::Arc::new(config);
        let store = RedisStore::inherit(&place.settings, config.clone(), 1, START).unwrap();
        Self::around(Backend::Redis(store.into(), place.into()), config, START)
    }

    /// Another node of the same store, with this number.
    fn beside(&self, number: u8) -> Self {
        let store = self.store.place().clone().open(self.config.clone(), self.now);
        let rig = Self::around(store, self.config.clone(), self.now);
        Self { holder: holder(number.into()), sessions: 40 * number, ..rig }
    }

    fn notices(&mut self) -> Vec<Notice> {
        self.execute(Vec::new()).into_iter().map(|event| inside!(event, Event::Notice)).collect()
    }

    fn fails(&mut self, data: &str) -> bool {
        matches!(self.ask(self.batch(None, &[("c", data, None)])), Reply::Failed)
    }

    /// Tries until the store is back. `data` is its own key.
    fn publish_at_last(&mut self, data: &str) {
        crate::redis::wait("a publish works", || {
            !matches!(self.ask(self.batch(None, &[("c", data, Some(data))])), Reply::Failed)
        });
    }

    /// Seats a session in the room `c`, as this node's lease's `changes`th change.
    fn enter(&mut self, hold: Hold, user: &str, changes: u64) {
        let change = Some((hold, Change::Enter { channel: "c".into(), user: user.into() }));
        let seating = Seating { lease: Lease(self.holder.0.get()), changes, change };
        assert!(matches!(self.ask(Request::Seat(seating)), Reply::Done));
    }
}

fn with_rules(rules: serde_json::Value) -> Config {
    Config { channels: serde_json::from_value(rules).unwrap(), ..Config::default() }
}

/// Why a store with these settings does not open.
fn refusal(settings: &RedisSettings) -> String {
    backend::open(settings, Default::default(), START).map(drop).unwrap_err().to_string()
}
