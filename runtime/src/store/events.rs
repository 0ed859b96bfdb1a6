//! Writing to `$events`, and answering for one message's receipt.

use moorline_core::events::{self, Ending, Event, What};
use moorline_core::id::SessionId;
use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::receipt::{Finding, Inquiry};
use moorline_core::store::{Cursor, Notice, Record};

use super::{Result, ShardId, Store, db};

impl Store {
    /// Appends the event, if its kind is wanted. A full store does not stop it: its cause
    /// must go on when the store is full, and cannot be committed without it.
    pub(super) fn emit(&mut self, user: &str, session: SessionId, what: What<'_>) -> Result<()> {
        let event = Event { what, user, session };
        if self.config.events.wants(event.kind()) {
            let (key, body) = (self.log(events::CHANNEL)?, &event.body());
            // It leaves that much less for publishes.
            self.room.take(body.len());
            let (time, stamp) = (self.time.wall, self.time.steady);
            self.logs.append(key, &Record { id: self.ids.next(time), time, stamp, body });
            self.announce()?;
        }
        Ok(())
    }

    /// Every way in which a session ends comes through here, once.
    pub(super) fn note_end(&mut self, user: &str, id: SessionId, reason: Ending) -> Result<()> {
        self.remove_seats(id)?;
        self.emit(user, id, What::Ended { reason })
    }

    /// An ack of `session` has moved `cursor`.
    pub(super) fn note_ack(
        &mut self,
        session: SessionId,
        channel: &str,
        cursor: &Cursor,
        from: Position,
        to: Position,
    ) -> Result<()> {
        let Some(user) = &cursor.user else { return Ok(()) };
        self.watchers
            .tell_of_ack(channel, || Notice::Acked(channel.into(), user.clone(), to.offset));
        // An ack for a log that was rolled back says nothing of the message now at its offset.
        if !self.config.events.wants_receipts(channel) || self.is_lost(channel, to)? {
            return Ok(());
        }
        let after = if self.is_lost(channel, from)? { 0 } else { from.offset };
        self.emit(
            user,
            session,
            What::Receipt { channel, cursor: &cursor.name, after, position: to },
        )
    }

    pub(super) fn inquire(&mut self, shard: ShardId, inquiry: &Inquiry) -> Result<Finding> {
        let Inquiry { channel, message, user, cursor, watch } = inquiry;
        if *watch {
            self.watchers.watch_acks(shard, channel);
        }
        if self.is_lost(channel, *message)? {
            return Ok(Finding::NoSuchMessage);
        }
        // One user is asked for as a range, as in `roster`.
        let whose = if user.is_some() { "user <= ?2" } else { "?2 IS NULL" };
        let sql = format!(
            "SELECT at, at_id, user, name FROM cursors
             WHERE channel = ?1 AND {whose} AND (user, name) > (?3, ?4) AND user != ''
               AND name = coalesce(?5, name) AND at >= ?6
             ORDER BY user, name LIMIT 1"
        );
        let mut passed = (user.clone().unwrap_or_default(), Name::default());
        loop {
            let asked = (channel, user, &passed.0, &passed.1, cursor, message.offset as i64);
            let read =
                |row: &rusqlite::Row<'_>| Ok((db::position(row, 0)?, row.get(2)?, row.get(3)?));
            let Some((at, user, name)) = self.db.one(&sql, asked, read)? else {
                return Ok(Finding::Unacknowledged);
            };
            if !self.is_lost(channel, at)? {
                return Ok(Finding::Acknowledged(Cursor { user: Some(user), name }));
            }
            passed = (user, name);
        }
    }
}
