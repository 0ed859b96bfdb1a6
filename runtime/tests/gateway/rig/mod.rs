//! Two shards, their store and their sockets, under one clock.
//!
//! A shard is woken only at the deadline that it asked for, and a socket is read again only when
//! the shard says so, so a forgotten wake-up fails a test.

mod link;
mod room;
mod socket;
mod steps;

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use moorline_core::api::Response;
use moorline_core::gateway::{Action, ConnId, Gateway, Stage};
use moorline_core::time::{Instant, Now, WallTime};
use moorline_core::token::Key;

pub(crate) use link::{Link, Mode};
pub(crate) use moorline_core::config::Config;
pub(crate) use moorline_core::gateway::Inventory;
pub(crate) use moorline_core::store::Request;
pub(crate) use moorline_core::ws::Kind;
pub(crate) use room::{MOMENT, ROOM};
pub(crate) use serde_json::{Value, json};
pub(crate) use socket::Socket;
pub(crate) use steps::*;

pub(crate) const MILLI: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
const START: Now = Now { mono: Instant::ORIGIN, wall: WallTime(1_800_000_000_000) };

/// The far end of a connection. It indexes the rig, which gives its [`Socket`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peer(usize);

pub(crate) struct Rig {
    pub(crate) now: Now,
    pub(crate) shards: [Gateway; 2],
    pub(crate) link: Link,
    /// The HTTP API's answers, oldest first.
    pub(crate) answers: Vec<Response>,
    /// The connections that the shards have asked to have read again, in order.
    pub(crate) reads_asked: Vec<ConnId>,
    pub(crate) config: Arc<Config>,
    key: Key,
    tokens: u32,
    sockets: Vec<Socket>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(|_| {})
    }

    pub(crate) fn with(change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        change(&mut config);
        let (config, key) = (Arc::new(config), Key::new(&[7; 32]).unwrap());
        Self {
            now: START,
            shards: [1, 2].map(|seed| Gateway::new(config.clone(), key.clone(), [seed; 32], START)),
            link: Link::new(config.clone(), START),
            answers: Vec::new(),
            reads_asked: Vec::new(),
            config,
            key,
            tokens: 0,
            sockets: Vec::new(),
        }
    }

    pub(crate) fn accept(&mut self, shard: usize) -> Peer {
        self.sockets.push(Socket::new(shard, self.shards[shard].handle_accept(self.now)));
        Peer(self.sockets.len() - 1)
    }

    pub(crate) fn hang_up(&mut self, peer: Peer) {
        let Socket { shard, id, .. } = self[peer];
        self.shards[shard].handle_hangup(self.now, id);
        self.settle();
    }

    /// The shard dies with its connections, and a new one takes its place.
    pub(crate) fn crash(&mut self, shard: usize) {
        for socket in self.sockets.iter_mut().filter(|socket| socket.shard == shard) {
            socket.shard = usize::MAX;
        }
        let seed = [self.sockets.len() as u8 + 3; 32];
        self.shards[shard] = Gateway::new(self.config.clone(), self.key.clone(), seed, self.now);
    }

    /// A new first shard, under changed settings, takes over from the old one. Gives the parcel's size.
    pub(crate) fn take_over_with(&mut self, change: impl FnOnce(&mut Config)) -> usize {
        self.shards[0].handle_pause(self.now);
        self.settle();
        change(Arc::make_mut(&mut self.config));
        let is_open = |it: &Socket| it.life.last().is_none_or(|last| last.to != Stage::Closed);
        let open = self.sockets.iter_mut().filter(|it| it.shard == 0 && is_open(it));
        let open: Vec<_> = open.collect();
        let parcel = self.shards[0].pack(&open.iter().map(|it| it.id).collect::<Vec<_>>());

        let seed = [self.link.asked.len() as u8 | 128; 32];
        let mut new = Gateway::new(self.config.clone(), self.key.clone(), seed, self.now);
        for (socket, id) in open.into_iter().zip(new.adopt(self.now, &parcel).unwrap()) {
            socket.id = id;
        }
        self.sockets
            .iter_mut()
            .filter(|it| it.shard == 0 && !is_open(it))
            .for_each(|it| it.shard = usize::MAX);
        new.handle_carry_on(self.now);
        self.shards[0] = new;
        self.settle();
        parcel.len()
    }

    pub(crate) fn take_over(&mut self) -> usize {
        self.take_over_with(|_| {})
    }

    /// Time passes for the store alone, as if the shards' process had been stopped.
    pub(crate) fn freeze(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now = self.now + SECOND;
            self.link.upkeep(self.now);
        }
    }

    /// From now on the socket takes no writes.
    pub(crate) fn block(&mut self, peer: Peer) {
        self[peer].room = 0;
    }

    /// The socket takes so many more `bytes`.
    pub(crate) fn allow(&mut self, peer: Peer, bytes: usize) {
        self[peer].room = bytes;
        let Socket { shard, id, .. } = self[peer];
        self.shards[shard].handle_writable(id);
        self.settle();
    }

    pub(crate) fn unblock(&mut self, peer: Peer) {
        self.allow(peer, usize::MAX);
    }

    /// Changes how the store behaves, and does all that follows.
    pub(crate) fn set_store(&mut self, mode: Mode) {
        self.link.mode = mode;
        self.settle();
    }

    /// What the first shard holds.
    pub(crate) fn held(&self) -> Inventory {
        self.shards[0].inventory()
    }

    /// The time since the rig was made.
    pub(crate) fn elapsed(&self) -> Duration {
        self.now.mono - START.mono
    }

    pub(crate) fn pass(&mut self, span: Duration) {
        let end = self.now.mono + span;
        self.settle();
        while self.now.mono < end {
            let next = self.shards.iter().map(Gateway::next_deadline).fold(end, Instant::min);
            // Counted from the start, so that no fraction of a millisecond is lost.
            let millis = |at: Instant| (at - START.mono).as_millis() as u64;
            let wall = WallTime(self.now.wall.0 + millis(next) - millis(self.now.mono));
            self.now = Now { mono: next, wall };
            self.settle();
        }
    }

    /// Does all that can be done without time passing.
    pub(crate) fn settle(&mut self) {
        assert!((0..2000).any(|_| !self.turn()), "the shards never come to rest");
    }

    /// One turn of each shard, then one commit. Says whether anything happened.
    pub(crate) fn turn(&mut self) -> bool {
        let mut happened = false;
        for shard in 0..self.shards.len() {
            happened |= self.feed(shard);
            self.drain(shard);
        }
        self.link.commit(self.now) | happened
    }

    fn feed(&mut self, shard: usize) -> bool {
        let (gateway, now) = (&mut self.shards[shard], self.now);
        let events = self.link.take_events(shard);
        let mut happened = !events.is_empty();
        events.into_iter().for_each(|event| gateway.handle_store(now, event));
        for socket in self.sockets.iter_mut().filter(|socket| socket.shard == shard) {
            happened |= socket.feed(gateway, now);
        }
        let is_due = gateway.next_deadline() <= now.mono;
        if is_due {
            gateway.handle_timeout(now);
        }
        happened || is_due
    }

    fn drain(&mut self, shard: usize) {
        let (elapsed, gateway, sockets) =
            (self.elapsed(), &mut self.shards[shard], &mut self.sockets);
        while let Some(transmit) = gateway.poll_transmit() {
            let id = transmit.conn;
            let count = socket_of(sockets, shard, id).write(transmit.bytes, elapsed);
            gateway.handle_written(self.now, id, count);
        }
        while let Some(action) = gateway.poll_action() {
            match action {
                Action::Transition(it) => socket_of(sockets, shard, it.conn).life.push(it),
                Action::Read(id) => {
                    socket_of(sockets, shard, id).is_read = true;
                    self.reads_asked.push(id);
                }
                Action::FetchKeys(_) => unreachable!("no issuer is configured"),
                Action::Finish(id) => socket_of(sockets, shard, id).is_finished = true,
                Action::Answer(_, response) => self.answers.push(response),
            }
        }
        while let Some(request) = gateway.poll_request() {
            self.link.ask(shard, request);
        }
    }
}

fn socket_of(sockets: &mut [Socket], shard: usize, id: ConnId) -> &mut Socket {
    sockets.iter_mut().find(|socket| (socket.shard, socket.id) == (shard, id)).unwrap()
}

impl Index<Peer> for Rig {
    type Output = Socket;

    fn index(&self, peer: Peer) -> &Socket {
        &self.sockets[peer.0]
    }
}

impl IndexMut<Peer> for Rig {
    fn index_mut(&mut self, peer: Peer) -> &mut Socket {
        &mut self.sockets[peer.0]
    }
}
