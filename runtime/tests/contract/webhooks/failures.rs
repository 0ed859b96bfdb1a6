//! Whatever is not a 2xx is tried again.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::{Backend, start};
use crate::support::*;

#[test]
fn every_other_status_is_repeated_and_no_redirect_or_proxy_is_used() {
    let (backend, elsewhere) = (Backend::new(), Backend::new());
    let (home, url) = (Home::new(&backend.config("")), format!("http://{}", elsewhere.address));
    let server = home.start_with(home.serve().env("http_proxy", &url).env("ALL_PROXY", &url));
    let stored = server.post("a", 1);
    for status in [301, 307, 400, 401, 404, 410, 429, 500, 503] {
        let posted = backend.next();
        assert_like!(posted.body(), {"messages": [stored]});
        posted.respond(&format!("{status} No\r\nLocation: {url}"), "");
    }
    let last = backend.next();
    server.await_webhook_metric("breaker", 2);
    server.await_webhook_metric("failing_channels", 1);
    last.accept("");
    server.await_webhook_metric("delivered_total", 1);
    assert_eq!(["breaker", "failures_total"].map(|name| server.webhook_metric(name)), [0, 9]);
    assert!(!elsewhere.was_called());
    server.process.await_log(&["301", "redirects are not followed"]);
}

#[test]
fn retry_after_holds_back_every_channel() {
    let (server, backend) = start("");
    server.post("a", 1);
    let (posted, asked) = (backend.next(), Instant::now());
    posted.respond("429 Later\r\nRetry-After: 2", "");
    server.await_webhook_metric("failures_total", 1);
    server.post("b", 1);
    backend.next();
    assert!(asked.elapsed() >= Duration::from_secs(2));
}

#[test]
fn silence_a_hangup_and_an_oversized_response_are_failures() {
    let (server, backend) = start("timeout = '2s'\n[limits]\napi_body_size = '1KiB'");
    server.post("a", 1);
    let _unanswered = backend.next();
    drop(backend.next());
    backend.next().accept("x".repeat(KIB + 1));
    let last = backend.next();
    assert_eq!(server.webhook_metric("delivered_total"), 0);
    last.accept("x".repeat(KIB));
    server.await_webhook_metric("delivered_total", 1);
}

#[test]
fn a_message_that_always_fails_holds_up_only_what_follows_it_in_its_channel() {
    let (server, backend) = start("");
    let others = (0..40).map(|n| json!({"channel": format!("c{n}"), "data": n}));
    let own =
        [json!(40), json!("poison"), json!(41)].map(|data| json!({"channel": "c2x", "data": data}));
    server.post_batch(others.chain(own).collect());
    let mut taken = BTreeSet::new();
    while taken.len() < 41 {
        let posted = backend.next();
        if posted.text.contains("poison") {
            posted.respond("500 Oops", "");
            continue;
        }
        taken.extend(posted.messages().iter().map(|message| message["data"].as_u64().unwrap()));
        posted.accept("");
    }
    assert!(taken.into_iter().eq(0..=40));
    server.await_webhook_metric("lag_messages", 2);
}

#[test]
fn a_backend_with_a_small_limit_on_bodies_gets_smaller_ones() {
    let (server, backend) = start("");
    server.fill("a", 1000);
    let (mut taken, mut refused) = (0, 0);
    while taken < 1000 {
        let posted = backend.next();
        if posted.messages().len() > 100 {
            refused += 1;
            posted.respond("413 Too Large", "");
            continue;
        }
        assert_eq!(posted.messages()[0]["offset"], taken + 1);
        taken += posted.messages().len();
        posted.accept("");
    }
    assert!(refused <= 6, "{refused}");
}
