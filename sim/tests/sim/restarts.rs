//! Takeovers and drains, under the default settings.

use moorline_sim::bugs::Bug;
use moorline_sim::plan::{Fate, Fault, Setup};
use moorline_sim::tally::{Situation, Tally};
use moorline_sim::{Driver, Plan, Promise};

use crate::{fault, publish, reader};

const CLIENTS: usize = 20;

/// Everyone is in a room, and someone publishes to it every 20 ms.
fn plan(unbroken: bool, faults: impl Iterator<Item = (u64, Fault)>) -> Plan {
    let setup = Setup {
        clients: CLIENTS,
        shards: 2,
        rooms: true,
        split: 0.3,
        unbroken,
        ..Setup::default()
    };
    let work = (0..300).map(|n| publish(1 + n * 20, n as usize, 2));
    let faults = faults.map(|(at, it)| fault(at, it));
    Plan { seed: 1, setup, steps: (0..CLIENTS).map(reader).chain(work).chain(faults).collect() }
}

fn takeovers() -> Plan {
    let fate = |n| if n % 3 == 2 { Fate::Fails } else { Fate::Succeeds };
    plan(true, (0..30).map(|n| (15 + n * 200, Fault::Takeover(n as usize, fate(n), 100))))
}

fn verify(plan: &Plan) -> Tally {
    let tally = moorline_sim::verify(plan, Driver::Queue).tally;
    assert_eq!(tally.deliveries, 600 * CLIENTS as u64);
    tally
}

#[test]
fn takeovers_that_succeed_or_fail_close_nobody() {
    let tally = verify(&takeovers());
    assert_eq!(tally.count(Situation::Dialled), CLIENTS as u64);
    assert!(tally.count(Situation::TakenOver) > 150 && tally.count(Situation::MovedHandshake) > 0);
}

#[test]
fn a_lost_descriptor_and_a_stale_snapshot_are_caught() {
    let broken = [Bug::LostDescriptor, Bug::StaleSnapshot].map(|bug| {
        let mut plan = takeovers();
        plan.setup.bug = Some(bug);
        // From when messages flow.
        plan.steps.retain(|step| step.0 != 15);
        moorline_sim::run(&plan, Driver::Queue).violation.map(|violation| violation.promise)
    });
    assert_eq!(broken, [Promise::Unbroken, Promise::Protocol].map(Some));
}

#[test]
fn those_who_are_drained_or_cannot_move_resume_and_miss_nothing() {
    for fault in [Fault::Drain(0, 4000), Fault::Takeover(0, Fate::LeavesSome, 100)] {
        let tally = verify(&plan(false, [(1000, fault)].into_iter()));
        // A client may hang up on the `error` that comes before the close.
        let [closed, resumed] =
            [Situation::Restarting, Situation::Resumed].map(|it| tally.count(it));
        assert!(
            closed > 0 && (closed..CLIENTS as u64).contains(&resumed),
            "{fault:?}: {closed}, {resumed}"
        );
    }
}
