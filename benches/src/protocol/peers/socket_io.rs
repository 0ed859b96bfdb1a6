//! Socket.IO's protocol 5 over Engine.IO's 4, with the events of `peers/socket-io.mjs`.

use anyhow::Result;
use moorline_core::wire::json;

use super::{Names, WELCOME, published, strange, subscribed};
use crate::protocol::{Channel, Client, Event, Listener, Log, Protocol, Request};

#[derive(Clone, Debug)]
pub(crate) struct SocketIo(Names);

impl SocketIo {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Names::fresh()?.0))
    }

    fn parse<'a>(&self, text: &'a str) -> Option<Event<'a>> {
        if let Some(rest) = text.strip_prefix(r#"42["message",""#) {
            let (name, rest) = rest.split_once(r#"","#)?;
            // The last argument is the position for recovery, which is no number.
            return self.0.message(name, rest.rsplit_once(',')?.0);
        }
        if let Some(ack) = text.strip_prefix("43") {
            return match ack.split_once('[')? {
                (seq, "]") => seq.parse().ok().map(published),
                (_, name) => self.0.channel(name.trim_matches(['"', ']'])).map(subscribed),
            };
        }
        if text == "2" {
            Some(Event::Heartbeat(0))
        } else {
            text.starts_with("40{").then_some(WELCOME)
        }
    }
}

impl Protocol for SocketIo {
    fn log(&self) -> Log {
        Log::Absent
    }

    fn name(&self, channel: Channel) -> String {
        self.0.of(channel)
    }

    fn encode(&mut self, _: Client, request: Request<'_>, out: &mut Vec<u8>) {
        match request {
            Request::Hello(None) => out.extend_from_slice(b"40"),
            Request::Subscribe { channel, from_start: false } => {
                json::string(out, r#"420["subscribe","#, &self.name(channel));
                out.push(b']');
            }
            Request::Publish { seq, channel, data, keyed: false } => {
                json::number(out, "42", seq);
                self.0.write(out, r#"["publish",""#, channel);
                out.extend_from_slice(br#"","#);
                out.extend_from_slice(data);
                out.push(b']');
            }
            Request::HeartbeatAck(_) => out.push(b'3'),
            _ => unreachable!("no workload of Socket.IO has {request:?}"),
        }
    }

    fn events(&mut self, _: Client, text: &str, mut each: impl Listener) -> Result<()> {
        let is_engine_greeting = text.starts_with("0{");
        if is_engine_greeting {
            return Ok(());
        }
        each(self.parse(text).ok_or_else(|| strange(text))?, text)
    }
}
