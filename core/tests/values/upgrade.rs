//! The request that opens a WebSocket is read the same however it is split.

use moorline_core::ws::upgrade::{Answer, RequestReader, accept};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::streams::{UNSPLIT, bytes, pieces, splits};

/// The key and its answer from RFC 6455 §1.3.
const KEY: &str = "dGhlIHNhbXBsZSBub25jZQ==";
const ACCEPT: &str = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";

#[derive(Debug, PartialEq)]
enum Verdict {
    Waiting,
    Refused(Answer),
    /// The request as parsed, the response, and the bytes that were left for the frame decoder.
    Accepted(String, String, Vec<u8>),
}

impl Verdict {
    fn status(&self) -> Option<u16> {
        match self {
            Self::Waiting => None,
            Self::Refused(answer) => Some(answer.status),
            Self::Accepted(..) => Some(101),
        }
    }
}

fn read(input: &[u8], sizes: &[usize], max: usize) -> Verdict {
    let (mut reader, mut before) = (RequestReader::default(), 0);
    for piece in pieces(input, sizes) {
        match reader.push(piece, max) {
            Ok(None) => before += piece.len(),
            Err(answer) => return Verdict::Refused(answer),
            Ok(Some((request, used))) => {
                let (parsed, mut response) = (format!("{request:?}"), Vec::new());
                if let Err(answer) = accept(request, &mut response) {
                    return Verdict::Refused(answer);
                }
                let response = String::from_utf8(response).unwrap();
                return Verdict::Accepted(parsed, response, input[before + used..].into());
            }
        }
    }
    Verdict::Waiting
}

fn plain() -> String {
    format!(
        "GET /ws HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Key: {KEY}\r\nSec-WebSocket-Version: 13\r\n\r\n"
    )
}

/// A valid request, worded, cased and ordered in one of the ways that clients and proxies do.
fn request() -> impl Strategy<Value = Vec<u8>> {
    let connection =
        ["Upgrade", "upgrade", "keep-alive, Upgrade", "keep-alive\nConnection:UPGRADE"];
    let upgrade = ["websocket", "WebSocket", "h2c, websocket", "h2c\nUpgrade: websocket"];
    let headers = (select(connection.to_vec()), select(upgrade.to_vec()), "[ -~]{0,200}")
        .prop_map(|(connection, upgrade, cookie)| {
            vec![
                ("Host", "example.test".to_owned()),
                ("Connection", connection.into()),
                ("Upgrade", upgrade.into()),
                ("Sec-WebSocket-Key", KEY.into()),
                ("Sec-WebSocket-Version", "13".into()),
                ("Cookie", cookie),
            ]
        })
        .prop_shuffle();
    let case = select(vec![str::to_owned, str::to_lowercase, str::to_uppercase]);
    let (space, end) = (select(vec!["", " ", " \t "]), select(vec!["\r\n", "\n"]));
    (headers, case, space, end).prop_map(|(headers, case, space, end)| {
        let line = |(name, value)| format!("{}:{space}{value}{space}\n", case(name));
        let lines: String = headers.into_iter().map(line).collect();
        format!("GET /ws?a=b HTTP/1.1\n{lines}\n").replace('\n', end).into_bytes()
    })
}

proptest! {
    #[test]
    fn a_valid_request_is_accepted_and_the_frames_after_it_are_left(
        request in request(),
        frames in bytes(30),
        sizes in splits(),
    ) {
        let input = [&request[..], &frames].concat();
        let verdict = read(&input, &sizes, request.len());
        prop_assert_eq!(&verdict, &read(&input, UNSPLIT, 32_768));
        let Verdict::Accepted(_, response, left) = verdict else { panic!("{verdict:?}") };
        prop_assert!(response.starts_with("HTTP/1.1 101 ") && response.contains(ACCEPT));
        prop_assert_eq!(left, frames);
    }

    #[test]
    fn a_request_one_byte_over_the_limit_gets_431(request in request(), sizes in splits()) {
        prop_assert_eq!(read(&request, &sizes, request.len() - 1).status(), Some(431));
    }

    #[test]
    fn a_request_is_not_answered_before_its_last_byte(request in request(), sizes in splits()) {
        prop_assert_eq!(read(&request[..request.len() - 1], &sizes, 32_768), Verdict::Waiting);
    }

    /// The input ends a line, because a trickle is judged only at the ends of lines.
    #[test]
    fn a_damaged_request_gets_the_same_verdict_however_split(
        mut input in request(),
        noise in prop::collection::vec((any::<Index>(), any::<u8>()), 1..4),
        sizes in splits(),
        max in 1..600usize,
    ) {
        for (at, byte) in noise {
            *at.get_mut(&mut input) = byte;
        }
        input.push(b'\n');
        prop_assert_eq!(read(&input, &sizes, max), read(&input, UNSPLIT, max));
    }
}

#[test]
fn each_defect_gets_its_own_status() {
    let many_headers = "X: y\r\n".repeat(500);
    for (from, to, status) in [
        ("GET", "POST", 405),
        ("HTTP/1.1", "HTTP/1.0", 400),
        ("Upgrade: websocket", "Upgrade: h2c", 426),
        ("Connection: Upgrade", "Connection: keep-alive", 426),
        ("Version: 13", "Version: 8", 426),
        (KEY, "short", 400),
        ("Sec-WebSocket-Key", "Other", 400),
        ("Host: a\r\n", &many_headers, 431),
    ] {
        let verdict = read(plain().replace(from, to).as_bytes(), UNSPLIT, 32_768);
        assert_eq!(verdict.status(), Some(status), "{from} as {to:.20}");
    }
}

#[test]
fn a_tls_greeting_is_refused_without_waiting_for_a_line() {
    assert_eq!(read(&[0x16, 3, 1, 2, 0], UNSPLIT, 32_768).status(), Some(400));
}

#[test]
fn a_refusal_is_a_whole_response_with_a_json_body() {
    let mut out = Vec::new();
    Answer::new(426, "é \"quoted\"").write(&mut out);
    let out = String::from_utf8(out).unwrap();
    let (head, body) = out.split_once("\r\n\r\n").unwrap();
    let lines: Vec<_> = head.lines().collect();
    assert_eq!(lines[0], "HTTP/1.1 426 Upgrade Required");
    assert!(lines.contains(&&*format!("Content-Length: {}", body.len())));
    assert!(lines.contains(&"Sec-WebSocket-Version: 13"));
    assert_eq!(body, r#"{"code":426,"msg":"é \"quoted\""}"#);
}
