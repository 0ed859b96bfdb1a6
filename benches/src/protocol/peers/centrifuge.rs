//! Centrifuge's client protocol in JSON, in which a frame holds one reply on each line.

use anyhow::Result;
use moorline_core::wire::json;
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Names, published, strange};
use crate::payload::write_key;
use crate::protocol::{Channel, Client, Event, Listener, Log, Protocol, Request};

/// The ids of the two ways to connect, which is all that tells their replies apart. A client that
/// comes back connects like any other, and recovers each channel as it subscribes.
const CONNECT: u64 = 1;
const RECONNECT: u64 = 2;

#[derive(Clone, Debug)]
pub(crate) struct Centrifuge {
    names: Names,
    rng: ChaCha8Rng,
}

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(default)]
    id: u64,
    connect: Option<IgnoredAny>,
    #[serde(borrow)]
    subscribe: Option<Subscription<'a>>,
    #[serde(alias = "rpc")]
    publish: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subscription<'a> {
    recoverable: bool,
    was_recovering: bool,
    recovered: bool,
    offset: u64,
    #[serde(borrow)]
    publications: Vec<Publication<'a>>,
}

#[derive(Deserialize)]
struct Publication<'a> {
    #[serde(borrow)]
    data: &'a RawValue,
    offset: u64,
}

impl Centrifuge {
    pub(crate) fn new() -> Result<Self> {
        let (names, rng) = Names::fresh()?;
        Ok(Self { names, rng })
    }

    /// Reads what makes up nearly all lines without a JSON parser, so that the generator keeps up.
    fn usual<'a>(&self, line: &'a str) -> Option<Event<'a>> {
        if let Some(answer) = line.strip_suffix(r#","publish":{}}"#) {
            return answer.strip_prefix(r#"{"id":"#)?.parse().ok().map(published);
        }
        let (name, rest) = line.strip_prefix(r#"{"push":{"channel":""#)?.split_once('"')?;
        let rest = rest.strip_prefix(r#","pub":{"data":"#)?.strip_suffix("}}}")?;
        let (mut data, mut field) = rest.rsplit_once(',')?;
        // A channel's first message ends with one more field.
        if field.starts_with(r#""epoch":"#) {
            (data, field) = data.rsplit_once(',')?;
        }
        let offset = field.strip_prefix(r#""offset":"#)?.parse().ok()?;
        Some(Event::Message { channel: self.names.channel(name)?, offset, id: offset, data })
    }

    fn line(&self, line: &str, each: &mut impl Listener) -> Result<()> {
        if let Some(event) = self.usual(line) {
            return each(event, line);
        }
        match serde_json::from_str(line).map_err(|_| strange(line))? {
            Reply { id, connect: Some(_), .. } => {
                each(Event::Welcome { resume: "", resumed: id == RECONNECT }, line)
            }
            Reply { id, publish: Some(_), .. } => each(published(id), line),
            Reply { id, subscribe: Some(it), .. }
                if it.recoverable && it.recovered == it.was_recovering =>
            {
                let channel = channel_of(id);
                each(Event::Subscribed { channel, head: it.offset }, line)?;
                it.publications.into_iter().try_for_each(|Publication { data, offset }| {
                    each(Event::Message { channel, offset, id: offset, data: data.get() }, line)
                })
            }
            _ if line == "{}" => each(Event::Heartbeat(0), line),
            _ => Err(strange(line)),
        }
    }
}

/// The reply to `subscribe` names no channel, so the command's id stands for it.
fn id_of(channel: Channel) -> u64 {
    match channel {
        Channel::Shared(number) => 2 + 2 * number as u64,
        Channel::Private(client) => 3 + 2 * client as u64,
    }
}

fn channel_of(id: u64) -> Channel {
    let number = (id as usize / 2).wrapping_sub(1);
    if id.is_multiple_of(2) { Channel::Shared(number) } else { Channel::Private(number) }
}

impl Protocol for Centrifuge {
    fn log(&self) -> Log {
        Log::Heads
    }

    fn name(&self, channel: Channel) -> String {
        self.names.of(channel)
    }

    fn encode(&mut self, client: Client, request: Request<'_>, out: &mut Vec<u8>) {
        const ID: &str = r#"{"id":"#;
        match request {
            Request::Hello(resume) => {
                json::number(out, ID, if resume.is_some() { RECONNECT } else { CONNECT });
                json::string(out, r#","connect":{"token":"#, &client.to_string());
            }
            Request::Subscribe { channel, from_start } => {
                json::number(out, ID, id_of(channel));
                json::string(out, r#","subscribe":{"channel":"#, &self.name(channel));
                if from_start {
                    out.extend_from_slice(br#","recover":true"#);
                }
            }
            Request::Publish { seq, channel, data, keyed } => {
                json::number(out, ID, seq);
                if keyed {
                    self.names.write(out, r#","rpc":{"method":""#, channel);
                    out.push(b' ');
                    write_key(&mut self.rng, out);
                } else {
                    self.names.write(out, r#","publish":{"channel":""#, channel);
                }
                out.extend_from_slice(br#"","data":"#);
                out.extend_from_slice(data);
            }
            Request::HeartbeatAck(_) => return out.extend_from_slice(b"{}"),
            _ => unreachable!("no workload of centrifuge has {request:?}"),
        }
        out.extend_from_slice(b"}}");
    }

    fn events(&mut self, _: Client, text: &str, mut each: impl Listener) -> Result<()> {
        text.lines().try_for_each(|line| self.line(line, &mut each))
    }
}
