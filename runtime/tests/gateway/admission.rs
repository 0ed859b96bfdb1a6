//! The connection cap, the bounds on handshakes and claims, and the store's breaker.

use std::sync::Arc;
use std::time::Duration;

use moorline_core::api::Call;
use moorline_core::breaker::Health;
use moorline_core::gateway::{Capacity, Cause, Gateway, Stage};

use crate::rig::*;

const REFUSED: [&str; 2] = ["error 1013 hello", "close 1013"];

fn say_hello(rig: &mut Rig, shard: usize) -> Peer {
    let token = rig.token("ann");
    rig.hello(shard, json!({"token": token}))
}

fn retry_after(rig: &mut Rig, peer: Peer) -> u64 {
    rig.frames(peer)[0]["retry_after_ms"].as_u64().unwrap()
}

fn share(rig: &mut Rig, open_files: usize) {
    let capacity = Arc::new(Capacity::new(&rig.config, 2, open_files).unwrap());
    let [one, two] = std::mem::replace(&mut rig.shards, Rig::new().shards);
    rig.shards = [one, two].map(|shard: Gateway| shard.sharing(capacity.clone()));
}

#[test]
fn the_cap_holds_over_all_shards_spends_no_token_and_frees_a_seat_at_each_close() {
    let mut rig = Rig::with(|config| config.limits.connections = 3.try_into().ok());
    share(&mut rig, 1024);
    let seated = [0, 0, 1].map(|shard| rig.open_on(shard, "ann"));
    let token = json!({"token": rig.token("bob")});
    for shard in [0, 1] {
        let peer = rig.hello(shard, token.clone());
        let frames = rig.frames(peer);
        assert_eq!(frames[0]["msg"], "the gateway is at its limit of 3 connections");
        assert!(frames[0]["retry_after_ms"].as_u64() >= Some(1000) && frames[1]["code"] == 1013);
    }
    rig.hang_up(seated[0]);
    let refused = rig.hello(1, json!({"token": "no token"}));
    assert_eq!(rig.heard(refused), ["error 4401 hello", "close 4401"]);
    rig.welcomed(1, token);
}

#[test]
fn handshakes_over_the_bound_get_503_until_a_slow_one_can_make_way() {
    let mut rig = Rig::with(|config| config.buffers.handshakes = 3);
    let member = rig.open("ann");
    let slow = [rig.accept(0), rig.upgrade(0), rig.upgrade(0)];
    rig.pass(2 * SECOND - MILLI);
    for _ in 0..5 {
        let late = rig.accept(0);
        rig.settle();

        assert!(rig.held().guests == 4 && rig.heard(late) == ["http 503"]);
        rig.hang_up(late);
    }
    rig.pass(MILLI);
    rig.open("bob");
    let ends = slow.map(|peer| rig[peer].life.last().map(|it| (it.to, it.cause)).unwrap());
    assert_eq!(ends[0], (Stage::Closed, Cause::Overload));
    assert_eq!(ends[1..], [(Stage::Active, Cause::Upgraded); 2]);
    assert_eq!(rig.ask(member, heartbeat()), ["heartbeat_ack"]);
}

#[test]
fn a_refused_guest_that_does_not_hang_up_leaves_no_place_to_the_next() {
    let mut rig = Rig::with(|config| config.buffers.handshakes = 3);
    let young = [(); 3].map(|()| rig.accept(0));
    for _ in 0..20 {
        let late = rig.accept(0);
        rig.settle();
        assert_eq!(rig.heard(late), ["http 503"]);
        assert_eq!(rig.held().guests, 4);
    }
    rig.hang_up(young[0]);
    rig.open("ann");
}

#[test]
fn those_who_do_not_hang_up_when_refused_use_up_no_descriptors() {
    let mut rig = Rig::new();
    share(&mut rig, 200);
    let seats = Capacity::new(&rig.config, 2, 200).unwrap().connections();
    (0..seats).for_each(|_| _ = rig.open("ann"));
    for _ in 0..100 {
        let peer = say_hello(&mut rig, 0);
        assert_eq!(rig.heard(peer), REFUSED);
        assert!(rig.held().connections <= seats + 8);
    }
}

#[test]
fn claims_over_the_bound_wait_their_turn_even_behind_those_that_come_to_nothing() {
    let mut rig = Rig::with(|config| config.buffers.claims = 2);
    rig.set_store(Mode::Stalled);
    let first = [(); 2].map(|()| say_hello(&mut rig, 0));
    let (gone, bad) = (say_hello(&mut rig, 0), rig.hello(0, json!({"token": "no token"})));
    let last = [(); 3].map(|()| say_hello(&mut rig, 0));
    rig.send(last[2], publish(1, "a"));
    rig.hang_up(gone);
    assert_eq!(rig.link.asked.len(), 2);
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(bad), ["error 4401 hello", "close 4401"]);
    assert_eq!(rig.heard(last[2]), ["welcome", "published 1 as 1"]);
    assert_eq!([first[0], first[1], last[0], last[1]].map(|it| rig.heard(it)), [["welcome"]; 4]);
    assert_eq!(rig.link.count(|request| matches!(request, Request::Open { .. })), 5);
}

#[test]
fn hellos_that_would_wait_over_two_seconds_are_sent_away_to_return_at_the_stores_pace() {
    let mut rig = Rig::with(|config| config.buffers.claims = 1);
    rig.set_store(Mode::Stalled);
    let peers = [(); 50].map(|()| say_hello(&mut rig, 0));
    rig.pass(SECOND);
    // The store answers ten times in the second that is measured.
    for _ in 0..10 {
        rig.link.mode = Mode::Well;
        rig.turn();
        rig.set_store(Mode::Stalled);
        rig.pass(SECOND / 10);
    }
    let late = say_hello(&mut rig, 0);
    rig.set_store(Mode::Well);
    assert!(peers[..31].iter().all(|&peer| rig.heard(peer) == ["welcome"]));
    let waits = peers[31..].iter().chain([&late]).map(|&peer| retry_after(&mut rig, peer));
    assert_eq!(waits.collect::<Vec<_>>(), (11..=30).map(|n| n * 100).collect::<Vec<_>>());
}

#[test]
fn a_stop_spreads_the_return_of_its_clients() {
    let mut rig = Rig::new();
    let peers = [(); 100].map(|()| rig.open("ann"));
    rig.shards[0].handle_shutdown(rig.now);
    rig.settle();
    let waits = peers.map(|peer| retry_after(&mut rig, peer));
    assert!(waits.is_sorted() && (waits[0], waits[99]) == (0, 20), "{waits:?}");
}

/// Whether a new `hello` and a call of the HTTP API are refused without troubling the store.
fn refuses_new_work(rig: &mut Rig) -> bool {
    let (asked, peer) = (rig.link.asked.len(), say_hello(rig, 0));
    rig.call(Call::describe("a").unwrap());
    rig.heard(peer) == REFUSED
        && rig.answers.pop().is_some_and(|answer| answer.status == 503)
        && rig.link.asked.len() == asked
}

#[test]
fn a_store_that_hangs_or_fails_gets_no_new_work_then_none_at_all_and_is_taken_back() {
    for (mode, patience) in [(Mode::Stalled, 6), (Mode::Failing, 3)] {
        let mut rig = Rig::new();
        let peer = rig.reader("a", json!({}));
        rig.set_store(mode);
        rig.pass(patience * SECOND - MILLI);
        assert!(rig.shards[0].is_ready());
        rig.pass(MILLI);
        assert!(!rig.shards[0].is_ready() && refuses_new_work(&mut rig));
        assert_eq!(rig.ask(peer, heartbeat()), ["heartbeat_ack"]);
        rig.pass(SECOND);
        assert_eq!(rig.heard(peer), ["error 1013", "close 1013"]);
        assert_eq!((rig.held().store, rig.held().subscriptions), (Health::HardBroken, 0));
        rig.pass(60 * SECOND);
        assert!(refuses_new_work(&mut rig));
        rig.set_store(Mode::Well);
        rig.pass(SECOND);
        rig.welcomed(0, rig.resuming(peer));
    }
}

#[test]
fn only_a_call_that_went_to_the_store_has_an_unknown_outcome() {
    let mut rig = Rig::new();
    rig.set_store(Mode::Failing);
    for words in ["outcome unknown", "nothing was done"] {
        rig.revoke("ann");
        let answer = rig.answers.pop().unwrap();
        assert!(answer.status == 503 && str::from_utf8(&answer.body).unwrap().contains(words));
        rig.pass(3 * SECOND);
    }
}

#[test]
fn no_shard_is_ready_while_the_breaker_of_any_is_open() {
    use Health::{HardBroken, Healthy, SoftBroken};
    let mut rig = Rig::new();
    // The second shard probes half a second after the first.
    rig.pass(SECOND / 2);
    rig.crash(1);
    share(&mut rig, 1024);
    for (mode, millis, healths) in [
        (Mode::Failing, 2000, [Healthy, Healthy]),
        (Mode::Failing, 500, [SoftBroken, Healthy]),
        (Mode::Failing, 1500, [HardBroken, HardBroken]),
        (Mode::Well, 500, [Healthy, HardBroken]),
        (Mode::Well, 500, [Healthy, Healthy]),
    ] {
        rig.set_store(mode);
        rig.pass(millis * MILLI);
        assert_eq!(rig.shards.each_ref().map(Gateway::store_health), healths);
        assert_eq!(rig.shards.each_ref().map(Gateway::is_ready), [healths == [Healthy; 2]; 2]);
    }
}

#[test]
fn a_store_that_is_only_slow_keeps_its_connections() {
    for (delay, health) in [(1500, Health::Healthy), (1501, Health::SoftBroken)] {
        let mut rig = Rig::new();
        let peer = rig.open("ann");
        for seq in 1..=10 {
            // Each probe is sent at a whole second.
            rig.pass(SECOND - MILLI * (rig.elapsed().subsec_millis() + 1));
            rig.set_store(Mode::Stalled);
            rig.send(peer, publish(seq, "a"));
            rig.pass(Duration::from_millis(delay + 1));
            rig.set_store(Mode::Well);
            assert_eq!(rig.heard(peer), [format!("published {seq} as {seq}")]);
        }
        assert_eq!(rig.held().store, health);
    }
}

#[test]
fn a_store_that_reads_and_cannot_write_stays_broken_until_it_can() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig.link.refuse_writes(true);
    rig.send(peer, publish(1, "a"));
    rig.pass(4 * SECOND);
    for _ in 0..20 {
        assert_eq!(rig.held().store, Health::HardBroken);
        rig.pass(SECOND);
    }
    rig.link.refuse_writes(false);
    rig.pass(SECOND);
    let probes = |rig: &Rig| rig.link.count(|request| matches!(request, Request::Probe));
    let (sent, is_ready) = (probes(&rig), rig.shards[0].is_ready());
    rig.pass(5 * SECOND);
    assert!(is_ready && probes(&rig) == sent);
}
