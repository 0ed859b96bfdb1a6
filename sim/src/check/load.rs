//! Judges what the gateway says when it pushes back.

use super::{Checker, Frame, require};
use crate::tally::Situation;

/// The longest that a client may be told to stay away.
const LONGEST_ABSENCE_MS: u64 = 10_000;

impl Checker {
    /// An error that comes before a close with 1012 or 1013.
    pub(super) fn sent_away(&mut self, error: &Frame<'_>) {
        // A resume that lost a race is no matter of load.
        let is_race = error.msg.contains("`attempt`") || error.msg.contains("another resume");
        let is_told = error.retry_after_ms.is_some_and(|wait| wait <= LONGEST_ABSENCE_MS);
        require!(self, Protocol, None, is_told || is_race, "no fit `retry_after_ms`: {error:?}");
        for (words, situation) in [
            ("its limit of", Situation::AtCap),
            ("too many sessions", Situation::ClaimsCrowded),
            ("too many large messages", Situation::InputShed),
        ] {
            self.tally.add(situation, error.msg.contains(words).into());
        }
    }
}
