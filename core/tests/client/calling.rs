//! Calls, and their replies.

use moorline_core::client::*;
use serde_json::{Value, json};

use crate::rig::*;

const REPLIES: &str = "$re:ann";

/// What a welcome needs for calls: the user, and room for their headers.
fn for_calls() -> Value {
    let limits =
        with(welcome()["limits"].clone(), json!({"headers_bytes": 200, "frame_bytes": 400}));
    json!({"user": "ann", "limits": limits})
}

fn connected() -> Rig {
    let mut rig = Rig::new(Config::default());
    rig.accept(for_calls());
    rig
}

impl Rig {
    fn call(&mut self, key: Option<&str>) -> Ticket {
        self.client.call(self.now, Publish { key, ..Publish::new("c", "1") }, secs(10)).unwrap()
    }

    /// The `data` of the call's reply, or its error, if it has ended.
    fn reply(&self, ticket: Ticket) -> Option<Result<String, Error>> {
        assert_eq!(self.answer(ticket), None, "a call was answered as a publish");
        assert!(
            !self.events.iter().any(|it| matches!(it, Event::Readable(_) | Event::History(..)))
        );
        let mut replies = self.events.iter().filter_map(|event| match event {
            Event::Replied(it, reply) if *it == ticket => Some(reply.clone()),
            _ => None,
        });
        let reply = replies.next();
        assert!(replies.next().is_none(), "answered twice");
        reply.map(|reply| reply.map(|message| message.data.to_string()))
    }
}

/// A reply to the `publish` frame, whose `data` is its offset.
fn reply(offset: u64, to: &Value) -> Value {
    let headers = json!({"call-id": to["headers"]["Call-Id"]});
    with(Rig::message(offset), json!({"channel": REPLIES, "headers": headers}))
}

#[test]
fn a_call_and_what_follows_it_wait_until_replies_have_a_position() {
    let mut rig = Rig::new(Config::default());
    rig.publish(7);
    rig.call(None);
    rig.publish(8);
    rig.accept(for_calls());
    let sent = rig.sent();
    assert_eq!(
        (&sent[0]["channel"], &sent[1]["data"], sent.len()),
        (&json!(REPLIES), &json!(7), 2)
    );
    rig.say(json!({"type": "subscribed", "channel": REPLIES, "position": at(4), "head": 4}));
    assert_eq!(rig.publishes(), [(2, 1), (3, 8)]);
}

#[test]
fn each_call_gets_its_own_reply_once_whatever_the_order() {
    let mut rig = connected();
    let tickets = [rig.call(None), rig.call(None)];
    rig.confirm(0);
    let sent = rig.sent();
    rig.store(1);
    rig.say(reply(1, &json!({"headers": {"Call-Id": "another device's"}})));
    rig.say(reply(2, &sent[1]));
    rig.store(2);
    assert_eq!(rig.reply(tickets[0]), None);
    rig.say(reply(3, &sent[0]));
    rig.say(reply(4, &sent[0]));
    rig.pass(secs(11));
    assert_eq!(tickets.map(|it| rig.reply(it)), [Some(Ok("3".into())), Some(Ok("2".into()))]);
}

#[test]
fn a_call_outlives_its_connection_and_its_session() {
    let mut rig = connected();
    let ticket = rig.call(None);
    rig.confirm(4);
    let first = rig.only_sent();
    assert_eq!(first["headers"]["X-Idempotency-Key"], first["headers"]["Call-Id"]);
    rig.close_with(4410);
    rig.accept(for_calls());
    let [subscribe, again] = rig.sent().try_into().unwrap();
    assert_eq!((&subscribe["after"], &again), (&json!(at(4)), &first));
    rig.say(json!({"type": "subscribed", "channel": REPLIES, "position": at(4), "head": 5}));
    rig.say(reply(5, &first));
    assert_eq!(rig.reply(ticket), Some(Ok("5".into())));
}

#[test]
fn a_timeout_says_how_far_the_call_came() {
    let mut rig = connected();
    let unsent = rig.call(None);
    rig.publish(8);
    assert_eq!(rig.only_sent()["type"], "subscribe");
    assert_eq!(rig.wake(), secs(10));
    assert_eq!(rig.reply(unsent), Some(Err(Error::Expired)));
    assert_eq!(rig.publishes(), [(1, 8)]);

    rig.say(json!({"type": "subscribed", "channel": REPLIES, "position": at(0), "head": 0}));
    let [stored, refused, sent] = [(); 3].map(|()| rig.call(None));
    rig.sent();
    rig.store(1);
    rig.store(2);
    rig.refuse(3, 403);
    rig.pass(secs(10));
    rig.store(4);
    assert_eq!(rig.reply(stored), Some(Err(Error::NoReply)));
    assert!(matches!(rig.reply(refused), Some(Err(Error::Refused { code: 403, .. }))));
    assert!(matches!(rig.reply(sent), Some(Err(Error::OutcomeUnknown(_)))));
}

#[test]
fn a_repeated_key_finds_the_reply_that_came_before() {
    let mut rig = connected();
    let ticket = rig.call(Some("k"));
    rig.confirm(9);
    let sent = rig.only_sent();
    rig.say(json!({"type": "published", "seq": 1, "offset": 1, "id": at(2).id, "duplicate": true}));
    assert_eq!(rig.only_sent()["type"], "history");
    rig.say(json!({"type": "history", "channel": REPLIES, "messages": [Rig::message(9)]}));
    assert_eq!(rig.only_sent()["before"], 9);
    rig.say(json!({"type": "history", "channel": REPLIES, "messages": [reply(8, &sent)]}));
    assert_eq!(rig.reply(ticket), Some(Ok("8".into())));
    rig.assert_quiet();

    // A reply to the key is not for a call that has it with other data.
    let other = rig.call(Some("k"));
    assert_eq!(rig.only_sent()["headers"], sent["headers"]);
    rig.say(reply(10, &sent));
    rig.refuse(2, 422);
    assert!(matches!(rig.reply(other), Some(Err(Error::Refused { code: 422, .. }))));
}

#[test]
fn calls_end_with_their_subscription_or_their_client() {
    let mut rig = connected();
    let refused = rig.call(None);
    rig.sent();
    rig.say(
        json!({"type": "error", "op": "subscribe", "channel": REPLIES, "code": 429, "msg": ""}),
    );
    assert!(matches!(rig.reply(refused), Some(Err(Error::Refused { code: 429, .. }))));
    rig.assert_quiet();

    let [stored, sent] = [(); 2].map(|()| rig.call(None));
    rig.confirm(0);
    rig.sent();
    rig.store(1);
    rig.close_with(4403);
    assert_eq!(rig.reply(stored), Some(Err(Error::NoReply)));
    assert!(matches!(rig.reply(sent), Some(Err(Error::OutcomeUnknown(_)))));
}

#[test]
fn open_calls_are_bounded_and_set_their_own_header() {
    let outbox = Bound { messages: 1, bytes: 1000 };
    let mut rig = Rig::new(Config { outbox, ..Config::default() });
    rig.accept(for_calls());
    let own = Publish::new("c", "1").headers(&[("CALL-ID", "1")]);
    assert!(matches!(rig.client.call(rig.now, own, secs(1)), Err(Error::Invalid(_))));
    rig.call(None);
    rig.confirm(0);
    rig.sent();
    rig.store(1);
    assert_eq!(rig.client.call(rig.now, Publish::new("c", "1"), secs(1)), Err(Error::OutboxFull));
}
