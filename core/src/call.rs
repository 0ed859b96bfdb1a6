//! How a call and its reply find each other.
//!
//! A call is a message with a `Call-Id` header. Its reply is a message with the same header in
//! `$re:<user>`. That is a system channel, so no client can write to it, and it is the one system
//! channel that its user may always read.

/// The header, in any letter case, whose value the caller chooses and the reply repeats.
pub const HEADER: &str = "Call-Id";
/// No longer than an inbox's, so that every user's name fits.
const PREFIX: &str = "$re:";

/// The channel of the replies to `user`'s calls.
pub fn replies(user: &str) -> String {
    format!("{PREFIX}{user}")
}

/// The user whose replies `channel` holds, if it is such a channel.
pub fn caller(channel: &str) -> Option<&str> {
    channel.strip_prefix(PREFIX)
}

/// The call's id among a message's headers.
pub fn id<'a>(headers: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<&'a str> {
    headers.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(HEADER)).map(|(_, id)| id)
}
