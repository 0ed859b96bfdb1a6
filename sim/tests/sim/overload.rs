//! More work than a gateway can take at once.

use moorline_sim::plan::{Burst, Fault, Setup, Step};
use moorline_sim::tally::Situation;

use crate::{ROOM, fault, reader, verify};

#[test]
fn a_storm_far_beyond_what_the_store_can_claim_is_spread_out_and_does_not_feed_itself() {
    const CLIENTS: usize = 3000;
    // Four claims to a commit of 20 ms on average, and a resume takes two: about 100 a second.
    let mut setup = Setup { clients: CLIENTS, ramp_up: 30_000, commit: 40, ..Setup::default() };
    setup.gateway.buffers.claims = 4;
    let storm = [fault(35_000, Fault::Storm), (75_000, Step::Post(Burst::plain(ROOM, 1)))];
    let tally = verify(1, &setup, (0..CLIENTS).map(reader).chain(storm));
    assert_eq!([tally.count(Situation::Resumed), tally.deliveries], [CLIENTS as u64; 2]);
    // The store is never left idle: all are back in little more than the 30 s that it needs.
    assert_eq!(tally.timeline[35 + 34].connections, CLIENTS as u64);
    assert!(tally.count(Situation::ClaimsCrowded) > 1000);
    let dials = tally.count(Situation::Dialled);
    assert!(dials <= 5 * CLIENTS as u64, "{dials}");
}

#[test]
fn large_messages_from_everyone_to_everyone_pass_through_tiny_budgets() {
    let mut setup = Setup { clients: 20, window: 20_000, commit: 20, ..Setup::default() };
    let buffers = &mut setup.gateway.buffers;
    (buffers.input_size, buffers.output_size, buffers.cache_size) = (100_000, 100_000, 1);
    let burst = Burst { size: 100_000, ..Burst::plain(ROOM, 2) };
    let publishes = (0..20).map(|client| (1000, Step::Publish(client, burst)));
    let tally = verify(1, &setup, (0..20).map(reader).chain(publishes));
    assert_eq!((tally.deliveries, tally.count(Situation::Dialled)), (20 * 40, 20));
    assert!(tally.count(Situation::Deferred) > 0);
}
