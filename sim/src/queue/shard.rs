//! A `Gateway` on the modelled network: what an adapter does, at moments that the seed picks.

use std::collections::BTreeMap;

use moorline_core::gateway::{Action, ConnId, Gateway, Stage};
use moorline_core::time::Now;

use super::net::Segment;
use super::takeover::Successor;
use super::{Due, Queue};
use crate::Time;
use crate::bugs::Bug;
use crate::plan::{Clock, Way};
use crate::tally::Situation;
use crate::world::{ConnKey, time};

/// Turns at one instant after which a gateway counts as spinning.
const MAX_TURNS: usize = 1_000_000;

pub(super) struct Shard {
    pub gateway: Gateway,
    pub keys: BTreeMap<ConnId, ConnKey>,
    /// While there is one, dials wait as in the kernel's backlog.
    pub successor: Option<Box<Successor>>,
    /// When its next turn is.
    turn: Option<Time>,
    /// The time of its last turn, and how many it has had then.
    turns: (Time, usize),
    is_stopping: bool,
}

impl Shard {
    pub(super) fn new(gateway: Gateway) -> Self {
        Self {
            gateway,
            keys: BTreeMap::new(),
            successor: None,
            turn: None,
            turns: (0, 0),
            is_stopping: false,
        }
    }

    pub(super) fn stop(&mut self, now: Now) {
        (self.is_stopping, self.successor) = (true, None);
        self.gateway.handle_shutdown(now);
    }

    pub(super) fn drain(&mut self, now: Now) {
        self.is_stopping = true;
        self.gateway.handle_drain(now);
    }
}

impl Queue<'_> {
    /// Gives a running shard an event. Its turn may come later, so that events are merged.
    pub(super) fn with_shard(&mut self, index: usize, event: impl FnOnce(&mut Shard, Now)) {
        if let Some(shard) = &mut self.shards[index] {
            event(shard, self.world.clock(Clock::Shard(index)));
            self.ask_for_turn(index);
        }
    }

    pub(super) fn ask_for_turn(&mut self, index: usize) {
        let at = self.world.within((0, self.world.setup.lag));
        self.set_turn(index, at);
    }

    fn set_turn(&mut self, index: usize, at: Time) {
        if let Some(shard) =
            self.shards[index].as_mut().filter(|shard| shard.turn.is_none_or(|set| at < set))
        {
            shard.turn = Some(at);
            self.agenda.add(at, Due::Turn(index));
        }
    }

    pub(super) fn accept(&mut self, key: ConnKey, index: usize) -> bool {
        let Some(shard) = self.shards[index].as_mut().filter(|shard| !shard.is_stopping) else {
            return false;
        };
        let id = shard.gateway.handle_accept(self.world.clock(Clock::Shard(index)));
        shard.keys.insert(id, key);
        self.conns.get_mut(&key).expect("it has just been dialled").id = Some(id);
        self.ask_for_turn(index);
        true
    }

    pub(super) fn crash(&mut self, index: usize) {
        for key in self.shards[index].take().into_iter().flat_map(|shard| shard.keys.into_values())
        {
            self.close_by_shard(key);
        }
    }

    pub(super) fn read_by_shard(&mut self, key: ConnKey) {
        let Some(conn) = self.conns.get_mut(&key) else { return };
        let (index, now) = (conn.shard, self.world.clock(Clock::Shard(conn.shard)));
        let Some((id, Shard { gateway, .. })) = conn.id.zip(self.shards[index].as_mut()) else {
            return;
        };
        while let size @ 1.. = gateway.read_size(id) {
            match conn.up.unread.pop_front() {
                Some(Segment::Bytes(mut bytes)) => {
                    if bytes.len() > size {
                        conn.up.unread.push_front(Segment::Bytes(bytes.split_off(size)));
                    }
                    gateway.handle_input(now, id, &mut bytes);
                }
                Some(_) if self.world.setup.bug == Some(Bug::LeakedConnection) => {}
                Some(_) => gateway.handle_hangup(now, id),
                None => break,
            }
        }
        self.ask_for_turn(index);
    }

    pub(super) fn on_turn(&mut self, index: usize) {
        let (at, now) = (self.world.now, self.world.clock(Clock::Shard(index)));
        let Some(shard) = self.shards[index].as_mut() else { return };
        if shard.turn.take_if(|set| *set <= at).is_none() {
            return;
        }
        shard.turns = (at, if shard.turns.0 == at { shard.turns.1 + 1 } else { 0 });
        assert!(shard.turns.1 < MAX_TURNS, "the gateway asks for turn after turn at one instant");
        if shard.gateway.next_deadline() <= now.mono {
            shard.gateway.handle_timeout(now);
        }
        let requests: Vec<_> = std::iter::from_fn(|| shard.gateway.poll_request()).collect();
        if !requests.is_empty() {
            self.world.request(index, requests);
        }
        while self.write_one(index, now) {}
        while self.act_once(index) {}
        self.pack_if_quiet(index);
        let deadline = self.shards[index].as_ref().map(|shard| time(shard.gateway.next_deadline()));
        deadline.into_iter().for_each(|deadline| self.set_turn(index, deadline.max(at)));
    }

    pub(super) fn write_one(&mut self, index: usize, now: Now) -> bool {
        let Some(Shard { gateway, keys, .. }) = &mut self.shards[index] else { return false };
        let Some(transmit) = gateway.poll_transmit() else { return false };
        let (id, key) = (transmit.conn, keys[&transmit.conn]);
        let conn = self.conns.get_mut(&key).expect("it is kept while the gateway has it");
        let room = self.world.setup.window.saturating_sub(conn.down.bytes);
        let count = self.world.piece(transmit.bytes.len()).min(room);
        let taken = transmit.bytes[..count].to_vec();
        conn.is_blocked = count < transmit.bytes.len();
        self.world.check.tally.add(Situation::PartialWrite, conn.is_blocked.into());
        gateway.handle_written(now, id, count);
        if count > 0 {
            self.transmit(key, Way::Down, Segment::Bytes(taken));
        }
        true
    }

    fn act_once(&mut self, index: usize) -> bool {
        let Some(Shard { gateway, keys, .. }) = &mut self.shards[index] else { return false };
        match gateway.poll_action() {
            None => return false,
            Some(Action::Transition(transition)) => {
                self.world.note_transition(&transition);
                if transition.to == Stage::Closed {
                    let key = keys.remove(&transition.conn).expect("a connection closes once");
                    self.close_by_shard(key);
                }
            }
            Some(Action::Read(id)) => {
                self.world.check.tally.note(Situation::Paused);
                let key = keys[&id];
                self.read_by_shard(key);
            }
            Some(Action::FetchKeys(_)) => self.world.keys_wanted(index),
            Some(Action::Finish(id)) => {
                let key = keys[&id];
                self.transmit(key, Way::Down, Segment::End);
            }
            Some(Action::Answer(id, response)) => self.world.answered(id, &response),
        }
        true
    }
}
