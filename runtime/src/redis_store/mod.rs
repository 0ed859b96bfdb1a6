//! The cluster's store: the tables of `moorline_core::store::engine` in Redis or Valkey.
//!
//! Each node decides its own transactions, with the same engine as the embedded store. It reads what
//! it needs in a few batched rounds, and then one script checks that those reads still hold and
//! writes. The same script publishes the notices, so they are in the order of the commits and
//! outlive the node that made them. Nothing is passed on to a shard before the replicas have it.

mod codec;
mod commit;
mod draft;
mod error;
mod layout;
mod link;
mod listener;
mod node;
mod notices;
mod peers;
mod script;
mod settings;
mod snapshot;
mod survey;
mod tables;
mod transact;
mod upkeep;
mod url;

use std::sync::Arc;
use std::time::Duration;

use moorline_core::config::Config;
use moorline_core::id::Snowflakes;
use moorline_core::store::engine::watchers::{Topic, Watchers};
use moorline_core::store::{Event, Notice, Reading, Reply, Request, SteadyClock};
use moorline_core::time::{Instant, Now};

pub use self::error::Error;
pub use self::layout::FORMAT;
use self::link::{Dialler, Link};
use self::listener::Heard;
use self::node::Node;
pub(crate) use self::peers::Peers;
use self::script::Header;
pub use self::settings::RedisSettings;
pub use self::url::RedisUrl;
use crate::os;
use crate::store::ShardId;

type Result<T, E = Error> = std::result::Result<T, E>;

/// The pause after a dial or an enrolment has failed, in which requests fail at once.
const REDIAL: Duration = Duration::from_millis(200);

/// One node's way to the store that all nodes share. Like the embedded store it blocks, and is
/// given the time.
#[derive(Debug)]
pub struct RedisStore {
    dialler: Dialler,
    link: Option<Link>,
    /// What went wrong last, unless it has worked since, and when Redis may be dialled again.
    trouble: Option<(String, std::time::Instant)>,
    node: Node,
    ids: Snowflakes,
    clock: SteadyClock,
    /// The time of the transaction in hand.
    time: Reading,
    seen: Seen,
    watchers: Watchers,
    sweep: upkeep::Sweep,
    /// Whether what a start writes is still to be written.
    must_enrol: bool,
}

/// What this node has learned of all the others from Redis's replies.
#[derive(Debug, Default)]
struct Seen {
    /// The highest id that it knows of, whether or not Redis still does.
    last: u64,
    /// The latest reply's.
    header: Header,
    is_rolled_back: bool,
}

impl Seen {
    fn note(&mut self, header: Header) {
        self.is_rolled_back |= header.last < self.header.last;
        self.header = header;
        self.issue(header.last);
    }

    fn issue(&mut self, id: u64) {
        self.last = self.last.max(id);
    }
}

impl RedisStore {
    /// Connects for so many `shards`, and refuses a Redis that could lose what it has acknowledged.
    pub fn open(
        settings: &RedisSettings,
        config: Arc<Config>,
        shards: usize,
        now: Now,
    ) -> Result<Self> {
        let mut store = Self::inherit(settings, config, shards, now)?;
        store.enrol()?;
        Ok(store)
    }

    /// [`open`](Self::open) for a start that may yet fail: nothing is written until the store is
    /// first used.
    pub fn inherit(
        settings: &RedisSettings,
        config: Arc<Config>,
        shards: usize,
        now: Now,
    ) -> Result<Self> {
        let [id, seed] = [os::random(), os::random()].map(u64::from_ne_bytes);
        let mut store = Self {
            dialler: Dialler::new(settings)?,
            link: None,
            trouble: None,
            must_enrol: true,
            node: Node::new(id, config),
            ids: Snowflakes::new(0, 0),
            clock: SteadyClock::resume(Reading::default(), now),
            time: Reading::default(),
            seen: Seen::default(),
            watchers: Watchers::new(shards, seed),
            sweep: upkeep::Sweep::new(now.mono),
        };
        let is_alone = store.connect()?;
        // While any node runs the clock is kept up, and this one's wall clock has no say.
        let saved = store.seen.header.clock;
        let is_kept_up = !is_alone && saved != Reading::default();
        let wall = if is_kept_up { now.wall } else { saved.wall };
        store.clock = SteadyClock::resume(Reading { wall, ..saved }, now);
        store.time = store.clock.read(now);
        store.node.started = if is_alone { store.time.steady } else { 0 };
        Ok(store)
    }

    /// From now on `bell` is called, on another thread, when there are notices. The next
    /// [`execute`](Self::execute) gives them.
    pub fn set_bell(&mut self, bell: impl Fn() + Send + Sync + 'static) {
        self.dialler.bell.set(bell);
    }

    /// Carries out `requests` in order, and gives each shard's events, with the notices that have
    /// come from any node. If Redis fails, every request is answered [`Reply::Failed`] and the store
    /// can be asked again.
    pub fn execute(&mut self, now: Now, requests: Vec<(ShardId, Request)>) -> Vec<Vec<Event>> {
        for (shard, request) in &requests {
            self.watchers.note(*shard, request, |topic, is_watched| {
                self.link.iter_mut().for_each(|link| link.listener.set(topic, is_watched));
            });
        }
        let (shards, requests): (Vec<_>, Vec<_>) =
            requests.iter().map(|(it, to)| (*it, to)).unzip();
        let (replies, heard) = self
            .with_link(now, |store| store.serve_durably(&requests))
            .unwrap_or_else(|| (vec![Reply::Failed; requests.len()], Vec::new()));
        if replies.iter().any(|reply| !matches!(reply, Reply::Failed))
            && self.trouble.take().is_some()
        {
            tracing::info!("Redis answers again");
        }
        shards
            .into_iter()
            .zip(replies)
            .for_each(|(shard, reply)| self.watchers.reply(shard, reply));
        // After the replies, which may be from an earlier edition than these.
        for Heard { topic, notice } in heard {
            match notices::topic(&topic) {
                Some(Topic::Backlog(hook)) if !self.node.duties.contains(hook) => {}
                Some(topic) => self.watchers.tell(topic, || notice),
                None => {}
            }
        }
        self.take_events()
    }

    /// Does a small step of upkeep. Call it at [`next_deadline`](Self::next_deadline).
    pub fn keep_up(&mut self, now: Now) -> Vec<Vec<Event>> {
        let is_behind = self.with_link(now, |store| store.sweep(now.mono));
        self.node.is_trim_due &= is_behind.is_some();
        self.sweep.rest(now.mono, is_behind == Some(true));
        self.take_events()
    }

    /// When there is upkeep to do.
    pub fn next_deadline(&self) -> Instant {
        self.sweep.due(&self.node)
    }

    /// Waits until the notices of everything that has been committed so far have come.
    pub fn await_notices(&mut self, now: Now) {
        self.with_link(now, |store| store.link()?.catch_up());
    }

    /// Leaves its duties to the other nodes at once. If it cannot, they have them a little later.
    pub fn resign(&mut self) {
        _ = self.work(|draft| draft.resign());
    }

    fn link(&mut self) -> Result<&mut Link> {
        self.link.as_mut().ok_or(Error::Away)
    }

    /// Says whether no other node is connected.
    fn connect(&mut self) -> Result<bool> {
        let mut link = self.dialler.dial()?;
        self.node.space = link.survey(&self.node.config.limits)?;
        self.seen.note(link.inspect()?);
        let is_alone = link.count_nodes()? == 0;
        self.watchers.topics().for_each(|topic| link.listener.set(topic, true));
        link.catch_up()?;
        // A new worker, above all that it knows of, keeps a promoted replica from issuing a lost id again.
        self.ids = Snowflakes::new(u16::from_ne_bytes(os::random()), self.seen.last);
        self.link = Some(link);
        Ok(is_alone)
    }

    /// Runs `work` with Redis connected. A failure ends the link if it may be the wrong server.
    fn with_link<V>(&mut self, now: Now, work: impl FnOnce(&mut Self) -> Result<V>) -> Option<V> {
        // It goes by the latest clock of any node, so that they do not drift apart.
        let latest = self.seen.header.clock.steady;
        if latest > self.clock.read(now).steady + 1 {
            self.clock = SteadyClock::resume(Reading { steady: latest, wall: now.wall }, now);
        }
        self.time = self.clock.read(now);
        if let Some(cause) = self.link.as_ref().and_then(|link| link.listener.failure()) {
            self.fail(&cause, Duration::ZERO);
        }
        if self.link.is_none() {
            if self.trouble.as_ref().is_some_and(|(_, redial)| std::time::Instant::now() < *redial)
            {
                return None;
            }
            self.connect().inspect_err(|error| self.fail(error, REDIAL)).ok()?;
            self.node.started = self.time.steady;
            self.sweep.note_absence();
            self.watchers.tell(Topic::All, || Notice::Doubt);
        }
        if self.must_enrol {
            self.enrol().inspect_err(|error| self.fail(error, REDIAL)).ok()?;
        }
        match work(self) {
            Ok(value) => return Some(value),
            // Redis has answered every call, and no notice is lost.
            Err(error @ (Error::Contended | Error::Damaged(_))) => {
                self.note_trouble(&error, Duration::ZERO);
                // Those that wait were not taken, and have rung already.
                self.dialler.bell.ring();
            }
            Err(error) => self.fail(&error, Duration::ZERO),
        }
        None
    }

    fn fail(&mut self, error: &Error, pause: Duration) {
        self.link = None;
        self.note_trouble(error, pause);
    }

    fn note_trouble(&mut self, error: &Error, pause: Duration) {
        let cause = error.to_string();
        if self.trouble.as_ref().is_none_or(|(last, _)| *last != cause) {
            tracing::error!(
                cause,
                "Redis failed; nothing that it did not confirm was acknowledged"
            );
        }
        self.trouble = Some((cause, std::time::Instant::now() + pause));
    }

    fn serve_durably(&mut self, requests: &[&Request]) -> Result<(Vec<Reply>, Vec<Heard>)> {
        if self.link()?.listener.must_subscribe() {
            self.link()?.catch_up()?;
        }
        let mut replies = Vec::with_capacity(requests.len());
        while replies.len() < requests.len() {
            replies.extend(self.serve(&requests[replies.len()..])?);
        }
        let link = self.link()?;
        let heard = link.listener.take();
        // Reads and notices too, which may show what another node is still waiting for.
        if !heard.is_empty() {
            link.await_notices()?;
        } else if !replies.is_empty() {
            link.await_replicas()?;
        }
        Ok((replies, heard))
    }

    fn take_events(&mut self) -> Vec<Vec<Event>> {
        if std::mem::take(&mut self.seen.is_rolled_back) {
            tracing::error!(
                "Redis has lost data; readers who are ahead of it will be told of a gap"
            );
            self.watchers.tell(Topic::All, || Notice::Doubt);
        }
        self.watchers.take_events()
    }
}
