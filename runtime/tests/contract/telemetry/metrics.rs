//! What `/metrics` counts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use tungstenite::protocol::CloseFrame;

use crate::support::*;

impl Server {
    /// Each series with its value.
    pub(super) fn series(&self) -> BTreeMap<String, f64> {
        let text = http(self.api_address, "GET /metrics", &[], b"").text;
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let pairs = lines.map(|line| line.rsplit_once(' ').unwrap());
        pairs.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
    }

    #[track_caller]
    fn await_series(&self, expected: &[(&str, u32)]) {
        for &(name, value) in expected {
            let holds = || self.series()[&format!("moorline_{name}")] == f64::from(value);
            eventually(&format!("{name} is {value}"), holds);
        }
    }
}

#[test]
fn connections_are_counted_by_state_and_closes_by_cause() {
    let server = Server::with("[timeouts]\nrequest = '1m'\nclose = '1m'");
    let (idle, mut slow) = (dial(server.address), dial(server.address));
    slow.write_all(b"GET /ws").unwrap();
    let (ann, mut bob) = (server.user("ann"), server.user("bob"));
    let _closing = server.hello(json!({"token": "wrong"}));
    server.await_series(&[
        (r#"connections{state="draining"}"#, 1),
        (r#"connections{state="idle"}"#, 1),
        (r#"connections{state="upgrading"}"#, 1),
        (r#"connections{state="active"}"#, 2),
        ("accept_seconds_count", 3),
        ("welcome_seconds_count", 2),
    ]);
    let _resumed = server.resume(&ann);
    bob.send_bytes(&[0xff; 20]);
    drop(idle);
    server.await_series(&[
        (r#"closes_total{cause="denied"}"#, 2),
        (r#"closes_total{cause="protocol_error"}"#, 1),
        (r#"closes_total{cause="hangup"}"#, 1),
        ("sessions_resumed_total", 1),
    ]);
}

#[test]
fn publishes_are_counted_by_outcome_and_no_client_adds_a_series() {
    let server = Server::with("[limits]\ndata_size = 10");
    let names = || server.series().into_keys().collect::<BTreeSet<_>>();
    let before = names();
    let (mut ann, mut bob) = (server.user("ann"), server.reader("a", json!({})));
    let keyed = json!({"headers": {"Idempotency-Key": "k"}});
    for data in [1, 1, 2] {
        ann.publish_with("a", data, keyed.clone());
    }
    ann.publish("$system", 1);
    ann.publish("a*", 1);
    ann.publish("a", sized(11));
    ann.ask(publish(99, "a", 1));
    server.post("a", 3);
    server.api("POST /v1/channels/a/messages", "{").error(400);
    bob.expect_messages(1..=2);
    ann.socket.close(Some(CloseFrame { code: 4999.into(), reason: "".into() })).unwrap();
    server.await_series(&[
        (r#"closes_total{cause="peer_closed"}"#, 1),
        (r#"publishes_total{outcome="stored"}"#, 2),
        (r#"api_responses_total{status="201"}"#, 1),
        (r#"api_responses_total{status="400"}"#, 1),
        ("deliveries_total", 2),
        ("commit_seconds_count", 8),
    ]);
    for outcome in ["duplicate", "key_reused", "forbidden", "invalid", "too_large", "out_of_order"]
    {
        server.await_series(&[(&format!(r#"publishes_total{{outcome="{outcome}"}}"#), 1)]);
    }
    assert_eq!(names(), before);
}

#[test]
fn the_ack_of_a_heartbeat_measures_a_round_trip() {
    let server = Server::with("[timeouts]\nheartbeat = '200ms'");
    let mut ann = server.user("ann");
    let heartbeat: Value = serde_json::from_slice(&ann.socket.read().unwrap().into_data()).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(60));
    for seq in [json!(0), json!(1 << 30), heartbeat["seq"].clone()] {
        ann.send(json!({"type": "heartbeat_ack", "seq": seq}));
    }
    ann.publish("a", 1);
    server.await_series(&[
        ("round_trip_seconds_count", 1),
        (r#"round_trip_seconds_bucket{le="0.05"}"#, 0),
    ]);
}

#[test]
fn a_connection_takes_a_descriptor_and_no_task() {
    let server = Server::start();
    let before = server.series();
    let _conns: Vec<_> = (0..100).map(|_| server.user("ann")).collect();
    let cpu = || server.process.cpu_time().as_millis() as f64;
    let (least, after, most) = (cpu(), server.series(), cpu());
    assert!((least..=most).contains(&(after["process_cpu_seconds_total"] * 1e3).round()));
    let growth = |name| after[name] - before[name];
    // The last scrape's own connection may not have ended yet.
    assert!((100.0..105.0).contains(&growth("process_open_fds")) && growth("moorline_tasks") < 5.0);
    assert_eq!(after["moorline_tasks_per_connection"], after["moorline_tasks"] / 100.0);
    assert!(after["moorline_tasks"] > 2.0);
    assert!((1e6..1e9).contains(&after["process_resident_memory_bytes"]));
    assert!((after["process_start_time_seconds"] - clock()).abs() < 300.0);
}

#[test]
fn a_histogram_has_plain_bounds_and_the_infinite_one_that_quantiles_need() {
    let server = Server::start();
    server.post("a", 1);
    let series = server.series();
    let bound = |name: &'_ String| {
        Some(name.strip_prefix("moorline_commit_seconds_bucket{le=\"")?.strip_suffix("\"}")?.len())
    };
    let lengths: Vec<_> = series.keys().filter_map(bound).collect();
    assert_eq!((lengths.len(), lengths.into_iter().max()), (25, Some("0.00035".len())));
    assert_eq!(series[r#"moorline_commit_seconds_bucket{le="+Inf"}"#], 1.0);
}
