//! All of a run that does not depend on its driver: clients, backend, store, script and checker.
//!
//! The driver owns the network and the shards. It does what each [`Order`] says, reports what
//! arrives, and calls [`World::run_due`] as time passes.

mod actor;
mod amending;
mod backend;
mod calling;
mod commits;
mod ending;
mod faults;
mod inspecting;
mod intruder;
mod links;
mod outages;
mod provider;
mod reading;
mod restarts;
mod watching;
mod webhooks;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::api::Call;
use moorline_core::client::ws::Endpoint;
use moorline_core::client::{self, Ticket};
use moorline_core::config::Config;
use moorline_core::gateway::{Counters, Inventory};
use moorline_core::issuers::KeyReport;
use moorline_core::store::Event;
use moorline_core::time::{Instant, Now, WallTime};
use moorline_core::token::Key;
use rand::{RngExt, SeedableRng};

pub(crate) use links::ConnKey;

use crate::agenda::Agenda;
use crate::bugs::{Bug, Saboteur};
use crate::check::Checker;
use crate::plan::{Clock, Fate, Setup, Step, Way};
use crate::store::{Life, SimStore};
use crate::trace::Focus;
use crate::{MS, Outcome, Plan, Rng, SECOND, Time};

/// The wall clock at the start of every run: 2027-01-01.
const EPOCH: i64 = 1_798_761_600_000;

/// Something for the driver to do.
pub(crate) enum Order {
    /// Connect to this shard, and report [`World::connected`] or [`World::closed`] if either comes.
    Dial(ConnKey, usize),
    Send(ConnKey, Vec<u8>),
    /// The client closes: what it has sent is still on its way.
    Close(ConnKey),
    /// The client can read again.
    Thaw(ConnKey),
    /// Hold this site's bytes until then.
    Stall(usize, Way, Time),
    /// Kill this site's connections silently, and let no new one through until then.
    BlackHole(usize, Time),
    /// End every stall and black hole.
    Mend,
    /// Start a shard that is not running, with this seed.
    Start(usize, [u8; 32]),
    Crash(usize),
    /// Stop the shard in good order. A `Crash` follows before its next `Start`.
    Stop(usize),
    /// Drain the shard. A `Crash` follows before its next `Start`.
    Drain(usize),
    /// Pause the shard for a new one with this seed.
    Pause(usize, Fate, [u8; 32]),
    CarryOn(usize),
    /// Put the new shard in its place and report [`World::replaced`], or else have it carry on.
    Replace(usize),
    /// Give this shard the provider's keys. When it asks for them, report [`World::keys_wanted`].
    Keys(usize, KeyReport),
    Deliver(usize, Vec<Event>),
    /// Serve this call, and report [`World::answered`] unless the shard dies first.
    Call(usize, usize, Call),
    /// Report [`World::inspected`] for this shard.
    Inspect(usize),
}

/// Something that the world has put off.
enum Due {
    Step(Step),
    Order(Box<Order>),
    StartClient(usize),
    Leave(usize),
    /// A client's timer, if it is still set for now.
    Timer(usize),
    /// A token for a client in this life.
    Token(usize, usize, Ticket),
    /// A client may have been thawed, or its handlers released.
    Release(usize),
    Dismiss(usize),
    /// A step of fetching keys for a shard in this life.
    Fetch(usize, Life, provider::Fetch),
    StartShard(usize),
    /// For a shard in this life.
    EndTakeover(usize, Life, Fate),
    Commit,
    Answer,
    Upkeep,
    /// A notice from the store in this life.
    LateNotice(usize, Life, Event),
    MakeRoom,
    Retry(usize),
    /// For a node of a webhook, in this life.
    Webhook(usize, Life, Box<webhooks::Happening>),
    Tick,
}

#[derive(Default)]
struct Shard {
    life: Life,
    is_up: bool,
    is_paused: bool,
    skew: i64,
    vanished_until: Time,
    /// These two are from the last inspection in this life.
    counters: Counters,
    inventory: Option<Inventory>,
}

impl Shard {
    fn end_life(&mut self) {
        (self.life, self.counters, self.inventory) = (self.life + 1, Counters::default(), None);
    }
}

pub(crate) struct World {
    pub now: Time,
    pub setup: Setup,
    pub config: Arc<Config>,
    pub key: Key,
    pub rng: Rng,
    pub check: Checker,
    pub orders: VecDeque<Order>,
    agenda: Agenda<Due>,
    client_config: Arc<client::Config>,
    endpoints: Arc<[Arc<Endpoint>]>,
    actors: Vec<actor::Actor>,
    /// These are numbered after the clients.
    intruders: Vec<intruder::Intruder>,
    /// By peer.
    conns: Vec<Option<Box<links::Conn>>>,
    /// The bytes after which new connections are cut, and until when.
    bounce: (usize, Time),
    serial: usize,
    shards: Vec<Shard>,
    store: SimStore,
    commits: commits::Commits,
    provider: provider::Provider,
    backend: backend::Backend,
    webhooks: webhooks::Webhooks,
    /// Whether the script can take stored messages away.
    loses_messages: bool,
    watching: watching::Watching,
    roster: amending::Roster,
    ending: ending::Ending,
}

impl World {
    pub(crate) fn new(plan: &Plan, focus: Option<Focus>) -> Self {
        let (setup, mut rng) = (plan.setup.clone(), Rng::seed_from_u64(plan.seed));
        let mut config = setup.config();
        if setup.bug == Some(Bug::LeakedConnection) {
            (config.timeouts.silence, config.timeouts.close) = (Duration::MAX, Duration::MAX);
        }
        if setup.bug == Some(Bug::HastyTimeout) {
            config.timeouts.silence /= 3;
        }
        let last_step = plan.steps.iter().map(|&(at, _)| at).max().unwrap_or(0).max(setup.ramp_up);
        let webhooks = webhooks::Webhooks::new(setup.webhook);
        let mut world = Self {
            now: 0,
            store: SimStore::new(
                config.clone(),
                setup.shards + webhooks.count(),
                Saboteur::new(setup.bug),
                &mut rng,
                clock(0, 0),
            ),
            config: Arc::new(config),
            key: Key::new(&[7; 32]).expect("it is long enough"),
            check: Checker::new(focus, &setup),
            orders: VecDeque::new(),
            agenda: Agenda::default(),
            client_config: Arc::new(setup.client.clone()),
            endpoints: (0..if setup.failover { setup.shards } else { 1 })
                .map(|_| Arc::new("ws://gateway/ws".parse().expect("it is a URL")))
                .collect(),
            actors: (0..setup.clients).map(|_| actor::Actor::default()).collect(),
            intruders: Vec::new(),
            conns: (0..setup.clients).map(|_| None).collect(),
            bounce: (0, 0),
            serial: 0,
            shards: (0..setup.shards).map(|_| Shard::default()).collect(),
            commits: commits::Commits::default(),
            provider: provider::Provider::default(),
            backend: backend::Backend::default(),
            webhooks,
            loses_messages: plan.steps.iter().any(|(_, step)| calling::loses_messages(step)),
            watching: watching::Watching::default(),
            roster: amending::Roster::default(),
            ending: ending::Ending::Script(last_step * MS),
            setup,
            rng,
        };
        (0..world.setup.shards).for_each(|shard| world.start_shard(shard));
        world.ramp(Due::StartClient);
        for &(at, step) in &plan.steps {
            world.agenda.add(at * MS, Due::Step(step));
        }
        world.agenda.add(SECOND, Due::Tick);
        world
    }

    /// When to call [`run_due`](Self::run_due) next, or `None` once the run is over.
    pub(crate) fn next_time(&self) -> Option<Time> {
        let is_over = self.check.violation.is_some() || matches!(self.ending, ending::Ending::Over);
        self.agenda.next_time().filter(|_| !is_over)
    }

    pub(crate) fn run_due(&mut self, now: Time) {
        (self.now, self.check.now) = (now, now);
        while let Some(due) = self.agenda.pop_due(now) {
            self.check.peer = None;
            match due {
                Due::Step(step) => self.step(step),
                Due::Order(order) => self.orders.push_back(*order),
                Due::StartClient(client) => self.start_client(client),
                Due::Leave(client) => self.with_client(client, |ws| ws.client.close(instant(now))),
                Due::Timer(client) => self.on_timer(client),
                Due::Token(client, life, ticket) => self.give_token(client, life, ticket),
                Due::Release(client) => self.release(client),
                Due::Dismiss(peer) => self.hang_up(peer),
                Due::Fetch(shard, life, step) => self.on_fetch(shard, life, step),
                Due::StartShard(shard) => self.start_shard(shard),
                Due::EndTakeover(shard, life, fate) => self.end_takeover(shard, life, fate),
                Due::Commit => self.commit(),
                Due::Answer => self.answer_commit(),
                Due::Upkeep => self.upkeep(),
                Due::LateNotice(shard, life, event) => self.late_notice(shard, life, event),
                Due::MakeRoom => self.make_room(),
                Due::Retry(call) => self.send_call(call),
                Due::Webhook(node, life, happening) => self.on_webhook(node, life, *happening),
                Due::Tick => self.tick(),
            }
        }
    }

    fn step(&mut self, step: Step) {
        let client = |index: usize| index % self.actors.len();
        match step {
            Step::Publish(index, burst) => self.publish(client(index), burst),
            Step::Subscribe(index, channel, start) => self.subscribe(client(index), channel, start),
            Step::Unsubscribe(index, channel) => self.unsubscribe(client(index), channel),
            Step::History(index, channel, count) => self.history(client(index), channel, count),
            Step::Signal(index, channel) => self.signal(client(index), channel),
            Step::Entrust(index, is_trusted) => self.entrust(client(index), is_trusted),
            Step::Call(index, channel, timeout) => self.call(client(index), channel, timeout),
            Step::Post(burst) => self.post(burst),
            Step::LongPoll(channel, wait) => self.long_poll(channel, wait),
            Step::Revoke(index) => self.revoke(self.user_of(client(index)), true),
            Step::Disconnect(index) => self.revoke(self.user_of(client(index)), false),
            Step::SetMember(index, terms) => self.set_member(self.user_of(client(index)), terms),
            Step::Erase(channel, kept) => self.erase(channel, kept),
            Step::Roll(room) => self.roll(room),
            Step::AwaitReceipt(channel, span) => self.await_receipt(channel, span),
            Step::Backup => self.backup(),
            Step::Wait => {}
            Step::Fault(fault) => self.inject(fault),
        }
    }

    /// What this clock shows now.
    pub(crate) fn clock(&self, whose: Clock) -> Now {
        let skew = match whose {
            Clock::Shard(shard) => self.shards[shard].skew,
            Clock::Store => self.commits.skew,
            Clock::Backend => self.backend.skew,
        };
        clock(self.now, skew)
    }

    /// Any time from `least` to `most` milliseconds from now.
    pub(crate) fn within(&mut self, (least, most): (u64, u64)) -> Time {
        self.now + self.rng.random_range(least * MS..=most * MS)
    }

    /// Has each client in turn do something, over the time in which they start.
    fn ramp(&mut self, due: fn(usize) -> Due) {
        let Setup { clients, ramp_up, .. } = self.setup;
        for client in 0..clients {
            self.agenda
                .add(self.now + ramp_up * MS * client as Time / clients as Time, due(client));
        }
    }

    fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    /// The outcome, and the story if one was asked for.
    pub(crate) fn outcome(&mut self) -> (Outcome, Vec<String>) {
        let tally = &mut self.check.tally;
        tally.sample(self.now);
        tally.liveness.connection_seconds = tally.timeline.iter().map(|it| it.connections).sum();
        let outcome = Outcome {
            violation: self.check.violation.take(),
            tally: std::mem::take(&mut self.check.tally),
            trace_hash: self.check.trace.hash(),
            simulated: Duration::from_micros(self.now),
        };
        (outcome, self.check.trace.story())
    }
}

fn clock(now: Time, skew: i64) -> Now {
    Now { mono: instant(now), wall: WallTime((EPOCH + skew) as u64 + now / MS) }
}

pub(crate) fn instant(time: Time) -> Instant {
    Instant::ORIGIN + Duration::from_micros(time)
}

pub(crate) fn time(instant: Instant) -> Time {
    (instant - Instant::ORIGIN).as_micros() as Time
}
