//! Everything that a connection has is still there after a takeover.

use moorline_core::api::{Call, ReadQuery};
use moorline_core::ws;

use crate::rig::*;

#[test]
fn a_takeover_at_any_byte_of_a_connection_goes_unnoticed() {
    let mut rig = Rig::new();
    let frame = |kind, payload: &[u8]| {
        let mut out = Vec::new();
        ws::write_frame(&mut out, kind, payload, Some([1, 2, 3, 4]));
        out
    };
    let hello = json!({"type": "hello", "token": rig.token("ann")}).to_string();
    let message = with(publish(1, "a"), json!({"data": "é€"})).to_string();
    // Two fragments that part within a character, and a ping between them.
    let (head, rest) = message.as_bytes().split_at(message.find('€').unwrap() + 1);
    let (mut first, mut second) = (frame(Kind::Text, head), frame(Kind::Text, rest));
    (first[0], second[0]) = (0x01, 0x80);
    let close = frame(Kind::Close, b"\x03\xe8goodbye");
    let hello = frame(Kind::Text, hello.as_bytes());

    let peer = rig.accept(0);
    for byte in [UPGRADE, &hello, &first, &frame(Kind::Ping, b"hello"), &second, &close].concat() {
        rig.take_over();
        rig.send_bytes(peer, &[byte]);
    }
    assert_eq!(rig.heard(peer), ["http 101", "welcome", "pong", "published 1 as 1", "close 1000"]);
    let page = rig.get(Call::read(&rig.config, "a", ReadQuery::default()).unwrap());
    assert_eq!(page["messages"][0]["data"], "é€");
    rig.take_over();
    rig.pass(6 * SECOND);
    assert_eq!(rig.held(), Inventory::default());
}

#[test]
fn publishes_with_the_store_and_those_parked_behind_them_are_each_answered_once() {
    let mut rig = Rig::with(|config| config.buffers.commit_size = 1);
    let peer = rig.open("ann");
    rig.set_store(Mode::Stalled);
    rig.send_all(peer, (1..=5).map(|seq| publish(seq, "a")));
    rig.shards[0].handle_pause(rig.now);
    rig.settle();
    assert!(!rig.shards[0].is_quiet());
    rig.set_store(Mode::Well);
    assert!(rig.shards[0].is_quiet() && rig.held().input_bytes > 0);
    rig.take_over();
    assert_eq!(rig.heard(peer), [1, 2, 3, 4, 5].map(|seq| format!("published {seq} as {seq}")));
}

#[test]
fn a_commit_that_has_failed_is_tried_again_during_the_pause() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig.set_store(Mode::Failing);
    rig.send(peer, publish(1, "a"));
    rig.set_store(Mode::Well);
    rig.shards[0].handle_pause(rig.now);
    rig.pass(49 * MILLI);
    assert!(!rig.shards[0].is_quiet());
    rig.pass(2 * MILLI);
    assert!(rig.shards[0].is_quiet());
    rig.take_over();
    assert_eq!(rig.heard(peer), ["published 1 as 1"]);
}

#[test]
fn a_message_that_many_readers_are_stuck_in_moves_once() {
    let mut rig = Rig::new();
    let peers: Vec<_> = (0..20).map(|_| rig.reader("a", json!({}))).collect();
    peers.iter().enumerate().for_each(|(n, &peer)| rig.allow(peer, 7 * n));
    rig.post_sized("a", 2, 500_000);
    assert!((500_000..520_000).contains(&rig.take_over()));
    assert!((500_000..520_000).contains(&rig.held().backlog_bytes));
    rig.post("a", 1);
    for peer in peers {
        rig.unblock(peer);
        assert_eq!(rig.heard(peer), messages(1..=3));
    }
}

#[test]
fn a_history_that_waits_for_room_is_still_answered() {
    let mut rig =
        Rig::with(|config| (config.buffers.output_size, config.buffers.cache_size) = (1, 1));
    rig.post_sized("a", 3, 100_000);
    let (hog, peer) = (rig.open("bob"), rig.open("ann"));
    rig.block(hog);
    rig.send(hog, history("a", json!({})));
    assert_eq!(rig.ask(peer, history("a", json!({"before": 3, "limit": 1}))), NOTHING);
    rig.take_over();
    rig.unblock(hog);
    assert_eq!([rig.heard(hog), rig.heard(peer)], [["history 1 2 3"], ["history 2"]]);
}

#[test]
fn a_cursor_keeps_its_window_and_its_redelivery_even_under_a_lower_limit() {
    let mut rig = Rig::with(|config| config.limits.unacknowledged = 3);
    let peer = rig.reader("a", json!({"cursor": "phone", "redeliver": true}));
    rig.post("a", 5);
    assert_eq!(rig.heard_in(peer, 2 * SECOND), messages(1..=3));
    rig.take_over_with(|config| config.limits.unacknowledged = 2);
    assert_eq!(rig.heard_in(peer, SECOND), ["message 1 again"]);
    assert_eq!(rig.ask(peer, ack("a", 2)), ["message 4", "acked 2"]);
}

#[test]
fn rights_stay_as_they_were_and_end_on_time() {
    let mut rig = Rig::new();
    let token =
        rig.token_with("ann", |it| (it.publish, it.exp) = (vec!["a".into()], Some(it.iat + 20)));
    let peer = rig.welcomed(0, json!({"token": token}));
    rig.pass(15 * SECOND);
    rig.take_over();
    rig.send_all(peer, [publish(1, "a"), publish(2, "b")]);
    assert_eq!(rig.heard_in(peer, 4 * SECOND), ["published 1 as 1", "error 403 publish"]);
    assert_eq!(rig.heard_in(peer, SECOND), ["error 4401", "close 4401"]);
}

#[test]
fn a_silent_client_and_a_stuck_one_get_no_more_time() {
    let mut rig = Rig::new();
    let (silent, stuck) = (rig.open("ann"), rig.reader("a", json!({})));
    rig[silent].is_mute = true;
    rig.block(stuck);
    rig.post("a", 1);
    rig.pass(80 * SECOND);
    rig.send(stuck, heartbeat());
    rig.take_over();
    assert_eq!(rig.heard_in(silent, 9 * SECOND), NOTHING);
    assert_eq!(rig.heard_in(silent, SECOND), ["close 4408"]);
    assert_eq!(rig[stuck].life.last().unwrap().code, Some(4408));
}

#[test]
fn what_happened_while_no_shard_listened_is_found_at_once() {
    let mut rig = Rig::new();
    rig.call(Call::grant("club", "cy", b"{}").unwrap());
    let token = rig.token_with("cy", |claims| claims.subscribe.clear());
    let member = rig.welcomed(0, json!({"token": token}));
    rig.ask(member, subscribe("club", json!({})));
    let (reader, fenced, revoked) = (rig.reader("club", json!({})), rig.open("di"), rig.open("ed"));

    rig.shards[0].handle_pause(rig.now);
    rig.link.loses_notices = true;
    rig.call(Call::withdraw("club", "cy").unwrap());
    rig.post("club", 1);
    rig.welcomed(1, rig.resuming(fenced));
    rig.revoke("ed");
    rig.take_over();
    assert_eq!(rig.heard(reader), messages(1..=1));
    assert_eq!(rig.heard(member), ["error 403 subscribe"]);
    assert_eq!(rig.heard(fenced), ["close 4409"]);
    assert_eq!(rig.heard(revoked), ["error 4403", "close 4403"]);
}

#[test]
fn nobody_leaves_a_room_or_goes_offline() {
    let mut rig = Rig::with_rooms(|_| {});
    let (ann, bob) = rig.ann_and_bob();
    rig.take_over();
    assert_eq!(rig.heard_in(bob, 60 * SECOND), NOTHING);
    assert_eq!(rig.heard(ann), ["presence"]);
    assert_eq!(rig.events("ann"), ["opened", "online"]);

    rig.shards[0].handle_pause(rig.now);
    rig.member(1, "cy");
    rig.take_over();
    assert_eq!(rig.heard_in(ann, MOMENT), ["presence ann bob cy"]);
    rig.hang_up(ann);
    assert_eq!(rig.heard_in(bob, 14 * SECOND), ["presence +cy", "presence -ann"]);
}

#[test]
fn a_lower_cap_closes_nobody_and_admits_nobody() {
    let mut rig = Rig::new();
    let peers = [(); 3].map(|()| rig.reader("a", json!({})));
    rig.take_over_with(|config| config.limits.connections = 2.try_into().ok());
    let token = rig.token("bob");
    let late = rig.hello(0, json!({"token": token}));
    assert_eq!(rig.heard(late), ["error 1013 hello", "close 1013"]);
    rig.post("a", 1);
    peers.into_iter().for_each(|peer| assert_eq!(rig.heard(peer), messages(1..=1)));
}

#[test]
fn a_paused_shard_does_nothing_and_then_carries_on() {
    let mut rig = Rig::new();
    let peer = rig.reader("a", json!({}));
    rig.shards[0].handle_pause(rig.now);
    rig.send(peer, publish(1, "a"));
    rig.post("a", 1);
    assert_eq!(rig.heard_in(peer, 3 * SECOND), NOTHING);
    rig.shards[0].handle_carry_on(rig.now);
    rig.settle();
    assert_eq!(rig.heard(peer), ["message 1", "published 1 as 2", "message 2"]);
}

#[test]
fn those_that_have_not_moved_get_1012_and_the_others_not_a_byte() {
    let mut rig = Rig::new();
    let (moved, left) = (rig.open("ann"), rig.open("bob"));
    rig.shards[0].handle_pause(rig.now);
    rig.settle();
    let id = rig[moved].id;
    rig.shards[0].handle_moved(rig.now, &[id]);
    rig.settle();
    assert!(rig.heard(moved).is_empty() && !rig[moved].is_finished);
    assert_eq!(rig.heard(left), ["error 1012", "close 1012"]);
}

#[test]
fn a_new_shard_that_stops_before_it_has_begun_says_nothing_to_anyone() {
    let mut rig = Rig::new();
    let peer = rig.reader("a", json!({}));
    rig.shards[0].handle_pause(rig.now);
    rig.settle();
    let parcel = rig.shards[0].pack(&[rig[peer].id]);
    let (now, new) = (rig.now, &mut rig.shards[1]);
    new.adopt(now, &parcel).unwrap();
    new.handle_shutdown(now);
    assert!(new.poll_transmit().is_none() && new.inventory().connections == 0);
}
