//! Crashes and failed commits lose nothing that was answered, and keep nothing that was not.

use std::time::Duration;

use crate::backend::Backend;
use crate::rig::*;

/// Each has a channel and a key. So many channels take a fold several steps.
const NAMES: usize = 400;

#[test]
fn a_crash_at_any_step_of_upkeep_loses_and_doubles_nothing() {
    let names: Vec<_> = (0..NAMES).map(|index| format!("c{index:03}")).collect();
    let all: Vec<_> = names.iter().map(|name| (&**name, &**name, Some(&**name))).collect();
    let ends = [&names[0], &names[NAMES - 1]];
    for steps in 0.. {
        let mut rig = Rig::new();
        let hold = rig.session("ann");
        let first = rig.append(Some((hold, 1)), &all);
        rig.now = rig.now + 3 * SECOND;
        // Messages keep coming, for a channel that upkeep has passed and one that it has not.
        let (mut seq, more) = (NAMES as u64 + 1, ends.map(|name| (&**name, "more", None)));
        for _ in 0..steps {
            rig.append(Some((hold, seq)), &more);
            seq += 2;
        }
        let was_done = !rig.has_upkeep();

        rig = rig.crash(Duration::ZERO);
        for _ in ["from the journal", "from the tables"] {
            for (name, outcome) in names.iter().zip(&first) {
                let mut expected = vec![&**name];
                expected.extend(ends.contains(&name).then(|| vec!["more"; steps]).iter().flatten());
                assert_eq!(rig.kept(name), expected, "after {steps} steps");
                let position = inside!(*outcome, Outcome::Stored);
                assert_eq!(rig.publish_keyed(name, name), Outcome::Duplicate(position));
            }
            assert_eq!(rig.append(Some((hold, seq - 1)), &more[..1]), [Outcome::Repeat]);
            rig.pass(3 * SECOND);
            rig = rig.crash(SECOND);
        }
        inside!(rig.append(Some((hold, seq)), &more)[0], Outcome::Stored);
        if was_done {
            let has_folds = matches!(rig.store, Backend::Sqlite(_));
            return assert!(steps > 2 || !has_folds, "no crash fell within a fold");
        }
    }
}

#[test]
fn a_failed_commit_leaves_nothing_and_the_store_goes_on() {
    for allow in [Rig::allow_writes, Rig::allow_growth] {
        let mut rig = Rig::new();
        let (hold, large) = (rig.session("ann"), "x".repeat(100_000));
        let first = rig.publish("c", "first");
        rig.ask(Request::Heads(vec!["c".into()]));
        let batch = [("c", "small", Some("key")), ("d", &large, None)];

        allow(&mut rig, false);
        let events = rig.execute(vec![
            Request::Ack(hold, "c".into(), cursor(), first),
            rig.batch(Some((hold, 1)), &batch),
        ]);
        let failed = |event: &Event| matches!(event, Event::Reply(Reply::Failed));
        assert!(events[..2].iter().all(failed), "{events:?}");
        assert!(matches!(events[2..], [Event::Notice(Notice::Doubt)]), "{events:?}");
        assert_eq!(rig.kept("c"), ["first"]);
        assert!(rig.kept("d").is_empty() && rig.describe("c").cursors.is_empty());

        allow(&mut rig, true);
        let again = rig.append(Some((hold, 1)), &batch);
        assert_eq!(
            again.iter().map(|it| inside!(it, Outcome::Stored).offset).collect::<Vec<_>>(),
            [2, 1]
        );
        assert_eq!(rig.crash(SECOND).kept("c"), ["first", "small"]);
    }
}

#[test]
fn an_unwatch_holds_although_its_commit_failed() {
    let mut rig = Rig::new();
    rig.ask(Request::Heads(vec!["left".into(), "kept".into()]));
    rig.allow_writes(false);
    rig.execute(vec![Request::Revoke("bob".into(), 0), Request::Unwatch("left".into())]);
    rig.allow_writes(true);
    for (channel, notices) in [("left", 0), ("kept", 1)] {
        assert_eq!(rig.execute(vec![rig.batch(None, &[(channel, "", None)])]).len(), 1 + notices);
    }
}
