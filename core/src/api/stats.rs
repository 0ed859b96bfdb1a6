//! The gateway's figures, by node. They are totals, so a reader takes rates from two readings, and
//! any number of readers cost the gateway no state.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Response;
use crate::breaker::Health;
use crate::gateway::Vitals;
use crate::latency::{BOUNDS_MS, Histogram};
use crate::time::millis;
use crate::webhook;

/// The gateway's figures.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Stats {
    /// Its processes. The first is the one that was asked.
    pub nodes: Vec<NodeStats>,
    /// False if a node did not answer in time, or the others could not be asked.
    pub complete: bool,
}

/// One process's figures.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct NodeStats {
    /// Its id. This is new at each start, when the totals begin again from 0.
    pub id: String,
    /// Moorline's version.
    pub version: String,
    /// How long it has run, on a steady clock.
    pub uptime_ms: u64,
    /// How it finds its store.
    pub store: Health,
    /// Connections on the client port.
    pub connections: usize,
    /// The most that it takes.
    pub most_connections: usize,
    /// Their subscriptions.
    pub subscriptions: usize,
    /// What it has done since it started.
    pub totals: Totals,
    /// How long its commits took, from the arrival of the first publish in each to the answers.
    pub commit_latency: Latency,
    /// Its webhooks.
    pub webhooks: Vec<WebhookStats>,
}

/// Counts since a node started.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Totals {
    /// Sessions opened.
    pub opened: u64,
    /// Sessions resumed.
    pub resumed: u64,
    /// Publishes stored.
    pub stored: u64,
    /// Publishes known as repeats, and not stored again.
    pub duplicates: u64,
    /// Publishes refused.
    pub refused: u64,
    /// Messages sent to subscribers.
    pub delivered: u64,
}

/// A histogram since a node started.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Latency {
    /// The upper bound of each bucket but the last, which has none.
    pub bounds_ms: Vec<f64>,
    /// How many fell in each bucket, not counting those before it.
    pub counts: Vec<u64>,
}

/// How a webhook is doing.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct WebhookStats {
    /// Its name in the configuration.
    pub name: String,
    /// How the node finds its backend.
    pub backend: Health,
    /// Messages that wait for it. This comes from the store, so do not add it up over nodes.
    pub lag: u64,
    /// Messages that the backend took or rejected, since the node started.
    pub delivered: u64,
    /// Those of them that went to `$dead`.
    pub rejected: u64,
    /// Requests that failed.
    pub failures: u64,
}

impl Stats {
    /// The answer to `GET /v1/stats`.
    pub fn response(&self) -> Response {
        Response::json(200, self)
    }
}

impl NodeStats {
    /// Adds up a process's shards.
    pub fn new(
        id: &str,
        uptime: Duration,
        most_connections: usize,
        shards: &[Vitals],
        webhooks: Vec<WebhookStats>,
    ) -> Self {
        let total = |count: fn(&Vitals) -> u64| shards.iter().map(count).sum();
        let commits: Histogram = shards.iter().map(|shard| shard.commits).sum();
        Self {
            id: id.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_ms: millis(uptime),
            store: shards.iter().map(|shard| shard.store).max().unwrap_or_default(),
            connections: shards.iter().map(|shard| shard.connections).sum(),
            most_connections,
            subscriptions: shards.iter().map(|shard| shard.subscriptions).sum(),
            totals: Totals {
                opened: total(|shard| shard.counters.opened),
                resumed: total(|shard| shard.counters.resumed),
                stored: total(|shard| shard.counters.stored),
                duplicates: total(|shard| shard.counters.duplicates),
                refused: total(|shard| shard.counters.refused),
                delivered: total(|shard| shard.counters.delivered),
            },
            commit_latency: Latency { bounds_ms: BOUNDS_MS.into(), counts: commits.counts.into() },
            webhooks,
        }
    }
}

impl WebhookStats {
    /// The figures of the webhook with this name.
    pub fn new(name: &str, status: &webhook::Status) -> Self {
        let webhook::Counters { delivered, rejected, failures, .. } = status.counters;
        let (backend, lag) = (status.health, status.lag.messages);
        Self { name: name.into(), backend, lag, delivered, rejected, failures }
    }
}
