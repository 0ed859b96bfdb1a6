//! What a store has about one user. The quotas on sessions and cursors bound its size.

use serde::Serialize;
use utoipa::ToSchema;

use crate::api::schema;
use crate::id::SessionId;
use crate::name::Name;
use crate::quota::Standing;

/// A user's sessions and cursors.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Profile {
    /// Those that have not expired, the newest first.
    pub sessions: Vec<SessionInfo>,
    /// By channel, then by name.
    pub cursors: Vec<UserCursor>,
}

/// A session.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SessionInfo {
    /// Its id.
    pub id: SessionId,
    /// Whether it is in use.
    pub state: SessionState,
    /// How long ago it last got or lost a connection.
    pub since_ms: u64,
    /// The highest `seq` that it has used.
    pub last_seq: u64,
    /// How much longer its rights last, or 0 if it needs a new token.
    pub rights_for_ms: u64,
}

/// `connected` has a connection, `idle` can be resumed, and `revoked` cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionState {
    /// A shard that lives has its connection.
    Connected,
    /// None is known to.
    Idle,
    /// It was revoked.
    Revoked,
}

impl SessionState {
    /// That of a session with this standing.
    pub fn of(standing: Standing, is_revoked: bool) -> Self {
        match standing {
            _ if is_revoked => Self::Revoked,
            Standing::Connected => Self::Connected,
            Standing::Idle(_) | Standing::Doubtful => Self::Idle,
        }
    }
}

/// One of a user's cursors.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct UserCursor {
    /// Its channel.
    #[schema(value_type = schema::Name)]
    pub channel: Name,
    /// Its name.
    #[schema(value_type = schema::Name)]
    pub name: Name,
    /// The last offset acknowledged.
    pub offset: u64,
    /// The offset of the channel's newest message.
    pub head: u64,
}
