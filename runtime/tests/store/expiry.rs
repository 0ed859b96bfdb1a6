//! Everything is kept for its default time, and no longer.

use std::time::Duration;

use crate::rig::*;

/// Asserts that `is_kept` holds until a second before `life` is over, and not then.
#[track_caller]
fn assert_life(rig: &mut Rig, life: Duration, mut is_kept: impl FnMut(&mut Rig) -> bool) {
    rig.pass(life - SECOND);
    assert!(is_kept(rig), "it went early");
    rig.pass(SECOND);
    assert!(!is_kept(rig), "it stayed");
}

#[test]
fn messages_last_a_day_and_a_week_in_an_inbox() {
    for (channel, life) in [("c", DAY), ("user:ann", 7 * DAY)] {
        let mut rig = Rig::new();
        let old = rig.publish(channel, "old");
        rig.pass(SECOND);
        rig.publish(channel, "new");
        assert_life(&mut rig, life - SECOND, |rig| rig.kept(channel).len() == 2);
        assert_eq!(rig.kept(channel), ["new"]);
        let gap = rig.read(channel, Start::After(Position::START), 1, 1).gap();
        assert_eq!(gap.unwrap().position, old);
    }
}

#[test]
fn keys_last_two_days() {
    let mut rig = Rig::new();
    let repeat = Outcome::Duplicate(inside!(rig.publish_keyed("c", "k"), Outcome::Stored));
    assert_life(&mut rig, 2 * DAY, |rig| rig.publish_keyed("c", "k") == repeat);
}

#[test]
fn sessions_last_a_day_beyond_their_rights() {
    let mut rig = Rig::new();
    let hold = rig.session("ann");
    assert_life(&mut rig, 2 * DAY, |rig| rig.lives(hold));
}

#[test]
fn spent_tokens_are_known_for_a_day_beyond_their_window_and_then_still_refused() {
    let mut rig = Rig::new();
    let token = rig.token("ann");
    rig.open(&token).unwrap();
    assert_life(&mut rig, DAY + 600 * SECOND, |rig| rig.open(&token) == Err(TokenError::Used));
    assert_eq!(rig.open(&token), Err(TokenError::Forgotten));
}

#[test]
fn a_head_and_its_cursors_last_thirty_days() {
    let mut rig = Rig::new();
    let (hold, head) = (rig.session("ann"), rig.publish("c", "1"));
    rig.ack(hold, "c", head);
    assert_life(&mut rig, 30 * DAY, |rig| {
        let info = rig.describe("c");
        assert_eq!(info.cursors.len() as u64, info.head.offset);
        info.head == head
    });
    let next = rig.publish("c", "2");
    assert!(next.offset == 1 && next.id > head.id);
}

#[test]
fn time_stopped_counts() {
    let mut rig = Rig::new();
    rig.publish("c", "1");
    assert_life(&mut rig.crash(DAY - HOUR), HOUR, |rig| !rig.kept("c").is_empty());
}
