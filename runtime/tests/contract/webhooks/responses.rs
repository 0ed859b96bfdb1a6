//! What a 2xx can carry: replies, other messages, and rejections.

use super::start;
use crate::support::*;

fn call(conn: &mut Conn, id: &str) -> Value {
    conn.publish_with("orders", "rope", json!({"headers": {"call-id": id}}))
}

#[test]
fn a_plain_client_gets_its_reply_after_a_crash_and_nobody_else_can_write_or_read_it() {
    let (server, backend) = start("");
    let mut ann = server.open(json!({"sub": "ann", "subscribe": []}));
    let position = ann.subscribe("$re:ann", json!({}))["position"].clone();
    let order = call(&mut ann, "c-1");
    backend.next().accept(json!({"reply": [{"id": order["id"], "data": {"order": 7}}]}));
    server.await_webhook_metric("published_total", 1);

    let server = server.restart();
    let mut ann = server.resume(&ann);
    ann.subscribe("$re:ann", json!({"after": position}));
    assert_like!(ann.recv(), {"from": null, "headers": {"Call-Id": "c-1"}, "data": {"order": 7}});

    let mut bob =
        server.open(json!({"sub": "bob", "subscribe": ["*", "user:*"], "publish": ["$*"]}));
    assert_like!(bob.publish("$re:ann", 1), {"code": 403});
    assert_like!(ann.publish("$re:ann", 1), {"code": 403});
    assert_like!(bob.subscribe("$re:ann", json!({})), {"code": 403});
}

#[test]
fn a_webhook_is_not_sent_what_it_published_and_a_reply_to_no_call_is_dropped() {
    let (server, backend) = start("");
    let first = server.post("a", "question");
    backend.next().accept(json!({
        "publish": [{"channel": "a", "data": "answer", "from": "bot"}],
        "reply": [{"id": first["id"], "data": null}],
    }));
    server.await_webhook_metric("published_total", 1);
    assert_like!(server.stored("a")[1], {"data": "answer", "from": "bot", "webhook": "shop"});
    server.post("a", "next");
    assert_like!(backend.next().body(), {"messages": [{"offset": 3}]});
}

#[test]
fn a_response_that_is_wrong_in_any_part_counts_for_nothing() {
    let (server, backend) = start("[limits]\ndata_size = 100");
    let id = call(&mut server.user("ann"), "c-1")["id"].clone();
    let good = json!({"channel": "out", "data": 1});
    for body in [
        format!(r#"{{"publish":[{good}]"#),
        json!({"publish": [good, {"channel": "a*", "data": 1}]}).to_string(),
        json!({"publish": good}).to_string(),
        json!({"publish": [good], "reject": [{"id": "1"}]}).to_string(),
        json!({"publish": [good], "reject": [{"id": 1}]}).to_string(),
        json!({"publish": [good], "reject": [{"id": id}, {"id": id}]}).to_string(),
        json!({"publish": [good], "reply": [{"id": id}]}).to_string(),
        json!({"publish": [good], "reply": [{"id": id, "data": sized(101)}]}).to_string(),
    ] {
        backend.next().accept(body);
    }
    let last = backend.next();
    assert_eq!(["out", "$dead", "$re:ann"].map(|channel| server.head(channel)), [0; 3]);
    server.process.await_log(&["the response is invalid"]);
    last.accept(format!("\u{feff}\r\n{}", json!({"ok": true, "reply": null, "publish": [good]})));
    server.await_webhook_metric("published_total", 1);
}

#[test]
fn a_rejected_message_goes_to_dead_and_is_replayed_once_to_the_webhook_alone() {
    let (server, backend) = start("[limits]\ndata_size = 6\ndata_depth = 1");
    let mut ann = server.user("ann");
    let id = call(&mut ann, "c-1")["id"].clone();
    let posted = backend.next();
    let original = posted.messages().remove(0);
    posted.accept(json!({"reject": [{"id": id, "reason": "no \"rope\""}]}));
    server.await_webhook_metric("rejected_total", 1);
    let letter = json!({"webhook": "shop", "reason": "no \"rope\"", "message": original});
    assert_eq!(server.stored("$dead")[0]["data"], letter);

    server.api("POST /v1/dead/1/replay", "").json(201);
    assert_like!(server.api("POST /v1/dead/1/replay", "").json(200), {"duplicate": true});
    let posted = backend.next();
    assert_eq!(posted.messages(), [original]);
    posted.accept(json!({"reply": [{"id": id, "data": 7}]}));
    server.await_webhook_metric("published_total", 1);
    assert_like!(server.stored("$re:ann")[0], {"headers": {"Call-Id": "c-1"}, "data": 7});
    assert_eq!(server.head("orders"), 1);

    server.post("$dead", 1);
    for (offset, status) in [("0", 404), ("2", 409), ("3", 404), ("x", 400)] {
        server.api(&format!("POST /v1/dead/{offset}/replay"), "").error(status);
    }
    server.home.configure("");
    assert_mentions(&server.restart().api("POST /v1/dead/1/replay", "").error(409), &["shop"]);
}

#[test]
fn a_full_budget_does_not_keep_a_backlog_from_draining() {
    let (server, backend) = start("");
    let id = call(&mut server.user("ann"), "c-1")["id"].clone();
    let _unanswered = backend.next();
    server.home.configure(&backend.config("[limits]\nstorage_size = 1"));
    let server = server.restart();
    server.api("POST /v1/channels/a/messages", "1").error(507);
    backend.next().accept(json!({"reply": [{"id": id, "data": 7}]}));
    server.await_webhook_metric("published_total", 1);
}
