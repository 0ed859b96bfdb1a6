//! One connection between the client and a shard, and the checks on what the client writes to it.

use moorline_core::client::Link;
use tungstenite::Message;
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{Request, create_response};
use tungstenite::protocol::Role;

use crate::peer::Receiver;
use crate::said::Said;

pub(super) struct Wire {
    pub link: Link,
    /// Its shard and socket, once it has connected.
    pub place: Option<(usize, usize)>,
    /// Bytes on their way to the gateway.
    pub up: Vec<u8>,
    /// Bytes on their way to the client.
    pub down: Vec<u8>,
    /// How many of the gateway's bytes have joined `down`.
    pub taken: usize,
    frames: Option<Receiver>,
    has_greeted: bool,
    last_seq: Option<u64>,
}

impl Wire {
    pub(super) fn new(link: Link) -> Self {
        let (up, down) = (Vec::new(), Vec::new());
        let (frames, has_greeted, last_seq) = (None, false, None);
        Self { link, place: None, up, down, taken: 0, frames, has_greeted, last_seq }
    }

    /// Takes what the client wrote: its whole request, or whole frames.
    pub(super) fn send(&mut self, bytes: &[u8]) {
        self.up.extend(bytes);
        let Some(frames) = &mut self.frames else {
            let parsed = Request::try_parse(bytes).expect("a well-formed request");
            let (size, request) = parsed.expect("a whole request");
            assert!(size == bytes.len() && create_response(&request).is_ok());
            self.frames = Some(Receiver::new(Role::Server, usize::MAX));
            return;
        };
        frames.feed(bytes);
        while let Some(message) = frames.next().expect("well-formed frames") {
            let text = match message {
                Message::Text(text) => text,
                Message::Pong(_) => continue,
                other => return assert!(other.is_close(), "a client never sends {other:?}"),
            };
            let said = Said::parse(text.as_bytes());
            assert_ne!(said.kind == "hello", self.has_greeted, "`hello` is first, and only first");
            self.has_greeted = true;
            if said.kind == "publish" {
                let seq = said.seq.0.parse().expect("a publish has a `seq`");
                assert!(self.last_seq.replace(seq).is_none_or(|last| last + 1 == seq), "{text}");
            }
        }
    }
}
