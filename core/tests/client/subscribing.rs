//! Subscriptions, acks, retries and history.

use moorline_core::client::*;
use moorline_core::id::MessageId;
use moorline_core::position::Position;
use serde_json::{Value, json};

use crate::rig::*;

fn gap(reason: &str, offset: u64) -> Value {
    json!({"type": "gap", "channel": "c", "reason": reason, "position": at(offset)})
}

fn signal() -> Value {
    json!({"type": "signal", "channel": "c", "from": "bob", "data": 0})
}

fn forbidden(op: &str, channel: &str) -> Value {
    json!({"type": "error", "op": op, "channel": channel, "code": 403, "msg": "no"})
}

/// A reader with a cursor, who has taken the first of `count` messages.
fn reading(count: u64) -> Rig {
    let mut rig = Rig::connected();
    rig.subscribe(Subscribe::cursor("k").redeliver(), 0);
    rig.deliver(1..=count);
    assert_eq!(rig.take().unwrap(), "1");
    rig
}

#[test]
fn every_start_is_resumed_from_the_position_that_the_gateway_gave() {
    let after = json!({"after": at(7)});
    let cursor = json!({"cursor": "k", "redeliver": true});
    for (start, first, again) in [
        (Subscribe::live(), json!({}), after.clone()),
        (Subscribe::last(3), json!({"last": 3}), after.clone()),
        (Subscribe::after(Position::trusted(7)), json!({"after": {"offset": 7}}), after.clone()),
        (Subscribe::cursor("k").redeliver(), cursor.clone(), with(cursor, after)),
    ] {
        let request = |fields| with(json!({"type": "subscribe", "channel": "c"}), fields);
        let mut rig = Rig::connected();
        assert_eq!(rig.subscribe(start, 7), request(first));
        rig.close_with(4410);
        rig.accept(json!({}));
        assert_eq!(rig.confirm(7), request(again));
        assert_eq!(rig.take(), None);
    }
}

#[test]
fn a_message_keeps_its_fields_and_its_bytes() {
    let mut rig = Rig::connected();
    rig.subscribe(Subscribe::live(), 0);
    let fields = r#""channel":"c","offset":1,"id":"10","time":5,"from":"é\"","headers":{"a":"b"},"data":[1.0 ,"\u00e9"]}"#;
    rig.say(format!(r#"{{"type":"message",{fields}"#));
    rig.say(with(Rig::message(2), json!({"data": null})));
    let [first, second] = [(); 2].map(|()| match rig.client.poll_delivery("c") {
        Some(Delivery::Message(message)) => message,
        other => panic!("{other:?}"),
    });
    assert_eq!(serde_json::to_string(&first).unwrap(), format!("{{{fields}"));
    assert_eq!(second.data.get(), "null");
}

#[test]
fn a_reader_is_told_once_for_each_run_of_deliveries() {
    let told = |rig: &Rig| rig.events.iter().filter(|it| matches!(it, Event::Readable(_))).count();
    let mut rig = reading(3);
    rig.deliver([4]);
    assert_eq!(told(&rig), 2);
    rig.read();
    rig.deliver([5]);
    assert_eq!(told(&rig), 3);
}

#[test]
fn a_handler_blocked_through_a_reconnection_sees_each_message_once() {
    let mut rig = reading(3);
    rig.deliver([1]);
    rig.cut();
    rig.accept(json!({}));
    assert_eq!(rig.confirm(3)["after"], json!(at(3)));
    rig.deliver([2, 3, 4]);
    assert_eq!(rig.read(), ["2", "3", "4"]);
}

#[test]
fn gaps_and_signals_keep_their_place_and_a_gap_moves_the_position() {
    let mut rig = reading(2);
    rig.say(signal());
    rig.say(gap("expired", 8));
    rig.cut();
    rig.accept(json!({}));
    assert_eq!(rig.confirm(8)["after"], json!(at(8)));
    rig.deliver([9]);
    assert_eq!(rig.read(), ["2", "signal 0", "Expired 8", "9"]);
}

#[test]
fn a_hole_or_a_new_log_without_a_gap_is_never_passed_on() {
    for message in [Rig::message(3), with(Rig::message(1), json!({"id": "999"}))] {
        let mut rig = reading(1);
        rig.say(message);
        assert!(matches!(rig.cause(), Some(Cause::Protocol(_))));
        assert_eq!(rig.take(), None);
    }
}

#[test]
fn acks_are_merged_move_only_forward_and_survive_a_reconnection() {
    let mut rig = reading(3);
    assert!(matches!(rig.client.ack("c", at(2)), Err(Error::Invalid(_))));
    rig.read();
    [2, 3, 1].into_iter().for_each(|offset| rig.client.ack("c", at(offset)).unwrap());
    assert_eq!(rig.only_sent()["offset"], 3);
    for is_lost in [true, false] {
        rig.cut();
        rig.accept(json!({}));
        rig.confirm(3);
        if is_lost {
            rig.confirm_ack(3);
            assert!(matches!(rig.events.last(), Some(Event::Acked(_, 3))));
        }
        rig.assert_quiet();
    }
}

#[test]
fn acks_from_before_a_reset_never_reach_the_new_log() {
    let mut rig = reading(2);
    rig.client.ack("c", at(1)).unwrap();
    rig.say(gap("reset", 0));
    for offset in 1..=3 {
        rig.say(with(Rig::message(offset), json!({"id": format!("90{offset}")})));
    }
    assert_eq!(rig.take().unwrap(), "2");
    rig.client.ack("c", at(2)).unwrap();
    assert_eq!(rig.read(), ["Reset 0", "1", "2", "3"]);
    rig.client.ack("c", at(2)).unwrap();
    rig.assert_quiet();
    rig.client.ack("c", Position { offset: 1, id: MessageId::new(901) }).unwrap();
    assert_eq!(rig.only_sent(), json!({"type": "ack", "channel": "c", "offset": 1, "id": "901"}));
}

#[test]
fn a_failed_message_is_redelivered_before_any_later_one() {
    let mut rig = reading(2);
    rig.client.retry(rig.now, "c").unwrap();
    rig.deliver([3]);
    assert_eq!(rig.take(), None);
    rig.pass(secs(3));
    rig.deliver([1, 1]);
    assert!(matches!(rig.events.last(), Some(Event::Readable(_))));
    assert_eq!(rig.read(), ["1 again", "2", "3"]);
    rig.pass(secs(10));
    rig.assert_quiet();
}

#[test]
fn a_failed_message_that_is_not_redelivered_is_subscribed_for() {
    let mut rig = reading(3);
    rig.take();
    rig.client.retry(rig.now, "c").unwrap();
    assert_eq!(rig.wake(), secs(5));
    rig.deliver([4]);
    rig.confirm_leaving();
    assert_eq!(rig.confirm(1)["after"], json!(at(1)));
    rig.deliver(2..=4);
    assert_eq!(rig.read(), ["2 again", "3", "4"]);
}

#[test]
fn nothing_follows_a_failed_message_when_the_subscription_ends() {
    for fails_first in [true, false] {
        let mut rig = reading(2);
        for is_failure in [fails_first, !fails_first] {
            if is_failure {
                rig.client.retry(rig.now, "c").unwrap();
            } else {
                rig.say(forbidden("subscribe", "c"));
            }
        }
        assert_eq!(rig.read(), ["ended: refused (403): no"]);
    }
}

#[test]
fn a_reader_who_stops_is_paused_at_the_bound_and_catches_up_later() {
    let frame = Rig::message(1).to_string().len();
    for unread in [Bound { messages: 4, bytes: 9999 }, Bound { messages: 99, bytes: 4 * frame }] {
        let mut rig = Rig::connected_with(Config { unread, ..Config::default() });
        rig.subscribe(Subscribe::live(), 0);
        rig.deliver(1..=4);
        rig.say(signal());
        rig.assert_quiet();
        rig.deliver(5..=9);
        rig.confirm_leaving();
        rig.cut();
        rig.accept(json!({}));
        let ticket = rig.publish(1);
        assert_eq!(rig.publishes(), [(1, 1)]);
        rig.store(1);
        assert!(rig.answer(ticket).is_some());
        rig.take();
        rig.assert_quiet();
        rig.take();
        assert_eq!(rig.confirm(4)["after"], json!(at(4)));
        rig.deliver(5..=6);
        assert_eq!(rig.read(), ["3", "4", "5", "6"]);
    }
}

#[test]
fn a_new_subscription_waits_for_the_last_ack_of_the_old_and_gets_none_of_its_messages() {
    let mut rig = reading(2);
    rig.client.ack("c", at(1)).unwrap();
    rig.client.unsubscribe("c");
    rig.client.subscribe("c", Subscribe::cursor("k")).unwrap();
    rig.deliver([3]);
    rig.confirm_ack(1);
    assert_eq!(rig.only_sent()["type"], "unsubscribe");
    rig.say(forbidden("subscribe", "c"));
    rig.say(json!({"type": "unsubscribed", "channel": "c"}));
    rig.confirm(1);
    rig.deliver([2]);
    assert_eq!(rig.read(), ["started 1", "2"]);
}

#[test]
fn a_subscription_dropped_before_its_answer_is_still_left() {
    let mut rig = Rig::connected();
    rig.client.subscribe("c", Subscribe::live()).unwrap();
    rig.sent();
    rig.client.unsubscribe("c");
    rig.assert_quiet();
    rig.say(json!({"type": "subscribed", "channel": "c", "position": at(0), "head": 0}));
    rig.confirm_leaving();
    rig.assert_quiet();
}

#[test]
fn a_subscription_ends_after_what_it_holds_and_is_not_asked_for_again() {
    let mut rig = reading(2);
    rig.say(forbidden("subscribe", "c"));
    rig.cut();
    rig.accept(json!({}));
    rig.assert_quiet();
    assert_eq!(rig.read(), ["2", "ended: refused (403): no"]);
    rig.subscribe(Subscribe::live(), 2);
    rig.deliver([3]);
    rig.close_with(4403);
    assert_eq!(rig.read(), ["3", "ended: the gateway closed the connection (4403): why"]);
}

#[test]
fn misuse_is_refused_at_the_call() {
    let mut rig = reading(1);
    rig.client.ack("c", at(1)).unwrap();
    rig.client.subscribe("plain", Subscribe::live()).unwrap();
    let calls = [
        rig.client.subscribe("c", Subscribe::live()),
        rig.client.subscribe("", Subscribe::live()),
        rig.client.subscribe("d", Subscribe::cursor("")),
        rig.client.subscribe("d", Subscribe::live().redeliver()),
        rig.client.ack("plain", at(0)),
        rig.client.ack("d", at(0)),
        rig.client.retry(rig.now, "c"),
        rig.client.retry(rig.now, "plain"),
        rig.client.history("*", None, 1).map(drop),
    ];
    assert!(calls.iter().all(|call| matches!(call, Err(Error::Invalid(_)))), "{calls:?}");
}

#[test]
fn history_is_asked_again_after_a_cut_and_answered_by_channel() {
    let mut rig = Rig::connected();
    let page = rig.client.history("c", Some(3), 2).unwrap();
    let denied = rig.client.history("d", None, 5).unwrap();
    let asked = rig.sent();
    assert_eq!(asked[0], json!({"type": "history", "channel": "c", "before": 3, "limit": 2}));
    rig.cut();
    rig.accept(json!({}));
    assert_eq!(rig.sent(), asked);
    rig.say(forbidden("history", "d"));
    assert!(matches!(rig.events.last(), Some(Event::History(it, Err(_))) if *it == denied));
    rig.say(json!({"type": "history", "channel": "c", "messages": ([1, 2].map(Rig::message))}));
    let Some(Event::History(ticket, Ok(messages))) = rig.events.last() else { panic!() };
    assert_eq!(*ticket, page);
    assert_eq!(messages.iter().map(Message::position).collect::<Vec<_>>(), [at(1), at(2)]);
}

#[test]
fn requests_for_history_are_bounded_and_fail_with_the_client() {
    let mut rig = Rig::connected();
    (0..1000).for_each(|_| _ = rig.client.history("c", None, 1).unwrap());
    assert_eq!(rig.client.history("c", None, 1), Err(Error::OutboxFull));
    rig.close_with(4403);
    let failed = |event: &&Event| matches!(event, Event::History(_, Err(Error::Closed(_))));
    assert_eq!(rig.events.iter().filter(failed).count(), 1000);
}
