//! One node at a time delivers a webhook, and another takes its place.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::node;
use crate::support::redis::Redis;
use crate::support::*;
use crate::webhooks::backend::{Backend, Posted};

const PROMISED: Duration = Duration::from_secs(10);

/// Two nodes, the first of which has the webhook and is waiting for the response to a request.
fn busy_pair(redis: &Redis, backend: &Backend) -> (Server, Server, Posted) {
    let first = node(&redis.url(), &backend.config(""));
    first.post("a", 1);
    backend.next().accept("");
    first.await_webhook_metric("delivered_total", 1);
    let second = node(&redis.url(), &backend.config(""));
    second.post("a", 2);
    let posted = backend.next();
    assert_like!(posted.body(), {"messages": [{"offset": 2}]});
    (first, second, posted)
}

fn outcome(word: &str) -> Value {
    json!({"publish": [{"channel": "user:ann", "data": word}]})
}

#[test]
#[ignore = "needs Redis"]
fn within_ten_seconds_of_a_nodes_death_another_makes_its_request_again() {
    let (redis, backend) = (Redis::durable(), Backend::new());
    let (first, second, before) = busy_pair(&redis, &backend);
    assert!(!backend.was_called());
    let died = Instant::now();
    first.kill();
    let after = backend.next();
    println!("taken over after {:?}", died.elapsed());
    assert!(died.elapsed() < PROMISED);
    assert_eq!(after.headers["webhook-id"], before.headers["webhook-id"]);
    after.accept("");
    second.post("a", 3);
    assert_like!(backend.next().body(), {"messages": [{"offset": 3}]});
}

#[test]
#[ignore = "needs Redis"]
fn the_response_that_a_frozen_node_wakes_to_counts_for_nothing() {
    let (redis, backend) = (Redis::durable(), Backend::new());
    let (mut first, second, stale) = busy_pair(&redis, &backend);
    first.process.signal(Signal::STOP);
    stale.accept(outcome("stale"));
    let again = backend.next();
    first.process.signal(Signal::CONT);
    // It finishes what it has begun before it ends, so by then the stale response has been tried.
    first.post("user:bob", "awake");
    first.process.signal(Signal::TERM);
    assert!(first.process.wait().success());
    assert!(second.stored("user:ann").is_empty());

    again.accept(outcome("fresh"));
    second.await_webhook_metric("delivered_total", 1);
    assert_like!(json!(second.stored("user:ann")), [{"data": "fresh"}]);
}
