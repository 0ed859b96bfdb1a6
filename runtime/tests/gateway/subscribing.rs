//! Where a subscription starts, how it ends, and `history`.

use crate::rig::*;

#[test]
fn delivery_starts_after_the_position_else_the_cursor_else_the_last_few_else_the_head() {
    let mut rig = Rig::new();
    let at = rig.post("a", 4);
    let first = rig.reader("a", json!({"cursor": "c"}));
    rig.send(first, ack("a", 2));
    for (fields, start) in [
        (json!({"after": at[0], "cursor": "c", "last": 1}), 1),
        (json!({"cursor": "c", "last": 1}), 2),
        (json!({"last": 1}), 3),
        (json!({}), 4),
    ] {
        let peer = rig.open("ann");
        rig.send(peer, subscribe("a", fields));
        let frames = rig.frames(peer);
        assert_eq!((&frames[0]["position"], &frames[0]["head"]), (&at[start - 1], &json!(4)));
        let offsets: Vec<_> = frames[1..].iter().map(|frame| frame["offset"].clone()).collect();
        assert_eq!(offsets, Vec::from_iter(start + 1..=4));
    }
}

#[test]
fn a_reader_at_the_known_head_is_subscribed_without_a_read() {
    let mut rig = Rig::new();
    let head = rig.post("a", 2).remove(1);
    rig.reader("a", json!({}));
    let (peer, reads) = (rig.open("bob"), rig.link.reads());
    assert_eq!(rig.ask(peer, subscribe("a", json!({"after": head}))), ["subscribed at 2 of 2"]);
    rig.post("a", 1);
    assert_eq!(rig.heard(peer), ["message 3"]);
    assert_eq!(rig.link.reads(), reads);
}

#[test]
fn a_stale_head_neither_refutes_a_position_nor_supplies_one() {
    let mut rig = Rig::new();
    rig.reader("a", json!({}));
    for (offset, gives_position) in [(1, true), (2, false)] {
        rig.link.loses_notices = true;
        let head = rig.post("a", 1).remove(0);
        let peer = rig.open("bob");
        let fields = if gives_position { json!({"after": head}) } else { json!({}) };
        let subscribed = format!("subscribed at {offset} of {offset}");
        assert_eq!(rig.ask(peer, subscribe("a", fields)), [subscribed]);
    }
}

#[test]
fn a_position_that_retention_has_passed_gets_a_gap_and_then_the_rest() {
    let mut rig = Rig::with(|config| rule(config, json!({"max_messages": 2})));
    let at = rig.post("a", 4);
    let peer = rig.open("ann");
    assert_eq!(
        rig.ask(peer, subscribe("a", json!({"after": at[0]}))),
        ["subscribed at 1 of 4", "gap expired to 2", "message 3", "message 4"]
    );
    assert_eq!(
        rig.ask(peer, subscribe("a", json!({"after": at[1]}))),
        ["subscribed at 2 of 4", "message 3", "message 4"]
    );
    assert_eq!(rig.shards[0].counters().gaps, 1);
}

#[test]
fn a_second_subscribe_replaces_the_first() {
    let mut rig = Rig::new();
    rig.post("a", 2);
    let peer = rig.reader("a", json!({}));
    let again = subscribe("a", json!({"last": 1}));
    assert_eq!(rig.ask(peer, again), ["subscribed at 1 of 2", "message 2"]);
    rig.post("a", 1);
    assert_eq!(rig.heard(peer), ["message 3"]);
    assert_eq!(rig.held().subscriptions, 1);
}

#[test]
fn at_the_limit_a_subscription_can_be_replaced_but_none_added() {
    let mut rig = Rig::with(|config| config.limits.subscriptions = 2);
    let peer = rig.reader("a", json!({}));
    let (good, full) = ("subscribed at 0 of 0", "error 429 subscribe");
    for (channel, answer) in [("b", good), ("c", full), ("b", good)] {
        assert_eq!(rig.ask(peer, subscribe(channel, json!({}))), [answer]);
    }
    rig.ask(peer, unsubscribe("a"));
    assert_eq!(rig.ask(peer, subscribe("c", json!({}))), [good]);
}

#[test]
fn reading_needs_the_right_except_in_the_users_own_inbox() {
    let mut rig = Rig::new();
    let token = rig.token_with("ann", |claims| claims.subscribe.clear());
    let peer = rig.welcomed(0, json!({"token": token}));
    assert_eq!(rig.ask(peer, subscribe("a", json!({}))), ["error 403 subscribe"]);
    assert_eq!(rig.ask(peer, history("a", json!({}))), ["error 403 history"]);
    assert_eq!(rig.ask(peer, subscribe("user:ann", json!({}))), ["subscribed at 0 of 0"]);
}

#[test]
fn readers_may_leave_in_any_order_and_the_others_go_on() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut rig = Rig::new();
        let peers = [(); 3].map(|()| rig.reader("a", json!({})));
        for (left, index) in (1..).zip(order) {
            assert_eq!(rig.ask(peers[index], unsubscribe("a")), ["unsubscribed"]);
            rig.post("a", 1);
            let heard = order.map(|index| rig.heard(peers[index]).len());
            assert_eq!(heard, [0, 1, 2].map(|nth| usize::from(nth >= left)), "{order:?}");
        }
        assert_eq!((rig.held().subscriptions, rig.held().channels), (0, 0));
    }
}

#[test]
fn unsubscribing_drops_what_the_channel_had_ready_and_nothing_of_the_others() {
    let mut rig = Rig::new();
    let peer = rig.reader("a", json!({}));
    rig.ask(peer, subscribe("b", json!({})));
    rig.block(peer);
    rig.send(peer, heartbeat());
    rig.post("a", 2);
    rig.post("b", 1);
    rig.send(peer, unsubscribe("a"));
    rig.unblock(peer);
    assert_eq!(rig.heard(peer), ["heartbeat_ack", "unsubscribed", "message 1"]);
}

#[test]
fn after_one_subscription_ends_the_others_can_still_be_ended() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig.send_all(peer, ["a", "b", "c"].map(|channel| subscribe(channel, json!({}))));
    for (channel, left) in [("a", 2), ("b", 1)] {
        rig.send(peer, unsubscribe(channel));
        assert_eq!(rig.held().subscriptions, left);
    }
    rig.hang_up(peer);
    assert_eq!(rig.held(), Inventory::default());
}

#[test]
fn answers_about_one_channel_keep_the_order_of_their_questions() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    let (join, leave, look) =
        (subscribe("a", json!({})), unsubscribe("a"), history("a", json!({})));
    rig.send_all(peer, [&join, &leave, &look, &leave, &join, &join].map(Value::clone));
    let joined = "subscribed at 0 of 0";
    assert_eq!(
        rig.heard(peer),
        [joined, "unsubscribed", "history", "unsubscribed", joined, joined]
    );
}

#[test]
fn a_subscribe_that_is_with_the_store_holds_back_no_other_channel() {
    let mut rig = Rig::new();
    let peer = rig.reader("a", json!({}));
    rig.set_store(Mode::Stalled);
    rig.send_all(peer, [subscribe("b", json!({})), unsubscribe("a"), unsubscribe("c")]);
    assert_eq!(rig.heard(peer), ["unsubscribed", "unsubscribed"]);
}

#[test]
fn a_read_that_the_store_fails_closes_with_1013() {
    for read in [subscribe("a", json!({})), history("a", json!({}))] {
        let mut rig = Rig::new();
        let peer = rig.open("ann");
        rig.set_store(Mode::Failing);
        assert_eq!(rig.ask(peer, read), ["error 1013", "close 1013"]);
        assert_eq!((rig.held().subscriptions, rig.held().channels), (0, 0));
    }
}

#[test]
fn history_gives_the_newest_messages_below_an_offset_up_to_the_limits() {
    let mut rig = Rig::with(|config| config.limits.page_messages = 3);
    rig.post("a", 5);
    let peer = rig.open("ann");
    for (fields, page) in [
        (json!({}), "history 3 4 5"),
        (json!({"limit": 9}), "history 3 4 5"),
        (json!({"before": 4, "limit": 2}), "history 2 3"),
        (json!({"before": 1}), "history"),
    ] {
        assert_eq!(rig.ask(peer, history("a", fields)), [page]);
    }
    assert_eq!(rig.ask(peer, bye()), ["close 1000"]);
}

#[test]
fn a_message_published_while_a_subscribe_is_with_the_store_comes_once() {
    for mode in [Mode::Stalled, Mode::Late] {
        let mut rig = Rig::new();
        rig.post("a", 1);
        let (reader, writer) = (rig.open("ann"), rig.open_on(1, "bob"));
        rig.set_store(mode);
        rig.send(reader, subscribe("a", json!({"after": {"offset": 0}})));
        rig.send(writer, publish(1, "a"));
        rig.set_store(Mode::Well);
        assert_eq!(rig.heard(reader), ["subscribed at 0 of 1", "message 1", "message 2"]);
    }
}
