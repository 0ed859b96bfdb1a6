//! Rooms at their full size, and through the faults that they are meant to hide.

use moorline_core::events::Kind;
use moorline_sim::plan::{Fault, Setup, Step};
use moorline_sim::tally::Situation;

use crate::{ROOM, fault, reader, verify};

fn setup(clients: usize) -> Setup {
    let mut setup = Setup { clients, shards: 2, rooms: true, ..Setup::default() };
    setup.gateway.events.kinds = Kind::ALL.into();
    setup
}

#[test]
fn a_storm_and_a_restart_show_nothing_and_send_nobody_the_members_again() {
    const CLIENTS: usize = 200;
    let faults =
        [fault(5000, Fault::Storm), fault(15_000, Fault::CrashNode(5000)), (60_000, Step::Wait)];
    let tally = verify(1, &setup(CLIENTS), (0..CLIENTS).map(reader).chain(faults));
    assert_eq!(tally.count(Situation::Resumed), 2 * CLIENTS as u64);
    assert_eq!(tally.count(Situation::RoomUnchanged), 2 * CLIENTS as u64);
    assert_eq!(tally.count(Situation::WentOffline), 0);
}

#[test]
fn clients_that_die_with_their_node_are_gone_within_30_s_even_with_no_notice() {
    let setup = Setup { lost_notices: 1.0, ..setup(6) };
    let deaths = (0..3).map(|client| fault(5001, Fault::CrashClient(client, 60_000)));
    let rolls = (6..40).map(|second| (second * 1000, Step::Roll(ROOM)));
    let steps = (0..6).map(reader).chain([fault(5000, Fault::CrashNode(2000))]).chain(deaths);
    let tally = verify(1, &setup, steps.chain(rolls));
    assert_eq!(tally.count(Situation::WentOffline), 3);
}

#[test]
fn a_room_of_ten_thousand_costs_each_member_a_few_frames_to_fill_and_one_for_a_storm() {
    const CLIENTS: usize = 10_000;
    let setup = Setup { clients: CLIENTS, ramp_up: 5000, rooms: true, ..Setup::default() };
    let frames = |step| {
        let steps = (0..CLIENTS).map(reader).chain([(10_000, step), (25_000, Step::Wait)]);
        verify(1, &setup, steps).count(Situation::Presence)
    };
    let (calm, stormy) = (frames(Step::Wait), frames(Step::Fault(Fault::Storm)));
    println!("{calm} frames to fill and empty the room, {stormy} with a storm");
    // A frame to each member for each arrival would be 50 million.
    assert!(calm < 20 * CLIENTS as u64, "{calm}");
    assert!(stormy - calm < 2 * CLIENTS as u64, "{stormy}");
}
