//! The embedded store: the tables of `moorline_core::store::engine` on SQLite.
//!
//! [`Store::execute`] carries out any number of requests in one transaction and returns only once
//! it is synced. It blocks and reads no clock, so a server runs it on a thread of its own and a
//! simulator calls it directly.
//!
//! A commit that touches many channels, sessions or keys would dirty a page for each. Such changes
//! go into one journal row instead and stay in memory, from where they are folded into their
//! tables later, merged and sorted.

mod append;
mod backlog;
mod cursors;
mod db;
mod erase;
mod expiry;
mod journal;
mod log;
mod marks;
mod members;
mod presence;
mod quotas;
mod room;
mod runs;
mod sessions;
mod signals;
mod tokens;
mod transaction;

use std::path::Path;
use std::sync::Arc;

use moorline_core::config::Config;
use moorline_core::hash;
use moorline_core::id::Snowflakes;
use moorline_core::store::engine::Transaction;
use moorline_core::store::engine::seats::Vigil;
use moorline_core::store::engine::watchers::{Topic, Watchers};
use moorline_core::store::members::Edition;
use moorline_core::store::{Event, Notice, Reading, Reply, Request, SteadyClock};
use moorline_core::time::{Instant, Now, WallTime};
use rusqlite::Connection;

pub(crate) use backlog::warn_of_removal;
pub use db::FORMAT;
pub(crate) use db::format_of;
pub use room::{Disk, Survey};
pub use rusqlite;

/// Numbers the shards of one store, from 0.
pub type ShardId = usize;

type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the store could not open, or could not commit.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// SQLite or the disk failed.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    /// A later Moorline wrote this data.
    #[error(
        "the data has format version {0}, newer than this Moorline's {FORMAT}; it is untouched"
    )]
    NewerFormat(i64),
    /// The file is a database of some other program.
    #[error("the file is not a Moorline database; it is untouched")]
    Foreign,
    /// Something that was stored cannot be read.
    #[error("the data is damaged: {0}")]
    Damaged(&'static str),
}

/// The store.
#[derive(Debug)]
pub struct Store {
    db: db::Db,
    config: Arc<Config>,
    ids: Snowflakes,
    clock: SteadyClock,
    /// The time of the transaction in hand.
    time: Reading,
    /// The reading in the database.
    saved: Reading,

    logs: log::Logs,
    sessions: sessions::Publishers,
    marks: marks::Marks,
    spenders: quotas::Spenders,
    journal: journal::Journal,
    edition: Edition,
    /// Whether all those must be rebuilt, because a transaction failed.
    stale: bool,
    /// Whether a transaction has failed since the last one that wrote. Reads may work meanwhile.
    failing: bool,
    /// Whether messages have been erased since the log of commits was last emptied for that.
    must_wipe: bool,
    /// Whether the webhooks in the database may not yet be those of the configuration.
    must_enrol: bool,

    holders: sessions::Holders,
    room: room::Room,
    sweep: expiry::Sweep,
    vigil: Vigil,
    forgotten: tokens::Forgotten,
    watchers: Watchers,
    signallers: signals::Signallers,
}

impl Store {
    /// Opens or creates the database at `path`, for so many `shards`.
    pub fn open(
        path: &Path,
        config: Arc<Config>,
        shards: usize,
        seed: u64,
        now: Now,
    ) -> Result<Self> {
        Self::on(Connection::open(path)?, config, shards, seed, now)
    }

    /// Opens the store on any database, such as one in memory.
    pub fn on(
        connection: Connection,
        config: Arc<Config>,
        shards: usize,
        seed: u64,
        now: Now,
    ) -> Result<Self> {
        let mut store = Self::load(connection, config, shards, seed, now)?;
        // A killed process may have left a commit written and not synced. This one syncs it,
        // before anything can be answered from it.
        store.touch()?;
        store.transact(now, Vec::new())?;
        Ok(store)
    }

    /// Opens a database of this format that another process has open, but is not writing to. Nothing
    /// is written before the first [`execute`](Self::execute), so until then the other may go on.
    pub fn inherit(
        path: &Path,
        config: Arc<Config>,
        shards: usize,
        seed: u64,
        now: Now,
    ) -> Result<Self> {
        let mut store = Self::load(Connection::open(path)?, config, shards, seed, now)?;
        store.db.0.execute_batch("PRAGMA query_only = ON; BEGIN")?;
        store.replay_journal()?;
        store.db.0.execute_batch("COMMIT; PRAGMA query_only = OFF")?;
        store.stale = false;
        Ok(store)
    }

    fn load(
        connection: Connection,
        config: Arc<Config>,
        shards: usize,
        seed: u64,
        now: Now,
    ) -> Result<Self> {
        let db = db::Db::prepare(connection)?;
        let meta = db.one("SELECT last_id, steady, wall FROM meta", (), |row| {
            let (steady, wall) = (db::unsigned(row, 1)?, WallTime(db::unsigned(row, 2)?));
            Ok((db::unsigned(row, 0)?, Reading { steady, wall }))
        })?;
        let (last_id, saved) = meta.ok_or(Error::Damaged("`meta` is empty"))?;
        let clock = SteadyClock::resume(saved, now);
        Ok(Self {
            // A new worker at each start keeps a restored backup from issuing a lost id again.
            ids: Snowflakes::new((seed >> 48) as u16, last_id),
            time: clock.read(now),
            logs: log::Logs::new(seed),
            sessions: hash::map(seed),
            marks: marks::Marks::new(seed),
            spenders: hash::map(seed),
            holders: sessions::Holders::new(clock.read(now).steady),
            room: room::Room::default(),
            journal: journal::Journal::default(),
            edition: Edition::default(),
            must_wipe: false,
            must_enrol: true,
            stale: true,
            failing: false,
            sweep: expiry::Sweep::new(now.mono),
            vigil: Vigil::default(),
            forgotten: tokens::Forgotten::load(&db, &config, now.wall)?,
            watchers: Watchers::new(shards, seed),
            signallers: signals::Signallers::new(seed),
            db,
            config,
            clock,
            saved,
        })
    }

    /// Carries out `requests` in order, and a small step of any upkeep that is due. Gives each
    /// shard's events in order. If the commit fails, every request is answered
    /// [`Reply::Failed`] and the store can be asked again.
    pub fn execute(&mut self, now: Now, requests: Vec<(ShardId, Request)>) -> Vec<Vec<Event>> {
        for (shard, request) in &requests {
            self.watchers.note(*shard, request, |_, _| {});
        }
        let askers: Vec<_> = requests.iter().map(|&(shard, _)| shard).collect();
        if let Err(error) = self.transact_with_room(now, requests) {
            self.undo();
            if !std::mem::replace(&mut self.failing, true) {
                tracing::error!(%error, "a commit failed; nothing in it was acknowledged");
            }
            self.sweep.rest(now.mono);
            askers.into_iter().for_each(|shard| self.watchers.reply(shard, Reply::Failed));
            self.watchers.tell(Topic::All, || Notice::Doubt);
        }
        self.watchers.take_events()
    }

    /// When to call [`execute`](Self::execute) even with no requests.
    pub fn next_deadline(&self) -> Instant {
        let is_behind = self.journal.is_folding() || self.marks.is_behind();
        if is_behind && !self.stale { Instant::ORIGIN } else { self.sweep.due() }
    }

    /// The database, for a copy or a fault that a test wants.
    pub fn connection(&mut self) -> &mut Connection {
        &mut self.db.0
    }

    /// Drops everything but the database, as a crash would.
    pub fn into_connection(self) -> Connection {
        self.db.0
    }

    /// Leaves nothing of a transaction that failed.
    fn undo(&mut self) {
        self.stale = true;
        self.signallers.undo();
        self.watchers.take_events();
        // Some errors end the transaction by themselves, and then there is nothing to undo.
        _ = self.db.run("ROLLBACK", ());
    }

    fn transact(&mut self, now: Now, requests: Vec<(ShardId, Request)>) -> Result<()> {
        self.time = self.clock.read(now);
        let changes = self.db.0.total_changes();
        let size =
            |request: &Request| if let Request::Append(it) = request { it.count() } else { 1 };
        let waiting: usize = requests.iter().map(|(_, request)| size(request)).sum();
        self.db.run("BEGIN", ())?;
        if self.stale {
            self.replay_journal()?;
        }
        if self.must_enrol {
            self.enrol_webhooks()?;
        }
        for (shard, request) in requests {
            // Appends in a row share a notice. Nothing else may get ahead of it.
            if !matches!(request, Request::Append(_)) {
                self.announce()?;
            }
            let reply = self.decide(|engine| engine.serve(&request))?;
            self.watchers.reply(shard, reply);
        }
        self.announce()?;
        let is_sweep_due = self.sweep.due() <= now.mono;
        if is_sweep_due {
            self.expire(now.mono, waiting)?;
        }
        self.settle_logs()?;
        // While writes fail, a fold would fail every read with it, so it is tried only now and then.
        if (!self.failing || is_sweep_due) && self.room.allows_fold(now.mono) {
            self.advance_fold(is_sweep_due, waiting > 0)?;
        }
        self.marks.read_step(&self.db)?;
        self.write_journal()?;
        let has_written = self.db.0.total_changes() != changes;
        if has_written || self.time.stepped_since(self.saved) {
            self.save_meta()?;
        }
        self.db.run("COMMIT", ())?;
        self.marks.commit();
        self.signallers.commit();
        (self.stale, self.must_enrol) = (false, false);
        if has_written && std::mem::take(&mut self.failing) {
            tracing::info!("commits work again");
        }
        self.wipe_log();
        self.shrink_files();
        Ok(())
    }

    fn save_meta(&mut self) -> Result<()> {
        let values = (self.ids.last() as i64, self.time.steady as i64, self.time.wall.0 as i64);
        self.db.run("UPDATE meta SET last_id = ?, steady = ?, wall = ?", values)?;
        self.saved = self.time;
        Ok(())
    }

    /// The steady time now.
    fn steady(&self) -> i64 {
        self.time.steady as i64
    }
}
