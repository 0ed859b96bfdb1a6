//! The outbox: one true answer for each publish.

use moorline_core::client::*;
use serde_json::json;

use crate::rig::*;

fn refusal_code(rig: &Rig, ticket: Ticket) -> Option<u16> {
    if let Err(Error::Refused { code, .. }) = rig.answer(ticket)? { Some(code) } else { None }
}

fn string_of(bytes: usize) -> String {
    format!("\"{}\"", "x".repeat(bytes - 2))
}

#[test]
fn data_is_sent_byte_for_byte_with_its_key_and_headers() {
    let mut rig = Rig::connected();
    let publish = Publish::new("a\"b", " {\"n\" : 1.50,\"s\":\"\\u00e9\"}\n");
    let ticket = rig.client.publish(publish.key("k").headers(&[("h", "\n")])).unwrap();
    let expected = r#"{"type":"publish","seq":1,"channel":"a\"b","headers":{"h":"\n","X-Idempotency-Key":"k"},"data":{"n" : 1.50,"s":"\u00e9"}}"#;
    assert_eq!(rig.text().unwrap(), expected);
    rig.say(json!({"type": "published", "seq": 1, "offset": 4, "id": "40", "duplicate": true}));
    assert_eq!(rig.answer(ticket), Some(Ok(Stored { position: Some(at(4)), duplicate: true })));
}

#[test]
fn a_malformed_publish_is_refused_at_the_call() {
    let mut rig = Rig::connected();
    for bad in [
        Publish::new("c", ""),
        Publish::new("c", r#"1,"seq":9"#),
        Publish::new("c*", "1"),
        Publish::new("c", "1").key(""),
        Publish::new("c", "1").key("a").headers(&[("x-idempotency-key", "b")]),
    ] {
        assert!(matches!(rig.client.publish(bad), Err(Error::Invalid(_))), "{bad:?}");
    }
    rig.assert_quiet();
}

#[test]
fn what_is_over_a_limit_is_refused_without_using_a_seq() {
    let mut rig = Rig::new(Config::default());
    let (data, big_data) = (string_of(100), string_of(101));
    let (value, big_value) = ("v".repeat(52), "v".repeat(53));
    let (channel, big_channel) = ("c".repeat(53), "c".repeat(54));
    let (headers, big_headers) = ([("h", &*value)], [("h", &*big_value)]);
    let cases = [
        (Publish::new("c", &big_data), Some(413)),
        (Publish::new("c", &data), None),
        (Publish::new("c", "[[[[]]]]"), Some(400)),
        (Publish::new("c", "[[[]]]"), None),
        (Publish::new("c", "1").headers(&big_headers), Some(413)),
        (Publish::new("c", "1").headers(&headers), None),
        (Publish::new(&big_channel, &data), Some(413)),
        (Publish::new(&channel, &data), None),
    ];
    let tickets = cases.map(|(publish, _)| rig.client.publish(publish).unwrap());
    rig.accept(json!({}));
    let sent = rig.sent();
    assert_eq!(sent.iter().map(|frame| &frame["seq"]).collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert_eq!(sent[3].to_string().len(), 200);
    assert_eq!(tickets.map(|ticket| refusal_code(&rig, ticket)), cases.map(|(_, code)| code));
}

#[test]
fn limits_that_shrink_under_a_numbered_publish_cause_no_loop() {
    let mut rig = Rig::connected();
    let (stored, lost) = (rig.publish(string_of(100)), rig.publish(string_of(100)));
    rig.sent();
    rig.cut();
    let limits = with(welcome()["limits"].take(), json!({"frame_bytes": 99}));
    rig.accept(json!({"last_seq": 1, "limits": limits}));
    assert_eq!(rig.sent(), [1, 2].map(|seq| json!({"type": "publish", "seq": seq})));
    rig.refuse(1, 409);
    rig.refuse(2, 400);
    assert!(rig.answer(stored).unwrap().is_ok());
    assert_eq!(refusal_code(&rig, lost), Some(413));
}

#[test]
fn the_outbox_is_full_at_its_count_and_at_its_bytes() {
    let body = r#","channel":"c","data":1}"#.len();
    for outbox in [Bound { messages: 2, bytes: 999 }, Bound { messages: 9, bytes: 2 * body }] {
        let mut rig = Rig::connected_with(Config { outbox, ..Config::default() });
        rig.publish(1);
        rig.sent();
        rig.publish(2);
        assert_eq!(rig.client.publish(Publish::new("c", "3")), Err(Error::OutboxFull));
        rig.store(1);
        rig.publish(4);
        assert_eq!(rig.publishes(), [(2, 2), (3, 4)]);
    }
}

#[test]
fn an_empty_outbox_takes_a_publish_larger_than_itself() {
    let outbox = Bound { messages: 9, bytes: 1 };
    let mut rig = Rig::connected_with(Config { outbox, ..Config::default() });
    rig.publish(1);
    assert_eq!(rig.client.publish(Publish::new("c", "2")), Err(Error::OutboxFull));
}

#[test]
fn after_a_resume_409_is_stored_410_is_unknown_and_a_refusal_stands() {
    let mut rig = Rig::connected();
    let [_, stored, forgotten, refused] = [1, 2, 3, 4].map(|n| rig.publish(n));
    rig.sent();
    rig.store(1);
    rig.cut();
    rig.accept(json!({"last_seq": 4}));
    assert_eq!(rig.publishes(), [(2, 2), (3, 3), (4, 4)]);
    [(2, 409), (3, 410), (4, 403)].into_iter().for_each(|(seq, code)| rig.refuse(seq, code));
    assert_eq!(rig.answer(stored), Some(Ok(Stored { position: None, duplicate: false })));
    assert!(rig.is_unknown(forgotten));
    assert_eq!(refusal_code(&rig, refused), Some(403));
}

#[test]
fn a_long_stall_ends_in_one_answer_to_one_seq() {
    let mut rig = Rig::connected();
    let ticket = rig.publish(7);
    assert_eq!(rig.publishes(), [(1, 7)]);
    rig.pass(secs(120));
    assert_eq!(rig.answer(ticket), None);
    rig.accept(json!({"last_seq": 1}));
    assert_eq!(rig.publishes(), [(1, 7)]);
    rig.refuse(1, 409);
    assert!(rig.answer(ticket).unwrap().is_ok());
}

#[test]
fn publishes_made_during_a_resend_that_is_cut_again_keep_their_places() {
    let mut rig = Rig::connected();
    let mut tickets: Vec<_> = (1..=500).map(|n| rig.publish(n)).collect();
    rig.sent();
    rig.cut();
    rig.accept(json!({}));
    for n in 501..=600 {
        tickets.push(rig.publish(n));
        rig.text();
    }
    (1..=50).for_each(|seq| rig.store(seq));
    rig.cut();
    rig.accept(json!({"last_seq": 50}));
    assert_eq!(rig.publishes(), (51..=600).map(|n| (n, n)).collect::<Vec<_>>());
    (51..=600).for_each(|seq| rig.store(seq));
    for (ticket, offset) in tickets.into_iter().zip(1..) {
        assert_eq!(rig.answer(ticket).unwrap().unwrap().position, Some(at(offset)));
    }
}

#[test]
fn a_burst_that_is_cut_three_times_starts_slowly_until_it_is_through() {
    let mut rig = Rig::connected();
    (1..=7).for_each(|n| _ = rig.publish(n));
    for _ in 0..3 {
        assert_eq!(rig.sent().len(), 7);
        rig.cut();
        rig.accept(json!({}));
    }
    for expected in [1, 2, 4] {
        let round = rig.publishes();
        assert_eq!(round.len(), expected);
        round.into_iter().for_each(|(seq, _)| rig.store(seq));
    }
    (1..=99).for_each(|n| _ = rig.publish(n));
    assert_eq!(rig.sent().len(), 99);
}

#[test]
fn a_new_session_gets_what_is_keyed_or_unsent_in_order_and_the_rest_is_unknown() {
    let mut rig = Rig::connected();
    rig.publish_keyed(1);
    let plain = rig.publish(2);
    rig.client.publish(Publish::new("c", "3").headers(&[("x-IDEMPOTENCY-key", "k")])).unwrap();
    rig.sent();
    rig.publish(4);
    rig.close_with(4410);
    assert!(rig.is_unknown(plain));
    rig.accept(json!({"session": "other"}));
    assert_eq!(rig.publishes(), [(1, 1), (2, 3), (3, 4)]);
}

#[test]
fn a_key_is_relied_on_for_under_24_hours_from_its_first_sending() {
    for (age, resent) in [(DAY - 1, true), (DAY, false)] {
        let mut rig = Rig::connected();
        let (ticket, first) = (rig.publish_keyed(1), rig.now);
        rig.sent();
        rig.close_with(4409);
        rig.accept(json!({}));
        rig.sent();
        rig.close_with(4409);
        rig.now = first + secs(age);
        rig.client.handle_timeout(rig.now);
        rig.accept(json!({}));
        assert_eq!((rig.publishes().len() == 1, rig.is_unknown(ticket)), (resent, !resent));
    }
}

#[test]
fn a_key_that_grows_old_within_the_new_session_is_not_sent_again() {
    let mut rig = Rig::connected();
    let ticket = rig.publish_keyed(1);
    rig.sent();
    rig.close_with(4410);
    rig.accept(json!({}));
    rig.sent();
    rig.cut();
    rig.pass(secs(DAY));
    rig.accept(json!({}));
    assert_eq!(rig.only_sent(), json!({"type": "publish", "seq": 1}));
    rig.refuse(1, 400);
    assert!(rig.is_unknown(ticket));
}

#[test]
fn a_refusal_in_the_new_session_says_nothing_of_the_old_one() {
    let mut rig = Rig::connected();
    let [forbidden, reused] = [1, 2].map(|n| rig.publish_keyed(n));
    rig.sent();
    rig.close_with(4410);
    rig.accept(json!({}));
    rig.sent();
    rig.refuse(1, 403);
    rig.refuse(2, 422);
    assert!(rig.is_unknown(forbidden));
    assert_eq!(refusal_code(&rig, reused), Some(422));
}

#[test]
fn a_count_that_disagrees_with_ours_is_reported_and_ends_the_session() {
    for (last_seq, cause) in
        [(None, Cause::DataLost), (Some(0), Cause::DataLost), (Some(3), Cause::SessionShared)]
    {
        let mut rig = Rig::connected();
        let [_, pending] = [1, 2].map(|n| rig.publish(n));
        rig.sent();
        rig.store(1);
        if let Some(last_seq) = last_seq {
            rig.cut();
            rig.accept(json!({"last_seq": last_seq}));
        } else {
            rig.refuse(2, 412);
        }
        assert!(rig.events.iter().any(|it| matches!(it, Event::SessionLost(why) if *why == cause)));
        assert!(rig.is_unknown(pending));
        assert_eq!(rig.open(), json!({"type": "hello", "token": "t2"}));
    }
}

#[test]
fn signals_are_checked_bounded_and_never_kept_for_later() {
    let mut rig = Rig::connected();
    let too_big = rig.client.signal("c", &string_of(101));
    assert!(matches!(too_big, Err(Error::Refused { code: 413, .. })));
    (0..100).for_each(|_| rig.client.signal("c", "true").unwrap());
    assert_eq!(rig.client.signal("c", "true"), Err(Error::OutboxFull));
    assert_eq!(rig.text().unwrap(), r#"{"type":"signal","channel":"c","data":true}"#);
    rig.say(json!({"type": "error", "op": "signal", "channel": "c", "code": 403, "msg": "no"}));
    let warning = "a signal was refused (403): no";
    assert!(matches!(rig.events.last(), Some(Event::Warning(it)) if it == warning));
    rig.cut();
    assert_eq!(rig.client.signal("c", "true"), Err(Error::Offline));
    rig.accept(json!({}));
    rig.assert_quiet();
}
