//! Retention, in steps small enough that commits do not wait on it, and giving space back.

use std::time::Duration;

use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::rules::Policy;
use moorline_core::store::records;
use moorline_core::time::{Instant, millis};

use super::log::{LogKey, Summary};
use super::{Result, Store, db};

/// The pause after a step that found less than it could do.
const REST: Duration = Duration::from_secs(1);
/// Rows that one step looks at, in each table.
const ROWS: usize = 500;
/// Runs and channels after which a step ends.
const STEP_WORK: usize = 256;
/// Pages that one step gives back.
const PAGES: i64 = 256;

#[derive(Debug)]
pub(super) struct Sweep {
    due: Instant,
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
        Self { due: now + REST, after: "".into(), space: Space::InUse }
    }

    pub(super) fn due(&self) -> Instant {
        self.due
    }

    pub(super) fn rest(&mut self, now: Instant) {
        self.due = now + REST;
    }
}

impl Store {
    pub(super) fn expire(&mut self, now: Instant) -> Result<()> {
        let is_behind = self.expire_channels()? | self.expire_rows()? | self.vacuum()?;
        if !is_behind {
            self.sweep.rest(now);
        }
        Ok(())
    }

    /// Removes the channel's oldest messages while its policy says so. Gives the work that it did.
    pub(super) fn trim(&mut self, key: LogKey) -> Result<usize> {
        let (log, now) = (&self.logs.all[key], self.time.steady);
        let policy = self.config.policy(&log.name);
        if !overflows(&policy, &log.summary, now) {
            return Ok(0);
        }
        let held = self.undelivered_after(&log.name)?;
        self.remove_oldest(key, |it| it.floor.offset < held && overflows(&policy, it, now))
    }

    /// Removes messages while the oldest `must_go`, or until it has done a step's work, which it
    /// gives. What is deleted is overwritten through the log, so bytes count as well as runs.
    pub(super) fn remove_oldest(
        &mut self,
        key: LogKey,
        must_go: impl Fn(&Summary) -> bool,
    ) -> Result<usize> {
        let log = &self.logs.all[key];
        let (mut summary, mut runs) = (log.summary, 0);
        let unit = (self.room.backlog() / 2 / STEP_WORK as u64).max(1);
        let work = |runs: usize, left: &Summary| {
            runs.max(((log.summary.bytes - left.bytes) / unit) as usize)
        };
        while work(runs, &summary) < STEP_WORK && must_go(&summary) {
            runs += 1;
            self.with_run(log, summary.floor.offset + 1, |before, packed| {
                for record in records(packed).skip((summary.floor.offset - before.offset) as usize)
                {
                    summary.oldest = record.stamp;
                    if !must_go(&summary) {
                        break;
                    }
                    summary.floor = Position::new(summary.floor.offset + 1, record.id);
                    summary.bytes -= record.body.len() as u64;
                }
            })?;
        }
        let work = work(runs, &summary);
        if runs > 0 {
            let log = &mut self.logs.all[key];
            log.summary = summary;
            log.write(&self.db)?;
            let sql = "DELETE FROM runs WHERE channel = ? AND last <= ?";
            self.db.run(sql, (&log.name, summary.floor.offset as i64))?;
        }
        Ok(work)
    }

    /// Says whether there is more to do at once, as the next two do.
    fn expire_channels(&mut self) -> Result<bool> {
        let sql = "SELECT head, head_id, floor, floor_id, bytes, oldest, touched, name
                   FROM channels WHERE name > ? ORDER BY name LIMIT ?";
        let rows = self.db.all(sql, (&self.sweep.after, ROWS as i64), |row| {
            Ok((row.get::<_, Name>(7)?, Summary::from_row(row)?))
        })?;
        let (is_last_page, mut work) = (rows.len() < ROWS, 0);
        for (name, summary) in rows {
            if overflows(&self.config.policy(&name), &summary, self.time.steady) {
                let key = self.log(&name)?;
                let done = self.trim(key)?;
                if done >= STEP_WORK {
                    // The next step goes on with this channel.
                    return Ok(true);
                }
                work += done;
            } else if self.is_forgettable(&name, &summary) {
                self.forget_backlog(&name, summary.head.offset)?;
                self.forget_offsets(&name, summary.head.offset)?;
                self.db.run("DELETE FROM channels WHERE name = ?", [&name])?;
                self.db.run("DELETE FROM cursors WHERE channel = ?", [&name])?;
                work += 1;
            }
            self.sweep.after = name;
            if work >= STEP_WORK {
                return Ok(true);
            }
        }
        if is_last_page {
            self.sweep.after = "".into();
        }
        Ok(work > 0 && !is_last_page)
    }

    fn is_forgettable(&self, name: &str, summary: &Summary) -> bool {
        summary.messages() == 0
            && summary.touched + millis(self.config.retention.quiet_channels) <= self.time.steady
            && self.logs.find(name).is_none()
            // A replay would take its old messages for those of a new channel of that name.
            && !self.journal.reaches_back_to(summary.touched)
    }

    fn expire_rows(&mut self) -> Result<bool> {
        let mut is_behind = self.expire_seats()? | (self.expire_sessions(ROWS)? == ROWS);
        for table in ["marks", "spending"] {
            let sql = format!(
                "DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE expires <= ? LIMIT {ROWS})"
            );
            is_behind |= self.db.run(&sql, [self.steady()])? == ROWS;
        }
        for kind in super::tokens::Kind::ALL {
            is_behind |= self.expire_tokens(kind, ROWS)? >= ROWS;
        }
        Ok(is_behind)
    }

    /// Steady traffic uses free pages again, so they are given back only when a quarter are free,
    /// or when the disk is full.
    fn vacuum(&mut self) -> Result<bool> {
        let free = self.db.number("PRAGMA freelist_count")?;
        // Each page that is moved goes through the log, for which a small disk has little room.
        let step = PAGES.min((self.room.backlog() / db::PAGE / 8).max(1) as i64);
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

fn overflows(policy: &Policy, summary: &Summary, now: u64) -> bool {
    let age = Duration::from_millis(now.saturating_sub(summary.oldest));
    policy.drops_oldest(age, summary.messages(), summary.bytes)
}
