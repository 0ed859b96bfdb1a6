//! An identity provider's rotations and outages.

use moorline_sim::plan::Issuer;
use moorline_sim::tally::Situation;

use super::*;

/// Clients that need a new token every few seconds.
fn setup() -> Setup {
    let issuer = Some(Issuer { is_reusable: false, refresh: 600_000 });
    Setup { issuer, clients: 8, shards: 2, token_life: 10_000, ..Setup::default() }
}

#[test]
fn rotations_a_minute_apart_refuse_nobody_and_close_nothing() {
    for seed in 0..5 {
        let rotations = (1..=3).map(|minute| fault(minute * 60_000, Fault::RotateKeys(false)));
        let tally = verify(seed, &setup(), rotations.chain([reader(0), publish(200_000, 1, 3)]));
        assert!(tally.count(Situation::RotatedKey) > 8);
        assert_eq!(tally.count(Situation::KeysUnavailable), 0);
        assert_eq!(tally.count(Situation::Dialled), 8);
    }
}

#[test]
fn known_keys_serve_through_an_outage_and_a_restart_within_it_only_delays() {
    let outage = [fault(5000, Fault::ProviderDown(120_000)), reader(0), publish(100_000, 1, 3)];
    let mut often = setup();
    often.issuer = Some(Issuer { is_reusable: true, refresh: 2000 });
    assert_eq!(verify(1, &often, outage).count(Situation::KeysUnavailable), 0);
    let restart = outage.into_iter().chain([fault(20_000, Fault::CrashNode(1000))]);
    assert!(verify(1, &often, restart).count(Situation::KeysUnavailable) > 0);
}
