//! A plain blocking client of both ports, which checks each answer that it waits for.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use moorline_core::token::{Claims, Key};
use serde_json::json;
use tungstenite::client::IntoClientRequest;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Message, WebSocket};

use crate::net::Blocking;
use crate::target::Target;

/// Requests sent before their answers are read. More could fill the buffers in both directions.
const PIPELINE: usize = 200;

pub(super) struct Probe {
    key: Key,
    address: String,
    api: (String, String),
    timeout: Duration,
    round: usize,
    tokens: usize,
}

pub(super) struct Conn(pub(super) WebSocket<Blocking>);

impl Probe {
    pub(super) fn new(target: &Target, timeout: Duration) -> Result<Self> {
        let (key, address) = (target.key.clone(), target.endpoint.address.to_string());
        Ok(Self { key, address, api: target.api(timeout)?, timeout, round: 0, tokens: 0 })
    }

    /// Goes on as another user, with other channels.
    pub(super) fn next_round(&mut self) -> &mut Self {
        self.round += 1;
        self
    }

    pub(super) fn channel(&self, number: usize) -> String {
        format!("{}:{number}", self.round)
    }

    /// A token that may subscribe and publish to these patterns.
    pub(super) fn token(&mut self, patterns: Vec<String>) -> String {
        self.tokens += 1;
        self.key.sign(&Claims {
            sub: self.round.to_string(),
            iat: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64,
            jti: Some(self.tokens.to_string()),
            subscribe: patterns.clone(),
            publish: patterns,
            ..Claims::default()
        })
    }

    /// A connection that has sent its `hello`, with a cookie of so many bytes in its request.
    pub(super) fn greet(&mut self, patterns: Vec<String>, cookie: usize) -> Result<Conn> {
        let mut request = format!("ws://{}/ws", self.address).into_client_request()?;
        request.headers_mut().insert("cookie", "x".repeat(cookie).try_into()?);
        let config = WebSocketConfig::default().read_buffer_size(4096);
        let stream = self.dial(&self.address)?;
        let socket = tungstenite::client::client_with_config(request, stream, Some(config))?.0;
        let mut conn = Conn(socket);
        conn.send(json!({"type": "hello", "token": self.token(patterns)}))?;
        Ok(conn)
    }

    /// A session that may use every channel.
    pub(super) fn open(&mut self) -> Result<Conn> {
        let mut conn = self.greet(vec!["*".into()], 1)?;
        conn.expect("welcome").map(|_| conn)
    }

    /// Publishes one batch over the HTTP API, a message to each of these channels.
    pub(super) fn post(&self, channels: impl Iterator<Item = usize>) -> Result<()> {
        let entry = |n| format!(r#"{{"channel":"{}","data":1}}"#, self.channel(n));
        let entries: Vec<_> = channels.map(entry).collect();
        let (body, (address, key)) = (format!("[{}]", entries.join(",")), &self.api);
        let request = format!(
            "POST /v1/messages HTTP/1.0\r\nAuthorization: Bearer {key}\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut stream, mut answer) = (self.dial(address)?, String::new());
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut answer)?;
        ensure!(answer.matches("offset").count() == entries.len(), "the API said {answer:.400}");
        Ok(())
    }

    fn dial(&self, address: &str) -> Result<Blocking> {
        let stream = TcpStream::connect(address).context("cannot connect")?;
        stream.set_nodelay(true)?;
        Ok(Blocking::new(stream, self.timeout)?)
    }
}

impl Conn {
    pub(super) fn send(&mut self, text: impl ToString) -> Result<()> {
        Ok(self.0.send(Message::text(text.to_string()))?)
    }

    /// The next frame, which must be of this type.
    pub(super) fn expect(&mut self, kind: &str) -> Result<String> {
        loop {
            let text = self.0.read()?.to_string();
            if !text.starts_with(r#"{"type":"heartbeat""#) {
                let is_expected = text.starts_with(&format!(r#"{{"type":"{kind}""#));
                ensure!(is_expected, "expected `{kind}`, but the server sent {text:.400}");
                return Ok(text);
            }
        }
    }

    /// Sends `count` requests, each of which must get an answer of this type.
    pub(super) fn ask_each<T: ToString>(
        &mut self,
        count: usize,
        kind: &str,
        request: impl Fn(usize) -> T,
    ) -> Result<()> {
        for first in (0..count).step_by(PIPELINE) {
            let mut numbers = first..count.min(first + PIPELINE);
            for number in numbers.clone() {
                self.0.write(Message::text(request(number).to_string()))?;
            }
            self.0.flush()?;
            numbers.try_for_each(|_| self.expect(kind).map(drop))?;
        }
        Ok(())
    }
}
