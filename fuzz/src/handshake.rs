//! Whatever arrives on the client port gets one well-formed answer, however it is split, and only
//! a request for a WebSocket gets one.
//!
//! The input is a byte for the settings, three sizes to split by, and the bytes received.

use std::sync::Arc;

use moorline_core::config::Config;
use tungstenite::handshake::derive_accept_key;
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{Request, create_response};

use crate::fixture::{START, pieces};
use crate::peer::Peer;
use crate::shard::Shard;

const ORIGIN: &str = "https://app.example";

/// Checks one input.
pub fn check(input: &[u8]) {
    let Some((&[mode, ref sizes @ ..], bytes)) = input.split_first_chunk::<4>() else { return };
    let mut config = Config::default();
    if mode & 1 == 1 {
        config.allowed_origins = Some(vec![ORIGIN.to_owned().try_into().expect("an origin")]);
    }
    if mode >= 128 {
        config.limits.request_size = usize::from(mode - 127) * 3;
    }
    // A trickle is judged only at the ends of lines.
    let (config, bytes) = (Arc::new(config), [bytes, b"\n"].concat());

    let peer = serve(&config, &[&bytes]);
    let split = serve(&config, &pieces(&bytes, sizes));
    assert_eq!(peer.bytes.escape_ascii().to_string(), split.bytes.escape_ascii().to_string());

    let response = peer.response.expect("every request is answered, if only with 408");
    let allowed = &bytes[..bytes.len().min(config.limits.request_size)];
    if response.status() == 101 {
        let key = key_of_upgrade(&String::from_utf8_lossy(allowed), &config);
        assert_eq!(response.headers()["sec-websocket-accept"], derive_accept_key(key.as_bytes()));
    } else if let Ok(Some((_, request))) = Request::try_parse(allowed) {
        let is_ours = request.uri() == "/ws" && response.status() != 403;
        assert!(!is_ours || create_response(&request).is_err(), "tungstenite would accept it");
        assert!(response.status() != 403 || config.allowed_origins.is_some());
    }
}

/// Sends `pieces`, then stays silent until the gateway gives up.
fn serve(config: &Arc<Config>, pieces: &[&[u8]]) -> Peer {
    let mut shard = Shard::new(config.clone(), 0);
    let socket = shard.accept(START);
    shard.sockets[socket].unread.extend(pieces.iter().map(|piece| piece.to_vec()));
    shard.sockets[socket].peer.is_head = pieces.concat().trim_ascii().starts_with(b"HEAD ");
    let (mut now, timeouts) = (START, &config.timeouts);
    shard.run(now);
    for wait in [timeouts.request.max(timeouts.hello), timeouts.close] {
        now = now + wait;
        shard.run(now);
    }
    shard.assert_empty();
    let peer = shard.sockets.remove(socket).peer;
    assert!(peer.ended.is_some(), "the connection is dropped without a word");
    peer
}

/// Panics unless `request` meets RFC 6455 §4.2.1 and the settings. Gives its key.
fn key_of_upgrade(request: &str, config: &Config) -> String {
    let mut lines = request.lines().skip_while(|line| line.is_empty());
    let first = lines.next().expect("a request line");
    assert!(first.starts_with("GET ") && first.contains("/ws") && first.ends_with(" HTTP/1.1"));
    let headers: Vec<_> =
        lines.take_while(|line| !line.is_empty()).filter_map(|l| l.split_once(':')).collect();
    let values = |name: &'static str| {
        let named = headers.iter().filter(move |(other, _)| other.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value.trim_ascii())
    };
    for (name, token) in [("connection", "upgrade"), ("upgrade", "websocket")] {
        let mut items = values(name).flat_map(|value| value.split([',', ' ', '\t']));
        assert!(items.any(|item| item.eq_ignore_ascii_case(token)), "no {name}: {token}");
    }
    assert_eq!(values("sec-websocket-version").next(), Some("13"));
    let is_admitted = values("origin").all(|origin| origin.eq_ignore_ascii_case(ORIGIN));
    assert!(is_admitted || config.allowed_origins.is_none(), "a foreign origin is let in");
    values("sec-websocket-key").next().expect("a key").into()
}
