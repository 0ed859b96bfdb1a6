//! Finding out what lost notices would have said.

use crate::rig::*;

/// The slots that the audit takes together.
const SLICE: usize = 32;

#[test]
fn a_lost_revocation_is_found_in_a_second_and_spares_a_later_session() {
    let mut rig = Rig::new();
    rig.link.loses_notices = true;
    let old = [0, 1].map(|shard| rig.open_on(shard, "ann"));
    rig.revoke("ann");
    let token = rig.token_with("ann", |claims| claims.iat += 1);
    let new = rig.welcomed(0, json!({"token": token}));
    assert_eq!(rig.heard(old[0]), NOTHING);
    rig.pass(SECOND);
    assert_eq!(old.map(|peer| rig.heard(peer)), [["error 4403", "close 4403"]; 2]);
    assert_eq!(rig.heard(new), NOTHING);
}

#[test]
fn lost_fences_are_found_within_30_s_a_slice_at_a_time() {
    let mut rig = Rig::new();
    rig.link.loses_notices = true;
    let peers = [(); 30 * SLICE].map(|()| rig.open("ann"));
    peers.into_iter().for_each(|peer| _ = rig.welcomed(1, rig.resuming(peer)));
    for _ in 0..30 {
        rig.pass(SECOND);
        assert_eq!(peers.map(|peer| rig.heard(peer)).concat(), ["close 4409"; SLICE]);
    }
}

#[test]
fn lost_last_appends_are_found_within_30_s_a_slice_at_a_time() {
    let mut rig = Rig::new();
    rig.link.loses_notices = true;
    let peer = rig.open("ann");
    for channel in (0..30 * SLICE).map(|n| n.to_string()) {
        rig.ask(peer, subscribe(&channel, json!({})));
        rig.post(&channel, 1);
    }
    for _ in 0..30 {
        rig.pass(SECOND);
        assert_eq!(rig.heard(peer), ["message 1"; SLICE]);
    }
}

#[test]
fn a_lost_append_is_found_at_once_by_the_next_notice() {
    let mut rig = Rig::new();
    let peer = rig.reader("a", json!({}));
    for is_lost in [true, false] {
        rig.link.loses_notices = is_lost;
        rig.post("a", 2);
    }
    assert_eq!(rig.heard(peer), messages(1..=4));
}

#[test]
fn after_a_failure_everything_is_checked_as_soon_as_the_store_answers() {
    let mut rig = Rig::new();
    rig.link.loses_notices = true;
    let peer = rig.reader("a", json!({}));
    rig.post("a", 1);
    rig.set_store(Mode::Failing);
    rig.pass(3 * SECOND);
    rig.set_store(Mode::Well);
    rig.pass(2 * SECOND);
    assert_eq!(rig.heard(peer), ["message 1"]);
}
