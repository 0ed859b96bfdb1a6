//! Resume tokens, attempts and fencing, with the races between them.

use crate::rig::*;

#[test]
fn a_resume_on_another_shard_goes_on_from_the_last_seq_and_fences_only_its_session() {
    let mut rig = Rig::new();
    let (other, old) = (rig.open("ann"), rig.open("ann"));
    rig.ask(old, publish(1, "a"));
    let new = rig.welcomed(1, rig.resuming(old));
    let (before, after) = (&rig[old].welcome, &rig[new].welcome);
    assert_eq!(before["session"], after["session"]);
    assert_ne!(before["resume"], after["resume"]);
    assert_eq!((&after["resumed"], &after["last_seq"]), (&json!(true), &json!(1)));
    assert_eq!(rig.heard(old), ["close 4409"]);
    assert_eq!(rig.heard(other), NOTHING);
    assert_eq!(rig.shards.each_ref().map(|shard| shard.counters().resumed), [0, 1]);
}

#[test]
fn nothing_has_any_effect_from_a_connection_that_does_not_know_it_is_fenced() {
    for nth in 0..5 {
        let mut rig = Rig::new();
        rig.post("a", 1);
        let (old, watcher) = (rig.reader("a", json!({"cursor": "c"})), rig.reader("a", json!({})));
        rig.link.loses_notices = true;
        let new = rig.welcomed(1, rig.resuming(old));
        rig.link.loses_notices = false;

        let token = rig.token("ann");
        let sent = [publish(1, "a"), ack("a", 1), signal("a"), refresh(&token), bye()];
        assert_eq!(rig.ask(old, sent[nth].clone()), ["close 4409"]);
        assert_eq!(rig.heard(watcher), NOTHING);
        assert_eq!(rig.cursors("a"), [0]);
        assert_eq!(rig.ask(new, refresh(&token)), ["refreshed"]);
    }
}

#[test]
fn a_used_resume_token_is_good_until_the_client_speaks() {
    let mut rig = Rig::new();
    let first = rig.open("ann");
    rig.welcomed(0, rig.resuming(first));
    let third = rig.welcomed(1, rig.resuming(first));
    rig.ask(third, heartbeat());
    let replay = rig.hello(0, rig.resuming(first));
    assert_eq!(rig.heard(replay), ["close 4410"]);
    assert_eq!(rig.ask(third, publish(1, "a")), ["published 1 as 1"]);
}

#[test]
fn a_resume_token_that_is_retired_between_the_read_and_the_claim_is_a_replay() {
    let mut rig = Rig::new();
    let first = rig.open("ann");
    let owner = rig.welcomed(0, rig.resuming(first));
    rig.set_store(Mode::Late);
    let replay = rig.hello(1, rig.resuming(first));
    rig.send(owner, heartbeat());
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(replay), ["close 4410"]);
    assert_eq!(rig.heard(owner), ["heartbeat_ack"]);
}

#[test]
fn a_stored_publish_retires_the_used_resume_token_even_if_the_confirmation_failed() {
    let mut rig = Rig::new();
    let first = rig.open("ann");
    let owner = rig.welcomed(0, rig.resuming(first));
    rig.set_store(Mode::Failing);
    rig.send(owner, publish(1, "a"));
    assert_eq!(rig.heard(owner), ["error 1013", "close 1013"]);
    rig.set_store(Mode::Well);
    rig.pass(SECOND);
    let replay = rig.hello(1, rig.resuming(first));
    assert_eq!(rig.heard(replay), ["close 4410"]);
    let again = rig.welcomed(1, rig.resuming(owner));
    assert_eq!(rig[again].welcome["last_seq"], 1);
}

#[test]
fn of_two_resumes_that_read_the_same_claim_the_second_must_try_again() {
    let mut rig = Rig::new();
    let first = rig.open("ann");
    rig.set_store(Mode::Late);
    let [winner, loser] = [0, 1].map(|shard| rig.hello(shard, rig.resuming(first)));
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(winner), ["welcome"]);
    assert_eq!(rig.heard(loser), ["error 1013 hello", "close 1013"]);
}

#[test]
fn a_revocation_between_the_read_and_the_claim_closes_with_4403() {
    let mut rig = Rig::new();
    let first = rig.open("ann");
    rig.set_store(Mode::Late);
    let second = rig.hello(0, rig.resuming(first));
    rig.revoke("ann");
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(second), ["error 4403 hello", "close 4403"]);
}

#[test]
fn a_resume_that_is_given_up_before_its_claim_fences_nobody() {
    let mut rig = Rig::new();
    let first = rig.open("ann");
    rig.set_store(Mode::Late);
    let second = rig.hello(0, rig.resuming(first));
    rig.hang_up(second);
    rig.set_store(Mode::Well);
    assert_eq!(rig.ask(first, publish(1, "a")), ["published 1 as 1"]);
}

#[test]
fn an_attempt_must_be_above_the_last_one_given() {
    let mut rig = Rig::new();
    let mut holder = rig.open("ann");
    let (good, late) = (&["welcome"][..], &["error 1013 hello", "close 1013"][..]);
    let tries = [(Some(3), good), (Some(3), late), (None, good), (Some(2), late), (Some(4), good)];
    for (attempt, answer) in tries {
        let peer = rig.hello(0, with(rig.resuming(holder), json!({"attempt": attempt})));
        assert_eq!(rig.heard(peer), answer, "{attempt:?}");
        assert_eq!(rig.heard(holder).is_empty(), answer == late);
        if answer == good {
            holder = peer;
        }
    }
}

#[test]
fn once_the_rights_have_ended_a_resume_needs_a_new_token_of_the_same_user() {
    let mut rig = Rig::new();
    let spent = rig.token_for("ann", 1);
    let first = rig.welcomed(0, json!({"token": spent}));
    rig.pass(SECOND);
    for token in [None, Some(spent), Some(rig.token("bob"))] {
        let peer = rig.hello(0, with(rig.resuming(first), json!({"token": token})));
        assert_eq!(rig.heard(peer), ["error 4401 hello", "close 4401"]);
    }
    let token = rig.token_for("ann", 60);
    let second = rig.welcomed(0, with(rig.resuming(first), json!({"token": token})));
    assert_eq!(rig[second].welcome["expires_in_ms"], 60_000);
}

#[test]
fn a_bad_resume_token_closes_with_4410_and_leaves_the_token_unspent() {
    let mut rig = Rig::new();
    let first = rig.open("ann");
    let good = rig[first].welcome["resume"].as_str().unwrap().to_owned();
    let token = rig.token("ann");
    for resume in ["nonsense".into(), "A".repeat(43), format!("{}{}", &good[..23], "A".repeat(20))]
    {
        let peer = rig.hello(0, json!({"resume": resume, "token": token}));
        assert_eq!(rig.heard(peer), ["close 4410"]);
    }
    assert_eq!(rig.heard(first), NOTHING);
    rig.welcomed(0, json!({"token": token}));
}

#[test]
fn a_resume_that_the_store_fails_closes_with_1013_and_keeps_its_token_good() {
    let mut rig = Rig::new();
    let first = rig.open("ann");
    rig.set_store(Mode::Failing);
    let unread = rig.hello(0, rig.resuming(first));
    rig.set_store(Mode::Late);
    let claimed = rig.hello(0, rig.resuming(first));
    rig.set_store(Mode::Unsure);
    for peer in [unread, claimed] {
        assert_eq!(rig.heard(peer), ["error 1013 hello", "close 1013"]);
    }
    rig.set_store(Mode::Well);
    rig.welcomed(0, rig.resuming(first));
}
