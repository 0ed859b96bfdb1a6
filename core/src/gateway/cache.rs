//! Recent and lately read messages, encoded once as frames for every reader on the shard.
//!
//! The cache is bounded in bytes and in age, and drops its oldest chunks first. A reader who
//! misses it reads the store.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::channels::ChannelKey;
use super::ledger::Ledger;
use crate::config::Buffers;
use crate::id::MessageId;
use crate::position::Position;
use crate::store::Run;
use crate::time::Instant;
use crate::wire::outbound::Messages;
use crate::ws;

/// What a chunk costs apart from its frames: itself, its index entry and its allocations.
const CHUNK_BYTES: usize = 192;

#[derive(Debug, Default)]
pub(super) struct Cache {
    /// Oldest first.
    chunks: VecDeque<Chunk>,
    /// How many chunks have been dropped, which is the number of the first one kept.
    dropped: u64,
    /// A chunk's number by its channel and last offset. No indexed chunk lies within another, so
    /// they are in the order of their first offsets too.
    index: BTreeMap<(ChannelKey, u64), u64>,
    bytes: usize,
    /// All frames that are alive, whether here or only in a reader's queue.
    ledger: Ledger,
    /// Those that are here.
    kept: usize,
}

/// Consecutive messages of one channel, never none.
#[derive(Debug)]
struct Chunk {
    channel: ChannelKey,
    before: Position,
    /// Each message's id, and where its frame ends.
    ends: Vec<(MessageId, usize)>,
    frames: Bytes,
    added: Instant,
}

/// Frames that follow a reader's position.
pub(super) struct Span<'a> {
    pub frames: Bytes,
    first: u64,
    ends: &'a [(MessageId, usize)],
}

impl Span<'_> {
    pub(super) fn positions(
        &self,
    ) -> impl DoubleEndedIterator<Item = Position> + ExactSizeIterator {
        self.ends.iter().enumerate().map(|(n, &(id, _))| Position::new(self.first + n as u64, id))
    }
}

impl Chunk {
    fn last(&self) -> u64 {
        self.before.offset + self.ends.len() as u64
    }

    fn size(&self) -> usize {
        CHUNK_BYTES + self.frames.len() + size_of_val(&self.ends[..])
    }
}

impl Cache {
    /// Up to `count` messages after `position`, within `bytes` unless the first alone is larger.
    /// Nothing if they are not here, or if what is here does not follow that very message.
    pub(super) fn after(
        &self,
        channel: ChannelKey,
        position: Position,
        count: usize,
        bytes: usize,
    ) -> Option<Span<'_>> {
        let chunk = self.first_beyond(channel, position.offset)?;
        let skip = position.offset.checked_sub(chunk.before.offset)? as usize;
        let (previous, start) = match skip.checked_sub(1).map(|index| chunk.ends[index]) {
            Some((id, end)) => (Position::new(position.offset, id), end),
            None => (chunk.before, 0),
        };
        if !previous.agrees_with(position) {
            return None;
        }
        let rest = &chunk.ends[skip..];
        let fitting = rest.partition_point(|&(_, end)| end - start <= bytes);
        let ends = &rest[..fitting.clamp(1, count)];
        let frames = chunk.frames.slice(start..ends[ends.len() - 1].1);
        Some(Span { frames, first: position.offset + 1, ends })
    }

    fn first_beyond(&self, channel: ChannelKey, offset: u64) -> Option<&Chunk> {
        let (_, number) = self.index.range((channel, offset + 1)..=(channel, u64::MAX)).next()?;
        Some(&self.chunks[(number - self.dropped) as usize])
    }

    /// Encodes `run`. Room is made first, so its chunks stay at least until the next insert.
    pub(super) fn insert(
        &mut self,
        channel: ChannelKey,
        name: &str,
        run: &Run,
        buffers: &Buffers,
        now: Instant,
    ) {
        let encoder = Messages::of(name);
        let mut left = run.packed.len() + run.count() * encoder.overhead();
        // The old go too, a few at a time, or else a second's worth would go at once.
        self.drop_oldest_while(|cache, oldest| {
            cache.bytes + left > buffers.cache_size || now - oldest.added >= buffers.cache_age
        });
        let mut messages = run.messages().peekable();
        let mut before = run.before;
        while messages.peek().is_some() {
            // A stalled reader keeps the chunk that it is in alive, so chunks stay small.
            let mut frames = Vec::with_capacity(left.min(buffers.write_size + 1024));
            let (mut ends, mut last) = (Vec::new(), before);
            while let Some((at, record)) = messages.next_if(|_| frames.len() < buffers.write_size) {
                ws::write_text(&mut frames, None, |out| encoder.write(out, at, &record));
                ends.push((record.id, frames.len()));
                last = at;
            }
            left = left.saturating_sub(frames.len());
            let frames = self.ledger.enter(frames);
            ends.shrink_to_fit();
            self.add(Chunk { channel, before, ends, frames, added: now });
            before = last;
        }
    }

    fn add(&mut self, new: Chunk) {
        let (from, to) = (new.before.offset, new.last());
        let mut beyond = from;
        while let Some(old) =
            self.first_beyond(new.channel, beyond).filter(|c| c.before.offset < to)
        {
            let (old_from, old_to) = (old.before.offset, old.last());
            if (from <= old_from && old_to <= to) || (old_from <= from && to <= old_to) {
                self.index.remove(&(new.channel, old_to));
            }
            beyond = old_to;
        }
        self.index.insert((new.channel, to), self.dropped + self.chunks.len() as u64);
        self.bytes += new.size();
        self.kept += new.frames.len();
        self.chunks.push_back(new);
    }

    /// Stops serving what is held of `channel`. Its memory goes when its turn comes.
    pub(super) fn forget(&mut self, channel: ChannelKey) {
        while let Some((&key, _)) = self.index.range((channel, 0)..=(channel, u64::MAX)).next() {
            self.index.remove(&key);
        }
    }

    pub(super) fn forget_all(&mut self) {
        self.index.clear();
    }

    /// Lets go of the frames of whatever is no longer served, without waiting for their turn.
    pub(super) fn free_forgotten(&mut self) {
        for (chunk, number) in self.chunks.iter_mut().zip(self.dropped..) {
            if self.index.get(&(chunk.channel, chunk.last())) != Some(&number) {
                let freed = std::mem::take(&mut chunk.frames).len();
                (self.bytes, self.kept) = (self.bytes - freed, self.kept - freed);
            }
        }
    }

    /// Drops what has been here too long, and what was forgotten and is next in turn.
    pub(super) fn expire(&mut self, buffers: &Buffers, now: Instant) {
        self.drop_oldest_while(|cache, oldest| {
            now - oldest.added >= buffers.cache_age || !cache.is_indexed(oldest)
        });
        if self.chunks.is_empty() {
            self.chunks = VecDeque::new();
        }
    }

    /// Whether the oldest chunk is the one that the index has in its place.
    fn is_indexed(&self, oldest: &Chunk) -> bool {
        self.index.get(&(oldest.channel, oldest.last())) == Some(&self.dropped)
    }

    fn drop_oldest_while(&mut self, must_go: impl Fn(&Self, &Chunk) -> bool) {
        while let Some(oldest) = self.chunks.front().filter(|oldest| must_go(self, oldest)) {
            let (size, frames) = (oldest.size(), oldest.frames.len());
            if self.is_indexed(oldest) {
                self.index.remove(&(oldest.channel, oldest.last()));
            }
            self.bytes -= size;
            self.kept -= frames;
            self.chunks.pop_front();
            self.dropped += 1;
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The bytes of dropped chunks that readers still have a part of.
    pub(super) fn dropped_bytes(&self) -> usize {
        self.ledger.bytes() - self.kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Record;
    use crate::time::WallTime;

    fn at(offset: u64) -> Position {
        Position { offset, id: MessageId::new(offset * 10) }
    }

    fn insert(cache: &mut Cache, buffers: &Buffers, after: u64, last: u64) {
        let mut packed = Vec::new();
        for id in (after + 1..=last).filter_map(|offset| at(offset).id) {
            Record { id, time: WallTime(1), stamp: 1, body: br#""data":1"# }.write(&mut packed);
        }
        let run = Run { before: at(after), last: at(last), packed: packed.into() };
        cache.insert(7, "c", &run, buffers, Instant::ORIGIN);
    }

    fn offsets(cache: &Cache, position: Position, count: usize, bytes: usize) -> Vec<u64> {
        let span = cache.after(7, position, count, bytes);
        span.map_or(Vec::new(), |span| span.positions().map(|p| p.offset).collect())
    }

    #[test]
    fn a_span_keeps_to_its_count_and_bytes_and_needs_the_right_id() {
        let mut cache = Cache::default();
        insert(&mut cache, &Buffers::default(), 2, 6);
        let frame = cache.after(7, at(2), 1, 1).unwrap().frames.len();
        assert_eq!(offsets(&cache, at(3), 9, 9999), [4, 5, 6]);
        assert_eq!(offsets(&cache, at(2), 2, 9999), [3, 4]);
        assert_eq!(offsets(&cache, at(3), 9, 2 * frame), [4, 5]);
        assert_eq!(offsets(&cache, at(3), 9, 1), [4]);
        for missing in
            [at(1), at(6), Position { offset: 3, ..at(4) }, Position { offset: 2, ..at(4) }]
        {
            assert_eq!(offsets(&cache, missing, 9, 9999), [0; 0]);
        }
    }

    #[test]
    fn the_latest_insert_is_found_however_ranges_overlap() {
        let ranges = || (0..6).flat_map(|from| (from + 1..7).map(move |to| (from, to)));
        for (a, b, c) in
            ranges().flat_map(|a| ranges().flat_map(move |b| ranges().map(move |c| (a, b, c))))
        {
            let mut cache = Cache::default();
            for (from, to) in [a, b, c] {
                insert(&mut cache, &Buffers::default(), from, to);
            }
            for offset in c.0..c.1 {
                assert_eq!(offsets(&cache, at(offset), 1, 1), [offset + 1], "{a:?} {b:?} {c:?}");
            }
        }
    }

    #[test]
    fn the_oldest_chunks_go_when_it_is_full_or_old() {
        let buffers = Buffers { cache_size: 2000, ..Buffers::default() };
        let mut cache = Cache::default();
        for offset in 0..100 {
            insert(&mut cache, &buffers, offset, offset + 1);
            assert!(cache.bytes() <= 2000 + CHUNK_BYTES);
        }
        assert_eq!(
            (offsets(&cache, at(0), 1, 1), offsets(&cache, at(95), 1, 1)),
            (vec![], vec![96])
        );
        cache.expire(&buffers, Instant::ORIGIN + buffers.cache_age / 2);
        assert!(cache.bytes() > 1000);
        cache.expire(&buffers, Instant::ORIGIN + buffers.cache_age);
        assert_eq!((cache.bytes(), cache.index.len()), (0, 0));
    }
}
