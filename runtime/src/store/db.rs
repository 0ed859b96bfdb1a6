//! The database itself: its settings, its format version, and short ways to run cached statements.
//!
//! SQLite's integers are signed. Unsigned values cross with `as`, which keeps every bit, so no
//! number that a peer chose can fail a commit.

use std::time::Duration;

use moorline_core::id::MessageId;
use moorline_core::position::Position;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::{Error, Result};

/// What makes each format from the one before it. A new database goes through them all.
const STEPS: [&str; 3] =
    [include_str!("schema/1.sql"), include_str!("schema/2.sql"), include_str!("schema/3.sql")];
/// The version of the tables and of every blob in them.
pub const FORMAT: i64 = STEPS.len() as i64;
/// The bytes of a new database's pages. Each takes four system calls on its way through the log, so
/// with half of this bulk costs a seventh more. With twice this, small commits are the slower.
const PAGE: u64 = 8192;
/// The log is checkpointed at so many bytes. Commits wait for that, about 2 ms for each megabyte,
/// and a longer log would save nothing that can be measured.
pub(super) const LOG_BYTES: u64 = 2 * 1024 * 1024;
/// "Moor", which tells our databases from others.
const APPLICATION: i64 = 0x4d6f_6f72;

#[derive(Debug)]
pub(super) struct Db(pub Connection, u64);

impl Db {
    /// Checks the format before anything is written, and brings it up to date.
    pub(super) fn prepare(connection: Connection) -> Result<Self> {
        use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

        // Even closing would write to a database that we refuse.
        connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.set_prepared_statement_cache_capacity(128);
        let mut db = Self(connection, PAGE);
        let is_new = db.number("SELECT count(*) FROM sqlite_schema")? == 0;
        let found = if is_new { 0 } else { format_of(&db.0)? };
        let steps = &STEPS[found as usize..];
        db.0.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        if found == 1 {
            // Its free space may hold copies of messages, which erasing would not find.
            db.0.execute_batch("VACUUM")?;
        }
        if is_new {
            db.0.execute_batch(&format!(
                "PRAGMA page_size = {PAGE}; PRAGMA auto_vacuum = INCREMENTAL"
            ))?;
        }
        // FULL syncs the log at every commit. What is deleted is overwritten, or else a message
        // that is erased later could have left a copy behind. A commit's pages stay in memory until
        // it ends, so that none is written twice.
        db.1 = db.number("PRAGMA page_size")? as u64;
        let log_pages = LOG_BYTES / db.page();
        db.0.execute_batch(&format!(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL;
             PRAGMA fullfsync = ON;
             PRAGMA wal_autocheckpoint = {log_pages};
             PRAGMA journal_size_limit = 33554432;
             PRAGMA secure_delete = ON;
             PRAGMA cache_size = -2000;
             PRAGMA cache_spill = -32768;
             PRAGMA temp_store = MEMORY;"
        ))?;
        if !steps.is_empty() {
            let steps = steps.concat();
            db.0.execute_batch(&format!(
                "BEGIN; {steps}
                 PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}; COMMIT"
            ))?;
        }
        Ok(db)
    }

    /// The bytes of a page. A database keeps the size that it was made with.
    pub(super) fn page(&self) -> u64 {
        self.1
    }

    /// Checkpoints the log and cuts it to nothing. Says whether it could: another program's read
    /// prevents it, and is not waited for.
    pub(super) fn empty_log(&self) -> bool {
        let patience =
            self.0.pragma_query_value(None, "busy_timeout", |row| row.get(0)).unwrap_or(0u32);
        _ = self.0.busy_timeout(Duration::ZERO);
        let is_blocked = self.number("PRAGMA wal_checkpoint(TRUNCATE)");
        _ = self.0.busy_timeout(Duration::from_millis(patience.into()));
        is_blocked
            .inspect_err(|error| tracing::warn!(%error, "a checkpoint failed"))
            .is_ok_and(|it| it == 0)
    }

    /// Runs a statement, and gives the number of rows that it changed.
    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.0.prepare_cached(sql)?;
        Ok(statement.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    pub(super) fn number(&self, sql: &str) -> Result<i64> {
        Ok(self.one(sql, (), |row| row.get(0))?.unwrap_or(0))
    }
}

/// The format of a database, if it is one of ours that this version can read.
pub(crate) fn format_of(connection: &Connection) -> Result<i64> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION, found @ 0..=FORMAT) => Ok(found),
        (APPLICATION, found) => Err(Error::NewerFormat(found)),
        _ => Err(Error::Foreign),
    }
}

pub(super) fn unsigned(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(|number: i64| number as u64)
}

/// The position in this column and the next.
pub(super) fn position(row: &Row<'_>, column: usize) -> rusqlite::Result<Position> {
    Ok(Position { offset: unsigned(row, column)?, id: MessageId::new(unsigned(row, column + 1)?) })
}

/// The two columns of a position.
pub(super) fn columns(position: Position) -> (i64, i64) {
    (position.offset as i64, position.id.map_or(0, MessageId::get) as i64)
}
