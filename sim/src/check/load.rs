//! Judges what the gateway says when it pushes back.

use std::collections::VecDeque;

use super::{Checker, Frame, require};
use crate::tally::Situation;
use crate::{SECOND, Time};

/// The longest that a client may be told to stay away.
const LONGEST_ABSENCE_MS: u64 = 10_000;
/// Longer than a signal can be held up on its way, by a partition and then by the store.
const LONGEST_DELAY: Time = 200 * SECOND;

#[derive(Debug)]
pub(super) struct Load {
    signals_per_second: usize,
    /// When the recent signals were sent.
    signals: VecDeque<Time>,
}

impl Load {
    pub(super) fn new(signals_per_second: usize) -> Self {
        Self { signals_per_second, signals: VecDeque::new() }
    }
}

impl Checker {
    pub(super) fn signal_sent(&mut self) {
        let signals = &mut self.load.signals;
        while signals.front().is_some_and(|&sent| sent + LONGEST_DELAY < self.now) {
            signals.pop_front();
        }
        signals.push_back(self.now);
    }

    pub(super) fn signal_refused(&mut self) {
        let (sent, allowed) = (self.load.signals.len(), self.load.signals_per_second);
        require!(self, Protocol, None, sent > allowed, "429 after only {sent} signals");
        self.tally.note(Situation::TooManySignals);
    }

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
