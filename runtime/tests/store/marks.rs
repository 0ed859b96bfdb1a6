//! Idempotency keys in the embedded store, while their sheaves are made, merged and expired.

use std::ops::Range;

use moorline::store::rusqlite::Connection;
use moorline_core::config::Config;

use crate::rig::*;

fn start(config: Config) -> Rig {
    Rig::on(Connection::open_in_memory().unwrap(), config.into(), START)
}

/// Publishes with these numbers as keys, and gives the offsets of those that were repeats.
fn repeats(rig: &mut Rig, keys: Range<u64>) -> Vec<u64> {
    let keys: Vec<_> = keys.map(|key| key.to_string()).collect();
    let batch: Vec<_> = keys.iter().map(|key| ("c", &**key, Some(&**key))).collect();
    let offset = |outcome| match outcome {
        Outcome::Stored(_) => None,
        other => Some(inside!(other, Outcome::Duplicate).offset),
    };
    rig.append(None, &batch).into_iter().filter_map(offset).collect()
}

/// Adds a sheaf of these keys, and does one step of any merge that it begins.
fn add_sheaf(rig: &mut Rig, keys: Range<u64>) {
    assert_eq!(repeats(rig, keys), [0; 0]);
    rig.now = rig.now + 2 * SECOND;
    rig.execute(Vec::new());
}

/// How many sheaves there are, and the marks in their rows.
fn stored(rig: &mut Rig) -> (u32, u32) {
    let sql =
        "SELECT (SELECT count(*) FROM sheaves), coalesce(sum(length(packed)), 0) / 48 FROM marks";
    rig.store.embedded().connection().query_row(sql, (), |row| row.try_into()).unwrap()
}

#[test]
fn every_key_is_known_at_each_step_of_a_merge_and_after_a_crash_or_a_failure_there() {
    let offsets = Vec::from_iter(1..=12_000);
    for steps in 0..3 {
        for crashes in [false, true] {
            let mut rig = start(Config::default());
            for first in [0, 3000, 6000, 9000] {
                rig.settle();
                add_sheaf(&mut rig, first..first + 3000);
            }
            assert_eq!(stored(&mut rig).0, 5, "four are being merged into a fifth");
            (0..steps).for_each(|_| _ = rig.execute(Vec::new()));
            if crashes {
                rig = rig.crash(SECOND);
            } else {
                rig.allow_writes(false);
                assert!(matches!(rig.ask(Request::Probe), Reply::Failed));
                rig.allow_writes(true);
            }
            assert!(repeats(&mut rig, 0..12_000) == offsets, "without filters");
            rig.pass(3 * SECOND);
            assert!(repeats(&mut rig, 0..12_500) == offsets, "with them");
            rig.pass(3 * DAY);
            assert_eq!(stored(&mut rig), (0, 0));
        }
    }
}

#[test]
fn sheaves_stay_few_and_hold_each_key_once() {
    let mut rig = start(Config::default());
    for first in (0..30_000).step_by(100) {
        add_sheaf(&mut rig, first..first + 100);
        rig.settle();
        assert!(stored(&mut rig).0 <= 12, "{:?} after {first}", stored(&mut rig));
    }
    assert_eq!(stored(&mut rig).1, 30_000);
    assert!(repeats(&mut rig, 0..30_000) == Vec::from_iter(1..=30_000));
}

#[test]
fn a_key_that_is_used_again_after_its_window_finds_the_newer_message() {
    let mut rig = start(Config::default());
    add_sheaf(&mut rig, 0..1);
    rig.pass(DAY);
    (1..4).for_each(|sheaf| add_sheaf(&mut rig, sheaf * 10..sheaf * 10 + 1));
    rig.pass(DAY + HOUR);
    assert_eq!(stored(&mut rig), (1, 4), "the old mark is still there");
    add_sheaf(&mut rig, 0..1);
    assert_eq!(repeats(&mut rig, 0..1), [5]);
}

#[test]
fn under_steady_traffic_expired_keys_take_no_more_room_than_the_others() {
    let mut config = Config::default();
    config.retention.keys = 100 * SECOND;
    let mut rig = start(config);
    for first in (0..40_000).step_by(100) {
        add_sheaf(&mut rig, first..first + 100);
        rig.settle();
        assert!(stored(&mut rig).1 <= 2 * 5000, "{:?} after {first}", stored(&mut rig));
    }
    assert_eq!(repeats(&mut rig, 35_200..40_000).len(), 4800);
}

#[test]
fn a_failure_neither_writes_the_journals_keys_again_nor_costs_the_filters() {
    let mut rig = start(Config::default());
    add_sheaf(&mut rig, 0..20_000);
    // So many make a sheaf of their own, and stay in the journal too.
    assert_eq!(repeats(&mut rig, 20_000..70_000), [0; 0]);
    rig.allow_writes(false);
    assert!(matches!(rig.ask(Request::Probe), Reply::Failed));
    rig.allow_writes(true);
    rig.pass(3 * SECOND);
    rig.pass(3 * SECOND);
    assert_eq!(stored(&mut rig), (2, 70_000));

    rig.allow_writes(false);
    assert!(matches!(rig.ask(Request::Probe), Reply::Failed));
    rig.execute(Vec::new());
    assert!(!rig.has_upkeep());
}
