//! What was erased is neither read again nor left in the store, and nothing else goes with it.

use std::collections::BTreeSet;

use super::{Checker, Frame, require};
use crate::Time;
use crate::plan::Channel;
use crate::tally::Situation;

#[derive(Clone, Copy, Debug)]
pub(super) struct Erasure {
    channel: Channel,
    through: u64,
    asked: Time,
    confirmed: Time,
}

impl Checker {
    /// Gives the erasure's number.
    pub(crate) fn erasure_asked(&mut self, channel: Channel, through: u64) -> usize {
        self.note(None, || format!("{channel} is erased through {through}"));
        self.erasures.push(Erasure { channel, through, asked: self.now, confirmed: Time::MAX });
        self.erasures.len() - 1
    }

    /// The erasure has been answered. `database` is the store's whole file, unless other channels may
    /// hold copies of messages.
    pub(crate) fn erasure_confirmed(&mut self, index: usize, database: Option<&[u8]>) {
        self.erasures[index].confirmed = self.now;
        let Erasure { channel, through, .. } = self.erasures[index];
        let Some(database) = database.filter(|_| self.rollbacks.is_empty()) else { return };
        let text = String::from_utf8_lossy(database);
        let headers = text.split(r#""m":""#).filter_map(|rest| rest.split_once('"'));
        let found: BTreeSet<usize> = headers.filter_map(|it| it.0.parse().ok()).collect();
        let left = self.surely_stored().find(|&(message, of, offset)| {
            of == channel && offset <= through && found.contains(&message)
        });
        let left = left.map(|(message, ..)| message);
        require!(
            self,
            Erasure,
            left,
            left.is_none(),
            "it is erased, and still in the store's file"
        );
        self.tally.note(Situation::Wiped);
    }

    /// The store has no such offset, though a message was seen there.
    pub(crate) fn erasure_refused(&mut self, index: usize) {
        let erasure = self.erasures[index];
        let is_excused = self.rolled_back_since(erasure.asked);
        require!(self, NoLoss, None, is_excused, "{erasure:?} is beyond the head");
    }

    pub(super) fn may_be_erased(&self, channel: Channel, offset: u64) -> bool {
        self.erasures.iter().any(|it| it.channel == channel && offset <= it.through)
    }

    /// Whether any of the channel's messages may be gone before the end of the run.
    pub(super) fn may_shrink(&self, channel: Channel) -> bool {
        channel.expires() || self.may_be_erased(channel, 1)
    }

    /// The message was read by a shard that had heard from the store at `horizon` or later.
    pub(crate) fn check_not_erased(&mut self, channel: Channel, frame: &Frame<'_>, horizon: Time) {
        let covers = |it: &&Erasure| it.channel == channel && frame.offset <= it.through;
        let mut done = self.erasures.iter().filter(covers).filter(|it| it.confirmed < horizon);
        let is_erased = done.any(|it| !self.may_be_undone(it.asked, it.confirmed));
        require!(self, Erasure, frame.message(), !is_erased, "it was read after it was erased");
    }
}
