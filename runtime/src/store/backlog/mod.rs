//! Webhooks' cursors. Only one that is behind has a row, so `backlog` lists what is left to deliver.

mod fetch;
mod roster;

use std::time::Duration;

use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::backlog::{Ask, Lag, Setback, Step, Told};
use moorline_core::store::{Append, Cursor, CursorInfo, Notice, Reply};

use super::{Result, ShardId, Store, db};

#[derive(Debug, Default)]
pub(super) struct Backlogs {
    /// Who has fetched for which webhook, and so is told when it falls behind.
    readers: Vec<(Name, ShardId)>,
}

impl Store {
    pub(super) fn serve_backlog(&mut self, shard: ShardId, hook: &Name, ask: Ask) -> Result<Reply> {
        Ok(Reply::Backlog(match ask {
            Ask::Fetch(fetch) => {
                if !self.backlogs.readers.contains(&(hook.clone(), shard)) {
                    self.backlogs.readers.push((hook.clone(), shard));
                }
                Told::Fetched(self.fetch_backlog(hook, fetch)?)
            }
            Ask::Advance(steps, append) => self.advance(hook, &steps, &append)?,
            Ask::SetBack(steps, setback, rest) => {
                self.set_back(hook, &steps, setback, rest)?;
                return Ok(Reply::Done);
            }
            Ask::Lag => Told::Lag(self.lag(hook)?),
        }))
    }

    /// Puts the messages that are about to be announced into the backlogs that they belong to.
    pub(super) fn fall_behind(&mut self) -> Result<()> {
        for hook in self.config.webhooks.iter() {
            let (mut messages, mut channels) = (0, 0);
            for (channel, before, head) in self.logs.news().filter(|it| hook.follows(it.0)) {
                let sql = "INSERT OR IGNORE INTO backlog (webhook, channel, at, at_id)
                           VALUES (?, ?, ?, ?)";
                let (offset, id) = db::columns(before);
                channels += self.db.run(sql, (&*hook.name, channel, offset, id))? as i64;
                messages += (head.offset - before.offset) as i64;
            }
            self.count_backlog(&hook.name, messages, channels)?;
            // A cursor that was behind already is fetched again when it moves.
            for (_, shard) in self.backlogs.readers.iter().filter(|it| it.0 == hook.name) {
                if channels > 0 {
                    self.watchers.tell_shard(*shard, Notice::Backlog);
                }
            }
        }
        Ok(())
    }

    /// The offset after which the channel's messages must stay, because a webhook is still there.
    pub(super) fn undelivered_after(&self, channel: &str) -> Result<u64> {
        let mut least = u64::MAX;
        for hook in self.config.webhooks.iter().filter(|hook| hook.follows(channel)) {
            least = self.behind_at(&hook.name, channel)?.map_or(least, |at| at.offset.min(least));
        }
        Ok(least)
    }

    /// The cursors of the webhooks that follow a channel with this `head`.
    pub(super) fn webhook_cursors(&self, channel: &str, head: Position) -> Result<Vec<CursorInfo>> {
        let hooks = self.config.webhooks.iter().filter(|hook| hook.follows(channel));
        hooks
            .map(|hook| {
                let cursor = Cursor { user: None, name: format!("$webhook:{}", hook.name).into() };
                let offset = self.behind_at(&hook.name, channel)?.unwrap_or(head).offset;
                Ok(CursorInfo { cursor, offset })
            })
            .collect()
    }

    fn behind_at(&self, hook: &str, channel: &str) -> Result<Option<Position>> {
        let sql = "SELECT at, at_id FROM backlog WHERE webhook = ? AND channel = ?";
        self.db.one(sql, (hook, channel), |row| db::position(row, 0))
    }

    fn advance(&mut self, hook: &str, steps: &[Step], append: &Append) -> Result<Told> {
        for Step { channel, from, to } in steps {
            if self.behind_at(hook, channel)? != Some(*from) || self.is_lost(channel, *to)? {
                return Ok(Told::Stale);
            }
        }
        if !self.reserve_response(append) {
            return Ok(Told::NoRoom);
        }
        let (mut messages, mut channels) = (0, 0);
        for Step { channel, from, to } in steps {
            messages -= (to.offset - from.offset) as i64;
            if *to == self.head(channel)? {
                channels -= self.leave_backlog(hook, channel)?;
            } else {
                let sql = "UPDATE backlog SET at = ?, at_id = ?, failures = 0, width = 0
                           WHERE webhook = ? AND channel = ?";
                let (offset, id) = db::columns(*to);
                self.db.run(sql, (offset, id, hook, &**channel))?;
            }
        }
        self.count_backlog(hook, messages, channels)?;
        self.append_response(append).map(Told::Advanced)
    }

    /// Gives the number of rows that went.
    fn leave_backlog(&self, hook: &str, channel: &str) -> Result<i64> {
        let sql = "DELETE FROM backlog WHERE webhook = ? AND channel = ?";
        Ok(self.db.run(sql, (hook, channel))? as i64)
    }

    fn set_back(&self, hook: &str, steps: &[Step], setback: Setback, rest: Duration) -> Result<()> {
        let sql = "UPDATE backlog SET failures = ?, width = ?, due = ?
                   WHERE webhook = ? AND channel = ? AND at = ?";
        let (Setback { failures, width }, due) = (setback, self.after(rest));
        for Step { channel, from, .. } in steps {
            self.db.run(sql, (failures, width, due, hook, &**channel, from.offset as i64))?;
        }
        Ok(())
    }

    fn count_backlog(&self, hook: &str, messages: i64, channels: i64) -> Result<()> {
        let sql = "UPDATE webhooks SET messages = messages + ?, channels = channels + ?
                   WHERE name = ?";
        if (messages, channels) != (0, 0) {
            self.db.run(sql, (messages, channels, hook))?;
        }
        Ok(())
    }

    fn lag(&self, hook: &str) -> Result<Lag> {
        let sql = "SELECT messages, channels,
                       (SELECT count(*) FROM backlog INDEXED BY backlog_set_back
                        WHERE webhook = ?1 AND failures > 0)
                   FROM webhooks WHERE name = ?1";
        let lag = self.db.one(sql, [hook], |row| {
            let (messages, channels) = (db::unsigned(row, 0)?, db::unsigned(row, 1)?);
            Ok(Lag { messages, channels, set_back: db::unsigned(row, 2)? })
        })?;
        Ok(lag.unwrap_or_default())
    }
}
