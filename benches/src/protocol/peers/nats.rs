//! NATS's client protocol over WebSocket, and JetStream's acknowledged publish on top of it.

use std::collections::VecDeque;

use anyhow::Result;
use moorline_core::wire::json;
use rand_chacha::ChaCha8Rng;

use super::{Names, WELCOME, published, strange, subscribed};
use crate::payload::write_key;
use crate::protocol::{Channel, Client, Event, Listener, Log, Protocol, Request};

const CONNECT: &str = "CONNECT {\"verbose\":false,\"headers\":true,\"protocol\":1}\r\n";
/// The client whose welcome is the answer to making the stream.
const FOUNDER: Client = 0;

/// What becomes of a publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// Core NATS: it is passed on, and neither stored nor answered.
    None,
    /// It goes to a stream on disk.
    Stream,
    /// Likewise, and each has a `Nats-Msg-Id`, without which one that is sent again is stored twice.
    StreamWithIds,
}

#[derive(Clone, Debug)]
pub(crate) struct Nats {
    storage: Storage,
    names: Names,
    rng: ChaCha8Rng,
    /// Answers go to `<inbox><client>.<seq>`.
    inbox: String,
    /// By client, what each `PONG` to come confirms.
    pings: Vec<VecDeque<Event<'static>>>,
    headers: Vec<u8>,
}

impl Nats {
    pub(crate) fn new(storage: Storage) -> Result<Self> {
        let (names, rng) = Names::fresh()?;
        let (inbox, (pings, headers)) = (format!("_INBOX.{}", names.prefix), Default::default());
        Ok(Self { storage, names, rng, inbox, pings, headers })
    }

    fn hello(&mut self, client: Client, out: &mut Vec<u8>) {
        out.extend_from_slice(CONNECT.as_bytes());
        if self.storage == Storage::None {
            return self.ping(client, WELCOME, out);
        }
        let (inbox, prefix) = (format!("{}{client}", self.inbox), &self.names.prefix);
        out.extend(format!("SUB {inbox}.* 0\r\n").bytes());
        if client != FOUNDER {
            return self.ping(client, WELCOME, out);
        }
        let name = prefix.trim_end_matches('.');
        let stream = format!(r#"{{"name":"{name}","subjects":["{prefix}*"],"storage":"file"}}"#);
        let size = stream.len();
        out.extend(
            format!("PUB $JS.API.STREAM.CREATE.{name} {inbox}.0 {size}\r\n{stream}\r\n").bytes(),
        );
    }

    fn ping(&mut self, client: Client, confirms: Event<'static>, out: &mut Vec<u8>) {
        self.pings.resize(self.pings.len().max(client + 1), VecDeque::new());
        self.pings[client].push_back(confirms);
        out.extend_from_slice(b"PING\r\n");
    }

    /// Fills `headers` for a publish.
    fn identify(&mut self, client: Client, seq: u64, keyed: bool) {
        self.headers.clear();
        if keyed || self.storage == Storage::StreamWithIds {
            self.headers.extend_from_slice(b"NATS/1.0\r\nNats-Msg-Id: ");
            if keyed {
                write_key(&mut self.rng, &mut self.headers);
            } else {
                json::number(&mut self.headers, "", client as u64);
                json::number(&mut self.headers, "-", seq);
            }
            self.headers.extend_from_slice(b"\r\n\r\n");
        }
    }

    /// Takes one operation off `rest`, and gives its event if it has one.
    fn take<'a>(&mut self, client: Client, rest: &mut &'a str) -> Option<Option<Event<'a>>> {
        let (line, after) = rest.split_once('\n')?;
        *rest = after;
        let event = match line.strip_suffix('\r')? {
            "PING" => Event::Heartbeat(0),
            "PONG" => self.pings.get_mut(client)?.pop_front()?,
            line if line.starts_with("INFO ") => return Some(None),
            line => {
                let (subject, fields) = line.strip_prefix("MSG ")?.split_once(' ')?;
                let (data, after) =
                    after.split_at_checked(fields.rsplit_once(' ')?.1.parse().ok()?)?;
                *rest = after.strip_prefix("\r\n")?;
                match subject.strip_prefix(&self.inbox) {
                    Some(reply) => answer(reply.rsplit_once('.')?.1.parse().ok()?, data)?,
                    None => self.names.message(subject, data)?,
                }
            }
        };
        Some(Some(event))
    }
}

/// Reads JetStream's answer, which may be neither an error nor a duplicate.
fn answer(seq: u64, text: &str) -> Option<Event<'static>> {
    if seq == 0 {
        return text.contains(r#""did_create":true"#).then_some(WELCOME);
    }
    let field = text.strip_prefix(r#"{"stream":"#)?.split_once(',')?.1;
    let offset = field.trim_start().strip_prefix(r#""seq":"#)?.strip_suffix('}')?.parse().ok()?;
    Some(Event::Published { seq, offset, id: offset })
}

impl Protocol for Nats {
    const IS_BINARY: bool = true;

    fn log(&self) -> Log {
        if self.storage == Storage::None { Log::Absent } else { Log::Merged }
    }

    fn name(&self, channel: Channel) -> String {
        self.names.of(channel)
    }

    fn encode(&mut self, client: Client, request: Request<'_>, out: &mut Vec<u8>) {
        match request {
            Request::Hello(None) => self.hello(client, out),
            Request::Subscribe { channel, from_start: false } => {
                // No connection has two channels of one kind.
                let id = if matches!(channel, Channel::Shared(_)) { 1 } else { 2 };
                out.extend(format!("SUB {} {id}\r\n", self.name(channel)).bytes());
                self.ping(client, subscribed(channel), out);
            }
            Request::Publish { seq, channel, data, keyed } => {
                self.identify(client, seq, keyed);
                let headers = self.headers.len() as u64;
                self.names.write(out, if headers > 0 { "HPUB " } else { "PUB " }, channel);
                if self.storage != Storage::None {
                    out.push(b' ');
                    json::number(out, &self.inbox, client as u64);
                    json::number(out, ".", seq);
                }
                if headers > 0 {
                    json::number(out, " ", headers);
                }
                json::number(out, " ", headers + data.len() as u64);
                for part in [b"\r\n", &self.headers[..], data, b"\r\n"] {
                    out.extend_from_slice(part);
                }
            }
            Request::HeartbeatAck(_) => out.extend_from_slice(b"PONG\r\n"),
            _ => unreachable!("no workload of NATS has {request:?}"),
        }
    }

    fn implied(&self, request: Request<'_>) -> Option<Event<'static>> {
        match request {
            Request::Publish { seq, .. } if self.storage == Storage::None => Some(published(seq)),
            _ => None,
        }
    }

    fn events(&mut self, client: Client, mut rest: &str, mut each: impl Listener) -> Result<()> {
        while !rest.is_empty() {
            let text = rest;
            if let Some(event) = self.take(client, &mut rest).ok_or_else(|| strange(text))? {
                each(event, &text[..text.len() - rest.len()])?;
            }
        }
        Ok(())
    }
}
