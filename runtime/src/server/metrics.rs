//! `/metrics`: the shards' figures, added up, for Prometheus.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use moorline_core::latency::{BOUNDS_MS, Histogram};
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::shard::{Handle, Status};

/// A metric's name, its help, and its value on one shard.
type Metric<T> = (&'static str, &'static str, fn(&Status) -> T);

const COUNTERS: &[Metric<u64>] = &[
    ("connections_accepted", "Connections accepted", |s| s.counters.accepted),
    ("sessions_opened", "Sessions opened", |s| s.counters.opened),
    ("sessions_resumed", "Sessions resumed", |s| s.counters.resumed),
    ("publishes_stored", "Publishes stored", |s| s.counters.stored),
    ("publishes_duplicate", "Publishes known as repeats", |s| s.counters.duplicates),
    ("publishes_refused", "Publishes refused", |s| s.counters.refused),
    ("deliveries", "Messages sent to subscribers", |s| s.counters.delivered),
    ("redeliveries", "Messages sent again for want of an ack", |s| s.counters.redelivered),
    ("signals", "Signals sent to subscribers", |s| s.counters.signals),
    ("presence_frames", "Frames that told a subscriber of its room", |s| s.counters.presence),
    ("leases_lapsed", "Times that a shard had to enter its seats again", |s| s.counters.lapses),
    ("gaps", "Gaps sent to subscribers", |s| s.counters.gaps),
    ("heartbeats", "Heartbeats sent", |s| s.counters.heartbeats),
    ("dead_links", "Connections closed for unanswered probes", |s| s.counters.dead_links),
    ("zombies_marked", "Connections marked as zombies", |s| s.counters.zombies_marked),
    ("zombies_closed", "Connections closed as zombies", |s| s.counters.zombies_closed),
    ("catch_up_reads", "Reads of the store for subscribers", |s| s.counters.fetches),
    ("store_failures", "Requests that the store failed", |s| s.counters.store_failures),
    ("connections_shed", "Connections closed or turned away for load", |s| s.counters.shed),
    ("deliveries_deferred", "Large messages that waited for room", |s| s.counters.deferred),
];

const GAUGES: &[Metric<usize>] = &[
    ("connections", "Connections on the client port", |s| s.inventory.connections),
    ("handshakes", "Connections that are opening or closing", |s| s.inventory.guests),
    ("zombies", "Connections that are marked as zombies", |s| s.inventory.zombies),
    ("subscriptions", "Subscriptions", |s| s.inventory.subscriptions),
    ("input_bytes", "Input received and not yet served", |s| s.inventory.input_bytes),
    ("output_bytes", "Output waiting to be written", |s| s.inventory.output_bytes),
    ("backlog_bytes", "Memory kept only for slow readers", |s| s.inventory.backlog_bytes),
    ("cache_bytes", "Messages cached", |s| s.inventory.cache_bytes),
];

pub(super) async fn scrape(
    shards: &[Handle],
    webhooks: &[super::webhooks::Handle],
) -> impl IntoResponse + use<> {
    let (mut all, mut commits) = (Vec::new(), Vec::new());
    for shard in shards {
        all.extend(shard.status().await);
        commits.extend(shard.look(|it| it.vitals().commits).await);
    }
    let mut registry = Registry::with_prefix("moorline");
    for &(name, help, value) in COUNTERS {
        registry.register(name, help, ConstCounter::new(all.iter().map(value).sum::<u64>()));
    }
    for &(name, help, value) in GAUGES {
        registry.register(name, help, ConstGauge::new(all.iter().map(value).sum::<usize>() as i64));
    }
    let worst = all.iter().map(|status| status.inventory.store as i64).max().unwrap_or_default();
    let help = "The store's breaker: 0 healthy, 1 taking no new work, 2 broken";
    registry.register("store_breaker", help, ConstGauge::new(worst));
    let help = "Commits, by the time from their first publish's arrival to the answers";
    registry.register("commit_seconds", help, Seconds(commits.into_iter().sum()));
    super::webhook_metrics::register(&mut registry, webhooks);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a String takes any write");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

#[derive(Debug)]
struct Seconds(Histogram);

impl EncodeMetric for Seconds {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> std::fmt::Result {
        let Histogram { counts, sum } = self.0;
        // The encoder writes `f64::MAX` as `+Inf`.
        let bounds = BOUNDS_MS.into_iter().map(|ms| ms * 1e3 / 1e6).chain([f64::MAX]);
        let buckets: Vec<_> = bounds.zip(counts).collect();
        encoder.encode_histogram::<NoLabelSet>(
            sum.as_secs_f64(),
            counts.iter().sum(),
            &buckets,
            None,
        )
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
