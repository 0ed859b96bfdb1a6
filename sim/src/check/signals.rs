//! Holds each user to their quota of signals, and to no less.

use super::{Checker, Frame, require};
use crate::plan::Setup;
use crate::tally::Situation;
use crate::{Lookup, MS, SECOND, Time};

#[derive(Debug)]
pub(super) struct Signals {
    per_second: u64,
    /// For each user, how many were sent and have not been refused as too many.
    sent: Lookup<u32, u64>,
    /// When the store last started, which gives everyone a new allowance.
    started: Time,
}

/// The signals that one connection has got, each as its sender and when it was sent.
#[derive(Debug, Default)]
pub(super) struct Heard(Vec<(u32, Time)>);

impl Signals {
    pub(super) fn new(setup: &Setup) -> Self {
        let per_second = setup.gateway.quotas.signals as u64;
        Self { per_second, sent: Lookup::default(), started: 0 }
    }
}

impl Frame<'_> {
    /// A signal's sender, and when it was sent, which is its `data`.
    pub(super) fn signaller(&self) -> Option<(u32, Time)> {
        Some((self.from?.strip_prefix('u')?.parse().ok()?, self.data?.get().parse().ok()?))
    }
}

impl Checker {
    pub(crate) fn store_started(&mut self) {
        self.signals.started = self.now;
    }

    pub(super) fn signal_sent(&mut self, user: u32) {
        *self.signals.sent.entry(user).or_default() += 1;
    }

    pub(super) fn signal_refused(&mut self, user: u32) {
        let sent = self.signals.sent.entry(user).or_default();
        *sent = sent.saturating_sub(1);
        let (others, allowed) = (*sent, self.signals.per_second);
        require!(self, Quotas, None, others >= allowed, "429 after only {others} signals");
        self.tally.note(Situation::TooManySignals);
    }

    /// Whatever was sent since some time and has arrived was let through between then and now.
    pub(super) fn signal_heard(&mut self, heard: &mut Heard, signal: &Frame<'_>) {
        let Some((user, sent)) = signal.signaller() else { return };
        heard.0.insert(heard.0.partition_point(|&(_, other)| other <= sent), (user, sent));
        let Signals { per_second, started, .. } = self.signals;
        let theirs = heard.0.iter().filter(|&&(whose, sent)| whose == user && sent > started);
        for (count, &(_, since)) in (1..).zip(theirs.rev()) {
            // The store's clock counts whole milliseconds.
            let span = self.now - since + MS;
            let holds = count <= per_second + per_second * span / SECOND;
            require!(self, Quotas, None, holds, "u{user} sent {count} signals in {} ms", span / MS);
        }
    }
}
