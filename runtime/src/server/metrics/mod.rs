//! `/metrics`, for Prometheus. `docs/monitoring.md` lists every figure, and a test holds it to that.

mod page;
mod process;
mod shards;
mod tls;
mod webhooks;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::encoding::prometheus_text;

use super::node::Node;
use crate::shard::Handle;
use page::Page;

/// How many responses the API port has given, by status.
#[derive(Debug)]
pub(super) struct Responses(Mutex<BTreeMap<u16, u64>>);

impl Default for Responses {
    /// A rate misses the first count of a series that was not there before it.
    fn default() -> Self {
        let usual = [200, 201, 204, 400, 401, 404, 413, 422, 503, 507];
        Self(Mutex::new(usual.map(|status| (status, 0)).into()))
    }
}

impl Responses {
    pub(super) fn count(&self, status: u16) {
        *self.counts().entry(status).or_default() += 1;
    }

    fn counts(&self) -> MutexGuard<'_, BTreeMap<u16, u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn scrape(
    node: &Node,
    shards: &[Handle],
    webhooks: &[super::webhooks::Handle],
) -> impl IntoResponse + use<> {
    let mut page = Page::default();
    let version = [(env!("CARGO_PKG_VERSION"), 1)];
    page.gauges("moorline_build_info", "Always 1", "version", version);
    page.gauge("moorline_connection_limit", "The connection cap", node.most_connections as u64);
    let responses = node.responses.counts().clone();
    page.counters("moorline_api_responses", "Responses on the API port", "status", responses);
    shards::add(&mut page, shards).await;
    tls::add(&mut page, &node.secure);
    webhooks::add(&mut page, webhooks);
    let uptime = node.started.elapsed();
    let text = tokio::task::spawn_blocking(move || {
        process::add(&mut page, uptime);
        page.text()
    });
    ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text.await.expect("it does not panic"))
}
