//! A shard's budgets for input and output: memory stays bounded, and honest peers still get through.

use moorline_core::gateway::{Cause, Stage};

use crate::rig::*;

const KIB: usize = 1024;
const SHED: [&str; 2] = ["error 1013", "close 1013"];

/// Input is free up to 512 KiB, beyond which there are two lanes.
fn tight_input() -> Rig {
    Rig::with(|config| {
        (config.limits.frame_size, config.limits.data_size) = (256 * KIB, 200 * KIB);
        config.buffers.input_size = 1024 * KIB;
    })
}

fn large(seq: u64) -> Value {
    with(publish(seq, "a"), json!({"data": "x".repeat(190 * KIB)}))
}

/// A new user who has sent half of a large message, with the other half.
fn half_sender(rig: &mut Rig, user: usize) -> (Peer, Vec<u8>) {
    let peer = rig.open(&user.to_string());
    // It cannot answer in the middle of a frame.
    rig[peer].is_mute = true;
    rig[peer].push(large(1));
    let rest = rig[peer].unread.split_off(100 * KIB);
    rig.settle();
    (peer, rest)
}

#[test]
fn many_large_messages_at_once_all_arrive_within_the_budget() {
    let mut rig = tight_input();
    let senders: Vec<_> = (0..60).map(|user| half_sender(&mut rig, user)).collect();
    senders.iter().for_each(|(peer, rest)| rig[*peer].unread.extend(rest));
    while rig.turn() {
        assert!(rig.held().input_bytes <= (1024 + 60 * 8) * KIB);
    }
    assert!(senders.iter().all(|&(peer, _)| rig.heard(peer)[0].starts_with("published 1")));
    assert_eq!((rig.held().input_bytes, rig.shards[0].counters().shed), (0, 0));
}

#[test]
fn half_sent_messages_keep_out_no_small_message_and_no_large_one_for_long() {
    let mut rig = tight_input();
    let stuck: Vec<_> = (0..200).map(|user| half_sender(&mut rig, user).0).collect();
    assert!(rig.held().input_bytes <= (1024 + 200 * 8) * KIB);
    let peer = rig.open("ann");
    assert_eq!(rig.ask(peer, publish(1, "a")), ["published 1 as 1"]);
    assert_eq!(rig.ask(peer, large(2)), NOTHING);
    rig.pass(2 * SECOND);
    assert_eq!(rig.heard(peer), ["published 2 as 2"]);
    assert_eq!(rig.heard(stuck[0]), SHED);
    // Having finished one, it no longer waits behind those who never have.
    assert_eq!(rig.ask(peer, large(3)), ["published 3 as 3"]);

    rig.pass(90 * SECOND);
    assert_eq!(rig.held().input_bytes, 0);
    stuck[1..].iter().for_each(|&peer| assert_eq!(rig.heard(peer), SHED));
}

#[test]
fn a_middling_message_never_waits_behind_the_largest() {
    let mut rig = tight_input();
    (0..200).for_each(|user| _ = half_sender(&mut rig, user));
    for (size, answers) in [(7 * KIB, 1), (9 * KIB, 0)] {
        let peer = rig.open(&format!("sender of {size}"));
        let message = with(publish(1, "a"), json!({"data": "x".repeat(size)}));
        assert_eq!(rig.ask(peer, message).len(), answers, "{size}");
    }
}

#[test]
fn those_who_come_back_to_stop_again_do_not_pass_a_newcomer() {
    let mut rig = tight_input();
    let stuck: Vec<_> = (0..200).map(|user| half_sender(&mut rig, user).0).collect();
    rig.pass(2 * SECOND);
    let closed: Vec<_> = (0..200).filter(|&user| rig.heard(stuck[user]) == SHED).collect();
    assert!(closed.len() >= 2);
    let peer = rig.open("ann");
    assert_eq!(rig.ask(peer, large(1)), NOTHING);
    closed.into_iter().for_each(|user| _ = half_sender(&mut rig, user));
    rig.pass(2 * SECOND);
    assert_eq!(rig.heard(peer), ["published 1 as 1"]);
}

#[test]
fn a_slow_sender_is_closed_only_while_others_wait_and_only_below_64_kbit() {
    for (others, step, survives) in [(0, 100, true), (20, 8 * KIB, true), (20, 7 * KIB, false)] {
        let mut rig = tight_input();
        let (peer, rest) = half_sender(&mut rig, 0);
        rig.send_bytes(peer, &rest);
        rig[peer].push(large(2));
        let rest = rig[peer].unread.split_off(20 * KIB);
        rig.settle();
        (1..=others * 10).for_each(|user| _ = half_sender(&mut rig, user));
        let mut pieces = rest.chunks(step);
        for piece in pieces.by_ref().take(10) {
            rig.pass(SECOND - MILLI);
            rig.send_bytes(peer, piece);
            rig.pass(MILLI);
        }
        rig.send_bytes(peer, &pieces.collect::<Vec<_>>().concat());
        let heard = rig.heard(peer);
        assert_eq!(heard[1..], *if survives { &["published 2 as 2"][..] } else { &SHED }, "{step}");
    }
}

#[test]
fn of_the_handshakes_that_fill_their_budget_the_largest_are_turned_away() {
    let mut rig = tight_input();
    let honest = rig.accept(0);
    rig.send_bytes(honest, &UPGRADE[..50]);
    let padded = [b"GET /ws HTTP/1.1\r\nX: ", &[b'x'; 30 * KIB][..]].concat();
    for _ in 0..50 {
        let peer = rig.accept(0);
        rig.send_bytes(peer, &padded);
        assert!(rig.held().input_bytes <= 256 * KIB);
    }
    assert_eq!(rig.shards[0].counters().shed, 42);
    rig.send_bytes(honest, &UPGRADE[50..]);
    assert_eq!(rig.heard(honest), ["http 101"]);
}

/// The cache keeps only its last insert, and readers may keep 256 KiB more.
fn tight_output() -> Rig {
    Rig::with(|config| {
        (config.limits.frame_size, config.limits.data_size) = (256 * KIB, 200 * KIB);
        (config.buffers.cache_size, config.buffers.output_size) = (1, 256 * KIB);
    })
}

/// Readers that take nothing, each of a channel of its own that then gets one message.
fn stalled_readers(rig: &mut Rig, count: usize, size: usize) -> Vec<Peer> {
    let stall = |channel: usize| {
        let peer = rig.reader(&channel.to_string(), json!({}));
        rig.block(peer);
        rig.post_sized(&channel.to_string(), 1, size);
        peer
    };
    (0..count).map(stall).collect()
}

fn was_dropped(rig: &Rig, peer: Peer) -> bool {
    rig[peer].life.last().is_some_and(|it| (it.to, it.cause) == (Stage::Closed, Cause::Overload))
}

#[test]
fn the_reader_of_a_page_that_is_larger_than_every_budget_is_not_dropped() {
    let mut rig = Rig::with(|config| {
        (config.limits.frame_size, config.limits.data_size) = (32 * KIB, 16 * KIB);
        (config.buffers.cache_size, config.buffers.output_size) = (1, 1);
    });
    rig.post_sized("a", 20, 15 * KIB);
    let peer = rig.open("ann");
    rig.block(peer);
    assert_eq!(rig.ask(peer, json!({"type": "history", "channel": "a"})), NOTHING);
    assert!(!was_dropped(&rig, peer) && rig.held().output_bytes > 300 * KIB);
}

#[test]
fn readers_that_are_stuck_in_one_message_count_once() {
    let mut rig = tight_output();
    let peers = [(); 50].map(|()| rig.reader("a", json!({})));
    peers.into_iter().for_each(|peer| rig.block(peer));
    (0..3).for_each(|_| _ = rig.post_sized("a", 1, 190 * KIB));
    rig.pass(60 * SECOND);
    assert!((190 * KIB..191 * KIB).contains(&rig.held().backlog_bytes));
    peers.into_iter().for_each(|peer| rig.unblock(peer));
    assert!(peers.into_iter().all(|peer| rig.heard(peer) == messages(1..=3)));
}

#[test]
fn slow_readers_of_large_messages_take_turns_and_none_is_dropped() {
    let mut rig = tight_output();
    let peers = stalled_readers(&mut rig, 12, 100 * KIB);
    for _ in 0..60 {
        assert!(rig.held().backlog_bytes <= 460 * KIB);
        rig.pass(5 * SECOND);
        peers.iter().for_each(|&peer| rig.allow(peer, 20 * KIB));
    }
    assert!(peers.iter().all(|&peer| rig.heard(peer) == ["message 1"]));
    assert!(rig.shards[0].counters().deferred >= 8 && rig.held().backlog_bytes == 0);
}

#[test]
fn stalled_readers_hold_up_no_small_message_and_are_dropped_once_a_large_one_waits() {
    for asks_history in [false, true] {
        let mut rig = tight_output();
        let stalled = stalled_readers(&mut rig, 3, 100 * KIB);
        let peer = rig.reader("a", json!({}));
        rig.post("a", 500);
        assert_eq!(rig.heard(peer), messages(1..=500));
        rig.pass(5 * SECOND);
        let channel = if asks_history { "b" } else { "a" };
        rig.post_sized(channel, 1, 100 * KIB);
        rig.send_all(peer, asks_history.then(|| history("b", json!({}))));
        rig.pass(5 * SECOND - MILLI);
        assert_eq!(rig.heard(peer), NOTHING);
        rig.pass(MILLI);
        assert_eq!(rig.heard(peer), [if asks_history { "history 1" } else { "message 501" }]);
        let dropped: Vec<_> = stalled.iter().map(|&peer| was_dropped(&rig, peer)).collect();
        assert_eq!(dropped, [true, false, false]);
    }
}

#[test]
fn over_the_budget_a_stalled_reader_of_small_messages_holds_little_and_stays() {
    let mut rig = tight_output();
    let peers: Vec<_> =
        (0..100).map(|channel| rig.reader(&channel.to_string(), json!({}))).collect();
    for (channel, &peer) in peers.iter().enumerate() {
        rig.block(peer);
        rig.post_sized(&channel.to_string(), 100, KIB);
    }
    rig.pass(60 * SECOND);
    assert!(rig.held().backlog_bytes <= 400 * KIB && rig.held().output_bytes <= 900 * KIB);
    peers.iter().for_each(|&peer| rig.unblock(peer));
    assert!(peers.iter().all(|&peer| rig.heard(peer) == messages(1..=100)));
}

#[test]
fn messages_that_never_wait_still_meet_a_ceiling() {
    let mut rig = tight_output();
    let peers = stalled_readers(&mut rig, 100, 60 * KIB);
    assert!(rig.held().backlog_bytes <= 1100 * KIB);
    assert!(was_dropped(&rig, peers[0]) && !was_dropped(&rig, peers[99]));
}

#[test]
fn answers_that_are_not_taken_count_too() {
    let mut rig = tight_output();
    for user in 0..30 {
        let peer = rig.open(&user.to_string());
        rig.block(peer);
        (0..3000).for_each(|_| rig[peer].push_frame(Kind::Ping, &[0; 125]));
        rig.settle();
        assert!(rig.held().output_bytes <= 1200 * KIB);
    }
}
