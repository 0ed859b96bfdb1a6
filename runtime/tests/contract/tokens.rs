//! Which tokens open a session, and for how long.

use crate::support::*;

#[track_caller]
fn refusal(server: &Server, token: &str) -> String {
    server.hello(json!({"token": token})).expect_refusal(4401)
}

#[test]
fn a_token_opens_a_session_that_lasts_a_day_after_iat() {
    let server = Server::start();
    let welcome = server.open(json!({"iat": now() - 100})).welcome;
    assert_like!(welcome, {"resumed": false, "last_seq": 0});
    assert!(welcome["session"].is_string() && welcome["resume"].is_string(), "{welcome}");
    let left = welcome["expires_in_ms"].as_u64().unwrap();
    assert!((86_200_000..=86_300_000).contains(&left), "{left}");
}

#[test]
fn exp_says_how_long_the_rights_last() {
    let welcome = Server::start().open(json!({"exp": now() + 600})).welcome;
    assert!((500_000..=600_000).contains(&welcome["expires_in_ms"].as_u64().unwrap()), "{welcome}");
}

#[test]
fn a_refused_token_says_which_check_failed() {
    let server = Server::start();
    for (token, cause) in [
        ("not a token".into(), "malformed"),
        (sign(&"x".repeat(32), &claims(json!({}))), "signature"),
        (sign(SECRET, &json!({"iat": now()})), "`sub`"),
        (sign(SECRET, &json!({"sub": "ann"})), "`iat`"),
        (token(json!({"sub": "a*"})), "`sub`"),
        (token(json!({"sub": "a".repeat(251)})), "`sub`"),
        (token(json!({"iat": now() - 660})), "issued 11 minutes ago"),
        (token(json!({"iat": now() + 660})), "future"),
        (token(json!({"exp": now() - 1})), "expired"),
        (token(json!({"subscribe": ["org:1*"]})), "org:1*"),
    ] {
        assert_mentions(&refusal(&server, &token), &[cause]);
    }
    assert_mentions(&server.hello(json!({})).expect_refusal(4401), &["missing"]);
}

#[test]
fn a_token_works_within_five_minutes_either_side_of_iat() {
    let server = Server::start();
    server.open(json!({"iat": now() - 260}));
    server.open(json!({"iat": now() + 299}));
    refusal(&server, &token(json!({"iat": now() - 301})));
    refusal(&server, &token(json!({"iat": now() + 340})));
}

#[test]
fn an_integer_sub_is_its_decimal_text() {
    let server = Server::start();
    let mut conn = server.open(json!({"sub": 42}));
    conn.publish("c", 1);
    assert_like!(server.stored("c")[0], {"from": "42"});
    assert_like!(conn.subscribe("user:42", json!({})), {"type": "subscribed"});
}

#[test]
fn a_token_works_once_by_sub_and_jti() {
    let server = Server::start();
    let mut first = server.open(json!({"jti": "j"}));
    let again = token(json!({"jti": "j", "iat": now() - 5}));
    assert_mentions(&refusal(&server, &again), &["already used"]);
    server.open(json!({"jti": "j", "sub": "bob"}));
    first.expect_nothing();
}

#[test]
fn without_jti_a_token_works_once_by_its_signature() {
    let server = Server::start();
    let [first, second] =
        [1, 2].map(|n| sign(SECRET, &json!({"sub": "ann", "iat": now(), "n": n})));
    server.hello(json!({"token": first})).welcomed();
    server.hello(json!({"token": second})).welcomed();
    assert_mentions(&refusal(&server, &first), &["already used"]);
    refusal(&server, &format!("{first}="));
}

#[test]
fn of_many_connections_that_race_with_one_token_one_wins() {
    let (server, token) = (Server::start(), token(json!({})));
    let mut conns: Vec<_> = (0..16).map(|_| server.connect()).collect();
    conns.iter_mut().for_each(|conn| conn.send(json!({"type": "hello", "token": token})));
    let answers: Vec<_> = conns.iter_mut().map(Conn::recv).collect();
    assert_eq!(answers.iter().filter(|answer| answer["type"] == "welcome").count(), 1);
    assert_eq!(answers.iter().filter(|answer| answer["code"] == 4401).count(), 15);
}

#[test]
fn a_refresh_spends_its_token() {
    let (server, token) = (Server::start(), token(json!({})));
    let mut conn = server.user("ann");
    assert_like!(conn.refresh(&token), {"type": "refreshed"});
    assert_like!(conn.refresh(&token), {"type": "error", "op": "refresh", "code": 401});
    assert_mentions(&refusal(&server, &token), &["already used"]);
}

#[test]
fn a_refused_refresh_gets_401_and_leaves_the_rights_as_they_were() {
    let server = Server::start();
    let mut conn = server.open(json!({"publish": ["old"]}));
    for bad in ["junk".into(), token(json!({"sub": "bob"})), token(json!({"iat": now() - 301}))] {
        assert_like!(conn.refresh(&bad), {"type": "error", "op": "refresh", "code": 401});
    }
    assert_like!(conn.publish("old", 1), {"type": "published"});
    assert_like!(conn.publish("new", 1), {"code": 403});
}

#[test]
fn a_session_closes_with_4401_when_its_rights_end_and_resumes_only_with_a_new_token() {
    let (server, ends) = (Server::start(), clock() + BRIEFLY);
    let mut conn = server.open(json!({"exp": ends}));
    conn.publish("c", 1);
    conn.expect_refusal(4401);
    assert!(clock() > ends - 0.1, "the rights ended early");

    eventually("the rights have ended by every clock", || clock() > ends + 0.5);
    server.try_resume(&conn, json!({})).expect_refusal(4401);
    let resumed = server.try_resume(&conn, json!({"token": token(json!({}))})).welcomed();
    assert_like!(resumed.welcome, {"session": conn.welcome["session"], "last_seq": 1});
}

#[test]
fn a_refreshed_session_outlives_its_first_token() {
    let server = Server::start();
    let mut conn = server.open(json!({"exp": clock() + BRIEFLY}));
    let refreshed = conn.refresh(&token(json!({})));
    assert!(refreshed["expires_in_ms"].as_u64().unwrap() > 86_000_000, "{refreshed}");

    let mut witness = server.user("bob");
    witness.refresh(&token(json!({"sub": "bob", "exp": clock() + BRIEFLY})));
    witness.expect_refusal(4401);
    assert_like!(conn.publish("c", 1), {"type": "published"});
    server.resume(&conn);
}

#[test]
fn revoking_a_user_ends_their_sessions_and_refuses_their_older_tokens() {
    let (server, user) = (Server::start(), "a/b é");
    let (mut bystander, unused) = (server.user("bob"), token(json!({"sub": user})));
    let mut conns = [(); 4].map(|()| server.user(user));
    let offline = server.user(user).welcome;

    server.api("POST /v1/users/a%2Fb%20%C3%A9/revoke", "").no_content();
    for conn in &mut conns {
        conn.expect_refusal(4403);
    }
    server.hello(json!({"resume": offline["resume"]})).expect_refusal(4403);
    assert_mentions(&refusal(&server, &unused), &["revoked"]);
    assert_like!(bystander.publish("c", 1), {"type": "published"});
}

#[test]
fn a_token_issued_after_a_revocation_opens_a_new_session_but_revives_none() {
    let server = Server::start();
    let old = server.user("ann");
    server.api("POST /v1/users/ann/revoke", "").no_content();
    let later = token(json!({"iat": now() + 2}));
    server.try_resume(&old, json!({"token": later})).expect_refusal(4403);
    let mut new = server.hello(json!({"token": later})).welcomed();
    assert_like!(new.publish("c", 1), {"type": "published"});
    server.resume(&new);
}
