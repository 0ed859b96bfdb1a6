//! The client protocol, spoken by hand over tungstenite's blocking client.

use std::io::{Read, Write};

use tungstenite::protocol::frame::Frame;
use tungstenite::{Message, WebSocket};

use super::*;

/// The bytes of `frame` as a client sends it.
pub(crate) fn masked(mut frame: Frame) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.header_mut().mask = Some([1, 2, 3, 4]);
    frame.format(&mut bytes).unwrap();
    bytes
}

/// The bytes of a client's text frame.
pub(crate) fn text_frame(text: impl Into<Vec<u8>>) -> Vec<u8> {
    fragment(TEXT, true, text)
}

pub(crate) const CONTINUATION: u8 = 0;
pub(crate) const TEXT: u8 = 1;

/// The bytes of a client's frame that is, or is not, the `last` of its message.
pub(crate) fn fragment(opcode: u8, last: bool, payload: impl Into<Vec<u8>>) -> Vec<u8> {
    masked(Frame::message(payload.into(), opcode.into(), last))
}

/// The header of a client's frame that declares `length` bytes.
pub(crate) fn header_only(opcode: u8, length: usize) -> Vec<u8> {
    [&[0x80 | opcode, 0x80 | 127][..], &(length as u64).to_be_bytes(), &[0; 4]].concat()
}

pub(crate) fn publish(seq: u64, channel: &str, data: impl Into<Value>) -> Value {
    json!({"type": "publish", "seq": seq, "channel": channel, "data": data.into()})
}

pub(crate) fn signal(channel: &str, data: impl Into<Value>) -> Value {
    json!({"type": "signal", "channel": channel, "data": data.into()})
}

/// What a test expects when an `op` on a channel is not allowed.
pub(crate) fn forbidden(op: &str, channel: &str) -> Value {
    json!({"type": "error", "op": op, "channel": channel, "code": 403})
}

impl Server {
    /// A WebSocket on which nothing has been said.
    pub(crate) fn connect(&self) -> Conn {
        let url = format!("ws://{}/ws", self.address);
        Conn::over(tungstenite::client(url, dial(self.address)).unwrap().0)
    }

    /// A WebSocket that has sent a `hello` with these fields.
    pub(crate) fn hello(&self, fields: Value) -> Conn {
        let mut conn = self.connect();
        conn.send(merged(json!({"type": "hello"}), fields));
        conn
    }

    /// A new session, opened with a [`token`] that has these changes.
    #[track_caller]
    pub(crate) fn open(&self, changes: Value) -> Conn {
        self.hello(json!({"token": token(changes)})).welcomed()
    }

    /// A new session of a user who may subscribe and publish to `*`.
    #[track_caller]
    pub(crate) fn user(&self, name: &str) -> Conn {
        self.open(json!({"sub": name}))
    }

    /// A new session of Bob's, subscribed to `channel` with these options.
    #[track_caller]
    pub(crate) fn reader(&self, channel: &str, options: Value) -> Conn {
        let mut conn = self.user("bob");
        assert_like!(conn.subscribe(channel, options), {"type": "subscribed", "channel": channel});
        conn
    }

    /// Asks to resume the session of `conn`, with these fields besides its resume token.
    pub(crate) fn try_resume(&self, conn: &Conn, fields: Value) -> Conn {
        self.hello(merged(json!({"resume": conn.welcome["resume"]}), fields))
    }

    #[track_caller]
    pub(crate) fn resume(&self, conn: &Conn) -> Conn {
        let resumed = self.try_resume(conn, json!({})).welcomed();
        assert_like!(resumed.welcome, {"resumed": true, "session": conn.welcome["session"]});
        resumed
    }
}

pub(crate) struct Conn<S = Blocking> {
    pub(crate) socket: WebSocket<S>,
    pub(crate) welcome: Value,
    /// The last `seq` that [`Conn::publish`] used.
    pub(crate) seq: u64,
}

impl<S: Read + Write> Conn<S> {
    pub(crate) fn over(socket: WebSocket<S>) -> Self {
        Self { socket, welcome: Value::Null, seq: 0 }
    }

    pub(crate) fn send(&mut self, message: impl ToString) {
        self.socket.send(Message::text(message.to_string())).unwrap();
    }

    pub(crate) fn send_bytes(&mut self, bytes: &[u8]) {
        self.socket.get_mut().write_all(bytes).unwrap();
    }

    /// The next frame that is not a heartbeat.
    #[track_caller]
    pub(crate) fn read(&mut self) -> Message {
        loop {
            match self.socket.read().expect("the server sends a frame") {
                Message::Text(text) if text.contains(r#""type":"heartbeat""#) => {}
                frame => return frame,
            }
        }
    }

    #[track_caller]
    pub(crate) fn recv_text(&mut self) -> String {
        match self.read() {
            Message::Text(text) => text.to_string(),
            other => panic!("expected a text frame, but got {other:?}"),
        }
    }

    /// The next message. Whatever the test, an `error` must have its `code` and `msg`.
    #[track_caller]
    pub(crate) fn recv(&mut self) -> Value {
        let message: Value = serde_json::from_str(&self.recv_text()).unwrap();
        if message["type"] == "error" {
            let explained = message["msg"].as_str().is_some_and(|msg| !msg.is_empty());
            assert!(message["code"].is_u64() && explained, "{message}");
        }
        message
    }

    #[track_caller]
    pub(crate) fn ask(&mut self, message: impl ToString) -> Value {
        self.send(message);
        self.recv()
    }

    #[track_caller]
    pub(crate) fn welcomed(mut self) -> Self {
        self.welcome = self.recv();
        assert_like!(self.welcome, {"type": "welcome"});
        self.seq = self.welcome["last_seq"].as_u64().unwrap();
        self
    }

    /// Publishes with the next `seq`, and gives the answer.
    #[track_caller]
    pub(crate) fn publish(&mut self, channel: &str, data: impl Into<Value>) -> Value {
        self.publish_with(channel, data, json!({}))
    }

    #[track_caller]
    pub(crate) fn publish_with(&mut self, to: &str, data: impl Into<Value>, more: Value) -> Value {
        self.seq += 1;
        let answer = self.ask(merged(publish(self.seq, to, data), more));
        assert_like!(answer, {"seq": self.seq});
        answer
    }

    #[track_caller]
    pub(crate) fn subscribe(&mut self, channel: &str, options: Value) -> Value {
        self.ask(merged(json!({"type": "subscribe", "channel": channel}), options))
    }

    #[track_caller]
    pub(crate) fn history(&mut self, channel: &str, options: Value) -> Value {
        self.ask(merged(json!({"type": "history", "channel": channel}), options))
    }

    #[track_caller]
    pub(crate) fn refresh(&mut self, token: &str) -> Value {
        self.ask(json!({"type": "refresh", "token": token}))
    }

    /// Asserts that the next frames are the messages at these offsets.
    #[track_caller]
    pub(crate) fn expect_messages(&mut self, offsets: impl IntoIterator<Item = u64>) {
        for offset in offsets {
            assert_like!(self.recv(), {"type": "message", "offset": offset, "redelivered": null});
        }
    }

    /// Asserts that the connection works and that nothing was on its way. The probe is a `history`,
    /// since whatever the server was about to send does not take longer than one.
    #[track_caller]
    pub(crate) fn expect_nothing(&mut self) {
        assert_like!(self.history("probe", json!({"limit": 1})), {"channel": "probe"});
    }

    /// Asserts a close with `code`, which an `error` with the same code may announce.
    #[track_caller]
    pub(crate) fn expect_close(&mut self, code: u16) {
        let mut frame = self.read();
        if let Message::Text(text) = &frame {
            let error: Value = serde_json::from_str(text).unwrap();
            assert_like!(error, {"type": "error", "code": code});
            frame = self.read();
        }
        let Message::Close(Some(close)) = frame else { panic!("expected a close: {frame:?}") };
        assert_eq!(u16::from(close.code), code, "{close}");
        // Sends the close that answers it, unless the server has already hung up.
        _ = self.socket.flush();
    }

    /// Asserts an `error` with `code` and then a close with it, and gives the error's text.
    #[track_caller]
    pub(crate) fn expect_refusal(&mut self, code: u16) -> String {
        let error = self.recv();
        assert_like!(error, {"type": "error", "code": code});
        self.expect_close(code);
        error["msg"].as_str().unwrap().into()
    }
}
