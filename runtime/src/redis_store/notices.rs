//! Notices as Redis's publish and subscribe carries them, from a commit to every node that watches.
//!
//! A message is the edition, which `commit.lua` adds, a letter for its kind, and its fields.

use bytes::Bytes;
use moorline_core::name::Name;
use moorline_core::store::engine::watchers::Topic;
use moorline_core::store::members::{Amendment, Edition};
use moorline_core::store::presence::Move;
use moorline_core::store::{Notice, Ousted};

use super::codec::{Put, Take, fields, written_as};
use super::layout::Anchor;

fields! {
    Amendment { from, to, channel, user }
    Move { channel, before, version, count, member, joined }
}

const OUSTED: [Ousted; 3] = [Ousted::Fenced, Ousted::Revoked, Ousted::Unknown];

written_as! {
    Ousted as u8: |it| *it as u8, |tag| OUSTED.into_iter().find(|&it| it as u8 == tag);
}

/// The name of a topic's channel in Redis, after the prefix.
pub(super) fn name(topic: Topic<'_>) -> String {
    match topic {
        Topic::All => "all".into(),
        Topic::Channel(name) => format!("channel:{name}"),
        Topic::Acks(name) => format!("acks:{name}"),
        Topic::Backlog(name) => format!("backlog:{name}"),
    }
}

/// The topic with this [`name`].
pub(super) fn topic(name: &str) -> Option<Topic<'_>> {
    match name.split_once(':') {
        Some(("channel", name)) => Some(Topic::Channel(name)),
        Some(("acks", name)) => Some(Topic::Acks(name)),
        Some(("backlog", name)) => Some(Topic::Backlog(name)),
        _ => (name == "all").then_some(Topic::All),
    }
}

pub(super) fn encode(notice: &Notice) -> Vec<u8> {
    match notice {
        Notice::Appended(_, run, _) => {
            (b'A', Anchor { before: run.before, base: 0 }, &run.packed).bytes()
        }
        Notice::Backlog => vec![b'B'],
        Notice::Doubt => vec![b'D'],
        Notice::Amended(amendment) => (b'E', &**amendment).bytes(),
        Notice::Acked(_, user, offset) => (b'K', user, offset).bytes(),
        Notice::Moved(moved) => (b'M', &**moved).bytes(),
        Notice::Ousted(user, generation, why) => (b'O', user, generation, why).bytes(),
        Notice::Signal(_, body, _) => (b'S', body).bytes(),
    }
}

pub(super) fn decode(topic: Topic<'_>, mut message: &[u8]) -> Option<Notice> {
    let (edition, kind) = <(Edition, u8)>::take(&mut message)?;
    Some(match (kind, topic) {
        (b'A', Topic::Channel(channel)) => {
            Notice::Appended(channel.into(), Anchor::take(&mut message)?.run(message)?, edition)
        }
        (b'B', _) => Notice::Backlog,
        (b'D', _) => Notice::Doubt,
        (b'E', _) => Notice::Amended(Box::new(Take::whole(message)?)),
        (b'K', Topic::Acks(channel)) => {
            let (user, offset) = <(Name, u64)>::whole(message)?;
            Notice::Acked(channel.into(), user, offset)
        }
        (b'M', _) => Notice::Moved(Box::new(Take::whole(message)?)),
        (b'O', _) => {
            let (user, generation, why) = Take::whole(message)?;
            Notice::Ousted(user, generation, why)
        }
        (b'S', Topic::Channel(channel)) => {
            Notice::Signal(channel.into(), Bytes::whole(message)?, edition)
        }
        _ => return None,
    })
}
