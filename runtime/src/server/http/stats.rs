//! The gateway's figures.

use moorline_core::api::{NodeStats, Stats, WebhookStats};
use moorline_core::gateway::Gateway;

use super::extract::{Admitted, Answer};
use super::routes::{Routes, routes};

pub(super) fn routes() -> Routes {
    routes!("Operating": stats)
}

/// The gateway's figures
///
/// Totals are since each node started, so take rates from two readings. The cost does not grow with
/// the number of connections, and the store is not asked.
#[utoipa::path(
    get,
    path = "/v1/stats",
    responses((status = 200, description = "The figures of each node.", body = Stats)),
)]
async fn stats(Admitted { api, .. }: Admitted<()>) -> Answer {
    let (node, shards) = (&api.node, api.look_at_shards(Gateway::vitals).await);
    let webhooks =
        api.webhooks.iter().map(|it| WebhookStats::new(&it.name, &it.status())).collect();
    let own =
        NodeStats::new(&node.id, node.started.elapsed(), node.most_connections, &shards, webhooks);
    Answer(Stats { nodes: vec![own] }.response())
}
