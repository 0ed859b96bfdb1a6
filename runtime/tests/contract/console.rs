//! What the console is made of: figures, a user's sessions, the playground, and the files.

use std::io::{Read, Write};
use std::net::SocketAddr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tungstenite::ClientRequestBuilder;

use crate::support::*;

fn node(server: &Server) -> Value {
    let stats = server.api("GET /v1/stats", "").json(200);
    assert_like!(stats, {"nodes": [{}]});
    stats["nodes"][0].clone()
}

/// The head of the answer to a request, in lower case, and its body.
fn fetch(address: SocketAddr, line: &str, headers: &str) -> (String, String) {
    let (mut stream, mut answer) = (dial(address), String::new());
    write!(stream, "{line} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n{headers}\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head.to_lowercase(), body.into())
}

fn playground_token(server: &Server, player: &str) -> Value {
    server.api(&format!("POST /v1/playground/tokens?player={player}"), "").json(200)
}

/// A WebSocket through the API's port, or the status that refused it.
fn relayed(server: &Server, key: Option<&str>) -> Result<Conn, u16> {
    let url = format!("ws://{}/console/ws", server.api_address);
    let offers = key.map(|key| format!("key.{}", URL_SAFE_NO_PAD.encode(key)));
    let request = ClientRequestBuilder::new(url.parse().unwrap())
        .with_header("Origin", "http://console.test")
        .with_sub_protocol("moorline");
    let request = offers.into_iter().fold(request, ClientRequestBuilder::with_sub_protocol);
    match tungstenite::client(request, dial(server.api_address)) {
        Ok((socket, _)) => Ok(Conn::over(socket)),
        Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(refusal))) => {
            Err(refusal.status().as_u16())
        }
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn the_figures_add_up_the_shards_and_begin_again_under_a_new_id() {
    let server = Server::start();
    let mut readers = [(); 2].map(|()| server.reader("a", json!({})));
    let mut writer = server.user("ann");
    writer.publish("a", 1);
    assert_like!(writer.ask(publish(1, "a", 1)), {"code": 409});
    assert_like!(writer.publish("$system", 1), {"code": 403});
    server.fill("a", 2);
    readers.iter_mut().for_each(|reader| reader.expect_messages(1..=3));

    let before = node(&server);
    assert_like!(before, {
        "connections": 3, "subscriptions": 2, "store": "healthy", "webhooks": [],
        "totals": {"opened": 3, "resumed": 0, "stored": 3, "duplicates": 1, "refused": 1, "delivered": 6},
    });
    let counts = before["commit_latency"]["counts"].as_array().unwrap();
    assert_eq!(counts.iter().filter_map(Value::as_u64).sum::<u64>(), 4);
    assert_eq!(counts.len(), before["commit_latency"]["bounds_ms"].as_array().unwrap().len() + 1);

    let after = node(&server.restart());
    assert_like!(after, {"totals": {"stored": 0}});
    assert_ne!(after["id"], before["id"]);
}

#[test]
fn a_user_s_sessions_connections_and_cursors_are_listed() {
    let server = Server::start();
    let (user, path) = ("a/b <c>", "/v1/users/a%2Fb%20%3Cc%3E");
    let profile = || server.api(&format!("GET {path}"), "").json(200);
    let connections = || server.api(&format!("GET {path}/connections"), "").json(200);
    assert_eq!(profile(), json!({"sessions": [], "cursors": []}));

    server.fill("a", 3);
    let _other = server.reader("a", json!({"cursor": "not theirs"}));
    let mut conn =
        server.hello(json!({"token": token(json!({"sub": user})), "prompt": true})).welcomed();
    let id = conn.welcome["session"].clone();
    conn.publish("b", 1);
    conn.publish("b", 2);
    conn.subscribe("a", json!({"cursor": "phone"}));
    conn.expect_messages(1..=3);
    conn.ask(json!({"type": "ack", "channel": "a", "offset": 1}));
    assert_like!(profile(), {
        "sessions": [{"id": id, "state": "connected", "last_seq": 2}],
        "cursors": [{"channel": "a", "name": "phone", "offset": 1, "head": 3}],
    });
    assert_like!(connections(), {"connections": [
        {"session": id, "node": node(&server)["id"], "subscriptions": 1, "channels": ["a"], "rtt": {}},
    ]});

    drop(conn);
    eventually("the session is idle", || profile()["sessions"][0]["state"] == "idle");
    assert_eq!(connections(), json!({"connections": [], "complete": true}));
    server.api(&format!("POST {path}/revoke"), "").no_content();
    assert_like!(profile(), {"sessions": [{"state": "revoked"}]});
    for line in ["GET /v1/users/a*", "GET /v1/users/a*/connections"] {
        assert_mentions(&server.api(line, "").error(400), &["user's name", "*"]);
    }
}

#[test]
fn a_playground_token_needs_the_key_and_opens_only_the_playground() {
    let server = Server::start();
    http(server.api_address, "POST /v1/playground/tokens?player=bob", &[], b"").error(401);
    assert_mentions(
        &server.api("POST /v1/playground/tokens?player=root", "").error(400),
        &["alice"],
    );

    let mut conn =
        server.hello(json!({"token": playground_token(&server, "bob")["token"]})).welcomed();
    assert_like!(conn.welcome, {"user": "playground:bob"});
    assert!(conn.welcome["expires_in_ms"].as_u64().unwrap() <= 3_600_000);
    assert_like!(conn.publish("playground:1", 1), {"type": "published"});
    assert_like!(conn.publish("orders", 1), {"code": 403});
    for channel in ["orders", "user:bob", "$events"] {
        check_like(&conn.subscribe(channel, json!({})), &forbidden("subscribe", channel));
    }
}

#[test]
fn the_playground_s_socket_needs_the_key_but_no_place_in_allowed_origins() {
    let server = Server::with("allowed_origins = ['https://app.test']");
    assert_eq!([None, Some("wrong")].map(|key| relayed(&server, key).err()), [Some(401); 2]);
    assert_like!(node(&server), {"connections": 0});

    let mut conn = relayed(&server, Some(API_KEY)).unwrap();
    conn.send(json!({"type": "hello", "token": playground_token(&server, "alice")["token"]}));
    let mut conn = conn.welcomed();
    assert_like!(conn.publish("playground:1", sized(300 * KIB)), {"offset": 1});
    drop(conn);
    eventually("the gateway's end closes too", || node(&server)["connections"] == 0);
}

#[test]
fn both_ports_serve_the_browser_client_to_any_origin() {
    let server = Server::with("allowed_origins = ['https://app.test']");
    let bundle = std::fs::read_to_string(in_repository("runtime/web/dist/moorline.js")).unwrap();
    for address in [server.address, server.api_address] {
        let (head, body) = fetch(address, "GET /moorline.js?v=2", "Origin: https://other.test\r\n");
        let length = format!("content-length: {}\r\n", bundle.len());
        let cors = "access-control-allow-origin: *";
        assert_mentions(&head, &["200 ok", "content-type: text/javascript", cors, &length]);
        assert!(body == bundle);

        let (head, body) = fetch(address, "HEAD /moorline.js", "");
        assert!(head.contains(&length) && body.is_empty(), "{head}");

        let etag = head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
        let asked =
            |tags| fetch(address, "GET /moorline.js", &format!("If-None-Match: {tags}\r\n"));
        let (head, body) = asked(format!("\"old\", W/{etag}"));
        assert!(head.contains("304 not modified") && head.contains(cors) && body.is_empty());
        assert!(asked("\"old\"".into()).1 == bundle);
    }
}

#[test]
fn every_file_of_the_console_is_served_under_its_policy_at_the_address_in_the_banner() {
    let server = Server::start();
    let banner = server.process.stdout();
    assert_mentions(&banner, &[&format!("http://{}/console/\n", server.api_address)]);
    assert!(!banner.contains(API_KEY));
    for line in ["GET /", "GET /console"] {
        assert_mentions(&fetch(server.api_address, line, "").0, &["307", "location: console/"]);
    }
    for file in std::fs::read_dir(in_repository("runtime/web/console")).unwrap() {
        let file = file.unwrap();
        let name = file.file_name().into_string().unwrap().replace("index.html", "");
        let (head, body) = fetch(server.api_address, &format!("GET /console/{name}"), "");
        assert!(body == std::fs::read_to_string(file.path()).unwrap(), "{name}: {head}");
        assert_mentions(&head, &["default-src 'none'", "frame-ancestors 'none'", "nosniff"]);
    }
    http(server.api_address, "GET /console/..%2Fpackage.json", &[], b"").error(404);
}
