//! The named scenarios.

use moorline_sim::scenario::Scenario;
use moorline_sim::sweep::{Sweep, THOROUGH};
use moorline_sim::tally::Situation;

fn sweep(scenario: Scenario, seeds: u64) -> Sweep {
    let sweep = Sweep::run(0, seeds, scenario.driver(), |seed| scenario.plan(seed), || {});
    if let Some(&seed) = sweep.failures.keys().next() {
        moorline_sim::verify(&scenario.plan(seed), scenario.driver());
    }
    assert_eq!((sweep.seeds, sweep.failures.len()), (seeds, 0));
    sweep
}

#[test]
fn chaos_keeps_every_promise_and_reaches_every_rare_situation() {
    assert_eq!(sweep(Scenario::Chaos, THOROUGH).tally.unreached(), [""; 0]);
}

#[test]
fn chaos_keeps_every_promise_through_the_real_adapter() {
    assert!(sweep(Scenario::ChaosTurmoil, 100).tally.count(Situation::Resumed) > 100);
}

#[test]
fn a_sweep_that_is_too_short_names_what_it_did_not_reach() {
    assert!(!sweep(Scenario::Chaos, 2).tally.unreached().is_empty());
}

#[test]
fn hundred_thousand_connections_come_through_a_partition_and_a_crash() {
    let scenario = Scenario::HundredThousand;
    let outcome = moorline_sim::verify(&scenario.plan(1), scenario.driver());
    let open = |second: usize| outcome.tally.timeline[second].connections;
    assert_eq!(
        [open(29), open(125), open(149), open(151), open(179)],
        [100_000, 66_666, 100_000, 0, 100_000]
    );
    // In between, those who are cut off probe in vain, which reaches no gateway.
    let heartbeats =
        [(0, 30), (70, 180)].map(|(from, to)| outcome.tally.liveness.peak_heartbeats(from, to));
    println!("heartbeats in a second: {heartbeats:?}");
    assert!(heartbeats.iter().all(|peak| (4000..=5500).contains(peak)), "{heartbeats:?}");
    assert!(outcome.simulated.as_secs() >= 180 && outcome.tally.deliveries > 400_000);
    // The crowd comes faster than it is let in, and a first `hello` that is sent away takes a new
    // token. All are in before the first fault.
    assert!(outcome.tally.last_token < 29_000, "resuming needs no backend");
}
