//! Choosing among several gateways.

use moorline_core::client::*;
use serde_json::json;

use crate::rig::*;

fn connected(gateways: usize) -> Rig {
    let mut rig = Rig::with_gateways(gateways, Config::default());
    rig.accept(json!({}));
    rig
}

/// Refuses the next attempt, and says which gateway it was at.
fn refuse(rig: &mut Rig) -> usize {
    rig.pump();
    while rig.link.is_none() {
        rig.wake();
    }
    let gateway = rig.client.gateway();
    rig.cut();
    gateway
}

/// Cuts a connection that has stayed up.
fn lose_after_a_while(rig: &mut Rig) {
    rig.idle(secs(10), secs(DAY));
    rig.cut();
}

#[test]
fn gateways_that_refuse_are_tried_in_turn() {
    let mut rig = Rig::with_gateways(3, Config::default());
    let tried: Vec<_> = (0..15).map(|_| refuse(&mut rig)).collect();
    assert_eq!(tried, [0, 1, 2].repeat(5));
}

#[test]
fn the_session_and_its_unanswered_publishes_go_on_at_the_next_gateway() {
    let mut rig = connected(2);
    rig.publish(7);
    rig.sent();
    rig.pass(secs(5));
    assert_eq!(rig.accept(json!({}))["resume"], "r");
    assert_eq!((rig.client.gateway(), rig.publishes()), (1, vec![(1, 7)]));
    rig.store(1);
    rig.idle(secs(3600), secs(DAY));
    assert_eq!(rig.client.gateway(), 1, "it stays where all is well");
}

#[test]
fn only_what_another_gateway_might_do_better_moves_the_client() {
    let next = |code| {
        let mut rig = connected(2);
        rig.close_with(code);
        rig.client.gateway()
    };
    assert_eq!([1001, 1012, 1013, 4401, 4408, 4409, 4410].map(next), [1, 1, 1, 0, 0, 0, 0]);
}

#[test]
fn a_gateway_has_3_s_to_answer_while_another_is_untried_and_the_full_time_after_that() {
    let mut rig = Rig::with_gateways(3, Config::default());
    rig.pump();
    assert_eq!(rig.wake(), secs(3));
    rig.open();
    assert_eq!(
        (rig.wake(), rig.cause()),
        (secs(3), Some(Cause::TimedOut("the gateway's welcome")))
    );
    for gateway in [2, 0, 1] {
        rig.wake();
        assert_eq!((rig.client.gateway(), rig.wake()), (gateway, secs(10)));
    }
}

#[test]
fn a_broken_gateway_is_passed_over_until_nothing_else_works_and_is_mended_by_a_welcome() {
    let mut rig = Rig::with_gateways(2, Config::default());
    for _ in 0..3 {
        assert_eq!(refuse(&mut rig), 0);
        rig.accept(json!({}));
        lose_after_a_while(&mut rig);
    }
    rig.accept(json!({}));
    assert_eq!(rig.client.gateway(), 1);
    lose_after_a_while(&mut rig);
    assert_eq!(refuse(&mut rig), 1);
    rig.accept(json!({}));
    assert_eq!(rig.client.gateway(), 0);
    lose_after_a_while(&mut rig);
    assert_eq!(refuse(&mut rig), 1);
    assert_eq!(rig.client.gateway(), 0);
}

#[test]
fn a_gateway_that_answers_ever_later_is_left_only_if_another_is_healthy() {
    let states = |gateways| {
        let mut rig = connected(gateways);
        [1600, 1600, 1600, 2900, 3000].map(|delay| {
            rig.wake();
            let heartbeat = rig.only_sent();
            rig.pass(ms(delay));
            rig.sent();
            rig.say(with(heartbeat, json!({"type": "heartbeat_ack"})));
            rig.client.state() == State::Connected
        })
    };
    assert_eq!([states(1), states(2)], [[true; 5], [true, true, true, true, false]]);
}

#[test]
fn retry_after_holds_for_the_next_gateway_too() {
    let mut rig = connected(2);
    rig.say(json!({"type": "error", "code": 1012, "msg": "restarting", "retry_after_ms": 2000}));
    assert!(rig.wake() > secs(2));
    assert_eq!((rig.client.gateway(), rig.client.state()), (1, State::Connecting));
}
