//! What a process knows of itself, for the HTTP API.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use moorline_core::token::Key;

use super::metrics::Responses;
use super::secure::Secure;
use crate::os;
use crate::redis_store::Peers;

#[derive(Debug)]
pub(super) struct Node {
    /// New at each start.
    pub(super) id: String,
    pub(super) started: Instant,
    pub(super) most_connections: usize,
    /// Signs tokens.
    pub(super) key: Key,
    pub(super) secure: Secure,
    pub(super) responses: Responses,
    /// The other nodes, in a cluster.
    pub(super) peers: OnceLock<Arc<Peers>>,
}

impl Node {
    pub(super) fn new(most_connections: usize, key: Key, secure: Secure) -> Self {
        Self {
            id: os::random_text::<12>(),
            started: Instant::now(),
            most_connections,
            key,
            secure,
            responses: Responses::default(),
            peers: OnceLock::new(),
        }
    }
}
