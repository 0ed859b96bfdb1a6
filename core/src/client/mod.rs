//! The client's side of the protocol: a session that outlives its connections.
//!
//! [`Client`] makes every decision and deals in text messages, so any transport can carry it.
//! [`WsClient`] joins it to a WebSocket, which leaves a driver only bytes to move.

mod body;
mod calls;
mod commands;
mod config;
mod credentials;
mod error;
mod event;
mod failover;
mod frame;
mod history;
mod inbound;
mod liveness;
mod machine;
mod outbound;
mod outbox;
mod reader;
mod room;
mod subscription;
mod subscriptions;
pub mod ws;

pub use body::Publish;
pub use config::{Bound, Config};
pub use error::{Cause, Error, TokenError};
pub use event::{Action, Delivery, Event, Link, Message, Signal, State, Stored, Ticket};
pub use machine::Client;
pub use room::Presence;
pub use subscription::Subscribe;
pub use ws::WsClient;
