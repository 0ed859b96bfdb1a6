//! Opening, refreshing and ending a session.

use crate::rig::*;

#[test]
fn a_token_opens_one_session_on_any_shard() {
    let mut rig = Rig::new();
    let hello = json!({"token": rig.token_for("ann", 600)});
    let first = rig.welcomed(0, hello.clone());
    let told = ["resumed", "last_seq", "expires_in_ms"].map(|key| rig[first].welcome[key].clone());
    assert_eq!(told, [json!(false), json!(0), json!(600_000)]);
    let second = rig.hello(1, hello);
    assert_eq!(rig.heard(second), ["error 4401 hello", "close 4401"]);
    assert_eq!(rig.shards.each_ref().map(|shard| shard.counters().opened), [1, 0]);
}

#[test]
fn a_missing_or_forged_token_is_refused_without_asking_the_store() {
    let mut rig = Rig::new();
    for hello in [json!({}), json!({"token": rig.token("ann") + "A"})] {
        let peer = rig.hello(0, hello);
        assert_eq!(rig.heard(peer), ["error 4401 hello", "close 4401"]);
    }
    assert!(rig.link.asked.is_empty());
}

#[test]
fn what_is_sent_behind_a_hello_is_served_after_the_welcome() {
    let mut rig = Rig::new();
    let (peer, token) = (rig.upgrade(0), rig.token("ann"));
    rig.send_all(peer, [json!({"type": "hello", "token": token}), publish(1, "a")]);
    assert_eq!(rig.heard(peer), ["welcome", "published 1 as 1"]);
}

#[test]
fn a_hello_that_the_store_fails_closes_with_1013_and_can_be_tried_again() {
    let mut rig = Rig::new();
    let hello = json!({"token": rig.token("ann")});
    rig.set_store(Mode::Failing);
    let peer = rig.hello(0, hello.clone());
    assert_eq!(rig.heard(peer), ["error 1013 hello", "close 1013"]);
    rig.set_store(Mode::Well);
    rig.welcomed(0, hello);
}

#[test]
fn a_peer_that_leaves_before_its_welcome_leaves_nothing_behind() {
    let mut rig = Rig::new();
    let token = rig.token("ann");
    rig.set_store(Mode::Late);
    let peer = rig.hello(0, json!({"token": token}));
    rig.hang_up(peer);
    rig.set_store(Mode::Well);
    assert_eq!(rig.held(), Inventory::default());
}

#[test]
fn a_connection_closes_with_4401_at_the_moment_its_rights_end() {
    let mut rig = Rig::new();
    let token = rig.token_for("ann", 2);
    let peer = rig.welcomed(0, json!({"token": token}));
    rig.pass(2 * SECOND - MILLI);
    assert_eq!(rig.heard(peer), NOTHING);
    rig.pass(MILLI);
    assert_eq!(rig.heard(peer), ["error 4401", "close 4401"]);
}

#[test]
fn a_refresh_moves_the_end_of_the_rights_either_way() {
    for seconds in [3, 20] {
        let mut rig = Rig::new();
        let (first, second) = (rig.token_for("ann", 10), rig.token_for("ann", seconds));
        let peer = rig.welcomed(0, json!({"token": first}));
        rig.send(peer, refresh(&second));
        let refreshed = json!({"type": "refreshed", "expires_in_ms": seconds * 1000});
        assert_eq!(rig.frames(peer), [refreshed]);
        rig.pass(seconds as u32 * SECOND - MILLI);
        assert_eq!(rig.heard(peer), NOTHING);
        rig.pass(MILLI);
        assert_eq!(rig.heard(peer), ["error 4401", "close 4401"]);
    }
}

#[test]
fn a_refused_refresh_leaves_the_rights_as_they_were() {
    let mut rig = Rig::new();
    let (spent, foreign) = (rig.token("ann"), rig.token("bob"));
    let peer = rig.welcomed(0, json!({"token": spent}));
    for refused in [refresh(&spent), refresh(&foreign), refresh("x"), json!({"type": "refresh"})] {
        assert_eq!(rig.ask(peer, refused), ["error 401 refresh"]);
    }
    assert_eq!(rig.ask(peer, publish(1, "a")), ["published 1 as 1"]);
    rig.welcomed(0, json!({"token": foreign}));
}

#[test]
fn a_refresh_ends_only_the_subscriptions_that_it_no_longer_allows() {
    let mut rig = Rig::new();
    let peer = rig.reader("kept", json!({}));
    rig.ask(peer, subscribe("lost", json!({})));
    let token = rig.token_with("ann", |claims| claims.subscribe = vec!["kept".into()]);
    rig.send(peer, refresh(&token));
    let error = &rig.frames(peer)[1];
    assert_eq!([&error["op"], &error["channel"]], ["subscribe", "lost"]);
    assert_eq!(error["code"], 403);
    rig.post("lost", 2);
    rig.post("kept", 1);
    assert_eq!(rig.heard(peer), ["message 1"]);
}

#[test]
fn a_publish_behind_a_refresh_is_judged_by_the_new_rights() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    let token = rig.token_with("ann", |claims| claims.publish.clear());
    rig.send_all(peer, [refresh(&token), publish(1, "a")]);
    assert_eq!(rig.heard(peer), ["refreshed", "error 403 publish"]);
}

#[test]
fn bye_waits_for_what_came_before_it_and_ends_the_session() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig.send_all(peer, [publish(1, "a"), history("b", json!({})), bye(), publish(2, "a")]);
    assert_eq!(rig.heard(peer), ["history", "published 1 as 1", "close 1000"]);
    let late = rig.hello(0, rig.resuming(peer));
    assert_eq!(rig.heard(late), ["close 4410"]);
    assert_eq!(rig.post("a", 1)[0]["offset"], 2);
}

#[test]
fn a_revocation_closes_every_session_of_the_user_and_no_other() {
    let mut rig = Rig::new();
    let anns = [0, 0, 1].map(|shard| rig.open_on(shard, "ann"));
    let (gone, bob) = (rig.open("ann"), rig.open("bob"));
    rig.hang_up(gone);
    rig.revoke("ann");
    for ann in anns {
        assert_eq!(rig.heard(ann), ["error 4403", "close 4403"]);
    }
    let late = rig.hello(0, rig.resuming(gone));
    assert_eq!(rig.heard(late), ["error 4403 hello", "close 4403"]);
    assert_eq!(rig.ask(bob, publish(1, "a")), ["published 1 as 1"]);
    assert_eq!(rig.held().users, 1);
}

#[test]
fn a_step_of_the_wall_clock_neither_ends_rights_early_nor_prolongs_them() {
    const WEEK: i64 = 7 * 24 * 60 * 60 * 1000;
    for step in [WEEK, -WEEK] {
        let mut rig = Rig::new();
        let token = rig.token_for("ann", 20);
        let first = rig.welcomed(0, json!({"token": token}));
        rig.now.wall.0 = rig.now.wall.0.checked_add_signed(step).unwrap();
        rig.pass(10 * SECOND);
        assert_eq!(rig.heard(first), NOTHING);
        let second = rig.welcomed(1, rig.resuming(first));
        assert_eq!(rig[second].welcome["expires_in_ms"], 10_000);
        rig.pass(10 * SECOND);
        assert_eq!(rig.heard(second), ["error 4401", "close 4401"]);
    }
}
