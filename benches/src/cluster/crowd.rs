//! One generator's clients. They join, publish on schedule whether connected or not, and come back
//! when they are cut off, as the client libraries do.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use moorline_core::backoff::Backoff;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::generator::{Made, News, Order, Tally, machine_clock, say};
use super::member::{Member, Stage};
use super::plan::{EVERYONE, Plan, stamp};
use super::roaming::lane;
use crate::check::Violation;
use crate::measure::{self, Latencies, Nanos, nanos};
use crate::net::{Clients, Next, Step, unexpected};
use crate::payload::Payload;
use crate::protocol::{Channel, Client, Event, Protocol, Request};
use crate::workload::session::WINDOW;

/// Dials that may be under way after a cut. This thread plays clients that would act side by side:
/// with more, it takes so long over each step that a busy node gives their places to the next.
const MOST_DIALS: usize = 2048;

pub(super) struct Crowd {
    plan: Plan,
    orders: Receiver<Order>,
    members: Vec<Member>,
    backoff: Backoff,
    rng: ChaCha8Rng,
    dials: BinaryHeap<Reverse<(Nanos, Client)>>,
    /// Clients that have dialled, and are neither welcomed nor refused.
    dialling: usize,
    welcomed: Vec<Client>,
    joined: usize,
    back: usize,
    /// When the traffic begins, once that is known.
    start: Nanos,
    is_publishing: bool,
    made: Made,
    /// What is to come in all, once that is known.
    expected: Option<Made>,
    /// Whether to wait for all of it. Until then, knowing it ends the step.
    pub(super) is_finishing: bool,
    /// How many clients have been found to have all of it.
    audited: usize,
    /// Deliveries of the calm that have yet to come, until its end has been told.
    calm_owed: Option<u64>,
    payload: Payload,
    latencies: [[Latencies; 2]; 2],
    tally: Tally,
}

impl Crowd {
    pub(super) fn new(plan: Plan, orders: Receiver<Order>) -> Self {
        let broadcasts = plan.calm.div_ceil(plan.every) * plan.connections() as u64;
        Self {
            plan,
            orders,
            members: Vec::with_capacity(plan.connections()),
            backoff: moorline_core::client::Config::default().backoff,
            rng: ChaCha8Rng::seed_from_u64(plan.generator as u64),
            dials: BinaryHeap::new(),
            dialling: 0,
            welcomed: Vec::new(),
            joined: 0,
            back: 0,
            start: 0,
            is_publishing: false,
            made: Made::default(),
            expected: None,
            is_finishing: false,
            audited: 0,
            calm_owed: Some(broadcasts + plan.sender().calm_messages()),
            payload: Payload::new(plan.size),
            latencies: [(); 2].map(|()| [Latencies::new(), Latencies::new()]),
            tally: Tally::default(),
        }
    }

    pub(super) fn into_tally(self) -> Tally {
        let latencies = self.latencies.map(|both| both.map(Latencies::into_counts));
        Tally { latencies, ..self.tally }
    }

    fn channels(&self, client: Client) -> [usize; 2] {
        [EVERYONE, self.plan.name(client)]
    }

    fn next_dial(&self) -> Option<(Nanos, Client)> {
        self.dials.peek().map(|next| next.0).filter(|_| self.dialling < MOST_DIALS)
    }

    /// Makes the messages that are due, and tells when the next one is.
    fn publish(&mut self, now: Nanos, clients: &mut Clients<impl Protocol>) -> Nanos {
        loop {
            let Made { direct, broadcasts } = self.made;
            let next = (self.plan.due(direct), direct as usize % self.plan.clients);
            let broadcast = self.plan.herald().map(|it| (broadcasts * self.plan.every, it));
            let (due, client) = broadcast.map_or(next, |broadcast| broadcast.min(next));
            if now < self.start + due {
                return self.start + due;
            }
            if client == next.1 {
                self.made.direct += 1;
            } else {
                self.made.broadcasts += 1;
            }
            self.members[client].made += 1;
            if self.members[client].may_send() {
                self.send(client, self.members[client].made, clients);
            }
        }
    }

    fn send(&mut self, client: Client, seq: u64, clients: &mut Clients<impl Protocol>) {
        let (member, channel) = (&mut self.members[client], self.plan.target(client));
        self.tally.resent += u64::from(seq <= member.sent);
        member.sent = member.sent.max(seq);
        let data = self.payload.stamped(stamp(channel, seq));
        clients.send(client, Request::Publish { seq, channel, data, keyed: false });
    }

    fn settle_in(&mut self, client: Client, clients: &mut Clients<impl Protocol>) {
        let Member { stage: Stage::Welcomed, answered, made, .. } = self.members[client] else {
            return;
        };
        self.members[client].stage = Stage::CatchingUp;
        for channel in self.channels(client).map(Channel::Shared) {
            clients.send(client, Request::Subscribe { channel, from_start: true });
        }
        (answered.seen() + 1..=made).for_each(|seq| self.send(client, seq, clients));
    }

    fn lose(&mut self, now: Nanos, client: Client, wait: Duration) {
        let member = &mut self.members[client];
        self.dialling -= usize::from(member.stage == Stage::Away);
        if std::mem::take(&mut member.stage) == Stage::Present {
            self.tally.cuts += 1;
        } else {
            self.tally.failed_dials += 1;
            member.failures += 1;
        }
        member.lanes.iter_mut().for_each(|lane| lane.head = None);
        self.back -= usize::from(std::mem::take(&mut member.is_back));
        let delay = wait + self.backoff.delay(member.failures, &mut self.rng);
        self.dials.push(Reverse((now + nanos(delay), client)));
    }

    fn arrive(&mut self, client: Client) -> Result<()> {
        let member = &mut self.members[client];
        (member.stage, member.failures) = (Stage::Present, 0);
        if !std::mem::replace(&mut member.has_joined, true) {
            self.joined += 1;
            return if self.joined == self.plan.connections() {
                say(&News::Joined)
            } else {
                Ok(())
            };
        }
        member.is_back = true;
        self.back += 1;
        if self.back < self.plan.connections() {
            return Ok(());
        }
        self.back = 0;
        self.members.iter_mut().for_each(|member| member.is_back = false);
        say(&News::Back)
    }

    /// Times a message from when it was due.
    fn time(&mut self, now: Nanos, client: Client, lane: usize, offset: u64) {
        let due = match lane {
            0 => (offset - 1) * self.plan.every,
            _ => self.plan.sender().due((offset - 1) * self.plan.clients as u64 + client as u64),
        };
        let is_calm = due < self.plan.calm;
        self.calm_owed = self.calm_owed.map(|owed| owed.saturating_sub(is_calm.into()));
        self.latencies[usize::from(!is_calm)][lane].record(now.saturating_sub(self.start + due));
    }

    fn audit(&self, client: Client) -> Result<(), Violation> {
        let Made { direct, broadcasts } = self.expected.unwrap_or_default();
        self.members[client].audit([broadcasts, self.plan.share(direct, client)])
    }
}

impl Step for Crowd {
    fn act(&mut self, now: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        match self.orders.try_recv() {
            Ok(Order::Start(at)) => {
                self.start = (measure::now() + at).saturating_sub(machine_clock());
                self.is_publishing = true;
            }
            Ok(Order::Halt) => {
                self.is_publishing = false;
                say(&News::Halted(self.made))?;
            }
            Ok(Order::Finish(expected)) => self.expected = Some(expected),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => bail!("nobody gives orders any more"),
        }
        while let Some(client) = self.welcomed.pop() {
            self.settle_in(client, clients);
        }
        while self.members.len() < self.plan.connections().min(self.joined + WINDOW) {
            clients.connect()?;
            self.dialling += 1;
            self.members.push(Member::default());
        }
        // One at a time, since it must read too.
        if let Some((_, client)) = self.next_dial().filter(|next| next.0 <= now) {
            self.dials.pop();
            self.dialling += 1;
            clients.resume(client)?;
        }
        let mut wake = self.next_dial().map_or(Nanos::MAX, |next| next.0);
        if self.is_publishing {
            wake = wake.min(self.publish(now, clients));
            if self.calm_owed == Some(0) && now >= self.start + self.plan.calm {
                self.calm_owed = None;
                say(&News::Calm)?;
            }
        }
        if self.expected.is_none() {
            return Ok(Next::WakeAt(wake));
        }
        if !self.is_finishing {
            return Ok(Next::Done);
        }
        while self.audited < self.members.len() && self.audit(self.audited).is_ok() {
            self.audited += 1;
        }
        Ok(if self.audited == self.members.len() { Next::Done } else { Next::WakeAt(wake) })
    }

    fn hear(&mut self, now: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        let (channels, member) = (self.channels(client), &mut self.members[client]);
        let is_own = |channel| channel == Channel::Shared(channels[lane(channel)]);
        match event {
            Event::Welcome { resumed, .. } if member.stage == Stage::Away => {
                ensure!(resumed == member.has_session, "lost: the session was not resumed");
                (member.has_session, member.stage) = (true, Stage::Welcomed);
                self.dialling -= 1;
                self.welcomed.push(client);
            }
            Event::Refused(wait) => self.lose(now, client, wait),
            Event::Subscribed { channel, head } if is_own(channel) => {
                member.lanes[lane(channel)].head = Some(head);
            }
            Event::Published { seq, offset, .. } => member.answer(seq, offset)?,
            Event::Message { channel, offset, id, data } if is_own(channel) => {
                let lane = lane(channel);
                member.lanes[lane].read(offset, id)?;
                let is_right = self.payload.stamp_of(data)? == stamp(channels[lane], offset);
                ensure!(is_right, "doubled or reordered: offset {offset} holds another message");
                ensure!(client >= self.audited, "made up: {offset} came after the last message");
                self.time(now, client, lane, offset);
            }
            _ => unexpected(event, text)?,
        }
        let member = &self.members[client];
        if member.stage == Stage::CatchingUp && member.has_caught_up() {
            self.arrive(client)?;
        }
        Ok(())
    }

    fn progress(&self, _: Nanos) -> (u64, u64) {
        (self.audited as u64, self.members.len() as u64)
    }

    fn missing(&self) -> Result<()> {
        (self.audited..self.members.len())
            .try_for_each(|client| self.audit(client).with_context(|| format!("client {client}")))
    }
}
