//! Reading a channel.

use super::logs::{Reach, Summary};
use super::{Done, Engine, Tables};
use crate::id::MessageId;
use crate::position::{Gap, GapReason, Position};
use crate::rights::Right;
use crate::store::{Cursor, Page, Read, Reply, Run, Start, records};

/// The part of a channel that a reader may see.
#[derive(Clone, Copy)]
struct View<'a> {
    channel: &'a str,
    floor: Position,
    head: Position,
}

impl View<'_> {
    fn nearest(self, offset: u64) -> u64 {
        offset.clamp(self.floor.offset, self.head.offset)
    }
}

impl<T: Tables> Engine<'_, T> {
    /// Serves a shard's read, and before that creates its `cursor` if there is one.
    pub(super) fn serve_read(&mut self, read: &Read, cursor: Option<&Cursor>) -> Done<T, Reply> {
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
        self.read(read, from).map(Reply::Page)
    }

    /// Reads as if the messages before offset `from` had been removed.
    pub(super) fn read(&mut self, read: &Read, from: u64) -> Done<T, Page> {
        self.trim(&read.channel)?;
        let (whole, hidden) = (self.view(&read.channel)?, from.saturating_sub(1));
        let view = View { floor: self.position_at(whole, whole.nearest(hidden))?, ..whole };
        let (asked, run) = match &read.start {
            Start::After(asked) => (Some(*asked), self.read_after(view, *asked, read)?),
            Start::Cursor(cursor) => {
                let asked = self.tables.cursor(&read.channel, cursor)?.unwrap_or_default();
                (Some(asked), self.read_after(view, asked, read)?)
            }
            Start::Last(count) => {
                let after = view.nearest(view.head.offset.saturating_sub(*count));
                (None, self.collect(view, after, read.limit, read.bytes)?)
            }
            Start::Before(offset) => (None, self.read_before(view, *offset, read)?),
        };
        Ok(Page {
            asked: asked.unwrap_or(run.before),
            run,
            floor: view.floor,
            head: view.head,
            is_early: hidden > view.head.offset,
            edition: self.tables.edition()?,
        })
    }

    /// Whether `position` is from a log that was wiped or rolled back.
    pub(super) fn is_lost(&mut self, channel: &str, position: Position) -> Done<T, bool> {
        let view = self.view(channel)?;
        let found = self.position_at(view, view.nearest(position.offset))?;
        Ok(Gap::between(position, found, view.floor)
            .is_some_and(|it| it.reason == GapReason::Reset))
    }

    fn view<'c>(&mut self, channel: &'c str) -> Done<T, View<'c>> {
        let Summary { head, floor, .. } = self.tables.summary(channel)?;
        Ok(View { channel, floor, head })
    }

    fn position_at(&mut self, view: View<'_>, offset: u64) -> Done<T, Position> {
        Ok(self.collect(view, offset, 0, 0)?.before)
    }

    fn read_after(&mut self, view: View<'_>, asked: Position, read: &Read) -> Done<T, Run> {
        let run = self.collect(view, view.nearest(asked.offset), read.limit, read.bytes)?;
        let Some(id) = asked.id.filter(|_| !asked.agrees_with(run.before)) else { return Ok(run) };
        let after = self.newest_up_to(view, id)?;
        self.collect(view, after, read.limit, read.bytes)
    }

    /// The offset of the newest message whose id is not above `id`, or the floor's.
    fn newest_up_to(&mut self, view: View<'_>, id: MessageId) -> Done<T, u64> {
        let (mut low, mut high) = (view.floor.offset, view.head.offset);
        while low < high && view.floor.id < Some(id) {
            let middle = low + (high - low).div_ceil(2);
            if self.position_at(view, middle)?.id <= Some(id) {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        Ok(low)
    }

    fn read_before(&mut self, view: View<'_>, offset: u64, read: &Read) -> Done<T, Run> {
        let last = view.nearest(offset.saturating_sub(1));
        let mut earliest = view.nearest(last.saturating_sub(read.limit as u64));
        let (mut after, mut bytes) = (last, 0);
        while after > earliest {
            let reach = Reach { messages: after - earliest, bytes: read.bytes, is_backward: true };
            let sizes = |before: Position, packed: &[u8]| -> Vec<_> {
                records(packed).take((after - before.offset) as usize).map(|it| it.size()).collect()
            };
            let sizes = self.tables.with_run(view.channel, after, reach, sizes)?;
            for size in sizes.into_iter().rev().take((after - earliest) as usize) {
                bytes += size;
                if bytes > read.bytes && after < last {
                    earliest = after;
                    break;
                }
                after -= 1;
            }
        }
        self.collect(view, after, (last - after) as usize, usize::MAX)
    }

    /// The messages that follow offset `after`, which is from the floor's to the head's.
    fn collect(&mut self, view: View<'_>, after: u64, limit: usize, bytes: usize) -> Done<T, Run> {
        let known = [view.head, view.floor].into_iter().find(|position| position.offset == after);
        let mut before = known.unwrap_or(Position::trusted(after));
        let (mut last, mut out) = (before, Vec::new());
        let mut end = after.saturating_add(limit as u64).min(view.head.offset);
        while last.offset < end || (known.is_none() && before.id.is_none()) {
            let reach = Reach::forward(end - last.offset, bytes.saturating_sub(out.len()));
            self.tables.with_run(
                view.channel,
                last.offset + 1,
                reach,
                |mut previous, packed| {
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
                },
            )?;
        }
        Ok(Run { before, last, packed: out.into() })
    }
}
