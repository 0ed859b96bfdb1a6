//! `$events` and receipts.

use std::thread;

use moorline::Settings;

use crate::support::*;

const ALL: &str = r#"events.kinds = ["opened", "Online", "offline", "ended", "receipt"]"#;

fn events(server: &Server) -> Value {
    server.stored("$events").iter().map(|message| message["data"].clone()).collect()
}

fn ack(conn: &mut Conn, channel: &str, offset: u64) {
    let acked = conn.ask(json!({"type": "ack", "channel": channel, "offset": offset}));
    assert_like!(acked, {"type": "acked"});
}

fn receipt(server: &Server, offset: &str, query: &str) -> Reply {
    server.api(&format!("GET {}/messages/{offset}/receipt?{query}", path("user:bob")), "")
}

#[test]
fn what_was_answered_has_its_event_once_after_kill_9() {
    let server = Server::with(&format!("{ALL}\ntimeouts.grace = \"1h\""));
    let first = server.post("c", 1);
    let mut bob = server.reader("c", json!({"cursor": "phone"}));
    bob.expect_messages([1]);
    ack(&mut bob, "c", 1);

    let server = server.restart();
    let mut bob = server.resume(&bob);
    bob.subscribe("c", json!({"cursor": "phone"}));
    ack(&mut bob, "c", 1);
    bob.send(json!({"type": "bye"}));
    bob.expect_close(1000);

    assert_like!(events(&server.restart()), [
        {"event": "opened", "user": "bob", "session": bob.welcome["session"]},
        {"event": "online", "sessions_online": 1},
        {"event": "receipt", "channel": "c", "cursor": "phone", "after": 0, "position": first},
        {"event": "offline", "sessions_online": 0},
        {"event": "ended", "reason": "bye"},
    ]);
}

#[test]
fn a_session_whose_gateway_was_killed_goes_offline() {
    let server = Server::with(&format!("{ALL}\n[timeouts]\ngrace = \"1s\"\nlease = \"3s\""));
    let _ann = server.user("ann");
    assert_like!(server.page("$events", "after=1&wait=25"), {"messages": [{"data": {"event": "online"}}]});
    let page = server.restart().page("$events", "after=2&wait=25");
    assert_like!(page, {"messages": [{"from": null, "data": {"event": "offline", "user": "ann"}}]});
}

#[test]
fn a_session_that_makes_way_has_ended_unless_it_had_already() {
    let server = Server::with("events.kinds = [\"ended\"]\nquotas.sessions = 1");
    let (first, second) = (server.user("ann"), server.user("ann"));
    server.api("POST /v1/users/ann/revoke", "").no_content();
    server.open(json!({"sub": "ann", "iat": now() + 2}));
    assert_like!(events(&server), [
        {"reason": "displaced", "session": first.welcome["session"]},
        {"reason": "revoked", "session": second.welcome["session"]},
    ]);
}

#[test]
fn a_backend_waits_for_a_receipt_with_no_event_configured() {
    let server = Server::start();
    let sent = server.post("user:bob", 1);
    assert_eq!(receipt(&server, "1", "wait=0.05").json(200), json!({"acknowledged": false}));

    let query = format!("wait=25&user=bob&id={}", id(&sent));
    thread::scope(|scope| {
        // Calls are dealt to the shards in turn.
        let waits = [(); 2].map(|()| scope.spawn(|| receipt(&server, "1", &query).json(200)));
        let mut bob = server.reader("user:bob", json!({"cursor": "phone"}));
        bob.expect_messages([1]);
        ack(&mut bob, "user:bob", 1);
        for wait in waits {
            assert_like!(wait.join().unwrap(), {"acknowledged": true, "user": "bob", "cursor": "phone"});
        }
    });
    let server = server.restart();
    assert_like!(receipt(&server, "1", "").json(200), {"acknowledged": true});
    assert_eq!(server.head("$events"), 0);
}

#[test]
fn a_bad_wait_for_a_receipt_is_told_why() {
    let server = Server::start();
    server.post("user:bob", 1);
    for (offset, query, status, word) in [
        ("0", "", 400, "from 1"),
        ("one", "", 400, "one"),
        ("1", "wait=301", 400, "300"),
        ("1", "cursor=", 400, "empty"),
        ("2", "wait=25", 404, "no such message"),
        ("18446744073709551615", "", 404, "no such message"),
        ("1", "id=7", 404, "no such message"),
    ] {
        assert_mentions(&receipt(&server, offset, query).error(status), &[word]);
    }
}

#[test]
fn a_slip_in_the_settings_is_named() {
    for (config, words) in [
        ("[events]\nkinds = [\"receipts\"]", ["`receipts`", "`receipt`"]),
        ("[events]\nonline = true", ["online", "`kinds`"]),
        ("[timeouts]\nlease = \"1s\"", ["timeouts.lease", "3s"]),
        ("[[channels]]\npattern = \"a\"\npresence = \"yes\"", ["presence", "boolean"]),
    ] {
        let refusal = Settings::from_file(&Home::new(config).path("test.toml")).unwrap_err();
        assert_mentions(&refusal.to_string(), &words);
    }
}
