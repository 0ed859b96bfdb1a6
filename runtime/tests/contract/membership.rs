//! Rights that the backend grants and withdraws without a new token.

use crate::support::*;

fn put(server: &Server, user: &str, body: &str) -> Reply {
    server.api(&format!("PUT /v1/channels/c/members/{user}"), body)
}

fn grant(server: &Server, terms: Value) {
    put(server, "ann", &terms.to_string()).no_content();
}

fn withdraw(server: &Server) {
    server.api("DELETE /v1/channels/c/members/ann", "").no_content();
}

fn list(server: &Server, query: &str) -> Value {
    server.api(&format!("GET /v1/channels/c/members?{query}"), "").json(200)["members"].clone()
}

/// A session of Ann's whose token allows nothing.
fn guest(server: &Server) -> Conn {
    server.open(json!({"subscribe": [], "publish": []}))
}

/// Whether the session may subscribe, read history, publish and signal.
fn rights(conn: &mut Conn, channel: &str) -> [bool; 4] {
    let subscribed = conn.subscribe(channel, json!({}));
    conn.ask(json!({"type": "unsubscribe", "channel": channel}));
    let (history, published) = (conn.history(channel, json!({})), conn.publish(channel, 1));
    conn.send(signal(channel, 1));
    // A signal is answered only if it is refused, and then before what follows it.
    let signalled = conn.history("probe", json!({}));
    if signalled["op"] == "signal" {
        conn.recv();
    }
    let answers = [("subscribe", subscribed), ("history", history), ("publish", published)];
    let [a, b, c] = answers.map(|(op, answer)| {
        assert!(answer["type"] != "error" || (answer["op"] == op && answer["code"] == 403));
        answer["type"] != "error"
    });
    [a, b, c, signalled["op"] != "signal"]
}

#[test]
fn each_right_holds_at_once_for_one_user_in_one_channel_and_outlives_a_restart() {
    let server = Server::start();
    let mut conn = guest(&server);
    for (given, allowed) in [
        (json!([]), [false; 4]),
        (json!(["subscribe"]), [true, true, false, false]),
        (json!(["publish"]), [false, false, true, true]),
        (json!(["signal"]), [false, false, false, true]),
        (json!(["publish", "subscribe"]), [true; 4]),
    ] {
        grant(&server, json!({"rights": given}));
        assert_eq!(rights(&mut conn, "c"), allowed, "{given}");
    }
    assert_eq!(rights(&mut conn, "other"), [false; 4]);
    let mut bob = server.open(json!({"sub": "bob", "subscribe": [], "publish": []}));
    assert_eq!(rights(&mut bob, "c"), [false; 4]);

    let server = server.restart();
    let mut conn = server.resume(&conn);
    assert_eq!(rights(&mut conn, "c"), [true; 4]);
    withdraw(&server);
    assert_eq!(rights(&mut conn, "c"), [false; 4]);
}

#[test]
fn a_withdrawal_ends_subscriptions_on_every_shard_before_the_next_message() {
    let server = Server::start();
    let (mut conns, mut by_token) = ([(); 2].map(|()| guest(&server)), server.user("ann"));
    assert_like!(by_token.subscribe("c", json!({})), {"type": "subscribed"});
    for round in 0..20 {
        grant(&server, json!({}));
        conns.iter_mut().for_each(|conn| _ = conn.subscribe("c", json!({})));
        server.post("c", "before");
        conns.iter_mut().for_each(|conn| conn.expect_messages([2 * round + 1]));
        withdraw(&server);
        server.post("c", "after");
        conns.iter_mut().for_each(|conn| assert_like!(conn.recv(), forbidden("subscribe", "c")));
    }
    conns.iter_mut().for_each(Conn::expect_nothing);
    by_token.expect_messages(1..=40);
}

#[test]
fn nothing_before_from_can_be_read_in_any_way() {
    let server = Server::start();
    let positions = server.fill("c", 5);
    grant(&server, json!({"from": 4}));
    let mut conn = guest(&server);
    let lost = json!({"offset": 99, "id": positions[0]["id"]});
    for (start, gap) in [
        (json!({"after": {"offset": 0}}), Some("expired")),
        (json!({"after": positions[1]}), Some("expired")),
        (json!({"cursor": "phone"}), Some("expired")),
        (json!({"after": lost}), Some("reset")),
        (json!({"after": positions[2]}), None),
        (json!({"last": 5}), None),
    ] {
        assert_like!(conn.subscribe("c", start), {"type": "subscribed"});
        if let Some(reason) = gap {
            assert_like!(conn.recv(), {"type": "gap", "reason": reason, "position": positions[2]});
        }
        conn.expect_messages([4, 5]);
    }
    assert_eq!(offsets(&conn.history("c", json!({}))), [4, 5]);
    assert_like!(conn.history("c", json!({"before": 4})), {"messages": []});
    assert_eq!(offsets(&server.user("ann").history("c", json!({}))).len(), 5, "by its token");
}

#[test]
fn a_refused_subscription_makes_no_cursor_and_no_member_writes_to_a_system_channel() {
    let server = Server::start();
    let mut conn = guest(&server);
    assert_like!(conn.subscribe("c", json!({"cursor": "phone"})), forbidden("subscribe", "c"));
    assert_like!(server.info("c"), {"cursors": []});
    let all = r#"{"rights":["subscribe","publish","signal"]}"#;
    server.api("PUT /v1/channels/%24news/members/ann", all).no_content();
    assert_eq!(rights(&mut conn, "$news"), [true, true, false, false]);
}

#[test]
fn members_are_listed_in_pages() {
    let server = Server::start();
    put(&server, "cy", "").no_content();
    put(&server, "b%2F%C3%B6'", "\u{feff}{\"rights\":[\"Signal\",\"PUBLISH\"],\"from\":7.0}\r\n")
        .no_content();
    grant(&server, json!({}));
    assert_like!(list(&server, "limit=2"), [
        {"user": "ann", "rights": ["subscribe"], "from": 1},
        {"user": "b/ö'", "rights": ["publish", "signal"], "from": 7},
    ]);
    assert_like!(list(&server, "after=b%2F%C3%B6'"), [{"user": "cy", "rights": ["subscribe"]}]);
    withdraw(&server);
    withdraw(&server);
    assert_like!(list(&server, "limit=1"), [{"from": 7}]);
}

#[test]
fn an_offset_written_as_a_float_is_kept_exactly() {
    let server = Server::start();
    for (written, meant) in [
        ("3690828539252906.0", 3_690_828_539_252_906_u64),
        ("9007199254740991.0", 9_007_199_254_740_991),
        ("1e18", 1_000_000_000_000_000_000),
        ("1.8E+19", 18_000_000_000_000_000_000),
    ] {
        put(&server, "ann", &format!(r#"{{"from":{written}}}"#)).no_content();
        assert_like!(list(&server, ""), [{"from": meant}]);
    }
}

#[test]
fn terms_that_are_not_understood_grant_nothing() {
    let server = Server::start();
    for (body, cause) in [
        (r#"{"form":5}"#, "form"),
        (r#"{"rights":["read"]}"#, "subscribe"),
        (r#"{"rights":"subscribe"}"#, "sequence"),
        (r#"{"from":-1}"#, "whole number"),
        (r#"{"from":3690828539252906.5}"#, "whole number"),
        (r#"{"from":18446744073709551616}"#, "whole number"),
        (r#"{"from":null}"#, "null"),
        ("[]", "membership"),
        ("null", "`rights`"),
    ] {
        assert_mentions(&put(&server, "ann", body).error(400), &[cause]);
    }
    put(&server, "a%2A", "").error(400);
    server.api("GET /v1/channels/c/members?limit=1001", "").error(400);
    assert_like!(list(&server, ""), []);
}
