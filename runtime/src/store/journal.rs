//! The journal: one row per commit for changes that would otherwise dirty a page each.
//!
//! A *fold* lists what is in memory and writes it to its tables over the next commits. The rows
//! that were there when it began are then *spent*, and are deleted over the commits after that.
//! Replaying a change that has already reached its table does nothing, so a crash is harmless.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::mem;

use bytes::{Buf, BufMut};
use moorline_core::id::{MessageId, SessionId};
use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::quota::Spending;
use moorline_core::store::engine::append::Left;

use super::marks::{MarkId, Packed};
use super::{Error, Result, Store, db};

/// A fold begins when the journal holds as much as the disk's reserve allows, which also bounds
/// memory and the next start. Or else when its oldest row is so many milliseconds old: the first
/// once rows have ceased to come, and the second while they do, since a longer fold merges more.
const FOLD_AGE: [u64; 2] = [2000, 10_000];
/// Rows have ceased to come after so many milliseconds without one.
const LULL: u64 = 100;
/// The least that a commit folds: about a millisecond's work if nobody waits for it, or else less.
const FOLD_STEP: [usize; 2] = [128, 24];
/// Rows are deleted in spans of at least this many bytes.
const SPAN: usize = 128 * 1024;

/// One change. Its encoding is a tag and then its fields, numbers little-endian.
pub(super) enum Change<'a> {
    /// Packed messages of a channel, and the position that they follow.
    Run(&'a str, Position, &'a [u8]),
    /// A session's highest `seq`.
    Seq(SessionId, u64),
    Mark(MarkId, Left),
    /// The marks before this are in sheaves.
    MarksFolded,
    /// What a user has published.
    Spending(&'a str, Spending),
}

/// Something in memory that a fold must write. Sorted, these follow their tables' order.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Log(Name),
    Session(SessionId),
    Spending(Name),
}

#[derive(Debug, Default)]
pub(super) struct Journal {
    /// The row of the transaction in hand.
    row: Vec<u8>,
    /// The rows that no fold has taken on.
    open: Vec<Span>,
    fold: Option<Fold>,
    spent: VecDeque<Span>,
    /// When the last row was written.
    latest: u64,
}

/// Consecutive rows.
#[derive(Clone, Copy, Debug)]
struct Span {
    /// No change in them is older.
    since: u64,
    bytes: usize,
    last: i64,
}

#[derive(Debug)]
struct Fold {
    rows: Vec<Span>,
    /// Sorting them all at once would hold up a commit.
    items: BinaryHeap<Reverse<Item>>,
    /// How many items it began with.
    size: usize,
}

impl Journal {
    pub(super) fn add(&mut self, change: &Change<'_>) {
        change.write(&mut self.row);
    }

    /// Whether a fold, or the deleting that follows one, is under way.
    pub(super) fn is_folding(&self) -> bool {
        self.fold.is_some() || !self.spent.is_empty()
    }

    /// Whether it may hold a change made at `stamp`.
    pub(super) fn reaches_back_to(&self, stamp: u64) -> bool {
        let folding = self.fold.iter().flat_map(|fold| &fold.rows);
        let oldest = self.spent.iter().chain(folding).chain(&self.open).next();
        oldest.is_some_and(|rows| rows.since <= stamp)
    }

    fn note_row(&mut self, last: i64, bytes: usize, since: u64) {
        self.latest = since;
        match self.open.last_mut().filter(|span| span.bytes < SPAN) {
            Some(span) => (span.bytes, span.last) = (span.bytes + bytes, last),
            None => self.open.push(Span { since, bytes, last }),
        }
    }
}

impl Store {
    /// Writes this transaction's row.
    pub(super) fn write_journal(&mut self) -> Result<()> {
        let row = mem::take(&mut self.journal.row);
        if !row.is_empty() {
            self.db.run("INSERT INTO journal (changes) VALUES (?)", [&row])?;
            self.journal.note_row(self.db.0.last_insert_rowid(), row.len(), self.time.steady);
        }
        Ok(())
    }

    /// Begins a fold if one is due, and takes a step that gains on this transaction's row.
    pub(super) fn advance_fold(&mut self, is_sweep_due: bool, is_awaited: bool) -> Result<()> {
        let Journal { row, open, fold, latest, .. } = &self.journal;
        let (incoming, backlog) = (row.len(), self.room.backlog() as usize);
        let age = FOLD_AGE[usize::from(self.time.steady - latest < LULL)];
        let is_old = |oldest: &Span| self.time.steady - oldest.since >= age;
        let is_long = || open.iter().map(|span| span.bytes).sum::<usize>() >= backlog;
        if fold.is_none() && open.first().is_some_and(|oldest| is_old(oldest) || is_long()) {
            self.begin_fold()?;
        }
        // At this pace it is done before the next one is due.
        let least = FOLD_STEP[usize::from(is_awaited)];
        self.fold(|size| least.max((size * incoming).div_ceil(backlog * 3 / 4)))?;
        if is_sweep_due {
            self.marks.expire(&self.db, self.time.steady)?;
        }
        if self.marks.fill_a_sheaf(backlog / 4) {
            self.fold_marks()?;
        }
        self.marks.write_step(&self.db, self.time.steady, backlog / 4)?;
        self.delete_spent(incoming + incoming / 8)
    }

    /// Writes as many items as `step` gives for a fold of this size.
    fn fold(&mut self, step: impl FnOnce(usize) -> usize) -> Result<()> {
        let Some(mut fold) = self.journal.fold.take() else { return Ok(()) };
        for Reverse(item) in std::iter::from_fn(|| fold.items.pop()).take(step(fold.size)) {
            match item {
                Item::Log(name) => self.fold_log(&name)?,
                Item::Session(session) => self.fold_session(session)?,
                Item::Spending(user) => self.fold_spending(&user)?,
            }
        }
        if !fold.items.is_empty() {
            self.journal.fold = Some(fold);
            return Ok(());
        }
        if self.journal.open.is_empty() {
            self.logs.rest();
            self.marks.rest();
        }
        self.journal.spent.extend(fold.rows);
        Ok(())
    }

    fn begin_fold(&mut self) -> Result<()> {
        let logs = self.logs.all.iter().map(|(_, log)| Item::Log(log.name.clone()));
        let sessions = self.sessions.keys().copied().map(Item::Session);
        let spenders = self.spenders.keys().cloned().map(Item::Spending);
        let items: BinaryHeap<_> = logs.chain(sessions).chain(spenders).map(Reverse).collect();
        let rows = mem::take(&mut self.journal.open);
        self.journal.fold = Some(Fold { rows, size: items.len(), items });
        self.fold_marks()
    }

    fn fold_marks(&mut self) -> Result<()> {
        if self.marks.fold(&self.db)? {
            self.journal.add(&Change::MarksFolded);
        }
        Ok(())
    }

    /// Deletes just over `bytes` of spent rows. What is deleted is overwritten, which is free for
    /// the pages that the same commit fills again.
    fn delete_spent(&mut self, bytes: usize) -> Result<()> {
        let mut deleted = 0;
        while deleted <= bytes
            && let Some(span) = self.journal.spent.pop_front()
        {
            self.db.run("DELETE FROM journal WHERE id <= ?", [span.last])?;
            deleted += span.bytes;
        }
        Ok(())
    }

    /// Takes the messages of a channel that has no tail out of the rows that still hold them.
    pub(super) fn strike_from_journal(&mut self, channel: &str) -> Result<()> {
        let sql = "SELECT id, changes FROM journal WHERE instr(changes, ?) > 0";
        let read = |row: &rusqlite::Row<'_>| Ok((row.get::<_, i64>(0)?, row.get::<_, Vec<u8>>(1)?));
        for (id, row) in self.db.all(sql, [channel.as_bytes()], read)? {
            let mut kept = Vec::new();
            for change in Change::all(&row) {
                match change? {
                    Change::Run(name, ..) if name == channel => {}
                    other => other.write(&mut kept),
                }
            }
            if kept.len() < row.len() {
                self.db.run("UPDATE journal SET changes = ? WHERE id = ?", (kept, id))?;
            }
        }
        Ok(())
    }

    /// Rebuilds what is kept in memory from the database.
    pub(super) fn replay_journal(&mut self) -> Result<()> {
        self.logs.clear();
        self.sessions.clear();
        self.marks.load(&self.db)?;
        self.spenders.clear();
        self.edition = self.stored_edition()?;
        self.journal = Journal::default();
        let sql = "SELECT id, changes FROM journal ORDER BY id";
        for (id, row) in self.db.all(sql, (), |row| Ok((row.get(0)?, row.get::<_, Vec<u8>>(1)?)))? {
            self.journal.note_row(id, row.len(), 0);
            for change in Change::all(&row) {
                match change? {
                    Change::Run(channel, before, packed) => {
                        let key = self.log(channel)?;
                        self.logs.all[key].restore(before, packed);
                    }
                    Change::Seq(session, seq) => self.restore_seq(session, seq)?,
                    Change::Mark(id, left) => self.marks.put(id, left),
                    Change::MarksFolded => self.marks.forget_recent(),
                    Change::Spending(user, spending) => {
                        _ = self.spenders.insert(user.into(), spending)
                    }
                }
            }
        }
        Ok(())
    }
}

impl<'a> Change<'a> {
    fn write(&self, out: &mut Vec<u8>) {
        let put_position = |out: &mut Vec<u8>, position| {
            let (offset, id) = db::columns(position);
            out.put_i64_le(offset);
            out.put_i64_le(id);
        };
        let put_name = |out: &mut Vec<u8>, name: &str| {
            out.put_u8(name.len() as u8);
            out.put_slice(name.as_bytes());
        };
        match *self {
            Self::Run(channel, before, packed) => {
                out.put_u8(1);
                put_name(out, channel);
                put_position(out, before);
                out.put_u32_le(packed.len() as u32);
                out.put_slice(packed);
            }
            Self::Seq(session, seq) => {
                out.put_u8(2);
                out.put_slice(&session.0);
                out.put_u64_le(seq);
            }
            Self::Mark(id, left) => {
                out.put_u8(5);
                out.put_slice(&Packed::new(id, left).0);
            }
            Self::MarksFolded => out.put_u8(6),
            Self::Spending(user, spending) => {
                out.put_u8(4);
                put_name(out, user);
                out.put_u64_le(spending.bytes);
                out.put_u64_le(spending.until);
            }
        }
    }

    fn all(mut row: &'a [u8]) -> impl Iterator<Item = Result<Self>> {
        std::iter::from_fn(move || {
            let damaged = Error::Damaged("a row of the journal");
            (!row.is_empty()).then(|| Self::take(&mut row).ok_or(damaged))
        })
    }

    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        fn array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
            bytes.split_off(..N)?.try_into().ok()
        }
        fn name<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
            let length = bytes.try_get_u8().ok()?;
            str::from_utf8(bytes.split_off(..usize::from(length))?).ok()
        }
        let position = |bytes: &mut &[u8]| {
            let offset = bytes.try_get_u64_le().ok()?;
            Some(Position { offset, id: MessageId::new(bytes.try_get_u64_le().ok()?) })
        };
        Some(match bytes.try_get_u8().ok()? {
            1 => {
                let channel = name(bytes)?;
                let (before, length) = (position(bytes)?, bytes.try_get_u32_le().ok()?);
                Self::Run(channel, before, bytes.split_off(..length as usize)?)
            }
            2 => Self::Seq(SessionId(array(bytes)?), bytes.try_get_u64_le().ok()?),
            // A mark as formats 1 and 2 wrote it, with all of its data's SHA-256.
            3 => {
                let (id, fingerprint, _) = (array(bytes)?, array(bytes)?, array::<24>(bytes)?);
                let (position, expires) = (position(bytes)?, bytes.try_get_u64_le().ok()?);
                Self::Mark(id, Left { fingerprint, position, expires })
            }
            4 => {
                let (user, spent) = (name(bytes)?, bytes.try_get_u64_le().ok()?);
                Self::Spending(user, Spending { bytes: spent, until: bytes.try_get_u64_le().ok()? })
            }
            5 => array(bytes).map(Packed).map(|mark| Self::Mark(mark.id(), mark.left()))?,
            6 => Self::MarksFolded,
            _ => return None,
        })
    }
}
