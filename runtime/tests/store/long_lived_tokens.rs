//! Revocations and spent tokens, where an issuer's tokens work for longer than the window.

use moorline_core::config::Config;
use moorline_core::token::Grant;

use crate::rig::*;

/// Settings under which a token may be 30 days old.
fn monthly(reusable: bool) -> Config {
    let issuers = serde_json::json!([{
        "issuer": "idp", "audience": "us", "jwks_url": "https://idp.test/keys",
        "max_age": "30d", "reusable": reusable,
    }]);
    Config { issuers: serde_json::from_value(issuers).unwrap(), ..Config::default() }
}

fn reusable(mut grant: Grant) -> Grant {
    grant.stub.is_reusable = true;
    grant
}

#[test]
fn a_spent_token_is_remembered_for_its_whole_age_and_bars_no_other() {
    let mut rig = Rig::with(monthly(false));
    let (spent, unspent) = (rig.token("ann"), rig.token("bob"));
    rig.open(&spent).unwrap();
    rig.pass(30 * DAY);
    assert_eq!(rig.open(&spent), Err(TokenError::Used));
    rig.open(&unspent).unwrap();
}

#[test]
fn a_reusable_token_works_until_its_user_is_revoked_however_long_ago() {
    let mut rig = Rig::with(monthly(true));
    let [anns, bobs] = ["ann", "bob"].map(|user| reusable(rig.token(user)));
    rig.open(&anns).unwrap();
    rig.open(&anns).unwrap();
    // A token of the gateway's own is forgotten after a day, which says nothing of these.
    let own = rig.token("cy");
    rig.open(&own).unwrap();
    rig.ask(Request::Revoke("ann".into(), anns.stub.issued));
    rig.pass(30 * DAY);
    assert_eq!(rig.open(&own), Err(TokenError::Forgotten));
    assert_eq!(rig.open(&anns), Err(TokenError::Revoked));
    rig.open(&bobs).unwrap();
}

#[test]
fn raising_the_age_revives_nothing_that_was_forgotten() {
    for is_reusable in [false, true] {
        let mut rig = Rig::new();
        let token = if is_reusable { reusable(rig.token("ann")) } else { rig.token("ann") };
        rig.open(&token).unwrap();
        if is_reusable {
            rig.ask(Request::Revoke("ann".into(), token.stub.issued));
        }
        rig.pass(3 * DAY);
        let mut rig = rig.reconfigured(monthly(is_reusable));
        assert_eq!(rig.open(&token), Err(TokenError::Forgotten));
        rig.session("ann");
    }
}

#[test]
fn what_was_forgotten_under_a_clock_far_ahead_does_not_outlast_a_restart() {
    let mut rig = Rig::new();
    rig.step_wall(400);
    rig.session("ann");
    rig.pass(3 * DAY);
    rig.step_wall(-400);
    assert_eq!(rig.open(&rig.token("ann")), Err(TokenError::Forgotten));
    rig.crash(SECOND).session("ann");
}
