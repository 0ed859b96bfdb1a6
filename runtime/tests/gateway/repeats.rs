//! Publishes that come twice: by `seq`, by key and by content.

use crate::rig::*;

fn keyed(seq: u64, channel: &str, data: &str) -> Value {
    with(publish(seq, channel), json!({"data": data, "headers": {"Idempotency-Key": "k"}}))
}

#[test]
fn each_seq_keeps_its_outcome_across_a_resume() {
    let mut rig = Rig::new();
    let first = rig.open("ann");
    let sent = [publish(1, "a"), publish(2, "user:bob"), publish(4, "a"), publish(3, "a")];
    rig.send_all(first, sent.clone());
    let (repeat, refused) = ("error 409 publish", "error 403 publish");
    assert_eq!(
        rig.heard(first),
        ["published 1 as 1", refused, "error 412 publish", "published 3 as 2"]
    );
    let second = rig.welcomed(1, rig.resuming(first));
    rig.send_all(second, sent);
    assert_eq!(rig.heard(second), [repeat, refused, "published 4 as 3", repeat]);
    let counters = rig.shards[1].counters();
    assert_eq!((counters.stored, counters.duplicates, counters.refused), (1, 2, 1));
}

#[test]
fn a_seq_as_old_as_a_forgotten_refusal_has_an_unknown_outcome() {
    let mut rig = Rig::with(|config| config.limits.refusals = 1);
    let first = rig.open("ann");
    let sent = [publish(1, "a"), publish(2, "$no"), publish(3, "a"), publish(4, "$no")];
    rig.send_all(first, sent.clone());
    let second = rig.welcomed(0, rig.resuming(first));
    rig.send_all(second, sent);
    assert_eq!(rig.heard(second), [410, 410, 409, 403].map(|code| format!("error {code} publish")));
}

#[test]
fn a_key_holds_across_sessions_for_one_user_and_channel() {
    let mut rig = Rig::new();
    let [first, second, bob] = ["ann", "ann", "bob"].map(|user| rig.open(user));
    assert_eq!(rig.ask(first, keyed(1, "a", "x")), ["published 1 as 1"]);
    assert_eq!(rig.ask(second, keyed(1, "a", "x")), ["published 1 as 1 before"]);
    assert_eq!(rig.ask(second, keyed(2, "a", "y")), ["error 422 publish"]);
    assert_eq!(rig.ask(second, keyed(3, "b", "y")), ["published 3 as 1"]);
    assert_eq!(rig.ask(bob, keyed(1, "a", "x")), ["published 1 as 2"]);
}

#[test]
fn one_key_from_two_shards_in_one_commit_is_stored_and_delivered_once() {
    let mut rig = Rig::new();
    let reader = rig.reader("a", json!({}));
    let [first, second] = [0, 1].map(|shard| rig.open_on(shard, "bob"));
    rig[first].push(keyed(1, "a", "x"));
    assert_eq!(rig.ask(second, keyed(1, "a", "x")), ["published 1 as 1 before"]);
    assert_eq!(rig.heard(first), ["published 1 as 1"]);
    let authors: Vec<_> = rig.frames(reader).iter().map(|frame| frame["from"].clone()).collect();
    assert_eq!(authors, ["bob"]);
}

#[test]
fn identical_data_is_a_repeat_only_within_a_window_that_the_channel_asks_for() {
    let mut rig = Rig::with(|config| rule(config, json!({"pattern": "a", "dedup_content": "5s"})));
    let peer = rig.open("ann");
    rig.send_all(peer, [publish(1, "b"), publish(2, "b"), publish(3, "a")]);
    assert_eq!(rig.heard(peer), ["published 1 as 1", "published 2 as 2", "published 3 as 1"]);
    rig.pass(5 * SECOND - MILLI);
    assert_eq!(rig.ask(peer, publish(4, "a")), ["published 4 as 1 before"]);
    rig.pass(MILLI);
    assert_eq!(rig.ask(peer, publish(5, "a")), ["published 5 as 2"]);
}
