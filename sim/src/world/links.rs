//! The clients' ends of connections, where every byte is shown to the checker and cuts are made.

use moorline_core::client::{Cause, Link};
use rand::RngExt;

use super::actor::Actor;
use super::{Due, Order, World, instant};
use crate::Time;
use crate::check::Wire;
use crate::plan::Way;
use crate::tally::Situation;

/// Names a connection for the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConnKey {
    pub peer: usize,
    serial: usize,
}

pub(super) struct Conn {
    pub key: ConnKey,
    /// The client's own name for it. An intruder has none.
    pub link: Option<Link>,
    pub shard: usize,
    /// Its shard has vanished, so nothing passes any more.
    pub is_dead: bool,
    pub wire: Wire,
    /// The bytes that may still pass before it is cut.
    pub cut: Option<(Way, usize)>,
    /// How late its bytes arrive once the gateway has answered.
    pub delay: Time,
    /// When the gateway's last bytes came.
    pub heard: Option<Time>,
}

impl Conn {
    fn delay(&self) -> Time {
        self.heard.map_or(0, |_| self.delay)
    }

    /// How many of `count` bytes pass, and whether the cut comes after them.
    fn pass(&mut self, way: Way, count: usize) -> (usize, bool) {
        match &mut self.cut {
            _ if self.is_dead => (0, false),
            Some((cut, left)) if *cut == way || *cut == Way::Both => {
                let passing = count.min(*left);
                *left -= passing;
                (passing, *left == 0)
            }
            _ => (count, false),
        }
    }
}

impl World {
    pub(crate) fn site_of(&self, key: ConnKey) -> usize {
        key.peer % self.setup.sites
    }

    /// While this is false, the driver reads nothing for the connection and waits for a `Thaw`.
    pub(crate) fn can_read(&self, key: ConnKey) -> bool {
        self.actors.get(key.peer).is_none_or(|actor| actor.frozen_until <= self.now)
    }

    pub(crate) fn connected(&mut self, key: ConnKey) {
        let Some(conn) = self.conn(key) else { return };
        match conn.link {
            Some(link) => self.with_client(key.peer, |client| client.handle_connected(link)),
            None => self.intrude(key.peer, &mut []),
        }
    }

    /// Bytes have arrived. They are split further as the setup says.
    pub(crate) fn arrived(&mut self, key: ConnKey, mut bytes: &mut [u8]) {
        while !bytes.is_empty() {
            let (count, now) = (self.piece(bytes.len()), instant(self.now));
            self.check.peer = Some(key.peer);
            let Some(conn) =
                self.conns[key.peer].as_mut().filter(|conn| conn.key == key && !conn.is_dead)
            else {
                return;
            };
            let (count, is_cut) = conn.pass(Way::Down, count);
            conn.heard = Some(self.now);
            let piece = bytes.split_off_mut(..count).expect("a piece is no longer than the whole");
            self.check.received(&mut conn.wire, piece);
            match conn.link {
                Some(link) => {
                    self.with_client(key.peer, |client| client.handle_bytes(now, link, piece))
                }
                None => self.intrude(key.peer, piece),
            }
            if is_cut {
                self.closed(key);
            }
        }
    }

    /// The connection was refused, or has ended.
    pub(crate) fn closed(&mut self, key: ConnKey) {
        let now = instant(self.now);
        let Some(link) = self.conn(key).map(|conn| conn.link) else { return };
        self.hang_up(key.peer);
        if let Some(link) = link {
            let cause = Cause::Transport("the connection was lost".into());
            self.with_client(key.peer, |ws| ws.client.handle_closed(now, link, cause));
        }
    }

    /// How many of `count` bytes to move in one go.
    pub(crate) fn piece(&mut self, count: usize) -> usize {
        if self.rng.random_bool(self.setup.split) {
            self.rng.random_range(1..=count)
        } else {
            count
        }
    }

    pub(super) fn dial(&mut self, peer: usize, link: Option<Link>) {
        let key = ConnKey { peer, serial: self.next_serial() };
        let shard = match self.actors.get(peer).and_then(|actor| actor.ws.as_ref()) {
            // Each client's list begins with another shard.
            Some(ws) if self.setup.failover => (peer + ws.client.gateway()) % self.shards.len(),
            _ => self.rng.random_range(0..self.shards.len()),
        };
        let is_dead = self.now < self.shards[shard].vanished_until;
        self.check.peer = Some(peer);
        self.check.note(None, || format!("dials shard {shard}"));
        self.check.tally.note(Situation::Dialled);
        let waiting =
            |actor: &mut Actor| (actor.next_cut.take(), std::mem::take(&mut actor.next_delay));
        let (cut, delay) = self.actors.get_mut(peer).map(waiting).unwrap_or_default();
        let (bytes, until) = self.bounce;
        let cut = if self.now < until { Some((Way::Down, bytes)) } else { cut };
        self.conns[peer] = Some(Box::new(Conn {
            key,
            link,
            shard,
            is_dead,
            wire: Wire::to(shard),
            cut,
            delay,
            heard: None,
        }));
        self.orders.extend((!is_dead).then_some(Order::Dial(key, shard)));
    }

    pub(super) fn send(&mut self, peer: usize, mut bytes: Vec<u8>) {
        let Some(conn) = self.conns[peer].as_mut().filter(|_| !bytes.is_empty()) else { return };
        self.check.peer = Some(peer);
        self.check.sent(&mut conn.wire, &bytes);
        let ((count, is_cut), key) = (conn.pass(Way::Up, bytes.len()), conn.key);
        let delay = conn.delay();
        bytes.truncate(count);
        while !bytes.is_empty() {
            let rest = bytes.split_off(self.piece(bytes.len()));
            self.order_after(delay, Order::Send(key, std::mem::replace(&mut bytes, rest)));
        }
        if is_cut {
            self.closed(key);
        }
    }

    pub(super) fn hang_up(&mut self, peer: usize) {
        if let Some(conn) = self.conns[peer].take() {
            self.check.peer = Some(peer);
            self.check.note(None, || "drops its connection".into());
            self.check.hung_up(&conn.wire);
            self.order_after(conn.delay(), Order::Close(conn.key));
        }
    }

    pub(super) fn cut_all(&mut self, chosen: impl Fn(&Conn) -> bool) {
        let conns = self.conns.iter().flatten().filter(|conn| chosen(conn));
        for key in conns.map(|conn| conn.key).collect::<Vec<_>>() {
            self.closed(key);
        }
    }

    fn order_after(&mut self, delay: Time, order: Order) {
        match delay {
            0 => self.orders.push_back(order),
            _ => self.agenda.add(self.now + delay, Due::Order(Box::new(order))),
        }
    }

    fn conn(&mut self, key: ConnKey) -> Option<&mut Conn> {
        self.conns[key.peer].as_deref_mut().filter(|conn| conn.key == key)
    }
}
