//! The two stores, behind what the rig needs of either.

use std::cell::Cell;

use std::sync::Arc;

use moorline::redis_store::{Error, RedisSettings, RedisStore};
use moorline::store::Store;
use moorline::store::rusqlite::Connection;
use moorline_core::config::Config;
use moorline_core::store::{Event, Request};
use moorline_core::time::{Instant, Now};

use crate::redis::{self, Redis};

pub(crate) enum Backend {
    Sqlite(Box<Store>),
    Redis(Box<RedisStore>, Box<Place>),
}

/// A Redis, and a way to use it.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) server: Arc<Redis>,
    pub(crate) settings: RedisSettings,
}

impl Place {
    pub(crate) fn of(server: Redis) -> Self {
        Self { settings: settings(&server.url()), server: server.into() }
    }

    /// A new prefix in this thread's Redis, which is quick because it does not sync.
    pub(crate) fn new() -> Self {
        thread_local! {
            static SHARED: (Place, Cell<u32>) = (Place::of(Redis::with("")), Cell::new(0));
        }
        SHARED.with(|(place, count)| {
            let mut place = place.clone();
            place.settings.accept_data_loss = true;
            place.settings.prefix = format!("{}:", count.replace(count.get() + 1));
            place
        })
    }

    pub(crate) fn open(self, config: Arc<Config>, now: Now) -> Backend {
        Backend::Redis(open(&self.settings, config, now).unwrap().into(), self.into())
    }
}

pub(crate) fn settings(url: &str) -> RedisSettings {
    let mut settings = RedisSettings::default();
    settings.url = Some(url.parse().unwrap());
    settings
}

pub(crate) fn open(at: &RedisSettings, config: Arc<Config>, now: Now) -> Result<RedisStore, Error> {
    RedisStore::open(at, config, 1, now)
}

impl Backend {
    /// An empty store of the kind that the run is for.
    pub(crate) fn new(config: Arc<Config>, now: Now) -> Self {
        match redis::chosen() {
            Some(_) => Place::new().open(config, now),
            None => Self::sqlite(Connection::open_in_memory().unwrap(), config, now),
        }
    }

    pub(crate) fn sqlite(connection: Connection, config: Arc<Config>, now: Now) -> Self {
        Self::Sqlite(Store::on(connection, config, 1, 7, now).unwrap().into())
    }

    /// Loses all that was only in memory.
    pub(crate) fn restart(self, config: Arc<Config>, now: Now) -> Self {
        match self {
            Self::Sqlite(store) => Self::sqlite(store.into_connection(), config, now),
            Self::Redis(store, place) => {
                drop(store);
                let count = format!("PUBSUB NUMSUB {}0:all", place.settings.prefix);
                redis::wait("it has gone", || place.server.ask::<(String, u32)>(&count).1 == 0);
                place.open(config, now)
            }
        }
    }

    pub(crate) fn embedded(&mut self) -> &mut Store {
        let Self::Sqlite(store) = self else { panic!("the test is for SQLite") };
        store
    }

    pub(crate) fn into_connection(self) -> Connection {
        let Self::Sqlite(store) = self else { panic!("the test is for SQLite") };
        store.into_connection()
    }

    pub(crate) fn place(&self) -> &Place {
        let Self::Redis(_, place) = self else { panic!("the test is for Redis") };
        place
    }

    pub(crate) fn allow_writes(&mut self, allowed: bool) {
        match self {
            Self::Sqlite(it) => {
                it.connection().pragma_update(None, "query_only", !allowed).unwrap()
            }
            Self::Redis(_, place) => place
                .server
                .run(&format!("CONFIG SET min-replicas-to-write {}", u8::from(!allowed))),
        }
    }

    /// Redis lets the store's scripts go beyond `maxmemory`, so there all writes fail instead.
    pub(crate) fn allow_growth(&mut self, allowed: bool) {
        let Self::Sqlite(store) = self else { return self.allow_writes(allowed) };
        let pages = if allowed { u32::MAX - 1 } else { 1 };
        store.connection().pragma_update(None, "max_page_count", pages).unwrap();
    }

    /// One commit and one step of upkeep, with their notices.
    pub(crate) fn execute(&mut self, now: Now, requests: Vec<Request>) -> Vec<Event> {
        let requests = requests.into_iter().map(|it| (0, it)).collect();
        let store = match self {
            Self::Sqlite(store) => return store.execute(now, requests).remove(0),
            Self::Redis(store, _) => store,
        };
        let mut events = store.execute(now, requests).remove(0);
        if store.next_deadline() <= now.mono {
            events.extend(store.keep_up(now).remove(0));
        }
        store.await_notices(now);
        events.extend(store.execute(now, Vec::new()).remove(0));
        events
    }

    pub(crate) fn next_deadline(&self) -> Instant {
        match self {
            Self::Sqlite(store) => store.next_deadline(),
            Self::Redis(store, _) => store.next_deadline(),
        }
    }
}
