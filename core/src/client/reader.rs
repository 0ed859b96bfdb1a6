//! What one subscription holds for its reader: a bounded queue, and where in the channel it stands.

use std::collections::VecDeque;

use super::{Bound, Delivery, Error, Message};
use crate::position::{Gap, GapReason, Position};
use crate::time::Instant;

#[derive(Debug, Default)]
pub(super) struct Reader {
    /// Each delivery with the size of the frame that brought it.
    queue: VecDeque<(Delivery, usize)>,
    bytes: usize,
    /// The last position that the reader took.
    taken: Position,
    /// What `taken` was before, if the last delivery moved it.
    before: Option<Position>,
    /// What the reader last asked to have again.
    failed: Option<Position>,
    /// While it waits for that, nothing else is given out. The wait ends here.
    held_until: Option<Instant>,
    /// Resets in the queue. Until they are taken, the reader is in a log that no longer exists.
    resets: usize,
    /// Whether the queue has the place at which the reader is told of its room.
    has_presence: bool,
    /// The reader was told that there is something to take, and has not yet found the end of it.
    told: bool,
}

impl Reader {
    pub(super) fn taken(&self) -> Position {
        self.taken
    }

    pub(super) fn is_before_reset(&self) -> bool {
        self.resets > 0
    }

    pub(super) fn has_room(&self, bytes: usize, bound: Bound) -> bool {
        bound.admits(self.queue.len() + 1, self.bytes + bytes)
    }

    pub(super) fn is_half_empty(&self, bound: Bound) -> bool {
        self.queue.len() <= bound.messages / 2 && self.bytes <= bound.bytes / 2
    }

    pub(super) fn push(&mut self, delivery: Delivery, bytes: usize) {
        self.resets += usize::from(is_reset(&delivery));
        self.bytes += bytes;
        self.queue.push_back((delivery, bytes));
    }

    /// Keeps a place for news of the room, which is filled in when it is taken.
    pub(super) fn push_presence(&mut self) {
        if !std::mem::replace(&mut self.has_presence, true) {
            self.push(Delivery::Presence(Box::default()), 0);
        }
    }

    /// Puts `message` first if it is the one that the reader is waiting to have again.
    pub(super) fn offer_again(&mut self, message: Message) {
        if self.held_until.is_some() && self.failed == Some(message.position()) {
            self.held_until = None;
            self.queue.push_front((Delivery::Message(message), 0));
        }
    }

    /// Says, once for each run of deliveries, that there is something to take.
    pub(super) fn poll_readable(&mut self) -> bool {
        let is_news = !self.told && self.held_until.is_none() && !self.queue.is_empty();
        self.told |= is_news;
        is_news
    }

    pub(super) fn pop(&mut self) -> Option<Delivery> {
        let next = if self.held_until.is_some() { None } else { self.queue.pop_front() };
        self.told = next.is_some();
        let (mut delivery, bytes) = next?;
        self.bytes -= bytes;
        self.resets -= usize::from(is_reset(&delivery));
        let before = self.taken;
        match &mut delivery {
            Delivery::Message(message) => {
                self.taken = message.position();
                message.redelivered = self.failed == Some(self.taken);
            }
            Delivery::Started { position, .. } | Delivery::Gap(Gap { position, .. }) => {
                self.taken = *position;
            }
            // It may turn out to have no news, so it must not stand in the way of a retry.
            Delivery::Presence(_) => {
                self.has_presence = false;
                return Some(delivery);
            }
            Delivery::Signal(_) | Delivery::Ended(_) => {}
        }
        self.before = matches!(delivery, Delivery::Message(_) | Delivery::Gap(_)).then_some(before);
        Some(delivery)
    }

    /// Steps back over the last delivery and waits for it, if it was a message or a gap.
    pub(super) fn hold(&mut self, until: Instant) -> bool {
        let Some(before) = self.before.take() else { return false };
        (self.failed, self.taken) = (Some(self.taken), before);
        (self.held_until, self.told) = (Some(until), false);
        true
    }

    /// If the wait is over, drops the queue and gives the position to read again from.
    pub(super) fn poll_rewind(&mut self, now: Instant) -> Option<Position> {
        self.held_until.take_if(|until| *until <= now)?;
        self.clear();
        Some(self.taken)
    }

    /// Ends the queue. What follows a failed delivery is dropped, since it would leave a hole.
    pub(super) fn end(&mut self, error: Error) {
        if self.held_until.take().is_some() {
            self.clear();
        }
        self.push(Delivery::Ended(error), 0);
    }

    /// Drops all but the end of a queue that has ended.
    pub(super) fn skip_to_end(&mut self) {
        let end = self.queue.pop_back();
        self.clear();
        self.queue.extend(end);
    }

    fn clear(&mut self) {
        (self.queue, self.bytes, self.resets) = (VecDeque::new(), 0, 0);
        self.has_presence = false;
    }

    pub(super) fn shrink(&mut self) {
        self.queue.shrink_to_fit();
    }
}

fn is_reset(delivery: &Delivery) -> bool {
    matches!(delivery, Delivery::Gap(Gap { reason: GapReason::Reset, .. }))
}
