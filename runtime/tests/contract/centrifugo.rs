//! Centrifugo's server API.

use crate::support::*;

const ROOMS: &str = "[[channels]]\npattern = 'room:*'\npresence = true";

impl Server {
    fn cent_with(&self, method: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let headers = [headers, &[("X-API-Key", API_KEY)]].concat();
        http(self.api_address, &format!("POST /api/{method}"), &headers, body.as_bytes())
    }

    #[track_caller]
    fn cent(&self, method: &str, body: Value) -> Value {
        self.cent_with(method, &[], &body.to_string()).json(200)
    }

    /// Asserts that a command fails with this code, and gives its message.
    #[track_caller]
    fn cent_error(&self, method: &str, body: Value, code: u16) -> String {
        let answer = self.cent(method, body);
        assert_like!(answer, {"result": null, "error": {"code": code}});
        answer["error"]["message"].as_str().unwrap().into()
    }

    /// The offsets that `history` gives for the channel `c`.
    #[track_caller]
    fn cent_history(&self, fields: Value) -> Vec<u64> {
        let answer = self.cent("history", merged(json!({"channel": "c"}), fields));
        offsets(&json!({"messages": answer["result"]["publications"], "answer": answer}))
    }
}

#[test]
#[ignore = "needs the cent client, which .ci/venv installs"]
fn centrifugos_python_client_works() {
    let server = Server::with(ROOMS);
    let mut conn = server.user("ann");
    conn.subscribe("room:1", json!({}));
    assert_like!(conn.recv(), {"channel": "room:1"});

    let mut python = server.home.venv("python");
    python.arg(in_repository("runtime/tests/python/cent_client.py"));
    python.args([&format!("http://{}/api", server.api_address), API_KEY]);
    passes(python.arg(conn.welcome["session"].as_str().unwrap()));
    while conn.recv()["code"] != 4403 {}
    assert_eq!(server.head("news"), 5);
}

#[test]
fn every_method_needs_the_key() {
    let server = Server::start();
    let bearer = format!("Bearer {API_KEY}");
    for method in [
        "publish",
        "broadcast",
        "batch",
        "history",
        "presence",
        "presence_stats",
        "disconnect",
        "info",
        "x",
    ] {
        for headers in [
            &[][..],
            &[("X-API-Key", "wrong")],
            &[("X-API-Key", "")],
            &[("Authorization", &bearer)],
        ] {
            let body = br#"{"channel":"c","data":1}"#;
            http(server.api_address, &format!("POST /api/{method}"), headers, body).error(401);
        }
    }
    assert_eq!(server.head("c"), 0);
}

#[test]
fn data_arrives_byte_for_byte_with_tags_as_headers() {
    let server = Server::start();
    let mut reader = server.reader("c", json!({}));
    let body =
        format!("\u{feff}{{\"channel\":\"c\",\"tags\":{{\"a\":\"b\"}},\"data\":{QUIRKY}}}\r\n");
    assert_like!(server.cent_with("publish", &[], &body).json(200), {"result": {"offset": 1}});
    assert_mentions(&reader.recv_text(), &[QUIRKY, r#""headers":{"a":"b"}"#]);
    let history = server.cent_with("history", &[], r#"{"channel":"c","limit":1}"#);
    assert_mentions(&history.text, &[QUIRKY, r#""tags":{"a":"b"}"#]);
    for data in [json!(null), json!(0), json!({})] {
        server.cent("publish", json!({"channel": "c", "data": data}));
        assert_eq!(reader.recv().get("data"), Some(&data));
    }
}

#[test]
fn an_idempotency_key_is_one_of_our_own_and_holds_through_a_kill() {
    let server = Server::start();
    let body = json!({"channel": "c", "data": 1, "idempotency_key": "k"});
    let first = server.cent("publish", body.clone());
    let server = server.restart();
    assert_eq!(server.cent("publish", body.clone()), first);
    server.api_with("POST /v1/channels/c/messages", &[("Idempotency-Key", "k")], "1").json(200);
    server.cent_error("publish", merged(body, json!({"data": 2})), 113);

    let wider = server
        .cent("broadcast", json!({"channels": ["c", "d"], "data": 1, "idempotency_key": "k"}));
    assert_eq!(wider["result"]["responses"], json!([first, first]));
    assert_eq!((server.head("c"), server.head("d")), (1, 1));
}

#[test]
fn a_field_that_cannot_be_honoured_is_refused_unless_it_has_its_default() {
    let server = Server::start();
    let publish = |fields| merged(json!({"channel": "c", "data": 1}), fields);
    for (name, value) in [
        ("skip_history", json!(true)),
        ("b64data", json!("AA==")),
        ("delta", json!(true)),
        ("version", json!(2)),
        ("idempotencyKey", json!("k")),
    ] {
        assert_mentions(&server.cent_error("publish", publish(json!({name: value})), 108), &[name]);
    }
    for (fields, cause) in [
        (json!({"tags": {"idempotency-key": "k"}}), "would act as a key"),
        (json!({"tags": {"a": 1}}), "`tags`"),
        (json!({"channel": ""}), "`channel` is missing"),
        (json!({"channel": "a*"}), "channel name"),
        (json!({"data": sized(MIB + 1)}), "larger"),
    ] {
        assert_mentions(&server.cent_error("publish", publish(fields), 107), &[cause]);
    }
    assert_eq!(server.head("c"), 0);

    let defaults = json!({
        "skip_history": false, "b64data": "", "tags": [], "idempotency_key": "",
        "delta": null, "version": 0, "version_epoch": "",
    });
    assert_like!(server.cent("publish", publish(defaults)), {"result": {"offset": 1}});
    assert_like!(server.stored("c")[0], {"headers": null});
}

#[test]
fn a_broken_request_and_any_error_in_transport_mode_have_a_status() {
    let server = Server::start();
    for body in ["{", "[]", "1"] {
        assert_like!(server.cent_with("publish", &[], body).json(400), {"code": 107});
    }
    assert_like!(server.cent_with("subscribe", &[], "{}").json(404), {"code": 104});
    assert_like!(server.cent_with("info", &[], "").json(200), {"result": {"nodes": [{}]}});
    let transport = [("X-Centrifugo-Error-Mode", "transport")];
    assert_like!(server.cent_with("publish", &transport, "{}").json(400), {"code": 107});
    let lost = r#"{"channel":"c","since":{"offset":9}}"#;
    assert_like!(server.cent_with("history", &transport, lost).json(416), {"code": 112});
}

#[test]
fn a_batch_runs_in_order_and_each_command_fails_alone() {
    let server = Server::start();
    let commands = json!([
        {"publish": {"channel": "c", "data": 1}},
        {"publish": {"channel": "c"}},
        {"history": {"channel": "c"}},
        {"broadcast": {"channels": ["", "c"], "data": 2}, "publish": null},
        {"refresh": {"user": "ann"}},
        {"batch": {}},
        {"info": {}, "history": {"channel": "c"}},
        {"publish": {"channel": "c", "data": 3}},
    ]);
    assert_like!(server.cent("batch", json!({"commands": commands, "parallel": true})), {"replies": [
        {"publish": {"offset": 1}},
        {"error": {"code": 107}},
        {"history": {"offset": 1}},
        {"broadcast": {"responses": [{"error": {"code": 107}}, {"result": {"offset": 2}}]}},
        {"error": {"code": 104}},
        {"error": {"code": 107}},
        {"error": {"code": 107}},
        {"publish": {"offset": 3}},
    ]});
}

#[test]
fn a_broadcast_may_span_commits_and_has_at_most_100_000_channels() {
    let server = Server::with("buffers.commit_size = '64KiB'");
    let to = |count| json!({"channels": vec!["c"; count], "data": 1});
    assert_mentions(&server.cent_error("broadcast", to(100_001), 107), &["100000"]);
    let answer = server.cent("broadcast", to(100_000));
    let responses = answer["result"]["responses"].as_array().unwrap();
    assert!(responses.iter().map(|it| it["result"]["offset"].as_u64().unwrap()).eq(1..=100_000));
}

#[test]
fn history_fills_its_limit_across_pages_in_either_direction() {
    let server = Server::with("limits.page_messages = 2");
    assert_eq!(server.cent_history(json!({"limit": -1, "reverse": true})), [0; 0]);
    server.fill("c", 6);
    for (fields, expected) in [
        (json!({}), &[][..]),
        (json!({"limit": -1}), &[1, 2, 3, 4, 5, 6]),
        (json!({"limit": 3, "since": {"offset": 0, "epoch": ""}}), &[1, 2, 3]),
        (json!({"limit": 3, "since": {"offset": 2}}), &[3, 4, 5]),
        (json!({"limit": 1.0, "since": {"offset": 2.0}}), &[3]),
        (json!({"limit": 9, "since": {"offset": 6}}), &[]),
        (json!({"limit": 3, "reverse": true}), &[6, 5, 4]),
        (json!({"limit": 9, "reverse": true, "since": {"offset": 4}}), &[3, 2, 1]),
        (json!({"limit": 1, "reverse": true, "since": {"offset": 7}}), &[6]),
    ] {
        assert_eq!(server.cent_history(fields.clone()), expected, "{fields}");
    }
}

#[test]
fn history_never_skips_silently_nor_ends_early() {
    let server = Server::with(
        "limits.api_body_size = '4KiB'\n[[channels]]\npattern = 'c'\nmax_messages = 3",
    );
    server.fill("c", 6);
    server.await_expiry("c", 3);
    let since = |position| json!({"channel": "c", "limit": 9, "since": position});
    assert_eq!(server.cent_history(json!({"limit": 9})), [4, 5, 6]);
    assert_eq!(server.cent_history(json!({"limit": 9, "reverse": true})), [6, 5, 4]);
    let epoch = |server: &Server| {
        server.cent("history", json!({"channel": "c"}))["result"]["epoch"].clone()
    };
    assert_eq!(
        server.cent_history(since(json!({"offset": 3, "epoch": epoch(&server)}))),
        [4, 5, 6]
    );
    let foreign = json!({"offset": 4, "epoch": epoch(&Server::start())});
    for position in [json!({"offset": 2}), json!({"offset": 7}), foreign] {
        server.cent_error("history", since(position), 112);
    }

    (0..2).for_each(|_| _ = server.post("c", sized(3 * KIB)));
    assert_mentions(
        &server.cent_error("history", json!({"channel": "c", "limit": 3}), 107),
        &["4096"],
    );
}

#[test]
fn disconnect_ends_the_chosen_sessions_and_refuses_no_token() {
    let server = Server::start();
    let unspent = token(json!({}));
    let [mut first, mut second, mut kept] = [(); 3].map(|()| server.user("ann"));
    let mut bob = server.user("bob");
    let disconnect = |fields| {
        assert_eq!(
            server.cent("disconnect", merged(json!({"user": "ann"}), fields)),
            json!({"result": {}})
        );
    };
    for unhonoured in
        [json!({"disconnect": {"code": 4000, "reason": "later"}}), json!({"session": "s"})]
    {
        server.cent_error("disconnect", merged(json!({"user": "ann"}), unhonoured), 108);
    }
    disconnect(json!({"client": bob.welcome["session"]}));
    disconnect(json!({"client": first.welcome["session"]}));
    first.expect_close(4403);
    second.expect_nothing();
    disconnect(
        json!({"client": "", "whitelist": [kept.welcome["session"]], "disconnect": {"code": 0, "reason": ""}}),
    );
    second.expect_close(4403);
    kept.expect_nothing();
    bob.expect_nothing();
    server.try_resume(&second, json!({})).expect_close(4403);
    server.hello(json!({"token": unspent})).welcomed();
}

#[test]
fn disconnect_does_not_lift_a_revocation() {
    let (server, earlier) = (Server::start(), token(json!({})));
    server.api("POST /v1/users/ann/revoke", "").no_content();
    server.cent("disconnect", json!({"user": "ann"}));
    assert_mentions(&server.hello(json!({"token": earlier})).expect_refusal(4401), &["revoked"]);
}

#[test]
fn a_user_on_two_shards_is_counted_once() {
    let server = Server::with(ROOMS);
    let conns = [(); 2].map(|()| server.reader("room:1", json!({})));
    let room = json!({"channel": "room:1"});
    let stats = json!({"result": {"num_clients": 2, "num_users": 1}});
    eventually("both are in the room", || server.cent("presence_stats", room.clone()) == stats);
    let presence = server.cent("presence", room)["result"]["presence"].clone();
    for session in conns.each_ref().map(|conn| conn.welcome["session"].as_str().unwrap()) {
        assert_eq!(presence[session], json!({"user": "bob", "client": session}));
    }
    let node = json!({"num_clients": 2, "num_users": 1, "num_subs": 2, "num_channels": 1});
    assert_like!(server.cent("info", json!({})), {"result": {"nodes": [node]}});
    assert_mentions(
        &server.cent_error("presence", json!({"channel": "c"}), 108),
        &["presence = true"],
    );
}
