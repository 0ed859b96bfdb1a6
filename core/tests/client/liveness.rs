//! Heartbeats, and telling a dead connection from a quiet one.

use moorline_core::client::*;
use moorline_core::heartbeat::Probing;
use serde_json::json;

use crate::rig::*;

/// A client that probes in this way, on a link whose round trips take no time.
fn connected(probing: Probing) -> Rig {
    let mut rig = Rig::with_gateways(1, Config { probing, ..Config::default() });
    rig.accept(json!({}));
    rig
}

/// Lets a silent gateway be given up. Gives the milliseconds until each heartbeat, and the end.
fn silence(rig: &mut Rig) -> Vec<u128> {
    let (start, mut times) = (rig.now, Vec::new());
    rig.sent();
    while rig.link.is_some() {
        rig.wake();
        if rig.link.is_none() || rig.sent().iter().any(|frame| frame["type"] == "heartbeat") {
            times.push((rig.now - start).as_millis());
        }
    }
    assert_eq!(rig.cause(), Some(Cause::Silent));
    times
}

fn patience(rig: &mut Rig) -> u128 {
    silence(rig).pop().unwrap() / 1000
}

#[test]
fn an_idle_link_carries_a_heartbeat_every_25_seconds() {
    let mut rig = connected(Probing::Adaptive);
    let start = rig.now;
    let expected: Vec<_> = (1..=144).map(|n| (start + secs(25 * n), "heartbeat".into())).collect();
    assert_eq!(rig.idle(secs(3600), secs(DAY)), expected);
}

#[test]
fn a_heartbeat_is_answered_before_anything_else() {
    let mut rig = connected(Probing::Adaptive);
    rig.publish(1);
    rig.say(json!({"type": "heartbeat", "seq": 12345}));
    assert_eq!(rig.sent()[0], json!({"type": "heartbeat_ack", "seq": 12345}));
}

#[test]
fn the_hello_says_whether_the_client_probes_and_whether_it_answers_promptly() {
    let hello = Rig::with_gateways(1, Config::default()).open();
    assert_eq!(hello, json!({"type": "hello", "token": "t1", "prompt": true, "probes": true}));
}

#[test]
fn an_idle_socket_that_dies_without_closing_is_given_up_after_three_heartbeats() {
    for probing in [Probing::Adaptive, Probing::Off] {
        assert_eq!(silence(&mut connected(probing)), [25_000, 28_000, 31_000, 34_000]);
    }
    assert_eq!(silence(&mut connected(Probing::Fixed)), [5000, 10_000, 15_000, 23_000]);
}

#[test]
fn a_link_is_probed_while_an_answer_or_the_rest_of_a_message_is_awaited() {
    let causes: [fn(&mut Rig); 4] = [
        |rig| _ = rig.publish(1),
        |rig| rig.client.subscribe("c", Subscribe::live()).unwrap(),
        |rig| _ = rig.client.history("c", None, 1).unwrap(),
        |rig| rig.client.handle_activity(rig.now, rig.link.unwrap(), true),
    ];
    for cause in causes {
        let mut rig = connected(Probing::Adaptive);
        cause(&mut rig);
        let times = silence(&mut rig);
        assert!(matches!(times[..], [1050..=1100, _, _, 4650..=4700]), "{times:?}");
    }
}

#[test]
fn a_slow_store_costs_a_probe_a_second_and_no_connection() {
    let mut rig = connected(Probing::Adaptive);
    rig.publish(1);
    rig.sent();
    assert!((50..60).contains(&rig.idle(secs(60), secs(DAY)).len()));
    assert_eq!(patience(&mut rig), 4, "it is still probing");
}

#[test]
fn a_stream_is_not_probed_while_it_flows_and_only_briefly_once_it_has_stopped() {
    let stream = || {
        let mut rig = connected(Probing::Adaptive);
        rig.subscribe(Subscribe::live(), 0);
        for offset in 1..=20 {
            assert_eq!(rig.idle(secs(1), secs(DAY)), []);
            rig.deliver([offset]);
        }
        rig
    };
    assert_eq!(patience(&mut stream()), 4);
    assert_eq!(stream().idle(secs(20), secs(DAY)).len(), 2);
}

#[test]
fn waits_follow_the_round_trips_which_are_measured_on_a_busy_link_too() {
    let mut rig = connected(Probing::Adaptive);
    let mut probes = 0;
    for seq in 1..=60 {
        rig.publish(seq);
        let probe = rig.sent().into_iter().find(|frame| frame["type"] == "heartbeat");
        rig.pass(ms(500));
        rig.store(seq);
        if let Some(probe) = probe {
            probes += 1;
            rig.say(with(probe, json!({"type": "heartbeat_ack"})));
        }
    }
    assert_eq!((probes, silence(&mut rig)), (1, vec![1500, 4500, 7500, 10_500]));
}

#[test]
fn a_client_that_only_sends_still_finds_a_dead_link() {
    let mut rig = connected(Probing::Adaptive);
    for _ in 0..8 {
        rig.client.signal("c", "1").unwrap();
        rig.sent();
        rig.pass(secs(1));
    }
    assert_eq!(rig.cause(), Some(Cause::Silent));
}

#[test]
fn any_byte_is_life_enough() {
    for (probing, gap) in [(Probing::Adaptive, 4), (Probing::Off, 30)] {
        let mut rig = connected(probing);
        rig.publish(1);
        for _ in 0..20 {
            rig.sent();
            rig.pass(secs(gap));
            rig.client.handle_activity(rig.now, rig.link.unwrap(), false);
        }
        assert_eq!(rig.cause(), None);
    }
}

#[test]
fn a_process_that_was_frozen_reads_before_it_judges() {
    let mut rig = connected(Probing::Adaptive);
    rig.publish(1);
    rig.sent();
    rig.pass(secs(4));
    rig.now += secs(30);
    rig.client.handle_timeout(rig.now);
    rig.store(1);
    rig.idle(secs(60), secs(DAY));
    assert_eq!(rig.cause(), None);
}

#[test]
fn timers_that_fire_once_a_minute_cause_no_disconnection() {
    let mut rig = connected(Probing::Adaptive);
    for _ in 0..30 {
        rig.now += secs(60);
        rig.client.handle_timeout(rig.now);
        assert_eq!(rig.only_sent()["type"], "heartbeat");
        rig.say(json!({"type": "heartbeat_ack"}));
    }
    assert_eq!(rig.cause(), None);
}

#[test]
fn a_publish_after_a_long_sleep_goes_straight_to_a_new_connection() {
    let mut rig = connected(Probing::Adaptive);
    rig.now += ms(89_999);
    rig.publish(1);
    assert_eq!(rig.publishes(), [(1, 1)]);
    rig.store(1);
    rig.now += secs(90);
    rig.publish(2);
    rig.assert_quiet();
    assert!(rig.wake() <= ms(100));
    rig.accept(json!({"last_seq": 1}));
    assert_eq!(rig.publishes(), [(2, 2)]);
}

#[test]
fn a_publish_that_is_slow_to_cross_gets_ever_more_time() {
    let mut rig = connected(Probing::Adaptive);
    rig.publish(1);
    for expected in [4, 8, 18, 38, 78, 158, 318, 318] {
        assert_eq!(patience(&mut rig), expected);
        assert_eq!(rig.accept(json!({}))["prompt"] == true, expected == 4);
    }
    rig.sent();
    rig.store(1);
    rig.publish(2);
    assert_eq!(patience(&mut rig), 4);
}
