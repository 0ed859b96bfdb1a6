//! Scripts that proptest generates, and shrinks to a few steps when one fails.
//!
//! A failure prints its steps as Rust. They belong in `regressions.rs` once the fault is mended.

use moorline_sim::bugs::Bug;
use moorline_sim::plan::{Burst, Channel, Fault, Keys, Setup, Start, Step, Way};
use moorline_sim::{Driver, Plan, Promise, Violation};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, TestError, TestRunner};

/// Each step has a time of its own, so that dropping one leaves the others where they were.
type Script = Vec<(u64, Step)>;

fn step() -> impl Strategy<Value = Step> {
    let client = || 0..3usize;
    let channel = || select(&[Channel::Room(0), Channel::Capped, Channel::Deduped][..]);
    let way = || select(&[Way::Up, Way::Down, Way::Both][..]);
    let span = || 1..3000u64;
    let burst = || {
        (channel(), 1..8u32, 8..10u32, select(&[Keys::None, Keys::Fresh, Keys::Shared(0)][..]))
            .prop_map(|(channel, count, size, keys)| Burst { channel, count, size, keys })
    };
    let start = select(&[Start::Beginning, Start::Live, Start::Last(2), Start::Cursor(true)][..]);
    let fault = prop_oneof![
        span().prop_map(Fault::CrashNode),
        (client(), way(), 0..600usize).prop_map(|(client, way, at)| Fault::Cut(client, way, at)),
        (client(), way(), span()).prop_map(|(site, way, span)| Fault::Stall(site, way, span)),
        (client(), any::<bool>(), span())
            .prop_map(|(client, now, by)| Fault::Straggle(client, now, by)),
        (client(), span()).prop_map(|(client, span)| Fault::CrashClient(client, span)),
        (client(), span()).prop_map(|(shard, span)| Fault::CrashShard(shard, span)),
        span().prop_map(Fault::LoseReplies),
        span().prop_map(Fault::FailCommits),
        client().prop_map(Fault::Twin),
        Just(Fault::Storm),
    ];
    prop_oneof![
        4 => (client(), burst()).prop_map(|(client, burst)| Step::Publish(client, burst)),
        1 => burst().prop_map(Step::Post),
        2 => (client(), channel(), start).prop_map(|(client, of, start)| Step::Subscribe(client, of, start)),
        4 => fault.prop_map(Step::Fault),
    ]
}

fn script() -> impl Strategy<Value = Script> {
    prop::collection::vec((prop_oneof![200..500u64, 200..4000u64], step()), 1..40)
}

fn violation(seed: u64, steps: &Script, bug: Option<Bug>) -> Option<Violation> {
    let setup = Setup { clients: 3, sites: 3, shards: 2, commit: 20, bug, ..Setup::default() };
    moorline_sim::run(&Plan { seed, setup, steps: steps.clone() }, Driver::Queue).violation
}

proptest! {
    #![proptest_config(Config { max_shrink_iters: 5000, failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_script_loses_or_doubles_a_message(seed in any::<u64>().no_shrink(), script in script()) {
        if let Some(violation) = violation(seed, &script, None) {
            prop_assert!(false, "{violation}\nseed {seed}, steps {script:?}");
        }
    }
}

#[test]
fn a_failure_shrinks_to_a_few_steps() {
    for (bug, promise) in
        [(Bug::AnswerBeforeCommit, Promise::NoLoss), (Bug::BlindRetry, Promise::NoDuplicate)]
    {
        let config =
            Config { max_shrink_iters: 600, failure_persistence: None, ..Config::default() };
        let rng = TestRunner::deterministic().new_rng();
        let result = TestRunner::new_with_rng(config, rng).run(&script(), |script| {
            prop_assert!(
                violation(1, &script, Some(bug)).is_none_or(|found| found.promise != promise)
            );
            Ok(())
        });
        let Err(TestError::Fail(_, shrunk)) = result else { panic!("{bug:?} was not found") };
        assert!(shrunk.len() <= 5, "{shrunk:?}");
    }
}
