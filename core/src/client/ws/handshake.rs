//! The client's side of the HTTP exchange that opens a WebSocket (RFC 6455 §4.1).

use std::io::Write;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tungstenite::handshake::client::Response;
use tungstenite::handshake::derive_accept_key;
use tungstenite::handshake::machine::TryParse;
use tungstenite::http::{StatusCode, Uri, header};

/// The most that is read of a response: as much as a gateway reads of a request.
const MAX_RESPONSE: usize = 32 * 1024;

/// The most that `Retry-After` keeps a client away. A proxy's may be meant for other requests.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

/// Where a gateway listens, parsed from a `ws://` or `wss://` URL. With no path, it is `/ws`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    host: String,
    port: u16,
    has_tls: bool,
    authority: String,
    target: String,
}

/// Text that is not an [`Endpoint`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the gateway's URL {0}; write one such as ws://127.0.0.1:7400/ws")]
pub struct UrlError(&'static str);

impl Endpoint {
    /// The name or address to connect to. An IPv6 address has no brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The host and port, as the URL gave them.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// Whether the URL asks for TLS.
    pub fn has_tls(&self) -> bool {
        self.has_tls
    }

    /// The port to connect to.
    pub fn port(&self) -> u16 {
        self.port
    }
}

impl FromStr for Endpoint {
    type Err = UrlError;

    fn from_str(url: &str) -> Result<Self, UrlError> {
        let uri: Uri = url.parse().or(Err(UrlError("is malformed")))?;
        let (has_tls, usual_port) = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("ws") => (false, 80),
            Some("wss") => (true, 443),
            _ => return Err(UrlError("does not start with ws:// or wss://")),
        };
        let host = uri.host().filter(|host| !host.is_empty()).ok_or(UrlError("has no host"))?;
        let authority = uri.authority().map_or(host, |authority| authority.as_str());
        let port = match authority.strip_prefix(host).filter(|_| !authority.contains('@')) {
            None => return Err(UrlError("has a user name, but only a token grants rights")),
            Some("") => usual_port,
            Some(_) => uri.port_u16().ok_or(UrlError("has a bad port"))?,
        };
        let path = if uri.path() == "/" { "/ws" } else { uri.path() };
        Ok(Self {
            host: host.trim_matches(['[', ']']).into(),
            port,
            has_tls,
            authority: authority.into(),
            target: uri.query().map_or_else(|| path.into(), |query| format!("{path}?{query}")),
        })
    }
}

/// Why a server's response does not open a WebSocket.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    /// It is not 101.
    #[error("the server answered HTTP {0} instead of opening a WebSocket{hint}", hint = hint(*.0))]
    Status(StatusCode),
    /// It is wrong in the way named.
    #[error("the server's answer to the WebSocket request {0}")]
    Malformed(&'static str),
}

/// Both a gateway and nginx answer plain text on a TLS port with 400.
fn hint(status: StatusCode) -> &'static str {
    if status == StatusCode::BAD_REQUEST { " (if its port has TLS, use wss://)" } else { "" }
}

/// Collects and checks the response, however it is split.
#[derive(Debug)]
pub struct Handshake {
    accept: String,
    held: Vec<u8>,
    retry_after: Duration,
}

impl Handshake {
    /// Appends the request to `out`. `key` should be random.
    pub fn start(endpoint: &Endpoint, key: [u8; 16], out: &mut Vec<u8>) -> Self {
        let Endpoint { authority, target, .. } = endpoint;
        let key = STANDARD.encode(key);
        write!(
            out,
            "GET {target} HTTP/1.1\r\nHost: {authority}\r\nConnection: Upgrade\r\n\
             Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\n\r\n"
        )
        .expect("a Vec takes any write");
        Self {
            accept: derive_accept_key(key.as_bytes()),
            held: Vec::new(),
            retry_after: Duration::ZERO,
        }
    }

    /// Takes `input`. Once the response is whole and good, gives the number of bytes of `input`
    /// that it used; the rest are frames.
    pub fn push(&mut self, input: &[u8]) -> Result<Option<usize>, HandshakeError> {
        let before = self.held.len();
        self.held.extend_from_slice(&input[..input.len().min(MAX_RESPONSE - before)]);
        match Response::try_parse(&self.held) {
            Ok(Some((size, response))) => self.check(&response).map(|()| Some(size - before)),
            Ok(None) if self.held.len() < MAX_RESPONSE => Ok(None),
            Ok(None) => Err(HandshakeError::Malformed("is too long")),
            Err(_) => Err(HandshakeError::Malformed("is not HTTP/1.1")),
        }
    }

    /// How long a server that refused the request asked us to stay away.
    pub fn retry_after(&self) -> Duration {
        self.retry_after
    }

    fn check(&mut self, response: &Response) -> Result<(), HandshakeError> {
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            let asked = response.headers().get(header::RETRY_AFTER);
            let seconds = asked.and_then(|value| value.to_str().ok()?.trim().parse().ok());
            self.retry_after = Duration::from_secs(seconds.unwrap_or(0)).min(MAX_RETRY_AFTER);
            return Err(HandshakeError::Status(response.status()));
        }
        let headers = response.headers();
        let lists = |name, token: &str| {
            let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
            lines.flat_map(|line| line.split(',')).any(|it| it.trim().eq_ignore_ascii_case(token))
        };
        let fault = if !lists(header::UPGRADE, "websocket") || !lists(header::CONNECTION, "upgrade")
        {
            "does not upgrade to a WebSocket"
        } else if headers.get(header::SEC_WEBSOCKET_ACCEPT).is_none_or(|key| *key != self.accept) {
            "has the wrong Sec-WebSocket-Accept"
        } else if headers.contains_key(header::SEC_WEBSOCKET_EXTENSIONS)
            || headers.contains_key(header::SEC_WEBSOCKET_PROTOCOL)
        {
            "names an extension or a subprotocol that was not offered"
        } else {
            return Ok(());
        };
        Err(HandshakeError::Malformed(fault))
    }
}
