//! The protocols of the servers that Moorline is compared with. None of them is asked for a token.

pub(crate) mod bare;
mod centrifuge;
mod nats;
mod socket_io;

use anyhow::{Error, Result, anyhow};
use moorline_core::wire::json;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub(crate) use self::bare::Bare;
pub(crate) use self::centrifuge::Centrifuge;
pub(crate) use self::nats::{Nats, Storage};
pub(crate) use self::socket_io::SocketIo;
use super::{Channel, Event};

/// A peer has no session to resume.
const WELCOME: Event<'static> = Event::Welcome { resume: "", resumed: false };

/// Shared channels are `<prefix><number>`, and private ones `<prefix>u<client>`.
#[derive(Clone, Debug, Default)]
struct Names {
    prefix: String,
}

impl Names {
    /// Names that no other run has used, and the source of that run's keys.
    fn fresh() -> Result<(Self, ChaCha8Rng)> {
        let mut rng = ChaCha8Rng::seed_from_u64(getrandom::u64()?);
        Ok((Self { prefix: format!("{:08x}.", rng.next_u32()) }, rng))
    }

    fn of(&self, channel: Channel) -> String {
        match channel {
            Channel::Shared(number) => format!("{}{number}", self.prefix),
            Channel::Private(client) => format!("{}u{client}", self.prefix),
        }
    }

    /// Appends `before` and the name of a shared channel.
    fn write(&self, out: &mut Vec<u8>, before: &str, number: usize) {
        out.extend_from_slice(before.as_bytes());
        json::number(out, &self.prefix, number as u64);
    }

    fn channel(&self, name: &str) -> Option<Channel> {
        let rest = name.strip_prefix(&self.prefix)?;
        match rest.strip_prefix('u') {
            Some(client) => client.parse().ok().map(Channel::Private),
            None => rest.parse().ok().map(Channel::Shared),
        }
    }

    /// A delivery with no offset.
    fn message<'a>(&self, name: &str, data: &'a str) -> Option<Event<'a>> {
        Some(Event::Message { channel: self.channel(name)?, offset: 0, id: 0, data })
    }
}

/// An answer with no offset.
fn published(seq: u64) -> Event<'static> {
    Event::Published { seq, offset: 0, id: 0 }
}

fn subscribed(channel: Channel) -> Event<'static> {
    Event::Subscribed { channel, head: 0 }
}

fn strange(text: &str) -> Error {
    anyhow!("the server sent {text:.400}")
}
