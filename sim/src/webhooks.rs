//! The part of a plan that concerns webhooks.
//!
//! The webhook `orders` follows the `open:` channels. Its backend answers each message with an
//! *echo* in one more of those, replies to calls, and rejects every seventh message until the
//! operator has replayed it. A second webhook, `audit`, shows the checker the echoes and `$dead`.

use std::time::Duration;

use moorline_core::name::Pattern;
use moorline_core::webhook::{Webhook, Webhooks};

use crate::plan::Channel;

pub(crate) const ECHOES: &str = "open:echo";

/// The settings of `orders`, and how its backend behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hooked {
    /// How many nodes deliver it at once. Each lives and dies with a shard.
    pub nodes: usize,
    /// Messages in a request.
    pub batch_messages: usize,
    /// Bytes in a request.
    pub batch_size: usize,
    /// Requests under way from one node.
    pub concurrency: usize,
    /// The longest pause between tries, in milliseconds.
    pub max_backoff: u64,
    /// A channel whose every fifth message makes the backend fail, for ever.
    pub poisoned: Option<Channel>,
}

impl Default for Hooked {
    /// One node, with the product's default settings.
    fn default() -> Self {
        let Webhook { batch_messages, batch_size, concurrency, max_backoff, .. } = webhook("", &[]);
        let max_backoff = max_backoff.as_millis() as u64;
        Self { nodes: 1, batch_messages, batch_size, concurrency, max_backoff, poisoned: None }
    }
}

impl Hooked {
    /// `orders`, then `audit`.
    pub(crate) fn webhooks(self) -> Webhooks {
        let Self { batch_messages, batch_size, concurrency, .. } = self;
        let max_backoff = Duration::from_millis(self.max_backoff);
        let orders = webhook("orders", &["open:*"]);
        let orders = Webhook { batch_messages, batch_size, concurrency, max_backoff, ..orders };
        let audit = Webhook { max_backoff, ..webhook("audit", &[ECHOES, "$dead"]) };
        vec![orders, audit].try_into().expect("the names differ")
    }

    /// Whether the backend will in the end take all of the channel's messages.
    pub(crate) fn serves(self, channel: Channel) -> bool {
        channel.to_string().starts_with("open:") && self.poisoned != Some(channel)
    }
}

fn webhook(name: &str, patterns: &[&str]) -> Webhook {
    let patterns = patterns.iter().map(|text| text.parse::<Pattern>().expect("it is a pattern"));
    let url = String::from("http://backend/").try_into().expect("it is a URL");
    let secret = format!("whsec_{}", "A".repeat(32)).parse().expect("it is a secret");
    Webhook::new(name, patterns.collect(), url, secret)
}

/// How the backend of `orders` fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// It takes no connection.
    Down,
    /// It answers with errors, some with `Retry-After`, and with responses that are invalid.
    Failing,
    /// It takes requests, and its responses are lost.
    Mute,
}
