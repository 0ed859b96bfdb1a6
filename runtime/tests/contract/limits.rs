//! Each default limit works at its edge and refuses just beyond it.

use crate::support::*;

/// `message`, padded with spaces to `bytes`.
fn padded(message: &Value, bytes: usize) -> String {
    let text = message.to_string();
    let padding = " ".repeat(bytes - text.len());
    text + &padding
}

#[test]
fn the_welcome_announces_the_limits() {
    assert_like!(Server::start().user("ann").welcome["limits"], {
        "data_bytes": MIB, "data_depth": 128, "headers_bytes": 8 * KIB, "frame_bytes": 2 * MIB,
        "subscriptions": 1000, "unacknowledged": 1000,
    });
}

#[test]
fn data_may_be_one_mib() {
    let server = Server::start();
    let (mut conn, mut reader) = (server.user("ann"), server.reader("c", json!({})));
    assert_like!(conn.publish("c", sized(MIB + 1)), {"code": 413});
    server.api("POST /v1/channels/c/messages", &sized(MIB + 1).to_string()).error(413);
    conn.publish("c", sized(MIB));
    server.post("c", sized(MIB));
    for offset in [1, 2] {
        assert_like!(reader.recv(), {"offset": offset, "data": sized(MIB)});
    }
}

#[test]
fn a_rule_raises_or_lowers_the_size_of_data_for_its_channels() {
    let rule = |pattern, size| format!("[[channels]]\npattern = '{pattern}'\ndata_size = {size}\n");
    let limits = "[limits]\ndata_size = 100\n".to_owned();
    let server = Server::with(&(limits + &rule("small:*", 10) + &rule("large", 1000)));
    let mut conn = server.user("ann");
    assert_like!(conn.welcome["limits"], {"data_bytes": 1000});
    for (channel, size) in [("small:1", 10), ("other", 100), ("large", 1000)] {
        assert_like!(conn.publish(channel, sized(size)), {"type": "published"});
        assert_like!(conn.publish(channel, sized(size + 1)), {"code": 413});
        let line = format!("POST {}/messages", path(channel));
        server.api(&line, &sized(size + 1).to_string()).error(413);
    }
}

#[test]
fn data_may_be_nested_128_deep() {
    let server = Server::start();
    let (mut conn, mut reader) = (server.user("ann"), server.reader("c", json!({})));
    let frame = |seq, depth| {
        format!(r#"{{"type":"publish","seq":{seq},"channel":"c","data":{}}}"#, nested(depth))
    };
    let batch = |depth| format!(r#"[{{"channel":"c","data":{}}}]"#, nested(depth));
    assert_like!(conn.ask(frame(1, 129)), {"code": 400, "seq": 1});
    server.api("POST /v1/channels/c/messages", &nested(129)).error(400);
    server.api("POST /v1/messages", &batch(129)).error(400);

    assert_like!(conn.ask(frame(2, 128)), {"offset": 1});
    server.api("POST /v1/channels/c/messages", &nested(128)).json(201);
    server.api("POST /v1/messages", &batch(128)).json(200);
    (0..3).for_each(|_| assert_mentions(&reader.recv_text(), &[&nested(128)]));
}

#[test]
fn headers_may_be_8_kib() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let headers = |bytes: usize| json!({"headers": {"a": sized(bytes - r#"{"a":}"#.len())}});
    assert_like!(conn.publish_with("c", 1, headers(8 * KIB)), {"type": "published"});
    assert_like!(conn.publish_with("c", 1, headers(8 * KIB + 1)), {"code": 413});
}

#[test]
fn a_frame_may_be_2_mib_and_a_longer_one_is_refused_on_its_declared_length() {
    let server = Server::start();
    let mut conn = server.user("ann");
    assert_like!(conn.ask(padded(&publish(1, "c", 1), 2 * MIB)), {"type": "published"});
    conn.send_bytes(&header_only(TEXT, 2 * MIB + 1));
    conn.expect_close(1009);
}

#[test]
fn the_frame_limit_holds_for_an_assembled_message() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let half = fragment(TEXT, false, padded(&publish(1, "c", 1), MIB));
    conn.send_bytes(&[half.clone(), fragment(CONTINUATION, true, " ".repeat(MIB))].concat());
    assert_like!(conn.recv(), {"type": "published"});
    conn.send_bytes(&[half, header_only(CONTINUATION, MIB + 1)].concat());
    conn.expect_close(1009);
}

#[test]
fn a_client_that_is_still_sending_a_long_frame_learns_why_it_was_closed() {
    let server = Server::start();
    let mut conn = server.user("ann");
    conn.send(publish(1, "c", sized(8 * MIB)));
    conn.expect_close(1009);
}

#[test]
fn a_hello_may_be_64_kib() {
    let server = Server::start();
    let [mut fitting, mut over] = [(); 2].map(|()| server.connect());
    fitting.send(padded(&json!({"type": "hello", "token": token(json!({}))}), 64 * KIB));
    fitting.welcomed();
    over.send_bytes(&header_only(TEXT, 64 * KIB + 1));
    over.expect_close(1009);
}

#[test]
fn a_channel_name_is_1_to_255_bytes_without_controls_or_a_star() {
    let server = Server::start();
    let mut conn = server.user("ann");
    for bad in [String::new(), "é".repeat(128), "a\n".into(), "a\u{7f}".into(), "a:*".into()] {
        assert_like!(conn.publish(&bad, 1), {"code": 400});
        assert_like!(conn.subscribe(&bad, json!({})), {"op": "subscribe", "code": 400});
        server.post_batch(json!([{"channel": bad, "data": 1}])).error(400);
    }
    server.api("POST /v1/channels/a%2A/messages", "1").error(400);
    server.api("GET /v1/channels/%FF", "").error(400);
}

#[test]
fn channel_names_are_compared_exactly_and_percent_encoded_in_paths() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let longest = "é".repeat(127) + "a";
    for name in ["a", "A", "a ", "é", "e\u{301}", "a/b", "a%2Fb", "a+b", "?#\"\\", &longest] {
        assert_like!(conn.publish(name, name), {"offset": 1});
        assert_like!(json!(server.stored(name)), [{"channel": name, "data": name}]);
    }
}

#[test]
fn a_connection_may_have_a_thousand_subscriptions() {
    let server = Server::start();
    let mut conn = server.user("ann");
    (0..1000).for_each(|n| conn.send(json!({"type": "subscribe", "channel": format!("c{n}")})));
    (0..1000).for_each(|_| assert_like!(conn.recv(), {"type": "subscribed"}));
    let refusal = json!({"type": "error", "op": "subscribe", "channel": "more"});
    assert_like!(conn.subscribe("more", json!({})), refusal);
    assert_like!(conn.subscribe("c0", json!({})), {"type": "subscribed"});
    conn.ask(json!({"type": "unsubscribe", "channel": "c1"}));
    assert_like!(conn.subscribe("more", json!({})), {"type": "subscribed"});
    server.post("c999", 1);
    assert_like!(conn.recv(), {"type": "message", "channel": "c999"});
}
