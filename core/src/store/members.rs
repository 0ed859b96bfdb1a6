//! Memberships: rights in one channel that the backend gives a user, beside those of their token.
//!
//! Only the store knows them, and it looks at one in the transaction that publishes, signals or
//! reads. What a shard has concluded from that holds for one [`Edition`].

use crate::name::Name;
use crate::rights::Right;

/// Changes whenever something that a shard may rely on does: a membership, or that a message which
/// it has cached may be sent. It rises, unless the store is rolled back.
///
/// Whatever carries messages to a shard carries the edition too. So a shard that has missed a
/// change finds out before it can pass on anything newer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edition(pub u64);

/// What leads from one edition to the next.
#[derive(Clone, Debug)]
pub struct Amendment {
    /// The edition before.
    pub from: Edition,
    /// The edition after.
    pub to: Edition,
    /// The channel that it concerns.
    pub channel: Name,
    /// The user whose membership changed. If there is none, messages were erased.
    pub user: Option<Name>,
}

/// One user's rights in one channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership {
    /// A bit for each of [`Right::ALL`], from the lowest. Stores keep this number.
    pub rights: u8,
    /// The first offset that may be read.
    pub from: u64,
}

impl Membership {
    /// The membership that has these rights.
    pub fn new(rights: &[Right], from: u64) -> Self {
        Self { rights: rights.iter().fold(0, |bits, &right| bits | 1 << right as u8), from }
    }

    /// Whether this very right was given.
    pub fn lists(self, right: Right) -> bool {
        self.rights & 1 << right as u8 != 0
    }

    /// Whether it allows `right`. As in a token, publishing implies signalling.
    pub fn allows(self, right: Right) -> bool {
        self.lists(right) || (right == Right::Signal && self.lists(Right::Publish))
    }
}
