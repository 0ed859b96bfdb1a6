//! Webhooks' cursors. Only one that is behind has a row, so `backlog` lists what is left to deliver.

mod roster;

use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::Notice;
use moorline_core::store::backlog::{Lag, Setback, Step};
use moorline_core::store::engine::backlog::{Backlogs, Behind};
use moorline_core::store::engine::watchers::Topic;

pub(crate) use self::roster::warn_of_removal;
use super::{Result, Store, db};

impl Backlogs for Store {
    fn may_deliver(&mut self, _hook: &Name) -> Result<bool> {
        Ok(true)
    }

    fn behind(&mut self, hook: &str, channel: &str) -> Result<Option<Position>> {
        let sql = "SELECT at, at_id FROM backlog WHERE webhook = ? AND channel = ?";
        self.db.one(sql, (hook, channel), |row| db::position(row, 0))
    }

    fn clear_after(&mut self, hook: &str, after: &str, most: usize) -> Result<Vec<Behind>> {
        let sql = "SELECT channel, at, at_id, failures, width FROM backlog
                   WHERE webhook = ? AND channel > ? AND failures = 0 ORDER BY channel LIMIT ?";
        self.db.all(sql, (hook, after, most as i64), behind)
    }

    fn rested(&mut self, hook: &str, most: usize) -> Result<Vec<Behind>> {
        let sql = "SELECT channel, at, at_id, failures, width
                   FROM backlog INDEXED BY backlog_set_back
                   WHERE webhook = ? AND failures > 0 AND due <= ?
                   ORDER BY failures, due, channel LIMIT ?";
        self.db.all(sql, (hook, self.steady(), most as i64), behind)
    }

    fn pass(&mut self, hook: &str, steps: &[(&Step, bool)]) -> Result<()> {
        let (mut messages, mut channels) = (0, 0);
        for &(Step { channel, from, to }, leaves) in steps {
            messages -= (to.offset - from.offset) as i64;
            if leaves {
                channels -= self.leave_backlog(hook, channel)?;
            } else {
                let sql = "UPDATE backlog SET at = ?, at_id = ?, failures = 0, width = 0
                           WHERE webhook = ? AND channel = ?";
                let (offset, id) = db::columns(*to);
                self.db.run(sql, (offset, id, hook, channel))?;
            }
        }
        self.count_backlog(hook, messages, channels)
    }

    fn set_back(&mut self, hook: &str, step: &Step, setback: Setback, due: u64) -> Result<()> {
        let sql = "UPDATE backlog SET failures = ?, width = ?, due = ?
                   WHERE webhook = ? AND channel = ? AND at = ?";
        let (Setback { failures, width }, at) = (setback, step.from.offset as i64);
        self.db.run(sql, (failures, width, due as i64, hook, &step.channel, at)).map(drop)
    }

    fn lag(&mut self, hook: &str) -> Result<Lag> {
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

impl Store {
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
            if channels > 0 {
                self.watchers.tell(Topic::Backlog(&hook.name), || Notice::Backlog);
            }
        }
        Ok(())
    }

    /// Gives the number of rows that went.
    fn leave_backlog(&self, hook: &str, channel: &str) -> Result<i64> {
        let sql = "DELETE FROM backlog WHERE webhook = ? AND channel = ?";
        Ok(self.db.run(sql, (hook, channel))? as i64)
    }

    fn count_backlog(&self, hook: &str, messages: i64, channels: i64) -> Result<()> {
        let sql = "UPDATE webhooks SET messages = messages + ?, channels = channels + ?
                   WHERE name = ?";
        if (messages, channels) != (0, 0) {
            self.db.run(sql, (messages, channels, hook))?;
        }
        Ok(())
    }
}

fn behind(row: &rusqlite::Row<'_>) -> rusqlite::Result<Behind> {
    let setback = Setback { failures: row.get(3)?, width: row.get(4)? };
    Ok(Behind { channel: row.get(0)?, at: db::position(row, 1)?, setback })
}
