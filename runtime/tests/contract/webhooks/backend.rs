//! A backend whose every response the test writes, and which checks every signature.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::support::*;

const KEY: &[u8] = b"the key of the tests' webhooks";

pub(crate) fn secret() -> String {
    format!("whsec_{}", STANDARD.encode(KEY))
}

pub(crate) struct Backend {
    listener: TcpListener,
    pub(crate) address: SocketAddr,
}

/// A request that has no response yet.
pub(crate) struct Posted {
    stream: TcpStream,
    pub(crate) line: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) text: String,
}

impl Backend {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { address: listener.local_addr().unwrap(), listener }
    }

    /// A webhook that posts here, with `more` keys.
    pub(crate) fn config(&self, more: &str) -> String {
        let (address, secret) = (self.address, secret());
        format!(
            "[[webhooks]]\nname = 'shop'\nchannels = ['*']\nurl = 'http://{address}/in?a=1'\n\
             secret = '{secret}'\nmax_backoff = '50ms'\n{more}\n"
        )
    }

    pub(crate) fn was_called(&self) -> bool {
        self.listener.accept().is_ok()
    }

    /// Waits for a request.
    #[track_caller]
    pub(crate) fn next(&self) -> Posted {
        let mut posted = None;
        eventually("the gateway makes a request", || {
            posted = self.listener.accept().ok().and_then(|(stream, _)| Posted::read(stream));
            posted.is_some()
        });
        posted.unwrap()
    }
}

impl Posted {
    /// `None` if the gateway hung up first.
    fn read(stream: TcpStream) -> Option<Self> {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut reader = BufReader::new(&stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok);
        let line = lines.next()?;
        let header =
            |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.into()));
        let headers: BTreeMap<String, String> = lines.map_while(header).collect();
        let mut body = vec![0; headers.get("content-length")?.parse().unwrap()];
        reader.read_exact(&mut body).ok()?;
        let text = String::from_utf8(body).unwrap();

        let (id, timestamp) = (&headers["webhook-id"], &headers["webhook-timestamp"]);
        let mac = Hmac::<Sha256>::new_from_slice(KEY).unwrap();
        let mac = mac.chain_update(format!("{id}.{timestamp}.{text}")).finalize().into_bytes();
        let signature = format!("v1,{}", STANDARD.encode(mac));
        assert!(headers["webhook-signature"].split(' ').any(|given| given == signature));
        assert!(timestamp.parse::<i64>().unwrap().abs_diff(now()) < 300 && !id.contains('.'));
        Some(Self { stream, line, headers, text })
    }

    pub(crate) fn body(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    pub(crate) fn messages(&self) -> Vec<Value> {
        self.body()["messages"].as_array().unwrap().clone()
    }

    /// `head` is the status and any headers.
    pub(crate) fn respond(mut self, head: &str, body: impl ToString) {
        let body = body.to_string();
        let length = body.len();
        // The gateway may have given up, or be dead.
        _ = self.stream.write_all(
            format!(
                "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            )
            .as_bytes(),
        );
    }

    pub(crate) fn accept(self, body: impl ToString) {
        self.respond("200 OK", body);
    }
}

impl Server {
    /// A figure of the webhook `shop`.
    #[track_caller]
    pub(crate) fn webhook_metric(&self, name: &str) -> u64 {
        let (text, name) = (self.api("GET /metrics", "").text, format!("moorline_webhook_{name}"));
        let value = |line: &str| {
            line.strip_prefix(&name)?.strip_prefix(r#"{webhook="shop"} "#)?.parse().ok()
        };
        text.lines().find_map(value).unwrap_or_else(|| panic!("no {name} in {text}"))
    }

    #[track_caller]
    pub(crate) fn await_webhook_metric(&self, name: &str, value: u64) {
        eventually(&format!("{name} is {value}"), || self.webhook_metric(name) == value);
    }
}
