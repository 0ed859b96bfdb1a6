//! The scenarios that measure heartbeats, all under the product's default settings.

use rand::{RngExt, SeedableRng};

use crate::Rng;
use crate::plan::{Burst, Channel, Fault, Plan, Setup, Start, Step, Way};

/// The backend posts to it at a steady pace.
const TICKER: Channel = Channel::Room(0);
/// Clients publish to it, and nobody reads it.
const SINK: Channel = Channel::Room(1);

/// 1,000 black holes at a round trip of 80 ms: ten for each of 100 clients, at random moments.
///
/// A quarter each publish steadily, listen to a ticker, acknowledge it on a cursor, and are idle but
/// for one publish that is on its way when the link dies. New connections get through.
pub fn black_holes(seed: u64) -> Plan {
    const CLIENTS: usize = 100;
    const ROUND: u64 = 22_000;
    const END: u64 = 11 * ROUND;
    let mut rng = Rng::seed_from_u64(!seed);
    let setup = Setup { clients: CLIENTS, sites: CLIENTS, latency: (35, 45), ..Setup::default() };
    let mut steps: Vec<_> = every(500, 0, END, Step::Post(Burst::plain(TICKER, 1))).collect();
    for client in 0..CLIENTS {
        let publish = Step::Publish(client, Burst::plain(SINK, 1));
        match client % 4 {
            0 => steps.extend(every(rng.random_range(200..1000), 0, END, publish)),
            1 => steps.push((0, Step::Subscribe(client, TICKER, Start::Live))),
            2 => steps.push((0, Step::Subscribe(client, TICKER, Start::Cursor(false)))),
            _ => {}
        }
        for round in 1..=10 {
            let at = round * ROUND + rng.random_range(0..5000);
            steps.push((at, Step::Fault(Fault::BlackHole(client, 1))));
            steps.extend((client % 4 == 3).then(|| (at - rng.random_range(0..70), publish)));
        }
    }
    Plan { seed, setup, steps }
}

/// An hour of `clients` at a round trip of 420 ± 180 ms. Nothing is cut, so any disconnect is false.
///
/// Each link stalls, in either direction or both, after gaps of up to 20 s. Half of the stalls last
/// the full 2 s. For about `busy_percent` of the time a client is in a spell of up to a minute in
/// which it publishes, listens, or acknowledges its inbox.
pub fn bad_links(seed: u64, clients: usize, busy_percent: u64) -> Plan {
    const SITES: usize = 25;
    const HOUR: u64 = 3_600_000;
    const SPELL: u64 = 60_000;
    let mut rng = Rng::seed_from_u64(!seed);
    let setup =
        Setup { clients, sites: SITES, latency: (120, 300), commit: 20, ..Setup::default() };
    let mut steps: Vec<_> = every(900, 0, HOUR, Step::Post(Burst::plain(TICKER, 1))).collect();
    for site in 0..SITES {
        let mut at = 0;
        while at < HOUR {
            at += rng.random_range(0..20_000);
            let way = [Way::Up, Way::Down, Way::Both][rng.random_range(0..3)];
            let span = rng.random_range(1..4000).min(2000);
            steps.push((at, Step::Fault(Fault::Stall(site, way, span))));
            at += span;
        }
    }
    for client in 0..clients {
        let inbox = Channel::Inbox(client as u32);
        steps.push((0, Step::Subscribe(client, inbox, Start::Cursor(true))));
        let mut end = 0;
        loop {
            let start = end + rng.random_range(0..=SPELL * (100 - busy_percent) / busy_percent);
            end = HOUR.min(start + rng.random_range(1..SPELL));
            let period = rng.random_range(500..1300);
            match rng.random_range(0..4) {
                _ if start >= HOUR => break,
                0 => steps.extend(every(
                    period,
                    start,
                    end,
                    Step::Publish(client, Burst::plain(SINK, 1)),
                )),
                1 => steps.extend(every(period, start, end, Step::Post(Burst::plain(inbox, 1)))),
                _ => steps.extend([
                    (start, Step::Subscribe(client, TICKER, Start::Live)),
                    (end, Step::Unsubscribe(client, TICKER)),
                ]),
            }
        }
    }
    Plan { seed, setup, steps }
}

/// `clients` that only listen to a quiet channel. They connect in one instant, and 80 s later are
/// all cut in one instant.
pub fn idle_crowd(seed: u64, clients: usize) -> Plan {
    let setup = Setup { clients, latency: (10, 80), commit: 20, ..Setup::default() };
    let listen = |client| (0, Step::Subscribe(client, TICKER, Start::Live));
    let script = [(80_000, Step::Fault(Fault::Storm)), (160_000, Step::Wait)];
    Plan { seed, setup, steps: (0..clients).map(listen).chain(script).collect() }
}

fn every(period: u64, from: u64, to: u64, step: Step) -> impl Iterator<Item = (u64, Step)> {
    (from..to).step_by(period as usize).map(move |at| (at, step))
}
