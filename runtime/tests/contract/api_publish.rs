//! The HTTP API: who may call it, and publishing.

use crate::support::*;

const POST: &str = "POST /v1/channels/c/messages";

#[test]
fn every_request_under_v1_needs_the_key() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let keys = [&API_KEY[1..], &format!("{API_KEY}x"), SECRET.split(',').next().unwrap(), ""];
    for line in [
        POST,
        "POST /v1/messages",
        "POST /v1/channels/c/signals",
        "GET /v1/channels/c/messages?after=0",
        "GET /v1/channels/c",
        "PUT /v1/channels/c/cursors/job",
        "POST /v1/users/ann/revoke",
    ] {
        http(server.api_address, line, &[], b"").error(401);
        for key in keys.into_iter().chain([&*token(json!({}))]) {
            let header = [("Authorization", &*format!("Bearer {key}"))];
            http(server.api_address, line, &header, b"").error(401);
        }
    }
    assert_like!(conn.publish("c", 1), {"offset": 1});
}

#[test]
fn health_and_metrics_need_no_key_and_only_health_is_on_the_client_port() {
    let server = Server::start();
    let statuses = |address| {
        ["GET /healthz", "GET /readyz", "GET /metrics"]
            .map(|line| http(address, line, &[], b"").status)
    };
    assert_eq!(statuses(server.api_address), [200, 200, 200]);
    assert_eq!(statuses(server.address), [200, 200, 404]);
    assert_mentions(
        &http(server.api_address, "GET /metrics", &[], b"").text,
        &["# TYPE moorline_"],
    );
}

#[test]
fn an_unknown_path_or_method_gets_a_json_error() {
    let server = Server::start();
    server.api("GET /v1/nothing", "").error(404);
    server.api("DELETE /v1/messages", "").error(405);
}

#[test]
fn a_post_is_stored_and_delivered_without_a_sender() {
    let server = Server::start();
    let mut reader = server.reader("c", json!({}));
    let answer = server.api(POST, r#"{"n":1}"#).json(201);
    assert_like!(answer, {"offset": 1, "duplicate": null});
    let expected = json!({"id": id(&answer).to_string(), "data": {"n": 1}, "from": null});
    assert_like!(reader.recv(), expected);
}

#[test]
fn a_body_is_json_whatever_its_content_type_and_is_passed_on_byte_for_byte() {
    let server = Server::start();
    let mut reader = server.reader("c", json!({}));
    for kind in ["application/x-www-form-urlencoded", "text/plain; charset=latin1"] {
        let batch = format!(r#"[{{"channel":"c","data":{QUIRKY}}}]"#);
        server.api_with(POST, &[("Content-Type", kind)], &format!("{QUIRKY}\n")).json(201);
        server.api_with("POST /v1/messages", &[("Content-Type", kind)], &batch).json(200);
        (0..2).for_each(|_| assert_mentions(&reader.recv_text(), &[QUIRKY]));
    }
}

#[test]
fn a_body_that_is_not_one_json_value_gets_400() {
    let server = Server::start();
    for body in ["", "hello", "{", "1 2", r#"1,"from":"root""#] {
        server.api(POST, body).error(400);
    }
    let key = [("Authorization", &*format!("Bearer {API_KEY}"))];
    http(server.api_address, POST, &key, b"\"\xff\"").error(400);
    assert_eq!(server.head("c"), 0);
}

#[test]
fn a_repeated_key_gets_200_and_a_reused_one_422() {
    let server = Server::start();
    let first = server.api_with(POST, &[("Idempotency-Key", "k")], "1").json(201);
    for name in ["Idempotency-Key", "X-Idempotency-Key"] {
        let repeat = server.api_with(POST, &[(name, "k")], "1").json(200);
        assert_like!(repeat, merged(position(&first), json!({"duplicate": true})));
        server.api_with(POST, &[(name, "k")], "2").error(422);
    }
    assert_like!(server.post("c", 1), {"offset": 2});
}

#[test]
fn the_api_publishes_to_inboxes_and_system_channels() {
    let server = Server::start();
    let mut conn = server.open(json!({"subscribe": ["$news"]}));
    for channel in ["user:ann", "$news"] {
        conn.subscribe(channel, json!({}));
        server.post(channel, 1);
        assert_like!(conn.recv(), {"type": "message", "channel": channel});
    }
}

#[test]
fn a_batch_gets_one_result_per_entry_in_order() {
    let server = Server::start();
    let keyed = |data| json!({"channel": "a", "data": data, "headers": {"Idempotency-Key": "k"}});
    let signed = json!({"channel": "b", "data": null, "from": "ann", "headers": {"h": "v"}});
    let batch = json!([keyed(1), signed, keyed(1), keyed(2), {"channel": "a", "data": 3}]);
    let results = server.post_batch(batch).json(200);
    assert_like!(results, [
        {"offset": 1}, {"offset": 1}, {"id": results[0]["id"], "duplicate": true}, {"code": 422},
        {"offset": 2},
    ]);
    assert_like!(json!(server.stored("a")), [{"data": 1, "from": null}, {"data": 3}]);
    assert_like!(json!(server.stored("b")), [signed]);
    assert_like!(server.post_batch(json!([])).json(200), []);
}

#[test]
fn one_invalid_entry_gets_400_and_nothing_is_stored() {
    let server = Server::with("[limits]\ndata_size = 100");
    let good = json!({"channel": "c", "data": 1});
    for bad in [
        json!(7),
        json!({"data": 1}),
        json!({"channel": "c"}),
        json!({"channel": "c", "data": sized(101)}),
        json!({"channel": "c", "data": 1, "headers": {"a": 1}}),
        json!({"channel": "c", "data": 1, "from": ["ann"]}),
    ] {
        server.post_batch(json!([good, bad, good])).error(400);
    }
    server.post_batch(good).error(400);
    assert_eq!(server.head("c"), 0);
}

#[test]
fn a_body_over_the_limit_gets_413() {
    let server = Server::with("[limits]\napi_body_size = 1000");
    let batch = |bytes: usize| format!("[{}]", " ".repeat(bytes - 2));
    server.api("POST /v1/messages", &batch(1000)).json(200);
    server.api("POST /v1/messages", &batch(1001)).error(413);
}
