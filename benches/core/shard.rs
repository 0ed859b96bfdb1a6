//! A `Gateway` with sockets that take everything, and a store in memory whose time is not counted.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline::store::Store;
use moorline::store::rusqlite::Connection;
use moorline_core::config::Config;
use moorline_core::gateway::{Action, ConnId, Counters, Gateway, Stage};
use moorline_core::rules::Rule;
use moorline_core::time::{self, Now, WallTime};
use moorline_core::token::{Claims, Key};
use moorline_core::ws::{self, Kind};

pub(crate) const NOW: Now = Now { mono: time::Instant::ORIGIN, wall: WallTime(1_800_000_000_000) };
pub(crate) const MASK: Option<[u8; 4]> = Some([0x37, 0xfa, 0x21, 0x3d]);
const UPGRADE: &str = "GET /ws HTTP/1.1\r\nHost: gateway\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                       Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";

pub(crate) fn key() -> Key {
    Key::new(&[7; 32]).expect("32 bytes are enough")
}

pub(crate) fn claims(user: usize) -> Claims {
    let rooms = vec!["room:*".to_owned()];
    let (sub, iat) = (format!("user-{user}"), NOW.wall.seconds());
    Claims { sub, iat, subscribe: rooms.clone(), publish: rooms, ..Claims::default() }
}

pub(crate) struct Shard {
    gateway: Gateway,
    store: Store,
    subscribers: usize,
    /// The gateway's share of the time.
    spent: Duration,
}

impl Shard {
    /// One with so many subscribers of one channel.
    pub(crate) fn new(subscribers: usize) -> Self {
        // The clock stands still, so only a bound on size keeps the store small.
        let all = Rule::new("*".parse().expect("it is a pattern"));
        let rules = vec![Rule { max_messages: NonZeroU64::new(1000), ..all }];
        let mut config =
            Config { channels: rules.try_into().expect("there is one"), ..Config::default() };
        config.quotas.publish_size = 1 << 50;
        let config = Arc::new(config);
        let database = Connection::open_in_memory().expect("there is memory");
        let store = Store::on(database, config.clone(), 1, 1, NOW).expect("it is new");
        let gateway = Gateway::new(config, key(), [1; 32], NOW);
        let mut shard = Self { gateway, store, subscribers, spent: Duration::ZERO };
        for user in 0..subscribers {
            let conn = shard.join(user);
            shard.say(conn, [r#"{"type":"subscribe","channel":"room:0"}"#.into()]);
        }
        shard
    }

    /// The gateway's time for `turns` in each of which one client publishes `burst` messages.
    pub(crate) fn time(mut self, turns: u64, burst: u64, data: &str, keyed: bool) -> Duration {
        let publisher = self.join(self.subscribers);
        let publish = |seq: u64| {
            let key = if keyed {
                format!(r#","headers":{{"X-Idempotency-Key":"{seq:036}"}}"#)
            } else {
                String::new()
            };
            format!(r#"{{"type":"publish","seq":{seq},"channel":"room:0","data":{data}{key}}}"#)
        };
        self.spent = Duration::ZERO;
        for turn in 0..turns {
            self.say(publisher, (turn * burst + 1..=(turn + 1) * burst).map(publish));
        }
        let count = turns * burst;
        let Counters { stored, delivered, .. } = self.gateway.counters();
        assert_eq!([stored, delivered], [count, count * self.subscribers as u64]);
        self.spent
    }

    fn join(&mut self, user: usize) -> ConnId {
        let conn = self.gateway.handle_accept(NOW);
        self.feed(conn, &mut UPGRADE.as_bytes().to_vec());
        self.say(conn, [format!(r#"{{"type":"hello","token":"{}"}}"#, key().sign(&claims(user)))]);
        conn
    }

    fn say(&mut self, conn: ConnId, texts: impl IntoIterator<Item = String>) {
        let mut bytes = Vec::new();
        texts
            .into_iter()
            .for_each(|it| ws::write_frame(&mut bytes, Kind::Text, it.as_bytes(), MASK));
        self.feed(conn, &mut bytes);
    }

    /// Hands `bytes` over as the gateway will take them, and does all that follows.
    fn feed(&mut self, conn: ConnId, mut bytes: &mut [u8]) {
        let mut since = Instant::now();
        loop {
            let size = self.gateway.read_size(conn).min(bytes.len());
            if size > 0 {
                let read = bytes.split_off_mut(..size).expect("there are so many");
                self.gateway.handle_input(NOW, conn, read);
                continue;
            }
            let requests: Vec<_> =
                std::iter::from_fn(|| Some((0, self.gateway.poll_request()?))).collect();
            let is_quiet = !self.drain() && requests.is_empty();
            self.spent += since.elapsed();
            if is_quiet {
                return assert!(bytes.is_empty(), "the gateway reads on");
            }
            let events = self.store.execute(NOW, requests);
            since = Instant::now();
            events.into_iter().flatten().for_each(|event| self.gateway.handle_store(NOW, event));
        }
    }

    /// Says whether there was anything to do.
    fn drain(&mut self) -> bool {
        let mut was_busy = false;
        while let Some(transmit) = self.gateway.poll_transmit() {
            let (conn, count) = (transmit.conn, std::hint::black_box(transmit.bytes).len());
            self.gateway.handle_written(NOW, conn, count);
            was_busy = true;
        }
        while let Some(action) = self.gateway.poll_action() {
            assert!(!matches!(action, Action::Transition(it) if it.to == Stage::Closed));
            was_busy = true;
        }
        let is_due = self.gateway.next_deadline() <= NOW.mono;
        if is_due {
            self.gateway.handle_timeout(NOW);
        }
        was_busy || is_due
    }
}
