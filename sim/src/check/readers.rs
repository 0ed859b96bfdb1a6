//! What readers see: an unbroken chain of messages, honest gaps, and cursors that keep their place.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checker, Frame, Place, require};
use crate::Lookup;
use crate::plan::Channel;
use crate::tally::Situation;
use crate::{MS, Time};

/// One reader of one channel: a handler, a subscription on the wire, or the backend.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Follower {
    pub channel: Channel,
    /// The last message that it saw.
    pub at: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Expired,
    Reset,
}

#[derive(Debug, Default)]
pub(super) struct Readers {
    /// For each message's id, the id that readers saw before it.
    follows: Lookup<u64, u64>,
    gaps: Vec<Skipped>,
    cursors: BTreeMap<(usize, Channel), Cursor>,
    /// The logs as the backend read them at the end.
    finals: Lookup<Channel, Final>,
}

#[derive(Debug)]
struct Skipped {
    from: Follower,
    to: Place,
    reason: Reason,
    /// Whether an erasure had been asked for that covers its end.
    is_erased: bool,
    peer: Option<usize>,
    time: Time,
}

#[derive(Debug, Default)]
struct Cursor {
    /// The ids of the messages that the client has acknowledged.
    asked: BTreeSet<u64>,
    /// The highest offset that the gateway has confirmed.
    confirmed: u64,
}

#[derive(Debug, Default)]
struct Final {
    /// Retention had removed everything up to here.
    floor: u64,
    ids: BTreeMap<u64, u64>,
}

impl Checker {
    pub(crate) fn advance(&mut self, reader: &mut Follower, next: Place) {
        let (message, last) = (self.message_with(next.id), std::mem::replace(&mut reader.at, next));
        require!(self, NoDuplicate, message, next.offset > last.offset, "{next} came after {last}");
        require!(
            self,
            NoSilentGap,
            message,
            next.offset <= last.offset + 1,
            "{next} came after {last}, with no gap"
        );
        require!(self, Order, message, next.id > last.id, "the id fell from {last} to {next}");
        let usual = *self.readers.follows.entry(next.id).or_insert(last.id);
        require!(
            self,
            NoSilentGap,
            message,
            usual == last.id,
            "{next} followed {last} here, and id {usual} elsewhere"
        );
    }

    pub(crate) fn skip(&mut self, reader: &mut Follower, reason: Reason, to: Place) {
        let from = std::mem::replace(reader, Follower { at: to, ..*reader });
        let is_erased = self.may_be_erased(from.channel, to.offset.max(1));
        let is_hidden = self.may_be_hidden(from.channel, to.offset.max(1));
        let is_withheld = is_erased || is_hidden;
        let is_possible = match reason {
            Reason::Expired => {
                (from.channel.expires() || is_withheld) && to.offset > from.at.offset
            }
            Reason::Reset => !self.rollbacks.is_empty() && to != from.at,
        };
        require!(
            self,
            NoSilentGap,
            None,
            is_possible,
            "a false gap in {}: {reason:?} from {} to {to}",
            from.channel,
            from.at
        );
        if reason == Reason::Expired {
            self.tally.add(Situation::ErasedGap, is_erased.into());
            self.tally.add(Situation::HiddenFromMember, (is_hidden && !is_erased).into());
        }
        // Before a reset, the erasure may have been one of the lost log.
        if !is_withheld || (reason == Reason::Reset && !is_hidden) {
            let (peer, time) = (self.peer, self.now);
            self.readers.gaps.push(Skipped { from, to, reason, is_erased, peer, time });
        }
    }

    /// Judges a page of `history` or of the HTTP API, which goes on from `reader` if there is one.
    pub(crate) fn page(
        &mut self,
        channel: Channel,
        page: &Frame<'_>,
        mut reader: Option<Follower>,
    ) -> Option<Follower> {
        if let Some((reader, gap)) = reader.as_mut().zip(page.gap.as_ref()) {
            self.gap_frame(reader, gap);
        }
        for frame in &page.messages {
            self.saw(channel, frame);
            match &mut reader {
                Some(reader) => self.advance(reader, frame.place()),
                None => reader = Some(Follower { channel, at: frame.place() }),
            }
        }
        reader
    }

    pub(super) fn gap_frame(&mut self, reader: &mut Follower, gap: &Frame<'_>) -> Reason {
        let reason = if gap.reason == "reset" { Reason::Reset } else { Reason::Expired };
        self.skip(reader, reason, gap.position);
        reason
    }

    pub(crate) fn ack_asked(&mut self, client: usize, channel: Channel, id: u64) {
        self.readers.cursors.entry((client, channel)).or_default().asked.insert(id);
    }

    pub(crate) fn ack_confirmed(&mut self, client: usize, channel: Channel, offset: u64) {
        let cursor = self.readers.cursors.entry((client, channel)).or_default();
        cursor.confirmed = cursor.confirmed.max(offset);
    }

    /// The least that a subscription from this cursor, if asked for now, must start after.
    pub(crate) fn cursor_floor(&self, client: usize, channel: Channel) -> u64 {
        self.readers.cursors.get(&(client, channel)).map_or(0, |cursor| cursor.confirmed)
    }

    pub(crate) fn cursor_started(
        &mut self,
        client: usize,
        channel: Channel,
        least: u64,
        at: Place,
    ) {
        self.cursor_used(client, channel);
        let cursor = self.readers.cursors.get(&(client, channel));
        let was_asked =
            at.offset == 0 || cursor.is_some_and(|cursor| cursor.asked.contains(&at.id));
        require!(
            self,
            NoSilentGap,
            self.message_with(at.id),
            was_asked,
            "the cursor in {channel} is at {at}, which was never acknowledged"
        );
        let kept = at.offset >= least || !self.rollbacks.is_empty();
        require!(
            self,
            NoLoss,
            None,
            kept,
            "the cursor in {channel} was confirmed at {least}, and is at {at}"
        );
    }

    /// A subscription that was to start no earlier than offset `least` has started after `offset`.
    pub(crate) fn live_started(&mut self, channel: Channel, asked: Time, least: u64, offset: u64) {
        let holds = offset >= least || self.rolled_back_since(asked);
        require!(
            self,
            Order,
            None,
            holds,
            "a subscription to {channel} starts after {offset}, not {least} or later"
        );
    }

    /// A page of the backend's last reading of a log, which [`page`](Self::page) has judged.
    pub(crate) fn final_page(&mut self, channel: Channel, page: &Frame<'_>) {
        let log = self.readers.finals.entry(channel).or_default();
        log.floor = page.gap.as_ref().map_or(log.floor, |gap| gap.position.offset);
        log.ids.extend(page.messages.iter().map(|frame| (frame.offset, frame.id)));
    }

    /// Whether the message is in the final log, or has expired or been erased.
    pub(super) fn survives(&self, channel: Channel, place: Place) -> bool {
        self.readers.finals.get(&channel).is_some_and(|log| match log.ids.get(&place.offset) {
            Some(&id) => id == place.id,
            None => place.offset <= log.floor,
        })
    }

    /// No gap may have passed over a message that the reader could have had.
    pub(crate) fn audit_gaps(&mut self) {
        for gap in std::mem::take(&mut self.readers.gaps) {
            let Skipped { from, to, reason, is_erased, peer, time } = gap;
            let Some(log) = self.readers.finals.get(&from.channel) else { continue };
            let message = self.message_with(to.id);
            let was_lost = match (from.channel, reason) {
                (Channel::Capped, Reason::Expired) => {
                    let head = log.ids.last_key_value().map_or(log.floor, |(&offset, _)| offset);
                    to.offset + Channel::CAP <= head || !self.rollbacks.is_empty()
                }
                // A restart takes a step of the clock for time that has passed.
                (Channel::Brief, Reason::Expired) => {
                    let is_old = |message| self.begun(message) + (Channel::BRIEF - 1) * MS <= time;
                    message.is_none_or(is_old) || self.was_skewed()
                }
                // A reset may end at what was erased, which only another rollback can bring back.
                _ if is_erased && (to.offset <= log.floor || self.rollbacks.len() > 1) => true,
                // After a reset it goes on with the oldest message that is newer than the reader's.
                (channel, _) => {
                    to.id <= from.at.id || channel.expires() || !self.survives(channel, to)
                }
            };
            self.peer = peer;
            require!(
                self,
                NoSilentGap,
                message,
                was_lost,
                "a gap ({reason:?}) from {} passed over {to}",
                from.at
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Promise;
    use super::*;
    use crate::plan::Setup;

    #[test]
    fn an_erasure_excuses_a_reset_only_if_the_message_is_gone() {
        let (channel, to) = (Channel::Room(0), Place { offset: 1, id: 20 });
        let broken = |log: Final| {
            let mut check = Checker::new(None, &Setup::default());
            check.erasure_asked(channel, 5);
            check.rolled_back(0);
            let mut reader = Follower { channel, at: Place { offset: 9, id: 10 } };
            check.skip(&mut reader, Reason::Reset, to);
            check.readers.finals.insert(channel, log);
            check.audit_gaps();
            check.violation.map(|violation| violation.promise)
        };
        assert_eq!(broken(Final { floor: 1, ids: [].into() }), None);
        assert_eq!(broken(Final { floor: 0, ids: [(1, 20)].into() }), Some(Promise::NoSilentGap));
    }
}
