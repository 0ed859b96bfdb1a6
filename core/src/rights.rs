//! What a session may do.

use crate::call;
use crate::name::{self, Pattern};

/// Something that a token can allow on a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// Follow the channel and read what it retains.
    Subscribe,
    /// Publish to it, and signal on it.
    Publish,
    /// Signal on it.
    Signal,
}

impl Right {
    fn letter(self) -> char {
        match self {
            Self::Subscribe => 'r',
            Self::Publish => 'w',
            Self::Signal => 's',
        }
    }
}

/// A session's grants in one allocation: a line each, a right's letter and then a pattern. Stores
/// keep this text, so its form is part of their format.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rights(Box<str>);

impl Rights {
    /// The rights that `grants` give.
    pub fn new<'a>(grants: impl IntoIterator<Item = (Right, &'a Pattern)>) -> Self {
        let mut text = String::new();
        for (right, pattern) in grants {
            text.push(right.letter());
            text.push_str(pattern.as_str());
            text.push('\n');
        }
        Self(text.into())
    }

    /// The text for a store to keep.
    pub fn as_stored(&self) -> &str {
        &self.0
    }

    /// The rights whose [`as_stored`](Self::as_stored) was `text`.
    pub fn from_stored(text: String) -> Self {
        Self(text.into())
    }

    /// Whether `user`, holding these rights, may do `right` on `channel`.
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
        let mut patterns = self.0.lines().filter_map(|line| line.strip_prefix(right.letter()));
        patterns.any(|pattern| name::matches(pattern, channel))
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
    fn no_grant_lets_a_client_write_to_a_system_channel() {
        let rights = rights(&[(Subscribe, "$*"), (Publish, "$*"), (Signal, "$events")]);
        assert!(rights.allows("ann", Subscribe, "$events"));
        assert!(!rights.allows("ann", Publish, "$events"));
        assert!(!rights.allows("ann", Signal, "$events"));
    }
}
