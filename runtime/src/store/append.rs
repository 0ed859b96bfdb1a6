//! Appending: each entry's `seq` and marks are checked and its message written, all in one commit.

use moorline_core::dedup::Outcome;
use moorline_core::quota::Spending;
use moorline_core::refusal::Refusal;
use moorline_core::rights::Right;
use moorline_core::store::{Append, Group, Hold, Message, Record, Reply};

use super::log::LogKey;
use super::{Result, Store};

/// What stays the same from one entry of a batch to the next.
#[derive(Default)]
struct Batch<'a> {
    outcomes: Vec<Outcome>,
    is_full: bool,
    /// Whether the disk's room was counted beforehand.
    has_room: bool,
    /// That of the user whose group is in hand. The HTTP API has no quota.
    spending: Option<Spending>,
    last_channel: Option<(&'a str, LogKey)>,
}

impl Store {
    pub(super) fn append(&mut self, append: &Append) -> Result<Reply> {
        let outcomes = Vec::with_capacity(append.count());
        let mut batch = Batch { outcomes, is_full: self.is_over_budget()?, ..Batch::default() };
        let mut verdicts = Vec::new();
        for group in append.groups() {
            let ousted = group.hold.map(|hold| self.admit_publisher(hold)).transpose()?.flatten();
            verdicts.push(ousted);
            match group.hold {
                _ if ousted.is_some() => {}
                Some(hold) => self.append_numbered(hold, group, &mut batch)?,
                None => {
                    for entry in group.entries() {
                        let outcome = self.store_message(entry.message, &mut batch)?;
                        batch.outcomes.push(outcome);
                    }
                }
            }
        }
        Ok(Reply::Appended(verdicts, batch.outcomes))
    }

    /// Counts a webhook's response against the disk's room, if all of it fits.
    pub(super) fn reserve_response(&mut self, append: &Append) -> bool {
        let entries = append.groups().flat_map(Group::entries);
        entries.flat_map(|entry| entry.message).all(|message| self.room.take(message.body.len()))
    }

    /// Appends a response that has been given room. The storage budget does not apply.
    pub(super) fn append_response(&mut self, append: &Append) -> Result<Vec<Outcome>> {
        let mut batch = Batch { has_room: true, ..Batch::default() };
        let entries = append.groups().flat_map(Group::entries);
        entries.map(|entry| self.store_message(entry.message, &mut batch)).collect()
    }

    fn append_numbered<'a>(
        &mut self,
        hold: Hold,
        group: Group<'a>,
        batch: &mut Batch<'a>,
    ) -> Result<()> {
        let (mut window, user) = self.take_window(hold.session);
        let spent = *batch.spending.insert(self.spending(&user)?);
        let (first, mut refused) = (window.last(), false);
        for entry in group.entries() {
            if let Some(known) = window.recall(entry.seq) {
                batch.outcomes.push(known);
                continue;
            }
            let message = match entry.message {
                Ok(Message { channel, needs_membership: true, .. })
                    if self.admitted(&user, Right::Publish, channel)?.is_none() =>
                {
                    Err(Refusal::Forbidden)
                }
                message => message,
            };
            let outcome = self.store_message(message, batch)?;
            if let Outcome::Refused(refusal) = outcome {
                window.refuse(refusal, self.config.limits.refusals);
                refused = true;
            } else {
                window.advance(entry.seq);
            }
            batch.outcomes.push(outcome);
        }
        if let Some(spending) = batch.spending.take().filter(|&spending| spending != spent) {
            self.put_spending(user, spending);
        }
        let advanced = window.last() > first;
        self.put_window(hold.session, window, advanced, refused)
    }

    fn store_message<'a>(
        &mut self,
        message: Result<Message<'a>, Refusal>,
        batch: &mut Batch<'a>,
    ) -> Result<Outcome> {
        let Message { channel, body, marks, charge, .. } = match message {
            Ok(message) => message,
            Err(refusal) => return Ok(Outcome::Refused(refusal)),
        };
        for (index, mark) in marks.iter().enumerate() {
            if let Some(outcome) = self.recall_mark(mark)? {
                // A new key on repeated content must find the same message after that window.
                if let Outcome::Duplicate(position) = outcome {
                    self.leave_marks(&marks[..index], position);
                }
                return Ok(outcome);
            }
        }
        if batch.is_full || !(batch.has_room || self.room.take(body.len())) {
            return Ok(Outcome::Refused(Refusal::StorageFull));
        }
        if let Some(spending) = &mut batch.spending
            && !spending.charge(charge, self.time.steady, &self.config.quotas)
        {
            return Ok(Outcome::Refused(Refusal::OverQuota));
        }
        let key = match batch.last_channel {
            Some((last, key)) if last == channel => key,
            _ => batch.last_channel.insert((channel, self.log(channel)?)).1,
        };
        let (time, stamp) = (self.time.wall, self.time.steady);
        let position =
            self.logs.append(key, &Record { id: self.ids.next(time), time, stamp, body });
        self.leave_marks(marks, position);
        Ok(Outcome::Stored(position))
    }
}
