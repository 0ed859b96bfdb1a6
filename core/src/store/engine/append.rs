//! Publishing: each entry's `seq`, marks and quota are checked and its message written. And signals.

use std::time::Duration;

use bytes::Bytes;

use super::watchers::Topic;
use super::{Done, Engine, Tables, Transaction};
use crate::dedup::{Fingerprint, Mark, Outcome, SeqWindow};
use crate::id::{Generation, SessionId};
use crate::name::Name;
use crate::position::Position;
use crate::quota::Spending;
use crate::rate::Allowance;
use crate::refusal::Refusal;
use crate::rights::Right;
use crate::store::{Append, Group, Hold, Message, Notice, Ousted, Reply, Signaller};
use crate::time::Instant;

/// What a publish needs of its session.
#[derive(Clone, Debug)]
pub struct Publisher {
    /// Whose session it is.
    pub user: Name,
    /// The latest claim.
    pub generation: Generation,
    /// How far it has published.
    pub window: SeqWindow,
    /// Whether its previous resume token may still be good.
    pub is_unconfirmed: bool,
}

/// What has changed in a [`Publisher`]'s window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// Nothing.
    None,
    /// Its highest `seq`.
    Advanced,
    /// That, and its refusals.
    Refused,
}

/// What the first message with a mark left.
#[derive(Clone, Copy, Debug)]
pub struct Left {
    /// That of its `data`.
    pub fingerprint: Fingerprint,
    /// Where it is.
    pub position: Position,
    /// When the mark ends.
    pub expires: u64,
}

/// Keeps what publishes and signals are checked against.
pub trait Ledger: Transaction {
    /// Lends out a session's publisher, unless the session has been revoked or is over.
    fn take_publisher(&mut self, session: SessionId) -> Done<Self, Result<Publisher, Ousted>>;

    /// Takes it back.
    fn put_publisher(&mut self, session: SessionId, it: Publisher, how: Progress) -> Done<Self>;

    /// What was left under this [`Mark::id`], even if it has ended.
    fn mark(&mut self, id: [u8; 16]) -> Done<Self, Option<Left>>;

    /// Replaces that.
    fn put_mark(&mut self, id: [u8; 16], left: Left);

    /// What the user has published.
    fn spending(&mut self, user: &Name) -> Done<Self, Spending>;

    /// Replaces that.
    fn put_spending(&mut self, user: &Name, spending: Spending) -> Done<Self>;

    /// What the user may still signal.
    fn allowance(&mut self, user: &Name) -> Done<Self, Allowance>;

    /// Replaces that.
    fn put_allowance(&mut self, user: &Name, allowance: Allowance) -> Done<Self>;

    /// Whether the store is as large as `limits.storage_size` lets it be.
    fn is_over_budget(&mut self) -> Done<Self, bool>;

    /// Says whether a message with a body of this length fits, and if so counts it.
    fn take_room(&mut self, body: usize) -> bool;
}

/// What stays the same from one entry of a batch to the next.
#[derive(Default)]
struct Batch {
    outcomes: Vec<Outcome>,
    is_full: bool,
    /// Whether the room was counted beforehand.
    has_room: bool,
    /// That of the user whose group is in hand. The HTTP API has no quota.
    spending: Option<Spending>,
}

impl<T: Tables> Engine<'_, T> {
    pub(super) fn append(&mut self, append: &Append) -> Done<T, Reply> {
        let (outcomes, is_full) =
            (Vec::with_capacity(append.count()), self.tables.is_over_budget()?);
        let (mut batch, mut verdicts) =
            (Batch { outcomes, is_full, ..Batch::default() }, Vec::new());
        for group in append.groups() {
            verdicts.push(match group.hold {
                Some(hold) => self.append_numbered(hold, group, &mut batch)?,
                None => self.append_unnumbered(group, &mut batch).map(|()| None)?,
            });
        }
        Ok(Reply::Appended(verdicts, batch.outcomes))
    }

    /// Counts a webhook's response against the store's room, if all of it fits.
    pub(super) fn reserve_response(&mut self, append: &Append) -> bool {
        let entries = append.groups().flat_map(Group::entries);
        entries.flat_map(|entry| entry.message).all(|it| self.tables.take_room(it.body.len()))
    }

    /// Appends a response that has been given room. The storage budget does not apply.
    pub(super) fn append_response(&mut self, append: &Append) -> Done<T, Vec<Outcome>> {
        let mut batch = Batch { has_room: true, ..Batch::default() };
        append.groups().try_for_each(|group| self.append_unnumbered(group, &mut batch))?;
        Ok(batch.outcomes)
    }

    fn append_unnumbered(&mut self, group: Group<'_>, batch: &mut Batch) -> Done<T> {
        for entry in group.entries() {
            let outcome = self.store_message(entry.message, batch)?;
            batch.outcomes.push(outcome);
        }
        Ok(())
    }

    /// Gives why the group was left out, if it was.
    fn append_numbered(
        &mut self,
        hold: Hold,
        group: Group<'_>,
        batch: &mut Batch,
    ) -> Done<T, Option<Ousted>> {
        let mut publisher = match self.tables.take_publisher(hold.session)? {
            Ok(publisher) if publisher.generation == hold.generation => publisher,
            Ok(other) => {
                self.tables.put_publisher(hold.session, other, Progress::None)?;
                return Ok(Some(Ousted::Fenced));
            }
            Err(why) => return Ok(Some(why)),
        };
        if std::mem::take(&mut publisher.is_unconfirmed) {
            self.tables.confirm(hold.session)?;
        }
        let (Publisher { user, window, .. }, mut progress) = (&mut publisher, Progress::None);
        let spent = *batch.spending.insert(self.tables.spending(user)?);
        for entry in group.entries() {
            if let Some(known) = window.recall(entry.seq) {
                batch.outcomes.push(known);
                continue;
            }
            let message = match entry.message {
                Ok(Message { channel, needs_membership: true, .. })
                    if self.admitted(user, Right::Publish, channel)?.is_none() =>
                {
                    Err(Refusal::Forbidden)
                }
                message => message,
            };
            let outcome = self.store_message(message, batch)?;
            if let Outcome::Refused(refusal) = outcome {
                window.refuse(refusal, self.config.limits.refusals);
                progress = Progress::Refused;
            } else {
                window.advance(entry.seq);
                progress = progress.max(Progress::Advanced);
            }
            batch.outcomes.push(outcome);
        }
        if let Some(spending) = batch.spending.take().filter(|&spending| spending != spent) {
            self.tables.put_spending(user, spending)?;
        }
        self.tables.put_publisher(hold.session, publisher, progress).map(|()| None)
    }

    fn store_message(
        &mut self,
        message: Result<Message<'_>, Refusal>,
        batch: &mut Batch,
    ) -> Done<T, Outcome> {
        let Message { channel, body, marks, charge, .. } = match message {
            Ok(message) => message,
            Err(refusal) => return Ok(Outcome::Refused(refusal)),
        };
        for (index, mark) in marks.iter().enumerate() {
            let left = self.tables.mark(mark.id)?.filter(|left| left.expires > self.time.steady);
            if let Some(outcome) = left.map(|left| mark.repeats(&left.fingerprint, left.position)) {
                // A new key on repeated content must find the same message after that window.
                if let Outcome::Duplicate(position) = outcome {
                    self.leave_marks(&marks[..index], position);
                }
                return Ok(outcome);
            }
        }
        if batch.is_full {
            return Ok(Outcome::Refused(Refusal::StorageFull));
        }
        // On a copy, so that a refused message counts against neither the quota nor the room.
        let mut spending = batch.spending;
        if let Some(spending) = &mut spending
            && !spending.charge(charge, self.time.steady, &self.config.quotas)
        {
            return Ok(Outcome::Refused(Refusal::OverQuota));
        }
        if !(batch.has_room || self.tables.take_room(body.len())) {
            return Ok(Outcome::Refused(Refusal::StorageFull));
        }
        batch.spending = spending;
        let position = self.tables.push(channel, body)?;
        self.leave_marks(marks, position);
        Ok(Outcome::Stored(position))
    }

    fn leave_marks(&mut self, marks: &[Mark], position: Position) {
        for &Mark { id, fingerprint, window } in marks {
            self.tables.put_mark(id, Left { fingerprint, position, expires: self.after(window) });
        }
    }

    /// Signals pass through the store, so that a user's allowance holds over all shards.
    pub(super) fn signal(
        &mut self,
        from: Option<&Signaller>,
        channel: &Name,
        body: &Bytes,
    ) -> Done<T, Reply> {
        if let Some(Signaller { user, needs_membership, .. }) = from {
            if *needs_membership && self.admitted(user, Right::Signal, channel)?.is_none() {
                return Ok(Reply::NotMember);
            }
            let mut allowance = self.tables.allowance(user)?;
            if !allowance.take(instant(self.time.steady), self.config.quotas.signals) {
                return Ok(Reply::TooOften);
            }
            self.tables.put_allowance(user, allowance)?;
        }
        let edition = self.tables.edition()?;
        let notice = || Notice::Signal(channel.clone(), body.clone(), edition);
        self.tables.tell(Topic::Channel(channel), notice);
        Ok(Reply::Done)
    }
}

/// A reading of the steady clock, as an [`Allowance`] takes it.
pub fn instant(steady: u64) -> Instant {
    Instant::ORIGIN + Duration::from_millis(steady)
}
