//! The store, and the faults of the way to it.

use std::mem;
use std::sync::Arc;

use moorline::store::Store;
use moorline::store::rusqlite::{Connection, MAIN_DB};
use moorline_core::config::Config;
use moorline_core::store::{Event, Reply, Request};
use moorline_core::time::Now;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Well,
    /// Requests wait, and nothing is carried out.
    Stalled,
    /// Requests are carried out, and their replies and notices wait.
    Late,
    /// Requests fail, and nothing is carried out.
    Failing,
    /// Requests are carried out, and yet are answered as failed.
    Unsure,
}

pub(crate) struct Link {
    pub(crate) mode: Mode,
    pub(crate) loses_notices: bool,
    /// Every request that the shards have made.
    pub(crate) asked: Vec<Request>,
    store: Store,
    config: Arc<Config>,
    waiting: Vec<(usize, Request)>,
    events: [Vec<Event>; 2],
}

impl Link {
    pub(super) fn new(config: Arc<Config>, now: Now) -> Self {
        Self {
            mode: Mode::Well,
            loses_notices: false,
            asked: Vec::new(),
            store: Store::on(Connection::open_in_memory().unwrap(), config.clone(), 2, 1, now)
                .unwrap(),
            config,
            waiting: Vec::new(),
            events: Default::default(),
        }
    }

    /// How many of the requests so far are of this `kind`.
    pub(crate) fn count(&self, kind: impl Fn(&Request) -> bool) -> usize {
        self.asked.iter().filter(|request| kind(request)).count()
    }

    pub(crate) fn reads(&self) -> usize {
        self.count(|request| matches!(request, Request::Read(_)))
    }

    pub(crate) fn refuse_writes(&mut self, refuse: bool) {
        self.store.connection().pragma_update(None, "query_only", refuse).unwrap();
    }

    pub(crate) fn rows(&mut self, table: &str) -> i64 {
        let sql = format!("SELECT count(*) FROM {table}");
        self.store.connection().query_row(&sql, (), |row| row.get(0)).unwrap()
    }

    /// Lets the store do what is due. Its notices are lost.
    pub(super) fn upkeep(&mut self, now: Now) {
        self.store.execute(now, Vec::new());
    }

    pub(crate) fn back_up(&mut self) -> Vec<u8> {
        self.store.connection().serialize(MAIN_DB).unwrap().to_vec()
    }

    /// Goes back to a `backup`, and tells no shard.
    pub(crate) fn restore(&mut self, backup: &[u8], now: Now) {
        let mut connection = Connection::open_in_memory().unwrap();
        connection.deserialize_read_exact(MAIN_DB, backup, backup.len(), false).unwrap();
        self.store = Store::on(connection, self.config.clone(), 2, 2 << 48, now).unwrap();
    }

    pub(super) fn ask(&mut self, shard: usize, request: Request) {
        self.asked.push(request.clone());
        self.waiting.push((shard, request));
    }

    /// Answers all that waits, and says whether there was any.
    pub(super) fn commit(&mut self, now: Now) -> bool {
        if self.mode == Mode::Stalled || self.waiting.is_empty() {
            return false;
        }
        let requests = mem::take(&mut self.waiting);
        if self.mode == Mode::Failing {
            for (shard, _) in requests {
                self.events[shard].push(Event::Reply(Reply::Failed));
            }
            return true;
        }
        for (queue, events) in self.events.iter_mut().zip(self.store.execute(now, requests)) {
            queue.extend(events.into_iter().filter_map(|event| match event {
                Event::Reply(_) if self.mode == Mode::Unsure => Some(Event::Reply(Reply::Failed)),
                Event::Notice(_) if self.loses_notices => None,
                event => Some(event),
            }));
        }
        true
    }

    pub(super) fn take_events(&mut self, shard: usize) -> Vec<Event> {
        if self.mode == Mode::Late { Vec::new() } else { mem::take(&mut self.events[shard]) }
    }
}
