//! The shards' figures, added up.

use std::collections::BTreeMap;

use moorline_core::gateway::{Counters, Gateway, Inventory, Measures, Stage};
use moorline_core::latency::Histogram;

use super::page::Page;
use crate::shard::Handle;

struct Reading {
    counters: Counters,
    inventory: Inventory,
    measures: Measures,
    commits: Histogram,
    tasks: usize,
}

impl Reading {
    /// This runs on the shard's thread, whose runtime also serves its part of the HTTP API.
    fn of(gateway: &Gateway) -> Self {
        Self {
            counters: gateway.counters(),
            inventory: gateway.inventory(),
            measures: gateway.measures().clone(),
            commits: gateway.vitals().commits,
            // The runtime does not count the one that it was started with, which is the shard.
            tasks: 1 + tokio::runtime::Handle::current().metrics().num_alive_tasks(),
        }
    }
}

/// A metric's name, its help, and its value on one shard.
type Metric<T> = (&'static str, &'static str, fn(&Reading) -> T);

const COUNTERS: &[Metric<u64>] = &[
    ("connections_accepted", "Connections accepted", |s| s.counters.accepted),
    ("sessions_opened", "Sessions opened", |s| s.counters.opened),
    ("sessions_resumed", "Sessions resumed", |s| s.counters.resumed),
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
    ("handshakes", "Connections that are opening or closing", |s| s.inventory.guests),
    ("zombies", "Connections that are marked as zombies", |s| s.inventory.zombies),
    ("subscriptions", "Subscriptions", |s| s.inventory.subscriptions),
    ("input_bytes", "Input received and not yet served", |s| s.inventory.input_bytes),
    ("output_bytes", "Output waiting to be written", |s| s.inventory.output_bytes),
    ("backlog_bytes", "Memory kept only for slow readers", |s| s.inventory.backlog_bytes),
    ("cache_bytes", "Messages cached", |s| s.inventory.cache_bytes),
];

const HISTOGRAMS: &[Metric<Histogram>] = &[
    ("accept_seconds", "From a connection's accept to its upgrade", |s| s.measures.accepts),
    ("welcome_seconds", "From a connection's upgrade to its welcome", |s| s.measures.welcomes),
    ("commit_seconds", "From a commit's first publish to its answers", |s| s.commits),
    ("round_trip_seconds", "From a heartbeat to its ack", |s| s.measures.round_trips),
];

pub(super) async fn add(page: &mut Page, shards: &[Handle]) {
    let looks = shards.iter().map(|shard| shard.look(Reading::of));
    let all: Vec<_> = futures_util::future::join_all(looks).await.into_iter().flatten().collect();
    let total = |value: &dyn Fn(&Reading) -> usize| all.iter().map(value).sum::<usize>() as u64;
    for (name, help, value) in COUNTERS {
        page.counter(&format!("moorline_{name}"), help, all.iter().map(value).sum::<u64>());
    }
    for (name, help, value) in GAUGES {
        page.gauge(&format!("moorline_{name}"), help, total(value));
    }
    for (name, help, value) in HISTOGRAMS {
        page.histogram(&format!("moorline_{name}"), help, all.iter().map(value).sum());
    }

    let stages = Stage::LIVE.map(|it| (it.name(), total(&|s| s.inventory.stages[it as usize])));
    page.gauges("moorline_connections", "Connections on the client port", "state", stages);
    let closes = by_kind(all.iter().flat_map(|s| s.measures.closes.clone()));
    page.counters("moorline_closes", "Connections that are served no longer", "cause", closes);
    let publishes = by_kind(all.iter().flat_map(|Reading { counters, measures, .. }| {
        let taken = [("stored", counters.stored), ("duplicate", counters.duplicates)];
        taken.into_iter().chain(measures.refusals.clone())
    }));
    page.counters("moorline_publishes", "Publishes answered", "outcome", publishes);
    let worst = all.iter().map(|s| s.inventory.store as u64).max().unwrap_or_default();
    page.gauge("moorline_store_breaker", "0 healthy, 1 taking no new work, 2 broken", worst);
    let (tasks, connections) = (total(&|s| s.tasks), total(&|s| s.inventory.connections));
    page.gauge("moorline_tasks", "Async tasks on the shards' threads", tasks);
    let each = tasks as f64 / connections.max(1) as f64;
    page.gauge("moorline_tasks_per_connection", "Those tasks, divided by the connections", each);
}

fn by_kind(counts: impl Iterator<Item = (&'static str, u64)>) -> BTreeMap<&'static str, u64> {
    let mut sums = BTreeMap::new();
    counts.for_each(|(kind, count)| *sums.entry(kind).or_default() += count);
    sums
}
