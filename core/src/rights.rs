//! What a session may do.

use std::cmp::Ordering;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::call;
use crate::name::{self, Pattern};

/// What a client that lacks [`Right::Subscribe`] is told.
pub(crate) const MAY_NOT_READ: &str =
    "neither the token nor a membership allows reading this channel";
/// What a client that lacks [`Right::Signal`] is told.
pub(crate) const MAY_NOT_SIGNAL: &str =
    "neither the token nor a membership allows signals on this channel";

/// Something that a token or a membership can allow on a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    /// Follow the channel and read what it retains.
    Subscribe,
    /// Publish to it, and signal on it.
    Publish,
    /// Signal on it.
    Signal,
}

impl<'de> Deserialize<'de> for Right {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        name::one_of(deserializer, &["subscribe", "publish", "signal"]).map(|it| Self::ALL[it])
    }
}

/// What a session's token says about something that it wants to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It may.
    Granted,
    /// It may if its user's [membership](crate::store::members) allows it, which the store knows.
    IfMember,
    /// No client may.
    Denied,
}

impl Right {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Subscribe, Self::Publish, Self::Signal];

    fn letter(self) -> char {
        match self {
            Self::Subscribe => 'r',
            Self::Publish => 'w',
            Self::Signal => 's',
        }
    }
}

/// Grants up to this many bytes are quicker to read through than to search.
const SHORT: usize = 256;

/// A session's grants in one allocation: a line each, a right's letter and then a pattern, sorted.
/// Stores keep this text, so its form is part of their format.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rights(Box<str>);

impl Rights {
    /// The rights that `grants` give.
    pub fn new<'a>(grants: impl IntoIterator<Item = (Right, &'a Pattern)>) -> Self {
        let line = |(right, pattern): (Right, &Pattern)| {
            format!("{}{}\n", right.letter(), pattern.as_str())
        };
        let mut lines: Vec<_> = grants.into_iter().map(line).collect();
        lines.sort_unstable();
        Self(lines.concat().into())
    }

    /// The text for a store to keep.
    pub fn as_stored(&self) -> &str {
        &self.0
    }

    /// The rights whose [`as_stored`](Self::as_stored) was `text`.
    pub fn from_stored(text: String) -> Self {
        Self(text.into())
    }

    /// Whether `user` may do `right` on `channel`. A membership adds to these rights, and never
    /// takes from them.
    pub fn access(&self, user: &str, right: Right, channel: &str) -> Access {
        match self.allows(user, right, channel) {
            true => Access::Granted,
            false if right != Right::Subscribe && name::is_system(channel) => Access::Denied,
            false => Access::IfMember,
        }
    }

    /// Whether these rights alone let `user` do `right` on `channel`.
    pub fn allows(&self, user: &str, right: Right, channel: &str) -> bool {
        match right {
            Right::Subscribe => {
                name::inbox_owner(channel).or(call::caller(channel)) == Some(user)
                    || self.grants(right, channel)
            }
            _ if name::is_system(channel) => false,
            Right::Publish => self.grants(right, channel),
            Right::Signal => self.grants(right, channel) || self.grants(Right::Publish, channel),
        }
    }

    fn grants(&self, right: Right, channel: &str) -> bool {
        if self.0.len() <= SHORT {
            let mut patterns = self.0.lines().filter_map(|line| line.strip_prefix(right.letter()));
            return patterns.any(|pattern| name::matches(pattern, channel));
        }
        let prefixes = channel.match_indices(name::SEPARATORS).map(|(at, _)| &channel[..=at]);
        let mut patterns =
            prefixes.chain([""]).map(|prefix| format!("{prefix}*")).chain([channel.into()]);
        patterns.any(|pattern| name::matches(&pattern, channel) && self.has(right, &pattern))
    }

    /// A binary search among the lines.
    fn has(&self, right: Right, pattern: &str) -> bool {
        let (mut rest, wanted) = (self.0.as_bytes(), (right.letter() as u8, pattern.as_bytes()));
        while !rest.is_empty() {
            let start = memchr::memrchr(b'\n', &rest[..rest.len() / 2]).map_or(0, |end| end + 1);
            let Some(length) = memchr::memchr(b'\n', &rest[start..]) else { break };
            let line = rest[start..start + length].split_first().map(|(&letter, it)| (letter, it));
            rest = match line.cmp(&Some(wanted)) {
                Ordering::Less => &rest[start + length + 1..],
                Ordering::Equal => return true,
                Ordering::Greater => &rest[..start],
            };
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::Right::{Publish, Signal, Subscribe};
    use super::*;

    fn rights(grants: &[(Right, &str)]) -> Rights {
        let grants: Vec<_> = grants.iter().map(|&(r, text)| (r, text.parse().unwrap())).collect();
        Rights::new(grants.iter().map(|(right, pattern)| (*right, pattern)))
    }

    #[test]
    fn with_no_grants_a_user_may_only_read_their_own_inbox() {
        let none = Rights::default();
        assert!(none.allows("ann", Subscribe, "user:ann"));
        assert!(!none.allows("ann", Subscribe, "user:anne"));
        assert!(!none.allows("ann", Publish, "user:ann"));
        assert!(!none.allows("ann", Signal, "user:ann"));
    }

    #[test]
    fn publish_implies_signal_and_nothing_else_implies_anything() {
        let all = [Subscribe, Publish, Signal];
        let rights = rights(&[(Subscribe, "r"), (Publish, "w"), (Signal, "s")]);
        let allowed = |channel| all.map(|right| rights.allows("ann", right, channel));
        assert_eq!(allowed("r"), [true, false, false]);
        assert_eq!(allowed("w"), [false, true, true]);
        assert_eq!(allowed("s"), [false, false, true]);
    }

    #[test]
    fn many_grants_allow_what_any_one_of_them_does() {
        let patterns = ["*", "a", "a b", "a:*", "a:b", "a:b.*", "é/*", "$*", "user:*", "user:bob"];
        let channels = ["a", "a b", "a:", "a:b", "a:b.c", "ab", "é/x", "$e", "user:bob", "user:c"];
        let others: Vec<_> = (0..99).map(|n| format!("{}{n}", ["0", "a:b-", "z"][n % 3])).collect();
        for (pattern, channel) in patterns.iter().flat_map(|p| channels.map(|c| (*p, c))) {
            let mut grants = vec![(Subscribe, pattern), (Publish, "*")];
            let alone = rights(&grants).allows("ann", Subscribe, channel);
            grants.extend(others.iter().map(|other| (Subscribe, &**other)));
            let all = rights(&grants);
            assert_eq!(all.allows("ann", Subscribe, channel), alone, "{pattern} on {channel}");
            assert!(others.iter().all(|other| all.allows("ann", Subscribe, other)));
        }
    }

    #[test]
    fn no_grant_lets_a_client_write_to_a_system_channel() {
        let rights = rights(&[(Subscribe, "$*"), (Publish, "$*"), (Signal, "$events")]);
        assert!(rights.allows("ann", Subscribe, "$events"));
        assert!(!rights.allows("ann", Publish, "$events"));
        assert!(!rights.allows("ann", Signal, "$events"));
    }
}
