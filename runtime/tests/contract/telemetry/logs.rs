//! The log: lifecycle events, its two formats, and what it must not hold.

use std::collections::BTreeMap;

use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::{start, stop};
use crate::support::*;
use crate::webhooks::backend::Backend;

const JSON: (&str, &str) = ("MOORLINE_LOG_FORMAT", "JSON");

fn events(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_transition_is_an_event_with_the_six_fields() {
    let variables = [JSON, ("MOORLINE_LOG", "warn, moorline::lifecycle=DEBUG")];
    let server = start("[timeouts]\nclose = '2s'", &variables);
    let await_closes = |count| {
        let closes = || server.process.stderr().matches(r#""to_state":"closed""#).count();
        eventually("the connection is closed", || closes() == count);
    };
    let mut ann = server.user("ann");
    ann.send(json!({"type": "bye"}));
    ann.expect_close(1000);
    drop(ann);
    await_closes(1);
    drop(server.user("bob"));
    await_closes(2);
    let _lingering = server.hello(json!({"token": "wrong"}));
    await_closes(3);
    http(server.address, "GET /nothing", &[], b"");
    await_closes(4);
    http(server.address, "GET /healthz", &[], b"");
    await_closes(5);

    let (mut ids, mut lives) = (BTreeMap::new(), vec![Vec::new(); 5]);
    for event in events(&stop(server)) {
        let names: Vec<_> = event.as_object().unwrap().keys().map(String::as_str).collect();
        let own = ["conn_id", "duration_ms", "error_code", "event_type", "from_state"];
        assert_eq!(
            names,
            [&own[..], &["level", "message", "target", "timestamp", "to_state"]].concat()
        );
        let words = ["from_state", "to_state", "event_type"].map(|it| event[it].as_str().unwrap());
        let next = ids.len();
        let life = *ids.entry(event["conn_id"].to_string()).or_insert(next);
        lives[life].push(format!("{} {}", words.join(" "), event["error_code"]));
        let least = if words == ["draining", "closed", "close_force"] { 2000.0 } else { 0.0 };
        assert!(event["duration_ms"].as_f64().unwrap() >= least);
    }
    let (begun, upgraded) =
        ("idle upgrading upgrade_start 0", "upgrading active upgrade_success 0");
    let left = "draining closed close_graceful 0";
    let expected: [&[&str]; 5] = [
        &[begun, upgraded, "active draining close_initiated 0", left],
        &[begun, upgraded, "active closed close_force 1006"],
        &[
            begun,
            upgraded,
            "active draining close_initiated 4401",
            "draining closed close_force 4401",
        ],
        &[begun, "upgrading draining upgrade_failed 404", "draining closed close_graceful 404"],
        &[begun, "upgrading draining close_initiated 0", left],
    ];
    assert_eq!(lives, expected);
}

#[test]
fn a_storm_of_bad_clients_adds_no_line() {
    let (server, without) = (Server::start(), stop(Server::start()));
    for _ in 0..100 {
        server.hello(json!({"token": "wrong"})).expect_close(4401);
        server.connect().send_bytes(&[0xff; 20]);
        http(server.address, "GET /nothing", &[], b"");
        http(server.api_address, "POST /v1/messages", &[], b"[]").error(401);
    }
    let log = stop(server);
    assert_eq!(log.lines().count(), without.lines().count(), "{log}");
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_clients_nor_the_stop() {
    let home = Home::new("");
    mknodat(CWD, home.path("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let mut command = isolated("/bin/sh", &home.path(""));
    command.args(["-c", r#"exec "$0" "$@" 2<>pipe"#, BINARY]).args(home.serve().get_args());
    let server = home.start_with(home.equip(&mut command).env("MOORLINE_LOG", "debug"));
    // Three lines each, which is more than the pipe and the queue hold together.
    for _ in 0..2000 {
        assert_eq!(http(server.address, "GET /healthz", &[], b"").status, 200);
    }
    stop(server);
}

#[test]
fn a_line_that_repeats_is_counted_instead() {
    let backend = Backend::new();
    let server = start(&backend.config(""), &[JSON]);
    let keyed = |data| json!({"channel": "out", "data": data, "headers": {"Idempotency-Key": "k"}});
    for number in 0..=50 {
        server.post("a", number);
        backend.next().accept(json!({"publish": [keyed(number)]}));
    }
    server.await_webhook_metric("delivered_total", 51);
    let (events, text) = (events(&stop(server)), "a message of a response was not stored");
    let shown = events.iter().filter(|it| it["message"] == text).count() as u64;
    let counts =
        events.iter().filter(|it| it["like"] == text).map(|it| it["count"].as_u64().unwrap());
    assert!(shown < 50);
    assert_eq!(shown + counts.sum::<u64>(), 50);
}

#[test]
fn no_level_or_format_shows_a_token_or_a_payload() {
    for (format, response) in
        [("text", json!({"reply": "hush"})), ("json", json!({"publish": ["hush"]}))]
    {
        let backend = Backend::new();
        let server = start(
            &backend.config(""),
            &[("MOORLINE_LOG", "trace"), ("MOORLINE_LOG_FORMAT", format)],
        );
        let token = token(json!({"sub": "ann"}));
        let mut ann = server.hello(json!({"token": token})).welcomed();
        ann.publish_with("a", "hush", json!({"headers": {"k": "hush"}}));
        ann.ask("hush");
        server.hello(json!({"token": token})).expect_close(4401);
        http(server.address, &format!("GET /ws?token={token}"), &[("Cookie", "hush")], b"");
        server.api("POST /v1/messages", r#"["hush"]"#).error(400);
        backend.next().accept(response);
        backend.next().accept("");
        let resume = server.resume(&ann).welcome["resume"].as_str().unwrap().to_owned();
        drop(ann);
        let log = stop(server);
        assert_mentions(&log, &["upgrade_success", "the response is invalid", "expected a"]);
        for secret in token.split('.').chain(["hush", &resume, API_KEY, SECRET]) {
            assert!(!log.contains(secret), "{secret} is in {log}");
        }
    }
}

#[test]
fn the_text_of_users_and_backends_stays_on_its_line() {
    for format in ["text", "json"] {
        let backend = Backend::new();
        let server = start(&backend.config(""), &[("MOORLINE_LOG_FORMAT", format)]);
        let (channel, field) = ("a\" b=\u{202e}\u{2028}c", "x\nERROR \u{1b}[2J");
        server.post(channel, 1);
        backend.next().accept(json!({"reply": [{field: 1}]}));
        backend.next().accept("");
        let log = stop(server);
        let line = log.lines().find(|line| line.contains("will be repeated")).unwrap();
        if format == "json" {
            let event = events(line).remove(0);
            assert_eq!(event["channel"], channel);
            assert_mentions(event["cause"].as_str().unwrap(), &[field]);
        } else {
            assert_mentions(line, &[r#"channel="a\" b=\u{202e}\u{2028}c""#, r"x\nERROR \u{1b}[2J"]);
        }
    }
}
