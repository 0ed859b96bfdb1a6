//! `[[channels]]` rules: settings by channel pattern.

use std::cmp::Reverse;
use std::num::NonZeroU64;
use std::time::Duration;

use serde::Deserialize;

use crate::config::{Limits, Retention, some_count, some_size, some_span};
use crate::name::{self, Pattern};
use crate::webhook::dead;

/// One `[[channels]]` table. What it leaves out comes from a broader rule or the defaults.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The channels that it is for.
    pub pattern: Pattern,
    /// See [`Policy::retention`].
    #[serde(default, deserialize_with = "some_span")]
    pub retention: Option<Duration>,
    /// See [`Policy::max_messages`].
    #[serde(default, deserialize_with = "some_count")]
    pub max_messages: Option<NonZeroU64>,
    /// See [`Policy::max_bytes`].
    #[serde(default, deserialize_with = "some_size")]
    pub max_bytes: Option<usize>,
    /// See [`Policy::data_size`].
    #[serde(default, deserialize_with = "some_size")]
    pub data_size: Option<usize>,
    /// See [`Policy::dedup_content`].
    #[serde(default, deserialize_with = "some_span")]
    pub dedup_content: Option<Duration>,
    /// Whether its subscribers are told who else is subscribed.
    pub presence: Option<bool>,
}

impl Rule {
    /// A rule for `pattern` that sets nothing yet.
    pub fn new(pattern: Pattern) -> Self {
        Self {
            pattern,
            retention: None,
            max_messages: None,
            max_bytes: None,
            data_size: None,
            dedup_content: None,
            presence: None,
        }
    }
}

/// All rules. For each setting the most specific pattern that gives it wins, so their order in the
/// file does not matter.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<Rule>")]
pub struct Rules(Vec<Rule>);

/// Two rules have this pattern.
#[derive(Debug, thiserror::Error)]
#[error("two [[channels]] rules have the pattern {0:?}; merge them")]
pub struct RepeatedPattern(String);

impl TryFrom<Vec<Rule>> for Rules {
    type Error = RepeatedPattern;

    fn try_from(mut rules: Vec<Rule>) -> Result<Self, RepeatedPattern> {
        rules.sort_by_cached_key(|r| {
            (Reverse(r.pattern.specificity()), r.pattern.as_str().to_owned())
        });
        match rules.windows(2).find(|pair| pair[0].pattern == pair[1].pattern) {
            Some(pair) => Err(RepeatedPattern(pair[0].pattern.as_str().into())),
            None => Ok(Self(rules)),
        }
    }
}

impl Rules {
    pub(crate) fn policy(&self, channel: &str, limits: &Limits, kept: &Retention) -> Policy {
        let rules = || self.0.iter().filter(|rule| rule.pattern.matches(channel));
        let usual = match channel {
            dead::CHANNEL => kept.dead,
            _ if name::inbox_owner(channel).is_some() => kept.inboxes,
            _ => kept.messages,
        };
        Policy {
            retention: rules().find_map(|rule| rule.retention).unwrap_or(usual),
            max_messages: rules().find_map(|rule| rule.max_messages).map(NonZeroU64::get),
            max_bytes: rules().find_map(|rule| rule.max_bytes),
            data_size: rules().find_map(|rule| rule.data_size).unwrap_or(limits.data_size),
            dedup_content: rules().find_map(|rule| rule.dedup_content),
        }
    }

    /// Whether `channel` has presence.
    pub fn is_room(&self, channel: &str) -> bool {
        let of_channel = |rule: &Rule| rule.presence.filter(|_| rule.pattern.matches(channel));
        self.0.iter().find_map(of_channel).unwrap_or(false)
    }

    /// Whether any channel has.
    pub fn has_rooms(&self) -> bool {
        self.0.iter().any(|rule| rule.presence == Some(true))
    }

    /// The largest `data_size`, with the pattern of its rule.
    pub(crate) fn largest_data(&self) -> Option<(usize, &Pattern)> {
        let sizes = self.0.iter().filter_map(|rule| Some((rule.data_size?, &rule.pattern)));
        sizes.max_by_key(|&(size, _)| size)
    }
}

/// What holds for one channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// How long a message is kept.
    pub retention: Duration,
    /// How many messages are kept at most.
    pub max_messages: Option<u64>,
    /// How many bytes of messages are kept at most. The newest message stays even if it is larger.
    pub max_bytes: Option<usize>,
    /// The largest `data`, in bytes.
    pub data_size: usize,
    /// The window in which a user's identical `data` counts as a repeat.
    pub dedup_content: Option<Duration>,
}

impl Policy {
    /// Whether the oldest message must go, at this `age`, from a channel that holds so many
    /// `messages` and `bytes`.
    pub fn drops_oldest(&self, age: Duration, messages: u64, bytes: u64) -> bool {
        let too_large = messages > 1 && self.max_bytes.is_some_and(|max| bytes > max as u64);
        let too_many = self.max_messages.is_some_and(|max| messages > max);
        messages > 0 && (age >= self.retention || too_many || too_large)
    }
}
