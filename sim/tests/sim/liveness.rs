//! Dead links are noticed in seconds, bad ones are kept, and clients fail over.

use moorline_core::heartbeat::Probing;
use moorline_sim::liveness::{Liveness, p99};
use moorline_sim::plan::{Burst, Fault, Setup, Start, Step, Way};
use moorline_sim::scenario::links;
use moorline_sim::tally::{Situation, Tally};
use moorline_sim::{Driver, Plan};

use crate::{ROOM, fault, publish, reader, verify};

fn measure(plan: &Plan) -> Liveness {
    let liveness = moorline_sim::verify(plan, Driver::Queue).tally.liveness;
    println!("{liveness}");
    liveness
}

/// The client publishes twice a second until then.
fn chatter(client: usize, until: u64) -> impl Iterator<Item = (u64, Step)> {
    (0..until).step_by(500).map(move |at| publish(at, client, 1))
}

fn first_delivery_from(second: usize, tally: &Tally) -> usize {
    second + tally.timeline[second..].iter().position(|it| it.deliveries > 0).expect("one comes")
}

#[test]
fn with_traffic_in_flight_a_black_hole_is_noticed_in_5_s_and_got_over_in_6() {
    let Liveness { noticed, resumed, disconnects, .. } = measure(&links::black_holes(1));
    assert_eq!((noticed.len(), resumed.len(), disconnects), (1000, 1000, 1000));
    assert!(p99(&noticed) <= Some(5000) && p99(&resumed) <= Some(6000));
}

/// If the rate were one in 1,000 hours, 3,000 would pass without any only one time in twenty.
#[test]
fn bad_links_have_no_false_disconnect_in_3000_hours() {
    let liveness = measure(&links::bad_links(1, 3000, 3));
    assert!(liveness.connection_seconds >= 3000 * 3600 && liveness.busy_seconds >= 75 * 3600);
    assert_eq!(liveness.disconnects, 0);
}

#[test]
fn the_same_links_do_disconnect_if_their_stalls_are_ten_times_as_long() {
    let mut plan = links::bad_links(1, 5, 3);
    for (_, step) in &mut plan.steps {
        if let Step::Fault(Fault::Stall(.., span)) = step {
            *span *= 10;
        }
    }
    assert!(measure(&plan).disconnects > 0);
}

#[test]
fn a_mebibyte_crosses_256_kbit_each_way_on_one_connection_while_probes_queue_behind_it() {
    let large = Burst { size: 1024 * 1024 - 2, ..Burst::plain(ROOM, 1) };
    let links = [(35, 45), (120, 300)];
    // The larger window is a proxy that takes the whole message off the gateway at once.
    for (latency, window) in links.into_iter().flat_map(|it| [(it, 64 << 10), (it, 4 << 20)]) {
        for probing in [Probing::Adaptive, Probing::Fixed] {
            let mut setup = Setup { bandwidth: Some(256_000), latency, window, ..Setup::default() };
            (setup.client.probing, setup.gateway.timeouts.probing) = (probing, probing);
            // The reader's own traffic stops just as the message sets out, so the gateway misses it.
            let signals = (0..45_000).step_by(500).map(|at| (at, Step::Signal(1, ROOM)));
            let stalls = (1..9).flat_map(|n| {
                [0, 1].map(|site| fault(n * 9000, Fault::Stall(site, Way::Both, 2000)))
            });
            let steps = [reader(1), (10_000, Step::Publish(0, large)), (90_000, Step::Wait)];
            let tally = verify(1, &setup, steps.into_iter().chain(signals).chain(stalls));
            assert_eq!(tally.liveness.disconnects, 0, "{latency:?} {window} {probing:?}");
            assert!((75..85).contains(&first_delivery_from(0, &tally)), "33 s each way");
        }
    }
}

#[test]
fn a_reader_on_a_link_slower_than_the_gateway_allows_for_shows_that_it_is_receiving() {
    let setup = Setup { clients: 1, bandwidth: Some(32_000), ..Setup::default() };
    let large = Burst { size: 100_000, ..Burst::plain(ROOM, 1) };
    let steps = [(0, Step::Subscribe(0, ROOM, Start::Cursor(false))), (1000, Step::Post(large))];
    let tally = verify(1, &setup, steps);
    assert_eq!((first_delivery_from(0, &tally), tally.count(Situation::DeadLink)), (26, 0));
}

#[test]
fn a_client_whose_input_is_parked_behind_a_slow_store_stays_connected_through_a_stall() {
    let mut setup = Setup { clients: 1, latency: (35, 45), commit: 1400, ..Setup::default() };
    setup.gateway.buffers.commit_size = 1;
    let stalls = (0..20).map(|n| fault(5000 + n * 3300, Fault::Stall(0, Way::Down, 2000)));
    let tally = verify(1, &setup, [publish(4000, 0, 100)].into_iter().chain(stalls));
    assert!(tally.count(Situation::Paused) > 0 && tally.timeline.len() > 60);
    assert_eq!(tally.liveness.disconnects, 0);
}

#[test]
fn the_gateway_gives_a_frozen_client_up_in_seconds_only_if_it_promised_prompt_answers() {
    let given_up = |prompt| {
        let mut setup = Setup { clients: 1, ..Setup::default() };
        setup.client.prompt = prompt;
        let freeze = [fault(10_000, Fault::Freeze(0, 5000)), (20_000, Step::Wait)];
        verify(1, &setup, chatter(0, 10_000).chain(freeze)).count(Situation::DeadLink)
    };
    assert_eq!([true, false].map(given_up), [1, 0]);
}

#[test]
fn a_client_is_at_its_next_gateway_within_6_s_or_within_9_if_that_has_vanished_too() {
    for (vanished, second) in [(1, 25), (2, 28)] {
        let setup = Setup { clients: 1, shards: 3, failover: true, ..Setup::default() };
        let faults = (0..vanished).map(|shard| fault(20_200, Fault::Vanish(shard, 60_000)));
        let tally = verify(1, &setup, chatter(0, 40_000).chain(faults).chain([reader(0)]));
        assert!((second - 1..=second).contains(&first_delivery_from(21, &tally)));
        assert_eq!((tally.count(Situation::FailedOver), tally.deliveries), (1, 80));
        assert_eq!(tally.count(Situation::TokenFetched), 1);
    }
}
