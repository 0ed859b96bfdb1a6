//! Inputs that are unusual and honest: bursts, other tools' habits, and slips.

use std::io::{Read, Write};

use crate::support::*;

#[test]
fn a_batch_is_read_no_further_than_its_first_bad_entry() {
    let server = Server::start();
    let good = r#"{"channel":"c","data":1}"#;
    let complaint = |body: String| server.api("POST /v1/messages", &body).error(400);
    assert_mentions(&complaint(format!("[{good},{{}},not JSON")), &["entry 1", "channel"]);
    assert_mentions(&complaint(format!("[{good}] more")), &["not JSON"]);
    assert_eq!(server.head("c"), 0);
}

#[test]
fn a_burst_of_signals_reaches_a_reader_who_is_not_behind() {
    let server = Server::with("quotas.signals = 1000");
    let mut reader = server.reader("c", json!({}));
    let frame = text_frame(signal("c", sized(KIB)).to_string());
    let mut sender = server.user("ann");
    sender.send_bytes(&frame.repeat(200));
    sender.send(signal("c", "last"));
    (0..200).for_each(|_| assert_like!(reader.recv(), {"data": sized(KIB)}));
    assert_like!(reader.recv(), {"data": "last"});
}

#[test]
fn many_ask_for_history_at_once_and_each_gets_its_own_page() {
    let server = Server::start();
    server.fill("c", 100);
    let mut conns: Vec<_> = (0..150).map(|index| (index % 100 + 1, server.user("ann"))).collect();
    for (offset, conn) in &mut conns {
        conn.send(json!({"type": "history", "channel": "c", "before": *offset + 1, "limit": 1}));
    }
    conns.iter_mut().for_each(|(offset, conn)| assert_eq!(offsets(&conn.recv()), [*offset]));
}

#[test]
fn health_checks_may_use_head_or_http_1_0() {
    let server = Server::start();
    for (line, status, has_body) in [
        ("HEAD /healthz HTTP/1.1", "200", false),
        ("HEAD /readyz HTTP/1.0", "200", false),
        ("GET /readyz HTTP/1.0", "200", true),
        ("HEAD /ws HTTP/1.1", "405", false),
        ("POST /healthz HTTP/1.1", "405", true),
    ] {
        let (mut socket, mut response) = (dial(server.address), String::new());
        write!(socket, "{line}\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        let found = (&response[9..12], !response.ends_with("\r\n\r\n"));
        assert_eq!(found, (status, has_body), "{line}");
    }
}

#[test]
fn a_position_may_be_written_as_a_float() {
    let server = Server::start();
    server.fill("c", 2);
    server.reader("c", json!({"after": {"offset": 1.0}})).expect_messages([2]);
    let put = |body| server.api("PUT /v1/channels/c/cursors/k", body);
    put(r#"{"offset":2.0}"#).no_content();
    for body in [r#"{"offset":1.5}"#, r#"{"offset":-1}"#] {
        assert_mentions(&put(body).error(400), &["whole number"]);
    }
}

#[test]
fn flags_that_would_do_the_wrong_thing_are_refused() {
    let home = Home::new("");
    let token = |flag| {
        fails(home.moorline(&["token", "--user", "ann", flag]).env("MOORLINE_SECRET", SECRET))
    };
    assert_mentions(&token("--data-dir=~/x"), &["`~`"]);
    assert_mentions(&token("--expires-in=9999y"), &["`exp`"]);
}
