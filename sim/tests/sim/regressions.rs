//! Faults that the simulator has found, each as the few steps that show it. Each runs under many
//! seeds, since most need one order of events among several.

use moorline_sim::plan::{Burst, Fault, Keys, Setup, Start, Step, Way};
use moorline_sim::tally::{Situation, Tally};

use crate::{ROOM, fault, publish, reader, verify};

fn verify_all<const N: usize>(
    seeds: u64,
    setup: &Setup,
    steps: impl Fn(u64) -> [(u64, Step); N],
) -> Tally {
    let mut total = Tally::default();
    (0..seeds).for_each(|seed| total.absorb(&verify(seed, setup, steps(seed))));
    total
}

/// The owner's resume was judged, then its twin published, then the resume took effect. The
/// owner's unanswered publish got the 409 of the twin's.
#[test]
fn a_resume_that_races_a_twins_first_publish_confirms_nothing_falsely() {
    let setup = Setup { clients: 1, shards: 2, commit: 40, ..Setup::default() };
    let tally = verify_all(150, &setup, |seed| {
        [
            fault(1000, Fault::Cut(0, Way::Up, 10)),
            publish(1000, 0, 1),
            fault(950 + seed % 100, Fault::Twin(0)),
        ]
    });
    assert!(tally.count(Situation::SessionUnknown) > 0);
}

/// The twin's publish was tried again and stored, while the retiring of the old resume token had
/// failed and was not.
#[test]
fn a_twins_publish_does_not_outlive_the_failed_retiring_of_the_old_token() {
    let setup = Setup { clients: 1, latency: (10, 10), commit: 0, ..Setup::default() };
    let tally = verify_all(40, &setup, |seed| {
        [
            fault(1000, Fault::Cut(0, Way::Up, 10)),
            publish(1000, 0, 1),
            fault(1001, Fault::Freeze(0, 2000)),
            fault(1100, Fault::Twin(0)),
            fault(1150 + seed, Fault::FailCommits(20)),
            (4000, Step::Wait),
        ]
    });
    assert!(tally.count(Situation::RepeatedSeq) == 0 && tally.count(Situation::SessionUnknown) > 0);
}

/// An ack names an offset, and after a reset that offset is another message's.
#[test]
fn an_ack_that_crosses_a_reset_does_not_move_the_cursor_in_the_new_log() {
    let tally = verify_all(5, &Setup::default(), |_| {
        [
            (0, Step::Subscribe(0, ROOM, Start::Cursor(false))),
            (500, Step::Backup),
            fault(900, Fault::Stall(0, Way::Up, 4000)),
            publish(1000, 1, 3),
            fault(1500, Fault::SlowReader(0, 6000)),
            fault(2000, Fault::RollBack),
            (2500, Step::Post(Burst::plain(ROOM, 5))),
            fault(6000, Fault::CrashClient(0, 100)),
        ]
    });
    assert!(tally.count(Situation::ResetGap) > 0);
}

/// The old ack was refused as beyond what was sent, and the client took that for the answer to its
/// first ack in the new log.
#[test]
fn an_ack_from_before_a_reset_gets_no_answer_that_a_later_one_could_be_taken_for() {
    let tally = verify_all(5, &Setup::default(), |_| {
        [
            (0, Step::Subscribe(0, ROOM, Start::Cursor(false))),
            (500, Step::Backup),
            fault(900, Fault::Stall(0, Way::Up, 4000)),
            publish(1000, 1, 5),
            fault(2000, Fault::RollBack),
            (2500, Step::Post(Burst::plain(ROOM, 2))),
            (6000, Step::Wait),
        ]
    });
    assert_eq!((tally.count(Situation::ResetGap), tally.deliveries), (5, 5 * 7));
}

/// The checker took this for a reorder. Order is promised within a session, and in the first one
/// the message was refused.
#[test]
fn a_keyed_publish_whose_refusal_is_lost_with_its_session_is_stored_in_the_next() {
    let keyed = |at| (at, Step::Publish(0, Burst { keys: Keys::Fresh, ..Burst::plain(ROOM, 1) }));
    let tally = verify_all(5, &Setup::default(), |_| {
        [
            reader(1),
            fault(900, Fault::Stall(0, Way::Down, 900)),
            fault(900, Fault::Full(400)),
            keyed(1000),
            keyed(1500),
            fault(1700, Fault::Cut(0, Way::Down, 1)),
            fault(1700, Fault::Freeze(0, 2000)),
            fault(2000, Fault::Twin(0)),
            (6000, Step::Wait),
        ]
    });
    // The third message is the twin's.
    assert_eq!((tally.count(Situation::StorageFull), tally.deliveries), (0, 5 * 3));
}
