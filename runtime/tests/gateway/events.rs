//! What is written to `$events`, and when.

use moorline_core::api::Call;
use moorline_core::events::{CHANNEL, Kind};

use crate::rig::*;

fn rig_with(change: impl FnOnce(&mut Config)) -> Rig {
    Rig::with(|config| {
        config.events.kinds = Kind::ALL.into();
        change(config);
    })
}

fn with_cursor(rig: &mut Rig, channel: &str) -> Peer {
    rig.reader(channel, json!({"cursor": "phone"}))
}

#[test]
fn a_sessions_life_is_told_with_its_fields() {
    let mut rig = rig_with(|_| {});
    let positions = rig.post("c", 3);
    let ann = with_cursor(&mut rig, "c");
    rig.send(ann, ack("c", 2));
    rig.send(ann, bye());
    let expected = [
        json!({"event": "opened"}),
        json!({"event": "online", "sessions_online": 1}),
        json!({"event": "receipt", "channel": "c", "cursor": "phone", "after": 0, "position": positions[1]}),
        json!({"event": "offline", "sessions_online": 0}),
        json!({"event": "ended", "reason": "bye"}),
    ];
    let whose = json!({"user": "ann", "session": rig[ann].welcome["session"]});
    assert_eq!(rig.event_data(), expected.map(|event| with(event, whose.clone())));
}

#[test]
fn only_the_kinds_that_are_configured_are_written() {
    let names = ["opened", "online", "offline", "ended bye", "receipt 0..1"];
    for (kind, name) in Kind::ALL.into_iter().zip(names) {
        let mut rig = rig_with(|config| config.events.kinds = vec![kind]);
        rig.post("c", 1);
        let ann = with_cursor(&mut rig, "c");
        rig.send_all(ann, [ack("c", 1), bye()]);
        assert_eq!(rig.events("ann"), [name]);
        let has_lease = rig.link.count(|it| matches!(it, Request::Seat(_))) > 0;
        assert_eq!(has_lease, matches!(kind, Kind::Online | Kind::Offline));
    }
}

#[test]
fn a_revocation_ends_each_session_once_and_counts_them_down() {
    let mut rig = rig_with(|config| config.retention.sessions = SECOND);
    for shard in [0, 1] {
        let token = rig.token_for("ann", 5);
        rig.welcomed(shard, json!({"token": token}));
    }
    rig.revoke("ann");
    rig.revoke("ann");
    // Their rows expire meanwhile.
    rig.pass(30 * SECOND);
    let ending = ["offline", "ended revoked"];
    assert_eq!(rig.events("ann")[4..], [ending, ending].concat());
    let counts: Vec<_> =
        rig.event_data().iter().filter_map(|it| it["sessions_online"].as_u64()).collect();
    assert_eq!((counts, rig.link.rows("sessions")), (vec![1, 2, 1, 0], 0));
}

#[test]
fn a_session_that_nobody_resumes_goes_offline_and_then_expires() {
    let mut rig = rig_with(|config| config.retention.sessions = 60 * SECOND);
    let token = rig.token_for("ann", 5);
    rig.welcomed(0, json!({"token": token}));
    rig.pass(16 * SECOND);
    assert_eq!(rig.events("ann"), ["opened", "online"]);
    rig.pass(48 * SECOND);
    assert_eq!(rig.events("ann")[2..], ["offline"]);
    rig.pass(2 * SECOND);
    assert_eq!(rig.events("ann")[2..], ["offline", "ended expired"]);
}

#[test]
fn a_receipt_is_written_only_when_a_users_cursor_moves() {
    let mut rig = rig_with(|config| config.events.kinds = vec![Kind::Receipt]);
    rig.post("c", 3);
    let (ann, twin) = (with_cursor(&mut rig, "c"), with_cursor(&mut rig, "c"));
    for (peer, offset) in [(ann, 2), (ann, 2), (twin, 1), (twin, 3), (ann, 3)] {
        rig.send(peer, ack("c", offset));
    }
    rig.call(Call::set_cursor("c", "worker", br#"{"offset":3}"#).unwrap());
    assert_eq!(rig.events("ann"), ["receipt 0..2", "receipt 2..3"]);
    assert_eq!(rig.event_data().len(), 2);
}

#[test]
fn events_are_delivered_like_any_message_and_acking_them_leaves_no_receipt() {
    let mut rig = rig_with(|_| {});
    let token = rig.token_with("ops", |claims| claims.subscribe = vec![CHANNEL.into()]);
    let ops = rig.welcomed(0, json!({"token": token}));
    rig.ask(ops, subscribe(CHANNEL, json!({"cursor": "k"})));
    let ann = rig.open_on(1, "ann");
    assert_eq!(rig.heard(ops), messages(3..=4));
    assert_eq!(rig.ask(ops, ack(CHANNEL, 4)), ["acked 4"]);
    assert_eq!(rig.ask(ann, subscribe(CHANNEL, json!({}))), ["error 403 subscribe"]);
    rig.hang_up(ann);
    assert_eq!(rig.heard_in(ops, 13 * SECOND), ["message 5"]);
}

#[test]
fn an_event_is_written_once_whether_or_not_the_first_try_was_committed() {
    for mode in [Mode::Failing, Mode::Unsure] {
        let mut rig = rig_with(|_| {});
        rig.post("c", 1);
        let ann = with_cursor(&mut rig, "c");
        rig.set_store(mode);
        rig.send(ann, ack("c", 1));
        rig.set_store(Mode::Well);
        rig.pass(6 * SECOND);
        let ann = rig.welcomed(1, rig.resuming(ann));
        rig.send_all(ann, [subscribe("c", json!({"cursor": "phone"})), heartbeat()]);
        rig.send(ann, ack("c", 1));
        rig.pass(30 * SECOND);
        assert_eq!(rig.events("ann"), ["opened", "online", "receipt 0..1"], "{mode:?}");
    }
}

#[test]
fn a_full_store_refuses_publishes_and_still_writes_events() {
    let mut rig = rig_with(|config| config.limits.storage_size = Some(1));
    let ann = rig.open("ann");
    assert_eq!(rig.ask(ann, publish(1, "c")), ["error 507 publish"]);
    rig.send(ann, bye());
    assert_eq!(rig.events("ann"), ["opened", "online", "offline", "ended bye"]);
}
