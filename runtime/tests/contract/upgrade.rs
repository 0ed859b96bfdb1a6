//! The HTTP request that opens a connection, as libraries, browsers and proxies send it.

use std::io::{BufRead, BufReader, Read, Write};

use tungstenite::WebSocket;
use tungstenite::protocol::Role;

use crate::support::*;

/// A request with the key of RFC 6455 §1.3, and these header lines besides.
fn request(more: &str) -> String {
    format!(
        "GET /ws HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n{more}\r\n"
    )
}

fn hello() -> Vec<u8> {
    text_frame(json!({"type": "hello", "token": token(json!({}))}).to_string())
}

/// Writes `pieces` one by one, and gives the head of the response and the socket after it.
fn exchange<'a>(to: &Server, pieces: impl IntoIterator<Item = &'a [u8]>) -> (String, Blocking) {
    let (mut socket, mut head) = (dial(to.address), String::new());
    pieces.into_iter().for_each(|piece| socket.write_all(piece).unwrap());
    let mut reader = BufReader::with_capacity(1, socket);
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut head).unwrap(), 0, "the response ended at {head:?}");
    }
    (head, reader.into_inner())
}

fn status(server: &Server, request: &str) -> u16 {
    exchange(server, [request.as_bytes()]).0.split(' ').nth(1).unwrap().parse().unwrap()
}

#[track_caller]
fn upgraded((head, socket): (String, Blocking)) -> Conn {
    assert_mentions(&head, &["HTTP/1.1 101 ", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="]);
    assert!(!head.to_lowercase().contains("extensions"), "{head}");
    Conn::over(WebSocket::from_raw_socket(socket, Role::Client, None))
}

#[test]
fn a_request_may_be_worded_and_cased_in_any_standard_way() {
    let server = Server::start();
    for (from, to) in [
        ("Connection: Upgrade", "Connection: keep-alive, Upgrade"),
        ("Connection: Upgrade", "connection: keep-alive\r\nCONNECTION:upgrade"),
        ("Upgrade: websocket", "upgrade: \tWebSocket "),
        ("Sec-WebSocket", "sec-websocket"),
        ("/ws", "/ws?client=1"),
        ("/ws", "http://a/ws"),
        ("\r\n", "\n"),
        ("Host: a", "Host: a\r\nContent-Length: 0\r\nCookie: name=é"),
        ("Host: a", "Host: a\r\nSec-WebSocket-Extensions: permessage-deflate"),
        ("Host: a", "Host: a\r\nOrigin: https://anywhere.test"),
    ] {
        let mut conn = upgraded(exchange(&server, [request("").replace(from, to).as_bytes()]));
        conn.send_bytes(&hello());
        conn.welcomed();
    }
}

#[test]
fn frames_sent_along_with_the_request_are_read_however_it_is_split() {
    let server = Server::start();
    for (offset, size) in (1..).zip([1, 7, request("").len() + 3, usize::MAX]) {
        let first = text_frame(publish(1, "c", 1).to_string());
        let bytes = [request("").into_bytes(), hello(), first].concat();
        let mut conn = upgraded(exchange(&server, bytes.chunks(size))).welcomed();
        assert_like!(conn.recv(), {"type": "published", "offset": offset});
    }
}

#[test]
fn allowed_origins_refuses_other_browsers_with_403() {
    let server = Server::with("allowed_origins = ['https://app.test']");
    let from = |origin| status(&server, &request(&format!("Origin: {origin}\r\n")));
    assert_eq!(from("https://app.test"), 101);
    for other in ["https://app.test.other.test", "http://app.test", "https://app.test:1", "null"] {
        assert_eq!(from(other), 403, "{other}");
    }
    assert_eq!(status(&server, &request("")), 101, "a client that is no browser sends no origin");
}

#[test]
fn cookies_and_the_url_grant_nothing() {
    let (server, token) = (Server::start(), token(json!({})));
    let request = request(&format!("Cookie: token={token}\r\nAuthorization: Bearer {token}\r\n"));
    let request = request.replace("/ws", &format!("/ws?token={token}"));
    let mut conn = upgraded(exchange(&server, [request.as_bytes()]));
    conn.send(json!({"type": "hello"}));
    conn.expect_refusal(4401);
}

#[test]
fn what_is_not_an_upgrade_at_ws_gets_an_http_error() {
    let server = Server::start();
    for (from, to, expected) in [
        ("/ws", "/other", 404),
        ("/ws", "/v1/channels/c", 404),
        ("GET", "POST", 405),
        ("Upgrade: websocket\r\n", "", 426),
        ("Version: 13", "Version: 8", 426),
        ("GET /ws HTTP/1.1", "\u{1}nonsense", 400),
    ] {
        assert_eq!(status(&server, &request("").replace(from, to)), expected, "{to}");
    }
}

#[test]
fn a_request_may_be_32_kib() {
    let server = Server::start();
    let padded = |bytes: usize| {
        request(&format!("Cookie: {}\r\n", "x".repeat(bytes - request("Cookie: \r\n").len())))
    };
    assert_eq!(status(&server, &padded(32 * KIB)), 101);
    assert_eq!(status(&server, &padded(32 * KIB + 1)), 431);
    assert_eq!(status(&server, &padded(100 * KIB)), 431);
}

/// Sends a byte now and then until the server answers or hangs up, which must take `seconds`.
#[track_caller]
fn trickle_until_answered(socket: &mut Blocking, since: f64, seconds: f64) {
    socket.set_nonblocking(true).unwrap();
    eventually("the server loses patience", || {
        let waiting = |error: std::io::Error| error.kind() == std::io::ErrorKind::WouldBlock;
        !socket.peek(&mut [0]).is_err_and(waiting) || socket.write_all(b"x").is_err()
    });
    socket.set_nonblocking(false).unwrap();
    assert!(clock() - since > seconds - 0.01, "it lost patience early");
}

#[test]
fn the_request_has_a_deadline_that_trickling_does_not_extend() {
    let (server, before) = (Server::with("[timeouts]\nrequest = '300ms'"), clock());
    let [mut silent, mut trickling] = [(); 2].map(|()| dial(server.address));
    trickling.write_all(b"GET /ws HTTP/1.1\r\nCookie: ").unwrap();
    trickle_until_answered(&mut trickling, before, 0.3);
    let mut response = String::new();
    silent.read_to_string(&mut response).unwrap();
    assert!(response.is_empty() || response.starts_with("HTTP/1.1 408 "), "{response}");
}

#[test]
fn the_hello_has_a_deadline_that_trickling_does_not_extend() {
    let (server, before) = (Server::with("[timeouts]\nhello = '500ms'"), clock());
    let [mut silent, mut trickling] = [(); 2].map(|()| server.connect());
    trickling.send_bytes(&header_only(TEXT, 60 * KIB));
    trickle_until_answered(trickling.socket.get_mut(), before, 0.5);
    trickling.expect_close(4408);
    silent.expect_close(4408);
}
