//! The workloads that are compared.

use clap::ValueEnum;
use serde::Serialize;

use super::Options;
use super::server::Server::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Case {
    /// Open connections with two subscriptions each: set-up and memory
    Connect,
    /// Resume them, each with one missed message
    Resume,
    /// 20 messages a second to 1,000 subscribers
    Paced,
    /// Bursts of 100 messages to 1,000 subscribers
    Burst,
    /// Acknowledged publishes from 200 connections, one in flight on each
    Single,
    /// The same with 32 in flight
    Pipelined,
    /// 32 in flight, each with a random idempotency key
    Keys,
    /// 32 in flight, over 10,000 channels
    Channels,
    /// One message in each HTTP request, from 200 connections
    Http,
    /// 100 messages in each HTTP request, from 20 connections
    Batch,
    /// 10,000 messages a second, each for one of the connections: latency
    Delivery,
    /// Only heartbeats: CPU
    Idle,
}

impl Case {
    /// Those that have the feature.
    pub(super) fn servers(self) -> &'static [Server] {
        match self {
            Self::Connect | Self::Paced | Self::Burst | Self::Delivery => {
                &[Moorline, Floor, Bun, Nats, Centrifuge, SocketIo]
            }
            Self::Resume => &[Moorline, Centrifuge],
            Self::Single | Self::Pipelined => {
                &[Moorline, Floor, Bun, Jetstream, JetstreamNoIds, Centrifuge, SocketIo]
            }
            Self::Keys | Self::Channels => &[Moorline, Jetstream, Centrifuge],
            Self::Http => &[Moorline, Floor, Bun, Centrifuge],
            Self::Batch => &[Moorline, Centrifuge],
            Self::Idle => &[Moorline, Bun, Nats, Centrifuge, SocketIo],
        }
    }

    /// Whether it is about holding many connections, for which a peer may be set up differently.
    pub(super) fn is_crowd(self) -> bool {
        matches!(self, Self::Connect | Self::Resume | Self::Idle)
    }

    /// Its subscribers, or its publishers if it has none.
    pub(super) fn connections(self, options: &Options) -> usize {
        options.connections.min(match self {
            Self::Connect | Self::Resume | Self::Delivery | Self::Idle => usize::MAX,
            Self::Paced | Self::Burst => 1000,
            Self::Single | Self::Pipelined | Self::Keys | Self::Channels | Self::Http => 200,
            Self::Batch => 20,
        })
    }

    /// The most sockets that it has open.
    pub(super) fn sockets(self, options: &Options) -> usize {
        self.connections(options) + super::trial::PUBLISHERS
    }

    /// What it does, and what an operation is.
    pub(super) fn title(self) -> [&'static str; 2] {
        match self {
            Self::Connect => ["Set-up with two subscriptions", "connection"],
            Self::Resume => ["Resume", "connection"],
            Self::Paced => ["Fan-out, paced", "delivery"],
            Self::Burst => ["Fan-out, bursts of 100", "delivery"],
            Self::Single => ["Acknowledged publish, 1 in flight", "publish"],
            Self::Pipelined => ["Acknowledged publish, 32 in flight", "publish"],
            Self::Keys => ["32 in flight, with keys", "publish"],
            Self::Channels => ["32 in flight, 10,000 channels", "publish"],
            Self::Http => ["HTTP publish", "message"],
            Self::Batch => ["HTTP publish, batches of 100", "message"],
            Self::Delivery => ["Publish to delivery, 10,000 a second", "message"],
            Self::Idle => ["Idle connections", "heartbeat"],
        }
    }
}
