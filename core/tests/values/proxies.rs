//! `X-Forwarded-For` and PROXY headers.

use std::net::IpAddr;

use moorline_core::proxies::{BadHeader, Header, MAX_HEADER, Proxies};
use proptest::prelude::*;
use serde_json::json;

const SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn the_client_is_the_last_address_that_is_no_listed_proxy() {
    let listed = json!({"forwarded_for": ["10.0.0.0/8", " fd00::1 "]});
    let proxies: Proxies = serde_json::from_value(listed).unwrap();
    for (peer, lines, client) in [
        ("192.0.2.1", &["6.6.6.6"][..], "192.0.2.1"),
        ("10.0.0.1", &[], "10.0.0.1"),
        ("::ffff:10.0.0.1", &["6.6.6.6,192.0.2.1"], "192.0.2.1"),
        ("fd00::1", &["6.6.6.6", "192.0.2.1:5000 , 10.0.0.2,", ""], "192.0.2.1"),
        ("10.0.0.1", &["[2001:DB8::1]:443"], "2001:db8::1"),
        ("10.0.0.1", &["[2001:db8::1]"], "2001:db8::1"),
        ("10.0.0.1", &["::ffff:192.0.2.1"], "192.0.2.1"),
        ("10.0.0.1", &["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        ("10.0.0.1", &["6.6.6.6, unknown, 10.0.0.2"], "10.0.0.2"),
    ] {
        let found = proxies.client(ip(peer), lines.iter().map(|line| line.as_bytes()));
        assert_eq!(found, ip(client), "{peer} {lines:?}");
    }
    assert!(!proxies.sends_header(ip("10.0.0.1")));
}

#[test]
fn a_header_is_read_once_it_is_whole_and_takes_nothing_after_it() {
    let binary = |rest: &[u8]| [SIGNATURE, rest].concat();
    for (header, client) in [
        (b"PROXY TCP4 192.0.2.1 10.0.0.1 50000 443\r\n".to_vec(), Some("192.0.2.1")),
        (b"PROXY TCP6 2001:db8::1 ::1 50000 443\r\n".to_vec(), Some("2001:db8::1")),
        (b"PROXY UNKNOWN\r\n".to_vec(), None),
        (binary(&[0x21, 0x11, 0, 12, 192, 0, 2, 1, 10, 0, 0, 1, 0, 1, 0, 2]), Some("192.0.2.1")),
        // LOCAL, whose addresses must be ignored.
        (binary(&[0x20, 0x11, 0, 12, 192, 0, 2, 1, 10, 0, 0, 1, 0, 1, 0, 2]), None),
        (binary(&[0x20, 0, 0, 0]), None),
    ] {
        for end in 0..header.len() {
            assert_eq!(Header::parse(&header[..end]), Ok(None), "{header:?} at {end}");
        }
        let whole = Header { size: header.len(), client: client.map(ip) };
        assert_eq!(Header::parse(&[&header, &b"GET /\r\n\xff"[..]].concat()), Ok(Some(whole)));
    }
}

#[test]
fn anything_else_is_refused_as_soon_as_that_shows() {
    let endless = [&b"PROXY "[..], &[b'1'; 101]].concat();
    let huge = [SIGNATURE, &[0x21, 0, 0xff, 0xff], &[0; MAX_HEADER - 16]].concat();
    for bytes in
        [&b"G"[..], b"PO", b"\x16", b"PROXY TCP4 a b 1 2\r\n", b"PROXY \n", &endless, &huge]
    {
        assert_eq!(Header::parse(bytes), Err(BadHeader), "{bytes:?}");
    }
}

proptest! {
    #[test]
    fn no_bytes_give_a_header_that_is_longer_than_they_are(
        start in prop::sample::select(vec![&b"PROXY "[..], b"PROXY TCP4 ", b"PROXY UNKNOWN", SIGNATURE]),
        rest in prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(&b"\r\n \0\x21\x11"[..])], 0..40),
    ) {
        let bytes = [start, &rest].concat();
        if let Ok(Some(header)) = Header::parse(&bytes) {
            prop_assert!(header.size <= bytes.len());
        }
    }
}
