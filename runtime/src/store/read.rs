//! Reading a channel, from its runs and its tail alike.

use moorline_core::id::MessageId;
use moorline_core::position::{Gap, GapReason, Position};
use moorline_core::rights::Right;
use moorline_core::store::{Cursor, Page, Read, Reply, Run, Start, records};

use super::log::{Log, Summary};
use super::{Error, Result, ShardId, Store, db};

impl Store {
    /// Serves a shard's read, and before that creates its `cursor` if there is one.
    pub(super) fn serve_read(
        &mut self,
        shard: ShardId,
        read: &Read,
        cursor: Option<&Cursor>,
    ) -> Result<Reply> {
        let mut from = 0;
        if let Some(user) = &read.member {
            let Some(membership) = self.admitted(user, Right::Subscribe, &read.channel)? else {
                return Ok(Reply::NotMember);
            };
            from = membership.from;
        }
        if let Some(cursor) = cursor
            && !self.enrol(&read.channel, cursor)?
        {
            return Ok(Reply::TooManyCursors);
        }
        if read.watch {
            self.watchers.watch(shard, &read.channel);
        }
        self.read(read, from).map(Reply::Page)
    }

    /// Reads as if the messages before offset `from` had been removed.
    pub(super) fn read(&mut self, read: &Read, from: u64) -> Result<Page> {
        let key = self.log(&read.channel)?;
        self.trim(key)?;
        let log = &self.logs.all[key];
        let (Summary { head, floor, .. }, hidden) = (log.summary, from.saturating_sub(1));
        let floor = self.collect(log, hidden.clamp(floor.offset, head.offset), 0, 0)?.before;
        let (asked, run) = match &read.start {
            Start::After(asked) => (Some(*asked), self.read_after(log, floor, *asked, read)?),
            Start::Cursor(cursor) => {
                let asked = self.cursor(&read.channel, cursor)?;
                (Some(asked), self.read_after(log, floor, asked, read)?)
            }
            Start::Last(count) => {
                let after = head.offset.saturating_sub(*count).max(floor.offset);
                (None, self.collect(log, after, read.limit, read.bytes)?)
            }
            Start::Before(offset) => (None, self.read_before(log, floor, *offset, read)?),
        };
        Ok(Page {
            asked: asked.unwrap_or(run.before),
            run,
            floor,
            head,
            is_early: hidden > head.offset,
            edition: self.edition,
        })
    }

    /// Whether `position` is from a log that was wiped or rolled back.
    pub(super) fn is_lost(&mut self, channel: &str, position: Position) -> Result<bool> {
        let key = self.log(channel)?;
        let log = &self.logs.all[key];
        let Summary { head, floor, .. } = log.summary;
        let found =
            self.collect(log, position.offset.clamp(floor.offset, head.offset), 0, 0)?.before;
        Ok(Gap::between(position, found, floor).is_some_and(|gap| gap.reason == GapReason::Reset))
    }

    fn read_after(&self, log: &Log, floor: Position, asked: Position, read: &Read) -> Result<Run> {
        let nearest = asked.offset.clamp(floor.offset, log.summary.head.offset);
        let run = self.collect(log, nearest, read.limit, read.bytes)?;
        match asked.id.filter(|_| !asked.agrees_with(run.before)) {
            Some(id) => {
                self.collect(log, self.newest_up_to(log, floor, id)?, read.limit, read.bytes)
            }
            None => Ok(run),
        }
    }

    /// The offset of the newest message whose id is not above `id`, or the floor's.
    fn newest_up_to(&self, log: &Log, floor: Position, id: MessageId) -> Result<u64> {
        let (mut low, mut high) = (floor.offset, log.summary.head.offset);
        while low < high && floor.id < Some(id) {
            let middle = low + (high - low).div_ceil(2);
            if self.collect(log, middle, 0, 0)?.before.id <= Some(id) {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        Ok(low)
    }

    fn read_before(&self, log: &Log, floor: Position, offset: u64, read: &Read) -> Result<Run> {
        let floor = floor.offset;
        let last = offset.saturating_sub(1).clamp(floor, log.summary.head.offset);
        let mut earliest = last.saturating_sub(read.limit as u64).max(floor);
        let (mut after, mut bytes) = (last, 0);
        while after > earliest {
            let sizes: Vec<_> = self.with_run(log, after, |before, packed| {
                records(packed).take((after - before.offset) as usize).map(|r| r.size()).collect()
            })?;
            for size in sizes.into_iter().rev().take((after - earliest) as usize) {
                bytes += size;
                if bytes > read.bytes && after < last {
                    earliest = after;
                    break;
                }
                after -= 1;
            }
        }
        self.collect(log, after, (last - after) as usize, usize::MAX)
    }

    /// The messages that follow offset `after`, which is from the floor's to the head's.
    fn collect(&self, log: &Log, after: u64, limit: usize, bytes: usize) -> Result<Run> {
        let Summary { head, floor, .. } = log.summary;
        let known = [head, floor].into_iter().find(|position| position.offset == after);
        let mut before = known.unwrap_or(Position::trusted(after));
        let (mut last, mut out) = (before, Vec::new());
        let mut end = after.saturating_add(limit as u64).min(head.offset);
        while last.offset < end || (known.is_none() && before.id.is_none()) {
            self.with_run(log, last.offset + 1, |mut previous, packed| {
                for record in records(packed) {
                    if previous.offset == after {
                        (before, last) = (previous, previous);
                    }
                    previous = Position::new(previous.offset + 1, record.id);
                    if previous.offset <= last.offset {
                        continue;
                    }
                    if !out.is_empty() && out.len() + record.size() > bytes {
                        end = last.offset;
                    }
                    if previous.offset > end {
                        break;
                    }
                    record.write(&mut out);
                    last = previous;
                }
            })?;
        }
        Ok(Run { before, last, packed: out.into() })
    }

    /// Shows `visit` the packed messages among which `offset` is, and the position before them.
    pub(super) fn with_run<T>(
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
