//! Signs of life, and what happens without them.

use std::io::Write;

use tungstenite::Message;
use tungstenite::protocol::frame::Frame;

use crate::support::*;

const IMPATIENT: &str = "[timeouts]\nheartbeat = '200ms'\nsilence = '2s'\nclose = '200ms'";

#[track_caller]
fn next_heartbeat(conn: &mut Conn) -> Value {
    let frame = conn.socket.read().unwrap();
    let heartbeat: Value = serde_json::from_str(frame.to_text().unwrap()).unwrap();
    assert!(heartbeat["type"] == "heartbeat" && heartbeat["seq"].is_u64(), "{heartbeat}");
    heartbeat
}

#[test]
fn a_heartbeat_is_answered_with_its_seq() {
    let server = Server::start();
    let mut conn = server.user("ann");
    for seq in [12_345, 0, 1u64 << 53] {
        let answer = conn.ask(json!({"type": "heartbeat", "seq": seq}));
        assert_like!(answer, {"type": "heartbeat_ack", "seq": seq});
    }
    conn.send(json!({"type": "heartbeat_ack", "seq": 7}));
    conn.expect_nothing();
}

#[test]
fn a_ping_gets_its_pong_before_and_after_the_hello() {
    let server = Server::start();
    for mut conn in [server.connect(), server.user("ann")] {
        conn.socket.send(Message::Ping("é".into())).unwrap();
        assert_eq!(conn.read(), Message::Pong("é".into()));
    }
}

#[test]
fn a_silent_client_gets_a_heartbeat_and_then_4408_and_can_resume() {
    let (server, before) = (Server::with(IMPATIENT), clock());
    let mut conn = server.user("ann");
    next_heartbeat(&mut conn);
    conn.expect_close(4408);
    assert!(clock() - before > 1.99, "it was closed early");
    server.resume(&conn);
}

#[test]
fn any_byte_is_a_sign_of_life() {
    let server = Server::with(IMPATIENT);
    let [mut answering, mut ponging, mut trickling] = [(); 3].map(|()| server.user("ann"));
    let frame = text_frame(publish(1, "c", sized(1000)).to_string());
    let (mut rest, before) = (&frame[..], clock());
    while clock() - before < 3.0 {
        let heartbeat = next_heartbeat(&mut answering);
        answering.send(json!({"type": "heartbeat_ack", "seq": heartbeat["seq"]}));
        ponging.send_bytes(&masked(Frame::pong("")));
        trickling.send_bytes(rest.split_off(..1).unwrap());
    }
    trickling.send_bytes(rest);
    assert_like!(trickling.recv(), {"type": "published"});
    answering.expect_nothing();
    ponging.expect_nothing();
}

#[test]
fn a_client_that_talks_but_takes_no_output_is_dropped() {
    let server = Server::with(IMPATIENT);
    let mut conn = server.reader("c", json!({}));
    std::thread::scope(|scope| {
        scope.spawn(|| server.flood("c"));
        let pong = masked(Frame::pong(""));
        eventually("the server hangs up", || conn.socket.get_mut().write_all(&pong).is_err());
    });
    server.resume(&conn);
}
