//! What the gateway tells the backend about sessions and cursors, as messages on `$events`.
//!
//! A store writes each in the commit that causes it, so it is there exactly once.

use serde::{Deserialize, Deserializer, Serialize};

use crate::id::SessionId;
use crate::name;
use crate::position::Position;
use crate::wire::json;

/// The channel that holds the events.
pub const CHANNEL: &str = "$events";

/// `[events]`: what is written to `$events`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Events {
    /// The kinds that are written. By default none is.
    pub kinds: Vec<Kind>,
}

/// A kind of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// See [`What::Opened`].
    Opened,
    /// See [`What::Online`].
    Online,
    /// See [`What::Offline`].
    Offline,
    /// See [`What::Ended`].
    Ended,
    /// See [`What::Receipt`].
    Receipt,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 5] =
        [Self::Opened, Self::Online, Self::Offline, Self::Ended, Self::Receipt];
    const NAMES: [&str; 5] = ["opened", "online", "offline", "ended", "receipt"];
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        name::one_of(deserializer, &Self::NAMES).map(|index| Self::ALL[index])
    }
}

impl Events {
    /// Whether events of this `kind` are written.
    pub fn wants(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    /// Whether the store must know which sessions have a connection.
    pub fn tracks_connections(&self) -> bool {
        self.wants(Kind::Online) || self.wants(Kind::Offline)
    }

    /// Whether a user's cursor on `channel` leaves receipts. One on a system channel does not: the
    /// receipt for reading `$events` would be there to read, and so on for ever.
    pub fn wants_receipts(&self, channel: &str) -> bool {
        self.wants(Kind::Receipt) && !name::is_system(channel)
    }
}

/// The `data` of a message on `$events`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Event<'a> {
    /// What happened.
    #[serde(flatten)]
    pub what: What<'a>,
    /// Whose session it is.
    pub user: &'a str,
    /// The session.
    pub session: SessionId,
}

/// What happened to a session.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum What<'a> {
    /// A token opened it.
    Opened,
    /// It has a connection, for the first time or after being offline.
    Online {
        /// The user's sessions that are online now.
        sessions_online: u64,
    },
    /// It has been without a connection for the grace period, or is ending.
    Offline {
        /// The user's sessions that are still online.
        sessions_online: u64,
    },
    /// It cannot be resumed any more.
    Ended {
        /// Why.
        reason: Ending,
    },
    /// Its ack moved a cursor.
    Receipt {
        /// The cursor's channel.
        channel: &'a str,
        /// The cursor's name.
        cursor: &'a str,
        /// The offset at which the cursor was.
        after: u64,
        /// Where it is now.
        position: Position,
    },
}

/// Why a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// Its client said `bye`.
    Bye,
    /// The backend revoked its user.
    Revoked,
    /// It was not resumed in time after its rights ended.
    Expired,
    /// It made way for a new session, under the user's quota.
    Displaced,
}

impl Event<'_> {
    /// Its kind.
    pub fn kind(&self) -> Kind {
        match self.what {
            What::Opened => Kind::Opened,
            What::Online { .. } => Kind::Online,
            What::Offline { .. } => Kind::Offline,
            What::Ended { .. } => Kind::Ended,
            What::Receipt { .. } => Kind::Receipt,
        }
    }

    /// The [body](crate::store::Record::body) of its message.
    pub fn body(&self) -> Vec<u8> {
        let mut body = Vec::with_capacity(192);
        body.extend_from_slice(br#""data":"#);
        json::value(&mut body, self);
        body
    }
}
