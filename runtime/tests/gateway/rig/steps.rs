//! What peers and the backend do, and the messages that they do it with.

use std::mem;

use moorline_core::api::Call;
use moorline_core::token::Claims;
use serde_json::{Value, json};

use super::socket::gist;
use super::{Config, Peer, Rig};

pub(crate) const UPGRADE: &[u8] = b"GET /ws HTTP/1.1\r\nHost: test\r\nUpgrade: websocket\r\n\
    Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";

pub(crate) const NOTHING: [&str; 0] = [];

impl Rig {
    /// A new token that opens every ordinary channel, unless it is `change`d.
    pub(crate) fn token_with(&mut self, user: &str, change: impl FnOnce(&mut Claims)) -> String {
        self.tokens += 1;
        let mut claims = Claims {
            sub: user.into(),
            iat: self.now.wall.seconds(),
            jti: Some(self.tokens.to_string()),
            subscribe: vec!["*".into()],
            publish: vec!["*".into()],
            ..Claims::default()
        };
        change(&mut claims);
        self.key.sign(&claims)
    }

    pub(crate) fn token(&mut self, user: &str) -> String {
        self.token_with(user, |_| {})
    }

    /// A token whose rights end in so many `seconds`.
    pub(crate) fn token_for(&mut self, user: &str, seconds: i64) -> String {
        self.token_with(user, |claims| claims.exp = Some(claims.iat + seconds))
    }

    /// A WebSocket on which nothing has been said.
    pub(crate) fn upgrade(&mut self, shard: usize) -> Peer {
        let peer = self.accept(shard);
        self.send_bytes(peer, UPGRADE);
        assert_eq!(self.heard(peer), ["http 101"]);
        peer
    }

    /// A WebSocket that has sent a `hello` with these `fields`.
    pub(crate) fn hello(&mut self, shard: usize, fields: Value) -> Peer {
        let peer = self.upgrade(shard);
        self.send(peer, with(json!({"type": "hello"}), fields));
        peer
    }

    /// As [`hello`](Self::hello), with the welcome taken.
    pub(crate) fn welcomed(&mut self, shard: usize, fields: Value) -> Peer {
        let peer = self.hello(shard, fields);
        assert_eq!(self.heard(peer), ["welcome"]);
        peer
    }

    pub(crate) fn open_on(&mut self, shard: usize, user: &str) -> Peer {
        let token = self.token(user);
        self.welcomed(shard, json!({"token": token}))
    }

    pub(crate) fn open(&mut self, user: &str) -> Peer {
        self.open_on(0, user)
    }

    /// The fields of a `hello` that resumes with the token in `peer`'s welcome.
    pub(crate) fn resuming(&self, peer: Peer) -> Value {
        json!({"resume": self[peer].welcome["resume"]})
    }

    /// A new session that has subscribed with these `fields`, and taken what came at once.
    pub(crate) fn reader(&mut self, channel: &str, fields: Value) -> Peer {
        let peer = self.open("ann");
        assert!(self.ask(peer, subscribe(channel, fields))[0].starts_with("subscribed"));
        peer
    }

    pub(crate) fn send_bytes(&mut self, peer: Peer, bytes: &[u8]) {
        self[peer].unread.extend_from_slice(bytes);
        self.settle();
    }

    pub(crate) fn send(&mut self, peer: Peer, message: Value) {
        self.send_all(peer, [message]);
    }

    /// Sends them so that the shard has them all in one read.
    pub(crate) fn send_all(&mut self, peer: Peer, messages: impl IntoIterator<Item = Value>) {
        messages.into_iter().for_each(|message| self[peer].push(message));
        self.settle();
    }

    /// Takes the frames that have come.
    pub(crate) fn frames(&mut self, peer: Peer) -> Vec<Value> {
        mem::take(&mut self[peer].frames)
    }

    /// Takes the frames that have come, each in a few words.
    pub(crate) fn heard(&mut self, peer: Peer) -> Vec<String> {
        self.frames(peer).iter().map(gist).collect()
    }

    pub(crate) fn ask(&mut self, peer: Peer, message: Value) -> Vec<String> {
        self.send(peer, message);
        self.heard(peer)
    }

    /// Calls the HTTP API, on the second shard.
    pub(crate) fn call(&mut self, call: Call) {
        self.shards[1].handle_call(self.now, 0, call);
        self.settle();
    }

    /// Publishes `count` messages of `size` bytes in one commit, and gives their positions.
    pub(crate) fn post_sized(&mut self, channel: &str, count: usize, size: usize) -> Vec<Value> {
        let body = json!(vec![json!({"channel": channel, "data": "x".repeat(size)}); count]);
        self.call(Call::batch(&self.config, body.to_string().as_bytes()).unwrap());
        serde_json::from_slice(&self.answers.pop().unwrap().body).unwrap()
    }

    pub(crate) fn post(&mut self, channel: &str, count: usize) -> Vec<Value> {
        self.post_sized(channel, count, 1)
    }

    pub(crate) fn revoke(&mut self, user: &str) {
        self.call(Call::revoke(user).unwrap());
    }

    /// The offset of each of the channel's cursors, in the order of their names.
    pub(crate) fn cursors(&mut self, channel: &str) -> Vec<u64> {
        self.call(Call::describe(channel).unwrap());
        let info: Value = serde_json::from_slice(&self.answers.pop().unwrap().body).unwrap();
        let cursors = info["cursors"].as_array().unwrap();
        cursors.iter().map(|cursor| cursor["offset"].as_u64().unwrap()).collect()
    }
}

/// Gives every channel one `[[channels]]` rule with these `fields`.
pub(crate) fn rule(config: &mut Config, fields: Value) {
    let rules = json!([with(json!({"pattern": "*"}), fields)]);
    config.channels = serde_json::from_value(rules).unwrap();
}

/// `object` with the `fields` of another.
pub(crate) fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub(crate) fn publish(seq: u64, channel: &str) -> Value {
    json!({"type": "publish", "seq": seq, "channel": channel, "data": "x"})
}

pub(crate) fn subscribe(channel: &str, fields: Value) -> Value {
    with(json!({"type": "subscribe", "channel": channel}), fields)
}

pub(crate) fn unsubscribe(channel: &str) -> Value {
    json!({"type": "unsubscribe", "channel": channel})
}

pub(crate) fn history(channel: &str, fields: Value) -> Value {
    with(json!({"type": "history", "channel": channel}), fields)
}

pub(crate) fn ack(channel: &str, offset: u64) -> Value {
    json!({"type": "ack", "channel": channel, "offset": offset})
}

pub(crate) fn signal(channel: &str) -> Value {
    json!({"type": "signal", "channel": channel, "data": "x"})
}

pub(crate) fn refresh(token: &str) -> Value {
    json!({"type": "refresh", "token": token})
}

pub(crate) fn heartbeat() -> Value {
    json!({"type": "heartbeat", "seq": 1})
}

pub(crate) fn bye() -> Value {
    json!({"type": "bye"})
}

/// How [`Rig::heard`] gives the messages at these offsets.
pub(crate) fn messages(offsets: impl IntoIterator<Item = u64>) -> Vec<String> {
    offsets.into_iter().map(|offset| format!("message {offset}")).collect()
}
