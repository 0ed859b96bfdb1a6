//! Heartbeats and timeouts, at their default values.

use std::collections::BTreeSet;
use std::time::Duration;

use moorline_core::gateway::{Cause, Deadline, Stage};

use crate::rig::*;

#[test]
fn quiet_peers_get_heartbeats_within_30_s_not_before_25_and_not_all_together() {
    let mut rig = Rig::new();
    let peers = [(); 70].map(|()| rig.open("ann"));
    rig.pass(120 * SECOND);
    for peer in peers {
        let times = [&[Duration::ZERO], &rig[peer].heartbeats[..]].concat();
        assert_eq!(times.len(), 5);
        assert!(times.windows(2).all(|it| (26 * SECOND..30 * SECOND).contains(&(it[1] - it[0]))));
        assert_eq!(rig.heard(peer), NOTHING);
    }
    assert!(BTreeSet::from(peers.map(|peer| rig[peer].heartbeats[0])).len() >= 30);
}

#[test]
fn a_wake_up_writes_only_to_those_that_are_due() {
    let mut rig = Rig::new();
    let early = rig.open("ann");
    rig.pass(10 * SECOND);
    let late = [(); 20].map(|()| rig.open("ann"));
    let writes = |rig: &Rig| late.map(|peer| rig[peer].writes.len());
    let before = writes(&rig);
    rig.pass(20 * SECOND);
    assert_eq!((rig[early].heartbeats.len(), writes(&rig)), (1, before));
    assert_eq!(rig.shards[0].next_deadline() - rig.now.mono, SECOND, "the audit's tick");
    assert_eq!(rig.held().timers, 21);
}

#[test]
fn a_client_that_sends_its_own_heartbeat_every_25_s_is_sent_none() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    for _ in 0..5 {
        rig.pass(25 * SECOND);
        assert_eq!(rig.ask(peer, heartbeat()), ["heartbeat_ack"]);
    }
    assert_eq!(rig[peer].heartbeats, [Duration::ZERO; 0]);
}

#[test]
fn silence_closes_with_4408_at_90_s_after_the_last_byte() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig[peer].is_mute = true;
    rig.pass(89 * SECOND);
    rig.send_bytes(peer, &[0x81]);
    rig.pass(90 * SECOND - MILLI);
    assert_eq!((rig.heard(peer), rig[peer].heartbeats.len()), (vec![], 6));
    rig.pass(MILLI);
    assert_eq!(rig.heard(peer), ["close 4408"]);
}

#[test]
fn output_that_makes_no_progress_for_90_s_ends_a_talking_peer_with_nothing_more_written() {
    let mut rig = Rig::new();
    let peer = rig.reader("a", json!({}));
    rig.block(peer);
    rig.post("a", 1);
    for progress in [1, 0] {
        rig.pass(60 * SECOND);
        rig.send(peer, heartbeat());
        rig.allow(peer, progress);
    }
    let writes = rig[peer].writes.len();
    rig.pass(30 * SECOND - MILLI);
    assert_eq!(rig.held().connections, 1);
    rig.pass(MILLI);
    let end = *rig[peer].life.last().unwrap();
    assert_eq!((end.from, end.to), (Stage::Active, Stage::Closed));
    assert_eq!((end.cause, end.code), (Cause::Timeout(Deadline::Stall), Some(4408)));
    rig.unblock(peer);
    assert_eq!(rig[peer].writes.len(), writes);
}

#[test]
fn a_silent_peer_whose_output_waits_is_dropped_without_a_close_frame() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig.block(peer);
    rig.pass(90 * SECOND);
    let end = *rig[peer].life.last().unwrap();
    assert_eq!((end.from, end.to, end.spent), (Stage::Active, Stage::Closed, 90 * SECOND));
    assert_eq!((end.cause, end.code), (Cause::Timeout(Deadline::Silence), Some(4408)));
}

#[test]
fn while_the_gateway_is_not_reading_silence_does_not_count_and_heartbeats_go_on() {
    let mut rig = Rig::with(|config| {
        (config.timeouts.silence, config.timeouts.heartbeat) = (4 * SECOND, 3 * SECOND)
    });
    let (peer, token) = (rig.open("ann"), rig.token("ann"));
    rig[peer].is_mute = true;
    rig.set_store(Mode::Stalled);
    rig.send_all(peer, [refresh(&token), publish(1, "a")]);
    assert!(!rig[peer].is_read);
    rig.pass(5 * SECOND);
    let times = [&[Duration::ZERO], &rig[peer].heartbeats[..], &[rig.elapsed()]].concat();
    assert!(times.windows(2).all(|it| it[1] - it[0] <= 300 * MILLI), "{times:?}");

    rig.set_store(Mode::Well);
    rig.pass(4 * SECOND - MILLI);
    assert_eq!(rig.heard(peer), ["refreshed", "published 1 as 1"]);
    rig.pass(MILLI);
    assert_eq!(rig.heard(peer), ["close 4408"]);
}

#[test]
fn the_request_has_5_s_in_all_however_it_trickles() {
    let mut rig = Rig::new();
    let peer = rig.accept(0);
    for byte in UPGRADE[..5].chunks(1) {
        rig.pass(SECOND - MILLI);
        rig.send_bytes(peer, byte);
        assert_eq!(rig.heard(peer), NOTHING);
        rig.pass(MILLI);
    }
    assert_eq!(rig.heard(peer), ["http 408"]);
}

#[test]
fn the_hello_has_10_s_in_all_whatever_else_is_sent() {
    let mut rig = Rig::new();
    let peer = rig.upgrade(0);
    rig.pass(10 * SECOND - MILLI);
    rig[peer].push_frame(Kind::Ping, b"");
    rig.settle();
    assert_eq!(rig.heard(peer), ["pong"]);
    rig.pass(MILLI);
    assert_eq!(rig.heard(peer), ["close 4408"]);
}

#[test]
fn a_hello_that_the_store_leaves_waiting_closes_with_1013_at_its_deadline() {
    let mut rig = Rig::with(|config| config.timeouts.hello = 4 * SECOND);
    let token = rig.token("ann");
    rig.set_store(Mode::Stalled);
    let peer = rig.hello(0, json!({"token": token}));
    rig.pass(4 * SECOND - MILLI);
    assert_eq!(rig.heard(peer), NOTHING);
    rig.pass(MILLI);
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(peer), ["error 1013 hello", "close 1013"]);
}
