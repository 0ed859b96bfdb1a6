//! A subscription to a room.

use moorline_core::client::*;
use serde_json::{Value, json};

use crate::rig::*;

const NOTHING: [&str; 0] = [];

fn members(users: &str) -> Value {
    let member = |user: char| json!({"user": user, "session": format!("{:032x}", user as u32)});
    users.chars().map(member).collect()
}

fn frame(version: u64, sessions: usize, fields: Value) -> Value {
    let room = json!({"type": "presence", "channel": "c", "version": version.to_string(),
        "users": sessions, "sessions": sessions});
    with(room, fields)
}

/// Each letter is a user.
fn list(version: u64, users: &str) -> Value {
    frame(version, users.len(), json!({"members": members(users)}))
}

fn change(version: u64, sessions: usize, joined: &str, left: &str) -> Value {
    frame(version, sessions, json!({"joined": members(joined), "left": members(left)}))
}

/// Expects a `subscribe`, and answers that the channel is a room.
fn admit(rig: &mut Rig, offset: u64) -> Value {
    let request = rig.only_sent();
    assert_eq!(request["type"], "subscribe");
    rig.say(json!({"type": "subscribed", "channel": "c", "position": at(offset), "head": 99, "presence": true}));
    request
}

/// A reader who may have four deliveries unread, and knows of `a` and `b`.
fn in_room() -> Rig {
    let unread = Bound { messages: 4, bytes: 10_000 };
    let mut rig = Rig::connected_with(Config { unread, ..Config::default() });
    rig.client.subscribe("c", Subscribe::live()).unwrap();
    admit(&mut rig, 0);
    rig.say(list(1, "ab"));
    assert_eq!(rig.read(), ["started 0", "2 here +a +b"]);
    rig
}

#[test]
fn a_reader_gets_the_whole_room_with_each_change_and_one_who_is_behind_gets_them_merged() {
    let mut rig = in_room();
    rig.say(change(2, 3, "c", ""));
    let Some(Delivery::Presence(news)) = rig.client.poll_delivery("c") else { panic!() };
    let expected = json!({"users": 3, "sessions": 3, "members": members("abc"), "joined": members("c"), "left": []});
    assert_eq!(json!(news), expected);

    for version in 3..50 {
        rig.say(if version % 2 == 1 {
            change(version, 3, "d", "a")
        } else {
            change(version, 3, "a", "d")
        });
    }
    rig.deliver([1]);
    assert_eq!(rig.read(), ["3 here +d -a", "1"]);
    rig.assert_quiet();
}

#[test]
fn a_reconnect_names_the_version_and_shows_only_what_has_changed() {
    let mut rig = in_room();
    for (answer, shown) in
        [(change(1, 2, "", ""), &[][..]), (list(1, "ab"), &[]), (list(7, "bc"), &["2 here +c -a"])]
    {
        rig.cut();
        rig.accept(json!({}));
        assert_eq!(admit(&mut rig, 0)["presence"], "1");
        rig.say(answer);
        assert_eq!(rig.read(), shown);
    }
}

#[test]
fn a_crowded_room_has_only_counts_and_its_next_list_is_held_against_the_last() {
    let mut rig = in_room();
    rig.say(frame(0, 2000, json!({"version": null, "crowded": true})));
    assert_eq!(rig.read(), ["2000 here"]);
    rig.cut();
    rig.accept(json!({}));
    assert_eq!(admit(&mut rig, 0).get("presence"), None);
    rig.say(list(9, "bc"));
    assert_eq!(rig.read(), ["2 here +c -a"]);
}

#[test]
fn a_full_reader_stays_in_the_room_with_a_paused_subscription() {
    let mut rig = in_room();
    rig.deliver(1..=6);
    let paused = json!({"type": "subscribe", "channel": "c", "after": at(4), "paused": true, "presence": "1"});
    assert_eq!(admit(&mut rig, 4), paused);
    rig.assert_quiet();
    rig.cut();
    rig.accept(json!({}));
    assert_eq!(admit(&mut rig, 4), paused);
    rig.say(list(2, "a"));

    assert_eq!(rig.read(), ["1", "2", "3", "4", "1 here -b"]);
    assert_eq!(
        admit(&mut rig, 4),
        json!({"type": "subscribe", "channel": "c", "after": at(4), "presence": "2"})
    );
    rig.deliver([5]);
    assert_eq!(rig.read(), ["5"]);
    rig.client.unsubscribe("c");
    rig.confirm_leaving();
}

#[test]
fn a_retry_does_not_leave_the_room_or_lose_news_of_it() {
    let mut rig = in_room();
    rig.deliver([1]);
    assert_eq!(rig.take().unwrap(), "1");
    rig.say(change(2, 1, "", "b"));
    rig.client.retry(rig.now, "c").unwrap();
    assert_eq!(rig.read(), NOTHING);
    rig.pass(Config::default().redelivery_timeout);
    assert_eq!(admit(&mut rig, 0)["presence"], "2");
    rig.deliver([1]);
    rig.say(change(2, 1, "", ""));
    assert_eq!(rig.read(), ["1 again", "1 here -b"]);
}

#[test]
fn a_refusal_that_crosses_a_replacement_leaves_no_subscription_behind() {
    let mut rig = in_room();
    rig.deliver(1..=5);
    assert_eq!(rig.only_sent()["paused"], true);
    rig.say(json!({"type": "error", "op": "subscribe", "channel": "c", "code": 403, "msg": "no"}));
    rig.confirm_leaving();
    assert!(rig.read().last().unwrap().starts_with("ended"));
}

#[test]
fn a_change_that_does_not_add_up_ends_the_connection_and_the_members_are_asked_for_afresh() {
    let mut rig = in_room();
    rig.say(change(2, 3, "a", ""));
    assert!(rig.link.is_none() && rig.cause().unwrap().to_string().contains("presence"));
    assert_eq!(rig.read(), NOTHING);
    rig.accept(json!({}));
    assert_eq!(admit(&mut rig, 0).get("presence"), None);
}
