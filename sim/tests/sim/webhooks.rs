//! Webhooks and calls, in runs that a short sweep would not draw.

use moorline_sim::plan::{Burst, Channel, Fault, Setup, Step};
use moorline_sim::tally::Situation;
use moorline_sim::webhooks::{Hooked, Outage};

use crate::{ROOM, fault, verify};

const MINUTE: u64 = 60_000;

fn hooked(hooked: Hooked) -> Setup {
    Setup { webhook: Some(hooked), ..Setup::default() }
}

/// The checker requires that every message is answered in the end, that none expires meanwhile, and
/// that a request holds one message while the backend keeps failing.
#[test]
fn an_hour_without_a_backend_loses_nothing_and_holds_only_probes() {
    let mut steps = vec![fault(0, Fault::Backend(Outage::Down, 60 * MINUTE))];
    for minute in 0..60 {
        let channels = [Channel::Brief, Channel::Capped, Channel::Room(minute as u32)];
        steps.extend(channels.map(|it| (minute * MINUTE, Step::Post(Burst::plain(it, 30)))));
        steps.push((minute * MINUTE + 1000, Step::Call(0, ROOM, 120 * MINUTE)));
    }
    steps.extend([fault(30 * MINUTE + 5000, Fault::CrashNode(2000)), (60 * MINUTE, Step::Wait)]);
    let tally = verify(1, &hooked(Hooked::default()), steps);
    // One in 15 to 30 s, and a few quick ones after each start.
    let tries = tally.count(Situation::WebhookUnreachable);
    assert!((120..=270).contains(&tries), "{tries}");
    assert!(tally.count(Situation::WebhookProbe) >= tries - 20);
    assert_eq!(tally.count(Situation::Replied), 60);
    assert!(tally.convergence <= 35_000, "{}", tally.convergence);
}

#[test]
fn a_message_that_always_fails_does_not_slow_later_calls() {
    let setup = hooked(Hooked { poisoned: Some(Channel::Room(1)), ..Hooked::default() });
    let mut steps = vec![(0, Step::Post(Burst::plain(Channel::Room(1), 5)))];
    // Every seventh is rejected, and replayed at once.
    steps.extend((1..=20).map(|minute| (minute * MINUTE, Step::Call(0, ROOM, 500))));
    let tally = verify(1, &setup, steps);
    assert_eq!(tally.count(Situation::Replied), 20);
    let tries = tally.count(Situation::WebhookPoisoned);
    assert!((40..=100).contains(&tries), "{tries}");
}

#[test]
fn two_nodes_both_deliver_and_each_response_counts_once() {
    let setup = Setup { shards: 3, ..hooked(Hooked { nodes: 2, ..Hooked::default() }) };
    let tally =
        verify(1, &setup, (1..=50).map(|n| (n * 100, Step::Call(n as usize, ROOM, MINUTE))));
    assert_eq!(tally.count(Situation::Replied), 50);
    assert!(tally.count(Situation::StaleResponse) >= 25);
}
