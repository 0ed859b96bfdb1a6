//! One shard's state machine: its connections, their sessions and subscriptions.
//!
//! [`Gateway`] is one type whose behaviour is spread over this module's files by subject. It holds
//! nothing that must survive it; all of that is in the [store](crate::store).

mod access;
mod admission;
mod attendance;
mod audit;
mod backlog;
mod cache;
mod calls;
mod capacity;
mod channels;
mod conn;
mod cursor;
mod delivery;
mod fetch;
pub mod handover;
mod handshake;
mod health;
mod input;
mod inspect;
mod intake;
mod keyring;
mod ledger;
mod lifecycle;
mod link;
mod liveness;
mod measures;
mod output;
mod pages;
mod publish;
mod pulse;
mod receipts;
mod room;
mod rooms;
mod seats;
mod session;
mod signal;
mod sorted;
mod stats;
mod story;
mod subscribe;
mod transport;
mod turns;
mod waitlist;
mod wind_down;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::fast::FixedState;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha12Rng;
use slab::Slab;

pub use calls::CallId;
pub use capacity::{ApiSeat, Capacity, TooFewFiles};
pub use conn::ConnId;
pub use inspect::Vitals;
pub use intake::READ_SIZE;
pub use lifecycle::{Cause, Stage, Transition};
pub use liveness::Deadline;
pub use measures::Measures;
pub use output::Transmit;
pub use stats::{Census, Counters, Inventory};

use crate::api::Response;
use crate::asset::Asset;
use crate::config::Config;
use crate::time::{Instant, Now};
use crate::timers::Timers;
use crate::token::Key;

/// Something that the adapter must do, or may want to log.
#[derive(Debug)]
pub enum Action {
    /// A connection changed its stage. At [`Stage::Closed`], drop its stream.
    Transition(Transition),
    /// Read from this connection again; see [`Gateway::read_size`].
    Read(ConnId),
    /// All output is written: close the stream's writing half and go on reading.
    Finish(ConnId),
    /// Answer this request of the HTTP API.
    Answer(CallId, Response),
    /// Tell the [`Fetcher`](crate::issuers::Fetcher) of the issuer at this index that a key is wanted.
    FetchKeys(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// The earliest of a connection's [`Deadline`]s.
    Conn(ConnId),
    Redeliver(subscribe::SubKey),
    LongPoll(u32),
    Receipt(u32),
    ShowRoom(channels::ChannelKey),
    RetryCommit,
    RetryFetches,
    WindDown,
    Audit,
}

/// A shard. Feed it events with `handle_*`, then drain the three `poll_*` methods, and call
/// [`handle_timeout`](Self::handle_timeout) at [`next_deadline`](Self::next_deadline).
///
/// Work is merged between polls, so feed everything that is ready first: all publishes then go
/// into one commit, and each connection gets one write.
///
/// ```
/// use moorline_core::gateway::{Action, Gateway, Stage};
/// use moorline_core::{time::Now, token::Key};
///
/// let now = Now::default();
/// let mut gateway = Gateway::new(Default::default(), Key::new(&[7; 32])?, [1; 32], now);
/// let conn = gateway.handle_accept(now);
/// gateway.handle_input(now, conn, &mut b"GET /healthz HTTP/1.1\r\n\r\n".to_vec());
///
/// let (mut socket, mut closed) = (Vec::new(), false);
/// while !closed {
///     while let Some(request) = gateway.poll_request() {
///         // Send it to the store, and pass what comes back to `handle_store`.
///     }
///     while let Some(transmit) = gateway.poll_transmit() {
///         socket.extend_from_slice(transmit.bytes);
///         let (conn, written) = (transmit.conn, transmit.bytes.len());
///         gateway.handle_written(now, conn, written);
///     }
///     while let Some(action) = gateway.poll_action() {
///         closed |= matches!(action, Action::Transition(t) if t.to == Stage::Closed);
///     }
///     gateway.handle_timeout(now + (gateway.next_deadline() - now.mono));
/// }
/// assert!(socket.starts_with(b"HTTP/1.1 200 OK"));
/// # Ok::<(), moorline_core::token::ShortSecret>(())
/// ```
#[derive(Debug)]
pub struct Gateway {
    config: Arc<Config>,
    key: Key,
    /// By issuer.
    keyrings: Vec<keyring::Keyring>,
    /// What is served at `/moorline.js`.
    script: Option<Asset>,
    rng: ChaCha12Rng,
    /// The time of the event in hand, or of the last one.
    now: Now,
    stopping: bool,
    wind_down: Option<wind_down::WindDown>,
    takeover: handover::Takeover,
    arrivals: handover::Arrivals,

    conns: conn::Conns,
    admission: admission::Admission,
    intake: intake::Intake,
    turns: turns::Turns,
    backlog: backlog::Backlog,
    health: health::StoreHealth,
    users: session::Users,
    subs: Slab<subscribe::Sub>,
    passes: access::Passes,
    channels: channels::Channels,
    cache: cache::Cache,
    fetches: fetch::Fetches,
    pages: pages::Pages,
    commits: publish::Commits,
    polls: calls::Polls,
    receipts: receipts::Receipts,
    rooms: rooms::Rooms,
    seats: seats::Seats,
    audit: audit::Audit,
    attendance: attendance::Attendance,
    link: link::Link,
    writer: output::Writer,
    timers: Timers<Timer>,
    /// Connections whose parked input may now go on.
    runnable: VecDeque<ConnId>,
    actions: VecDeque<Action>,
    counters: Counters,
    measures: Measures,
}

impl Gateway {
    /// A shard with no connections. Its resume tokens are as secret as `seed`.
    pub fn new(config: Arc<Config>, key: Key, seed: [u8; 32], now: Now) -> Self {
        let mut rng = ChaCha12Rng::from_seed(seed);
        let mut timers = Timers::default();
        timers.arm(now.mono + audit::TICK, Timer::Audit);
        Self {
            conns: conn::Conns::default(),
            admission: admission::Admission::new(Capacity::of(&config)),
            intake: intake::Intake::default(),
            turns: turns::Turns::new(rng.next_u64()),
            backlog: backlog::Backlog::default(),
            health: health::StoreHealth::default(),
            users: session::Users::with_hasher(FixedState::with_seed(rng.next_u64())),
            subs: Slab::new(),
            passes: access::Passes::default(),
            channels: channels::Channels::new(rng.next_u64()),
            cache: cache::Cache::default(),
            fetches: fetch::Fetches::new(rng.next_u64()),
            pages: pages::Pages::new(rng.next_u64()),
            commits: publish::Commits::new(rng.next_u64()),
            polls: calls::Polls::default(),
            receipts: receipts::Receipts::default(),
            rooms: rooms::Rooms::default(),
            seats: seats::Seats::default(),
            audit: audit::Audit::default(),
            attendance: attendance::Attendance::new(rng.next_u64()),
            link: link::Link::default(),
            writer: output::Writer::default(),
            runnable: VecDeque::new(),
            actions: VecDeque::new(),
            counters: Counters::default(),
            measures: Measures::default(),
            stopping: false,
            wind_down: None,
            takeover: handover::Takeover::None,
            arrivals: handover::Arrivals::default(),
            script: None,
            keyrings: config.issuers.all().iter().map(|_| Default::default()).collect(),
            timers,
            config,
            key,
            rng,
            now,
        }
    }

    /// Does what is due. Calling it early is harmless.
    pub fn handle_timeout(&mut self, now: Now) {
        self.now = now;
        if self.is_paused() {
            // It cannot become quiet before its commit is answered.
            return self.retry_commit_if_due();
        }
        self.writer.begin_turn();
        self.begin_reading_turn();
        self.run_parked();
        self.move_backlog();
        while let Some(timer) = self.timers.pop_due(now.mono) {
            match timer {
                Timer::Conn(conn) => self.on_conn_timer(conn),
                Timer::Redeliver(sub) => self.on_redelivery_due(sub),
                Timer::LongPoll(poll) => self.on_poll_timeout(poll),
                Timer::Receipt(wait) => self.inquire(wait),
                Timer::ShowRoom(channel) => self.show_room(channel),
                Timer::RetryCommit => self.retry_commit_if_due(),
                Timer::RetryFetches => self.resume_fetches(),
                Timer::WindDown => self.close_next(),
                Timer::Audit => self.on_audit_tick(),
            }
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). It is the present while anything
    /// is left to poll, or work that was put off for fairness remains.
    pub fn next_deadline(&self) -> Instant {
        let unsent = self.link.has_unsent() || self.pages.can_send() || self.attendance.can_send();
        if unsent || self.commits.can_send() || !self.actions.is_empty() {
            return self.now.mono;
        } else if self.is_paused() {
            return self.commits.next_retry().unwrap_or(self.now.mono + audit::TICK);
        }
        let queued =
            !self.runnable.is_empty() || self.passes.can_send() || self.can_send_arrivals();
        let put_off = self.turns.is_anyone_waiting() || self.can_move_backlog();
        if queued || put_off || self.writer.has_work() {
            return self.now.mono;
        }
        self.timers.next_deadline().expect("the audit is always armed")
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Whether new connections can be served: the shard is not draining or stopping, and every shard
    /// that it is [`sharing`](Self::sharing) with finds the store healthy, since any may get the next.
    pub fn is_ready(&self) -> bool {
        !self.stopping && self.wind_down.is_none() && !self.admission.capacity.is_any_ailing()
    }
}
