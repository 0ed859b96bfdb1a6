//! Quotas hold across crashes and failed commits, and the right session makes way.

use moorline_core::config::{Config, Quotas};
use moorline_core::refusal::Refusal;

use crate::rig::*;

const OVER: Outcome = Outcome::Refused(Refusal::OverQuota);

fn rig(adjust: impl FnOnce(&mut Quotas)) -> Rig {
    let mut config = Config::default();
    adjust(&mut config.quotas);
    Rig::with(config)
}

/// Whether `data` of so many bytes is stored, or else is over the quota.
fn fits(rig: &mut Rig, (hold, seq): (Hold, u64), bytes: usize) -> bool {
    match rig.append(Some((hold, seq)), &[("c", &"x".repeat(bytes - 2), None)])[0] {
        Outcome::Stored(_) => true,
        OVER => false,
        other => panic!("{other:?}"),
    }
}

/// A session of Ann's, opened a second after whatever came before.
fn later(rig: &mut Rig) -> Hold {
    rig.pass(SECOND);
    rig.session("ann")
}

fn leave(rig: &mut Rig, hold: Hold) {
    rig.pass(SECOND);
    rig.ask(Request::Attend(rig.holder, vec![hold]));
}

fn enrols(rig: &mut Rig, hold: Hold, channel: &str) -> bool {
    let start = Start::Cursor(cursor());
    let read =
        Read { channel: channel.into(), start, member: None, limit: 0, bytes: 0, watch: false };
    match rig.ask(Request::Enrol(hold, cursor(), read)) {
        Reply::Page(_) => true,
        Reply::TooManyCursors => false,
        other => panic!("{other:?}"),
    }
}

#[test]
fn spending_outlives_a_crash_before_and_after_its_fold_and_ends_with_its_period() {
    for running in [SECOND / 10, 3 * SECOND] {
        let mut rig = rig(|quotas| (quotas.publish_size, quotas.publish_period) = (1000, HOUR));
        let (first, second) = (rig.session("ann"), later(&mut rig));
        assert!(fits(&mut rig, (first, 1), 600));
        rig.pass(running);
        rig = rig.crash(SECOND);
        assert!(!fits(&mut rig, (second, 1), 401) && fits(&mut rig, (second, 2), 400));
        rig.pass(HOUR - 5 * SECOND);
        assert!(!fits(&mut rig, (first, 2), 2));
        rig.pass(5 * SECOND);
        assert!(!fits(&mut rig, (first, 2), 2), "a repeat gets the same refusal");
        assert!(fits(&mut rig, (first, 3), 1000) && !fits(&mut rig, (first, 4), 2));
    }
}

#[test]
fn a_tiny_message_counts_for_64_bytes() {
    let mut rig = rig(|quotas| quotas.publish_size = 128);
    let hold = rig.session("ann");
    assert_eq!([1, 2, 3].map(|seq| fits(&mut rig, (hold, seq), 2)), [true, true, false]);
}

#[test]
fn a_failed_commit_spends_nothing() {
    let mut rig = rig(|quotas| quotas.publish_size = 100);
    let hold = rig.session("ann");
    rig.allow_writes(false);
    assert!(matches!(rig.ask(rig.batch(Some((hold, 1)), &[("c", "", None)])), Reply::Failed));
    rig.allow_writes(true);
    assert!(fits(&mut rig, (hold, 1), 100));
}

#[test]
fn a_cursor_counts_until_its_channel_is_forgotten() {
    let mut rig = rig(|quotas| quotas.cursors = 2);
    let hold = rig.session("ann");
    assert!(enrols(&mut rig, hold, "a") && enrols(&mut rig, hold, "b"));
    for data in ["1", "2"] {
        let position = rig.publish("a", data);
        rig.ack(hold, "a", position);
    }
    rig = rig.crash(SECOND);
    assert!(enrols(&mut rig, hold, "a") && !enrols(&mut rig, hold, "c"));
    assert_eq!(rig.describe("a").cursors[0].offset, 2);
    assert!(rig.describe("c").cursors.is_empty());

    rig.pass(31 * DAY);
    let hold = rig.session("ann");
    assert_eq!(["c", "d", "e"].map(|channel| enrols(&mut rig, hold, channel)), [true, true, false]);
}

#[test]
fn the_longest_idle_session_makes_way_and_a_connected_one_only_if_none_is_idle() {
    let mut rig = rig(|quotas| quotas.sessions = 4);
    let (bob, [a, b, c, d]) = (rig.session("bob"), [(); 4].map(|()| later(&mut rig)));
    [d, b].into_iter().for_each(|hold| leave(&mut rig, hold));
    for next in [d, b, a, c] {
        assert!(rig.lives(next));
        later(&mut rig);
        assert!(!rig.lives(next));
    }
    assert!(rig.lives(bob));
}

#[test]
fn a_dead_shards_sessions_are_idle_from_when_it_was_last_heard() {
    let mut rig = rig(|quotas| quotas.sessions = 4);
    let [connected, early, late] = [(); 3].map(|()| later(&mut rig));
    leave(&mut rig, early);
    rig.holder = holder(2);
    let orphan = later(&mut rig);
    rig.holder = holder(1);
    leave(&mut rig, late);
    rig.pass(60 * SECOND);
    rig.ask(Request::Attend(rig.holder, Vec::new()));
    for next in [early, orphan, late] {
        later(&mut rig);
        assert!(!rig.lives(next) && rig.lives(connected));
    }
}

#[test]
fn an_adopted_session_counts_as_connected_while_its_new_shard_is_heard_from() {
    let mut rig = rig(|quotas| quotas.sessions = 2);
    let [adopted, orphan] = [(); 2].map(|()| later(&mut rig));
    let stale = Hold { generation: moorline_core::id::Generation(0), ..orphan };
    rig.pass(60 * SECOND);
    rig.holder = holder(2);
    let reply = rig.ask(Request::Adopt(rig.holder, vec![adopted, stale]));
    assert!(matches!(reply, Reply::Checked(verdicts) if verdicts == [None, Some(Ousted::Fenced)]));
    later(&mut rig);
    assert!(rig.lives(adopted) && !rig.lives(orphan));
}

#[test]
fn after_a_restart_a_session_whose_shard_is_not_back_goes_before_one_whose_shard_is() {
    let mut rig = rig(|quotas| quotas.sessions = 2);
    let connected = later(&mut rig);
    rig.holder = holder(2);
    let orphan = later(&mut rig);
    rig = rig.crash(SECOND);
    rig.ask(Request::Attend(holder(1), Vec::new()));
    later(&mut rig);
    assert!(rig.lives(connected) && !rig.lives(orphan));
}

#[test]
fn a_session_that_has_ended_or_expired_or_was_never_opened_is_not_counted() {
    let mut rig = rig(|quotas| quotas.sessions = 2);
    rig.session("ann");
    rig.pass(2 * DAY + SECOND);
    let (kept, ended) = (later(&mut rig), later(&mut rig));
    assert_eq!(rig.open(&rig.token("ann")), Err(TokenError::Used));
    rig.ask(Request::End(ended));
    later(&mut rig);
    assert!(rig.lives(kept));
}
