//! Moorline's client protocol. It is written from the protocol's description and shares no message
//! code with the gateway, so a mistake there is not mirrored here.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, anyhow};
use moorline_core::id::MessageId;
use moorline_core::name;
use moorline_core::token::{Claims, Key};
use moorline_core::wire::json;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Channel, Client, Event, Listener, Log, Protocol, Request};
use crate::payload::write_key;

/// Users are named `<run>:<client>` and shared channels `<run>:<number>`, with a random `<run>`, so
/// a gateway that has been used before still gives empty channels and unspent quotas.
#[derive(Clone, Debug)]
pub(crate) struct Moorline {
    key: Key,
    rng: ChaCha8Rng,
    /// `<run>:`
    prefix: String,
    /// What lies between a publish's `seq` and its channel's number.
    channel_field: String,
    /// If shared channels are inboxes, the client whose inbox is the first.
    first_inbox: Option<Client>,
}

impl Moorline {
    pub(crate) fn new(key: Key) -> Result<Self> {
        Self::of_run(key, &format!("{:08x}", getrandom::u32()?))
    }

    /// For processes that share their channels.
    pub(crate) fn of_run(key: Key, run: &str) -> Result<Self> {
        let (rng, prefix) = (ChaCha8Rng::seed_from_u64(getrandom::u64()?), format!("{run}:"));
        let channel_field = format!(r#","channel":"{prefix}"#);
        Ok(Self { key, rng, prefix, channel_field, first_inbox: None })
    }

    /// Makes the shared channels the inboxes of the clients from `first` on, if it is given. Anyone
    /// may publish to them, and they are read with a cursor.
    pub(crate) fn with_inboxes(self, first: Option<Client>) -> Self {
        let prefix = if first.is_some() { name::inbox(&self.prefix) } else { self.prefix.clone() };
        Self { first_inbox: first, channel_field: format!(r#","channel":"{prefix}"#), ..self }
    }

    pub(crate) fn decode<'a>(&self, text: &'a str) -> Result<Event<'a>> {
        let event = usual_answer(text.as_bytes()).or_else(|| self.parse(text));
        event.ok_or_else(|| anyhow!("the server sent {text:.400}"))
    }

    fn token(&self, client: Client) -> String {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        static TOKENS: AtomicU64 = AtomicU64::new(0);
        let pattern = format!("{}*", self.prefix);
        let shared = vec![if self.has_cursors() { name::inbox(&pattern) } else { pattern }];
        self.key.sign(&Claims {
            sub: format!("{}{client}", self.prefix),
            iat: now.as_secs() as i64,
            jti: Some(TOKENS.fetch_add(1, Ordering::Relaxed).to_string()),
            subscribe: shared.clone(),
            publish: shared,
            ..Claims::default()
        })
    }

    fn channel(&self, name: &str) -> Option<Channel> {
        let number = |name: &str| name.strip_prefix(&self.prefix)?.parse::<usize>().ok();
        match name::inbox_owner(name) {
            Some(user) => match self.first_inbox {
                Some(first) => number(user)?.checked_sub(first).map(Channel::Shared),
                None => number(user).map(Channel::Private),
            },
            None => number(name).map(Channel::Shared),
        }
    }

    /// Reads a frame whatever the order and spacing of its fields.
    fn parse<'a>(&self, text: &'a str) -> Option<Event<'a>> {
        let fields: Fields<'a> = serde_json::from_str(text).ok()?;
        let channel = || self.channel(fields.channel?);
        let id = fields.id.map(MessageId::get);
        Some(match fields.r#type {
            "welcome" => Event::Welcome { resume: fields.resume?, resumed: fields.resumed },
            "error" if fields.code == Some(1013) => {
                Event::Refused(Duration::from_millis(fields.retry_after_ms?))
            }
            "heartbeat" => Event::Heartbeat(fields.seq?),
            "subscribed" => Event::Subscribed { channel: channel()?, head: fields.head? },
            "acked" => Event::Acked { channel: channel()?, offset: fields.offset? },
            // No key is ever used twice, so a duplicate is a message wrongly dropped.
            "published" if !fields.duplicate => {
                Event::Published { seq: fields.seq?, offset: fields.offset?, id: id? }
            }
            "message" => Event::Message {
                channel: channel()?,
                offset: fields.offset?,
                id: id?,
                data: fields.data?.get(),
            },
            _ => return None,
        })
    }
}

impl Protocol for Moorline {
    fn log(&self) -> Log {
        Log::Whole
    }

    fn has_cursors(&self) -> bool {
        self.first_inbox.is_some()
    }

    fn name(&self, channel: Channel) -> String {
        match (channel, self.first_inbox) {
            (Channel::Shared(number), None) => format!("{}{number}", self.prefix),
            (Channel::Shared(number), Some(first)) => self.name(Channel::Private(first + number)),
            (Channel::Private(client), _) => name::inbox(&format!("{}{client}", self.prefix)),
        }
    }

    fn encode(&mut self, client: Client, request: Request<'_>, out: &mut Vec<u8>) {
        match request {
            Request::Hello(Some(resume)) => {
                json::string(out, r#"{"type":"hello","resume":"#, resume)
            }
            Request::Hello(None) => {
                json::string(out, r#"{"type":"hello","token":"#, &self.token(client))
            }
            Request::Subscribe { channel, from_start } => {
                json::string(out, r#"{"type":"subscribe","channel":"#, &self.name(channel));
                if self.has_cursors() {
                    out.extend_from_slice(br#","cursor":"device""#);
                }
                if from_start {
                    out.extend_from_slice(br#","after":{"offset":0}"#);
                }
            }
            Request::Publish { seq, channel, data, keyed } => {
                json::number(out, r#"{"type":"publish","seq":"#, seq);
                json::number(
                    out,
                    &self.channel_field,
                    (self.first_inbox.unwrap_or(0) + channel) as u64,
                );
                out.extend_from_slice(br#"","data":"#);
                out.extend_from_slice(data);
                if keyed {
                    out.extend_from_slice(br#","headers":{"X-Idempotency-Key":""#);
                    write_key(&mut self.rng, out);
                    out.extend_from_slice(br#""}"#);
                }
            }
            Request::Ack { channel, offset } => {
                json::string(out, r#"{"type":"ack","channel":"#, &self.name(channel));
                json::number(out, r#","offset":"#, offset);
            }
            Request::HeartbeatAck(seq) => {
                json::number(out, r#"{"type":"heartbeat_ack","seq":"#, seq);
            }
            Request::Bye => out.extend_from_slice(br#"{"type":"bye""#),
        }
        out.push(b'}');
    }

    fn events(&mut self, _: Client, text: &str, mut each: impl Listener) -> Result<()> {
        each(self.decode(text)?, text)
    }
}

#[derive(Deserialize)]
struct Fields<'a> {
    r#type: &'a str,
    channel: Option<&'a str>,
    seq: Option<u64>,
    offset: Option<u64>,
    head: Option<u64>,
    id: Option<MessageId>,
    data: Option<&'a RawValue>,
    #[serde(default)]
    duplicate: bool,
    resume: Option<&'a str>,
    #[serde(default)]
    resumed: bool,
    code: Option<u16>,
    retry_after_ms: Option<u64>,
}

/// Reads a `published` that is spelled in the usual way, several times faster than a JSON parser.
fn usual_answer(text: &[u8]) -> Option<Event<'static>> {
    let (seq, rest) = number(text.strip_prefix(br#"{"type":"published","seq":"#)?)?;
    let (offset, rest) = number(rest.strip_prefix(br#","offset":"#)?)?;
    let (id, rest) = number(rest.strip_prefix(br#","id":""#)?)?;
    (rest == br#""}"#).then_some(Event::Published { seq, offset, id })
}

/// Splits off up to 19 leading digits, which cannot overflow.
fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let digits = text.iter().take(19).take_while(|byte| byte.is_ascii_digit());
    let (value, length) = digits
        .fold((0, 0), |(value, length), byte| (value * 10 + u64::from(byte - b'0'), length + 1));
    (length > 0).then(|| (value, &text[length..]))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn protocol() -> Moorline {
        Moorline::new(Key::new(&[7; 32]).unwrap()).unwrap()
    }

    #[test]
    fn an_answer_reads_the_same_however_it_is_spelled() {
        let usual = r#"{"type":"published","seq":7,"offset":42,"id":"9223372036854775807"}"#;
        let other = r#"{"id":"9223372036854775807", "offset":42, "seq":7, "type":"published"}"#;
        let event = Event::Published { seq: 7, offset: 42, id: u64::MAX >> 1 };
        assert_eq!(usual_answer(usual.as_bytes()), Some(event));
        assert_eq!(protocol().decode(other).unwrap(), event);
    }

    #[test]
    fn refusals_gaps_duplicates_and_foreign_channels_are_errors_that_quote_the_frame() {
        for text in [
            r#"{"type":"error","op":"publish","seq":7,"code":507,"msg":"storage is full"}"#,
            r#"{"type":"gap","channel":"a","reason":"expired","position":{"offset":3}}"#,
            r#"{"type":"published","seq":7,"offset":42,"id":"1","duplicate":true}"#,
            r#"{"type":"message","channel":"other:0","offset":1,"id":"1","data":1}"#,
        ] {
            assert!(protocol().decode(text).unwrap_err().to_string().contains(text));
        }
    }

    #[test]
    fn each_keyed_publish_has_a_new_key() {
        let mut protocol = protocol();
        let [first, second] = [1, 2].map(|seq| {
            let mut out = Vec::new();
            let request = Request::Publish { seq, channel: 3, data: b"1", keyed: true };
            protocol.encode(0, request, &mut out);
            let frame: Value = serde_json::from_slice(&out).unwrap();
            frame["headers"]["X-Idempotency-Key"].as_str().unwrap().to_owned()
        });
        assert_ne!(first, second);
    }
}
