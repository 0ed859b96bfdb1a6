//! Room on the disk: whether a message may be stored, and going on when the disk is full.
//!
//! The store keeps a *reserve* on its disk that no other program can take. Messages are refused
//! while they would need any of it. Everything else may use it: a transaction that finds the disk
//! full is run again with the reserve given up, and what it left is set aside again at once.

use std::fmt;

use moorline_core::store::Request;
use moorline_core::store::engine::Transaction;
use moorline_core::time::{Instant, Now};
use rusqlite::ErrorCode;

use super::db::LOG_BYTES;
use super::{Error, Result, ShardId, Store};

/// The disk that a store's files are on.
pub trait Disk: fmt::Debug + Send {
    /// How it is used now, if that can be told.
    fn survey(&mut self) -> Option<Survey>;

    /// Makes the reserve this large, if it can.
    fn reserve(&mut self, bytes: u64);
}

/// How a [`Disk`] is used, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// Its size.
    pub capacity: u64,
    /// What anyone may still write to it.
    pub free: u64,
    /// What is set aside for the store.
    pub reserved: u64,
    /// The length of the database's main file.
    pub database: u64,
}

/// The most that the journal holds before it is moved into the tables.
const BACKLOG: u64 = 16 * 1024 * 1024;
/// What a message takes apart from its body, with its share of a channel's row and of marks.
const OVERHEAD: usize = 512;
/// The most pages that SQLite lets a database have.
const ALL_PAGES: u64 = u32::MAX as u64 - 1;
/// The pause before a fold that found no room is tried again.
const FOLD_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Room {
    disk: Option<Box<dyn Disk>>,
    /// The size that the reserve should have.
    wanted: u64,
    /// The bytes of messages that the transaction in hand may still store, if they are limited.
    allowance: Option<u64>,
    /// The pages after which the log is checkpointed and that the database may have, as last set.
    limits: Option<(u64, u64)>,
    is_full: bool,
    no_fold_before: Instant,
}

impl Room {
    /// Says whether a message with a body of this length fits, and if so counts it.
    pub(super) fn take(&mut self, body: usize) -> bool {
        let Some(left) = self.allowance else { return true };
        // A small one is written to the journal, to a page that it may only half fill, and over the journal.
        let copies = if body < super::log::DIRECT_BYTES { 4 } else { 1 };
        let after = left.checked_sub((copies * body + OVERHEAD) as u64);
        self.allowance = after.or(self.allowance);
        after.is_some()
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full
    }

    /// How much may wait in the log, and in the journal. The reserve must be able to take in both.
    pub(super) fn backlog(&self) -> u64 {
        if self.wanted == 0 { BACKLOG } else { BACKLOG.min(self.wanted / 4) }
    }

    pub(super) fn allows_fold(&self, now: Instant) -> bool {
        self.no_fold_before <= now
    }

    fn survey(&mut self) -> Option<Survey> {
        self.disk.as_mut()?.survey()
    }
}

impl Store {
    /// From now on the store keeps a reserve on `disk`, and refuses messages when that is full.
    pub fn set_disk(&mut self, disk: Box<dyn Disk>) {
        self.room.disk = Some(disk);
        self.top_up();
    }

    /// [`transact`](Self::transact), tried again with more room if it finds the disk full.
    pub(super) fn transact_with_room(
        &mut self,
        now: Now,
        requests: Vec<(ShardId, Request)>,
    ) -> Result<()> {
        let Some(mut survey) = self.room.survey() else {
            (self.room.allowance, self.room.is_full) = (None, false);
            return self.transact(now, requests);
        };
        if !self.room.is_full() && self.spare(survey).is_none() {
            // A large commit leaves the log's file long, until the next write.
            _ = self.touch();
            survey = self.room.survey().unwrap_or(survey);
        }
        self.ration(survey, false)?;
        let was_sweep_due = self.sweep.due() <= now.mono;
        let mut result = self.transact(now, requests.clone());
        for pauses_fold in [false, true] {
            let Some(survey) = self.survey_if_short(&result) else { break };
            self.undo();
            self.set_reserve(0);
            // The log then starts again in the space that it already has.
            _ = self.db.number("PRAGMA wal_checkpoint(PASSIVE)");
            if pauses_fold {
                self.room.no_fold_before = now.mono + FOLD_PAUSE;
            } else if was_sweep_due {
                // It is what makes room, and was undone.
                self.sweep.hurry();
            }
            self.ration(survey, true)?;
            result = self.transact(now, requests.clone());
        }
        // A fold that has to start again would never end, so it keeps the room that it was given.
        let is_folding = result.is_ok() && (self.journal.is_folding() || self.marks.is_merging());
        if !is_folding && (survey.reserved != self.room.wanted || self.room.is_full()) {
            self.top_up();
        }
        result
    }

    /// A write that is put off finds the disk full only when it is synced, as an I/O error.
    fn survey_if_short(&mut self, result: &Result<()>) -> Option<Survey> {
        let Err(Error::Sqlite(error)) = result else { return None };
        let survey = self.room.survey()?;
        match error.sqlite_error_code()? {
            ErrorCode::DiskFull => Some(survey),
            ErrorCode::SystemIoFailure if survey.free < self.room.backlog() => Some(survey),
            _ => None,
        }
    }

    /// The space beyond the reserve and what a fold needs: it fills pages and overwrites the
    /// journal, first in the log and then in the database.
    fn spare(&self, survey: Survey) -> Option<u64> {
        (survey.free + survey.reserved).checked_sub(self.room.wanted + 4 * self.room.backlog())
    }

    /// Decides how much the next transaction may write.
    fn ration(&mut self, survey: Survey, has_failed: bool) -> Result<()> {
        self.room.wanted = self.wanted_reserve(survey);
        let (space, backlog) = (survey.free + survey.reserved, self.room.backlog());
        // A full disk must gain some room before it counts as having any, or it would flicker.
        let least = if self.room.is_full { backlog / 2 } else { 0 };
        let spare = self.spare(survey).filter(|&spare| spare >= least && !has_failed);
        match (std::mem::replace(&mut self.room.is_full, spare.is_none()), spare) {
            (false, None) => {
                tracing::warn!("the disk is full: publishes get 507 until it has room")
            }
            (true, Some(_)) => tracing::info!("the disk has room again"),
            _ => {}
        }
        // A message is written to the log and then to the database. A large one fits for as long
        // as any does, so that all publishers learn together that the disk is full.
        let large = (2 * self.config.limits.data_size as u64).min(2 * backlog);
        self.room.allowance = Some(spare.map_or(0, |spare| (spare / 2).max(large)));

        let page = self.db.page();
        // A fold writes each page once, so its checkpoints are the long ones.
        let log = if self.journal.is_folding() { LOG_BYTES / 4 } else { LOG_BYTES };
        let limits = match spare {
            Some(_) => (log.min(backlog) / page, ALL_PAGES),
            // A log that could not be checkpointed would stop all writes, expiry's too. So the
            // database may grow only as far as there is space, with some left for the log.
            None => (
                LOG_BYTES.min(backlog / 8) / page,
                (survey.database + space.saturating_sub(backlog)) / page,
            ),
        };
        if self.room.limits.replace(limits) != Some(limits) || has_failed {
            self.db.0.execute_batch(&format!(
                "PRAGMA wal_autocheckpoint = {};
                 PRAGMA max_page_count = {};
                 PRAGMA journal_size_limit = {};",
                limits.0.max(1),
                limits.1.max(1),
                2 * backlog,
            ))?;
        }
        Ok(())
    }

    fn wanted_reserve(&self, survey: Survey) -> u64 {
        (self.config.limits.disk_reserve as u64).min(survey.capacity / 4)
    }

    /// Makes the reserve whole, as far as the disk allows.
    fn top_up(&mut self) {
        let Some(survey) = self.room.survey() else { return };
        let size = self.wanted_reserve(survey).min(survey.reserved + survey.free);
        if size != survey.reserved {
            self.set_reserve(size);
        }
    }

    fn set_reserve(&mut self, bytes: u64) {
        self.room.disk.iter_mut().for_each(|disk| disk.reserve(bytes));
    }

    /// Whether the database is as large as `limits.storage_size` lets it be.
    pub(super) fn exceeds_budget(&self) -> Result<bool> {
        let Some(budget) = self.config.limits.storage_size else { return Ok(false) };
        let pages =
            self.db.number("PRAGMA page_count")? - self.db.number("PRAGMA freelist_count")?;
        Ok(pages as u64 * self.db.page() >= budget as u64)
    }
}
