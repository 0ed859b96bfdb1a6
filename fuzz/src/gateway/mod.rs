//! Whole sequences of events against two gateways on one store.
//!
//! Everything that a connection or a call is told is judged as it arrives. Then the faults stop:
//! all that is owed must come, and once the clients fall silent nothing may be left.

mod accounts;
mod act;
mod conn;
mod step;

use std::mem;
use std::time::Duration;

use moorline_core::api::Response;
use moorline_core::breaker::Health;
use moorline_core::gateway::Stage;

use crate::cluster::Cluster;
use crate::ledger::Ledger;
use crate::said::Said;
use crate::scenario::{Channel, SHARDS, Tight, decode, span};
use accounts::Accounts;
use conn::Conn;
use step::{Act, Step};

/// Seconds in which the gateway finds a lost notice, and the longest poll ends.
const RECOVERY: u64 = 35;

struct World {
    cluster: Cluster,
    accounts: Accounts,
    ledger: Ledger,
    conns: Vec<Conn>,
    /// The HTTP API's calls by their ids, until they are answered.
    calls: Vec<Option<Awaited>>,
    stopped: [bool; SHARDS as usize],
}

/// What the answer to a call tells.
#[derive(Debug)]
enum Awaited {
    Anything,
    Receipt(Channel, String),
    /// The messages after this offset.
    Page(Option<u64>),
    /// That these connections have lost their sessions.
    Revoked(Vec<usize>),
}

/// Checks one input.
pub fn check(input: &[u8]) {
    let (tight, steps) = decode::<Tight, Step>(input);
    let mut world = World {
        // One more for the audit, since a shard that stops with its breaker open refuses all calls.
        cluster: Cluster::new(tight.config(), SHARDS + 1),
        accounts: Accounts::default(),
        ledger: Ledger::default(),
        conns: Vec::new(),
        calls: Vec::new(),
        stopped: Default::default(),
    };
    let mut together = 0;
    for step in &steps {
        world.take(step);
        together = if let Step::Together(count) = step { count % 8 } else { together.max(1) - 1 };
        if together == 0 {
            world.run(Duration::ZERO);
        }
    }
    world.recover();
    world.audit();
    world.fall_silent();
}

impl World {
    fn take(&mut self, step: &Step) {
        match *step {
            Step::Connect { shard, ref hello } if !self.stopped[usize::from(shard)] => {
                self.connect(shard.into(), hello);
            }
            Step::On(back, ref act) if !self.conns.is_empty() => {
                self.act(self.conns.len() - 1 - usize::from(back) % self.conns.len(), act);
            }
            Step::Api { shard, ref call } => self.call(shard.into(), call),
            Step::Fault(ref fault) => fault.strike(&mut self.cluster),
            Step::Wait(size) => self.cluster.now = self.cluster.now + span(size),
            Step::Shutdown { shard } => {
                self.stopped[usize::from(shard)] = true;
                self.cluster.shards[usize::from(shard)].gateway.handle_shutdown(self.cluster.now);
            }
            Step::Connect { .. } | Step::On(..) | Step::Together(_) => {}
        }
    }

    /// Lets `span` pass and the gateways work, and judges what they said.
    fn run(&mut self, span: Duration) {
        self.cluster.now = self.cluster.now + span;
        self.cluster.settle();
        let mut ousted = Vec::new();
        for conn in &mut self.conns {
            let peer = &mut self.cluster.shards[conn.shard].sockets[conn.socket].peer;
            for said in peer.said.drain(..) {
                conn.take(&said, &mut self.accounts, &mut self.ledger);
            }
            assert!(!matches!(peer.ended, Some(..1000 | 1002 | 1007 | 1009 | 4400)), "no fault");
            if conn.is_welcomed {
                ousted.append(&mut conn.replaces);
            }
        }
        for shard in 0..self.cluster.shards.len() {
            for (id, response) in mem::take(&mut self.cluster.shards[shard].answers) {
                let awaited = self.calls[id].take().expect("one answer to a call");
                ousted.extend(awaited.take(&response, &mut self.ledger));
            }
        }
        ousted.into_iter().for_each(|index| self.conns[index].is_ousted = true);
    }

    fn open(&self) -> Vec<usize> {
        let stage = |conn: &Conn| self.cluster.shards[conn.shard].sockets[conn.socket].stage;
        (0..self.conns.len()).filter(|&index| stage(&self.conns[index]) < Stage::Draining).collect()
    }

    /// Stops the faults. The clients read, ack and stay alive.
    fn recover(&mut self) {
        self.cluster.heal();
        for index in 0..self.conns.len() {
            self.act(index, &Act::Room(None));
            self.act(index, &Act::Heartbeat);
        }
        for _ in 0..RECOVERY {
            self.run(Duration::from_secs(1));
        }
        while self.ack_all() {
            self.run(Duration::ZERO);
        }
    }

    /// Says whether anyone had received a message since the last time.
    fn ack_all(&mut self) -> bool {
        let mut any = false;
        for index in self.open() {
            for channel in Channel::ALL {
                let subscription = &mut self.conns[index].channels[channel as usize].subscription;
                if subscription.as_mut().is_some_and(|held| mem::take(&mut held.has_news)) {
                    self.act(index, &Act::Ack(channel, 0));
                    any = true;
                }
            }
        }
        any
    }

    fn audit(&mut self) {
        assert!(self.calls.iter().all(Option::is_none), "{:?} has no answer", self.calls);
        for (shard, is_stopped) in self.cluster.shards.iter().zip(self.stopped) {
            assert!(is_stopped || shard.gateway.store_health() == Health::Healthy, "it stays open");
        }
        self.ledger.read_all(&mut self.cluster);
        self.accounts.sessions.iter().for_each(|session| session.audit(&self.ledger));
        let mut sessions = Vec::new();
        for conn in self.open().into_iter().map(|index| &self.conns[index]) {
            conn.assert_served(&self.ledger);
            assert!(!sessions.contains(&conn.session), "a session has two connections");
            assert!(!self.stopped[conn.shard], "a connection outlives the shutdown");
            sessions.push(conn.session);
        }
    }

    /// The gateway's own deadlines must clear everything away.
    fn fall_silent(&mut self) {
        let config = self.cluster.config.clone();
        for span in [config.timeouts.silence, config.timeouts.close, config.buffers.cache_age] {
            self.run(span);
        }
        for shard in &self.cluster.shards {
            shard.assert_empty();
            assert!(shard.gateway.is_settled());
        }
    }
}

impl Awaited {
    /// Gives the connections that are now known to be ousted.
    fn take(self, response: &Response, ledger: &mut Ledger) -> Vec<usize> {
        let is_empty = response.status == 204;
        let said = if is_empty { Said::default() } else { Said::parse(&response.body) };
        match self {
            _ if response.status >= 400 => assert_eq!(said.code, response.status),
            Self::Anything => {}
            Self::Receipt(channel, data) => {
                ledger.note(channel, said.offset, said.id.expect("a receipt has an id"), &data);
            }
            Self::Page(after) => {
                let after = said.gap.map(|gap| gap.position.offset).or(after);
                let first = said.messages.first().map(|message| message.offset);
                assert!(after.zip(first).is_none_or(|(after, first)| first == after + 1));
                ledger.note_page(&said);
            }
            Self::Revoked(conns) => return conns,
        }
        Vec::new()
    }
}
