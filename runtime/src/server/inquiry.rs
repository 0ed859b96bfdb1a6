//! What only the nodes know, and not the store: their figures and their connections. Any node
//! answers for all.

use std::sync::Arc;

use moorline_core::api::{Connection, Connections, NodeStats, Stats, WebhookStats};
use moorline_core::gateway::Gateway;
use moorline_core::name::Name;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::node::Node;
use super::{Server, webhooks};
use crate::redis_store::{Peers, RedisSettings};
use crate::{Error, shard};

/// The parts of this process.
#[derive(Clone, Copy)]
pub(super) struct Inquiry<'a> {
    pub(super) node: &'a Node,
    pub(super) shards: &'a [shard::Handle],
    pub(super) webhooks: &'a [webhooks::Handle],
}

#[derive(Deserialize, Serialize)]
enum Question {
    Stats,
    Connections(Name),
}

impl Inquiry<'_> {
    pub(super) async fn stats(self) -> Stats {
        let (mut nodes, complete) = self.ask_others::<NodeStats>(Question::Stats).await;
        nodes.sort_by(|one, other| one.id.cmp(&other.id));
        nodes.insert(0, self.own_stats().await);
        Stats { nodes, complete }
    }

    pub(super) async fn connections(self, user: Name) -> Connections {
        let (mut all, complete) = self.ask_others(Question::Connections(user.clone())).await;
        all.push(self.own_connections(user).await);
        Connections { connections: all.concat(), complete }
    }

    async fn ask_others<A: DeserializeOwned>(self, question: Question) -> (Vec<A>, bool) {
        match self.node.peers.get() {
            Some(peers) => peers.clone().ask(json!(question)).await,
            None => (Vec::new(), true),
        }
    }

    async fn own_stats(self) -> NodeStats {
        let (node, shards) = (self.node, self.look_at_shards(Gateway::vitals).await);
        let webhooks =
            self.webhooks.iter().map(|it| WebhookStats::new(&it.name, &it.status())).collect();
        NodeStats::new(&node.id, node.started.elapsed(), node.most_connections, &shards, webhooks)
    }

    async fn own_connections(self, user: Name) -> Vec<Connection> {
        let node = self.node.id.clone();
        self.look_at_shards(move |shard| shard.connections_of(&user, &node)).await.concat()
    }

    /// What `read` finds in each shard that has not ended.
    async fn look_at_shards<T: Send + 'static>(
        self,
        read: impl FnOnce(&Gateway) -> T + Clone + Send + 'static,
    ) -> Vec<T> {
        let looks = self.shards.iter().map(|shard| shard.look(read.clone()));
        futures_util::future::join_all(looks).await.into_iter().flatten().collect()
    }
}

impl Server {
    /// From now on it asks and answers the other nodes of its Redis, if it has one.
    pub(super) fn meet_peers(&self, redis: &RedisSettings) -> Result<(), Error> {
        let Some(url) = &redis.url else { return Ok(()) };
        let (node, shards, webhooks) =
            (Arc::downgrade(&self.node), self.shards.clone(), self.webhooks.clone());
        let answer = move |question| {
            let (node, question) = (node.upgrade()?, serde_json::from_value(question).ok()?);
            let own = Inquiry { node: &node, shards: &shards, webhooks: &webhooks };
            let runtime = tokio::runtime::Builder::new_current_thread().build().ok()?;
            Some(match question {
                Question::Stats => json!(runtime.block_on(own.own_stats())),
                Question::Connections(user) => json!(runtime.block_on(own.own_connections(user))),
            })
        };
        let peers = Peers::start(redis, answer);
        let peers = peers.map_err(|source| Error::Redis { server: url.to_string(), source })?;
        _ = self.node.peers.set(peers);
        Ok(())
    }
}
