//! Which mistakes close a connection, with which code, and which leave it open.

use std::io::Read;

use rustix::process::Signal;
use tungstenite::Message;
use tungstenite::protocol::CloseFrame;
use tungstenite::protocol::frame::Frame;

use crate::support::*;

#[test]
fn a_first_message_that_is_not_a_hello_closes_with_4400() {
    let server = Server::start();
    let heartbeat = json!({"type": "heartbeat", "seq": 1}).to_string();
    for first in [&publish(1, "c", 1).to_string(), &heartbeat, "{}", "not JSON", ""] {
        let mut conn = server.connect();
        conn.send(first);
        conn.expect_refusal(4400);
    }
    assert_eq!(server.head("c"), 0);
}

#[test]
fn an_error_before_a_close_names_the_frame_that_caused_it() {
    let server = Server::start();
    assert_like!(server.connect().ask(publish(1, "c", 1)), {"code": 4400, "op": "publish"});
    assert_like!(server.hello(json!({"token": "junk"})).recv(), {"code": 4401, "op": "hello"});
}

#[test]
fn text_that_is_not_a_known_message_gets_400_and_the_connection_stays_open() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let trailing = format!("{} {{}}", publish(1, "c", 1));
    for text in ["", "not JSON", "[]", "7", "{}", r#"{"type":7}"#, &trailing, &nested(100_000)] {
        assert_like!(conn.ask(text), {"type": "error", "code": 400});
    }
    for op in ["dance", "hello", "welcome"] {
        let answer = conn.ask(json!({"type": op, "token": token(json!({}))}));
        assert_like!(answer, {"type": "error", "code": 400, "op": op});
    }
    assert_like!(conn.publish("c", 1), {"offset": 1});
}

#[test]
fn unknown_fields_are_ignored_in_every_message() {
    let server = Server::start();
    let extra = || json!({"future": {"type": "bye", "seq": [null]}});
    let mut conn = server.hello(merged(json!({"token": token(json!({}))}), extra())).welcomed();
    for (message, answer) in [
        (json!({"type": "refresh", "token": token(json!({}))}), "refreshed"),
        (json!({"type": "heartbeat", "seq": 1, "channel": 5}), "heartbeat_ack"),
        (merged(publish(1, "other", 1), json!({"limit": "x", "token": 5})), "published"),
        (json!({"type": "subscribe", "channel": "c", "seq": "x"}), "subscribed"),
        (json!({"type": "history", "channel": "c", "limit": 1}), "history"),
        (json!({"type": "unsubscribe", "channel": "c"}), "unsubscribed"),
    ] {
        assert_like!(conn.ask(merged(message, extra())), {"type": answer});
    }
}

#[test]
fn each_fault_in_framing_closes_with_its_code_and_harms_no_session() {
    let server = Server::start();
    let mut reserved_bit = text_frame("{}");
    reserved_bit[0] |= 0x40;
    for (bytes, code) in [
        (b"\x81\x02{}".to_vec(), 1002),
        (reserved_bit, 1002),
        (fragment(3, true, ""), 1002),
        (fragment(CONTINUATION, true, "{}"), 1002),
        ([fragment(TEXT, false, "{"), text_frame("{}")].concat(), 1002),
        (masked(Frame::ping(vec![0; 126])), 1002),
        (fragment(2, true, "{}"), 1003),
        (text_frame(*b"\"\xff\""), 1007),
    ] {
        let mut conns = [server.connect(), server.user("ann")];
        for conn in &mut conns {
            conn.send_bytes(&bytes);
            conn.expect_close(code);
        }
        server.resume(&conns[1]);
    }
}

#[test]
fn a_message_may_be_fragmented_anywhere_with_pings_in_between() {
    let server = Server::start();
    let (mut conn, text) = (server.user("ann"), publish(1, "c", "é€😀").to_string());
    conn.send_bytes(&fragment(TEXT, false, ""));
    text.bytes().for_each(|byte| conn.send_bytes(&fragment(CONTINUATION, false, [byte])));
    conn.send_bytes(&masked(Frame::ping("")));
    assert!(conn.read().is_pong());
    conn.send_bytes(&fragment(CONTINUATION, true, ""));
    assert_like!(conn.recv(), {"type": "published"});
    assert_like!(server.stored("c")[0], {"data": "é€😀"});
}

#[test]
fn a_clients_close_is_answered_and_the_server_hangs_up() {
    let server = Server::start();
    let mut conn = server.user("ann");
    conn.socket.close(Some(CloseFrame { code: 1000.into(), reason: "done".into() })).unwrap();
    conn.expect_close(1000);
    assert_eq!(conn.socket.get_mut().read(&mut [0]).unwrap(), 0);
}

#[test]
fn sigterm_and_sigint_close_with_1012_and_exit_cleanly() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = Server::start();
        let mut conns = [(); 4].map(|()| server.user("ann"));
        conns[0].publish("c", 1);
        server.process.signal(signal);
        for conn in &mut conns {
            conn.expect_refusal(1012);
        }
        let welcome = conns.map(|conn| conn.welcome)[0].take();
        assert_eq!(server.process.wait().code(), Some(0));
        let resumed = server.home.start().hello(json!({"resume": welcome["resume"]})).welcomed();
        assert_like!(resumed.welcome, {"last_seq": 1});
    }
}

#[test]
fn stopping_waits_neither_for_a_deaf_client_nor_for_a_long_poll() {
    let mut server = Server::with("[timeouts]\nclose = '200ms'");
    let mut poll = dial(server.api_address);
    let request = "GET /v1/channels/quiet/messages?after=0&wait=300 HTTP/1.1\r\nHost: a";
    let request = format!("{request}\r\nAuthorization: Bearer {API_KEY}\r\n\r\n");
    std::io::Write::write_all(&mut poll, request.as_bytes()).unwrap();
    let (_silent, mut deaf) = (dial(server.address), server.reader("c", json!({})));
    server.flood("c");
    assert!(matches!(deaf.read(), Message::Text(_)));
    server.process.signal(Signal::TERM);
    assert_eq!(server.process.wait().code(), Some(0));
}
