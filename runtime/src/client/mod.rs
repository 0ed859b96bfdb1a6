//! The async client: a tokio driver for [`moorline_core::client`], which makes every decision.
//! Start at [`Client::connect`]. `docs/rust-client.md` is the manual.

mod builder;
mod clock;
mod dial;
mod driver;
mod handle;
mod shared;
mod stream;
mod subscription;

pub use builder::{BoxError, Builder};
pub use handle::{Answer, Client};
pub use moorline_core::backoff::Backoff;
pub use moorline_core::client::ws::Endpoint;
pub use moorline_core::client::{
    Bound, Cause, Config, Error, Message, Presence, Publish, Signal, State, Stored, Subscribe,
    TokenError,
};
pub use moorline_core::heartbeat::Probing;
pub use moorline_core::position::{Gap, GapReason, Position};
pub use moorline_core::presence::{Headcount, Member};
pub use shared::Status;
pub use subscription::{Item, Subscription};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-client.md")]
struct Manual;
