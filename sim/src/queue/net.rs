//! TCP as its two ends see it: bytes in order, after a delay, within a window, or never.

use std::collections::VecDeque;

use moorline_core::gateway::ConnId;

use super::{Due, Queue};
use crate::plan::Way;
use crate::world::ConnKey;
use crate::{MS, SECOND, Time};

/// How often bytes that are held try again, as a retransmission would.
const RETRANSMIT: Time = 400 * MS;

/// What one packet carries.
const PACKET: usize = 1460;

/// Until when a site's network is at fault.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Site {
    up_held: Time,
    down_held: Time,
    dark: Time,
}

impl Site {
    pub(super) fn stall(&mut self, way: Way, until: Time) {
        if way != Way::Down {
            self.up_held = until;
        }
        if way != Way::Up {
            self.down_held = until;
        }
    }
}

pub(super) enum Segment {
    /// The answer to a dial.
    Accepted,
    Bytes(Vec<u8>),
    End,
}

#[derive(Default)]
pub(super) struct Pipe {
    in_flight: VecDeque<(Time, Segment)>,
    /// What has arrived and not been read.
    pub unread: VecDeque<Segment>,
    /// The bytes in both.
    pub bytes: usize,
    /// When a link of limited bandwidth has sent all that it was given.
    free_at: Time,
}

impl Pipe {
    /// Sends `segment` on its way, to arrive `at` that time or as much later as `bandwidth` makes it.
    fn push(&mut self, now: Time, at: Time, segment: Segment, bandwidth: Option<u64>) {
        let (Segment::Bytes(bytes), Some(bandwidth)) = (&segment, bandwidth) else {
            return self.in_flight.push_back((at, segment));
        };
        for packet in bytes.chunks(PACKET) {
            self.free_at = self.free_at.max(now) + packet.len() as u64 * 8 * SECOND / bandwidth;
            self.in_flight.push_back((at + (self.free_at - now), Segment::Bytes(packet.into())));
        }
    }
}

pub(super) struct Conn {
    pub shard: usize,
    /// The gateway's name for it, from the accept until the gateway drops it.
    pub id: Option<ConnId>,
    pub up: Pipe,
    pub down: Pipe,
    has_client: bool,
    /// Nothing gets through any more.
    is_dead: bool,
    /// The gateway waits for room to write.
    pub is_blocked: bool,
}

impl Conn {
    fn pipe(&mut self, way: Way) -> &mut Pipe {
        if way == Way::Up { &mut self.up } else { &mut self.down }
    }
}

impl Queue<'_> {
    pub(super) fn dial(&mut self, key: ConnKey, shard: usize) {
        let (up, down) = Default::default();
        self.conns.insert(
            key,
            Conn { shard, id: None, up, down, has_client: true, is_dead: false, is_blocked: false },
        );
        let at = self.world.within(self.world.setup.latency);
        self.agenda.add(at, Due::Syn(key));
    }

    pub(super) fn on_syn(&mut self, key: ConnKey) {
        let Some(conn) = self.conns.get(&key) else { return };
        let Site { up_held, down_held, dark } = self.sites[self.world.site_of(key)];
        if up_held.max(down_held).max(dark) > self.world.now {
            return self.agenda.add(self.world.now + RETRANSMIT, Due::Syn(key));
        }
        if self.shards[conn.shard].as_ref().is_some_and(|shard| shard.successor.is_some()) {
            return self.agenda.add(self.world.now + 10 * MS, Due::Syn(key));
        }
        let answer = if self.accept(key, conn.shard) { Segment::Accepted } else { Segment::End };
        self.transmit(key, Way::Down, answer);
    }

    pub(super) fn transmit(&mut self, key: ConnKey, way: Way, segment: Segment) {
        let Some(conn) = self.conns.get_mut(&key) else { return };
        let at = self.world.within(self.world.setup.latency);
        let (is_dead, pipe) = (conn.is_dead, conn.pipe(way));
        if let Segment::Bytes(bytes) = &segment {
            pipe.bytes += bytes.len();
        }
        if !is_dead {
            if pipe.in_flight.is_empty() {
                self.agenda.add(at, Due::Arrive(key, way));
            }
            pipe.push(self.world.now, at, segment, self.world.setup.bandwidth);
        }
    }

    pub(super) fn on_arrival(&mut self, key: ConnKey, way: Way) {
        let (now, site) = (self.world.now, self.sites[self.world.site_of(key)]);
        let Some(conn) = self.conns.get_mut(&key).filter(|conn| !conn.is_dead) else { return };
        let held = if way == Way::Up { site.up_held } else { site.down_held };
        if held > now {
            return self.agenda.add(held.min(now + RETRANSMIT), Due::Arrive(key, way));
        }
        let pipe = conn.pipe(way);
        while pipe.in_flight.front().is_some_and(|&(at, _)| at <= now) {
            pipe.unread.extend(pipe.in_flight.pop_front().map(|(_, segment)| segment));
        }
        if let Some(&(at, _)) = pipe.in_flight.front() {
            self.agenda.add(at, Due::Arrive(key, way));
        }
        if way == Way::Up { self.read_by_shard(key) } else { self.read_by_client(key) }
    }

    pub(super) fn read_by_client(&mut self, key: ConnKey) {
        let Some(conn) = self.conns.get_mut(&key) else { return };
        if conn.has_client && !self.world.can_read(key) {
            return;
        }
        for segment in conn.down.unread.drain(..) {
            match segment {
                Segment::Accepted => self.world.connected(key),
                Segment::Bytes(mut bytes) => {
                    conn.down.bytes -= bytes.len();
                    self.world.arrived(key, &mut bytes);
                }
                Segment::End => self.world.closed(key),
            }
        }
        if let Some(id) = conn.id.filter(|_| std::mem::take(&mut conn.is_blocked)) {
            let shard = conn.shard;
            self.with_shard(shard, |shard, _| shard.gateway.handle_writable(id));
        }
    }

    pub(super) fn close_by_client(&mut self, key: ConnKey) {
        self.transmit(key, Way::Up, Segment::End);
        self.conns.get_mut(&key).into_iter().for_each(|conn| conn.has_client = false);
        self.read_by_client(key);
        self.forget_if_unused(key);
    }

    /// The gateway has dropped its end, or has died.
    pub(super) fn close_by_shard(&mut self, key: ConnKey) {
        self.transmit(key, Way::Down, Segment::End);
        self.conns.get_mut(&key).into_iter().for_each(|conn| conn.id = None);
        self.forget_if_unused(key);
    }

    fn forget_if_unused(&mut self, key: ConnKey) {
        if self.conns.get(&key).is_some_and(|conn| !conn.has_client && conn.id.is_none()) {
            self.conns.remove(&key);
        }
    }

    pub(super) fn black_hole(&mut self, site: usize, until: Time) {
        self.sites[site].dark = until;
        for (&key, conn) in &mut self.conns {
            conn.is_dead |= conn.id.is_some() && self.world.site_of(key) == site;
        }
    }
}
