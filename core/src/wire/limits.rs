//! The limits that a `welcome` announces.

use serde::{Deserialize, Serialize};

use crate::config::Config;

/// What a client checks before it numbers a publish, so that no mistake of its own closes the
/// connection again and again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announced {
    /// Bytes of `data` on the most generous channel.
    pub data_bytes: usize,
    /// Levels of arrays and objects in `data`.
    pub data_depth: usize,
    /// Bytes of `headers`.
    pub headers_bytes: usize,
    /// Bytes of a frame. A larger one closes the connection.
    pub frame_bytes: usize,
    /// Subscriptions of one connection.
    pub subscriptions: usize,
    /// Messages sent on a cursor and not yet acknowledged.
    pub unacknowledged: usize,
}

impl From<&Config> for Announced {
    fn from(config: &Config) -> Self {
        Self {
            data_bytes: config.largest_data(),
            data_depth: config.limits.data_depth,
            headers_bytes: config.limits.headers_size,
            frame_bytes: config.limits.frame_size,
            subscriptions: config.limits.subscriptions,
            unacknowledged: config.limits.unacknowledged,
        }
    }
}
