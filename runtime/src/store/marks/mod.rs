//! The marks that idempotency keys and deduplicated content leave.
//!
//! Their ids are digests, so an index of them would be written a page for each. Instead the recent
//! ones are written together, sorted, as a *sheaf*, and small sheaves are merged into larger ones.
//! A look-up asks every sheaf, but a filter in memory answers for nearly all.

mod filter;
mod merge;
mod packed;
mod sheaf;

use moorline_core::hash::{self, Map};
use moorline_core::store::engine::append::Left;

use super::Result;
use super::db::Db;
use filter::Probe;
use merge::Merge;
pub(super) use packed::Packed;
use sheaf::Sheaf;

pub(super) type MarkId = [u8; 16];

/// So many recent marks make a sheaf without waiting for a fold. That takes about 5 ms.
const RECENT: usize = 48 * 1024;
/// The least that one commit merges or reads for a filter: about a millisecond's work.
const STEP: usize = 4096;
/// A commit also merges so many for each that it adds, which keeps up with any load.
const GAIN: usize = 6;

#[derive(Debug)]
pub(super) struct Marks {
    /// Those that are in the journal and may be in no sheaf.
    recent: Map<MarkId, Left>,
    /// How many have been added since the last step.
    added: usize,
    sheaves: Vec<Sheaf>,
    merges: Vec<Merge>,
}

impl Marks {
    pub(super) fn new(seed: u64) -> Self {
        Self { recent: hash::map(seed), added: 0, sheaves: Vec::new(), merges: Vec::new() }
    }

    /// Goes back to what is committed. Whatever a merge had done by then stands.
    pub(super) fn load(&mut self, db: &Db) -> Result<()> {
        self.forget_recent();
        self.merges.clear();
        let mut sheaves = Sheaf::all(db)?;
        for known in self.sheaves.drain(..) {
            if let Some(stored) = sheaves.iter_mut().find(|it| it.id == known.id) {
                stored.inherit(known);
            }
        }
        self.sheaves = sheaves;
        Ok(())
    }

    pub(super) fn forget_recent(&mut self) {
        self.recent.clear();
        self.added = 0;
    }

    /// The transaction in hand has been committed.
    pub(super) fn commit(&mut self) {
        self.sheaves.iter_mut().for_each(Sheaf::commit);
    }

    pub(super) fn get(&self, db: &Db, id: MarkId) -> Result<Option<Left>> {
        if let Some(&left) = self.recent.get(&id) {
            return Ok(Some(left));
        }
        let (probe, mut found) = (Probe::of(id), Vec::new());
        for sheaf in self.sheaves.iter().filter(|sheaf| sheaf.may_hold(probe)) {
            found.extend(sheaf.find(db, id)?);
        }
        Ok(found.into_iter().max_by_key(|left| left.expires))
    }

    pub(super) fn put(&mut self, id: MarkId, left: Left) {
        self.recent.insert(id, left);
        self.added += 1;
    }

    /// Whether the recent marks should not wait for a fold, if a commit may write so many `bytes`.
    pub(super) fn fill_a_sheaf(&self, bytes: usize) -> bool {
        self.recent.len() >= RECENT.min(bytes / size_of::<Packed>())
    }

    /// Makes a sheaf of the recent marks, and says whether there were any.
    pub(super) fn fold(&mut self, db: &Db) -> Result<bool> {
        if self.recent.is_empty() {
            return Ok(false);
        }
        let mut marks: Vec<_> =
            self.recent.drain().map(|(id, left)| Packed::new(id, left)).collect();
        marks.sort_unstable_by_key(Packed::rank);
        let mut sheaf = Sheaf::create(db, marks.len())?;
        sheaf.append(db, &marks)?;
        self.sheaves.push(sheaf);
        self.recent.shrink_to(marks.len());
        self.merge_small(db).map(|()| true)
    }

    /// Gives back the memory that a busy time took.
    pub(super) fn rest(&mut self) {
        self.recent.shrink_to_fit();
    }

    /// Whether [`write_step`](Self::write_step) or [`read_step`](Self::read_step) has work.
    pub(super) fn is_behind(&self) -> bool {
        self.is_merging() || self.sheaves.iter().any(Sheaf::awaits_filter)
    }

    pub(super) fn is_merging(&self) -> bool {
        !self.merges.is_empty()
    }

    /// Does a step of a merge, within about `bytes`.
    pub(super) fn write_step(&mut self, db: &Db, now: u64, bytes: usize) -> Result<()> {
        let step = (GAIN * std::mem::take(&mut self.added)).max(STEP);
        self.merge(db, now, step.min(bytes / size_of::<Packed>()))
    }

    /// Reads on for the filter of the smallest sheaf that lacks one, as all do after a start.
    pub(super) fn read_step(&mut self, db: &Db) -> Result<()> {
        let waiting = self.sheaves.iter_mut().filter(|sheaf| sheaf.awaits_filter());
        waiting.min_by_key(|sheaf| sheaf.count).map_or(Ok(()), |it| it.fill_filter(db, 4 * STEP))
    }
}
