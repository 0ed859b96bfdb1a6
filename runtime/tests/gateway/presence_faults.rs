//! Presence when notices are lost, the store fails or a shard dies.

use crate::rig::*;

fn rig() -> (Rig, Peer, Peer) {
    let mut rig = Rig::with_rooms(|_| {});
    let (ann, bob) = rig.ann_and_bob();
    (rig, ann, bob)
}

#[test]
fn a_dead_shards_members_are_gone_within_30_s_even_with_no_notice() {
    // At each point between two renewals of its lease.
    for before in 0..5 {
        let (mut rig, ann, _) = rig();
        rig.link.loses_notices = true;
        rig.pass(before * SECOND);
        rig.crash(1);
        assert_eq!(rig.heard_in(ann, 19 * SECOND), NOTHING);
        assert_eq!(rig.heard_in(ann, 8 * SECOND), ["presence -bob"]);
        assert_eq!(rig.events("bob"), ["opened", "online", "offline"]);
    }
}

#[test]
fn a_member_who_is_back_after_its_shard_died_or_stopped_was_never_gone() {
    for is_orderly in [false, true] {
        let (mut rig, ann, bob) = rig();
        rig.pass(3 * SECOND);
        if is_orderly {
            rig.shards[1].handle_shutdown(rig.now);
            rig.settle();
        }
        rig.crash(1);
        rig.pass(10 * SECOND);
        rig.come_back(1, bob);
        assert_eq!(rig.heard_in(ann, 60 * SECOND), NOTHING);
        assert_eq!(rig.events("bob"), ["opened", "online"]);
    }
}

#[test]
fn a_stopped_shards_members_have_only_their_grace() {
    let (mut rig, ann, _) = rig();
    rig.shards[1].handle_shutdown(rig.now);
    assert_eq!(rig.heard_in(ann, 13 * SECOND + MOMENT), ["presence -bob"]);
}

#[test]
fn a_lost_notice_is_made_up_for_within_a_second() {
    let (mut rig, ann, bob) = rig();
    rig.link.loses_notices = true;
    rig.send(bob, unsubscribe(ROOM));
    assert_eq!(rig.heard(ann), NOTHING);
    assert_eq!(rig.heard_in(ann, SECOND), ["presence -bob"]);

    // The next notice shows that one is missing, and is not laid over the wrong members.
    rig.member(1, "cy");
    rig.link.loses_notices = false;
    rig.member(1, "di");
    assert_eq!(rig.heard_in(ann, SECOND), ["presence +cy +di"]);
}

#[test]
fn a_store_that_is_away_for_longer_than_a_lease_makes_nobody_leave() {
    for mode in [Mode::Failing, Mode::Stalled] {
        let (mut rig, ann, bob) = rig();
        rig.set_store(mode);
        rig.pass(40 * SECOND);
        assert_eq!(rig.heard(ann), ["error 1013", "close 1013"]);
        rig.set_store(Mode::Well);
        rig.pass(8 * SECOND);
        let (ann, _) = (rig.come_back(1, ann), rig.come_back(0, bob));
        assert_eq!(rig.heard_in(ann, 60 * SECOND), NOTHING, "{mode:?}");
        assert_eq!(rig.events("bob"), ["opened", "online"]);
    }
}

#[test]
fn what_a_failing_store_missed_is_put_right_and_the_others_do_not_flicker() {
    let (mut rig, ann, bob) = rig();
    let (cy, di) = (rig.member(1, "cy"), rig.open_on(1, "di"));
    let head = rig.post(ROOM, 1).remove(0);
    rig.set_store(Mode::Failing);
    rig.send(di, subscribe(ROOM, json!({"after": head})));
    rig.send(bob, unsubscribe(ROOM));
    rig.hang_up(cy);

    rig.pass(2 * SECOND);
    rig.heard(ann);

    rig.set_store(Mode::Well);
    assert_eq!(rig.heard_in(ann, 2 * SECOND), ["presence +di"]);
    assert_eq!(rig.heard_in(ann, 13 * SECOND), ["presence -bob -cy"]);
    assert_eq!(rig.heard_in(ann, 60 * SECOND), NOTHING);
    assert_eq!(rig.events("bob"), ["opened", "online"]);
    assert_eq!(rig.shards.each_ref().map(|shard| shard.counters().lapses), [0, 1]);
}

#[test]
fn a_rollback_leaves_no_ghost_and_loses_no_member() {
    let (mut rig, ann, bob) = rig();
    let cy = rig.open_on(1, "cy");
    let backup = rig.link.back_up();
    rig.send(bob, unsubscribe(ROOM));
    rig.enter(cy, json!({}));
    rig.link.restore(&backup, rig.now);
    rig.pass(20 * SECOND);
    assert_eq!(rig.present(), ["ann", "cy"]);
    assert_eq!(rig.heard(ann).last().unwrap(), "presence -bob");
}

#[test]
fn a_shard_whose_lease_ran_out_enters_all_its_seats_again() {
    let mut rig = Rig::with_rooms(|_| {});
    let ann = rig.open_on(0, "ann");
    // More than are swept, or entered again, in one step.
    let crowd: Vec<_> = (0..3).map(|_| rig.open_on(0, "bob")).collect();
    for peer in crowd.into_iter().chain([ann]) {
        rig.send_all(peer, (0..300).map(|number| subscribe(&number.to_string(), json!({}))));
    }
    assert_eq!(rig.link.rows("seats"), 4 * 301);
    rig.freeze(40);
    assert_eq!(rig.link.rows("seats"), 0);
    rig.pass(2 * SECOND);
    assert_eq!(rig.link.rows("seats"), 4 * 301);
    assert_eq!(rig.events("ann"), ["opened", "online", "offline", "online"]);
}

#[test]
fn a_client_cannot_queue_changes_without_end_for_a_stalled_store() {
    let (mut rig, ann, _) = rig();
    rig.set_store(Mode::Stalled);
    rig.link.asked.clear();
    rig.send_all(ann, vec![unsubscribe(ROOM); 1000]);
    assert_eq!(rig.link.count(|it| matches!(it, Request::Seat(_))), 256);
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(ann).len(), 1000);
}
