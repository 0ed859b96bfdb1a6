//! Quotas and a full disk, in scripts that a random plan seldom hits upon.

use moorline_sim::bugs::Bug;
use moorline_sim::plan::{Burst, Fault, Setup, Step};
use moorline_sim::tally::Situation;
use moorline_sim::{Driver, Plan, Promise};

use crate::{ROOM, fault, publish, reader, verify};

#[test]
fn a_device_that_keeps_restarting_does_not_end_the_session_of_one_that_stays() {
    let mut setup = Setup { devices: 2, shards: 2, ..Setup::default() };
    setup.gateway.quotas.sessions = 2;
    let crashes = (1..5).map(|n| fault(n * 8000, Fault::CrashClient(1, 7000)));
    let steps: Vec<_> = crashes.chain([(41_000, Step::Wait)]).collect();
    assert_eq!(verify(1, &setup, steps.clone()).count(Situation::SessionUnknown), 0);

    setup.bug = Some(Bug::NeverIdle);
    let violation = moorline_sim::run(&Plan { seed: 1, setup, steps }, Driver::Queue).violation;
    assert_eq!(violation.map(|it| it.promise), Some(Promise::Quotas));
}

#[test]
fn a_disk_that_fills_costs_no_connection_and_publishes_go_on_afterwards() {
    let large = Burst { size: 20_000, ..Burst::plain(ROOM, 2) };
    let steps = [
        reader(1),
        fault(1000, Fault::FillDisk(3000)),
        (1100, Step::Publish(0, large)),
        publish(2000, 0, 3),
        publish(5000, 0, 4),
    ];
    let tally = verify(1, &Setup::default(), steps);
    let counts = [Situation::FoundFull, Situation::StorageFull, Situation::Dialled];
    assert_eq!((counts.map(|it| tally.count(it)), tally.deliveries), ([1, 5, 2], 4));
}
