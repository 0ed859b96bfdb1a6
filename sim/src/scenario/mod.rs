//! The runs that have names.

pub mod links;

use rand::{RngExt, SeedableRng};

use crate::plan::{Burst, Channel, Fault, Plan, Setup, Start, Step};
use crate::{Driver, Rng, swarm};

/// A named way to make a plan from a seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Scenario {
    /// A few clients under faults and limits that the seed draws, on the event queue
    Chaos,
    /// The same plans, through the runtime's real adapter on turmoil
    ChaosTurmoil,
    /// 100,000 connections to one node through a partition and a crash, on turmoil
    HundredThousand,
    /// 1,000 black holes with traffic in flight, at a round trip of 80 ms
    BlackHoles,
    /// 200 connection-hours, half of them busy, at 420 ± 180 ms with stalls of up to 2 s
    BadLinks,
    /// 100,000 idle connections that connect at once, and later resume at once
    IdleCrowd,
}

impl Scenario {
    /// Its plan for `seed`.
    pub fn plan(self, seed: u64) -> Plan {
        match self {
            Self::Chaos | Self::ChaosTurmoil => swarm::plan(seed),
            Self::HundredThousand => crowd(seed, 100_000),
            Self::BlackHoles => links::black_holes(seed),
            Self::BadLinks => links::bad_links(seed, 200, 50),
            Self::IdleCrowd => links::idle_crowd(seed, 100_000),
        }
    }

    /// The driver that runs it.
    pub fn driver(self) -> Driver {
        match self {
            Self::Chaos | Self::BlackHoles | Self::BadLinks | Self::IdleCrowd => Driver::Queue,
            Self::ChaosTurmoil | Self::HundredThousand => Driver::Turmoil,
        }
    }
}

/// Three minutes of `clients` in rooms of four, under the product's default settings.
///
/// Each publishes once at a moment of its own, and every fiftieth has an inbox with a cursor. A
/// third are cut off from 30 s to 130 s, which outlasts the 90 s that the gateway waits. At 150 s
/// the node is killed, and it is back 2 s later.
pub fn crowd(seed: u64, clients: usize) -> Plan {
    const SITES: usize = 30;
    let mut rng = Rng::seed_from_u64(!seed);
    let setup = Setup {
        clients,
        sites: SITES,
        ramp_up: 6000,
        latency: (10, 80),
        commit: 20,
        ..Setup::default()
    };
    let mut steps = Vec::new();
    for client in 0..clients {
        let room = Channel::Room(client as u32 / 4);
        steps.push((0, Step::Subscribe(client, room, Start::Live)));
        steps.push((
            rng.random_range(12_000..180_000),
            Step::Publish(client, Burst::plain(room, 1)),
        ));
        if client % 50 == 0 {
            let inbox = Channel::Inbox(client as u32);
            steps.push((0, Step::Subscribe(client, inbox, Start::Cursor(true))));
            steps.push((rng.random_range(0..180_000), Step::Post(Burst::plain(inbox, 3))));
        }
    }
    steps.extend(
        (0..SITES / 3).map(|site| (30_000, Step::Fault(Fault::BlackHole(site * 3, 100_000)))),
    );
    steps.extend([(150_000, Step::Fault(Fault::CrashNode(2000))), (180_000, Step::Wait)]);
    Plan { seed, setup, steps }
}
