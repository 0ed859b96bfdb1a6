//! Waiting for one message's receipt. No event is configured here.

use moorline_core::api::{Call, ReceiptQuery};

use crate::rig::*;

/// Ann's phone has been sent three messages on the first shard. Calls go to the second.
fn rig() -> (Rig, Peer) {
    let mut rig = Rig::new();
    rig.post("c", 3);
    let ann = rig.reader("c", json!({"cursor": "phone"}));
    (rig, ann)
}

fn wait(rig: &mut Rig, offset: u64, query: Value) {
    let query: ReceiptQuery = serde_json::from_value(query).unwrap();
    rig.call(Call::receipt(&rig.config, "c", offset, query).unwrap());
}

fn answers(rig: &mut Rig) -> Vec<Value> {
    rig.answers.drain(..).map(|answer| serde_json::from_slice(&answer.body).unwrap()).collect()
}

fn by(user: &str, cursor: &str) -> Value {
    json!({"acknowledged": true, "user": user, "cursor": cursor})
}

fn by_nobody() -> Value {
    json!({"acknowledged": false})
}

#[test]
fn an_ack_on_another_shard_ends_the_waits_that_it_covers_at_once() {
    let (mut rig, ann) = rig();
    (1..=3).for_each(|offset| wait(&mut rig, offset, json!({"wait": 60})));
    assert_eq!(rig.answers, []);
    rig.send(ann, ack("c", 2));
    assert_eq!(answers(&mut rig), [by("ann", "phone"), by("ann", "phone")]);
    rig.pass(60 * SECOND - MILLI);
    assert_eq!(rig.answers, []);
    rig.pass(MILLI);
    assert_eq!(answers(&mut rig), [by_nobody()]);
    assert_eq!(rig.shards[1].inventory(), Inventory::default());
}

#[test]
fn only_the_cursors_that_were_asked_for_count() {
    let (mut rig, ann) = rig();
    rig.call(Call::set_cursor("c", "phone", br#"{"offset":3}"#).unwrap());
    rig.answers.clear();
    wait(&mut rig, 1, json!({}));
    assert_eq!(answers(&mut rig), [by_nobody()]);

    for only in [
        json!({"user": "amy"}),
        json!({"user": "bob"}),
        json!({"cursor": "tablet"}),
        json!({"user": "ann", "cursor": "phone"}),
    ] {
        wait(&mut rig, 1, with(only, json!({"wait": 60})));
    }
    rig.send(ann, ack("c", 3));
    assert_eq!(answers(&mut rig), [by("ann", "phone")]);
    let bob = rig.open("bob");
    rig.send(bob, subscribe("c", json!({"cursor": "tablet"})));
    rig.send(bob, ack("c", 1));
    assert_eq!(answers(&mut rig), [by("bob", "tablet"), by("bob", "tablet")]);
}

#[test]
fn with_lost_notices_the_answer_is_late_and_still_true() {
    for (waited, answered) in [(60, 5), (2, 2)] {
        let (mut rig, ann) = rig();
        rig.link.loses_notices = true;
        wait(&mut rig, 1, json!({"wait": waited}));
        rig.send(ann, ack("c", 1));
        rig.pass(answered * SECOND);
        assert_eq!(answers(&mut rig), [by("ann", "phone")]);
    }
}

#[test]
fn a_wait_outlasts_a_failure_of_the_store_and_does_not_guess_if_it_cannot() {
    let (mut rig, ann) = rig();
    wait(&mut rig, 1, json!({"wait": 2}));
    rig.set_store(Mode::Failing);
    wait(&mut rig, 1, json!({"wait": 60}));
    rig.pass(2 * SECOND);
    assert_eq!(answers(&mut rig).iter().map(|it| &it["code"]).collect::<Vec<_>>(), [503]);
    rig.set_store(Mode::Well);
    rig.send(ann, ack("c", 1));
    assert_eq!(answers(&mut rig), [by("ann", "phone")]);
}

#[test]
fn a_store_that_hangs_does_not_keep_the_caller_waiting_with_it() {
    let (mut rig, _) = rig();
    wait(&mut rig, 1, json!({"wait": 60}));
    rig.set_store(Mode::Stalled);
    wait(&mut rig, 1, json!({"wait": 1}));
    rig.pass(8 * SECOND);
    assert_eq!(rig.answers.drain(..).map(|it| it.status).collect::<Vec<_>>(), [503, 503]);
    rig.set_store(Mode::Well);
    assert_eq!((rig.answers.len(), rig.shards[1].inventory().long_polls), (0, 0));
}

#[test]
fn a_stop_ends_a_wait_with_what_is_true_then() {
    let (mut rig, _) = rig();
    wait(&mut rig, 1, json!({"wait": 60}));
    rig.shards[1].handle_shutdown(rig.now);
    rig.settle();
    assert_eq!(answers(&mut rig), [by_nobody()]);
    assert!(rig.shards[1].is_settled());
}

#[test]
fn an_ack_from_a_lost_log_is_no_receipt_for_the_message_that_took_its_offset() {
    let mut rig =
        Rig::with(|config| config.events.kinds = vec![moorline_core::events::Kind::Receipt]);
    let ann = rig.reader("c", json!({"cursor": "phone"}));
    let backup = rig.link.back_up();
    let lost = rig.post("c", 1).remove(0);
    rig.link.restore(&backup, rig.now);
    rig.send(ann, ack("c", 1));
    assert_eq!(rig.cursors("c"), [1]);
    rig.post("c", 1);
    wait(&mut rig, 1, json!({}));
    assert_eq!(answers(&mut rig), [by_nobody()]);
    for (offset, query) in [(1, json!({"id": lost["id"]})), (2, json!({"wait": 60}))] {
        wait(&mut rig, offset, query);
        assert_eq!(answers(&mut rig)[0]["code"], 404);
    }
    assert_eq!(rig.events("ann"), NOTHING);
}
