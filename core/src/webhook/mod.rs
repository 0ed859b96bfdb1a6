//! Webhooks: a backend as one more reader of channels, whose cursors move when it answers a POST.
//!
//! [`Delivery`] makes the decisions for one webhook. `docs/webhooks.md` says what a backend sees.

mod batch;
mod config;
pub mod dead;
mod delivery;
mod exchange;
mod pace;
mod response;
mod sign;

pub use config::{Url, Webhook, Webhooks};
pub use delivery::{Action, Counters, Delivery, Status};
pub use exchange::{Answer, Failure, Post, PostId, Report, Traced};
pub use sign::{SecretError, Secrets};

/// What the body of a message starts with if this webhook's response made it. A name needs no
/// escaping, and no other publisher can write this field.
fn preamble(webhook: &str) -> Vec<u8> {
    format!(r#""webhook":"{webhook}","#).into_bytes()
}
