//! Steps of the wall clock.

use crate::rig::*;

#[test]
fn a_step_either_way_changes_no_expiry_and_revives_no_token() {
    for (days, restarts) in [(400, false), (-400, false), (400, true), (-400, true)] {
        let mut rig = Rig::new();
        let token = rig.token("ann");
        let hold = rig.open(&token).unwrap();
        let position = inside!(rig.publish_keyed("c", "k"), Outcome::Stored);
        rig.pass(HOUR);
        rig.step_wall(days);
        rig.pass(HOUR);
        if restarts {
            rig = rig.crash(HOUR);
        } else {
            rig.pass(HOUR);
        }
        rig.pass(21 * HOUR - SECOND);
        assert_eq!(rig.kept("c"), ["k"]);
        assert_eq!(rig.publish_keyed("c", "k"), Outcome::Duplicate(position));
        assert_eq!(rig.open(&token), Err(TokenError::Used));
        assert!(rig.lives(hold));
        rig.pass(SECOND);
        assert!(rig.kept("c").is_empty());
    }
}

#[test]
fn what_a_clock_that_was_ahead_left_is_kept_and_bars_no_other_token() {
    let mut rig = Rig::new();
    rig.step_wall(5);
    let (spent, revoked) = (rig.token("ann"), rig.token("bob"));
    rig.open(&spent).unwrap();
    rig.ask(Request::Revoke("bob".into(), revoked.stub.issued));
    rig.step_wall(-5);
    rig.pass(2 * DAY);
    rig.open(&rig.token("cy")).unwrap();

    let mut rig = rig.crash(SECOND);
    rig.pass(3 * DAY);
    assert_eq!(rig.open(&spent), Err(TokenError::Used));
    assert_eq!(rig.open(&revoked), Err(TokenError::Revoked));
    rig.pass(2 * DAY);
    assert_eq!(rig.open(&spent), Err(TokenError::Forgotten));
}

#[test]
fn ids_rise_through_a_step_back_and_a_restart() {
    let mut rig = Rig::new();
    let first = rig.publish("a", "");
    rig.step_wall(-1);
    let second = rig.publish("b", "");
    rig.step_wall(-1);
    let third = rig.crash(SECOND).publish("c", "");
    assert!(first.id < second.id && second.id < third.id);
}
