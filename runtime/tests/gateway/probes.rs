//! Probes of clients that promise prompt answers, signs of life for those that probe, and zombies.

use std::time::Duration;

use moorline_core::gateway::{Cause, Deadline};
use moorline_core::heartbeat::Probing;

use crate::rig::*;

const MINUTE: Duration = Duration::from_secs(60);

fn open(rig: &mut Rig, fields: Value) -> Peer {
    let token = rig.token("ann");
    rig.welcomed(0, with(json!({"token": token}), fields))
}

/// A peer that has signalled twice a second for 5 s, and has just stopped.
fn talker(rig: &mut Rig, fields: Value) -> Peer {
    let peer = open(rig, fields);
    for _ in 0..10 {
        rig.pass(SECOND / 2);
        rig.send(peer, signal("a"));
    }
    peer
}

/// Mutes the peer. Gives the milliseconds until each heartbeat, and last until it is closed.
fn silence(rig: &mut Rig, peer: Peer) -> Vec<u128> {
    let (start, before) = (rig.elapsed(), rig[peer].heartbeats.len());
    rig[peer].is_mute = true;
    rig.pass(2 * MINUTE);
    assert_eq!(rig.heard(peer).last().unwrap(), "close 4408");
    let closed = rig[peer].life.iter().find(|it| it.code == Some(4408)).unwrap().spent;
    let times = rig[peer].heartbeats[before..].iter().chain([&closed]);
    times.map(|&at| (at - start).as_millis()).collect()
}

fn patience(rig: &mut Rig, peer: Peer) -> u128 {
    silence(rig, peer).pop().unwrap()
}

fn with_probing(probing: Probing) -> Rig {
    Rig::with(|config| config.timeouts.probing = probing)
}

#[test]
fn a_prompt_client_whose_steady_traffic_stops_is_closed_after_three_probes() {
    let mut rig = Rig::new();
    let peer = talker(&mut rig, json!({"prompt": true}));
    assert_eq!(rig[peer].heartbeats, [Duration::ZERO; 0], "nothing is probed while it flows");
    assert_eq!(silence(&mut rig, peer), [1050, 2250, 3450, 4650]);
    assert_eq!(rig[peer].life.last().unwrap().code, Some(4408));
    assert_eq!(rig.shards[0].counters().dead_links, 1);
}

#[test]
fn a_client_that_promised_nothing_has_its_90_s_in_every_mode() {
    for probing in [Probing::Adaptive, Probing::Fixed, Probing::Off] {
        for fields in [json!({}), json!({"prompt": false, "probes": true})] {
            let mut rig = with_probing(probing);
            let peer = talker(&mut rig, fields);
            assert_eq!(patience(&mut rig, peer), 90_000, "{probing:?}");
        }
    }
}

#[test]
fn so_has_a_prompt_client_that_is_idle_or_that_answered_once_it_had_stopped() {
    let mut rig = Rig::new();
    let peer = talker(&mut rig, json!({"prompt": true}));
    rig.pass(20 * SECOND);
    assert_eq!(rig[peer].heartbeats.len(), 2);
    rig.send(peer, heartbeat());
    assert_eq!(patience(&mut rig, peer), 90_000);
}

#[test]
fn fixed_heartbeats_come_every_5_s_and_close_only_a_prompt_client_early() {
    let times = |prompt| {
        let mut rig = with_probing(Probing::Fixed);
        let peer = open(&mut rig, json!({"prompt": prompt}));
        silence(&mut rig, peer)
    };
    assert_eq!(times(true), [5000, 10_000, 15_000, 23_000]);
    assert_eq!(times(false), Vec::from_iter((5000..=90_000).step_by(5000)));
}

#[test]
fn an_awaited_ack_is_probed_for_but_only_once_the_message_can_have_crossed_a_slow_link() {
    let patience = |size| {
        let mut rig = Rig::new();
        let peer = open(&mut rig, json!({"prompt": true}));
        rig.ask(peer, subscribe("a", json!({"cursor": "c"})));
        rig.post_sized("a", 1, size);
        patience(&mut rig, peer) / 1000
    };
    assert_eq!([1, 160_000, 1_000_000].map(patience), [4, 23, 90]);
}

#[test]
fn a_gateway_that_was_frozen_probes_once_more_before_it_judges() {
    let mut rig = Rig::new();
    let peer = talker(&mut rig, json!({"prompt": true}));
    rig[peer].is_mute = true;
    rig.pass(4 * SECOND);
    rig[peer].is_mute = false;
    rig.now = rig.now + 30 * SECOND;
    rig.pass(MINUTE);
    assert_eq!(rig.heard(peer), NOTHING);
}

#[test]
fn a_client_that_probes_hears_each_second_that_its_large_frame_is_arriving() {
    let heartbeats = |fields| {
        let mut rig = Rig::new();
        let peer = open(&mut rig, fields);
        rig[peer].is_mute = true;
        rig[peer].push(with(publish(1, "a"), json!({"data": "x".repeat(100_000)})));
        for piece in std::mem::take(&mut rig[peer].unread).chunks(1000) {
            rig.pass(100 * MILLI);
            rig.send_bytes(peer, piece);
        }
        assert_eq!(rig.heard(peer), ["published 1 as 1"]);
        rig[peer].heartbeats.len()
    };
    assert_eq!([json!({"probes": true, "prompt": true}), json!({})].map(heartbeats), [9, 0]);
}

#[test]
fn a_client_that_probes_hears_each_second_while_it_is_not_read() {
    let mut rig = Rig::new();
    let (peer, token) =
        (talker(&mut rig, json!({"probes": true, "prompt": true})), rig.token("ann"));
    rig.set_store(Mode::Stalled);
    rig.send_all(peer, [refresh(&token), publish(1, "a")]);
    let before = rig[peer].heartbeats.len();
    rig.pass(3 * SECOND);
    assert_eq!(rig[peer].heartbeats.len() - before, 3);
    rig.set_store(Mode::Well);
    rig.pass(MINUTE);
    assert_eq!(rig.heard(peer), ["refreshed", "published 1 as 1"]);
}

#[test]
fn a_crowd_that_connects_at_once_and_only_answers_gets_its_heartbeats_spread() {
    let mut rig = Rig::new();
    let peers: Vec<_> = (0..100 + 205).map(|n| rig.open(&format!("user-{n}"))).collect();
    rig.pass(2 * MINUTE);
    let mut by_second = [0; 121];
    for at in peers[100..].iter().flat_map(|&peer| &rig[peer].heartbeats) {
        by_second[at.as_secs() as usize] += 1;
    }
    // An eighteenth of them is 5,500 of 100,000.
    assert!(by_second[..30].iter().all(|&count| count <= 205 / 18), "{by_second:?}");
    assert!(peers.iter().all(|&peer| rig[peer].heartbeats[0] < 30 * SECOND));
}

/// Lets minutes pass in which the peer's socket pings every 20 s, as some libraries' do.
fn ping_for(rig: &mut Rig, peer: Peer, minutes: u32) {
    for _ in 0..minutes * 3 {
        rig[peer].push_frame(Kind::Ping, b"");
        rig.pass(20 * SECOND);
    }
}

#[test]
fn a_zombie_is_probed_at_5_minutes_marked_at_10_and_closed_at_15() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig[peer].is_mute = true;
    let mut after = |minutes| {
        ping_for(&mut rig, peer, minutes);
        let counters = rig.shards[0].counters();
        (
            rig[peer].heartbeats.len(),
            rig.held().zombies,
            counters.zombies_marked,
            counters.zombies_closed,
        )
    };
    let expected =
        [(0, 0, 0, 0), (1, 0, 0, 0), (1, 0, 0, 0), (2, 1, 1, 0), (2, 1, 1, 0), (2, 0, 1, 1)];
    assert_eq!([4, 1, 4, 1, 4, 1].map(&mut after), expected);
    let end = rig[peer].life.last().unwrap();
    assert_eq!((end.cause, end.spent), (Cause::Timeout(Deadline::Zombie), 15 * MINUTE));
    assert_eq!(rig.heard(peer).last().unwrap(), "close 4408");
}

#[test]
fn a_quiet_listener_that_answers_is_never_a_zombie_and_a_word_clears_the_mark() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    ping_for(&mut rig, peer, 60);
    assert_eq!((rig[peer].heartbeats.len(), rig.shards[0].counters().zombies_marked), (12, 0));
    rig[peer].is_mute = true;
    ping_for(&mut rig, peer, 14);
    assert_eq!(rig.held().zombies, 1);
    rig.send(peer, heartbeat());
    assert_eq!(rig.held().zombies, 0);
    ping_for(&mut rig, peer, 14);
    assert_eq!(rig.held().connections, 1);
}

#[test]
fn a_promise_that_is_neither_true_nor_false_is_named() {
    let mut rig = Rig::new();
    let token = rig.token("ann");
    let peer = rig.hello(0, json!({"token": token, "prompt": "yes"}));
    assert!(
        rig.frames(peer)[0]["msg"].as_str().unwrap().ends_with("`prompt` must be true or false")
    );
}
