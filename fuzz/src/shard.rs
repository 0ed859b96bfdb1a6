//! Drives one [`Gateway`] as the runtime does, and checks what it promises to any adapter.

use std::collections::VecDeque;
use std::sync::Arc;

use moorline_core::api::Response;
use moorline_core::config::Config;
use moorline_core::gateway::{Action, CallId, ConnId, Gateway, Inventory, Stage, Transition};
use moorline_core::store::Request;
use moorline_core::time::Now;

use crate::fixture::{START, key};
use crate::peer::Peer;

/// More turns than any input has work for, at one instant.
pub(crate) const MAX_TURNS: usize = 20_000;

pub(crate) struct Shard {
    pub gateway: Gateway,
    /// Every connection that it has had, in the order of their accepts.
    pub sockets: Vec<Socket>,
    /// What it has asked that the store has not yet been given.
    pub requests: Vec<Request>,
    /// Its answers to the HTTP API that have not been taken yet.
    pub answers: Vec<(CallId, Response)>,
}

pub(crate) struct Socket {
    pub id: ConnId,
    pub stage: Stage,
    pub peer: Peer,
    /// What the peer has sent and the gateway has not read, a read each.
    pub unread: VecDeque<Vec<u8>>,
    /// How many more bytes it takes from the gateway.
    room: usize,
    /// Whether it waits for [`Action::Read`].
    paused: bool,
    finished: bool,
}

impl Shard {
    pub(crate) fn new(config: Arc<Config>, seed: u8) -> Self {
        let gateway = Gateway::new(config, key(), [seed; 32], START);
        Self { gateway, sockets: Vec::new(), requests: Vec::new(), answers: Vec::new() }
    }

    /// Gives the new socket's index.
    pub(crate) fn accept(&mut self, now: Now) -> usize {
        let id = self.gateway.handle_accept(now);
        assert!(self.sockets.iter().all(|socket| socket.id != id), "{id:?} is issued twice");
        self.sockets.push(Socket {
            id,
            stage: Stage::Idle,
            peer: Peer::default(),
            unread: VecDeque::new(),
            room: usize::MAX,
            paused: false,
            finished: false,
        });
        self.sockets.len() - 1
    }

    /// Lets a socket take so many more bytes.
    pub(crate) fn set_room(&mut self, socket: usize, room: usize) {
        self.sockets[socket].room = room;
        self.gateway.handle_writable(self.sockets[socket].id);
    }

    pub(crate) fn hang_up(&mut self, now: Now, socket: usize) {
        self.gateway.handle_hangup(now, self.sockets[socket].id);
    }

    /// Takes turns until the gateway asks for a later time.
    pub(crate) fn run(&mut self, now: Now) {
        for _ in 0..MAX_TURNS {
            self.turn(now);
            if self.gateway.next_deadline() > now.mono && !self.sockets.iter().any(Socket::is_due) {
                return;
            }
        }
        panic!("the gateway asks for the same instant again and again");
    }

    fn turn(&mut self, now: Now) {
        for socket in &mut self.sockets {
            while socket.is_due() {
                if self.gateway.read_size(socket.id) == 0 {
                    socket.paused = true;
                } else if let Some(mut bytes) = socket.unread.pop_front() {
                    self.gateway.handle_input(now, socket.id, &mut bytes);
                }
            }
        }
        self.gateway.handle_timeout(now);
        self.requests.extend(std::iter::from_fn(|| self.gateway.poll_request()));
        while let Some(transmit) = self.gateway.poll_transmit() {
            let conn = transmit.conn;
            let count = find(&mut self.sockets, conn).write(transmit.bytes);
            self.gateway.handle_written(now, conn, count);
        }
        self.requests.extend(std::iter::from_fn(|| self.gateway.poll_request()));
        while let Some(action) = self.gateway.poll_action() {
            match action {
                Action::Transition(change) => find(&mut self.sockets, change.conn).enter(change),
                Action::Read(conn) => find(&mut self.sockets, conn).paused = false,
                Action::FetchKeys(_) => unreachable!("no issuer is configured"),
                Action::Finish(conn) => find(&mut self.sockets, conn).finish(),
                Action::Answer(call, response) => self.answers.push((call, response)),
            }
        }
    }

    /// Panics if anything is held but the cache, whose entries go by age.
    pub(crate) fn assert_empty(&self) {
        assert!(self.sockets.iter().all(|socket| socket.stage == Stage::Closed));
        let held =
            Inventory { cache_bytes: 0, store: Default::default(), ..self.gateway.inventory() };
        assert_eq!(held, Inventory::default(), "something is left behind");
    }
}

impl Socket {
    fn is_due(&self) -> bool {
        !self.paused && !self.unread.is_empty()
    }

    fn write(&mut self, bytes: &[u8]) -> usize {
        assert!(!bytes.is_empty(), "a write of nothing");
        assert!(!self.finished && self.stage != Stage::Closed, "a write after the end");
        let count = bytes.len().min(self.room);
        self.room -= count;
        self.peer.receive(&bytes[..count]);
        count
    }

    fn enter(&mut self, change: Transition) {
        assert!(change.from == self.stage && change.from < change.to, "{change:?}");
        assert!(change.to != Stage::Draining || change.code.is_some(), "{change:?}");
        self.stage = change.to;
    }

    fn finish(&mut self) {
        assert!(self.stage == Stage::Draining && !self.finished, "finished at {:?}", self.stage);
        assert!(self.peer.ended.is_some(), "the output ends with no close frame or response");
        self.finished = true;
    }
}

fn find(sockets: &mut [Socket], id: ConnId) -> &mut Socket {
    sockets.iter_mut().find(|socket| socket.id == id).expect("only accepted connections are named")
}
