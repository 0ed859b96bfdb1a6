//! The gateway's figures.

use moorline_core::api::Stats;

use super::extract::{Admitted, Answer};
use super::routes::{Routes, routes};

pub(super) fn routes() -> Routes {
    routes!("Operating": stats)
}

/// The gateway's figures
///
/// Totals are since each node started, so take rates from two readings. The cost does not grow with
/// the number of connections, and nothing is read from the store.
#[utoipa::path(
    get,
    path = "/v1/stats",
    responses((status = 200, description = "The figures of each node.", body = Stats)),
)]
async fn stats(Admitted { api, .. }: Admitted<()>) -> Answer {
    Answer(api.inquiry().stats().await.response())
}
