//! Who gets in, and when the others should come back.
//!
//! A connection is a *guest* until its `hello` gets a seat under the connection cap, and again
//! while it closes. Guests are bounded, and the slowest make way. A seated connection then waits
//! its turn to claim its session, so that a storm leaves the store free for those who are in.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;

use super::audit::TICK;
use super::conn::{Active, Conn, ConnId, Phase, State};
use super::{Capacity, Cause, Gateway};
use crate::breaker::Health;
use crate::code;
use crate::time::Instant;
use crate::ws::upgrade::Answer;

/// A step of a handshake takes one round trip. A guest that has taken this long makes way.
const SLOW_GUEST: Duration = Duration::from_secs(2);
/// A `hello` that would wait longer than this for its claim is sent away instead.
const LONGEST_QUEUE: Duration = Duration::from_secs(2);
/// The time between claims that one core can keep up with.
const USUAL_PACE: Duration = Duration::from_micros(200);
/// Whoever is sent away for load stays away at least this long.
const SHORTEST_ABSENCE: Duration = Duration::from_secs(1);
/// Nobody is asked to stay away for longer.
const LONGEST_ABSENCE: Duration = Duration::from_secs(10);

const CROWDED: &str = "too many sessions are being opened";

#[derive(Debug)]
pub(super) struct Admission {
    pub capacity: Arc<Capacity>,
    /// In the order in which they would make way.
    guests: BTreeSet<Guest>,
    /// Seated connections whose `hello` is parked. There are some only while claims are at their
    /// bound, so a reply is always on its way to move them.
    queue: VecDeque<ConnId>,
    /// How many have left it since the last tick, if it has not been empty since.
    served: Option<u32>,
    /// The time between claims. Those who are sent away come back this far apart.
    pace: Duration,
    /// When the last one that was sent away will be back.
    last_return: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Guest {
    is_arriving: bool,
    since: Instant,
    id: ConnId,
}

/// What becomes of a `hello`.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Now,
    Queued,
    Refused,
}

impl Admission {
    pub(super) fn new(capacity: Capacity) -> Self {
        Self {
            capacity: Arc::new(capacity),
            guests: BTreeSet::new(),
            queue: VecDeque::new(),
            served: None,
            pace: USUAL_PACE,
            last_return: Instant::ORIGIN,
        }
    }

    /// Notes a connection that has just entered a stage, in which it has no seat yet.
    pub(super) fn arrive(&mut self, id: ConnId, conn: &Conn) {
        self.guests.insert(guest(id, conn));
    }

    /// Forgets a connection that is about to leave its stage.
    pub(super) fn depart(&mut self, id: ConnId, conn: &Conn) {
        match conn.is_seated() {
            true => self.capacity.leave_seat(),
            false => _ = self.guests.remove(&guest(id, conn)),
        }
    }

    fn longest_queue(&self) -> usize {
        (LONGEST_QUEUE.as_micros() / self.pace.as_micros()) as usize
    }

    pub(super) fn guests(&self) -> usize {
        self.guests.len()
    }
}

fn guest(id: ConnId, conn: &Conn) -> Guest {
    Guest { is_arriving: !matches!(conn.state, State::Draining { .. }), since: conn.since, id }
}

impl Conn {
    pub(super) fn is_seated(&self) -> bool {
        matches!(&self.state, State::Active(Active { phase, .. }) if !matches!(phase, Phase::Greeting))
    }
}

impl Gateway {
    /// Counts its connections against a cap that other shards share. Call it before any other.
    pub fn sharing(mut self, capacity: Arc<Capacity>) -> Self {
        self.admission.capacity = capacity;
        self
    }

    /// Keeps the guests within their bound, now that `newcomer` is among them.
    pub(super) fn make_room_for(&mut self, newcomer: ConnId) {
        let most = self.config.buffers.handshakes.min(self.admission.capacity.standing_room());
        // Whoever was last turned away is still here, above the bound, so its going makes no room.
        for _ in 0..2 {
            if self.admission.guests.len() <= most {
                return;
            }
            let first = *self.admission.guests.first().expect("the newcomer is one");
            if first.is_arriving && self.now.mono - first.since < SLOW_GUEST {
                // It is closing now, and so is the next to make way.
                return self.turn_away(newcomer, "too many connections are being opened");
            }
            self.counters.shed += u64::from(first.is_arriving);
            self.destroy(first.id, Cause::Overload, None);
        }
    }

    /// Closes a connection because of load, in the words of its stage.
    pub(super) fn turn_away(&mut self, id: ConnId, msg: &str) {
        self.counters.shed += 1;
        match self.conns.phase(id) {
            Some(_) => self.close(id, Cause::Overload, code::TRY_AGAIN, msg),
            None => self.answer_http(id, Cause::Overload, &Answer::new(503, msg)),
        }
    }

    pub(super) fn admit(&mut self, id: ConnId) -> Entry {
        if self.store_health() != Health::Healthy {
            self.store_away(id, Some("hello"));
            return Entry::Refused;
        }
        let Admission { capacity, queue, .. } = &self.admission;
        let refusal = if queue.len() >= self.admission.longest_queue() {
            CROWDED.into()
        } else if capacity.take_seat() {
            return self.seat(id);
        } else {
            format!("the gateway is at its limit of {} connections", capacity.connections())
        };
        self.counters.shed += 1;
        self.close_over(id, Some("hello"), Cause::Overload, code::TRY_AGAIN, &refusal);
        Entry::Refused
    }

    fn seat(&mut self, id: ConnId) -> Entry {
        self.uncount_input(id);
        self.admission.guests.remove(&guest(id, &self.conns[id]));
        *self.conns.phase(id).expect("it has just spoken") = Phase::Claiming;
        if self.link.claims() < self.config.buffers.claims {
            return Entry::Now;
        }
        self.admission.queue.push_back(id);
        Entry::Queued
    }

    /// Serves queued `hello`s, as far as there is room for their claims.
    pub(super) fn move_queue(&mut self) {
        while self.link.claims() < self.config.buffers.claims
            && let Some(id) = self.admission.queue.pop_front()
        {
            let Admission { served, queue, .. } = &mut self.admission;
            *served = served.filter(|_| !queue.is_empty()).map(|served| served + 1);
            self.serve_parked_hello(id);
        }
    }

    /// Measures the pace over the last tick, and sends away the end of a queue that is too long for it.
    pub(super) fn pace_queue(&mut self) {
        let Admission { served, queue, pace, .. } = &mut self.admission;
        // A store that has served none has stopped, which is for the breaker to judge.
        let measured =
            served.map_or(USUAL_PACE, |served| TICK.checked_div(served).unwrap_or(*pace));
        (*pace, *served) = (measured.max(USUAL_PACE), (!queue.is_empty()).then_some(0));
        let kept = self.admission.queue.len().min(self.admission.longest_queue());
        for id in self.admission.queue.split_off(kept) {
            if self.conns.phase(id).is_some() {
                self.turn_away(id, CROWDED);
            }
        }
    }

    /// How long a connection that is closed for this `cause` should stay away, if that is asked.
    pub(super) fn retry_after(&mut self, cause: Cause) -> Option<Duration> {
        let least = match cause {
            Cause::Overload | Cause::NoKeys => SHORTEST_ABSENCE,
            Cause::Shutdown | Cause::StoreAway => Duration::ZERO,
            _ => return None,
        };
        let at = self.admission.last_return.max(self.now.mono + least) + self.admission.pace;
        if at - self.now.mono > LONGEST_ABSENCE {
            return Some(self.rng.random_range(least..=LONGEST_ABSENCE));
        }
        self.admission.last_return = at;
        Some(at - self.now.mono)
    }
}
