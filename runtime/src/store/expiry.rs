//! Retention, in steps small enough that commits do not wait on it, and giving space back.

use std::time::Duration;

use moorline_core::name::Name;
use moorline_core::store::engine::logs::{STEP_WORK, Summary};
use moorline_core::store::engine::tokens::Kind;
use moorline_core::time::Instant;

use super::{Result, Store, log};

/// The pause after a step that found less than it could do.
const REST: Duration = Duration::from_secs(1);
/// Rows that one step looks at in each table: when a few messages wait for it, and at most.
const FEW_ROWS: usize = 32;
const ROWS: usize = 2 * STEP_WORK;

#[derive(Debug)]
pub(super) struct Sweep {
    due: Instant,
    /// Whether the last step left work.
    is_behind: bool,
    /// Channels are visited in turn, since rules may have changed since each was written. The next
    /// step goes on after this name.
    after: Name,
    space: Space,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Space {
    InUse,
    /// Free pages are being moved to the end of the database.
    Vacuuming,
    /// The files get shorter at the next checkpoint.
    Vacuumed,
}

impl Sweep {
    pub(super) fn new(now: Instant) -> Self {
        Self { due: now + REST, is_behind: false, after: "".into(), space: Space::InUse }
    }

    pub(super) fn due(&self) -> Instant {
        self.due
    }

    pub(super) fn hurry(&mut self) {
        self.due = Instant::ORIGIN;
    }

    pub(super) fn rest(&mut self, now: Instant) {
        self.due = now + REST;
    }
}

impl Store {
    /// Takes a step in a commit for so many messages and other requests. Those wait for it, so it is
    /// only as large as it must be to keep up with them.
    pub(super) fn expire(&mut self, now: Instant, waiting: usize) -> Result<()> {
        let rows = if waiting == 0 { ROWS } else { waiting.clamp(FEW_ROWS, ROWS) };
        self.sweep.is_behind =
            self.expire_channels(rows)? | self.expire_rows(rows)? | self.vacuum(rows / 4)?;
        if !self.sweep.is_behind {
            self.sweep.rest(now);
        }
        Ok(())
    }

    /// Says whether there is more to do at once, as the next two do.
    fn expire_channels(&mut self, most: usize) -> Result<bool> {
        let sql = "SELECT head, head_id, floor, floor_id, bytes, oldest, touched, name
                   FROM channels WHERE name > ? ORDER BY name LIMIT ?";
        // Looking is cheap, and a pass that finds nothing takes only a step a second.
        let page = if self.sweep.is_behind { most } else { ROWS };
        let rows = self.db.all(sql, (&self.sweep.after, page as i64), |row| {
            Ok((row.get::<_, Name>(7)?, log::summary(row)?))
        })?;
        let (is_last_page, mut work) = (rows.len() < page, 0);
        for (name, summary) in rows {
            if summary.overflows(&self.config.policy(&name), self.time.steady) {
                let done = self.decide(|engine| engine.trim(&name))?;
                if done >= STEP_WORK {
                    // The next step goes on with this channel.
                    return Ok(true);
                }
                work += done;
            } else if self.is_forgettable(&name, &summary) {
                self.forget_backlog(&name, summary.head.offset)?;
                self.decide(|engine| engine.forget_offsets(&name, summary.head.offset))?;
                self.db.run("DELETE FROM channels WHERE name = ?", [&name])?;
                self.db.run("DELETE FROM cursors WHERE channel = ?", [&name])?;
                work += 1;
            }
            self.sweep.after = name;
            // A channel's runs may each take a read of the disk.
            if work >= most / 4 {
                return Ok(true);
            }
        }
        if is_last_page {
            self.sweep.after = "".into();
        }
        Ok(work > 0 && !is_last_page)
    }

    fn is_forgettable(&self, name: &str, summary: &Summary) -> bool {
        summary.is_quiet(&self.config, self.time.steady)
            && self.logs.find(name).is_none()
            // A replay would take its old messages for those of a new channel of that name.
            && !self.journal.reaches_back_to(summary.touched)
    }

    fn expire_rows(&mut self, most: usize) -> Result<bool> {
        let mut is_behind = self.vigil.allows_sweep(self.time.steady, self.failing)
            && self.decide(|engine| engine.expire_seats())?;
        is_behind |= self.decide(|engine| engine.expire_sessions(most))? == most;
        let sql = "DELETE FROM spending
                   WHERE id IN (SELECT id FROM spending WHERE expires <= ? LIMIT ?)";
        is_behind |= self.db.run(sql, [self.steady(), most as i64])? == most;
        for kind in Kind::ALL {
            is_behind |= self.expire_tokens(kind, most)? >= most;
        }
        Ok(is_behind)
    }

    /// Steady traffic uses free pages again, so they are given back only when a quarter are free,
    /// or when the disk is full.
    fn vacuum(&mut self, most: usize) -> Result<bool> {
        let free = self.db.number("PRAGMA freelist_count")?;
        // Each page that is moved goes through the log, for which a small disk has little room.
        let step = (self.room.backlog() / self.db.page() / 8).clamp(1, most as u64) as i64;
        let is_worthwhile = free >= step
            && (self.room.is_full() || free * 4 >= self.db.number("PRAGMA page_count")?);
        if self.sweep.space != Space::Vacuuming && !is_worthwhile {
            return Ok(false);
        }
        // It frees a page for each row that is read from it.
        self.db.all(&format!("PRAGMA incremental_vacuum({step})"), (), |_| Ok(()))?;
        self.sweep.space = if free > step { Space::Vacuuming } else { Space::Vacuumed };
        Ok(free > step)
    }

    /// Runs after the commit, whose requests a failure here must not fail.
    pub(super) fn shrink_files(&mut self) {
        if self.sweep.space == Space::Vacuumed {
            self.sweep.space = Space::InUse;
            self.db.empty_log();
        }
    }
}
