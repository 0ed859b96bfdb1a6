//! Acks, and the window of messages that wait for one.

use moorline_core::api::{Call, ReadQuery};

use crate::rig::*;

fn moves(rig: &Rig) -> usize {
    rig.link.count(|request| matches!(request, Request::Ack(..)))
}

#[test]
fn at_most_a_thousand_messages_are_unacknowledged() {
    let mut rig = Rig::new();
    let peer = rig.reader("a", json!({"cursor": "c"}));
    rig.post("a", 999);
    rig.post("a", 4);
    assert_eq!(rig.heard(peer), messages(1..=1000));
    assert_eq!(rig.ask(peer, ack("a", 2)), ["message 1001", "message 1002", "acked 2"]);
    assert_eq!(rig.ask(peer, ack("a", 2)), ["acked 2"]);
}

#[test]
fn an_ack_needs_a_cursor_and_cannot_pass_what_was_sent() {
    let mut rig = Rig::with(|config| config.limits.unacknowledged = 2);
    rig.post("a", 3);
    let (plain, peer) = (rig.reader("a", json!({})), rig.reader("a", json!({"cursor": "c"})));
    for (peer, refused) in [(plain, ack("a", 1)), (peer, ack("b", 0)), (peer, ack("a", 3))] {
        assert_eq!(rig.ask(peer, refused), ["error 400 ack"]);
    }
    assert_eq!(moves(&rig), 0);
    assert_eq!(rig.ask(peer, ack("a", 2)), ["message 3", "acked 2"]);
}

#[test]
fn a_cursor_only_moves_forward_and_keeps_the_id_of_its_message() {
    let mut rig = Rig::new();
    let at = rig.post("a", 4);
    let peer = rig.reader("a", json!({"cursor": "c"}));
    assert_eq!(rig.ask(peer, ack("a", 3)), ["acked 3"]);
    assert_eq!(rig.ask(peer, ack("a", 1)), ["acked 3"]);
    rig.send(peer, subscribe("a", json!({"cursor": "c"})));
    assert_eq!(rig.frames(peer)[0]["position"], at[2]);
}

#[test]
fn a_cursor_belongs_to_one_user() {
    let mut rig = Rig::new();
    rig.post("a", 1);
    let (ann, bob) = (rig.reader("a", json!({"cursor": "c"})), rig.open("bob"));
    rig.send(ann, ack("a", 1));
    let heard = rig.ask(bob, subscribe("a", json!({"cursor": "c"})));
    assert_eq!(heard, ["subscribed at 0 of 1", "message 1"]);
}

#[test]
fn the_api_has_no_cursor_of_its_own_under_a_webhooks_name() {
    let name = "$webhook:shop";
    let query = ReadQuery { cursor: Some(name.into()), ..ReadQuery::default() };
    for call in [
        Call::set_cursor("a", name, br#"{"offset":0}"#),
        Call::delete_cursor("a", name, None),
        Call::read(&Config::default(), "a", query),
    ] {
        let refusal = call.unwrap_err();
        assert_eq!(refusal.status, 400);
        assert!(str::from_utf8(&refusal.body).unwrap().contains("a webhook's cursor"));
    }
    assert!(Call::delete_cursor("a", name, Some("ann")).is_ok());
}

#[test]
fn acked_never_names_more_than_this_connection_was_sent() {
    let mut rig = Rig::with(|config| config.limits.unacknowledged = 1);
    rig.post("a", 3);
    let [slow, quick] = [(); 2].map(|()| rig.reader("a", json!({"cursor": "c"})));
    (1..=3).for_each(|offset| rig.send(quick, ack("a", offset)));
    assert_eq!(rig.ask(slow, ack("a", 1)), ["message 2", "acked 1"]);
    assert_eq!(rig.cursors("a"), [3]);
}

#[test]
fn a_run_of_acks_is_one_move_of_the_cursor() {
    let mut rig = Rig::new();
    rig.post("a", 3);
    let peer = rig.reader("a", json!({"cursor": "c"}));
    rig.send_all(peer, [1, 2, 3].map(|offset| ack("a", offset)));
    assert_eq!(rig.heard(peer), ["acked 3"]);
    assert_eq!((moves(&rig), rig.cursors("a")), (1, vec![3]));
}

#[test]
fn an_older_ack_in_the_same_read_does_not_undo_a_newer() {
    let mut rig = Rig::new();
    rig.post("a", 3);
    let peer = rig.reader("a", json!({"cursor": "c"}));
    rig.send_all(peer, [ack("a", 2), ack("a", 1)]);
    assert_eq!(rig.cursors("a"), [2]);
}

#[test]
fn acks_of_different_channels_or_connections_are_not_merged() {
    let mut rig = Rig::new();
    rig.post("a", 1);
    rig.post("b", 3);
    let [first, second] = [(); 2].map(|()| rig.reader("b", json!({"cursor": "c"})));
    rig.ask(first, subscribe("a", json!({"cursor": "c"})));
    rig[first].push(ack("a", 1));
    rig[first].push(ack("b", 2));
    rig.send(second, ack("b", 3));
    assert_eq!(rig.heard(first), ["acked 1", "acked 2"]);
    assert_eq!(rig.heard(second), ["acked 3"]);
    assert_eq!((rig.cursors("a"), rig.cursors("b")), (vec![1], vec![3]));
}

#[test]
fn an_ack_whose_id_is_not_the_one_at_its_offset_is_refused() {
    let mut rig = Rig::with(|config| config.limits.unacknowledged = 2);
    let at = rig.post("a", 3);
    let peer = rig.reader("a", json!({"cursor": "c"}));
    let naming = |offset, message: usize| with(ack("a", offset), json!({"id": at[message]["id"]}));
    assert_eq!(rig.ask(peer, naming(1, 1)), ["error 400 ack"]);
    assert_eq!(rig.ask(peer, naming(2, 0)), ["error 400 ack"]);
    assert_eq!(moves(&rig), 0);
    assert_eq!(rig.ask(peer, naming(1, 0)), ["message 3", "acked 1"]);
}

#[test]
fn an_ack_below_the_window_with_a_later_id_neither_moves_the_cursor_back_nor_skips_a_message() {
    for (offset, in_one_read) in [(1, false), (2, false), (1, true), (2, true)] {
        let mut rig = Rig::new();
        let at = rig.post("a", 3);
        let peer = rig.reader("a", json!({"cursor": "c"}));
        rig[peer].push(ack("a", 2));
        if !in_one_read {
            rig.settle();
        }
        rig.send(peer, with(ack("a", offset), json!({"id": at[2]["id"]})));
        assert_eq!(rig.heard(peer), ["acked 2"; 2]);
        let heard = rig.ask(peer, subscribe("a", json!({"cursor": "c"})));
        assert_eq!(heard, ["subscribed at 2 of 3", "message 3"]);
    }
}

#[test]
fn the_position_of_a_gap_can_be_acknowledged() {
    let mut rig = Rig::with(|config| rule(config, json!({"max_messages": 1})));
    rig.post("a", 3);
    let peer = rig.reader("a", json!({"cursor": "c"}));
    assert_eq!(rig.ask(peer, ack("a", 2)), ["acked 2"]);
    let heard = rig.ask(peer, subscribe("a", json!({"cursor": "c"})));
    assert_eq!(heard, ["subscribed at 2 of 3", "message 3"]);
}

/// A reader who has been sent five messages that the store has since lost, and their positions.
fn rolled_back(rig: &mut Rig) -> (Peer, Vec<Value>) {
    let peer = rig.reader("a", json!({"cursor": "c"}));
    let backup = rig.link.back_up();
    let lost = rig.post("a", 5);
    assert_eq!(rig.heard(peer), messages(1..=5));
    rig.pass(SECOND);
    rig.link.restore(&backup, rig.now);
    (peer, lost)
}

#[test]
fn a_reset_empties_the_window_and_only_acks_of_the_lost_log_are_ignored() {
    let mut rig = Rig::with(|config| config.limits.unacknowledged = 6);
    let (peer, lost) = rolled_back(&mut rig);
    let new = rig.post("a", 3);
    rig.pass(30 * SECOND);
    assert_eq!(rig.heard(peer), ["gap reset to 0", "message 1", "message 2", "message 3"]);
    let naming = |position: &Value| with(ack("a", 0), position.clone());
    for crossed in &lost {
        assert_eq!(rig.ask(peer, naming(crossed)), NOTHING);
    }
    assert_eq!(moves(&rig), 0);
    assert_eq!(rig.ask(peer, ack("a", 4)), ["error 400 ack"]);
    assert_eq!(rig.ask(peer, ack("a", 1)), ["acked 1"]);
    assert_eq!(rig.ask(peer, naming(&new[1])), ["acked 2"]);
    assert_eq!(rig.ask(peer, naming(&new[2])), ["acked 3"]);
}

#[test]
fn an_ack_that_is_being_saved_when_a_reset_is_sent_is_not_confirmed_after_it() {
    let mut rig = Rig::new();
    let (peer, _) = rolled_back(&mut rig);
    rig.post("a", 1);
    // Another reader's subscribe shows the new head, and so starts the read that finds the gap.
    let other = rig.open("bob");
    rig.set_store(Mode::Late);
    rig.send(other, subscribe("a", json!({})));
    rig.set_store(Mode::Stalled);
    rig.send(peer, ack("a", 5));
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(peer), ["gap reset to 0", "message 1"]);
    assert_eq!(moves(&rig), 1);
    assert_eq!(rig.ask(peer, ack("a", 1)), ["acked 1"]);
    assert_eq!(rig.cursors("a"), [1]);
}

#[test]
fn a_reader_whose_window_is_full_is_told_of_a_reset_by_the_time_it_has_room() {
    let mut rig = Rig::with(|config| config.limits.unacknowledged = 5);
    let (peer, _) = rolled_back(&mut rig);
    rig.post("a", 1);
    rig.pass(30 * SECOND);
    rig.send(peer, ack("a", 1));
    assert!(rig.heard(peer).ends_with(&["gap reset to 0".into(), "message 1".into()]));
}
