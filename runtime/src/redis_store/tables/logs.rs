//! Channels. A draft does not know where its messages will be: `commit.lua` puts each run at its
//! channel's head, so the positions that a draft gives are provisional.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use moorline_core::config::Config;
use moorline_core::events;
use moorline_core::id::MessageId;
use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::Record;
use moorline_core::store::engine::append::Left;
use moorline_core::store::engine::logs::{Logs, Reach, Summary};
use redis::Cmd;

use crate::redis_store::codec::Put;
use crate::redis_store::draft::{Draft, Halt, Step};
use crate::redis_store::layout::{Anchor, Field, Floor, Key, Lagging, Log, Marked};
use crate::redis_store::script::{Arguments, CHUNK};

/// A run is read whole, so it ends after this many bytes.
const RUN_BYTES: usize = 32 * 1024;
/// Redis's default `stream-node-max-bytes`. An entry's bytes stay until all of its node has gone.
const NODE_BYTES: usize = 4096;
/// Marks the offset of a provisional position. Below it are the number of the run in its
/// transaction and, in the low half, that of the message in its run.
const PROVISIONAL: u64 = 1 << 63;

/// What a draft does to channels.
#[derive(Debug, Default)]
pub(in crate::redis_store) struct Appends {
    runs: Vec<NewRun>,
    /// Each channel's latest run.
    latest: HashMap<Name, usize>,
    /// The run that got the last message.
    current: usize,
    pub messages: u64,
    /// About what they take in Redis.
    pub bytes: u64,
    /// The same, as of the last message that was given room, which may be yet to be pushed.
    pub(super) promised: u64,
    /// The marks left, with positions that may be provisional.
    pub(super) marks: HashMap<[u8; 16], Left>,
    /// Channels with their floors raised.
    pub trimmed: BTreeMap<Name, Log>,
    /// Channels that must be remembered even if they have had no message.
    pub(super) touched: BTreeSet<Name>,
}

#[derive(Debug)]
struct NewRun {
    channel: Name,
    /// The first run of that channel.
    first: usize,
    /// Their ids count the transaction's messages from 1.
    packed: Vec<u8>,
    count: u64,
    bodies: u64,
    last: u64,
    marks: Vec<([u8; 16], Vec<u8>)>,
}

/// The run and the place in it, if the position is provisional.
fn split(position: Position) -> Option<(usize, Position)> {
    let bits = position.offset.checked_sub(PROVISIONAL)?;
    Some(((bits >> 32) as usize, Position { offset: bits & u64::from(u32::MAX), ..position }))
}

/// The real position, given the anchors of the transaction's runs.
pub(in crate::redis_store) fn resolve(position: Position, anchors: &[Anchor]) -> Position {
    split(position).map_or(position, |(run, relative)| anchors[run].resolve(relative))
}

impl Appends {
    pub(in crate::redis_store) fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.trimmed.is_empty() && self.touched.is_empty()
    }

    /// The channel of each run.
    pub(in crate::redis_store) fn channels(&self) -> impl Iterator<Item = &Name> {
        self.runs.iter().map(|run| &run.channel)
    }

    pub(in crate::redis_store) fn write_floors(&self, script: &mut Cmd) {
        for (channel, log) in &self.trimmed {
            script.arg(&**channel).arg(log.born.bytes()).arg(log.floor.bytes());
        }
        script.end();
        self.touched.iter().for_each(|channel| _ = script.arg(&**channel));
        script.end();
    }

    pub(in crate::redis_store) fn write_runs(&self, config: &Config, script: &mut Cmd) {
        let mut runs = Vec::from_iter((0u64..).zip(&self.runs));
        runs.sort_by_key(|(_, run)| run.first);
        let channels = Vec::from_iter(runs.chunk_by(|a, b| a.1.first == b.1.first));
        for chunk in channels.chunks(CHUNK) {
            script.arg(chunk.len());
            chunk.iter().for_each(|runs| _ = script.arg(&*runs[0].1.channel));
            for &runs in chunk {
                for (index, NewRun { packed, count, bodies, last, marks, .. }) in runs {
                    script.arg((index, count, bodies, last).bytes()).arg(packed);
                    marks.iter().for_each(|(id, value)| _ = script.arg(&id[..]).arg(value));
                    script.end();
                }
                script.end();
                let hooks = config.webhooks.iter().filter(|hook| hook.follows(&runs[0].1.channel));
                hooks.for_each(|hook| _ = script.arg(&*hook.name));
                script.end();
            }
        }
        script.end();
    }

    /// The run to which a message for `channel` is added.
    fn open_run(&mut self, channel: &str) -> usize {
        let is_current = self.runs.get(self.current).is_some_and(|run| *run.channel == *channel);
        let latest =
            if is_current { Some(self.current) } else { self.latest.get(channel).copied() };
        self.current =
            latest.filter(|&run| self.runs[run].packed.len() < RUN_BYTES).unwrap_or_else(|| {
                let (channel, packed, marks) = (Name::from(channel), Vec::new(), Vec::new());
                self.latest.insert(channel.clone(), self.runs.len());
                let first = latest.map_or(self.runs.len(), |run| self.runs[run].first);
                self.runs.push(NewRun {
                    channel,
                    first,
                    packed,
                    count: 0,
                    bodies: 0,
                    last: 0,
                    marks,
                });
                self.runs.len() - 1
            });
        self.current
    }
}

impl Draft<'_> {
    /// The channel's record. It is no premise, or every reader of a hot channel would fail.
    pub(super) fn log(&mut self, channel: &str) -> Step<Log> {
        let appends = &self.effects.appends;
        if appends.latest.contains_key(channel) {
            return Err(Halt::TooEarly);
        }
        match appends.trimmed.get(channel) {
            Some(&log) => Ok(log),
            None => Ok(self.peek(&Key::Channels.at(channel))?.unwrap_or_default()),
        }
    }

    /// Makes it a premise that nothing is appended to the channel.
    pub(super) fn pin_head(&mut self, channel: &str) -> Step {
        self.rely_on::<Log>(&Key::Channels.at(channel)).map(drop)
    }

    /// Has the head read with `cursor` if that is still to be read. One beyond a head that was read
    /// earlier would seem to be from a lost log.
    pub(super) fn read_head_with(&mut self, channel: &str, cursor: &Field) {
        if !self.snapshot.fields.contains_key(cursor) {
            self.wanted.fields.insert(Key::Channels.at(channel));
        }
    }

    /// A mark of a message in this draft is written with its run, whose anchor it needs.
    pub(super) fn leave_mark(&mut self, id: [u8; 16], left: Left) {
        let Left { fingerprint, position, expires } = left;
        let appends = &mut self.effects.appends;
        appends.marks.insert(id, left);
        appends.bytes += 192;
        if let Some((run, relative)) = split(position) {
            appends.runs[run].marks.push((id, (fingerprint, expires, relative).bytes()));
        } else {
            let marked =
                Marked { fingerprint, expires, relative: position, anchor: Anchor::default() };
            self.effects.fields.insert(Key::Marks.at(id), Some(marked.bytes()));
        }
    }
}

impl Logs for Draft<'_> {
    fn summary(&mut self, channel: &str) -> Step<Summary> {
        Ok(self.log(channel)?.summary())
    }

    fn with_run<V>(
        &mut self,
        channel: &str,
        offset: u64,
        reach: Reach,
        visit: impl FnOnce(Position, &[u8]) -> V,
    ) -> Step<V> {
        if let Some(run) = self.snapshot.run(channel, offset) {
            return Ok(visit(run.before, &run.packed));
        }
        if self.snapshot.sought.contains(&(channel.into(), offset)) {
            return Err(Halt::Overtaken);
        }
        self.foresee(channel, offset, reach);
        Err(Halt::Wanting)
    }

    fn foresee(&mut self, channel: &str, offset: u64, reach: Reach) {
        if !self.is_astray && self.snapshot.run(channel, offset).is_none() {
            let run = (channel.into(), offset);
            if !self.snapshot.sought.contains(&run) {
                let wanted = self.wanted.runs.entry(run).or_insert(reach);
                *wanted = if reach.messages > wanted.messages { reach } else { *wanted };
            }
        }
    }

    fn push(&mut self, channel: &str, body: &[u8]) -> Step<Position> {
        let appends = &mut self.effects.appends;
        let (index, time, stamp) = (appends.open_run(channel), self.time.wall, self.time.steady);
        appends.messages += 1;
        let id = MessageId::new(appends.messages).expect("it was just counted");
        let (run, record) = (&mut appends.runs[index], Record { id, time, stamp, body });
        record.write(&mut run.packed);
        appends.bytes += record.size() as u64 + if run.count == 0 { 64 } else { 0 };
        (run.count, run.bodies, run.last) =
            (run.count + 1, run.bodies + body.len() as u64, id.get());
        Ok(Position::new(PROVISIONAL | (index as u64) << 32 | run.count, id))
    }

    fn push_event(&mut self, body: &[u8]) -> Step {
        self.push(events::CHANNEL, body).map(drop)
    }

    /// What is removed is read first, and Redis serves nobody else meanwhile.
    fn removal_unit(&self) -> u64 {
        16 * 1024
    }

    fn raise_floor(&mut self, channel: &str, left: Summary) -> Step {
        for hook in self.node.config.webhooks.iter().filter(|hook| hook.follows(channel)) {
            self.rely_on::<Lagging>(&Key::Backlog.at((&hook.name, channel)))?;
        }
        let log = self.log(channel)?;
        let floor =
            Floor { position: left.floor, bytes: log.total - left.bytes, oldest: left.oldest };
        self.effects.appends.trimmed.insert(channel.into(), Log { floor, ..log });
        Ok(())
    }

    /// An entry cannot be changed, and its bytes stay while its node does. So the messages that
    /// may share either with erased ones move out of the stream, into a run of their own.
    fn wipe(&mut self, channel: &str) -> Step {
        let Summary { head, floor, .. } = self.summary(channel)?;
        let (mut last, mut kept) = (floor.offset, Vec::new());
        while last < head.offset && kept.len() < NODE_BYTES {
            let reach =
                Reach { messages: head.offset - last, bytes: NODE_BYTES, is_backward: false };
            self.with_run(channel, last + 1, reach, |before, packed| {
                let gone = (last - before.offset) as usize;
                for record in moorline_core::store::records(packed).skip(gone) {
                    record.write(&mut kept);
                    last += 1;
                }
            })?;
        }
        if last == head.offset {
            self.pin_head(channel)?;
        }
        let remnant = Bytes::from((last, Anchor { before: floor, base: 0 }, &kept[..]).bytes());
        self.put(Key::Remnants.at(channel), (!kept.is_empty()).then_some(&remnant))?;
        self.effects.cuts.push((channel.into(), (last < head.offset).then_some(last + 1)));
        Ok(())
    }
}
