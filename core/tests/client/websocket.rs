//! The client as bytes.

use std::sync::Arc;

use moorline_core::client::ws::{Endpoint, Handshake, HandshakeError};
use moorline_core::client::*;
use moorline_core::time::Instant;
use moorline_core::ws::{self, Decoder, Frame, Kind, Role, upgrade};
use serde_json::{Value, json};

use crate::rig::{ms, secs, welcome, with};

/// RFC 6455 §1.3's example.
const KEY: [u8; 16] = *b"the sample nonce";
const RESPONSE: &str = "HTTP/1.1 101 OK\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n\
    Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";

fn endpoint() -> Endpoint {
    "ws://gateway.test:7400".parse().unwrap()
}

fn handshake() -> Handshake {
    Handshake::start(&endpoint(), KEY, &mut Vec::new())
}

fn frame(kind: Kind, payload: impl ToString) -> Vec<u8> {
    let mut bytes = Vec::new();
    ws::write_frame(&mut bytes, kind, payload.to_string().as_bytes(), None);
    bytes
}

/// The whole frames in what a client wrote.
fn decode(mut bytes: &mut [u8]) -> Vec<Frame<'_>> {
    let mut decoder = Decoder::default();
    std::iter::from_fn(|| decoder.next(&mut bytes, Role::Server, 999).unwrap()).collect()
}

struct Wire {
    ws: WsClient,
    now: Instant,
    link: Link,
}

impl Wire {
    fn new(config: Config, seed: u64) -> Self {
        let now = Instant::ORIGIN;
        let mut ws = WsClient::new(now, Arc::new(endpoint()), config.into(), seed);
        let Some(Action::FetchToken(ticket)) = ws.client.poll_action() else { panic!() };
        ws.client.handle_token(now, ticket, Ok("t".into()));
        let mut wire = Self { link: ws.client.link().unwrap(), ws, now };
        wire.greet(0);
        wire
    }

    fn greet(&mut self, last_seq: usize) {
        self.ws.handle_connected(self.link);
        let request = upgrade::RequestReader::default().push(&self.written(), 999);
        let mut response = Vec::new();
        upgrade::accept(request.unwrap().unwrap().0, &mut response).unwrap();
        self.give(response);
        assert_eq!(decode(&mut self.written()).len(), 1);
        self.give(frame(Kind::Text, with(welcome(), json!({"last_seq": last_seq}))));
    }

    fn redial(&mut self) {
        self.ws.client.handle_closed(self.now, self.link, Cause::Transport("cut".into()));
        self.now += ms(100);
        self.ws.client.handle_timeout(self.now);
        self.link = self.ws.client.link().unwrap();
    }

    fn reconnect(&mut self, last_seq: usize) {
        self.redial();
        self.greet(last_seq);
    }

    fn give(&mut self, mut bytes: Vec<u8>) {
        self.ws.handle_bytes(self.now, self.link, &mut bytes);
    }

    fn written(&mut self) -> Vec<u8> {
        let mut out = Vec::new();
        self.ws.poll_bytes(self.now, self.link, &mut out, usize::MAX);
        out
    }

    fn burst(&mut self, count: u64) {
        for n in 1..=count {
            self.ws.client.publish(Publish::new("c", &n.to_string())).unwrap();
        }
    }

    fn events(&mut self) -> impl Iterator<Item = Event> {
        std::iter::from_fn(|| self.ws.client.poll_event())
    }
}

/// Stores the publishes in `bytes` as a gateway would, and gives the answers.
fn serve(log: &mut Vec<u64>, bytes: &mut [u8]) -> Vec<u8> {
    let mut answers = Vec::new();
    for received in decode(bytes) {
        let Frame::Text(text) = received else { panic!("{received:?}") };
        let publish: Value = text.parse().unwrap();
        let Some((seq, data)) = publish["seq"].as_u64().zip(publish["data"].as_u64()) else {
            continue;
        };
        let answer = if seq <= log.len() as u64 {
            format!(r#"{{"type":"error","op":"publish","seq":{seq},"code":409}}"#)
        } else {
            log.push(data);
            format!(r#"{{"type":"published","seq":{seq}}}"#)
        };
        answers.extend(frame(Kind::Text, answer));
    }
    answers
}

#[test]
fn a_burst_cut_at_each_byte_in_either_direction_is_stored_once_in_order() {
    const BURST: u64 = 12;
    for cut in 0.. {
        let (mut wire, mut log) = (Wire::new(Config::default(), 1), Vec::new());
        wire.burst(BURST);
        let mut sent = wire.written();
        let up = cut.min(sent.len());
        let answers = serve(&mut log, &mut sent[..up]);
        let Some(down) = answers.get(..cut - up) else { break };
        wire.give(down.to_vec());
        wire.reconnect(log.len());
        let answers = serve(&mut log, &mut wire.written());
        wire.give(answers);
        assert!(log.into_iter().eq(1..=BURST), "cut at {cut}");
        let stored = wire.events().filter(|event| matches!(event, Event::Published(_, Ok(_))));
        assert_eq!(stored.count() as u64, BURST, "cut at {cut}");
    }
}

#[test]
fn frames_share_a_write_up_to_its_budget_and_the_seed_decides_their_masks() {
    let first_write = |seed| {
        let (mut wire, mut out) = (Wire::new(Config::default(), seed), Vec::new());
        wire.burst(9);
        wire.ws.poll_bytes(wire.now, wire.link, &mut out, 200);
        assert_eq!([decode(&mut out.clone()).len(), decode(&mut wire.written()).len()], [4, 5]);
        out
    };
    assert_eq!(first_write(1), first_write(1));
    assert_ne!(first_write(1), first_write(2));
}

#[test]
fn a_ping_is_answered_and_part_of_a_frame_is_a_sign_of_life() {
    let mut wire = Wire::new(Config::default(), 1);
    for byte in frame(Kind::Ping, "abc") {
        wire.now += secs(30);
        wire.ws.client.handle_timeout(wire.now);
        wire.give(vec![byte]);
    }
    assert_eq!(decode(&mut wire.written())[0], Frame::Pong(b"abc".into()));
    assert_eq!(wire.ws.client.state(), State::Connected);
}

#[test]
fn a_close_or_a_fault_ends_the_connection_with_the_right_close_frame() {
    let mut revoked = Vec::new();
    ws::write_close(&mut revoked, 4403, "revoked", None);
    for (bytes, code, state, cause) in [
        (revoked, 4403, State::Failed, "(4403): revoked"),
        (frame(Kind::Close, ""), 1000, State::Disconnected, "(1005)"),
        (frame(Kind::Binary, "x"), 1003, State::Disconnected, "binary"),
        (vec![0x81, 1, 0xff], 1007, State::Disconnected, "UTF-8"),
        (frame(Kind::Text, " ".repeat(501)), 1009, State::Failed, "`incoming_bytes` (500)"),
    ] {
        let mut wire = Wire::new(Config { incoming_bytes: 500, ..Config::default() }, 1);
        wire.give(frame(Kind::Text, format!("{:500}", "{}")));
        wire.give(bytes);
        let Some(Event::State(reached, Some(why))) = wire.events().last() else { panic!() };
        assert!(reached == state && why.to_string().contains(cause), "{reached:?}: {why}");
        assert_eq!(decode(&mut wire.written()), [Frame::Close(Some((code, String::new())))]);
        assert!(wire.written().is_empty());
    }
}

#[test]
fn a_response_may_be_split_anywhere_and_followed_by_frames() {
    let bytes = [RESPONSE.as_bytes(), b"\x81\x00"].concat();
    for split in 0..RESPONSE.len() {
        let mut handshake = handshake();
        assert_eq!(handshake.push(&bytes[..split]), Ok(None));
        assert_eq!(handshake.push(&bytes[split..]), Ok(Some(RESPONSE.len() - split)));
    }
}

#[test]
fn a_wrong_response_is_named() {
    for (from, to, cause) in [
        ("101 OK", "404 Not Found", "HTTP 404"),
        ("s3pP", "AAAA", "Sec-WebSocket-Accept"),
        ("WebSocket\r", "h2c\r", "does not upgrade"),
        (", Upgrade", "", "does not upgrade"),
        ("\r\n\r\n", "\r\nSec-WebSocket-Extensions: x\r\n\r\n", "not offered"),
        ("HTTP/1.1", "SSH-2.0", "not HTTP"),
    ] {
        let error = handshake().push(RESPONSE.replace(from, to).as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_refusal_that_says_when_to_come_back_is_obeyed_within_reason() {
    for (header, seconds) in [("2", 2), ("86400", 30), ("Fri, 1 Jan 2027 00:00:00 GMT", 0)] {
        let mut wire = Wire::new(Config::default(), 1);
        wire.redial();
        wire.ws.handle_connected(wire.link);
        wire.give(format!("HTTP/1.1 503 Busy\r\nretry-after: {header}\r\n\r\n").into());
        let wait = wire.ws.client.next_deadline().unwrap() - wire.now;
        assert_eq!((wire.ws.client.state(), wait.as_secs()), (State::Disconnected, seconds));
    }
}

#[test]
fn a_response_may_have_32_kib() {
    let push = |size: usize| {
        let padding = "K".repeat(size - RESPONSE.len() + 1);
        handshake().push(RESPONSE.replace("OK", &format!("O{padding}")).as_bytes())
    };
    assert_eq!(push(32_768), Ok(Some(32_768)));
    assert_eq!(push(32_769), Err(HandshakeError::Malformed("is too long")));
}

#[test]
fn a_url_gives_its_address_and_request_or_says_what_is_wrong() {
    for (url, host, port, start) in [
        ("ws://a.test", "a.test", 80, "GET /ws HTTP/1.1\r\nHost: a.test\r\n"),
        ("WSS://a.test", "a.test", 443, "GET /ws HTTP/1.1\r\nHost: a.test\r\n"),
        ("ws://[::1]:7400/x?y=1", "::1", 7400, "GET /x?y=1 HTTP/1.1\r\nHost: [::1]:7400\r\n"),
    ] {
        let (endpoint, mut request) = (url.parse::<Endpoint>().unwrap(), Vec::new());
        Handshake::start(&endpoint, KEY, &mut request);
        assert_eq!((endpoint.host(), endpoint.port()), (host, port));
        assert!(request.starts_with(start.as_bytes()), "{url}");
    }
    for (url, cause) in [
        ("a.test:7400", "ws://"),
        ("http://a.test", "does not start"),
        ("ws://a.test:99999", "port"),
        ("ws://me@a.test", "user name"),
        ("ws://:1", "no host"),
        ("ws://a b", "malformed"),
    ] {
        let error = url.parse::<Endpoint>().unwrap_err();
        assert!(error.to_string().contains(cause), "{url}: {error}");
    }
}
