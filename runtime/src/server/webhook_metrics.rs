//! Each webhook's figures in `/metrics`, under a `webhook` label.

use moorline_core::webhook::Status;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::webhooks::Handle;

type Metric = (&'static str, &'static str, fn(&Status) -> u64);
type Label = [(&'static str, String); 1];

const COUNTERS: &[Metric] = &[
    ("requests", "Requests made", |s| s.counters.requests),
    ("failures", "Requests that failed", |s| s.counters.failures),
    ("delivered", "Messages that the backend took or rejected", |s| s.counters.delivered),
    ("rejected", "Messages moved to $dead", |s| s.counters.rejected),
    ("published", "Messages that responses published", |s| s.counters.published),
];

const GAUGES: &[Metric] = &[
    ("lag_messages", "Messages not yet delivered", |s| s.lag.messages),
    ("lag_channels", "Channels with such messages", |s| s.lag.channels),
    ("failing_channels", "Channels whose last request failed", |s| s.lag.set_back),
    ("breaker", "0 healthy, 1 one request at a time, 2 probes only", |s| s.health as u64),
    ("request_bytes", "Requests under way", |s| s.held_bytes as u64),
];

pub(super) fn register(registry: &mut Registry, webhooks: &[Handle]) {
    let registry = registry.sub_registry_with_prefix("webhook");
    let all: Vec<_> =
        webhooks.iter().map(|it| ([("webhook", it.name.to_string())], it.status())).collect();
    for &(name, help, value) in COUNTERS {
        let family = Family::<Label, Counter>::default();
        all.iter()
            .for_each(|(label, status)| _ = family.get_or_create(label).inc_by(value(status)));
        registry.register(name, help, family);
    }
    for &(name, help, value) in GAUGES {
        let family = Family::<Label, Gauge>::default();
        all.iter().for_each(|(label, it)| _ = family.get_or_create(label).set(value(it) as i64));
        registry.register(name, help, family);
    }
}
