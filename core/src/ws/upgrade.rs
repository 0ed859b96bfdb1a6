//! The server's side of the HTTP exchange that opens a WebSocket (RFC 6455 §4.2).

use std::io::Write;

use tungstenite::Error;
use tungstenite::error::ProtocolError;
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{create_response, write_response};
use tungstenite::http::header::{CONNECTION, UPGRADE};
use tungstenite::http::{HeaderValue, Method, StatusCode, Version};

pub use tungstenite::handshake::server::Request;

/// A plain HTTP answer, after which the connection closes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// What the body says.
    pub msg: String,
}

impl Answer {
    /// An answer with this status and text.
    pub fn new(status: u16, msg: impl Into<String>) -> Self {
        Self { status, msg: msg.into() }
    }

    /// Appends the response, whose body is `{"code":…,"msg":…}`.
    pub fn write(&self, out: &mut Vec<u8>) {
        let body = self.write_head(out);
        out.extend_from_slice(body.as_bytes());
    }

    /// Appends the response as a `HEAD` request gets it, and gives the body that was left out.
    pub(crate) fn write_head(&self, out: &mut Vec<u8>) -> String {
        let status = StatusCode::from_u16(self.status).expect("our own status codes are valid");
        let body = serde_json::json!({ "code": self.status, "msg": self.msg }).to_string();
        let hint = match self.status {
            405 => "Allow: GET\r\n",
            503 => "Retry-After: 1\r\n",
            426 => "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n",
            _ => "",
        };
        write!(
            out,
            "HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\
             Connection: close\r\n{hint}\r\n",
            body.len()
        )
        .expect("a Vec takes any write");
        body
    }
}

/// Collects a request however it is split.
#[derive(Debug, Default)]
pub struct RequestReader {
    held: Vec<u8>,
}

impl RequestReader {
    /// The bytes held so far.
    pub fn buffered(&self) -> usize {
        self.held.len()
    }

    pub(crate) fn held(&self) -> &[u8] {
        &self.held
    }

    /// Takes `input`. Once the request is whole, gives it with the number of bytes of `input` that
    /// it used; the rest are frames. A request above `max` bytes is refused.
    pub fn push(&mut self, input: &[u8], max: usize) -> Result<Option<(Request, usize)>, Answer> {
        let before = self.held.len();
        let piece = &input[..input.len().min(max - before)];
        self.held.extend_from_slice(piece);
        // Only the end of a line can end a request, so a trickle is not parsed at every byte.
        let at_limit = self.held.len() == max;
        if before > 0 && !at_limit && !piece.contains(&b'\n') {
            return Ok(None);
        }
        let parsed = Request::try_parse(&self.held).or_else(|error| match error {
            Error::Protocol(ProtocolError::WrongHttpMethod | ProtocolError::WrongHttpVersion) => {
                probe(&self.held).map(|request| Some((self.held.len(), request))).ok_or(error)
            }
            _ => Err(error),
        });
        match parsed.map_err(refusal)? {
            Some((size, request)) => Ok(Some((request, size - before))),
            None if at_limit => Err(Answer::new(431, format!("the request is over {max} bytes"))),
            None => Ok(None),
        }
    }
}

/// The first line of a whole request that can open no WebSocket, but may be a health check: load
/// balancers send those as `HEAD`, or in HTTP/1.0.
fn probe(request: &[u8]) -> Option<Request> {
    let mut words = request.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let method = Method::from_bytes(words.next()?).ok();
    let method = method.filter(|method| [Method::GET, Method::HEAD].contains(method))?;
    Request::builder().method(method).uri(words.next()?).version(Version::HTTP_10).body(()).ok()
}

/// Appends the 101 response to `request`, if it asks for a WebSocket.
pub fn accept(mut request: Request, out: &mut Vec<u8>) -> Result<(), Answer> {
    // Both headers are lists, which may span several lines; tungstenite reads only the first.
    let headers = request.headers_mut();
    for (name, token) in [(CONNECTION, "upgrade"), (UPGRADE, "websocket")] {
        let mut items = headers
            .get_all(&name)
            .iter()
            .flat_map(|line| line.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii));
        if items.any(|item| item.eq_ignore_ascii_case(token.as_bytes())) {
            headers.insert(name, HeaderValue::from_static(token));
        }
    }
    let response = create_response(&request).map_err(refusal)?;
    write_response(out, &response).expect("a Vec takes any write");
    Ok(())
}

fn refusal(error: Error) -> Answer {
    match error {
        Error::Protocol(ProtocolError::WrongHttpMethod) => {
            Answer::new(405, "this port serves only GET; the HTTP API has a port of its own")
        }
        Error::Protocol(
            cause @ (ProtocolError::MissingConnectionUpgradeHeader
            | ProtocolError::MissingUpgradeWebSocketHeader
            | ProtocolError::MissingSecWebSocketVersionHeader),
        ) => Answer::new(426, format!("not a WebSocket request: {cause}")),
        Error::Capacity(_) => Answer::new(431, "the request has too many headers"),
        other => Answer::new(400, format!("bad request: {other}")),
    }
}
