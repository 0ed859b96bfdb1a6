//! Each bound at its edge: load makes the gateway stop reading, and never becomes a refusal.

use crate::rig::*;

const MIB: usize = 1024 * 1024;

/// The first publish of a session of `ann`'s, which counts as exactly `weight` bytes.
fn weighing(weight: usize) -> Value {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig.set_store(Mode::Stalled);
    rig.send(peer, with(publish(1, "a"), json!({"data": ""})));
    with(publish(1, "a"), json!({"data": "x".repeat(weight - rig.held().commit_bytes)}))
}

#[test]
fn a_connection_with_over_a_mebibyte_unanswered_may_not_signal_and_any_other_may() {
    for (weight, goes_on) in [(MIB, true), (MIB + 1, false)] {
        let mut rig = Rig::new();
        let [heavy, light] = [(); 2].map(|()| rig.open("ann"));
        rig.set_store(Mode::Stalled);
        rig.send_all(heavy, [weighing(weight), signal("a")]);
        rig.send(light, signal("b"));
        assert_eq!((rig[heavy].is_read, rig[light].is_read), (goes_on, true));
        rig.set_store(Mode::Well);
        assert_eq!(rig.heard(heavy), ["published 1 as 1"]);
        assert!(rig[heavy].is_read);
    }
}

#[test]
fn publishers_wait_while_the_next_commit_is_full_and_go_on_in_the_order_that_they_came() {
    for (weight, goes_on) in [(999, true), (1000, false)] {
        let mut rig = Rig::with(|config| config.buffers.commit_size = 1000);
        let [second, first, filler, opener] = [(); 4].map(|()| rig.open("ann"));
        rig.set_store(Mode::Stalled);
        rig.send(opener, publish(1, "b"));
        rig.send(filler, weighing(weight));
        rig.send(first, publish(1, "a"));
        rig.send(second, publish(1, "a"));
        assert_eq!((rig[first].is_read, rig[second].is_read), (goes_on, false));
        rig.set_store(Mode::Well);
        assert_eq!(rig.heard(first), ["published 1 as 2"]);
        assert_eq!(rig.heard(second), ["published 1 as 3"]);
    }
}

#[test]
fn a_connection_has_at_most_256_requests_with_the_store() {
    for (count, goes_on) in [(256, true), (257, false)] {
        let mut rig = Rig::new();
        let peer = rig.open("ann");
        rig.set_store(Mode::Stalled);
        rig.send_all(peer, (0..count).map(|n| subscribe(&n.to_string(), json!({}))));
        assert_eq!((rig.link.reads(), rig[peer].is_read), (256, goes_on));
        rig.set_store(Mode::Well);
        assert_eq!(rig.heard(peer), vec!["subscribed at 0 of 0"; count]);
    }
}

#[test]
fn a_peer_that_takes_no_answers_is_not_read_beyond_four_writes_of_them() {
    let mut rig = Rig::with(|config| config.buffers.write_size = 100);
    let peer = rig.open("ann");
    rig.block(peer);
    for pings in 1..=9 {
        // With its header, each pong is one write.
        rig[peer].push_frame(Kind::Ping, &[0; 98]);
        rig.settle();
        assert_eq!((rig.held().output_bytes, rig[peer].is_read), (100 * pings.min(5), pings <= 5));
    }
    rig.unblock(peer);
    assert_eq!(rig.heard(peer), ["pong"; 9]);
}

#[test]
fn at_most_32_reads_for_readers_behind_are_with_the_store() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    let channels = || (0..33).map(|n| n.to_string());
    channels().for_each(|channel| _ = rig.post(&channel, 1));
    rig.set_store(Mode::Late);
    rig.send_all(peer, channels().map(|channel| subscribe(&channel, json!({"last": 1}))));
    rig.set_store(Mode::Stalled);
    assert_eq!((rig.held().fetches, rig.shards[0].counters().fetches), (33, 32));
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(peer)[33..], ["message 1"; 33]);
}

#[test]
fn at_most_32_pages_are_with_the_store_and_those_who_wait_for_one_share_it() {
    let mut rig = Rig::new();
    rig.post("a", 1);
    let peers = [(); 40].map(|()| rig.open("ann"));
    rig.set_store(Mode::Stalled);
    peers.into_iter().for_each(|peer| rig.send(peer, history("a", json!({}))));
    assert_eq!(rig.link.reads(), 32);
    rig.set_store(Mode::Well);
    assert_eq!(rig.link.reads(), 33);
    assert_eq!(peers.map(|peer| rig.heard(peer)), [["history 1"]; 40]);
}

#[test]
fn a_heartbeat_is_answered_while_the_store_keeps_a_refresh_waiting() {
    let mut rig = Rig::new();
    let (peer, token) = (rig.open("ann"), rig.token("ann"));
    rig.set_store(Mode::Stalled);
    rig.send_all(peer, [refresh(&token), heartbeat()]);
    assert_eq!(rig.heard(peer), ["heartbeat_ack"]);
}

#[test]
fn two_pages_of_one_connection_that_wait_for_room_in_turn_are_both_served() {
    let mut rig =
        Rig::with(|config| (config.buffers.cache_size, config.buffers.output_size) = (1, 1));
    let (stalled, asker) = (rig.reader("a", json!({})), rig.open("bob"));
    [stalled, asker].into_iter().for_each(|peer| rig.block(peer));
    // A reader of `b` has the message of `a` dropped from the cache.
    let _reader = rig.reader("b", json!({}));
    ["a", "b", "c"].into_iter().for_each(|channel| _ = rig.post_sized(channel, 1, 100_000));
    rig.send_all(asker, ["b", "c"].map(|channel| history(channel, json!({}))));
    rig.unblock(stalled);
    rig.unblock(asker);
    assert_eq!(rig.heard(asker), ["history 1", "history 1"]);
}
