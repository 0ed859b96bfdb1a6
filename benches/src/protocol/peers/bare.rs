//! The protocol of the Bun server and of the floor, which asks as little of them as can be.
//!
//! `S<channel>` subscribes, and comes back as its answer. `P<channel> A<seq> <data>` is passed on
//! whole to the subscribers, and its second word is the answer.

use anyhow::Result;
use moorline_core::wire::json;

use super::{Names, WELCOME, published, strange, subscribed};
use crate::protocol::{Channel, Client, Event, Listener, Log, Protocol, Request};

#[derive(Clone, Debug)]
pub(crate) struct Bare {
    /// These servers remember nothing, so names need not be new.
    names: Names,
    /// Whether the server subscribes each connection to its two channels unasked.
    is_crowd: bool,
}

impl Bare {
    pub(crate) fn new(is_crowd: bool) -> Self {
        Self { names: Names::default(), is_crowd }
    }

    fn parse<'a>(&self, text: &'a str) -> Option<Event<'a>> {
        match text.split_at_checked(1)? {
            ("S", name) => self.names.channel(name).map(subscribed),
            ("A", seq) => seq.parse().ok().map(published),
            ("P", rest) => {
                let (name, rest) = rest.split_once(' ')?;
                // The floor pads its frames.
                self.names.message(name, rest.split_once(' ')?.1.trim_ascii_end())
            }
            _ => None,
        }
    }
}

impl Protocol for Bare {
    fn log(&self) -> Log {
        Log::Absent
    }

    fn name(&self, channel: Channel) -> String {
        self.names.of(channel)
    }

    fn encode(&mut self, _: Client, request: Request<'_>, out: &mut Vec<u8>) {
        match request {
            Request::Subscribe { channel, .. } => {
                out.extend(format!("S{}", self.name(channel)).bytes())
            }
            Request::Publish { seq, channel, data, keyed: false } => {
                self.names.write(out, "P", channel);
                json::number(out, " A", seq);
                out.push(b' ');
                out.extend_from_slice(data);
            }
            _ => unreachable!("no workload of a bare server has {request:?}"),
        }
    }

    fn implied(&self, request: Request<'_>) -> Option<Event<'static>> {
        match request {
            Request::Hello(_) => Some(WELCOME),
            Request::Subscribe { channel, .. } if self.is_crowd => Some(subscribed(channel)),
            _ => None,
        }
    }

    fn events(&mut self, _: Client, text: &str, mut each: impl Listener) -> Result<()> {
        each(self.parse(text).ok_or_else(|| strange(text))?, text)
    }
}
