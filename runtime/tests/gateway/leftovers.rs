//! What a connection leaves behind: nothing, and no event for the next one in its slot.

use moorline_core::api::{Call, ReadQuery};

use crate::rig::*;

/// A connection with a request of every kind that can be with the store at once.
fn busy_peer(rig: &mut Rig) -> Peer {
    rig.post("a", 2);
    let peer = rig.reader("a", json!({"cursor": "c", "redeliver": true}));
    rig.post("behind", 1);
    rig.set_store(Mode::Late);
    rig.send(peer, subscribe("behind", json!({"last": 1})));
    rig.set_store(Mode::Stalled);
    rig.block(peer);
    let none = json!({});
    rig.send_all(peer, [publish(1, "a"), ack("a", 1), signal("a"), subscribe("b", none.clone())]);
    rig.send_all(peer, [history("a", none), heartbeat(), bye()]);
    peer
}

#[test]
fn the_inventory_returns_to_zero_whether_the_store_then_answers_or_fails() {
    for mode in [Mode::Well, Mode::Failing] {
        let mut rig = Rig::new();
        let peer = busy_peer(&mut rig);
        let held = rig.held();
        assert_eq!((held.users, held.subscriptions, held.channels, held.fetches), (1, 3, 3, 2));
        let bytes = [held.input_bytes, held.output_bytes, held.commit_bytes, held.cache_bytes];
        assert!(!bytes.contains(&0), "{held:?}");
        rig.hang_up(peer);
        rig.set_store(mode);
        rig.pass(2 * SECOND);
        assert_eq!(rig.held(), Inventory::default());
    }
}

#[test]
fn late_replies_and_socket_events_do_not_reach_the_next_connection_in_the_slot() {
    let mut rig = Rig::new();
    let old = busy_peer(&mut rig);
    rig.hang_up(old);
    let token = rig.token("bob");
    let new = rig.hello(0, json!({"token": token}));
    assert_eq!(rig[new].id.slot(), rig[old].id.slot());
    rig.set_store(Mode::Well);

    let (id, now) = (rig[old].id, rig.now);
    rig.shards[0].handle_input(now, id, &mut [0xff; 16]);
    rig.unblock(old);
    rig.hang_up(old);
    rig.pass(10 * SECOND);
    assert_eq!(rig.heard(new), ["welcome"]);
    assert_eq!(rig.ask(new, publish(1, "a")), ["published 1 as 4"]);
}

#[test]
fn a_late_read_does_not_move_the_next_subscription_in_the_slot() {
    let mut rig = Rig::new();
    rig.post("a", 3);
    let peer = rig.open("ann");
    rig.set_store(Mode::Late);
    rig.send(peer, subscribe("a", json!({"last": 3})));
    rig.set_store(Mode::Stalled);
    rig.send_all(peer, [unsubscribe("a"), subscribe("a", json!({"last": 1}))]);
    rig.set_store(Mode::Well);
    assert_eq!(
        rig.heard(peer),
        ["subscribed at 0 of 3", "unsubscribed", "subscribed at 2 of 3", "message 3"]
    );
}

#[test]
fn a_long_poll_leaves_nothing_whether_it_is_woken_or_times_out() {
    for posted in [1, 0] {
        let mut rig = Rig::new();
        let query = ReadQuery { wait: Some(2.0), ..ReadQuery::default() };
        rig.call(Call::read(&rig.config, "a", query).unwrap());
        rig.pass(2 * SECOND - MILLI);
        assert_eq!((rig.answers.len(), rig.shards[1].inventory().long_polls), (0, 1));
        let peer = rig.open("ann");
        rig.send_all(peer, (1..=posted).map(|seq| publish(seq, "a")));
        rig.pass(MILLI);
        let page: Value = serde_json::from_slice(&rig.answers[0].body).unwrap();
        assert_eq!(page["messages"].as_array().unwrap().len() as u64, posted);
        assert_eq!(rig.shards[1].inventory(), Inventory::default());
    }
}
