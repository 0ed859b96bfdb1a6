//! A user's open connections. Unlike their sessions, these are known only to the nodes that have them.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::input::checked_user;
use super::{Response, schema};
use crate::heartbeat::RoundTrip;
use crate::id::SessionId;
use crate::name::Name;

/// A user's open connections.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Connections {
    /// The oldest first.
    pub connections: Vec<Connection>,
    /// False if a node did not answer in time, or the others could not be asked.
    pub complete: bool,
}

/// An open connection.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Connection {
    /// The id of the node that has it.
    pub node: String,
    /// The session that it holds.
    pub session: SessionId,
    /// The client's IP address. Behind a proxy, that takes `[proxies]`.
    #[schema(required, value_type = Option<String>)]
    pub address: Option<IpAddr>,
    /// How long it has been open.
    pub age_ms: u64,
    /// How long ago its last byte came.
    pub silent_ms: u64,
    /// Its round trip. There is none unless its `hello` had `prompt` or `probes`.
    #[schema(required)]
    pub rtt: Option<RoundTrip>,
    /// Output that waits to be written to it.
    pub waiting_bytes: usize,
    /// How many subscriptions it has.
    pub subscriptions: usize,
    /// The channels of up to 20 of them.
    #[schema(value_type = Vec<schema::Name>)]
    pub channels: Vec<Name>,
}

impl Connections {
    /// Answers `GET /v1/users/{sub}/connections`. `find` asks every node about a user.
    pub async fn response<F: Future<Output = Self>>(
        user: &str,
        find: impl FnOnce(Name) -> F,
    ) -> Response {
        let mut found = match checked_user(user) {
            Ok(user) => find(user).await,
            Err(refusal) => return refusal,
        };
        found.connections.sort_by_key(|connection| std::cmp::Reverse(connection.age_ms));
        Response::json(200, &found)
    }
}
