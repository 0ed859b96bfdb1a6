//! Where delivery starts, and that from there on every reader gets everything in one order.

use crate::support::*;

#[test]
fn by_default_delivery_starts_at_the_head() {
    let server = Server::start();
    let (positions, mut conn) = (server.fill("c", 3), server.user("ann"));
    let answer = conn.subscribe("c", json!({}));
    assert_like!(answer, {"type": "subscribed", "position": positions[2], "head": 3});
    server.post("c", 4);
    conn.expect_messages([4]);
}

#[test]
fn a_client_that_has_received_nothing_resumes_from_the_position_it_was_told() {
    let server = Server::start();
    for (channel, head) in [("unused", 0), ("used", 2)] {
        (0..head).for_each(|n| _ = server.post(channel, n));
        let told = server.user("ann").subscribe(channel, json!({}));
        assert_like!(told, {"position": {"offset": head}, "head": head});
        server.post(channel, "missed");
        server.reader(channel, json!({"after": told["position"]})).expect_messages([head + 1]);
    }
}

#[test]
fn after_beats_cursor_which_beats_last() {
    let server = Server::start();
    let positions = server.fill("c", 5);
    for (options, start) in [
        (json!({"after": positions[1], "cursor": "new", "last": 1}), 2),
        (json!({"after": {"offset": 3}}), 3),
        (json!({"after": {"offset": 0}}), 0),
        (json!({"cursor": "new", "last": 1}), 0),
        (json!({"last": 2}), 3),
        (json!({"last": 99}), 0),
        (json!({"last": 0}), 5),
    ] {
        let mut conn = server.user("ann");
        assert_like!(conn.subscribe("c", options), {"position": {"offset": start}, "head": 5});
        conn.expect_messages(start + 1..=5);
        conn.expect_nothing();
    }
}

#[test]
fn a_second_subscribe_replaces_the_first() {
    let server = Server::start();
    server.fill("c", 3);
    let mut conn = server.reader("c", json!({"after": {"offset": 0}}));
    conn.send(json!({"type": "subscribe", "channel": "c", "after": {"offset": 1}}));
    let answer = std::iter::repeat_with(|| conn.recv()).find(|frame| frame["type"] != "message");
    assert_like!(answer.unwrap(), {"type": "subscribed", "position": {"offset": 1}});
    server.post("c", 4);
    conn.expect_messages(2..=4);
    conn.expect_nothing();
}

#[test]
fn unsubscribing_stops_one_channel_only() {
    let server = Server::start();
    let mut conn = server.reader("left", json!({}));
    conn.subscribe("kept", json!({}));
    for channel in ["left", "never"] {
        let answer = conn.ask(json!({"type": "unsubscribe", "channel": channel}));
        assert_like!(answer, {"type": "unsubscribed", "channel": channel});
    }
    server.post("left", 1);
    server.post("kept", 1);
    assert_like!(conn.recv(), {"type": "message", "channel": "kept"});
    conn.expect_nothing();
}

#[test]
fn requests_about_one_channel_are_each_answered_once_and_in_order() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let round = [
        (json!({"type": "subscribe"}), "subscribed"),
        (json!({"type": "history", "limit": 1}), "history"),
        (json!({"type": "subscribe", "last": "x"}), "error"),
        (json!({"type": "subscribe", "cursor": "a"}), "subscribed"),
        (json!({"type": "unsubscribe"}), "unsubscribed"),
    ];
    let requests = || round.iter().cycle().take(50);
    let frame = |request: &Value| merged(json!({"channel": "c"}), request.clone()).to_string();
    conn.send_bytes(
        &requests().flat_map(|(request, _)| text_frame(frame(request))).collect::<Vec<_>>(),
    );
    requests().for_each(|(_, answer)| assert_like!(conn.recv(), {"type": answer, "channel": "c"}));
    server.post("c", 1);
    conn.expect_nothing();
}

#[test]
fn a_malformed_subscribe_gets_400() {
    let server = Server::start();
    let mut conn = server.user("ann");
    for options in [
        json!({"after": 5}),
        json!({"after": {"offset": -1}}),
        json!({"after": {"offset": 1, "id": "x"}}),
        json!({"cursor": ""}),
        json!({"last": -1}),
    ] {
        let expected = json!({"type": "error", "op": "subscribe", "channel": "c", "code": 400});
        assert_like!(conn.subscribe("c", options), expected);
    }
    assert_like!(conn.ask(json!({"type": "subscribe"})), {"op": "subscribe", "code": 400});
}

#[test]
fn an_inbox_holds_messages_for_a_user_who_is_away() {
    let server = Server::start();
    server.fill("user:bob", 2);
    server.reader("user:bob", json!({"cursor": "phone"})).expect_messages([1, 2]);
}

#[test]
fn readers_who_join_while_sessions_publish_all_see_one_order() {
    const EACH: u64 = 100;
    let server = Server::start();
    let mut writers = ["ann", "bob", "cy", "di"].map(|name| server.user(name));
    let mut readers = Vec::new();
    for seq in 1..=EACH {
        writers.iter_mut().for_each(|writer| writer.send(publish(seq, "c", seq)));
        if seq % 20 == 1 {
            readers.push(server.reader("c", json!({"after": {"offset": 0}})));
        }
    }
    let answers = writers.map(|mut writer| (0..EACH).map(|_| writer.recv()).collect::<Vec<_>>());

    let stored = server.stored("c");
    assert!(stored.iter().map(|message| &message["offset"]).eq(1..=4 * EACH));
    assert!(stored.is_sorted_by(|a, b| id(a) < id(b)));
    for answers in answers {
        assert!(answers.is_sorted_by(|a, b| id(a) < id(b)));
        for answer in answers {
            let message = &stored[answer["offset"].as_u64().unwrap() as usize - 1];
            assert_like!(message, {"id": answer["id"], "data": answer["seq"]});
        }
    }
    for reader in &mut readers {
        stored.iter().for_each(|message| check_like(&reader.recv(), message));
    }
}

#[test]
fn a_slow_reader_holds_nobody_up_and_catches_up_from_the_log() {
    let server = Server::with("[buffers]\ncache_size = '1MiB'");
    let [mut slow, mut prompt @ ..] = [(); 3].map(|()| server.reader("c", json!({})));
    let count = server.flood("c");
    prompt.iter_mut().for_each(|reader| reader.expect_messages(1..=count));
    server.post("c", "last");
    slow.expect_messages(1..=count + 1);
    slow.expect_nothing();
}
