//! Merging sheaves, which keeps them few and drops the marks that have expired.
//!
//! Each step moves a range of ids from the sources into the target. All of them are whole sheaves
//! at every commit, so a merge that is cut short needs no repair.

use super::sheaf::Sheaf;
use super::{MarkId, Marks, Packed};
use crate::store::Result;
use crate::store::db::Db;

/// A sheaf is merged once the smaller ones together are so many times its size. So each merge of a
/// mark puts it into a sheaf four times as large, and there are about three sheaves of each size.
const OUTWEIGHED: usize = 3;

#[derive(Debug)]
pub(super) struct Merge {
    sources: Vec<i64>,
    target: i64,
    /// How many marks the sources began with.
    size: usize,
    /// The ids up to this one have been moved. A source may still hold some, in its first row.
    moved: Option<MarkId>,
}

impl Marks {
    /// Merges the sheaves in which about half of the marks have expired.
    pub(in crate::store) fn expire(&mut self, db: &Db, now: u64) -> Result<()> {
        let due: Vec<_> =
            self.idle().filter(|it| it.due <= now).map(|it| (it.count, it.id)).collect();
        self.begin_merge(db, &due)
    }

    /// Begins the largest merge that is due.
    pub(super) fn merge_small(&mut self, db: &Db) -> Result<()> {
        let mut idle: Vec<_> = self.idle().map(|sheaf| (sheaf.count, sheaf.id)).collect();
        idle.sort_unstable();
        let (mut smaller, mut taken) = (0, 0);
        for (index, &(count, _)) in idle.iter().enumerate() {
            // Those of a like size count too, or sheaves that differ a little would wait for a fifth.
            if index > 0 && smaller >= OUTWEIGHED * count - count / 2 {
                taken = index + 1;
            }
            smaller += count;
        }
        self.begin_merge(db, &idle[..taken])
    }

    fn idle(&self) -> impl Iterator<Item = &Sheaf> {
        let is_busy = |id| self.merges.iter().any(|it| it.target == id || it.sources.contains(&id));
        self.sheaves.iter().filter(move |sheaf| !is_busy(sheaf.id))
    }

    /// Takes each source's count and id.
    fn begin_merge(&mut self, db: &Db, sources: &[(usize, i64)]) -> Result<()> {
        if !sources.is_empty() {
            let size = sources.iter().map(|&(count, _)| count).sum();
            let (target, sources) =
                (Sheaf::create(db, size)?, sources.iter().map(|it| it.1).collect());
            self.merges.push(Merge { sources, target: target.id, size, moved: None });
            self.sheaves.push(target);
        }
        Ok(())
    }

    /// Moves about so many `marks` in the smallest merge, which is the soonest done.
    pub(super) fn merge(&mut self, db: &Db, now: u64, marks: usize) -> Result<()> {
        let smallest = (0..self.merges.len()).min_by_key(|&index| self.merges[index].size);
        let Some(index) = smallest else { return Ok(()) };
        if self.merges[index].step(db, &mut self.sheaves, now, marks)? {
            return Ok(());
        }
        let Merge { sources, target, .. } = self.merges.swap_remove(index);
        let is_empty =
            |it: &mut Sheaf| sources.contains(&it.id) || (it.id, it.count) == (target, 0);
        self.sheaves.extract_if(.., is_empty).try_for_each(|sheaf| sheaf.delete(db))?;
        self.merge_small(db)
    }
}

impl Merge {
    /// Says whether there is more to move.
    fn step(&mut self, db: &Db, sheaves: &mut [Sheaf], now: u64, step: usize) -> Result<bool> {
        let is_source = |sheaf: &&mut Sheaf| self.sources.contains(&sheaf.id);
        let sources: Vec<_> = sheaves.iter_mut().filter(is_source).collect();
        let left: usize = sources.iter().map(|source| source.count).sum();
        let (mut fronts, mut ends) = (Vec::new(), Vec::new());
        for source in &sources {
            let (front, has_more) = source.read(db, &[], step * source.count / left.max(1) + 1)?;
            ends.extend(front.last().filter(|_| has_more).map(Packed::id));
            fronts.push(front);
        }
        // Only so far have all sources been read.
        let end = ends.into_iter().min();
        let (through, mut marks) = (end.unwrap_or([u8::MAX; _]), Vec::new());
        for (source, front) in sources.into_iter().zip(&fronts) {
            let [from, to] = [self.moved, Some(through)]
                .map(|bound| front.partition_point(|mark| Some(mark.id()) <= bound));
            marks.extend(front[from..to].iter().filter(|mark| mark.left().expires > now));
            source.cut(db, through, to - from)?;
        }
        marks.sort_by_key(Packed::rank);
        // A mark is left only when no other with its id holds, so those that do hold are the same.
        marks.dedup_by_key(|mark| mark.rank());
        let target = sheaves.iter_mut().find(|sheaf| sheaf.id == self.target);
        target.expect("it lasts as long as its merge").append(db, &marks)?;
        self.moved = end;
        Ok(end.is_some())
    }
}
