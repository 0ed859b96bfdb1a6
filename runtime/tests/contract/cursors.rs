//! Positions that the server keeps for a reader, acks, and redelivery.

use crate::support::*;

fn ack(offset: u64) -> Value {
    json!({"type": "ack", "channel": "c", "offset": offset})
}

/// A reader on the cursor `phone`, who has been sent all `count` messages of a new channel.
fn phone(server: &Server, count: u64) -> Conn {
    server.fill("c", count);
    let mut conn = server.reader("c", json!({"cursor": "phone"}));
    conn.expect_messages(1..=count);
    conn
}

#[test]
fn a_cursor_goes_on_after_the_last_ack_in_any_session() {
    let server = Server::start();
    assert_like!(phone(&server, 5).ask(ack(3)), {"type": "acked", "channel": "c", "offset": 3});
    assert_like!(server.info("c"), {"cursors": [{"user": "bob", "name": "phone", "offset": 3}]});
    server.reader("c", json!({"cursor": "phone"})).expect_messages(4..=5);
}

#[test]
fn a_cursor_is_named_per_user_and_channel() {
    let server = Server::start();
    phone(&server, 2).ask(ack(2));
    server.fill("d", 2);
    for (user, channel, name) in [("ann", "c", "phone"), ("bob", "d", "phone"), ("bob", "c", "pc")]
    {
        let answer = server.user(user).subscribe(channel, json!({"cursor": name}));
        assert_like!(answer, {"position": {"offset": 0}});
    }
    assert_eq!(offsets(&server.page("c", "cursor=phone")), [1, 2]);
}

#[test]
fn a_cursor_only_moves_forward() {
    let server = Server::start();
    let mut conn = phone(&server, 5);
    conn.ask(ack(4));
    assert_like!(conn.ask(ack(2)), {"type": "acked"});
    let mut rereading = server.reader("c", json!({"cursor": "phone", "after": {"offset": 0}}));
    rereading.expect_messages(1..=5);
    assert_like!(rereading.ask(ack(1)), {"type": "acked"});
    assert_like!(server.info("c"), {"cursors": [{"offset": 4}]});
}

#[test]
fn a_burst_of_acks_ends_with_an_acked_that_covers_them_all() {
    let server = Server::start();
    let mut conn = phone(&server, 50);
    (1..=50).for_each(|offset| conn.send(ack(offset)));
    let mut covered = 0;
    while covered < 50 {
        let acked = conn.recv();
        assert!(acked["type"] == "acked" && acked["offset"].as_u64() > Some(covered), "{acked}");
        covered = acked["offset"].as_u64().unwrap();
    }
    assert_like!(server.info("c"), {"cursors": [{"offset": 50}]});
}

#[test]
fn an_ack_needs_a_cursor_and_cannot_pass_what_was_sent() {
    let server = Server::with("[limits]\nunacknowledged = 2");
    let mut limited = phone(&server, 2);
    server.post("c", 3);
    let (mut plain, mut stranger) = (server.reader("c", json!({})), server.user("bob"));
    for conn in [&mut limited, &mut plain, &mut stranger] {
        assert_like!(conn.ask(ack(3)), {"type": "error", "op": "ack", "code": 400});
    }
    server.reader("c", json!({"cursor": "phone"})).expect_messages([1]);
}

#[test]
fn at_most_a_thousand_messages_are_unacknowledged() {
    let server = Server::start();
    let mut conn = phone(&server, 1000);
    server.fill("c", 10);
    conn.expect_nothing();
    let mut frames = vec![conn.ask(ack(2)), conn.recv(), conn.recv()];
    frames.retain(|frame| frame["type"] != "acked");
    assert_like!(json!(frames), [{"offset": 1001}, {"offset": 1002}]);
    conn.expect_nothing();
    server.reader("c", json!({"after": {"offset": 0}})).expect_messages(1..=1010);
}

const QUICK: &str = "[timeouts]\nredelivery = '100ms'";

/// Returns after three times the redelivery timeout have passed on the server.
fn watch_three_redeliveries(server: &Server, channel: &str) -> Conn {
    let (first, before) = (server.fill(channel, 2).remove(0), clock());
    let mut conn = server.reader(channel, json!({"cursor": "job", "redeliver": true}));
    conn.expect_messages([1, 2]);
    for _ in 0..3 {
        let again = json!({"type": "message", "data": 1, "redelivered": true});
        assert_like!(conn.recv(), merged(again, first.clone()));
    }
    assert!(clock() - before > 0.29, "they were redelivered early");
    conn
}

#[test]
fn the_oldest_is_redelivered_three_times_and_then_waits_for_an_ack() {
    let server = Server::with(QUICK);
    let mut conn = watch_three_redeliveries(&server, "c");
    watch_three_redeliveries(&server, "clock");
    conn.expect_nothing();

    let mut frames = vec![conn.ask(ack(1)), conn.recv(), conn.recv(), conn.recv()];
    frames.retain(|frame| frame["type"] != "acked");
    assert_like!(json!(frames), vec![json!({"offset": 2, "redelivered": true}); 3]);
}

#[test]
fn the_next_subscribe_starts_redelivery_afresh() {
    let server = Server::with(QUICK);
    let mut conn = watch_three_redeliveries(&server, "c");
    conn.subscribe("c", json!({"cursor": "job", "redeliver": true}));
    conn.expect_messages([1, 2]);
    assert_like!(conn.recv(), {"offset": 1, "redelivered": true});
}

#[test]
fn nothing_is_redelivered_unless_asked_for_or_once_it_is_acked() {
    let server = Server::with(QUICK);
    let mut plain = phone(&server, 1);
    let mut acking = server.reader("c", json!({"cursor": "job", "redeliver": true}));
    acking.expect_messages([1]);
    acking.send(ack(1));
    while acking.recv()["type"] != "acked" {}
    watch_three_redeliveries(&server, "clock");
    plain.expect_nothing();
    acking.expect_nothing();
}
