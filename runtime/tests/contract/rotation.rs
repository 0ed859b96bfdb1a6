//! Changing the token secret and the API key without ending a session.

use crate::support::*;

const NEW_SECRET: &str = "another secret, of more than 32 bytes";
const NEW_KEY: &str = "another-api-key";

fn serve(home: &Home, old_secret: &str, old_key: &str) -> std::process::Command {
    let mut command = home.serve();
    command.env("MOORLINE_SECRET", NEW_SECRET).env("MOORLINE_OLD_SECRET", old_secret);
    command.env("MOORLINE_API_KEY", NEW_KEY).env("MOORLINE_OLD_API_KEY", old_key);
    command
}

fn status(server: &Server, key: &str) -> u16 {
    let bearer = format!("Bearer {key}");
    http(server.api_address, "GET /v1/channels/c", &[("Authorization", &bearer)], b"").status
}

fn hello(server: &Server, secret: &str) -> Conn {
    server.hello(json!({"token": sign(secret, &claims(json!({})))}))
}

#[test]
fn both_work_during_a_rotation_only_the_new_after_it_and_sessions_go_on() {
    let server = Server::start();
    let spent = token(json!({}));
    let conn = server.hello(json!({"token": spent})).welcomed();

    let home = server.kill();
    let server = home.start_with(&mut serve(&home, SECRET, API_KEY));
    let mut conn = server.resume(&conn);
    for secret in [SECRET, NEW_SECRET] {
        hello(&server, secret).welcomed();
        assert_like!(conn.refresh(&sign(secret, &claims(json!({})))), {"type": "refreshed"});
    }
    assert_mentions(&server.hello(json!({"token": spent})).expect_refusal(4401), &["already used"]);
    assert_eq!([API_KEY, NEW_KEY, "a third"].map(|key| status(&server, key)), [200, 200, 401]);

    let home = server.kill();
    let server = home.start_with(&mut serve(&home, "", ""));
    assert_like!(server.resume(&conn).publish("c", 1), {"type": "published"});
    hello(&server, NEW_SECRET).welcomed();
    for secret in [SECRET, ""] {
        assert_mentions(&hello(&server, secret).expect_refusal(4401), &["signature"]);
    }
    assert_eq!([API_KEY, NEW_KEY, ""].map(|key| status(&server, key)), [401, 200, 401]);
}

#[test]
fn an_old_one_is_held_to_the_same_rules_and_is_not_shown() {
    let home = Home::new("");
    let complaint = fails(&mut serve(&home, "hunter2", ""));
    assert_mentions(&complaint, &["old secret", "at least 32"]);
    assert!(!complaint.contains("hunter2"));
    assert_mentions(&fails(&mut serve(&home, "", "key\r")), &["old", "control character"]);
}
