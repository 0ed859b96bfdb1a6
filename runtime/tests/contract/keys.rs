//! Repeats across sessions: by idempotency key, and by content where a channel asks for it.

use crate::support::*;

#[track_caller]
fn keyed(conn: &mut Conn, channel: &str, key: &str, data: impl Into<Value>) -> Value {
    conn.publish_with(channel, data, json!({"headers": {"X-Idempotency-Key": key}}))
}

fn duplicate_of(first: &Value) -> Value {
    merged(position(first), json!({"duplicate": true}))
}

#[test]
fn a_repeated_key_gets_the_first_position_in_any_session_and_is_delivered_once() {
    let server = Server::start();
    let mut reader = server.reader("c", json!({}));
    let first = keyed(&mut server.user("ann"), "c", "k", "order");
    let mut other = server.user("ann");
    let repeat = keyed(&mut other, "c", "k", "order");
    assert_like!(repeat, merged(duplicate_of(&first), json!({"type": "published"})));
    assert_like!(other.publish("c", "next"), {"seq": 2, "offset": 2});
    assert_like!(reader.recv(), {"data": "order", "headers": {"X-Idempotency-Key": "k"}});
    assert_like!(reader.recv(), {"data": "next"});
}

#[test]
fn the_key_header_has_two_names_in_any_case() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let first = keyed(&mut conn, "c", "k", 1);
    for name in ["x-idempotency-key", "Idempotency-Key", "IDEMPOTENCY-KEY"] {
        let answer = conn.publish_with("c", 1, json!({"headers": {name: "k", "other": name}}));
        assert_like!(answer, duplicate_of(&first));
    }
}

#[test]
fn a_key_with_other_data_gets_422_and_so_does_a_repeat_of_that_seq() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let first = keyed(&mut conn, "c", "k", 1);
    assert_like!(keyed(&mut conn, "c", "k", 1.0), {"type": "error", "op": "publish", "code": 422});
    assert_like!(conn.ask(publish(2, "c", 1)), {"code": 422});
    assert_like!(server.resume(&conn).ask(publish(2, "c", 1)), {"code": 422});
    assert_like!(keyed(&mut server.user("ann"), "c", "k", 1), duplicate_of(&first));
}

#[test]
fn a_key_holds_per_channel_and_user_and_the_api_is_one_more() {
    let server = Server::start();
    let mut ann = server.user("ann");
    keyed(&mut ann, "c", "k", 1);
    assert_like!(keyed(&mut ann, "d", "k", 2), {"offset": 1, "duplicate": null});
    assert_like!(keyed(&mut ann, "c", "K", 3), {"offset": 2});
    assert_like!(keyed(&mut server.user("bob"), "c", "k", 4), {"offset": 3});
    let headers = json!({"Idempotency-Key": "k"});
    let entry = |from| json!({"channel": "c", "data": 5, "from": from, "headers": headers});
    let results = server.post_batch(json!([entry("ann"), entry("bob")])).json(200);
    assert_like!(results, [{"offset": 4, "duplicate": null}, {"offset": 4, "duplicate": true}]);
}

#[test]
fn a_refused_publish_does_not_use_up_its_key() {
    let server = Server::start();
    assert_like!(keyed(&mut server.open(json!({"publish": []})), "c", "k", 1), {"code": 403});
    assert_like!(keyed(&mut server.user("ann"), "c", "k", 2), {"offset": 1, "duplicate": null});
}

#[test]
fn sessions_that_race_with_one_key_store_one_message() {
    let server = Server::start();
    let mut conns = [(); 8].map(|()| server.user("ann"));
    let frame = merged(publish(1, "c", 1), json!({"headers": {"Idempotency-Key": "k"}}));
    conns.iter_mut().for_each(|conn| conn.send(&frame));
    let answers = conns.each_mut().map(Conn::recv);
    answers.iter().for_each(|answer| assert_like!(answer, position(&answers[0])));
    assert_eq!(answers.iter().filter(|answer| answer["duplicate"] == true).count(), 7);
    assert_eq!(server.head("c"), 1);
}

#[test]
fn a_key_outlasts_its_message() {
    let server = Server::with("[retention]\nmessages = '50ms'");
    let mut conn = server.user("ann");
    let first = keyed(&mut conn, "c", "k", 1);
    server.await_expiry("c", 1);
    assert_like!(keyed(&mut conn, "c", "k", 1), duplicate_of(&first));
}

/// Repeats `publish` until it makes a second message, which must not be before `window` is over.
#[track_caller]
fn assert_holds_for(window: f64, mut publish: impl FnMut() -> Value) {
    let start = clock();
    assert_like!(publish(), {"offset": 1});
    eventually("a repeat is a new message", || publish()["offset"] == 2);
    assert!(clock() - start > window - 0.01, "it held for {} s", clock() - start);
}

#[test]
fn a_key_holds_for_its_window() {
    let server = Server::with("[retention]\nkeys = '300ms'");
    let mut conn = server.user("ann");
    assert_holds_for(0.3, || keyed(&mut conn, "c", "k", 1));
}

#[test]
fn dedup_content_holds_for_its_window() {
    let server = Server::with("[[channels]]\npattern = 'c'\ndedup_content = '300ms'");
    let mut conn = server.user("ann");
    assert_holds_for(0.3, || conn.publish("c", 1));
}

#[test]
fn dedup_content_makes_a_users_identical_data_a_repeat_on_its_channels() {
    let server = Server::with("[[channels]]\npattern = 'vote:*'\ndedup_content = '1h'");
    let mut ann = server.user("ann");
    let first = ann.publish("vote:1", "yes");
    assert_like!(server.user("ann").publish("vote:1", "yes"), duplicate_of(&first));
    assert_like!(server.user("bob").publish("vote:1", "yes"), {"offset": 2});
    assert_like!(ann.publish("vote:1", "no"), {"offset": 3});
    assert_like!(ann.publish("vote:2", "yes"), {"offset": 1, "duplicate": null});
    ann.publish("chat", "yes");
    assert_like!(ann.publish("chat", "yes"), {"offset": 2});
}
