//! The shard's budget for output that waits for slow readers, `buffers.output_size`.
//!
//! What counts is the memory that only their queues keep alive, so a thousand readers who are stuck
//! in one message count as one. Over the budget everyone gets [`SMALL`] portions, and a message or
//! page that is larger than a write stays in the log until there is room. While one does, readers
//! that have stopped are dropped, and resume later from their positions.

use super::conn::{Busy, ConnId};
use super::intake::SMALL;
use super::ledger::Ledger;
use super::pages::Asker;
use super::subscribe::{Progress, SubKey};
use super::waitlist::Waitlist;
use super::{Cause, Gateway};
use crate::code;
use crate::store::Read;
use crate::time::Instant;

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// Output other than the cache's frames.
    pub ledger: Ledger,
    waiting: Waitlist<Waiter>,
    /// The last one that was let go. The next waits until the store has served it, or else all
    /// would have their messages read, only to find the room taken.
    last: Option<Waiter>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Waiter {
    Sub(SubKey),
    History(ConnId, Box<Read>),
}

impl Gateway {
    pub(super) fn backlog_bytes(&self) -> usize {
        self.backlog.ledger.bytes() + self.cache.dropped_bytes()
    }

    pub(super) fn is_output_tight(&self) -> bool {
        self.backlog_bytes() > self.config.buffers.output_size
    }

    /// The bytes of messages that a connection is given for one write.
    pub(super) fn portion(&self) -> usize {
        let usual = self.config.buffers.write_size;
        if self.is_output_tight() { usual.min(SMALL) } else { usual }
    }

    /// The largest message or page that need not wait for room.
    pub(super) fn largest_output(&self) -> usize {
        if self.is_output_tight() { self.config.buffers.write_size } else { usize::MAX }
    }

    pub(super) fn wait_for_room(&mut self, waiter: Waiter) {
        self.counters.deferred += 1;
        self.backlog.last.take_if(|last| match (&*last, &waiter) {
            // Its next page would otherwise be taken for the last, and wait for itself.
            (Waiter::History(last, _), Waiter::History(id, _)) => last == id,
            (last, waiter) => last == waiter,
        });
        self.backlog.waiting.push(waiter);
    }

    pub(super) fn can_move_backlog(&self) -> bool {
        let is_with_store = |waiter: &Waiter| match *waiter {
            Waiter::Sub(key) => self.progress_of(key) == Some(Progress::Fetching),
            Waiter::History(id, _) => self.wants_history(id),
        };
        !self.backlog.waiting.is_empty()
            && !self.is_output_tight()
            && !self.backlog.last.as_ref().is_some_and(is_with_store)
    }

    pub(super) fn move_backlog(&mut self) {
        if !self.can_move_backlog() {
            return;
        }
        self.backlog.last = self.backlog.waiting.pop().filter(|waiter| self.still_waits(waiter));
        match self.backlog.last.clone() {
            Some(Waiter::Sub(key)) => {
                self.subs[key as usize].progress = Progress::Resting;
                self.wake(key);
            }
            Some(Waiter::History(id, read)) => self.pages.ask(*read, Asker::History(id)),
            None => {}
        }
    }

    /// Drops readers that have stood still for a ninth of `timeouts.silence`, if anyone waits.
    pub(super) fn sweep_backlog(&mut self) {
        let mut waiting = std::mem::take(&mut self.backlog.waiting);
        waiting.retain(|waiter| self.still_waits(waiter));
        if !waiting.is_empty() {
            let (now, patience) = (self.now.mono, self.config.timeouts.silence / 9);
            self.drop_stalled(0, |since| now - since >= patience);
        }
        self.backlog.waiting = waiting;
    }

    /// Messages of up to a write never wait, so enough stalled readers could still take any amount.
    /// The ceiling allows for the cache letting go, at once, of all that readers are stuck in.
    pub(super) fn keep_under_ceiling(&mut self) {
        let (buffers, limits) = (&self.config.buffers, &self.config.limits);
        let ceiling = buffers.output_size.saturating_add(limits.frame_size).saturating_mul(2);
        if self.backlog_bytes() > ceiling.saturating_add(buffers.cache_size) {
            // One page may be above it, and its reader would be dropped at every attempt.
            self.drop_stalled(1, |_| true);
        }
    }

    /// Frees output until it is within the budget, beginning with what has stood still longest.
    /// So many of those who moved last are `spared`.
    fn drop_stalled(&mut self, spared: usize, may_go: impl Fn(Instant) -> bool) {
        let stalled = |id| Some((self.conns[id].output.stalled_since()?, id));
        let mut stalled: Vec<_> = self.conns.ids().into_iter().filter_map(stalled).collect();
        stalled.retain(|&(_, id)| !self.conns[id].output.copy_if_small());
        stalled.sort_unstable();
        stalled.truncate(stalled.len().saturating_sub(spared));
        for (_, id) in stalled.into_iter().take_while(|&(since, _)| may_go(since)) {
            if !self.is_output_tight() {
                return;
            }
            self.counters.shed += 1;
            self.destroy(id, Cause::Overload, Some(code::TRY_AGAIN));
        }
    }

    /// A key that was used again may pass too, and is then let go early.
    fn still_waits(&self, waiter: &Waiter) -> bool {
        match *waiter {
            Waiter::Sub(key) => self.progress_of(key) == Some(Progress::Deferred),
            Waiter::History(id, _) => self.wants_history(id),
        }
    }

    /// The read for a `history` of this connection that waits for room.
    pub(super) fn deferred_history(&self, id: ConnId) -> Option<&Read> {
        self.backlog.waiting.iter().find_map(|waiter| match waiter {
            Waiter::History(asker, read) if *asker == id => Some(&**read),
            _ => None,
        })
    }

    fn progress_of(&self, key: SubKey) -> Option<Progress> {
        self.subs.get(key as usize).map(|sub| sub.progress)
    }

    fn wants_history(&self, id: ConnId) -> bool {
        self.conns
            .get(id)
            .and_then(|conn| conn.session())
            .is_some_and(|it| it.busy == Busy::Reading)
    }
}
