//! The API port's deadlines, and the bound on its connections.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use crate::support::*;

const HEALTH: &str = "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n";

fn keyed(line: &str, more: &str) -> String {
    format!("{line} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {API_KEY}\r\n{more}\r\n")
}

fn sent(server: &Server, bytes: &str) -> Blocking {
    let mut stream = dial(server.api_address);
    stream.write_all(bytes.as_bytes()).unwrap();
    stream
}

fn rest(mut stream: Blocking) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_request_that_stops_arriving_gets_408_and_stores_nothing() {
    let (server, began) = (Server::with("timeouts.api_read = '400ms'"), Instant::now());
    let half = keyed("POST /v1/channels/a/messages", "Content-Length: 4\r\n") + "12";
    let [silent, head, body] = ["", &HEALTH[..20], &half].map(|it| sent(&server, it)).map(rest);
    assert!(began.elapsed() >= Duration::from_millis(400));
    assert_eq!(silent, "");
    assert!(head.starts_with("HTTP/1.1 408") && body.starts_with("HTTP/1.1 408"), "{head} {body}");
    assert_eq!(server.head("a"), 0);

    let mut trickle = sent(&server, "GET /healthz HTTP/1.1\r\n");
    eventually("a head that never ends is cut off", || {
        std::thread::sleep(Duration::from_millis(20));
        trickle.write_all(b"a").is_err()
    });
}

#[test]
fn a_long_poll_outlasts_every_deadline_and_the_idle_one_starts_after_it() {
    let server =
        Server::with("[timeouts]\napi_read = '500ms'\napi_write = '100ms'\napi_idle = '700ms'");
    let began = Instant::now();
    let answer = rest(sent(&server, &keyed("GET /v1/channels/a/messages?after=0&wait=1", "")));
    assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("[]}"), "{answer}");
    assert!(began.elapsed() >= Duration::from_millis(1700));
}

#[test]
fn a_caller_that_takes_no_answer_loses_its_place() {
    let server = Server::with("timeouts = { api_write = '300ms', api_idle = '1h' }");
    server.post("a", sized(MIB));
    let mut stream = sent(&server, &keyed("GET /v1/channels/a/messages?after=0", "").repeat(8));
    eventually("it is cut off", || stream.write_all(b"\r\n").is_err());
}

#[test]
fn a_connection_over_the_bound_gets_503_until_one_closes() {
    let server = Server::with("limits.api_connections = 3\ntimeouts.api_idle = '1h'");
    let held = [(); 3].map(|()| {
        let (mut stream, mut status) = (sent(&server, HEALTH), [0; 12]);
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        stream
    });
    for _ in 0..40 {
        let refusal = server.api("POST /v1/channels/a/messages", "1").error(503);
        assert_mentions(&refusal, &["too many connections", "no effect"]);
    }
    server.user("alice").expect_nothing();
    drop(held);
    eventually("there is room", || server.api("GET /v1/channels/a", "").status == 200);
    assert_eq!(server.head("a"), 0);
}
