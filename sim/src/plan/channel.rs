//! The channels of a run, and their names on the wire.

use std::fmt;

/// A channel, by the way in which it behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    /// An ordinary one, open to all.
    Room(u32),
    /// Keeps 5 messages.
    Capped,
    /// Keeps messages for 3 s.
    Brief,
    /// Takes identical content within 2 s for a repeat.
    Deduped,
    /// Open only to its members, and to tokens that were issued while
    /// [`Step::Entrust`](super::Step::Entrust) held.
    Vault,
    /// This user's inbox. Anyone may publish to it, and only they may read it.
    Inbox(u32),
}

impl Channel {
    /// Those that have presence, if the setup says so.
    pub const ROOMS: [Self; 3] = [Self::Room(0), Self::Capped, Self::Vault];
    /// The messages that `Capped` keeps.
    pub(crate) const CAP: u64 = 5;
    /// The milliseconds for which `Brief` keeps one.
    pub(crate) const BRIEF: u64 = 3000;

    /// Whether retention removes messages within a run.
    pub(crate) fn expires(self) -> bool {
        matches!(self, Self::Capped | Self::Brief)
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let number = |prefix| name.strip_prefix(prefix)?.parse().ok();
        Some(match name {
            "open:capped" => Self::Capped,
            "open:brief" => Self::Brief,
            "open:deduped" => Self::Deduped,
            "vault" => Self::Vault,
            _ => number("open:").map(Self::Room).or_else(|| number("user:u").map(Self::Inbox))?,
        })
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Room(number) => write!(f, "open:{number}"),
            Self::Capped => f.write_str("open:capped"),
            Self::Brief => f.write_str("open:brief"),
            Self::Deduped => f.write_str("open:deduped"),
            Self::Vault => f.write_str("vault"),
            Self::Inbox(user) => write!(f, "user:u{user}"),
        }
    }
}
