//! Failures that users of other realtime systems have reported.
//!
//! Every run is under the whole checker: each acknowledged message stored once and in order, each
//! reader at the head in the end. The assertions here add what is particular to the case, and show
//! that the run really met it.

use moorline_sim::plan::{Burst, Channel, Clock, Fault, Setup, Start, Step, Way};
use moorline_sim::tally::{Situation, Tally};

use crate::{ROOM, fault, publish, reader, verify};

const MINUTE: u64 = 60_000;

/// Every one of `messages` was confirmed to its publisher and handled by each of `readers`.
fn assert_all_arrived(tally: &Tally, messages: u64, readers: u64) {
    assert_eq!((tally.messages, tally.deliveries), (messages, messages * readers));
    assert_eq!(tally.count(Situation::OutcomeUnknown), 0);
}

fn clients(clients: usize) -> Setup {
    Setup { clients, sites: clients, ..Setup::default() }
}

#[test]
fn case_01_a_server_that_stalls_for_three_timeouts_stores_one_message_and_resolves_one_call() {
    let stalls = [
        fault(1000, Fault::StallStore(2 * MINUTE)),
        fault(1100, Fault::Stall(0, Way::Down, 2 * MINUTE)),
    ];
    let tally = verify(
        1,
        &clients(2),
        [reader(1), publish(1050, 0, 1), (3 * MINUTE, Step::Wait)].into_iter().chain(stalls),
    );
    assert_all_arrived(&tally, 1, 1);
    assert_eq!((tally.count(Situation::SilentServer), tally.count(Situation::RepeatedSeq)), (1, 1));
}

#[test]
fn case_02_a_link_cut_at_each_byte_of_a_burst_of_100_stores_each_once_in_order() {
    // A publish's frame has from 88 to 98 bytes here. One run takes many cuts, each in a burst of
    // its own and after the client has forgotten the last.
    const CUTS: usize = 100;
    for first in (0..100 * 98).step_by(CUTS) {
        let at = |cut: usize| 1000 + (cut - first) as u64 * 11_000;
        let steps = (first..first + CUTS).flat_map(|cut| {
            [fault(at(cut), Fault::Cut(0, Way::Up, cut)), publish(at(cut), 0, 100)]
        });
        let tally = verify(1, &clients(1), steps);
        assert_all_arrived(&tally, 100 * CUTS as u64, 0);
        assert!(
            first >= 100 * 88 || tally.count(Situation::Resumed) == CUTS as u64,
            "from byte {first}"
        );
    }
}

#[test]
fn case_03_publishes_made_while_500_are_sent_again_survive_another_cut() {
    for seed in 0..20 {
        let trickle = (0..100).map(|n| publish(2000 + n * 15, 0, 1));
        let outage = [
            fault(900, Fault::Cut(0, Way::Up, 1)),
            publish(1000, 0, 500),
            fault(1000, Fault::Stall(0, Way::Both, 1000)),
        ];
        let second_cut = fault(1001, Fault::Cut(0, Way::Both, 20_000 + seed as usize * 1500));
        let tally = verify(
            seed,
            &clients(2),
            [reader(1)].into_iter().chain(outage).chain([second_cut]).chain(trickle),
        );
        assert_all_arrived(&tally, 600, 1);
        assert_eq!(tally.count(Situation::Resumed), 2);
    }
}

#[test]
fn case_04_a_handler_that_is_blocked_across_a_reconnect_sees_each_message_once() {
    for start in [Start::Beginning, Start::Cursor(true)] {
        let work = (0..10).map(|n| publish(1000 + n * 1000, 1, 5));
        let faults = [fault(1500, Fault::SlowReader(0, 7000)), fault(5500, Fault::Storm)];
        let tally = verify(
            1,
            &clients(2),
            [(0, Step::Subscribe(0, ROOM, start))].into_iter().chain(work).chain(faults),
        );
        assert_all_arrived(&tally, 50, 1);
        assert_eq!(tally.count(Situation::Resumed), 2);
    }
}

#[test]
fn case_05_publishes_through_two_nodes_reach_a_reader_who_resumes_in_the_order_that_others_see() {
    let mut moved = 0;
    for seed in 0..10 {
        let work = (0..120).map(|n| publish(500 + n * 10, n as usize % 6, 1));
        let cuts = (0..3).map(|n| fault(600 + n * 400, Fault::Cut(6, Way::Down, 700)));
        let tally = verify(
            seed,
            &Setup { shards: 2, ..clients(8) },
            [reader(6), reader(7)].into_iter().chain(work).chain(cuts),
        );
        assert_all_arrived(&tally, 120, 2);
        moved += tally.count(Situation::Moved);
    }
    assert!(moved > 0);
}

#[test]
fn case_06_a_message_published_while_a_read_is_held_in_the_store_comes_once_in_order() {
    for seed in 0..20 {
        let steps = [
            publish(500, 1, 5),
            fault(1000, Fault::StallStore(2000)),
            (1100, Step::Subscribe(0, ROOM, Start::Last(5))),
            (1100, Step::History(0, ROOM, 5)),
            publish(1200, 1, 1),
            publish(2990 + seed, 1, 1),
            (4000, Step::Wait),
        ];
        let tally = verify(seed, &Setup { shards: 2, commit: 20, ..clients(2) }, steps);
        assert_all_arrived(&tally, 7, 1);
        assert_eq!(tally.count(Situation::History), 1);
    }
}

#[test]
fn case_07_retention_that_passes_a_reader_by_age_or_by_count_gives_a_gap() {
    for (channel, kept) in [(Channel::Brief, 0), (Channel::Capped, 5)] {
        let steps = [
            (0, Step::Subscribe(0, channel, Start::Beginning)),
            (500, Step::Publish(1, Burst::plain(channel, 2))),
            fault(1000, Fault::CrashClient(0, 6000)),
            (1500, Step::Publish(1, Burst::plain(channel, 20))),
            (8000, Step::Wait),
        ];
        let tally = verify(1, &clients(2), steps);
        assert_eq!((tally.count(Situation::ExpiredGap), tally.deliveries), (1, 2 + kept));
    }
}

#[test]
fn case_08_fifty_thousand_clients_dropped_at_once_resume_with_no_backend_in_bounded_memory() {
    const CLIENTS: usize = 50_000;
    let setup = Setup { ramp_up: 2000, commit: 20, ..clients(CLIENTS) };
    let steps = (0..CLIENTS)
        .map(reader)
        .chain([fault(4900, Fault::Storm), (4950, Step::Post(Burst::plain(ROOM, 1)))]);
    let tally = verify(1, &setup, steps);
    assert_all_arrived(&tally, 1, CLIENTS as u64);
    assert_eq!(
        [Situation::Resumed, Situation::TokenFetched].map(|it| tally.count(it)),
        [CLIENTS as u64; 2]
    );
    assert!(tally.peak_bytes < 500 * CLIENTS as u64, "{}", tally.peak_bytes);
}

#[test]
fn case_09_a_server_that_accepts_and_closes_for_a_minute_is_dialled_ever_more_slowly() {
    // Closed at once, and closed just after the welcome. The checker allows one socket at a time.
    for bytes in [0, 600] {
        let steps = [
            reader(0),
            publish(0, 0, 9),
            fault(900, Fault::Bounce(bytes, MINUTE)),
            fault(1000, Fault::Storm),
        ];
        let work = (1..60).map(|n| publish(n * 1000, 0, 1));
        let dials = verify(1, &clients(1), steps.into_iter().chain(work)).count(Situation::Dialled);
        // Five quick tries, and then one every 1.5 to 3 s.
        assert!((20..=47).contains(&dials), "{dials}");
    }
}

#[test]
fn case_10_a_session_resumes_after_its_first_token_expired_online_or_offline() {
    let setup = Setup { token_life: MINUTE, ..clients(1) };
    let online = verify(1, &setup, [reader(0), fault(70_000, Fault::Storm), publish(70_000, 0, 1)]);
    let counts = |tally: &Tally| {
        [Situation::Refreshed, Situation::Resumed, Situation::TokenFetched]
            .map(|it| tally.count(it))
    };
    assert_eq!(counts(&online), [1, 1, 2]);
    let offline = verify(
        1,
        &setup,
        [reader(0), fault(1000, Fault::BlackHole(0, 90_000)), publish(95_000, 0, 1)],
    );
    assert_eq!(counts(&offline), [0, 1, 2]);
    assert_eq!((online.deliveries, offline.deliveries), (1, 1));
}

/// The client reads no wall clock, so it is the others' clocks that are moved against the run's.
#[test]
fn case_11_a_client_two_hours_off_either_way_refreshes_once_per_token_lifetime() {
    for skew in [2 * 60 * MINUTE as i64, -2 * 60 * MINUTE as i64] {
        let clocks = [Clock::Shard(0), Clock::Store, Clock::Backend]
            .map(|clock| fault(0, Fault::Skew(clock, skew)));
        let setup = Setup { token_life: 5 * MINUTE, ..clients(1) };
        let tally = verify(1, &setup, clocks.into_iter().chain([(21 * MINUTE, Step::Wait)]));
        // It refreshes with a fifth of the lifetime left.
        assert_eq!([Situation::Refreshed, Situation::Dialled].map(|it| tally.count(it)), [5, 1]);
    }
}

#[test]
fn case_12_offsets_and_ids_rise_though_clocks_are_apart_and_step_back() {
    let clocks = [
        fault(0, Fault::Skew(Clock::Shard(1), 30_000)),
        fault(0, Fault::Skew(Clock::Store, 30_000)),
        fault(1500, Fault::Skew(Clock::Shard(1), -30_000)),
        fault(1500, Fault::Skew(Clock::Store, -30_000)),
        fault(2500, Fault::CrashNode(100)),
    ];
    let work = (0..60).map(|n| publish(500 + n * 50, n as usize % 6, 1));
    let tally = verify(
        1,
        &Setup { shards: 2, ..clients(6) },
        [reader(0)].into_iter().chain(clocks).chain(work),
    );
    assert_all_arrived(&tally, 60, 1);
}

#[test]
fn case_13_a_client_whose_timers_fire_once_a_minute_stays_connected_and_acknowledges() {
    let work = (1..=10).map(|n| (n * 3 * MINUTE, Step::Post(Burst::plain(ROOM, 1))));
    let setup = Setup { timer_grain: Some(MINUTE), ..clients(1) };
    let tally = verify(
        1,
        &setup,
        [(0, Step::Subscribe(0, ROOM, Start::Cursor(true)))].into_iter().chain(work),
    );
    assert_all_arrived(&tally, 10, 1);
    assert_eq!([Situation::Dialled, Situation::Redelivered].map(|it| tally.count(it)), [1, 0]);
}

#[test]
fn case_14_a_laptop_that_wakes_after_ten_minutes_stores_its_publish_once_and_promptly() {
    let asleep =
        [fault(1000, Fault::Freeze(0, 10 * MINUTE)), fault(1000, Fault::BlackHole(0, 10 * MINUTE))];
    let tally = verify(
        1,
        &clients(2),
        [reader(1), publish(1000 + 10 * MINUTE, 0, 1)].into_iter().chain(asleep),
    );
    assert_all_arrived(&tally, 1, 1);
    assert_eq!(tally.timeline[601].deliveries, 1, "within the second");
}

#[test]
fn case_15_a_socket_that_dies_without_a_word_is_given_up_by_the_clients_own_deadline() {
    let steps =
        [reader(1), fault(1000, Fault::BlackHole(0, 1)), publish(2000, 0, 1), (MINUTE, Step::Wait)];
    let tally = verify(1, &clients(2), steps);
    assert_eq!(tally.count(Situation::SilentServer), 1);
    assert_eq!(tally.timeline[..7].iter().map(|second| second.deliveries).sum::<u64>(), 1);
}

#[test]
fn case_16_a_duplicated_client_and_its_original_both_settle_with_nothing_falsely_confirmed() {
    for seed in 0..30 {
        let work = (0..40).map(|n| publish(900 + n * 10, 0, 1));
        let tally = verify(
            seed,
            &Setup { shards: 2, commit: 10, ..clients(2) },
            [reader(1), fault(1000, Fault::Twin(0))].into_iter().chain(work),
        );
        assert_eq!(tally.count(Situation::Fenced), 1);
        assert!(tally.deliveries + tally.count(Situation::OutcomeUnknown) >= 41);
    }
}

#[test]
fn case_17_proxies_that_cut_idle_connections_cut_none_in_an_hour() {
    let dials = |seconds: u64| {
        let setup = Setup { idle_cut: Some(seconds * 1000), ..clients(3) };
        verify(1, &setup, [reader(0), (60 * MINUTE, Step::Wait)]).count(Situation::Dialled)
    };
    assert_eq!([30, 60, 100].map(dials), [3; 3]);
    assert!(dials(20) > 3, "the proxy does cut what is idle for long enough");
}

#[test]
fn case_18_a_thousand_readers_who_stop_cost_flat_memory_delay_nobody_and_catch_up() {
    let peak = |messages: u64| {
        let mut setup = Setup { window: 4000, ..clients(1001) };
        (setup.gateway.buffers.write_size, setup.gateway.buffers.cache_size) = (4000, 20_000);
        let frozen = (1..=1000).map(|client| fault(1000, Fault::Freeze(client, 20_000)));
        let burst = Burst { size: 1000, ..Burst::plain(ROOM, 1) };
        let work = (0..messages).map(|n| (2000 + n * 10_000 / messages, Step::Publish(0, burst)));
        let tally = verify(
            1,
            &setup,
            (0..=1000).map(reader).chain(frozen).chain(work).chain([(22_000, Step::Wait)]),
        );
        assert_all_arrived(&tally, messages, 1001);
        assert_eq!(
            tally.timeline[..13].iter().map(|second| second.deliveries).sum::<u64>(),
            messages
        );
        assert!(tally.count(Situation::CatchUp) > 0, "what they missed came from the store");
        tally.peak_bytes
    };
    let (few, many) = (peak(30), peak(120));
    assert!(many < few * 3 / 2, "{few} bytes, then {many}");
}

/// With SQLite in the place of Redis.
#[test]
fn case_20_a_store_that_goes_back_and_passes_its_old_head_gives_connected_readers_a_reset() {
    for lost_notices in [0.0, 1.0] {
        let post = |at, count| (at, Step::Post(Burst::plain(ROOM, count)));
        let steps = [
            reader(0),
            post(500, 3),
            (1000, Step::Backup),
            post(1500, 4),
            fault(40_000, Fault::RollBack),
            post(40_001, 9),
        ];
        let tally = verify(1, &Setup { lost_notices, ..clients(1) }, steps);
        assert_eq!([Situation::ResetGap, Situation::Dialled].map(|it| tally.count(it)), [1, 1]);
        assert_eq!(tally.deliveries, 16);
    }
}
