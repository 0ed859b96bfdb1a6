//! Whatever was answered is still true after `kill -9`.

use crate::support::*;

#[test]
fn messages_survive_and_offsets_and_ids_go_on() {
    let server = Server::start();
    let mut reader = server.reader("c", json!({}));
    server.user("ann").publish_with("c", "hi", json!({"headers": {"a": "b"}}));
    server.post("c", 2);
    let delivered = [reader.recv(), reader.recv()];

    let server = server.restart();
    assert_eq!(server.stored("c"), delivered);
    let next = server.post("c", 3);
    assert!(next["offset"] == 3 && id(&next) > id(&delivered[1]), "{next}");
    server.reader("c", json!({"after": position(&delivered[0])})).expect_messages([2, 3]);
}

#[test]
fn a_session_survives_with_its_seq_and_its_refusals() {
    let server = Server::start();
    let mut conn = server.user("ann");
    conn.publish("c", 1);
    assert_like!(conn.publish("$no", 2), {"code": 403});

    let server = server.restart();
    let mut conn = server.resume(&conn);
    assert_like!(conn.welcome, {"last_seq": 2});
    assert_eq!([1, 2, 4].map(|seq| conn.ask(publish(seq, "c", 1))["code"].take()), [409, 403, 412]);
    assert_like!(conn.publish("c", 3), {"offset": 2});
}

#[test]
fn spent_tokens_stay_spent_and_refreshed_rights_hold() {
    let server = Server::start();
    let [opening, refreshing] = ["old", "new"].map(|channel| token(json!({"publish": [channel]})));
    let mut conn = server.hello(json!({"token": opening})).welcomed();
    conn.refresh(&refreshing);

    let server = server.restart();
    for token in [opening, refreshing] {
        assert_mentions(&server.hello(json!({"token": token})).expect_refusal(4401), &["used"]);
    }
    let mut conn = server.resume(&conn);
    assert_like!(conn.publish("old", 1), {"code": 403});
    assert_like!(conn.publish("new", 1), {"type": "published"});
}

#[test]
fn a_retired_resume_token_and_the_last_attempt_survive() {
    let server = Server::start();
    let first = server.user("ann");
    let mut second = server.try_resume(&first, json!({"attempt": 5})).welcomed();
    second.publish("c", 1);

    let server = server.restart();
    server.try_resume(&first, json!({"attempt": 6})).expect_close(4410);
    server.try_resume(&second, json!({"attempt": 5})).expect_refusal(1013);
    server.try_resume(&second, json!({"attempt": 6})).welcomed();
}

#[test]
fn ended_and_revoked_sessions_stay_so() {
    let server = Server::start();
    let (mut ended, revoked, unused) = (server.user("bob"), server.user("ann"), token(json!({})));
    ended.send(json!({"type": "bye"}));
    ended.expect_close(1000);
    server.api("POST /v1/users/ann/revoke", "").no_content();

    let server = server.restart();
    server.try_resume(&ended, json!({})).expect_close(4410);
    server.try_resume(&revoked, json!({})).expect_refusal(4403);
    server.hello(json!({"token": unused})).expect_refusal(4401);
}

#[test]
fn rights_run_out_while_the_server_is_down() {
    let (server, ends) = (Server::start(), clock() + BRIEFLY);
    let (conn, home) = (server.open(json!({"exp": ends})), server.kill());
    eventually("the rights have ended", || clock() > ends + 0.5);
    home.start().try_resume(&conn, json!({})).expect_refusal(4401);
}

#[test]
fn keys_survive() {
    let server = Server::start();
    let key = || json!({"headers": {"Idempotency-Key": "k"}});
    let first = server.user("ann").publish_with("c", 1, key());

    let server = server.restart();
    let mut conn = server.user("ann");
    assert_like!(conn.publish_with("c", 1, key()), {"id": first["id"], "duplicate": true});
    assert_like!(conn.publish_with("c", 2, key()), {"code": 422});
}

#[test]
fn cursors_survive() {
    let server = Server::start();
    server.fill("c", 3);
    server.api("PUT /v1/channels/c/cursors/job", r#"{"offset":1}"#).no_content();
    let mut conn = server.reader("c", json!({"cursor": "phone"}));
    conn.expect_messages(1..=3);
    conn.ask(json!({"type": "ack", "channel": "c", "offset": 2}));

    let server = server.restart();
    server.reader("c", json!({"cursor": "phone"})).expect_messages([3]);
    assert_eq!(offsets(&server.page("c", "cursor=job")), [2, 3]);
}

#[test]
fn the_head_of_a_channel_whose_messages_expired_survives() {
    let server = Server::with("[retention]\nmessages = '50ms'");
    let head = server.post("c", 1);
    server.await_expiry("c", 1);

    let server = server.restart();
    server.reader("c", json!({"after": head})).expect_nothing();
    assert_like!(server.post("c", 2), {"offset": 2});
}

#[test]
fn a_changed_rule_applies_to_what_is_already_stored() {
    let server = Server::start();
    server.fill("c", 3);
    let home = server.kill();
    home.configure("[[channels]]\npattern = 'c'\nretention = '50ms'");
    home.start().await_expiry("c", 3);
}

#[test]
fn a_new_token_secret_ends_no_session() {
    let server = Server::start();
    let (conn, home) = (server.user("ann"), server.kill());
    let server = home.start_with(home.serve().env("MOORLINE_SECRET", "n".repeat(32)));
    server.resume(&conn);
    server.hello(json!({"token": token(json!({}))})).expect_refusal(4401);
}
