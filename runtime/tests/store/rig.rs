//! A store with one shard, clocks that the test moves, and the faults that a store must survive.

use std::sync::Arc;
use std::time::Duration;

use moorline::store::rusqlite::Connection;
use moorline_core::config::Config;
use moorline_core::dedup::Author;
use moorline_core::id::{Generation, SessionId};
use moorline_core::quota::Holder;
use moorline_core::resume::Proofs;
use moorline_core::time::{Instant, Now, WallTime};
use moorline_core::token::{Claims, Grant, Key};
use moorline_core::wire::Draft;
use serde_json::value::to_raw_value;

use crate::backend::Backend;

pub(crate) use moorline_core::dedup::Outcome;
pub(crate) use moorline_core::position::Position;
pub(crate) use moorline_core::store::*;
pub(crate) use moorline_core::token::TokenError;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(60 * 60);
pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub(crate) const START: Now = Now { mono: Instant::ORIGIN, wall: WallTime(1_800_000_000_000) };

/// The payload of a reply or an outcome that must be of this kind.
macro_rules! inside {
    ($value:expr, $kind:path) => {
        match $value {
            $kind(payload) => payload,
            other => panic!("expected {}, but got {other:?}", stringify!($kind)),
        }
    };
}
pub(crate) use inside;

/// A channel, a string as `data`, and perhaps an idempotency key.
pub(crate) type Publish<'a> = (&'a str, &'a str, Option<&'a str>);

pub(crate) struct Rig {
    pub(crate) store: Backend,
    pub(crate) now: Now,
    pub(crate) config: Arc<Config>,
    /// The shard as which sessions are opened.
    pub(crate) holder: Holder,
    /// How many it has opened.
    pub(crate) sessions: u8,
}

impl Rig {
    pub(crate) fn with(config: Config) -> Self {
        let config = Arc::new(config);
        Self::around(Backend::new(config.clone(), START), config, START)
    }

    /// On SQLite, whichever store the run is for.
    pub(crate) fn on(connection: Connection, config: Arc<Config>, now: Now) -> Self {
        Self::around(Backend::sqlite(connection, config.clone(), now), config, now)
    }

    pub(crate) fn around(store: Backend, config: Arc<Config>, now: Now) -> Self {
        // Only the log says why a request has failed.
        _ = tracing_subscriber::fmt().with_test_writer().try_init();
        Self { store, now, config, holder: holder(1), sessions: 0 }
    }

    /// Loses all that was only in memory, and starts again after being `stopped`.
    pub(crate) fn crash(self, stopped: Duration) -> Self {
        let now = Now { mono: Instant::ORIGIN, ..self.now + stopped };
        Self { store: self.store.restart(self.config.clone(), now), now, holder: holder(1), ..self }
    }

    /// Starts again at once, with other settings.
    pub(crate) fn reconfigured(self, config: Config) -> Self {
        Self { config: config.into(), ..self }.crash(Duration::ZERO)
    }

    /// While they are not `allowed`, all writes fail.
    pub(crate) fn allow_writes(&mut self, allowed: bool) {
        self.store.allow_writes(allowed);
    }

    /// Unless it is `allowed`, a write that needs more space fails.
    pub(crate) fn allow_growth(&mut self, allowed: bool) {
        self.store.allow_growth(allowed);
    }

    /// One commit, with one step of upkeep.
    pub(crate) fn execute(&mut self, requests: Vec<Request>) -> Vec<Event> {
        self.store.execute(self.now, requests)
    }

    pub(crate) fn has_upkeep(&self) -> bool {
        self.store.next_deadline() <= self.now.mono
    }

    pub(crate) fn new() -> Self {
        Self::with(Config::default())
    }

    /// Does the upkeep that is due, and gives the steps that it took.
    pub(crate) fn settle(&mut self) -> usize {
        let mut steps = 0;
        while self.has_upkeep() {
            assert!(self.execute(Vec::new()).is_empty() && steps < 10_000);
            steps += 1;
        }
        steps
    }

    /// Runs for `span`, an hour at a time.
    pub(crate) fn pass(&mut self, mut span: Duration) {
        while !span.is_zero() {
            self.now = self.now + span.min(HOUR);
            span = span.saturating_sub(HOUR);
            self.settle();
        }
    }

    /// Sets the wall clock forward or back.
    pub(crate) fn step_wall(&mut self, days: i64) {
        self.now.wall.0 = self.now.wall.0.checked_add_signed(days * 86_400_000).unwrap();
    }

    pub(crate) fn ask(&mut self, request: Request) -> Reply {
        let reply = |event| if let Event::Reply(reply) = event { Some(reply) } else { None };
        self.execute(vec![request]).into_iter().find_map(reply).unwrap()
    }

    /// A batch of the API's, or of a session's from this `seq` on.
    pub(crate) fn batch(&self, from: Option<(Hold, u64)>, all: &[Publish<'_>]) -> Request {
        let mut append = Append::default();
        append.begin(from.map(|(hold, _)| hold));
        for (seq, (channel, data, key)) in (from.map_or(0, |(_, seq)| seq)..).zip(all) {
            let headers = key.map(|key| serde_json::json!({"Idempotency-Key": key}));
            let headers = headers.map(|headers| to_raw_value(&headers).unwrap());
            let data = to_raw_value(data).unwrap();
            let draft = Draft::new(channel, &data, headers.as_deref()).unwrap();
            append.push(&self.config, Author::Api(None), seq, &draft).unwrap();
        }
        Request::Append(append.into())
    }

    pub(crate) fn append(
        &mut self,
        from: Option<(Hold, u64)>,
        all: &[Publish<'_>],
    ) -> Vec<Outcome> {
        match self.ask(self.batch(from, all)) {
            Reply::Appended(_, outcomes) => outcomes,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn publish(&mut self, channel: &str, data: &str) -> Position {
        inside!(self.append(None, &[(channel, data, None)])[0], Outcome::Stored)
    }

    pub(crate) fn publish_keyed(&mut self, channel: &str, key: &str) -> Outcome {
        self.append(None, &[(channel, key, Some(key))])[0]
    }

    pub(crate) fn read(&mut self, channel: &str, start: Start, limit: usize, bytes: usize) -> Page {
        let read =
            Read { channel: channel.into(), start, member: None, limit, bytes, watch: false };
        inside!(self.ask(Request::Read(read)), Reply::Page)
    }

    /// The `data` of every message that the channel still has.
    pub(crate) fn kept(&mut self, channel: &str) -> Vec<String> {
        let page = self.read(channel, Start::After(Position::START), usize::MAX, usize::MAX);
        page.run.messages().map(|(_, record)| data_of(&record)).collect()
    }

    pub(crate) fn describe(&mut self, channel: &str) -> ChannelInfo {
        inside!(self.ask(Request::Describe(channel.into())), Reply::Channel)
    }

    /// A token issued now, with the default life.
    pub(crate) fn token(&self, user: &str) -> Grant {
        let (key, iat) = (Key::new(&[7; 32]).unwrap(), self.now.wall.seconds());
        let token = key.sign(&Claims { sub: user.into(), iat, ..Claims::default() });
        key.verify(&token, self.now.wall, &self.config.tokens).unwrap()
    }

    pub(crate) fn open(&mut self, grant: &Grant) -> Result<Hold, TokenError> {
        self.sessions += 1;
        let (hold, proofs) = (hold(self.sessions), Proofs { current: [1; 16], previous: None });
        match self.ask(Request::Open { hold, holder: self.holder, proofs, grant: grant.clone() }) {
            Reply::Claimed(_) => Ok(hold),
            other => Err(inside!(other, Reply::TokenRefused)),
        }
    }

    pub(crate) fn session(&mut self, user: &str) -> Hold {
        self.open(&self.token(user)).unwrap()
    }

    pub(crate) fn lives(&mut self, hold: Hold) -> bool {
        matches!(self.ask(Request::Load(hold.session)), Reply::Session(_))
    }

    /// Gives where the cursor then is.
    pub(crate) fn ack(&mut self, hold: Hold, channel: &str, to: Position) -> Position {
        inside!(self.ask(Request::Ack(hold, channel.into(), cursor(), to)), Reply::Cursor)
    }
}

/// The hold of the session that a rig opened as its `nth`.
pub(crate) fn hold(nth: u8) -> Hold {
    Hold { session: SessionId([nth; 16]), generation: Generation(nth.into()) }
}

pub(crate) fn holder(number: u64) -> Holder {
    Holder(number.try_into().unwrap())
}

pub(crate) fn cursor() -> Cursor {
    Cursor { user: Some("ann".into()), name: "phone".into() }
}

/// The last string in the body.
pub(crate) fn data_of(record: &Record<'_>) -> String {
    str::from_utf8(record.body).unwrap().rsplit('"').nth(1).unwrap().into()
}
