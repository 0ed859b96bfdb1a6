//! What a token's patterns allow, and what happens when they change.

use crate::support::*;

/// Whether `conn` may subscribe, publish and signal on `channel`. A refusal must be a 403.
#[track_caller]
fn allowed(conn: &mut Conn, channel: &str) -> [bool; 3] {
    let may_publish = passed(conn.publish(channel, 1), "publish");
    conn.send(signal(channel, 1));
    let mut history = conn.history(channel, json!({"limit": 1}));
    let may_signal = history["op"] != "signal";
    if !may_signal {
        assert_like!(history, {"code": 403});
        history = conn.recv();
    }
    let mut answer = conn.subscribe(channel, json!({}));
    if answer["type"] == "subscribed" {
        // Our own signal may still be on its way to this channel's subscribers.
        answer = conn.ask(json!({"type": "unsubscribe", "channel": channel}));
        if answer["type"] == "signal" {
            answer = conn.recv();
        }
    }
    let may_subscribe = passed(answer, "subscribe");
    assert_eq!(passed(history, "history"), may_subscribe, "reading needs the right to subscribe");
    [may_subscribe, may_publish, may_signal]
}

#[track_caller]
fn passed(answer: Value, op: &str) -> bool {
    let refused = answer["type"] == "error";
    if refused {
        assert_like!(answer, {"op": op, "code": 403});
    }
    !refused
}

const NOTHING: [bool; 3] = [false; 3];
const EVERYTHING: [bool; 3] = [true; 3];
const READING: [bool; 3] = [true, false, false];
const WRITING: [bool; 3] = [false, true, true];

fn holder(server: &Server, patterns: &[&str]) -> Conn {
    server.open(json!({"subscribe": patterns, "publish": patterns, "signal": patterns}))
}

#[test]
fn by_default_a_user_may_only_read_their_own_inbox() {
    let server = Server::start();
    let token = sign(SECRET, &json!({"sub": "ann", "iat": now()}));
    let mut conn = server.hello(json!({"token": token})).welcomed();
    let found = ["user:ann", "user:anne", "room"].map(|channel| allowed(&mut conn, channel));
    assert_eq!(found, [READING, NOTHING, NOTHING]);
}

#[test]
fn publish_implies_signal_and_nothing_else_implies_anything() {
    let server = Server::start();
    let mut conn = server.open(json!({"subscribe": ["r"], "publish": ["w"], "signal": ["s"]}));
    let found = ["r", "w", "s"].map(|channel| allowed(&mut conn, channel));
    assert_eq!(found, [READING, WRITING, [false, false, true]]);
}

#[test]
fn a_pattern_matches_up_to_its_separator_and_a_name_exactly() {
    let server = Server::start();
    let mut conn = holder(&server, &["org:1:*", "a.*", "b/*", "Room"]);
    for channel in ["org:1:x", "org:1:x:y", "a.x", "b/x", "Room"] {
        assert_eq!(allowed(&mut conn, channel), EVERYTHING, "{channel}");
    }
    for channel in ["org:10:x", "org:1", "ax", "room", "Room:1"] {
        assert_eq!(allowed(&mut conn, channel), NOTHING, "{channel}");
    }
}

#[test]
fn a_lone_star_opens_neither_inboxes_nor_system_channels() {
    let server = Server::start();
    let mut conn = holder(&server, &["*"]);
    let found = ["users", "user:bob", "user:ann", "$events"].map(|name| allowed(&mut conn, name));
    assert_eq!(found, [EVERYTHING, NOTHING, READING, NOTHING]);
}

#[test]
fn inboxes_and_system_channels_open_by_name_but_no_client_writes_to_the_latter() {
    let server = Server::start();
    let mut conn = holder(&server, &["user:*", "$*"]);
    assert_eq!(["user:bob", "$events"].map(|name| allowed(&mut conn, name)), [EVERYTHING, READING]);
}

#[test]
fn a_refresh_replaces_the_rights_and_ends_the_subscriptions_that_it_no_longer_allows() {
    let server = Server::start();
    let mut conn = holder(&server, &["kept", "lost"]);
    conn.subscribe("kept", json!({}));
    conn.subscribe("lost", json!({}));

    let narrower = token(json!({"subscribe": ["kept"], "publish": ["new"]}));
    let mut answers = [conn.refresh(&narrower), conn.recv()];
    answers.sort_by_key(|answer| answer["type"].to_string());
    assert_like!(json!(answers), [forbidden("subscribe", "lost"), {"type": "refreshed"}]);

    server.post("lost", 1);
    server.post("kept", 1);
    assert_like!(conn.recv(), {"type": "message", "channel": "kept"});
    let found = |conn: &mut Conn| ["lost", "new"].map(|channel| allowed(conn, channel));
    assert_eq!(found(&mut conn), [NOTHING, WRITING]);
    assert_eq!(found(&mut server.resume(&conn)), [NOTHING, WRITING]);
}

#[test]
fn a_token_given_with_a_resume_replaces_the_rights() {
    let server = Server::start();
    let old = holder(&server, &["old"]);
    let new = token(json!({"subscribe": ["new"], "publish": ["new"]}));
    let mut conn = server.try_resume(&old, json!({"token": new})).welcomed();
    assert_eq!(["old", "new"].map(|name| allowed(&mut conn, name)), [NOTHING, EVERYTHING]);
    server.hello(json!({"token": new})).expect_refusal(4401);
}
