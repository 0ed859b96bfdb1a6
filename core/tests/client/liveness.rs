//! Heartbeats, and telling a dead connection from a quiet one.

use moorline_core::client::*;
use serde_json::json;

use crate::rig::*;

/// Lets a silent gateway be given up, and says after how many seconds.
fn patience(rig: &mut Rig) -> u64 {
    let start = rig.now;
    while rig.link.is_some() {
        rig.sent();
        rig.wake();
    }
    assert_eq!(rig.cause(), Some(Cause::Silent));
    (rig.now - start).as_secs()
}

#[test]
fn an_idle_link_carries_a_heartbeat_every_25_seconds() {
    let mut rig = Rig::connected();
    let start = rig.now;
    let expected: Vec<_> = (1..=144).map(|n| (start + secs(25 * n), "heartbeat".into())).collect();
    assert_eq!(rig.idle(secs(3600), secs(DAY)), expected);
}

#[test]
fn a_heartbeat_is_answered_before_anything_else() {
    let mut rig = Rig::connected();
    rig.publish(1);
    rig.say(json!({"type": "heartbeat", "seq": 12345}));
    assert_eq!(rig.sent()[0], json!({"type": "heartbeat_ack", "seq": 12345}));
}

#[test]
fn a_socket_that_dies_without_closing_is_given_up() {
    assert_eq!(patience(&mut Rig::connected()), 35);
}

#[test]
fn a_client_that_only_sends_still_finds_a_dead_link() {
    let mut rig = Rig::connected();
    for _ in 0..35 {
        rig.client.signal("c", "1").unwrap();
        rig.sent();
        rig.pass(secs(1));
    }
    assert_eq!(rig.cause(), Some(Cause::Silent));
}

#[test]
fn a_byte_every_30_seconds_is_life_enough() {
    let mut rig = Rig::connected();
    rig.publish(1);
    for _ in 0..20 {
        rig.sent();
        rig.pass(secs(30));
        rig.client.handle_activity(rig.now, rig.link.unwrap());
    }
    assert_eq!(rig.cause(), None);
}

#[test]
fn timers_that_fire_once_a_minute_cause_no_disconnection() {
    let mut rig = Rig::connected();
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
    let mut rig = Rig::connected();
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
    let mut rig = Rig::connected();
    rig.publish(1);
    for expected in [35, 45, 65, 105, 185, 345, 345] {
        assert_eq!(patience(&mut rig), expected);
        rig.accept(json!({}));
    }
    rig.sent();
    rig.store(1);
    assert_eq!(patience(&mut rig), 35);
    rig.accept(json!({"last_seq": 1}));
    assert_eq!(patience(&mut rig), 35);
}
