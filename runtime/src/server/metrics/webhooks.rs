//! Each webhook's figures, under a `webhook` label.

use moorline_core::webhook::Status;

use super::page::Page;
use crate::server::webhooks::Handle;

type Metric = (&'static str, &'static str, fn(&Status) -> u64);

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

pub(super) fn add(page: &mut Page, webhooks: &[Handle]) {
    let all: Vec<_> = webhooks.iter().map(|it| (&it.name, it.status())).collect();
    let each = |value: fn(&Status) -> u64| all.iter().map(move |(name, it)| (name, value(it)));
    for &(name, help, value) in COUNTERS {
        page.counters(&format!("moorline_webhook_{name}"), help, "webhook", each(value));
    }
    for &(name, help, value) in GAUGES {
        page.gauges(&format!("moorline_webhook_{name}"), help, "webhook", each(value));
    }
}
