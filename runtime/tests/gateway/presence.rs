//! Who is shown in a room, and when.

use crate::rig::*;

fn rig() -> (Rig, Peer, Peer) {
    let mut rig = Rig::with_rooms(|_| {});
    let (ann, bob) = rig.ann_and_bob();
    (rig, ann, bob)
}

#[test]
fn a_subscriber_gets_the_members_with_itself_and_then_the_changes() {
    let (mut rig, ann, bob) = rig();
    let cy = rig.open("cy");
    let mut first = rig.enter(cy, json!({}));
    let member = |peer: Peer, user| json!({"user": user, "session": rig[peer].welcome["session"]});
    let members = [member(ann, "ann"), member(bob, "bob"), member(cy, "cy")];
    let version = first["version"].take();
    let room = json!({"type": "presence", "channel": ROOM, "users": 3, "sessions": 3});
    assert_eq!(first, with(room.clone(), json!({"version": null, "members": members})));
    let change = with(room, json!({"version": version, "joined": [members[2]], "left": []}));
    assert_eq!([rig.frames(ann), rig.frames(bob)], [[change.clone()], [change]]);
}

#[test]
fn each_session_of_a_user_is_a_member_and_the_user_counts_once() {
    let (mut rig, ann, bob) = rig();
    let counts = |rig: &mut Rig| {
        rig.pass(MOMENT);
        let frame = rig.frames(ann).pop().unwrap();
        [frame["users"].clone(), frame["sessions"].clone()]
    };
    let tablet = rig.member(0, "bob");
    assert_eq!(counts(&mut rig), [2, 3]);
    rig.send(bob, bye());
    assert_eq!(counts(&mut rig), [2, 2]);
    rig.send(tablet, bye());
    assert_eq!(counts(&mut rig), [1, 1]);
}

#[test]
fn leaving_ending_and_losing_the_right_show_at_once() {
    let ways: [fn(&mut Rig, Peer); 7] = [
        |rig, bob| rig.send(bob, unsubscribe(ROOM)),
        |rig, bob| rig.send(bob, bye()),
        |rig, _| rig.revoke("bob"),
        |rig, bob| {
            let token = rig.token_with("bob", |claims| claims.subscribe.clear());
            rig.send(bob, refresh(&token));
        },
        |rig, bob| {
            rig.hang_up(bob);
            rig.revoke("bob");
        },
        |rig, bob| {
            let token = rig.token_with("bob", |claims| claims.subscribe.clear());
            rig.welcomed(0, with(rig.resuming(bob), json!({"token": token})));
        },
        |rig, bob| {
            let resumed = rig.welcomed(0, rig.resuming(bob));
            rig.send(resumed, unsubscribe(ROOM));
        },
    ];
    for (index, leave) in ways.into_iter().enumerate() {
        let (mut rig, ann, bob) = rig();
        leave(&mut rig, bob);
        assert_eq!(rig.heard_in(ann, MOMENT), ["presence -bob"], "way {index}");
        assert_eq!(rig.heard_in(ann, 60 * SECOND), NOTHING, "way {index}");
    }
}

#[test]
fn rights_that_run_out_show_at_once() {
    let (mut rig, ann, bob) = rig();
    let token = rig.token_for("bob", 5);
    rig.send(bob, refresh(&token));
    assert_eq!(rig.heard_in(ann, 4 * SECOND), NOTHING);
    assert_eq!(rig.heard_in(ann, SECOND + MOMENT), ["presence -bob"]);
}

#[test]
fn a_reconnect_within_the_grace_shows_nothing_on_either_shard() {
    let (mut rig, ann, mut bob) = rig();
    for shard in [0, 1, 1, 0] {
        rig.hang_up(bob);
        rig.pass(10 * SECOND);
        bob = rig.welcomed(shard, rig.resuming(bob));
        // The way to the client and back.
        rig.pass(SECOND);
        rig.enter(bob, json!({}));
    }
    assert_eq!(rig.heard_in(ann, 60 * SECOND), NOTHING);
    assert_eq!(rig.events("bob"), ["opened", "online"]);
}

#[test]
fn a_session_that_stays_away_leaves_soon_after_the_grace_and_can_come_back() {
    let (mut rig, ann, bob) = rig();
    rig.hang_up(bob);
    assert_eq!(rig.heard_in(ann, 12 * SECOND - MILLI), NOTHING);
    assert_eq!(rig.heard_in(ann, SECOND + MOMENT), ["presence -bob"]);
    rig.come_back(0, bob);
    assert_eq!(rig.heard(ann), ["presence +bob"]);
    assert_eq!(rig.events("bob"), ["opened", "online", "offline", "online"]);
}

#[test]
fn a_session_that_resumes_and_does_not_subscribe_leaves_however_often_it_resumes() {
    let (mut rig, ann, mut bob) = rig();
    for _ in 0..3 {
        bob = rig.welcomed(0, rig.resuming(bob));
        rig.pass(5 * SECOND);
    }
    assert_eq!(rig.heard(ann), ["presence -bob"]);
    assert_eq!(rig.events("bob"), ["opened", "online"]);
}

#[test]
fn a_fenced_connection_cannot_take_its_successors_seat_away() {
    let (mut rig, ann, bob) = rig();
    rig.link.loses_notices = true;
    rig.come_back(0, bob);
    rig.send(bob, unsubscribe(ROOM));
    rig.hang_up(bob);
    assert_eq!(rig.heard_in(ann, 60 * SECOND), NOTHING);
}

#[test]
fn replacing_a_subscription_shows_nothing_and_a_paused_one_gets_only_presence() {
    let (mut rig, ann, bob) = rig();
    rig.enter(bob, json!({"paused": true}));
    rig.post(ROOM, 1);
    assert_eq!(rig.heard_in(ann, 30 * SECOND), ["message 1"]);
    rig.send(ann, bye());
    assert_eq!(rig.heard_in(bob, MOMENT), ["presence -ann"]);
    let mut again = rig.ask(bob, subscribe(ROOM, json!({"after": {"offset": 0}})));
    again.sort();
    assert_eq!(again, ["message 1", "presence bob", "subscribed at 0 of 1"]);
}

#[test]
fn a_refused_subscriber_neither_sees_nor_is_seen() {
    let (mut rig, ann, _) = rig();
    let token = rig.token_with("eve", |claims| claims.subscribe.clear());
    let eve = rig.welcomed(0, json!({"token": token}));
    rig.send(eve, subscribe(ROOM, json!({})));
    assert_eq!(rig.heard_in(eve, SECOND), ["error 403 subscribe"]);
    assert_eq!(rig.heard(ann), NOTHING);
}

#[test]
fn the_most_specific_rule_decides() {
    let mut rig = Rig::with(|config| {
        let rules = json!([
            {"pattern": "a:*", "presence": true},
            {"pattern": "a:quiet", "presence": false},
            {"pattern": "a:brief", "retention": "1s"},
        ]);
        config.channels = serde_json::from_value(rules).unwrap();
    });
    let ann = rig.open("ann");
    for (channel, frames) in [("a:1", 2), ("a:quiet", 1), ("a:brief", 2), ("b", 1)] {
        assert_eq!(rig.ask(ann, subscribe(channel, json!({}))).len(), frames, "{channel}");
    }
}

#[test]
fn unconfigured_it_asks_nothing_of_the_store() {
    let mut rig = Rig::new();
    let ann = rig.reader(ROOM, json!({}));
    rig.send(ann, unsubscribe("other"));
    rig.pass(30 * SECOND);
    rig.hang_up(ann);
    rig.shards[0].handle_shutdown(rig.now);
    rig.settle();
    let is_ours =
        |it: &Request| matches!(it, Request::Seat(_) | Request::Retire(_) | Request::Rooms(_));
    assert_eq!((rig.link.count(is_ours), rig.event_data().len()), (0, 0));
}

#[test]
fn nothing_is_left_of_a_room_once_its_members_have_gone() {
    let (mut rig, ann, bob) = rig();
    rig.member(1, "cy");
    rig.crash(1);
    rig.send(ann, subscribe("other", json!({})));
    rig.hang_up(ann);
    assert_eq!(rig.held(), Inventory::default());
    rig.pass(30 * SECOND);
    assert_eq!(["seats", "rooms", "leases"].map(|table| rig.link.rows(table)), [0, 0, 1]);
    rig.come_back(0, bob);
    assert_eq!(rig.present(), ["bob"]);
}
