//! One webhook's state machine: fetch from the backlog, post, and move the cursors.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::batch::Batch;
use super::exchange::retry_after;
use super::pace::{Lane, Pace};
use super::response::Effects;
use super::{Answer, Failure, Post, PostId, Report, Secrets, Webhook};
use crate::breaker::Health;
use crate::config::Config;
use crate::dedup::Outcome;
use crate::name::Name;
use crate::store::backlog::{Among, Ask, Fetch, Fetched, Lag, Setback, Told};
use crate::store::{Event, Reply, Request};
use crate::time::{Instant, Now};

/// How often the lag is asked for, which also finds what a lost notice did not tell.
const AUDIT: Duration = Duration::from_secs(1);
/// The least time between two reports of failure.
const REPORT_GAP: Duration = Duration::from_secs(1);

/// Something for the adapter to do.
#[derive(Clone, Debug)]
pub enum Action {
    /// Make this request, and give its end to [`Delivery::handle_answer`].
    Post(Post),
    /// Log this.
    Report(Report),
}

/// Totals since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Requests made.
    pub requests: u64,
    /// Those that failed.
    pub failures: u64,
    /// Messages that the backend took or rejected, and that a cursor has passed.
    pub delivered: u64,
    /// Those of them that went to `$dead`.
    pub rejected: u64,
    /// Replies and other messages that responses published.
    pub published: u64,
}

/// How a webhook is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// What it has done.
    pub counters: Counters,
    /// How far it was behind, at most a second ago.
    pub lag: Lag,
    /// The state of its circuit breaker.
    pub health: Health,
    /// The bytes of the requests under way, which are all the messages that it holds.
    pub held_bytes: usize,
}

/// Delivers one webhook's backlog. It is a client of the store as a shard is, and like a shard it
/// holds nothing that must survive a crash.
///
/// After each `handle_` call, drain [`poll_request`](Self::poll_request) and
/// [`poll_action`](Self::poll_action). Do so also at [`next_deadline`](Self::next_deadline).
#[derive(Debug)]
pub struct Delivery {
    config: Arc<Config>,
    webhook: Webhook,
    secrets: Secrets,
    pace: Pace,
    /// By lane, when the store may have work for it.
    wanted: [Option<Instant>; 2],
    /// The channel after which the main lane goes on, so that each has its turn.
    turn: Name,
    flights: BTreeMap<PostId, Flight>,
    unsent: VecDeque<Ask>,
    awaited: VecDeque<Purpose>,
    actions: VecDeque<Action>,
    next_audit: Instant,
    next_report: Instant,
    counters: Counters,
    lag: Lag,
    is_stopping: bool,
}

/// A request under way.
#[derive(Debug)]
struct Flight {
    lane: Lane,
    batch: Batch,
    setback: Setback,
}

/// Why the store was asked something.
#[derive(Debug, PartialEq, Eq)]
enum Purpose {
    Fetch(Lane),
    Advance { delivered: usize, rejected: usize },
    SetBack(Duration),
    Audit,
}

impl Delivery {
    /// The delivery of `webhook`, which is one of `config`'s.
    pub fn new(config: Arc<Config>, webhook: Webhook, secrets: Secrets, seed: u64) -> Self {
        Self {
            pace: Pace::new(&webhook, seed),
            wanted: [Some(Instant::ORIGIN); 2],
            turn: "".into(),
            flights: BTreeMap::new(),
            unsent: VecDeque::new(),
            awaited: VecDeque::new(),
            actions: VecDeque::new(),
            next_audit: Instant::ORIGIN,
            next_report: Instant::ORIGIN,
            counters: Counters::default(),
            lag: Lag::default(),
            is_stopping: false,
            config,
            webhook,
            secrets,
        }
    }

    /// The next request for the store.
    pub fn poll_request(&mut self, now: Now) -> Option<Request> {
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now.mono);
        if let Some(lane) = LANES.into_iter().find(|&lane| is_due(self.next_fetch(lane))) {
            self.fetch(lane);
        }
        if is_due(self.next_audit()) {
            self.next_audit = now.mono + AUDIT;
            self.ask(Ask::Lag, Purpose::Audit);
        }
        let ask = self.unsent.pop_front()?;
        Some(Request::Backlog(self.webhook.name.clone(), Box::new(ask)))
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to poll again even if nothing has happened.
    pub fn next_deadline(&self) -> Option<Instant> {
        LANES.into_iter().filter_map(|lane| self.next_fetch(lane)).chain(self.next_audit()).min()
    }

    /// Takes a reply or a notice from the store.
    pub fn handle_store(&mut self, now: Now, event: Event) {
        let Event::Reply(reply) = event else { return self.want(Lane::Main, now.mono) };
        match (self.awaited.pop_front().expect("a store answers each request once"), reply) {
            (Purpose::Fetch(lane), Reply::Backlog(Told::Fetched(batches))) => {
                batches.iter().for_each(|batch| self.on_fetched(now, lane, batch));
            }
            (
                Purpose::Advance { delivered, rejected },
                Reply::Backlog(Told::Advanced(outcomes)),
            ) => {
                self.on_advanced(delivered, rejected, &outcomes);
            }
            // Whoever moved the cursor has published the replies. If nobody did, it is read again.
            (Purpose::Advance { .. }, Reply::Backlog(Told::Stale)) => {}
            (Purpose::SetBack(rest), Reply::Done) => self.want(Lane::Retry, now.mono + rest),
            (Purpose::Audit, Reply::Backlog(Told::Lag(lag))) => {
                self.lag = lag;
                for (lane, channels) in LANES.into_iter().zip([lag.set_back, lag.channels]) {
                    if channels > 0 {
                        self.want(lane, now.mono);
                    }
                }
            }
            // The cursors say what is left to do, whether or not the request was carried out.
            _ => {
                self.pace.store_failed(now.mono);
                self.wanted = [Some(now.mono); 2];
            }
        }
    }

    /// Takes the end of a [`Post`].
    pub fn handle_answer(&mut self, now: Now, id: PostId, answer: Answer) {
        let flight = self.flights.remove(&id).expect("a post is answered once");
        let health = self.pace.health();
        self.want(flight.lane, now.mono);
        match self.judge(now, &flight.batch, answer) {
            Ok(effects) => {
                self.pace.succeeded(now.mono, flight.batch.count());
                self.advance(now, flight.batch, effects);
            }
            Err(failure) => self.on_failure(now, flight, failure),
        }
        if self.pace.health() != health {
            self.actions.push_back(Action::Report(Report::Health(self.pace.health())));
        }
    }

    /// Begins no more requests.
    pub fn handle_shutdown(&mut self) {
        self.is_stopping = true;
    }

    /// Begins requests again, after a shutdown for a takeover that has failed.
    pub fn handle_carry_on(&mut self) {
        self.is_stopping = false;
    }

    /// Whether it has been shut down, and no request or commit is under way.
    pub fn is_settled(&self) -> bool {
        self.is_stopping && self.flights.is_empty() && self.awaited.is_empty()
    }

    /// How it is doing.
    pub fn status(&self) -> Status {
        let held_bytes = self.flights.values().map(|flight| flight.batch.bytes()).sum();
        Status { counters: self.counters, lag: self.lag, health: self.pace.health(), held_bytes }
    }

    fn ask(&mut self, ask: Ask, purpose: Purpose) {
        self.unsent.push_back(ask);
        self.awaited.push_back(purpose);
    }

    fn want(&mut self, lane: Lane, at: Instant) {
        let wanted = &mut self.wanted[lane as usize];
        *wanted = Some(wanted.map_or(at, |earlier| earlier.min(at)));
    }

    fn room(&self, lane: Lane) -> usize {
        let in_lane = self.flights.values().filter(|flight| flight.lane == lane).count();
        self.pace.room(lane, in_lane, self.flights.len())
    }

    /// When `lane` may send, unless a request must end first.
    fn opens(&self, lane: Lane) -> Option<Instant> {
        (self.room(lane) > 0 && !self.is_stopping).then(|| self.pace.resumes(lane))
    }

    /// There is one fetch at a time, so that no two can find the same channel.
    fn next_fetch(&self, lane: Lane) -> Option<Instant> {
        let is_fetching = self.awaited.iter().any(|it| matches!(it, Purpose::Fetch(_)));
        Some(self.wanted[lane as usize].filter(|_| !is_fetching)?.max(self.opens(lane)?))
    }

    fn next_audit(&self) -> Option<Instant> {
        (!self.is_stopping && !self.awaited.contains(&Purpose::Audit)).then_some(self.next_audit)
    }

    /// A channel whose move has been asked for is not busy: the store will have made it by then.
    fn fetch(&mut self, lane: Lane) {
        self.wanted[lane as usize] = None;
        let steps = self.flights.values().flat_map(|flight| &flight.batch.steps);
        let mut busy: Vec<_> = steps.map(|step| step.channel.clone()).collect();
        busy.sort();
        let among = match lane {
            Lane::Main => Among::Clear(self.turn.clone()),
            Lane::Retry => Among::SetBack,
        };
        let (batches, limit, bytes) = (self.room(lane), self.pace.limit(), self.webhook.batch_size);
        self.ask(Ask::Fetch(Fetch { among, busy, batches, limit, bytes }), Purpose::Fetch(lane));
    }

    fn on_fetched(&mut self, now: Now, lane: Lane, fetched: &Fetched) {
        let Some((last, _)) = fetched.pages.last() else { return };
        // A failure may have closed the lane since the fetch left.
        let is_open = self.opens(lane).is_some_and(|at| at <= now.mono);
        if fetched.is_cut_short || !is_open {
            self.want(lane, now.mono);
        }
        if !is_open {
            return;
        }
        if lane == Lane::Main {
            self.turn = last.clone();
        }
        let batch = Batch::new(&self.webhook.name, &fetched.pages);
        if batch.is_empty() {
            return self.advance(now, batch, Effects::none(&self.webhook.name));
        }
        self.counters.requests += 1;
        let id = self.counters.requests;
        self.actions.push_back(Action::Post(batch.post(id, &self.secrets, now.wall)));
        self.flights.insert(id, Flight { lane, batch, setback: fetched.setback });
    }

    fn judge(&mut self, now: Now, batch: &Batch, answer: Answer) -> Result<Effects, Failure> {
        match answer {
            Answer::Accepted(body) => Effects::read(&self.config, &self.webhook.name, batch, &body)
                .map_err(Failure::Invalid),
            Answer::Refused(status, header) => {
                if let Some(wait) = header.and_then(|value| retry_after(&value, now.wall)) {
                    self.pace.wait_until(now.mono + wait);
                }
                Err(Failure::Status(status))
            }
            Answer::Failed(failure) => Err(failure),
        }
    }

    fn advance(&mut self, now: Now, batch: Batch, Effects { append, rejected }: Effects) {
        let purpose = Purpose::Advance { delivered: batch.count(), rejected };
        self.ask(Ask::Advance(batch.steps, Arc::new(append)), purpose);
        self.want(Lane::Main, now.mono);
    }

    fn on_advanced(&mut self, delivered: usize, rejected: usize, outcomes: &[Outcome]) {
        self.pace.store_wrote();
        let stored = outcomes.iter().filter(|it| matches!(it, Outcome::Stored(_))).count();
        self.counters.delivered += delivered as u64;
        self.counters.rejected += rejected as u64;
        self.counters.published += stored.saturating_sub(rejected) as u64;
        self.actions.extend(outcomes.iter().find_map(|outcome| match outcome {
            Outcome::Refused(refusal) => Some(Action::Report(Report::Refused(*refusal))),
            _ => None,
        }));
    }

    fn on_failure(&mut self, now: Now, Flight { lane, batch, setback }: Flight, failure: Failure) {
        // Each channel counts, also one that had only a gap to tell.
        let messages = batch.count().max(batch.steps.len());
        let first = (batch.steps[0].channel.clone(), batch.steps[0].from.offset + 1);
        self.counters.failures += 1;
        self.pace.failed(now.mono, lane, &failure, messages);
        if !matches!(failure, Failure::Unreachable(_)) {
            let (setback, rest) = self.pace.set_back(setback, messages);
            self.ask(Ask::SetBack(batch.steps, setback, rest), Purpose::SetBack(rest));
        }
        if self.next_report <= now.mono {
            self.next_report = now.mono + REPORT_GAP;
            self.actions.push_back(Action::Report(Report::Failed { failure, messages, first }));
        }
    }
}

/// The retry lane goes first, since it takes one request at most.
const LANES: [Lane; 2] = [Lane::Retry, Lane::Main];
