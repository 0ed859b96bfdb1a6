//! Opening, resuming, backing off and closing.

use moorline_core::client::*;
use serde_json::json;

use crate::rig::*;

#[test]
fn a_first_hello_has_a_token_and_later_ones_resume_without_the_backend() {
    let mut rig = Rig::new(Config::default());
    assert_eq!(rig.accept(json!({"resume": "r1"})), json!({"type": "hello", "token": "t1"}));
    rig.cut();
    assert_eq!(rig.open(), json!({"type": "hello", "resume": "r1", "attempt": 1}));
    rig.cut();
    assert_eq!(rig.accept(json!({"resume": "r2"}))["attempt"], 2);
    rig.cut();
    assert_eq!(rig.open(), json!({"type": "hello", "resume": "r2", "attempt": 3}));
    assert_eq!(rig.token_requests.len(), 1);
}

#[test]
fn every_change_of_state_is_an_event() {
    let mut rig = Rig::connected();
    rig.cut();
    rig.open();
    rig.close_with(4403);
    let states: Vec<_> = (rig.events.iter())
        .filter_map(|event| if let Event::State(state, _) = event { Some(*state) } else { None })
        .collect();
    use State::*;
    assert_eq!(states, [Connecting, Connected, Disconnected, Connecting, Failed]);
}

#[test]
fn nothing_is_sent_before_the_welcome_and_something_is_straight_after() {
    let mut rig = Rig::connected();
    rig.cut();
    rig.open();
    rig.say(json!({"type": "heartbeat", "seq": 1}));
    rig.assert_quiet();
    rig.say(welcome());
    assert_eq!(rig.only_sent(), json!({"type": "heartbeat_ack", "seq": 0}));
    rig.cut();
    rig.open();
    rig.publish(1);
    rig.say(welcome());
    assert_eq!(rig.only_sent()["type"], "publish", "anything will do");
}

#[test]
fn a_gateway_that_welcomes_and_at_once_closes_meets_growing_delays() {
    let mut rig = Rig::connected();
    for longest in [100, 200, 400, 800, 1600].into_iter().chain([3000; 30]) {
        rig.cut();
        let delay = rig.wake();
        assert!(ms(longest / 2) <= delay && delay <= ms(longest), "{delay:?} of {longest}");
        rig.accept(json!({}));
    }
}

#[test]
fn delays_start_again_only_once_a_connection_has_stayed_up() {
    let mut rig = Rig::connected();
    for _ in 0..6 {
        rig.cut();
        rig.accept(json!({}));
    }
    rig.pass(ms(9_999));
    rig.cut();
    assert!(rig.wake() >= ms(1500));
    rig.accept(json!({}));
    rig.pass(secs(10));
    rig.cut();
    assert!(rig.wake() <= ms(100));
}

#[test]
fn the_seed_decides_the_jitter() {
    let delay = |seed| {
        let mut rig = Rig::new(Config::default());
        rig.client = Client::new(rig.now, Config::default().into(), seed);
        rig.pump();
        rig.cut();
        rig.wake()
    };
    assert_eq!(delay(1), delay(1));
    assert_ne!(delay(1), delay(2));
}

#[test]
fn retry_after_is_obeyed_even_if_the_close_is_lost() {
    let mut rig = Rig::connected();
    rig.say(json!({"type": "error", "code": 1013, "msg": "busy", "retry_after_ms": 7000}));
    assert_eq!(rig.cause(), Some(Cause::Gateway { code: 1013, msg: "busy".into() }));
    assert!((ms(7000)..=ms(7100)).contains(&rig.wake()));
}

#[test]
fn the_client_fails_with_the_last_cause_after_max_retries() {
    let mut rig = Rig::new(Config { max_retries: Some(2), ..Config::default() });
    let ticket = rig.publish(1);
    rig.pump();
    for _ in 0..2 {
        rig.cut();
        assert_eq!(rig.client.state(), State::Disconnected);
        rig.wake();
    }
    rig.cut();
    let closed = Error::Closed(Cause::Transport("cut".into()));
    assert_eq!((rig.client.state(), rig.client.next_deadline()), (State::Failed, None));
    assert_eq!(rig.answer(ticket), Some(Err(closed.clone())));
    assert_eq!(rig.client.publish(Publish::new("c", "1")), Err(closed));
}

#[test]
fn a_connection_and_a_welcome_are_each_given_up_on_time() {
    let mut rig = Rig::new(Config::default());
    rig.pump();
    assert_eq!(rig.wake(), secs(10));
    assert_eq!((rig.link, rig.cause()), (None, Some(Cause::TimedOut("a connection"))));
    rig.open();
    assert_eq!(rig.wake(), secs(20));
    assert_eq!((rig.link, rig.cause()), (None, Some(Cause::TimedOut("the gateway's welcome"))));
}

#[test]
fn what_an_old_connection_reports_late_is_ignored() {
    let mut rig = Rig::connected();
    let (old, ticket) = (rig.link.unwrap(), rig.publish(1));
    rig.sent();
    rig.cut();
    rig.wake();
    rig.client.handle_open(rig.now, old);
    rig.assert_quiet();
    rig.accept(json!({}));
    rig.sent();
    rig.client.handle_text(rig.now, old, r#"{"type":"published","seq":1}"#);
    rig.client.handle_closed(rig.now, old, Cause::Gateway { code: 4409, msg: "fenced".into() });
    rig.pass(secs(30));
    assert_eq!((rig.client.state(), rig.answer(ticket)), (State::Connected, None));
    rig.client.handle_activity(rig.now, old, false);
    rig.pass(secs(5));
    assert_eq!(rig.cause(), Some(Cause::Silent));
}

#[test]
fn each_close_code_has_its_remedy() {
    let after = |code| {
        let mut rig = Rig::connected();
        rig.close_with(code);
        assert_eq!(rig.cause(), Some(Cause::Gateway { code, msg: "why".into() }));
        let hello = (rig.client.state() != State::Failed).then(|| rig.open())?;
        Some((hello.get("resume").is_some(), hello.get("token").is_some()))
    };
    for code in [1002, 1003, 1007, 1009, 4400, 4403] {
        assert_eq!(after(code), None, "{code}");
    }
    for code in [1000, 1001, 1011, 1012, 1013, 4408] {
        assert_eq!(after(code), Some((true, false)), "{code}");
    }
    assert_eq!(after(4401), Some((true, true)));
    assert_eq!([after(4409), after(4410)], [Some((false, true)); 2]);
}

#[test]
fn unknown_messages_are_ignored_and_broken_ones_end_the_connection() {
    let mut rig = Rig::connected();
    rig.say(json!({"type": "novelty", "offset": "a string"}));
    rig.say(json!({"type": "heartbeat_ack", "seq": 1, "extra": []}));
    assert_eq!(rig.client.state(), State::Connected);
    for broken in ["{", r#"{"type":"message","offset":"1"}"#, r#"{"type":"published","seq":9}"#] {
        rig.say(broken);
        assert!(rig.link.is_none() && matches!(rig.cause(), Some(Cause::Protocol(_))), "{broken}");
        rig.accept(json!({}));
    }
}

#[test]
fn bye_waits_for_publishes_and_acks_across_a_reconnection() {
    let mut rig = Rig::connected();
    rig.subscribe(Subscribe::cursor("k"), 0);
    rig.deliver(1..=2);
    rig.take();
    rig.client.ack("c", at(1)).unwrap();
    rig.cut();
    let ticket = rig.publish(7);
    rig.client.close(rig.now);
    assert_eq!(rig.read(), ["ended: the client is closed"]);
    assert_eq!(rig.client.publish(Publish::new("c", "1")), Err(Error::Closed(Cause::Bye)));
    rig.accept(json!({}));
    assert_eq!(rig.sent().len(), 2);
    rig.store(1);
    rig.say(json!({"type": "subscribed", "channel": "c", "position": at(2), "head": 2}));
    rig.confirm_ack(1);
    assert_eq!(rig.sent().last(), Some(&json!({"type": "bye"})));
    rig.close_with(1000);
    assert_eq!((rig.client.state(), rig.client.next_deadline()), (State::Closed, None));
    assert!(rig.answer(ticket).unwrap().is_ok());
}

#[test]
fn closing_gives_up_on_time_and_says_what_is_unknown() {
    let mut rig = Rig::connected();
    let sent = rig.publish(1);
    rig.sent();
    let unsent = rig.publish(2);
    rig.client.close(rig.now);
    assert_eq!(rig.wake(), secs(10));
    assert_eq!((rig.client.state(), rig.link), (State::Failed, None));
    assert!(rig.is_unknown(sent));
    assert!(matches!(rig.answer(unsent), Some(Err(Error::Closed(Cause::TimedOut(_))))));
}

#[test]
fn closing_with_no_connection_and_nothing_to_send_is_immediate() {
    let mut rig = Rig::new(Config::default());
    rig.pump();
    rig.client.close(rig.now);
    rig.pump();
    assert_eq!((rig.client.state(), rig.link), (State::Closed, None));
}

#[test]
fn a_client_is_small_and_prints_no_secret() {
    assert!(size_of::<WsClient>() <= 1200, "{}", size_of::<WsClient>());
    let mut rig = Rig::new(Config::default());
    rig.pump();
    assert!(!format!("{:?}", rig.client).contains("t1"));
    rig.accept(json!({"resume": "hush"}));
    assert!(!format!("{:?}", rig.client).contains("hush"));
}
