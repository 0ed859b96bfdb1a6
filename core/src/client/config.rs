//! A client's settings, with their defaults.

use std::time::Duration;

use crate::backoff::Backoff;
use crate::heartbeat::Probing;

const MIB: usize = 1024 * 1024;

/// How a client waits, and how much it holds.
#[derive(Clone, Debug)]
pub struct Config {
    /// The delays between attempts to connect. Default: 100 ms, doubling up to 3 s.
    pub backoff: Backoff,
    /// Retries in a row after which the client fails. Default: `None`, for ever.
    pub max_retries: Option<u32>,
    /// How long a connection must stay up for earlier failures to be forgotten. Default: 10 s.
    pub stable_after: Duration,
    /// For the token source to answer. Default: 30 s.
    pub token_timeout: Duration,
    /// For a connection to open, its upgrade included. Default: 10 s.
    pub connect_timeout: Duration,
    /// For the `welcome`. Default: 20 s.
    pub hello_timeout: Duration,
    /// Silence, in either direction, after which a heartbeat is sent. Default: 25 s.
    pub heartbeat: Duration,
    /// How the link is probed besides. Default: adaptively.
    pub probing: Probing,
    /// Whether to promise the gateway prompt answers to its heartbeats. It then gives the connection
    /// up within seconds if the link dies, and also if this process stops. Default: true.
    pub prompt: bool,
    /// For the gateway to redeliver a message whose handler failed, before the client subscribes
    /// again to get it. Default: 5 s.
    pub redelivery_timeout: Duration,
    /// For publishes and acks to be answered once the client is closed. Default: 10 s.
    pub close_timeout: Duration,
    /// Publishes that have no answer yet. When full, more are refused. Default: 10,000 or 16 MiB.
    pub outbox: Bound,
    /// What one subscription holds for its reader. When full, it pauses until half is taken.
    /// Default: 10,000 or 4 MiB.
    pub unread: Bound,
    /// Bytes of one message from the gateway. A larger one fails the client. Default: 64 MiB.
    pub incoming_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            backoff: Backoff { first: Duration::from_millis(100), cap: Duration::from_secs(3) },
            max_retries: None,
            stable_after: Duration::from_secs(10),
            token_timeout: Duration::from_secs(30),
            connect_timeout: Duration::from_secs(10),
            hello_timeout: Duration::from_secs(20),
            heartbeat: Duration::from_secs(25),
            probing: Probing::Adaptive,
            prompt: true,
            redelivery_timeout: Duration::from_secs(5),
            close_timeout: Duration::from_secs(10),
            outbox: Bound { messages: 10_000, bytes: 16 * MIB },
            unread: Bound { messages: 10_000, bytes: 4 * MIB },
            incoming_bytes: 64 * MIB,
        }
    }
}

/// The most that a queue holds. An empty queue takes one message of any size, so that being full
/// always passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound {
    /// How many messages.
    pub messages: usize,
    /// How many bytes of them, as JSON.
    pub bytes: usize,
}

impl Bound {
    /// Whether a queue may grow to this.
    pub(super) fn admits(self, messages: usize, bytes: usize) -> bool {
        messages <= 1 || (messages <= self.messages && bytes <= self.bytes)
    }
}
