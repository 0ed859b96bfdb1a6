//! A channel's messages, in its runs and its tail alike.

use moorline_core::events;
use moorline_core::position::Position;
use moorline_core::store::engine::logs::{Logs, Reach, STEP_WORK, Summary};
use moorline_core::store::{Record, records};

use super::log::Log;
use super::{Error, Result, Store, db};

impl Logs for Store {
    fn summary(&mut self, channel: &str) -> Result<Summary> {
        let key = self.log(channel)?;
        Ok(self.logs.all[key].summary)
    }

    fn head(&mut self, channel: &str) -> Result<Position> {
        self.head_of(channel)
    }

    fn with_run<V>(
        &mut self,
        channel: &str,
        offset: u64,
        _reach: Reach,
        visit: impl FnOnce(Position, &[u8]) -> V,
    ) -> Result<V> {
        let key = self.log(channel)?;
        self.visit_run(&self.logs.all[key], offset, visit)
    }

    fn push(&mut self, channel: &str, body: &[u8]) -> Result<Position> {
        let (key, time, stamp) = (self.log(channel)?, self.time.wall, self.time.steady);
        Ok(self.logs.append(key, &Record { id: self.ids.next(time), time, stamp, body }))
    }

    fn push_event(&mut self, body: &[u8]) -> Result<()> {
        // It leaves that much less for publishes.
        self.room.take(body.len());
        self.push(events::CHANNEL, body)?;
        self.announce()
    }

    /// What is deleted is overwritten through the log, which must have room for a step's worth.
    fn removal_unit(&self) -> u64 {
        (self.room.backlog() / 2 / STEP_WORK as u64).max(1)
    }

    fn raise_floor(&mut self, channel: &str, left: Summary) -> Result<()> {
        let key = self.log(channel)?;
        let log = &mut self.logs.all[key];
        log.summary = left;
        log.write(&self.db)?;
        let sql = "DELETE FROM runs WHERE channel = ? AND last <= ?";
        self.db.run(sql, (channel, left.floor.offset as i64)).map(drop)
    }

    fn wipe(&mut self, channel: &str) -> Result<()> {
        self.wipe_channel(channel)
    }
}

impl Store {
    pub(super) fn visit_run<T>(
        &self,
        log: &Log,
        offset: u64,
        visit: impl FnOnce(Position, &[u8]) -> T,
    ) -> Result<T> {
        if offset > log.written.offset {
            return Ok(visit(log.written, &log.tail));
        }
        let sql = "SELECT before, before_id, last, packed FROM runs
                   WHERE channel = ? AND last >= ? ORDER BY last LIMIT 1";
        let visited = self.db.one(sql, (&*log.name, offset as i64), |row| {
            let (before, packed) = (db::position(row, 0)?, row.get_ref(3)?.as_blob()?);
            // Every loop over runs relies on this to end.
            let is_whole = before.offset < offset
                && (before.offset == 0 || before.id.is_some())
                && before.offset + records(packed).count() as u64 == db::unsigned(row, 2)?;
            Ok(is_whole.then(|| visit(before, packed)))
        })?;
        visited.flatten().ok_or(Error::Damaged("a channel lacks messages that it should have"))
    }
}
