//! While the store cannot commit, nothing is confirmed and nothing is guessed.

use crate::support::*;

/// Holds the database's write lock until it is dropped.
fn block_commits(server: &Server) -> rusqlite::Connection {
    let database = rusqlite::Connection::open(server.home.path("data/moorline.db")).unwrap();
    database.busy_timeout(PATIENCE).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    database
}

#[test]
fn a_publish_is_neither_answered_nor_delivered_and_the_client_resumes_after_1013() {
    let server = Server::start();
    let (mut conn, mut reader) = (server.user("ann"), server.reader("c", json!({})));
    let block = block_commits(&server);
    conn.send(publish(1, "c", 1));
    conn.expect_refusal(1013);
    let first = reader.ask(json!({"type": "heartbeat", "seq": 1}));
    assert!(first["type"] == "heartbeat_ack" || first["code"] == 1013, "{first}");
    drop(block);

    // The breaker may be open until its next probe.
    eventually("it has resumed and published", || {
        let mut resumed = server.try_resume(&conn, json!({}));
        let first = resumed.recv();
        if first["code"] == 1013 {
            return false;
        }
        assert_like!(first, {"type": "welcome", "resumed": true});
        assert_like!(resumed.ask(publish(1, "c", 1)), {"seq": 1});
        true
    });
    eventually("every shard is ready", || server.api("GET /readyz", "").status == 200);
    assert_like!(json!(server.stored("c")), [{"data": 1}]);
}

#[test]
fn a_post_gets_503_and_a_retry_with_its_key_is_safe() {
    let server = Server::start();
    let post = || server.api_with("POST /v1/channels/c/messages", &[("Idempotency-Key", "k")], "1");
    let block = block_commits(&server);
    assert_mentions(&post().error(503), &["unknown"]);
    drop(block);

    eventually("the breaker lets it in", || matches!(post().status, 200 | 201));
    eventually("every shard is ready", || server.api("GET /readyz", "").status == 200);
    assert_like!(json!(server.stored("c")), [{"data": 1}]);
}
