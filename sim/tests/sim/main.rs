//! The product under the simulator, and the simulator under test.

mod amendments;
mod chaos;
mod command;
mod field_cases;
mod generated;
mod issuers;
mod liveness;
mod overload;
mod planted;
mod presence;
mod quotas;
mod regressions;
mod restarts;
mod webhooks;

use moorline_sim::plan::{Burst, Channel, Fault, Setup, Start, Step};
use moorline_sim::tally::Tally;
use moorline_sim::{Driver, Plan};

const ROOM: Channel = Channel::Room(0);

/// Runs a script on the event queue, with every check on.
fn verify(seed: u64, setup: &Setup, steps: impl IntoIterator<Item = (u64, Step)>) -> Tally {
    let plan = Plan { seed, setup: setup.clone(), steps: steps.into_iter().collect() };
    moorline_sim::verify(&plan, Driver::Queue).tally
}

fn publish(at: u64, client: usize, count: u32) -> (u64, Step) {
    (at, Step::Publish(client, Burst::plain(ROOM, count)))
}

/// The client reads the room from its first message on.
fn reader(client: usize) -> (u64, Step) {
    (0, Step::Subscribe(client, ROOM, Start::Beginning))
}

fn fault(at: u64, fault: Fault) -> (u64, Step) {
    (at, Step::Fault(fault))
}
