//! Cursors, which live as long as their channel is remembered, and the receipts that they make.

use super::watchers::Topic;
use super::{Done, Engine, Tables, Transaction};
use crate::events::What;
use crate::id::SessionId;
use crate::name::Name;
use crate::position::Position;
use crate::store::receipt::{Finding, Inquiry};
use crate::store::{ChannelInfo, Cursor, CursorInfo, Notice, Reply};

/// Keeps cursors.
pub trait Cursors: Transaction {
    /// Where the cursor is, if it exists.
    fn cursor(&mut self, channel: &str, cursor: &Cursor) -> Done<Self, Option<Position>>;

    /// Creates or moves it. If the channel has never had a message, that counts as touching it.
    fn put_cursor(&mut self, channel: &str, cursor: &Cursor, to: Position) -> Done<Self>;

    /// Deletes it, if it exists.
    fn delete_cursor(&mut self, channel: &str, cursor: &Cursor) -> Done<Self>;

    /// How many cursors the user has.
    fn count_cursors(&mut self, user: &str) -> Done<Self, u64>;

    /// The channel's cursors, by user and then by name.
    fn cursors_in(&mut self, channel: &str) -> Done<Self, Vec<(Cursor, Position)>>;

    /// The channel, the name and the position of each of the user's cursors, in that order.
    fn cursors_of(&mut self, user: &str) -> Done<Self, Vec<(Name, Name, Position)>>;

    /// The first user's cursor after `passed` that the inquiry counts and whose offset is not below
    /// its message's.
    fn next_reaching(
        &mut self,
        inquiry: &Inquiry,
        passed: Option<&Cursor>,
    ) -> Done<Self, Option<(Cursor, Position)>>;
}

impl<T: Tables> Engine<'_, T> {
    /// Creates the cursor if it is new. Says whether it now exists, which its user's quota decides.
    pub(super) fn enrol(&mut self, channel: &str, cursor: &Cursor) -> Done<T, bool> {
        if self.tables.cursor(channel, cursor)?.is_none() {
            let count = self.tables.count_cursors(cursor.user.as_deref().unwrap_or_default())?;
            if count >= self.config.quotas.cursors as u64 {
                return Ok(false);
            }
            self.tables.put_cursor(channel, cursor, Position::START)?;
        }
        Ok(true)
    }

    /// Gives where the cursor then is.
    pub(super) fn ack(
        &mut self,
        session: SessionId,
        channel: &Name,
        cursor: &Cursor,
        to: Position,
    ) -> Done<T, Position> {
        let at = self.tables.cursor(channel, cursor)?.unwrap_or_default();
        // A higher id alone may be the client's mistake. After a reset it is `at` that is lost.
        let moves = to.is_further_than(at) || (!to.agrees_with(at) && self.is_lost(channel, at)?);
        // Beyond the head, only an id could later show that the position is from a lost log.
        if !moves || (to.id.is_none() && to.offset > self.tables.head(channel)?.offset) {
            return Ok(at);
        }
        self.tables.put_cursor(channel, cursor, to)?;
        let Some(user) = &cursor.user else { return Ok(to) };
        let notice = || Notice::Acked(channel.clone(), user.clone(), to.offset);
        self.tables.tell(Topic::Acks(channel), notice);
        // An ack for a log that was rolled back says nothing of the message now at its offset.
        if self.config.events.wants_receipts(channel) && !self.is_lost(channel, to)? {
            let after = if self.is_lost(channel, at)? { 0 } else { at.offset };
            let what = What::Receipt { channel, cursor: &cursor.name, after, position: to };
            self.emit(user, session, what)?;
        }
        Ok(to)
    }

    pub(super) fn set_cursor(
        &mut self,
        channel: &str,
        cursor: &Cursor,
        to: Position,
    ) -> Done<T, Reply> {
        match self.tables.head(channel)?.offset {
            head if to.offset > head => Ok(Reply::BeyondHead(head)),
            _ => self.tables.put_cursor(channel, cursor, to).map(|()| Reply::Cursor(to)),
        }
    }

    pub(super) fn describe(&mut self, channel: &str) -> Done<T, ChannelInfo> {
        self.trim(channel)?;
        let summary = self.tables.summary(channel)?;
        let mut cursors = self.tables.cursors_in(channel)?;
        for hook in self.config.webhooks.iter().filter(|hook| hook.follows(channel)) {
            let name = format!("{}{}", Cursor::WEBHOOK_PREFIX, hook.name);
            let cursor = Cursor { user: None, name: name.into() };
            cursors
                .push((cursor, self.tables.behind(&hook.name, channel)?.unwrap_or(summary.head)));
        }
        let cursors =
            cursors.into_iter().map(|(cursor, at)| CursorInfo { cursor, offset: at.offset });
        let (head, oldest) = (summary.head, summary.floor.offset + 1);
        Ok(ChannelInfo { head, oldest, cursors: cursors.collect() })
    }

    pub(super) fn inquire(&mut self, inquiry: &Inquiry) -> Done<T, Finding> {
        if self.is_lost(&inquiry.channel, inquiry.message)? {
            return Ok(Finding::NoSuchMessage);
        }
        let mut passed = None;
        while let Some((cursor, at)) = self.tables.next_reaching(inquiry, passed.as_ref())? {
            if !self.is_lost(&inquiry.channel, at)? {
                return Ok(Finding::Acknowledged(cursor));
            }
            passed = Some(cursor);
        }
        Ok(Finding::Unacknowledged)
    }
}
