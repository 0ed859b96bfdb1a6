//! Erasing messages so that none of their bytes stay in the store's files.
//!
//! SQLite overwrites whatever is deleted, since `secure_delete` is on, so no copy is left from
//! earlier. What remains is the run that the floor cuts through, the journal, and the log of commits.

use moorline_core::store::{Event, Reply, records};

use super::log::LogKey;
use super::{Result, Store, db};

impl Store {
    pub(super) fn wipe_channel(&mut self, channel: &str) -> Result<()> {
        let key = self.log(channel)?;
        if !self.logs.all[key].tail.is_empty() {
            self.logs.all[key].write(&self.db)?;
        }
        self.cut_first_run(key)?;
        self.strike_from_journal(channel)?;
        self.must_wipe = true;
        Ok(())
    }

    /// Retention deletes only whole runs.
    fn cut_first_run(&mut self, key: LogKey) -> Result<()> {
        let log = &self.logs.all[key];
        let floor = log.summary.floor;
        if log.summary.messages() == 0 {
            return Ok(());
        }
        let (before, kept) = self.visit_run(log, floor.offset + 1, |before, packed| {
            let gone = records(packed).take((floor.offset - before.offset) as usize);
            (before, packed[gone.map(|record| record.size()).sum()..].to_vec())
        })?;
        if before.offset < floor.offset {
            let sql = "UPDATE runs SET before = ?, before_id = ?, packed = ?
                       WHERE channel = ? AND last = ?";
            let (offset, id) = db::columns(floor);
            let last = offset + records(&kept).count() as i64;
            self.db.run(sql, (offset, id, &kept, &log.name, last))?;
        }
        Ok(())
    }

    /// Runs after the commit. The log holds old copies of pages until it is emptied.
    pub(super) fn wipe_log(&mut self) {
        if std::mem::take(&mut self.must_wipe) && !self.db.empty_log() {
            for event in self.watchers.events_mut() {
                if let Event::Reply(Reply::Erased { is_wiped }) = event {
                    *is_wiped = false;
                }
            }
        }
    }
}
