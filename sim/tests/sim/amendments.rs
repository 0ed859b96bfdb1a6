//! Withdrawals and erasures of which no shard is told.

use moorline_sim::bugs::Bug;
use moorline_sim::plan::{Burst, Channel, Fault, Setup, Start, Step, Terms};
use moorline_sim::tally::Situation;
use moorline_sim::{Driver, Plan, Promise};

use crate::{ROOM, fault, verify};

const VAULT: Channel = Channel::Vault;

/// What the script breaks if shards cannot tell one edition from another.
fn broken_without_editions(setup: Setup, steps: Vec<(u64, Step)>) -> Option<Promise> {
    let plan = Plan { seed: 1, setup: Setup { bug: Some(Bug::OneEdition), ..setup }, steps };
    moorline_sim::run(&plan, Driver::Queue).violation.map(|violation| violation.promise)
}

#[test]
fn a_member_gets_what_lies_between_its_first_offset_and_its_withdrawal() {
    let setup = Setup { clients: 1, shards: 2, lost_notices: 0.5, ..Setup::default() };
    let terms = Terms { subscribe: true, from: Some(2), ..Terms::NOTHING };
    let steps = vec![
        (0, Step::Post(Burst::plain(VAULT, 3))),
        (100, Step::LongPoll(VAULT, 0)),
        (200, Step::SetMember(0, Some(terms))),
        (300, Step::Subscribe(0, VAULT, Start::Beginning)),
        (400, Step::Post(Burst::plain(VAULT, 6))),
        (40_000, Step::SetMember(0, None)),
        (40_100, Step::Post(Burst::plain(VAULT, 5))),
    ];
    for seed in 1..20 {
        let tally = verify(seed, &setup, steps.clone());
        assert_eq!((tally.deliveries, tally.count(Situation::Withdrawn)), (4, 1));
    }
    assert_eq!(broken_without_editions(setup, steps), Some(Promise::Membership));
}

#[test]
fn a_reader_who_is_behind_gets_a_gap_for_what_its_shard_had_cached() {
    let mut setup = Setup { clients: 1, ..Setup::default() };
    setup.gateway.limits.unacknowledged = 2;
    let steps = vec![
        (0, Step::Subscribe(0, ROOM, Start::Cursor(false))),
        fault(500, Fault::SlowReader(0, 3000)),
        (1000, Step::Post(Burst::plain(ROOM, 10))),
        (2000, Step::Erase(ROOM, 1)),
        (2500, Step::History(0, ROOM, 5)),
    ];
    let tally = verify(1, &setup, steps.clone());
    assert_eq!((tally.deliveries, tally.count(Situation::Wiped)), (3, 1));
    assert_eq!(broken_without_editions(setup, steps), Some(Promise::Erasure));
}
