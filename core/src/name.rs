//! The names of channels, users and cursors, and the patterns that match channels.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};

/// A name that is shared rather than copied.
pub type Name = Arc<str>;

/// The longest name of a channel or a cursor, in bytes.
pub const MAX_BYTES: usize = 255;

/// What a pattern's prefix may end in.
pub(crate) const SEPARATORS: [char; 4] = [':', '.', '/', '$'];

const INBOX_PREFIX: &str = "user:";

/// Why text is not a name or a pattern. Reads as the end of a sentence about the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    /// It has no bytes.
    #[error("is empty")]
    Empty,
    /// It has more bytes than this.
    #[error("is longer than {0} bytes")]
    TooLong(usize),
    /// It has a control character.
    #[error("contains a control character")]
    Control,
    /// It has a `*`, and is not a pattern.
    #[error("contains `*`")]
    Star,
    /// It is a pattern with a `*` in the wrong place.
    #[error("may have `*` only alone or at the end, after `:`, `.`, `/` or `$`")]
    MisplacedStar,
}

/// Checks the name of a channel or a cursor.
pub fn check(name: &str) -> Result<(), NameError> {
    check_within(name, MAX_BYTES)
}

/// Checks a user's name, which must make a valid inbox name.
pub fn check_user(user: &str) -> Result<(), NameError> {
    check_within(user, MAX_BYTES - INBOX_PREFIX.len())
}

fn check_within(name: &str, max: usize) -> Result<(), NameError> {
    if name.is_empty() {
        return Err(NameError::Empty);
    }
    if name.len() > max {
        return Err(NameError::TooLong(max));
    }
    match name.chars().find(|&c| c == '*' || c.is_control()) {
        None => Ok(()),
        Some('*') => Err(NameError::Star),
        Some(_) => Err(NameError::Control),
    }
}

/// The channel that is `user`'s inbox.
pub fn inbox(user: &str) -> String {
    format!("{INBOX_PREFIX}{user}")
}

/// The user whose inbox `channel` is, if it is one.
pub fn inbox_owner(channel: &str) -> Option<&str> {
    channel.strip_prefix(INBOX_PREFIX)
}

/// Whether `channel` is reserved for the gateway and the backend.
pub fn is_system(channel: &str) -> bool {
    channel.starts_with('$')
}

/// Reads one of `words`, in any letter case, and gives its index.
pub(crate) fn one_of<'de, D: Deserializer<'de>>(
    from: D,
    words: &'static [&'static str],
) -> Result<usize, D::Error> {
    let text = String::deserialize(from)?;
    let index = words.iter().position(|word| word.eq_ignore_ascii_case(text.trim()));
    index.ok_or_else(|| de::Error::unknown_variant(&text, words))
}

/// A channel's name, `*`, or a prefix that ends in a separator followed by `*`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(String);

impl Pattern {
    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `channel` is one of this pattern's.
    pub fn matches(&self, channel: &str) -> bool {
        matches(&self.0, channel)
    }

    /// Of two patterns that match one channel, the greater says more about it.
    pub fn specificity(&self) -> usize {
        self.0.strip_suffix('*').map_or(usize::MAX, str::len)
    }
}

/// [`Pattern::matches`] for the text of a checked pattern.
pub(crate) fn matches(pattern: &str, channel: &str) -> bool {
    match pattern.strip_suffix('*') {
        None => pattern == channel,
        // Any other prefix ends in a separator, so it cannot stop part-way through `user:`.
        Some("") => inbox_owner(channel).is_none() && !is_system(channel),
        Some(prefix) => channel.starts_with(prefix),
    }
}

/// Text that is not a [`Pattern`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the pattern {text:?} {cause}")]
pub struct PatternError {
    text: String,
    cause: NameError,
}

impl PatternError {
    pub(crate) fn cause(&self) -> NameError {
        self.cause
    }
}

impl TryFrom<String> for Pattern {
    type Error = PatternError;

    fn try_from(text: String) -> Result<Self, PatternError> {
        let checked = match text.strip_suffix('*') {
            Some("") => Ok(()),
            Some(prefix) if prefix.ends_with(SEPARATORS) => check(prefix),
            _ => check(&text),
        };
        match checked {
            Ok(()) => Ok(Self(text)),
            Err(NameError::Star) => Err(PatternError { text, cause: NameError::MisplacedStar }),
            Err(cause) => Err(PatternError { text, cause }),
        }
    }
}

impl std::str::FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        text.to_owned().try_into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_checked_at_their_edges() {
        assert_eq!(check(&"a".repeat(255)), Ok(()));
        assert_eq!(check(&"é".repeat(128)), Err(NameError::TooLong(255)));
        assert_eq!(check(""), Err(NameError::Empty));
        assert_eq!(check("a*"), Err(NameError::Star));
        assert_eq!(check("a\n"), Err(NameError::Control));
        assert_eq!(check("a\u{85}"), Err(NameError::Control));
        assert_eq!(check_user(&"a".repeat(250)), Ok(()));
        assert_eq!(check_user(&"a".repeat(251)), Err(NameError::TooLong(250)));
    }

    #[test]
    fn a_star_must_follow_a_separator() {
        for good in ["*", "org:1:*", "a.*", "a/*", "$*", "plain"] {
            assert!(good.parse::<Pattern>().is_ok(), "{good}");
        }
        for bad in ["org:1*", "*:a", "a:*:*", "**", ""] {
            assert!(bad.parse::<Pattern>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_lone_star_opens_neither_inboxes_nor_system_channels() {
        assert!(matches("*", "room:1") && matches("*", "users"));
        assert!(!matches("*", "user:bob") && !matches("*", "$events"));
        assert!(matches("user:*", "user:bob") && matches("$*", "$events"));
        assert!(matches("org:1:*", "org:1:a") && !matches("org:1:*", "org:10:a"));
        assert!(!matches("Room", "room") && !matches("room", "room:1"));
    }
}
