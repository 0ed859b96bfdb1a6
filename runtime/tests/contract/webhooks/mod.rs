//! Webhooks, as a backend sees them.

pub(crate) mod backend;
mod failures;
mod orders;
mod responses;
mod settings;

use self::backend::Backend;
use crate::support::*;

fn start(more: &str) -> (Server, Backend) {
    let backend = Backend::new();
    (Server::with(&backend.config(more)), backend)
}

#[test]
fn a_message_is_posted_signed_and_unchanged_and_a_2xx_moves_the_cursor() {
    let (server, backend) = start("");
    let mut ann = server.user("ann");
    let frame = format!(
        r#"{{"type":"publish","seq":1,"channel":"a/é","headers":{{"k":"v"}},"data":{QUIRKY}}}"#
    );
    let stored = ann.ask(frame);
    let posted = backend.next();
    assert_eq!(posted.line, "POST /in?a=1 HTTP/1.1");
    assert_eq!(posted.headers["content-type"], "application/json");
    let body: Value = serde_json::from_str(&posted.text.replace(QUIRKY, "0")).unwrap();
    assert_like!(body, {"type": "messages", "webhook": "shop", "gaps": null, "messages": [
        {"channel": "a/é", "offset": 1, "id": stored["id"], "from": "ann", "headers": {"k": "v"}, "data": 0},
    ]});
    assert_like!(server.info("a/é"), {"cursors": [{"name": "$webhook:shop", "offset": 0}]});
    server.await_webhook_metric("lag_messages", 1);
    posted.respond("204 No Content", "");
    server.await_webhook_metric("lag_messages", 0);
    assert_like!(server.info("a/é"), {"cursors": [{"offset": 1}]});
    assert_eq!(server.webhook_metric("delivered_total"), 1);
}

#[test]
fn a_lone_star_takes_neither_inboxes_nor_system_channels() {
    let (server, backend) = start("");
    let channels = ["user:ann", "$news", "$re:ann", "$replay:other", "open"];
    server.post_batch(channels.map(|channel| json!({"channel": channel, "data": 1})).into());
    assert_like!(backend.next().body(), {"messages": [{"channel": "open"}]});
}

#[test]
fn batches_span_channels_and_a_channel_is_in_one_request_at_a_time() {
    let (server, backend) = start("batch_messages = 3");
    let entries = ["a", "b", "b", "b", "c"].map(|channel| json!({"channel": channel, "data": 0}));
    server.post_batch(entries.into());
    let mut both = [backend.next(), backend.next()];
    both.sort_by_key(|posted| posted.messages().len());
    let [second, first] = both;
    assert_like!(first.body(), {"messages": [
        {"channel": "a"}, {"channel": "b", "offset": 1}, {"channel": "b", "offset": 2},
    ]});
    assert_like!(second.body(), {"messages": [{"channel": "c"}]});
    first.accept("OK");
    assert_like!(backend.next().body(), {"messages": [{"channel": "b", "offset": 3}]});
}

#[test]
fn what_was_unanswered_at_a_crash_comes_again_and_what_was_answered_does_not() {
    let (server, backend) = start("");
    server.post("a", 1);
    backend.next().accept("");
    server.post("a", 2);
    let before = backend.next();
    let _server = server.restart();
    let after = backend.next();
    assert_like!(after.body(), {"messages": [{"offset": 2}]});
    assert_eq!(
        (&after.text, &after.headers["webhook-id"]),
        (&before.text, &before.headers["webhook-id"])
    );
}

#[test]
fn a_new_webhook_starts_at_the_head_and_keeps_its_cursors_through_a_change_of_url() {
    let (server, old, new) = (Server::start(), Backend::new(), Backend::new());
    server.post("a", "before");
    server.home.configure(&old.config(""));
    let server = server.restart();
    server.post("a", "after");
    assert_like!(old.next().body(), {"messages": [{"data": "after"}]});
    server.home.configure(&new.config(""));
    let _server = server.restart();
    assert_like!(new.next().body(), {"messages": [{"data": "after"}]});
}

#[test]
fn nothing_undelivered_expires_until_its_webhook_is_removed() {
    let rule = "[[channels]]\npattern = 'a'\nretention = '1ms'\nmax_messages = 1\nmax_bytes = 1";
    let (server, backend) = start(&format!("batch_messages = 2\n{rule}"));
    server.fill("a", 5);
    assert_eq!(server.stored("a").len(), 5);
    backend.next().accept("");
    server.await_expiry("a", 2);
    assert_eq!(offsets(&server.page("a", "after=2")), [3, 4, 5]);

    server.home.configure(rule);
    let server = server.restart();
    server.await_expiry("a", 5);
    server.process.await_log(&["shop", "no longer configured"]);

    // Put back, it is told what it has missed.
    let backend = Backend::new();
    server.home.configure(&backend.config(rule));
    let server = server.restart();
    let posted = backend.next();
    assert_like!(posted.body(), {"messages": [], "gaps": [
        {"channel": "a", "reason": "expired", "position": {"offset": 5}},
    ]});
    server.await_webhook_metric("lag_messages", 3);
    posted.accept("");
    server.await_webhook_metric("lag_channels", 0);
}

#[test]
fn a_webhook_that_names_events_gets_those_that_upkeep_writes_too() {
    let backend = Backend::new();
    let config = backend.config("[events]\nkinds = ['offline']\n[timeouts]\ngrace = '100ms'");
    let server = Server::with(&config.replace("'*'", "'$events'"));
    drop(server.user("ann"));
    assert_like!(backend.next().body(), {"messages": [{"channel": "$events"}]});
}

#[test]
fn a_takeover_waits_for_the_response_that_is_under_way_and_the_new_process_goes_on() {
    let (server, backend) = start("");
    server.post("a", 1);
    let posted = backend.next();
    server.post("a", 2);
    let mut new = Process::spawn(server.home.serve().arg("--takeover"));
    eventually("it begins", || server.process.stderr().contains("handing over") || new.has_ended());
    posted.accept("");
    let new = server.home.await_banner(new);
    assert_like!(backend.next().body(), {"messages": [{"offset": 2}]});
    assert_eq!(new.webhook_metric("requests_total"), 1);
}

#[test]
fn a_request_that_outlasts_the_wait_of_a_takeover_is_made_again() {
    let (server, backend) = start("");
    server.post("a", 1);
    let _unanswered = backend.next();
    let server = server.taken_over();
    backend.next().accept("");
    server.await_webhook_metric("delivered_total", 1);
}

#[test]
fn a_stop_waits_for_the_response_that_is_under_way() {
    let (mut server, backend) = start("");
    server.post("a", 1);
    let posted = backend.next();
    server.process.signal(rustix::process::Signal::TERM);
    eventually("it stops listening", || std::net::TcpStream::connect(server.address).is_err());
    posted.accept("");
    assert!(server.process.wait().success());
    assert_like!(server.home.start().info("a"), {"cursors": [{"offset": 1}]});
}

#[test]
fn events_are_posted_like_any_message_and_their_delivery_makes_no_more() {
    let backend = Backend::new();
    let config = backend.config("[events]\nkinds = ['opened', 'receipt']");
    let server = Server::with(&config.replace("['*']", "['$events']"));
    server.user("ann");
    let posted = backend.next();
    assert_like!(posted.body(), {"messages": [{"channel": "$events", "data": {"event": "opened"}}]});
    posted.accept("");
    eventually("the cursor moves", || server.info("$events")["cursors"][0]["offset"] == 1);
    assert_eq!(server.head("$events"), 1);
}
