//! Sending the oldest unacknowledged message again.

use crate::rig::*;

/// A reader who has been sent two messages, and has asked for redelivery.
fn reader(rig: &mut Rig) -> Peer {
    rig.post("a", 2);
    rig.reader("a", json!({"cursor": "c", "redeliver": true}))
}

/// What comes in 3 s, and nothing of it sooner.
fn after_three_seconds(rig: &mut Rig, peer: Peer) -> Vec<String> {
    rig.pass(3 * SECOND - MILLI);
    assert_eq!(rig.heard(peer), NOTHING);
    rig.pass(MILLI);
    rig.heard(peer)
}

#[test]
fn the_oldest_comes_again_every_three_seconds_three_times_and_an_ack_starts_afresh() {
    let mut rig = Rig::new();
    let peer = reader(&mut rig);
    for offset in [1, 2] {
        for _ in 0..3 {
            assert_eq!(after_three_seconds(&mut rig, peer), [format!("message {offset} again")]);
        }
        rig.pass(10 * SECOND);
        assert_eq!(rig.ask(peer, ack("a", offset)), [format!("acked {offset}")]);
    }
    assert_eq!((rig.shards[0].counters().redelivered, rig.held().timers), (6, 1));
}

#[test]
fn it_is_the_same_message_but_for_its_mark() {
    let mut rig = Rig::new();
    let peer = rig.reader("a", json!({"cursor": "c", "redeliver": true}));
    rig.post("a", 1);
    rig.pass(3 * SECOND);
    let frames = rig.frames(peer);
    assert_eq!(frames[1..], [with(frames[0].clone(), json!({"redelivered": true}))]);
}

#[test]
fn nothing_comes_again_unless_that_was_asked_for() {
    let mut rig = Rig::new();
    rig.post("a", 2);
    let peer = rig.reader("a", json!({"cursor": "c"}));
    rig.pass(10 * SECOND);
    assert_eq!(rig.heard(peer), NOTHING);
}

#[test]
fn neither_a_newer_message_nor_an_ack_of_nothing_puts_it_off() {
    let mut rig = Rig::new();
    let peer = reader(&mut rig);
    rig.pass(2 * SECOND);
    rig.post("a", 1);
    assert_eq!(rig.ask(peer, ack("a", 0)), ["message 3", "acked 0"]);
    rig.pass(SECOND);
    assert_eq!(rig.heard(peer), ["message 1 again"]);
}

#[test]
fn an_ack_gives_the_next_message_its_own_three_seconds() {
    let mut rig = Rig::new();
    let peer = reader(&mut rig);
    rig.pass(2 * SECOND);
    rig.ask(peer, ack("a", 1));
    assert_eq!(after_three_seconds(&mut rig, peer), ["message 2 again"]);
}

#[test]
fn ending_the_subscription_ends_its_timer() {
    let mut rig = Rig::new();
    let peer = reader(&mut rig);
    assert_eq!(rig.held().timers, 2);
    rig.ask(peer, unsubscribe("a"));
    assert_eq!(rig.held().timers, 1);
    assert_eq!(after_three_seconds(&mut rig, peer), NOTHING);
}

#[test]
fn a_blocked_reader_is_owed_one_copy_and_none_once_it_has_acknowledged() {
    for (acked, owed) in [(0, &["message 1 again"][..]), (1, &[])] {
        let mut rig = Rig::new();
        let peer = reader(&mut rig);
        rig.block(peer);
        rig.send(peer, heartbeat());
        rig.pass(10 * SECOND);
        rig.send(peer, ack("a", acked));
        rig.unblock(peer);
        assert_eq!(rig.heard(peer)[2..], *owed);
    }
}

#[test]
fn a_message_that_has_left_the_cache_is_read_again() {
    let mut rig = Rig::with(|config| config.buffers.cache_age = SECOND);
    let peer = reader(&mut rig);
    rig.ask(peer, ack("a", 1));
    assert_eq!(after_three_seconds(&mut rig, peer), ["message 2 again"]);
    assert_eq!(rig.shards[0].counters().fetches, 2);
}

#[test]
fn a_message_that_retention_has_removed_is_given_up_and_delivery_goes_on() {
    let mut rig = Rig::with(|config| {
        config.buffers.cache_age = SECOND;
        rule(config, json!({"max_messages": 2}));
    });
    let peer = reader(&mut rig);
    rig.post("a", 1);
    assert_eq!(rig.heard(peer), ["message 3"]);
    assert_eq!(after_three_seconds(&mut rig, peer), NOTHING);
    rig.post("a", 1);
    assert_eq!(rig.heard(peer), ["message 4"]);
}

#[test]
fn one_that_falls_due_during_a_read_of_newer_messages_is_still_sent() {
    let mut rig = Rig::with(|config| config.limits.unacknowledged = 2);
    let peer = reader(&mut rig);
    rig.link.loses_notices = true;
    rig.post("a", 1);
    rig.link.loses_notices = false;
    rig.post("a", 1);
    rig.set_store(Mode::Stalled);
    rig.send(peer, ack("a", 1));
    rig.pass(3 * SECOND);
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(peer), ["acked 1", "message 2 again", "message 3"]);
}
