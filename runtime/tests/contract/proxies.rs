//! Whose word is taken for a client's address.

use std::io::Write;
use std::time::Duration;

use rustls::version::TLS13;

use crate::support::*;
use crate::tls::pki::*;

const V1: &[u8] = b"PROXY TCP4 198.51.100.4 192.0.2.1 50000 443\r\n";
/// From [2001:db8::5]:50000, with a field of four bytes that means nothing to us.
const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x21\0\x28\
    \x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\xc3\x50\x01\xbb\xea\0\x01\0";

fn after(server: &Server, header: &[u8]) -> Blocking {
    let mut stream = dial(server.address);
    stream.write_all(header).unwrap();
    stream
}

#[test]
fn by_default_nobody_is_believed() {
    let server = Server::start();
    let _alice = session_with(dial(server.address), "alice", &["203.0.113.7"]);
    assert_eq!(server.address_of("alice"), "127.0.0.1");
    for header in [V1, V2] {
        assert!(tungstenite::client("ws://a/ws", after(&server, header)).is_err());
    }
}

#[test]
fn forwarded_for_is_followed_back_through_listed_proxies_only() {
    let server = Server::with("proxies.forwarded_for = ['127.0.0.1', '10.0.0.0/8']");
    let _alice = session_with(dial(server.address), "alice", &["6.6.6.6, 203.0.113.7", "10.1.2.3"]);
    assert_eq!(server.address_of("alice"), "203.0.113.7");
    let _bob = server.user("bob");
    assert_eq!(server.address_of("bob"), "127.0.0.1");
    let refusal = fails(&mut Home::new("proxies.forwarded_for = ['nginx']").serve());
    assert_mentions(&refusal, &["proxies.forwarded_for", "10.0.0.0/8"]);
}

#[test]
fn a_listed_balancer_must_send_a_header_and_vouches_for_nothing_else() {
    let server = Server::with("proxies.proxy_protocol = ['127.0.0.0/8']");
    let _alice = session_with(after(&server, V1), "alice", &["6.6.6.6"]);
    assert_eq!(server.address_of("alice"), "198.51.100.4");
    let mut stream = dial(server.address);
    for byte in V2.chunks(1) {
        stream.write_all(byte).unwrap();
        std::thread::sleep(Duration::from_micros(300));
    }
    let _bob = session(stream, "bob");
    assert_eq!(server.address_of("bob"), "2001:db8::5");
    assert_mentions(&http(server.address, "GET /healthz", &[], b"").error(400), &["PROXY header"]);
}

#[test]
fn the_header_comes_before_tls_even_in_the_same_segment() {
    let ca = Authority::new("ca");
    let server = ca.home(&format!("{CLIENT_PORT}proxies.proxy_protocol = ['127.0.0.1']")).start();
    let (mut stream, mut first) = (ca.client(&TLS13).dial(server.address), V2.to_vec());
    stream.conn.write_tls(&mut first).unwrap();
    stream.sock.write_all(&first).unwrap();
    let _alice = session(stream, "alice");
    let _bob = session(ca.client(&TLS13).over(after(&server, V1)), "bob");
    assert_eq!(["alice", "bob"].map(|it| server.address_of(it)), ["2001:db8::5", "198.51.100.4"]);
}
