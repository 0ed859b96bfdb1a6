//! What needs no key: health, metrics, and the API's description.

use axum::response::IntoResponse;
use moorline_core::api::{Failure, Response};

use super::extract::{Answer, plain};
use super::routes::{Routes, routes};
use super::{Shared, all_routes};

pub(super) fn routes() -> Routes {
    routes!("Operating": health, readiness, metrics, description)
}

/// Whether the process serves requests
#[utoipa::path(
    get,
    path = "/healthz",
    security(()),
    responses((status = 200, description = "It does.", body = Object)),
)]
async fn health() -> Answer {
    plain(200, "ok")
}

/// Whether the gateway can take work
#[utoipa::path(
    get,
    path = "/readyz",
    security(()),
    responses(
        (status = 200, description = "It can.", body = Object),
        (status = 503, description = "It is stopping, or its store is away.", body = Failure),
    ),
)]
async fn readiness(api: Shared) -> Answer {
    if api.shard.is_ready().await { plain(200, "ok") } else { plain(503, "not ready") }
}

/// Metrics for Prometheus
#[utoipa::path(
    get,
    path = "/metrics",
    security(()),
    responses((status = 200, description = "The metrics.", body = String,
        content_type = "text/plain")),
)]
async fn metrics(api: Shared) -> impl IntoResponse {
    crate::server::metrics::scrape(&api.node, &api.shards, &api.webhooks).await
}

/// This description
#[utoipa::path(
    get,
    path = "/v1/openapi.json",
    security(()),
    responses((status = 200, description = "OpenAPI 3.1, with this gateway's limits.", body = Object)),
)]
async fn description(api: Shared) -> Answer {
    let body = api.description.get_or_init(|| {
        let description = all_routes(&api.config).into_description();
        description.to_pretty_json().expect("a description is plain data").into()
    });
    Answer(Response { status: 200, body: body.clone() })
}
