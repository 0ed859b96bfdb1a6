//! One connection as its peer sees it.

use std::time::Duration;

use moorline_core::gateway::{ConnId, Gateway, Transition};
use moorline_core::time::Now;
use moorline_core::ws::{self, Decoder, Frame, Kind, Role};
use serde_json::{Value, json};

const MASK: Option<[u8; 4]> = Some([0; 4]);

pub(crate) struct Socket {
    pub(crate) shard: usize,
    pub(crate) id: ConnId,
    /// What the peer has sent and the shard has not read.
    pub(crate) unread: Vec<u8>,
    /// Whether the shard is reading it.
    pub(crate) is_read: bool,
    /// Whether the shard has closed its writing half.
    pub(crate) is_finished: bool,
    /// A mute peer answers no heartbeat.
    pub(crate) is_mute: bool,
    pub(crate) life: Vec<Transition>,
    /// The size of each write that the shard tried.
    pub(crate) writes: Vec<usize>,
    /// When each heartbeat came. They are not among the `frames`.
    pub(crate) heartbeats: Vec<Duration>,
    pub(crate) welcome: Value,
    /// What came and has not been taken. An HTTP status and a close are objects here too.
    pub(super) frames: Vec<Value>,
    /// The bytes that it will still take.
    pub(crate) room: usize,
    /// There is none before the upgrade.
    decoder: Option<Decoder>,
}

impl Socket {
    pub(super) fn new(shard: usize, id: ConnId) -> Self {
        Self {
            shard,
            id,
            unread: Vec::new(),
            is_read: true,
            is_finished: false,
            is_mute: false,
            life: Vec::new(),
            writes: Vec::new(),
            heartbeats: Vec::new(),
            welcome: Value::Null,
            frames: Vec::new(),
            room: usize::MAX,
            decoder: None,
        }
    }

    /// Sends a message, which the shard reads at its next turn.
    pub(crate) fn push(&mut self, message: Value) {
        self.push_frame(Kind::Text, message.to_string().as_bytes());
    }

    pub(crate) fn push_frame(&mut self, kind: Kind, payload: &[u8]) {
        ws::write_frame(&mut self.unread, kind, payload, MASK);
    }

    pub(super) fn feed(&mut self, gateway: &mut Gateway, now: Now) -> bool {
        if !self.is_read || self.unread.is_empty() {
            return false;
        }
        while let size @ 1.. = gateway.read_size(self.id).min(self.unread.len()) {
            let mut read: Vec<u8> = self.unread.drain(..size).collect();
            gateway.handle_input(now, self.id, &mut read);
        }
        self.is_read = gateway.read_size(self.id) > 0;
        true
    }

    /// Gives how many of `bytes` it took.
    pub(super) fn write(&mut self, bytes: &[u8], at: Duration) -> usize {
        self.writes.push(bytes.len());
        let count = bytes.len().min(self.room);
        self.room -= count;
        let mut taken = bytes[..count].to_vec();
        if self.decoder.is_none() && count > 0 {
            let status: u16 = str::from_utf8(&taken[9..12]).unwrap().parse().unwrap();
            self.frames.push(json!({"type": "http", "code": status}));
            if status != 101 {
                return count;
            }
            taken.drain(..taken.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
            self.decoder = Some(Decoder::default());
        }
        let mut input = &mut taken[..];
        while let Some(decoder) = self.decoder.as_mut().filter(|_| !input.is_empty()) {
            match decoder.next(&mut input, Role::Client, usize::MAX).unwrap() {
                Some(Frame::Text(text)) => self.receive(serde_json::from_str(&text).unwrap(), at),
                Some(Frame::Close(status)) => {
                    self.frames.push(json!({"type": "close", "code": status.unwrap().0}));
                }
                Some(Frame::Pong(_)) => self.frames.push(json!({"type": "pong"})),
                other => assert_eq!(other, None),
            }
        }
        count
    }

    fn receive(&mut self, frame: Value, at: Duration) {
        if frame["type"] == "heartbeat" {
            self.heartbeats.push(at);
            if !self.is_mute {
                self.push(json!({"type": "heartbeat_ack", "seq": frame["seq"]}));
            }
            return;
        }
        if frame["type"] == "welcome" {
            self.welcome = frame.clone();
        }
        self.frames.push(frame);
    }
}

/// A frame in a few words, such as `error 403 subscribe`.
pub(super) fn gist(frame: &Value) -> String {
    let (kind, offset) = (frame["type"].as_str().unwrap(), &frame["offset"]);
    let position = &frame["position"]["offset"];
    let words = match kind {
        "message" if frame["redelivered"] == true => format!("{offset} again"),
        "message" | "acked" => offset.to_string(),
        "published" if frame["duplicate"] == true => format!("{} as {offset} before", frame["seq"]),
        "published" => format!("{} as {offset}", frame["seq"]),
        "subscribed" => format!("at {position} of {}", frame["head"]),
        "gap" => format!("{} to {position}", frame["reason"].as_str().unwrap()),
        "presence" => super::room::gist(frame),
        "history" => {
            let messages = frame["messages"].as_array().unwrap();
            messages.iter().map(|message| format!("{} ", message["offset"])).collect()
        }
        "error" | "close" | "http" => {
            format!("{} {}", frame["code"], frame["op"].as_str().unwrap_or_default())
        }
        _ => String::new(),
    };
    format!("{kind} {words}").trim_end().into()
}
