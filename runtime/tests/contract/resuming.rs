//! A session outlives its connections.

use std::io::Write;

use crate::support::*;

#[test]
fn a_resume_needs_no_token_and_goes_on_where_the_session_was() {
    let server = Server::start();
    let mut first = server.user("ann");
    first.publish("c", 1);
    let mut second = server.resume(&first);
    assert_like!(second.welcome, {"last_seq": 1});
    assert_ne!(second.welcome["resume"], first.welcome["resume"]);
    let left = |conn: &Conn| conn.welcome["expires_in_ms"].as_u64().unwrap();
    assert!((left(&first) - 100_000..left(&first) + 1000).contains(&left(&second)));
    assert_like!(second.publish("c", 2), {"seq": 2, "offset": 2});
}

#[test]
fn each_token_opens_a_session_of_its_own() {
    let server = Server::start();
    let [mut phone, mut laptop] = [(); 2].map(|()| server.user("ann"));
    assert_ne!(phone.welcome["session"], laptop.welcome["session"]);
    assert_like!(phone.publish("c", 1), {"seq": 1, "offset": 1});
    assert_like!(laptop.publish("c", 1), {"seq": 1, "offset": 2});
}

#[test]
fn a_bad_resume_token_closes_with_4410_and_leaves_the_token_unspent() {
    let (server, token) = (Server::start(), token(json!({})));
    let mut conn = server.user("ann");
    let good = conn.welcome["resume"].as_str().unwrap();
    let altered = |at: usize| {
        let other = if &good[at..=at] == "A" { "B" } else { "A" };
        json!([&good[..at], other, &good[at + 1..]].concat())
    };
    let session = conn.welcome["session"].clone();
    for resume in [json!("junk"), session, altered(1), altered(good.len() - 2)] {
        server.hello(json!({"resume": resume, "token": token})).expect_close(4410);
    }
    server.hello(json!({"token": token})).welcomed();
    conn.expect_nothing();
}

#[test]
fn bye_ends_the_session_once_its_publishes_are_answered() {
    let (server, token) = (Server::start(), token(json!({})));
    let mut conn = server.user("ann");
    let frames = [publish(1, "c", 1), json!({"type": "bye"}), publish(2, "c", 2)];
    conn.send_bytes(&frames.map(|frame| text_frame(frame.to_string())).concat());
    assert_like!(conn.recv(), {"type": "published", "seq": 1});
    conn.expect_close(1000);
    server.try_resume(&conn, json!({"token": token})).expect_close(4410);
    server.hello(json!({"token": token})).welcomed();
    assert_eq!(server.head("c"), 1);
}

#[test]
fn closing_the_socket_does_not_end_the_session() {
    let server = Server::start();
    let mut conn = server.user("ann");
    conn.socket.close(None).unwrap();
    assert!(conn.read().is_close());
    server.resume(&conn);
}

#[test]
fn a_session_is_forgotten_some_time_after_its_rights_end() {
    let server = Server::with("[retention]\nsessions = '100ms'");
    let (mut conn, lasting) = (server.open(json!({"exp": clock() + BRIEFLY})), server.user("ann"));
    conn.expect_refusal(4401);
    eventually("the session is unknown", || {
        let mut probe = server.try_resume(&conn, json!({}));
        let close = std::iter::repeat_with(|| probe.read()).find(|frame| frame.is_close());
        matches!(close, Some(tungstenite::Message::Close(Some(c))) if u16::from(c.code) == 4410)
    });
    server.try_resume(&conn, json!({"token": token(json!({}))})).expect_close(4410);
    server.resume(&lasting);
}

#[test]
fn a_lost_welcome_costs_nothing() {
    let server = Server::start();
    let first = server.user("ann");
    for _ in 0..3 {
        let mut unheard = server.resume(&first);
        // Only a text frame shows that the welcome arrived.
        unheard.socket.send(tungstenite::Message::Ping("".into())).unwrap();
        assert!(unheard.read().is_pong());
    }
    assert_like!(server.resume(&first).publish("c", 1), {"type": "published"});
}

#[test]
fn once_the_client_has_spoken_its_old_resume_token_is_a_harmless_replay() {
    let server = Server::start();
    let first = server.user("ann");
    let mut second = server.resume(&first);
    second.expect_nothing();
    server.try_resume(&first, json!({})).expect_close(4410);
    assert_like!(second.publish("c", 1), {"type": "published"});
    server.resume(&second);
}

#[test]
fn resuming_closes_the_older_connection_with_4409() {
    let server = Server::start();
    let mut older = server.user("ann");
    // Extra connections vary whether the two are on one thread.
    for extra in 0..6 {
        let _extras: Vec<_> = (0..extra).map(|_| server.connect()).collect();
        let newer = server.resume(&older);
        older.expect_close(4409);
        older = newer;
    }
}

#[test]
fn nothing_that_a_fenced_connection_sends_has_any_effect() {
    let (server, spare) = (Server::start(), token(json!({"publish": []})));
    server.post("c", 0);
    let mut older = server.user("ann");
    older.subscribe("c", json!({"cursor": "phone"}));
    older.expect_messages([1]);
    let mut newer = server.resume(&older);

    let late = [
        publish(1, "c", "stale"),
        json!({"type": "ack", "channel": "c", "offset": 1}),
        json!({"type": "refresh", "token": spare}),
        json!({"type": "bye"}),
    ];
    // The server may have hung up already.
    _ = older.socket.get_mut().write_all(&late.map(|late| text_frame(late.to_string())).concat());
    older.expect_close(4409);

    assert_like!(newer.publish("c", "fresh"), {"type": "published", "seq": 1, "offset": 2});
    assert_like!(newer.subscribe("c", json!({"cursor": "phone"})), {"position": {"offset": 0}});
    server.hello(json!({"token": spare})).welcomed();
    server.resume(&newer);
}

#[test]
fn a_late_attempt_changes_nothing_and_closes_with_1013() {
    let (server, spare) = (Server::start(), token(json!({})));
    let first = server.user("ann");
    let mut current = server.try_resume(&first, json!({"attempt": 3})).welcomed();
    for attempt in [2, 3] {
        server.try_resume(&first, json!({"attempt": attempt, "token": spare})).expect_refusal(1013);
    }
    assert_like!(current.publish("c", 1), {"type": "published"});

    let unnumbered = server.resume(&current);
    server.try_resume(&unnumbered, json!({"attempt": 3})).expect_refusal(1013);
    server.try_resume(&unnumbered, json!({"attempt": 4, "token": spare})).welcomed();
}

#[test]
fn a_token_given_with_a_resume_must_name_the_same_user() {
    let server = Server::start();
    let mut conn = server.user("ann");
    server.try_resume(&conn, json!({"token": token(json!({"sub": "bob"}))})).expect_refusal(4401);
    conn.expect_nothing();
    server.resume(&conn).publish("c", 1);
    assert_like!(server.stored("c")[0], {"from": "ann"});
}

#[test]
fn subscriptions_do_not_follow_a_resume() {
    let server = Server::start();
    let mut conn = server.resume(&server.reader("c", json!({})));
    server.post("c", 1);
    conn.expect_nothing();
    conn.subscribe("c", json!({"after": {"offset": 0}}));
    conn.expect_messages([1]);
}
