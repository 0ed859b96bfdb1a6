//! Channels in memory: each one's row, and the *tail* of messages that are not in `runs` yet.
//!
//! A channel is here while the transaction in hand uses it, or while it has a tail. One that was
//! busy before a fold stays until the next, with the room that its tail had.

use std::mem;

use bytes::Bytes;
use moorline_core::hash::{self, Map};
use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::engine::logs::Summary;
use moorline_core::store::engine::watchers::Topic;
use moorline_core::store::{Notice, Record, Run, records};
use slab::Slab;

use super::db::{self, Db};
use super::journal::Change;
use super::{Result, Store};

/// A tail of this size fills a page, so the journal would only write it twice.
pub(super) const DIRECT_BYTES: usize = 8192;
/// A row of `runs` is read whole, so it ends after this many bytes.
const RUN_BYTES: usize = 32 * 1024;

pub(super) type LogKey = usize;

/// Reads a row of `channels`.
pub(super) fn summary(row: &rusqlite::Row<'_>) -> rusqlite::Result<Summary> {
    Ok(Summary {
        head: db::position(row, 0)?,
        floor: db::position(row, 2)?,
        bytes: db::unsigned(row, 4)?,
        oldest: db::unsigned(row, 5)?,
        touched: db::unsigned(row, 6)?,
    })
}

#[derive(Debug)]
pub(super) struct Log {
    pub name: Name,
    /// Counts the tail too.
    pub summary: Summary,
    /// The head of the row in the database, which the tail follows.
    pub written: Position,
    pub tail: Vec<u8>,
    /// How much of the tail is in the journal.
    journalled: Cut,
    /// How much of it watchers have been told of.
    announced: Cut,
    /// Whether it is in [`Logs::used`].
    used: bool,
}

/// A length of the tail, and the position there.
type Cut = (usize, Position);

impl Log {
    pub(super) fn push(&mut self, record: &Record<'_>) -> Position {
        let summary = &mut self.summary;
        if summary.messages() == 0 {
            summary.oldest = record.stamp;
        }
        summary.head = Position::new(summary.head.offset + 1, record.id);
        summary.bytes += record.body.len() as u64;
        summary.touched = record.stamp;
        record.write(&mut self.tail);
        summary.head
    }

    /// Takes back what the journal holds of this channel, unless it is in `runs` already.
    pub(super) fn restore(&mut self, before: Position, packed: &[u8]) {
        if before == self.summary.head {
            records(packed).for_each(|record| _ = self.push(&record));
            self.journalled = self.end();
            self.announced = self.end();
        }
    }

    fn end(&self) -> Cut {
        (self.tail.len(), self.summary.head)
    }

    /// Writes the tail and the row.
    pub(super) fn write(&mut self, db: &Db) -> Result<()> {
        debug_assert_eq!(self.announced, self.end());
        let (mut start, mut end, mut last) = (0, 0, self.written);
        for record in records(&self.tail) {
            end += record.size();
            last = Position::new(last.offset + 1, record.id);
            if end - start >= RUN_BYTES || end == self.tail.len() {
                let (before, id) = db::columns(mem::replace(&mut self.written, last));
                let run = (&*self.name, last.offset as i64, before, id, &self.tail[start..end]);
                db.run("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", run)?;
                start = end;
            }
        }
        self.tail.clear();
        (self.journalled, self.announced) = (self.end(), self.end());

        let Summary { head, floor, bytes, oldest, touched } = self.summary;
        let (head, floor) = (db::columns(head), db::columns(floor));
        let (bytes, oldest, touched) = (bytes as i64, oldest as i64, touched as i64);
        let row = (&*self.name, head.0, head.1, floor.0, floor.1, bytes, oldest, touched);
        db.run("REPLACE INTO channels VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }
}

#[derive(Debug)]
pub(super) struct Logs {
    pub all: Slab<Log>,
    by_name: Map<Name, LogKey>,
    /// Those that the transaction in hand has used.
    used: Vec<LogKey>,
    /// Those with messages that watchers have not been told of.
    unannounced: Vec<LogKey>,
    /// The last that was asked for, since messages come in runs. It may have gone since.
    latest: LogKey,
}

impl Logs {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            all: Slab::new(),
            by_name: hash::map(seed),
            used: Vec::new(),
            unannounced: Vec::new(),
            latest: 0,
        }
    }

    pub(super) fn clear(&mut self) {
        self.all.clear();
        self.by_name.clear();
        self.used.clear();
        self.unannounced.clear();
    }

    pub(super) fn append(&mut self, key: LogKey, record: &Record<'_>) -> Position {
        let log = &mut self.all[key];
        if log.announced.0 == log.tail.len() {
            self.unannounced.push(key);
        }
        log.push(record)
    }

    /// Each channel with messages to announce, the position that they follow, and its head.
    pub(super) fn news(&self) -> impl Iterator<Item = (&str, Position, Position)> {
        let logs = self.unannounced.iter().map(|&key| &self.all[key]);
        logs.map(|log| (&*log.name, log.announced.1, log.summary.head))
    }

    pub(super) fn find(&self, name: &str) -> Option<LogKey> {
        let is_latest = self.all.get(self.latest).is_some_and(|log| *log.name == *name);
        if is_latest { Some(self.latest) } else { self.by_name.get(name).copied() }
    }

    /// Lets go of the channels that have no tail. None may be in use.
    pub(super) fn rest(&mut self) {
        self.all.retain(|_, log| !log.tail.is_empty());
        self.by_name.retain(|_, key| self.all.contains(*key));
        self.all.shrink_to_fit();
        self.by_name.shrink_to_fit();
    }

    fn remove(&mut self, key: LogKey) {
        self.by_name.remove(&self.all.remove(key).name);
    }
}

impl Store {
    /// The channel, whether or not it has ever been used. The key is good for this transaction.
    pub(super) fn log(&mut self, name: &str) -> Result<LogKey> {
        let key = match self.logs.find(name) {
            Some(key) => key,
            None => {
                let (summary, name) = (self.stored_summary(name)?, Name::from(name));
                let cut = (0, summary.head);
                let key = self.logs.all.insert(Log {
                    name: name.clone(),
                    summary,
                    written: summary.head,
                    tail: Vec::new(),
                    journalled: cut,
                    announced: cut,
                    used: false,
                });
                self.logs.by_name.insert(name, key);
                key
            }
        };
        self.logs.latest = key;
        if !mem::replace(&mut self.logs.all[key].used, true) {
            self.logs.used.push(key);
        }
        Ok(key)
    }

    pub(super) fn head_of(&self, name: &str) -> Result<Position> {
        match self.logs.find(name) {
            Some(key) => Ok(self.logs.all[key].summary.head),
            None => Ok(self.stored_summary(name)?.head),
        }
    }

    fn stored_summary(&self, name: &str) -> Result<Summary> {
        let sql = "SELECT head, head_id, floor, floor_id, bytes, oldest, touched
                   FROM channels WHERE name = ?";
        Ok(self.db.one(sql, [name], summary)?.unwrap_or_default())
    }

    pub(super) fn announce(&mut self) -> Result<()> {
        self.fall_behind()?;
        for key in self.logs.unannounced.drain(..) {
            let log = &mut self.logs.all[key];
            let (start, before) = log.announced;
            log.announced = log.end();
            self.watchers.tell(Topic::Channel(&log.name), || {
                let packed = Bytes::copy_from_slice(&log.tail[start..]);
                Notice::Appended(
                    log.name.clone(),
                    Run { before, last: log.summary.head, packed },
                    self.edition,
                )
            });
        }
        Ok(())
    }

    /// Puts every new message into `runs` or the journal, and lets go of what has no tail.
    pub(super) fn settle_logs(&mut self) -> Result<()> {
        for key in mem::take(&mut self.logs.used) {
            let log @ Log { name, summary, .. } = &self.logs.all[key];
            if log.journalled != log.end()
                && summary.overflows(&self.config.policy(name), self.time.steady)
            {
                let name = name.clone();
                self.decide(|engine| engine.trim(&name))?;
            }
            let log = &mut self.logs.all[key];
            log.used = false;
            if log.tail.len() >= DIRECT_BYTES {
                log.write(&self.db)?;
            }
            let (start, before) = log.journalled;
            if start < log.tail.len() {
                self.journal.add(&Change::Run(&log.name, before, &log.tail[start..]));
                log.journalled = log.end();
            } else if log.tail.is_empty() {
                self.logs.remove(key);
            }
        }
        Ok(())
    }

    /// Moves the channel's tail, if it still has one, out of memory.
    pub(super) fn fold_log(&mut self, name: &str) -> Result<()> {
        if let Some(key) = self.logs.find(name) {
            let log = &mut self.logs.all[key];
            let messages = log.summary.head.offset - log.written.offset;
            if messages > 0 {
                let length = log.tail.len();
                log.write(&self.db)?;
                log.tail.shrink_to(2 * length);
            }
            if messages < 2 {
                self.logs.remove(key);
            }
        }
        Ok(())
    }
}
