//! Moorline's deterministic simulator.
//!
//! A [`Plan`] says who does what and what goes wrong, and when. One of two [`Driver`]s runs it
//! against the real gateway, client and SQLite store, while a checker that shares no code with
//! them judges what the clients saw. The same plan always gives the same run.

mod agenda;
pub mod bugs;
mod check;
mod disk;
pub mod liveness;
mod on_turmoil;
pub mod plan;
mod queue;
pub mod report;
pub mod scenario;
mod store;
pub mod swarm;
pub mod sweep;
pub mod tally;
mod trace;
pub mod webhooks;
mod world;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

pub use check::{Promise, Violation};
pub use plan::Plan;
use tally::Tally;
use trace::Focus;
use world::World;

/// Simulated microseconds since the run began.
type Time = u64;
const MS: Time = 1000;
const SECOND: Time = 1000 * MS;

/// Its algorithm is fixed, so a seed means the same run everywhere.
type Rng = rand::rngs::Xoshiro256PlusPlus;

/// A map that is never iterated, so that its order cannot affect a run.
type Lookup<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// A large run is bound by allocation and by the cache misses that follow from it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What carries bytes and wakes the shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Driver {
    /// One event queue drives `Gateway` directly. It is the fast one.
    Queue,
    /// turmoil's network runs the runtime's real adapter.
    Turmoil,
}

/// What a run did.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The first broken promise, at which the run stopped.
    pub violation: Option<Violation>,
    /// What happened how often, and when.
    pub tally: Tally,
    /// A digest of every byte that a client sent or received, with its time.
    pub trace_hash: String,
    /// How long the run lasted in simulated time.
    pub simulated: Duration,
}

/// Runs `plan` to its end or its first violation.
pub fn run(plan: &Plan, driver: Driver) -> Outcome {
    run_watched(plan, driver, |_| {})
}

/// As [`run`], telling `progress` of each simulated second.
pub fn run_watched(plan: &Plan, driver: Driver, progress: impl FnMut(Duration)) -> Outcome {
    drive(plan, driver, None, progress).0
}

/// Runs `plan` again, and gives the faults and the story of the message or client at fault.
pub fn explain(plan: &Plan, driver: Driver, violation: &Violation) -> Vec<String> {
    let focus = Focus { message: violation.message, peer: violation.peer };
    drive(plan, driver, Some(focus), |_| {}).1
}

/// Runs `plan`, and panics with the explanation if a promise is broken.
pub fn verify(plan: &Plan, driver: Driver) -> Outcome {
    let outcome = run(plan, driver);
    if let Some(violation) = &outcome.violation {
        let story = explain(plan, driver, violation).join("\n");
        panic!("seed {}: {violation}\n{story}", plan.seed);
    }
    outcome
}

fn drive(
    plan: &Plan,
    driver: Driver,
    focus: Option<Focus>,
    mut progress: impl FnMut(Duration),
) -> (Outcome, Vec<String>) {
    let world = Rc::new(RefCell::new(World::new(plan, focus)));
    let mut shown = 0;
    let progress = |now: Time| {
        if now / SECOND > std::mem::replace(&mut shown, now / SECOND) {
            progress(Duration::from_micros(now));
        }
    };
    let ran = catch_unwind(AssertUnwindSafe(|| match driver {
        Driver::Queue => queue::run(&mut world.borrow_mut(), progress),
        Driver::Turmoil => on_turmoil::run(&world, progress),
    }));
    let mut world = world.borrow_mut();
    if let Err(panic) = ran {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        world.check.fail(Promise::NoPanic, None, text.into());
    }
    world.outcome()
}
