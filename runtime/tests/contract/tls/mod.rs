//! TLS on both ports.

mod clients;
mod files;
mod nginx;
pub(crate) mod pki;

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use rustls::HandshakeKind::{Full, Resumed};
use rustls::version::{TLS12, TLS13};

use crate::support::*;
use pki::*;

const HEALTH: &str = "GET /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";

/// A rustls client fails this unless the server ends with close_notify.
fn exchange(stream: &mut (impl Read + Write), request: &str) -> String {
    let mut answer = String::new();
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

/// The sum of the series whose lines have all of these parts.
fn metric(server: &Server, parts: &[&str]) -> f64 {
    let text = http(server.api_address, "GET /metrics", &[], b"").text;
    let lines = text.lines().filter(|line| line.starts_with("moorline_"));
    let found = lines.filter(|line| parts.iter().all(|part| line.contains(part)));
    found.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn both_ports_speak_both_versions_and_resume_on_any_shard() {
    let ca = Authority::new("ca");
    let server = ca.home(&[CLIENT_PORT, API_PORT].concat()).start();
    for version in [&TLS13, &TLS12] {
        for address in [server.address, server.api_address] {
            let client = ca.client(version);
            for kind in [Full, Resumed, Resumed] {
                let mut stream = client.dial(address);
                assert!(exchange(&mut stream, HEALTH).starts_with("HTTP/1.1 200"));
                assert_eq!(stream.conn.protocol_version(), Some(version.version));
                assert_eq!(stream.conn.handshake_kind(), Some(kind), "{address} {version:?}");
            }
        }
        let client = ca.client(version);
        let (mut alice, mut bob) = (client.user(&server, "alice"), client.user(&server, "bob"));
        bob.subscribe("room", json!({}));
        for data in [json!("small"), sized(MIB)] {
            assert_like!(alice.publish("room", data.clone()), {"type": "published"});
            assert_like!(bob.recv(), {"type": "message", "data": data});
        }
    }
}

#[test]
fn in_a_takeover_a_connection_moves_only_if_its_handshake_has_not_begun() {
    let ca = Authority::new("ca");
    let (mut old, client) = (ca.home(CLIENT_PORT).start(), ca.client(&TLS13));
    let (unbegun, mut alice) = (dial(old.address), client.user(&old, "alice"));
    alice.publish("room", 1);
    let new = old.home.start_with(old.home.serve().arg("--takeover"));
    alice.expect_refusal(1012);
    drop(alice);
    assert!(old.process.wait().success());
    assert_like!(session(client.over(unbegun), "bob").publish("room", 2), {"offset": 2});
    client.user(&new, "alice");
}

#[test]
fn records_may_arrive_in_any_pieces_and_keys_may_change() {
    let ca = Authority::new("ca");
    let server = ca.home(CLIENT_PORT).start();
    let mut client = ca.client(&TLS13);
    // The ClientHello spans several records too.
    std::sync::Arc::make_mut(&mut client.0).max_fragment_size = Some(64);
    let trickle = |stream: &mut Secured| {
        let mut bytes = Vec::new();
        while stream.conn.write_tls(&mut bytes).unwrap() > 0 {}
        for piece in bytes.chunks(7) {
            stream.sock.write_all(piece).unwrap();
            std::thread::sleep(Duration::from_micros(300));
        }
    };
    let mut stream = client.dial(server.address);
    trickle(&mut stream);
    let mut alice = session(stream, "alice");
    for seq in 1..=3 {
        let stream = alice.socket.get_mut();
        stream.conn.refresh_traffic_keys().unwrap();
        let frame = text_frame(publish(seq, "room", sized(200)).to_string());
        stream.conn.writer().write_all(&frame).unwrap();
        trickle(stream);
        assert_like!(alice.recv(), {"type": "published", "offset": seq});
    }
}

#[test]
fn a_reader_that_stalls_gets_everything_in_order_and_leaves_nothing_on_the_books() {
    let ca = Authority::new("ca");
    let server = ca.home(CLIENT_PORT).start();
    let mut bob = ca.client(&TLS13).user(&server, "bob");
    bob.subscribe("room", json!({}));
    let count = server.flood("room");
    eventually("its output waits", || metric(&server, &["moorline_backlog_bytes"]) > 0.0);
    bob.expect_messages(1..=count);
    bob.expect_nothing();
    eventually("nothing waits", || metric(&server, &["moorline_backlog_bytes"]) == 0.0);
}

#[test]
fn a_reader_that_never_reads_is_closed_though_it_keeps_sending() {
    let ca = Authority::new("ca");
    let config = format!("{CLIENT_PORT}timeouts = {{ heartbeat = '1s', silence = '2s' }}");
    let server = ca.home(&config).start();
    let mut bob = ca.client(&TLS13).user(&server, "bob");
    bob.subscribe("room", json!({}));
    server.post("room", sized(MIB));
    let stream = bob.socket.get_mut();
    let beat = text_frame(json!({"type": "heartbeat_ack", "seq": 1}).to_string());
    eventually("it is cut off", || {
        stream.conn.writer().write_all(&beat).unwrap();
        stream.conn.write_tls(&mut stream.sock).is_err()
    });
}

#[test]
fn a_handshake_has_the_requests_deadline_and_counts_against_the_bounds() {
    let ca = Authority::new("ca");
    let config = format!("{CLIENT_PORT}timeouts.request = '1500ms'\nbuffers.handshakes = 1");
    let (server, began) = (ca.home(&config).start(), Instant::now());
    // One for each shard: the start of a record of 16 KiB.
    let stuck = [(); 2].map(|()| {
        let mut stream = dial(server.address);
        stream.write_all(&[&[22, 3, 1, 0x40, 0][..], &[0; 995]].concat()).unwrap();
        stream
    });
    eventually("their bytes count", || metric(&server, &["moorline_input_bytes"]) == 2000.0);
    assert_eq!(metric(&server, &["moorline_handshakes"]), 2.0);
    let mut third = ca.client(&TLS13).dial(server.address);
    assert!(third.conn.complete_io(&mut third.sock).is_err());

    for mut stream in stuck {
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    assert!(began.elapsed() >= Duration::from_millis(1500));
    assert_eq!(metric(&server, &["tls_failures_total", "unfinished"]), 2.0);
    ca.client(&TLS13).user(&server, "alice").expect_nothing();
}

#[test]
fn failures_are_counted_by_cause() {
    let ca = Authority::new("ca");
    let server = ca.home(CLIENT_PORT).start();
    let refused = |client: Dialer| {
        let mut stream = client.dial(server.address);
        stream.conn.complete_io(&mut stream.sock).unwrap_err().to_string()
    };
    // A balancer's check is no failure.
    drop(dial(server.address));
    http(server.address, "GET /healthz", &[], b"");
    refused(Authority::new("another").client(&TLS13));
    let mut only_h2 = ca.client(&TLS13);
    std::sync::Arc::make_mut(&mut only_h2.0).alpn_protocols = vec![b"h2".into()];
    assert_mentions(&refused(only_h2), &["NoApplicationProtocol"]);
    let mut alice = ca.client(&TLS13).user(&server, "alice");
    alice.socket.get_mut().sock.write_all(&[&[23, 3, 3, 0, 32][..], &[7; 32]].concat()).unwrap();
    assert_mentions(&alice.socket.read().unwrap_err().to_string(), &["BadRecordMac"]);

    for cause in ["not_tls", "certificate", "incompatible", "protocol"] {
        eventually(cause, || metric(&server, &["tls_failures_total", cause]) == 1.0);
    }
    assert_eq!(metric(&server, &["tls_failures_total"]), 4.0);
    assert_eq!(metric(&server, &["tls_handshakes_total", "full"]), 1.0);
}

#[test]
fn plain_text_is_told_that_the_port_speaks_tls() {
    let server = Authority::new("ca").home(&[CLIENT_PORT, API_PORT].concat()).start();
    for address in [server.address, server.api_address] {
        assert_mentions(&http(address, "GET /healthz", &[], b"").error(400), &["speaks TLS"]);
    }
}
