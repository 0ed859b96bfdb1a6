//! What a large or busy room costs.

use crate::rig::*;

/// Members who come in on the second shard with no time between them.
fn rush(rig: &mut Rig, users: impl IntoIterator<Item = u32>) -> Vec<Peer> {
    let enter = |number| {
        let peer = rig.open_on(1, &format!("u{number:02}"));
        rig.send(peer, subscribe(ROOM, json!({})));
        peer
    };
    users.into_iter().map(enter).collect()
}

#[test]
fn changes_close_together_are_one_frame_and_those_that_cancel_are_none() {
    let mut rig = Rig::with_rooms(|_| {});
    let ann = rig.member(0, "ann");
    let peers = rush(&mut rig, 0..4);
    rig.send(peers[2], bye());
    assert_eq!(rig.heard_in(ann, MOMENT), ["presence +u00", "presence +u01 +u03"]);
    rig.send_all(peers[0], [unsubscribe(ROOM), subscribe(ROOM, json!({}))]);
    assert_eq!(rig.heard_in(ann, SECOND), NOTHING);
}

#[test]
fn a_slow_reader_is_queued_nothing_and_gets_the_changes_or_else_the_members() {
    for (changes, caught_up) in
        [(3, &["presence +bob", "presence -bob"][..]), (42, &["presence ann bob"])]
    {
        let mut rig = Rig::with_rooms(|_| {});
        let (ann, bob) = rig.ann_and_bob();
        rig.block(ann);
        let mut held = Vec::new();
        for change in 0..changes {
            rig.send(
                bob,
                if change % 2 == 0 { unsubscribe(ROOM) } else { subscribe(ROOM, json!({})) },
            );
            rig.pass(MOMENT);
            held.push(rig.held().output_bytes);
        }
        assert!(held.iter().all(|&bytes| bytes == held[0]), "{held:?}");
        rig.unblock(ann);
        let heard = rig.heard(ann);
        assert_eq!(heard[0], "presence -bob");
        assert_eq!(heard[1..], *caught_up);
    }
}

#[test]
fn one_who_comes_back_with_the_version_is_not_sent_the_members_again() {
    let mut rig = Rig::with_rooms(|_| {});
    let (ann, bob) = (rig.member(0, "ann"), rig.open_on(1, "bob"));
    let held = json!({"presence": rig.enter(bob, json!({}))["version"]});
    let bob = rig.welcomed(0, rig.resuming(bob));
    let same = rig.enter(bob, held.clone());
    assert_eq!(
        [&same["members"], &same["joined"], &same["left"]],
        [&json!(null), &json!([]), &json!([])]
    );

    rig.send(ann, bye());
    let bob = rig.welcomed(1, rig.resuming(bob));
    assert_eq!(rig.enter(bob, held)["members"].as_array().unwrap().len(), 1);
    assert_eq!(rig.ask(bob, subscribe(ROOM, json!({"presence": true}))), ["error 400 subscribe"]);
}

#[test]
fn above_the_limit_there_are_only_counts_until_it_is_well_below_again() {
    let mut rig = Rig::with_rooms(|config| config.limits.presence_members = 10);
    let ann = rig.member(0, "ann");
    let mut peers = rush(&mut rig, 1..10);
    assert!(rig.heard_in(ann, SECOND).last().unwrap().ends_with("+u09"));
    peers.extend(rush(&mut rig, 10..11));
    assert_eq!(rig.heard_in(ann, SECOND), ["presence of 11"]);
    assert_eq!(rig.heard(peers[9]), ["subscribed at 0 of 0", "presence of 11"]);
    assert_eq!(rig.present().len(), 11);

    rig.send(peers[9], bye());
    assert_eq!(rig.heard_in(ann, 2 * SECOND), ["presence of 10"]);
    rig.send(peers[8], bye());
    assert_eq!(rig.heard_in(ann, 2 * SECOND), ["presence ann u01 u02 u03 u04 u05 u06 u07 u08"]);
}

#[test]
fn a_reconnect_storm_costs_a_small_frame_each_and_one_read_of_the_room() {
    let mut rig = Rig::with_rooms(|_| {});
    let peers = rush(&mut rig, 0..100);
    rig.pass(SECOND);
    let held = json!({"presence": rig.frames(peers[0]).pop().unwrap()["version"]});
    rig.crash(1);
    rig.link.asked.clear();
    for peer in peers {
        let peer = rig.welcomed(1, rig.resuming(peer));
        rig[peer].writes.clear();
        rig.send(peer, subscribe(ROOM, held.clone()));
        assert_eq!(rig.heard(peer), ["subscribed at 0 of 0", "presence"]);
        assert!(rig[peer].writes.iter().sum::<usize>() < 300);
    }
    rig.pass(MOMENT);
    assert_eq!(rig.shards[1].counters().presence, 100);
    assert_eq!(rig.link.count(|it| matches!(it, Request::Rooms(_))), 1);
}

#[test]
fn with_more_rooms_than_a_tick_checks_each_still_has_its_turn() {
    let mut rig = Rig::with_rooms(|config| config.limits.subscriptions = 1500);
    let (ann, bob) = (rig.open_on(0, "ann"), rig.open_on(1, "bob"));
    for peer in [ann, bob] {
        rig.send_all(peer, (0..1500).map(|number| subscribe(&number.to_string(), json!({}))));
    }
    rig.heard_in(ann, SECOND);
    rig.link.loses_notices = true;
    rig.send(bob, bye());
    assert_eq!([(); 2].map(|()| rig.heard_in(ann, SECOND).len()), [1000, 500]);
}
