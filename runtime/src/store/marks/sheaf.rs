//! One sorted set of marks: its rows, and its filter.

use moorline_core::store::engine::append::Left;

use super::filter::{Filter, Probe};
use super::{MarkId, Packed};
use crate::store::db::{self, Db};
use crate::store::{Error, Result};

/// The marks of a row. Two such rows fill a page.
const ROW: usize = 84;
/// A larger sheaf has no filter, and every look-up reads a row of it. That bounds the memory.
const FILTERED: usize = 8 * 1024 * 1024;

#[derive(Debug)]
pub(super) struct Sheaf {
    pub id: i64,
    pub count: usize,
    /// The mean of its marks' expiries.
    pub due: u64,
    filter: Option<Filter>,
    /// The filter lacks the marks after this id, or all if it is empty.
    unread: Option<Vec<u8>>,
    /// Whether the filter was whole at a commit, and so holds whatever a rollback brings back.
    is_committed: bool,
}

impl Sheaf {
    pub(super) fn all(db: &Db) -> Result<Vec<Self>> {
        db.all("SELECT id, marks, due FROM sheaves ORDER BY id", (), |row| {
            let (count, due) = (db::unsigned(row, 1)? as usize, db::unsigned(row, 2)?);
            let unread = (count <= FILTERED).then(Vec::new);
            Ok(Self { id: row.get(0)?, count, due, filter: None, unread, is_committed: false })
        })
    }

    /// An empty one, that is to hold at `most` so many.
    pub(super) fn create(db: &Db, most: usize) -> Result<Self> {
        db.run("INSERT INTO sheaves (marks, due) VALUES (0, 0)", ())?;
        let filter = (most <= FILTERED).then(|| Filter::new(most));
        Ok(Self {
            id: db.0.last_insert_rowid(),
            count: 0,
            due: 0,
            filter,
            unread: None,
            is_committed: false,
        })
    }

    pub(super) fn commit(&mut self) {
        self.is_committed = self.filter.is_some() && !self.awaits_filter();
    }

    /// Takes the filter that it had `before` a rollback, if that can be trusted.
    pub(super) fn inherit(&mut self, before: Self) {
        if before.is_committed {
            (self.filter, self.unread, self.is_committed) = (before.filter, None, true);
        }
    }

    pub(super) fn may_hold(&self, probe: Probe) -> bool {
        self.awaits_filter() || self.filter.as_ref().is_none_or(|filter| filter.may_hold(probe))
    }

    pub(super) fn awaits_filter(&self) -> bool {
        self.unread.is_some()
    }

    /// Adds about so many more `marks` to the filter.
    pub(super) fn fill_filter(&mut self, db: &Db, marks: usize) -> Result<()> {
        let (marks, has_more) = self.read(db, self.unread.as_deref().unwrap_or_default(), marks)?;
        let filter = self.filter.get_or_insert_with(|| Filter::new(self.count));
        marks.iter().for_each(|mark| filter.add(Probe::of(mark.id())));
        self.unread = marks.last().filter(|_| has_more).map(|last| last.id().into());
        Ok(())
    }

    pub(super) fn find(&self, db: &Db, id: MarkId) -> Result<Option<Left>> {
        let sql = "SELECT packed FROM marks WHERE sheaf = ? AND last >= ? ORDER BY last LIMIT 1";
        let found = db.one(sql, (self.id, id), |row| {
            let marks = unpack(row.get_ref(0)?.as_blob()?);
            Ok(marks.map(|mut marks| marks.find(|mark| mark.id() == id)))
        })?;
        Ok(found.transpose()?.flatten().map(|mark| mark.left()))
    }

    /// The rows that end `after` this id, until they hold `enough` marks; and whether they did.
    pub(super) fn read(&self, db: &Db, after: &[u8], enough: usize) -> Result<(Vec<Packed>, bool)> {
        let sql = "SELECT packed FROM marks WHERE sheaf = ? AND last > ? ORDER BY last";
        let mut statement = db.0.prepare_cached(sql)?;
        let (mut rows, mut marks) = (statement.query((self.id, after))?, Vec::new());
        marks.reserve(self.count.min(enough + ROW));
        while let Some(row) = rows.next()? {
            marks.extend(unpack(row.get_ref(0)?.as_blob().map_err(rusqlite::Error::from)?)?);
            if marks.len() >= enough {
                return Ok((marks, true));
            }
        }
        Ok((marks, false))
    }

    /// Adds `marks`, which are sorted and follow all that it has.
    pub(super) fn append(&mut self, db: &Db, marks: &[Packed]) -> Result<()> {
        let (mut expiries, mut packed) = (u128::from(self.due) * self.count as u128, Vec::new());
        for row in marks.chunks(ROW) {
            packed.clear();
            for mark in row {
                packed.extend_from_slice(&mark.0);
                expiries += u128::from(mark.left().expires);
                self.filter.iter_mut().for_each(|filter| filter.add(Probe::of(mark.id())));
            }
            let last = row[row.len() - 1].id();
            db.run("INSERT INTO marks VALUES (?, ?, ?)", (self.id, last, &packed))?;
        }
        self.count += marks.len();
        self.due = (expiries / self.count.max(1) as u128) as u64;
        self.save(db)
    }

    /// Deletes the rows that end by this id, up to which it had so many `marks`.
    pub(super) fn cut(&mut self, db: &Db, through: MarkId, marks: usize) -> Result<()> {
        db.run("DELETE FROM marks WHERE sheaf = ? AND last <= ?", (self.id, through))?;
        self.count = self.count.saturating_sub(marks);
        self.save(db)
    }

    /// Deletes one that has no rows.
    pub(super) fn delete(&self, db: &Db) -> Result<()> {
        db.run("DELETE FROM sheaves WHERE id = ?", [self.id]).map(drop)
    }

    fn save(&self, db: &Db) -> Result<()> {
        let row = (self.count as i64, self.due as i64, self.id);
        db.run("UPDATE sheaves SET marks = ?, due = ? WHERE id = ?", row).map(drop)
    }
}

fn unpack(row: &[u8]) -> Result<impl Iterator<Item = Packed>> {
    match row.as_chunks() {
        (marks, []) => Ok(marks.iter().copied().map(Packed)),
        _ => Err(Error::Damaged("a row of marks")),
    }
}
