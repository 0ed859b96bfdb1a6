//! Who is in a room, which is a channel whose rule has `presence = true`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::schema;
use crate::config::{Config, Timeouts};
use crate::id::{MessageId, SessionId};
use crate::name::Name;

/// A session in a room. Members sort by user, so one user's sessions are neighbours.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Member {
    /// Whose session it is.
    #[schema(value_type = schema::User)]
    pub user: Name,
    /// The session, as its `welcome` names it.
    pub session: SessionId,
}

/// The size of a room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Headcount {
    /// The users who have a session in it.
    pub users: u64,
    /// Its members.
    pub sessions: u64,
}

/// Names one state of a room's members, on every shard and for ever. An empty room has none.
pub type Version = Option<MessageId>;

impl Config {
    /// Whether any session can have a [seat](crate::store::presence).
    pub fn keeps_seats(&self) -> bool {
        self.channels.has_rooms() || self.events.tracks_connections()
    }
}

impl Timeouts {
    /// How long a session keeps its seats without a connection. It is a little over `grace`, so
    /// that a client which is back at the last moment still has time to subscribe.
    pub fn linger(&self) -> Duration {
        self.grace.saturating_add(self.grace / 5)
    }

    /// How long a shard's seats outlast its last word: its sessions have their grace after the
    /// lease has run out.
    pub fn lease_and_linger(&self) -> Duration {
        self.lease.saturating_add(self.linger())
    }
}
