//! Tokens, and keeping a session's rights.

use moorline_core::client::*;
use serde_json::json;

use crate::rig::*;

fn with_rights(seconds: u64) -> Rig {
    let mut rig = Rig::new(Config::default());
    rig.accept(json!({"expires_in_ms": seconds * 1000}));
    rig
}

fn asked_at(rig: &Rig) -> Vec<u64> {
    let start = rig.token_requests[0].1;
    rig.token_requests.iter().map(|&(_, at)| (at - start).as_secs()).collect()
}

fn give(rig: &mut Rig, request: usize, token: Result<String, TokenError>) {
    rig.client.handle_token(rig.now, rig.token_requests[request].0, token);
    rig.pump();
}

#[test]
fn rights_are_refreshed_once_in_each_lifetime() {
    let mut rig = with_rights(100);
    rig.idle(secs(300), secs(100));
    assert_eq!(asked_at(&rig), [0, 80, 160, 240]);
    let mut rig = with_rights(DAY);
    rig.idle(secs(DAY), secs(DAY));
    assert_eq!(asked_at(&rig), [0, DAY - 600]);
}

#[test]
fn resuming_does_not_put_a_refresh_off() {
    let mut rig = with_rights(100);
    rig.idle(secs(70), secs(100));
    rig.cut();
    rig.accept(json!({"expires_in_ms": 30_000}));
    rig.idle(secs(29), secs(100));
    assert_eq!(asked_at(&rig), [0, 80]);
}

#[test]
fn a_session_resumes_after_its_first_token_has_expired() {
    let mut rig = with_rights(100);
    rig.idle(secs(120), secs(100));
    rig.cut();
    assert_eq!(rig.open(), json!({"type": "hello", "resume": "r", "attempt": 1}));
}

#[test]
fn rights_that_ended_offline_are_renewed_in_the_resuming_hello() {
    let mut rig = with_rights(100);
    rig.cut();
    rig.pass(secs(120));
    assert_eq!(rig.open(), json!({"type": "hello", "token": "t2", "resume": "r", "attempt": 1}));
}

#[test]
fn a_token_is_kept_for_two_minutes_until_it_is_sent_and_is_never_sent_twice() {
    let mut rig = Rig::new(Config::default());
    rig.pump();
    rig.cut();
    assert_eq!(rig.open()["token"], "t1");
    rig.cut();
    rig.pass(secs(119));
    assert_eq!(rig.token_requests.len(), 2);
    rig.pass(secs(15));
    assert_eq!(rig.open()["token"], "t3");
}

#[test]
fn a_refused_first_token_is_replaced() {
    let mut rig = Rig::new(Config::default());
    rig.open();
    rig.say(json!({"type": "error", "op": "hello", "code": 4401, "msg": "bad signature"}));
    assert!(rig.cause().unwrap().to_string().contains("bad signature"));
    assert_eq!(rig.open(), json!({"type": "hello", "token": "t2"}));
}

#[test]
fn a_refused_refresh_is_tried_again_with_growing_delays() {
    let mut rig = with_rights(20);
    assert_eq!(rig.wake(), secs(16));
    for (token, longest) in [("t2", 1000), ("t3", 2000)] {
        assert_eq!(rig.only_sent(), json!({"type": "refresh", "token": token}));
        rig.say(json!({"type": "error", "op": "refresh", "code": 401, "msg": "already used"}));
        assert!(matches!(rig.events.last(), Some(Event::Warning(it)) if it.contains("already")));
        assert!((ms(longest / 2)..=ms(longest)).contains(&rig.wake()));
    }
    assert_eq!(rig.client.state(), State::Connected);
}

#[test]
fn tokens_that_are_about_to_expire_cause_no_tight_loop() {
    let mut rig = with_rights(0);
    rig.idle(secs(1), secs(0));
    assert_eq!(rig.token_requests.len(), 5);
}

#[test]
fn a_source_that_hangs_is_asked_again_and_its_late_answer_ignored() {
    let mut rig = Rig::new(Config::default());
    rig.backend_up = false;
    rig.pump();
    assert_eq!(rig.wake(), secs(30));
    assert!(matches!(rig.cause(), Some(Cause::Token(TokenError::Transient(_)))));
    rig.wake();
    give(&mut rig, 0, Ok("late".into()));
    assert_eq!(rig.link, None);
    give(&mut rig, 1, Ok("fresh".into()));
    assert_eq!(rig.open()["token"], "fresh");
}

#[test]
fn a_fatal_source_fails_the_client_only_once_rights_have_ended() {
    let fatal = TokenError::Fatal("logged out".into());
    let mut rig = with_rights(10);
    rig.backend_up = false;
    rig.wake();
    give(&mut rig, 1, Err(fatal.clone()));
    assert_eq!(rig.client.state(), State::Connected);
    rig.close_with(4401);
    rig.wake();
    give(&mut rig, 2, Err(fatal.clone()));
    assert_eq!((rig.client.state(), rig.cause()), (State::Failed, Some(Cause::Token(fatal))));
}

#[test]
fn what_one_user_published_never_leaves_with_the_token_of_the_next() {
    let mut rig = Rig::new(Config::default());
    rig.accept(json!({"user": "ann"}));
    let sent = rig.publish_keyed(1);
    assert_eq!(rig.publishes(), [(1, 1)]);
    rig.close_with(4410);
    let unsent = rig.publish(2);
    rig.accept(json!({"user": "bob"}));

    let cause = Cause::Token(TokenError::Fatal("the token is for another user".into()));
    assert_eq!((rig.client.state(), rig.cause()), (State::Failed, Some(cause.clone())));
    assert!(rig.is_unknown(sent));
    assert_eq!(rig.answer(unsent), Some(Err(Error::Closed(cause))));
    rig.assert_quiet();
}
