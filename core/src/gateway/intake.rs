//! The shard's budget for input that has been read and not yet served, `buffers.input_size`.
//!
//! While under half of it is used, everyone is read freely. Above that, reads are small, and a
//! message that is not [`SMALL`] is read on only in one of a few *lanes*, which the other half pays
//! for. So memory is bounded, and yet some message can always be finished. While anyone waits for a
//! lane, those who have all but stopped in the middle of a message are closed. Messages of a middling
//! size have lanes of their own, so they never wait behind the largest.
//!
//! Guests have a budget of their own and never wait: when it is spent, the largest is turned away.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use super::Gateway;
use super::conn::{Conn, ConnId, State};
use super::waitlist::Waitlist;
use crate::name::Name;
use crate::time::Instant;

/// What a connection may hold or be given, however tight a budget is. A socket costs the kernel
/// about as much.
pub(super) const SMALL: usize = 4096;
/// The most that [`Gateway::read_size`] asks for.
pub const READ_SIZE: usize = 64 * 1024;
/// A message that others wait for must grow by so many bytes in so much time: 64 kbit/s.
const STRIDE: (usize, Duration) = (16 * 1024, Duration::from_secs(2));
/// A middling message is at most this part of the largest: 64 KiB of 2 MiB.
const MIDDLING_PART: usize = 32;
/// So many lanes for middling messages go with each for the largest.
const MIDDLING_LANES: usize = 8;
/// The users that are remembered for having stopped in a lane.
const LAGGARDS: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Intake {
    /// Bytes that seated connections hold.
    held: usize,
    /// Those of them that are in the middle of a large message.
    large: BTreeMap<ConnId, Large>,
    /// By [`Class`].
    roads: [Road; 2],
    /// Who was last closed for stopping in a message, oldest first.
    laggards: VecDeque<Name>,
    held_by_guests: usize,
    /// The guests that hold any, by how much.
    guests: BTreeSet<(u32, ConnId)>,
}

#[derive(Debug, Default)]
struct Road {
    /// The lanes that are taken.
    taken: usize,
    waiting: Waitlist<ConnId>,
}

/// How large a message will be, as far as its frames have declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Middling,
    Largest,
}

#[derive(Debug)]
struct Large {
    class: Class,
    standing: Standing,
    /// When it last made a stride, or began or ceased to wait, and its size then.
    mark: (Instant, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Free,
    Waiting,
    InLane,
}

impl Intake {
    pub(super) fn bytes(&self) -> usize {
        self.held + self.held_by_guests
    }
}

impl Conn {
    fn input_size(&self) -> usize {
        let unwrapped = match &self.state {
            State::Upgrading(reader) => reader.buffered(),
            State::Active(active) => {
                active.decoder.buffered() + active.parked.as_ref().map_or(0, |parked| parked.size())
            }
            _ => return 0,
        };
        unwrapped + self.beneath as usize
    }
}

impl Gateway {
    /// How many bytes to read from the connection at most. At 0, wait for
    /// [`Action::Read`](super::Action::Read).
    pub fn read_size(&self, id: ConnId) -> usize {
        let Some(conn) = self.conns.get(id).filter(|_| !self.is_paused()) else { return 0 };
        let State::Active(active) = &conn.state else {
            return if self.is_input_tight() { SMALL } else { READ_SIZE };
        };
        if active.parked.is_some() || self.has_had_turn(&active.phase) {
            return 0;
        }
        match self.is_input_tight().then(|| self.intake.large.get(&id)) {
            None => READ_SIZE,
            Some(Some(Large { standing: Standing::InLane, .. })) => {
                active.decoder.missing().clamp(SMALL, READ_SIZE)
            }
            Some(_) => SMALL,
        }
    }

    fn is_input_tight(&self) -> bool {
        self.intake.held > self.config.buffers.input_size / 2
    }

    fn lanes(&self, class: Class) -> usize {
        let lanes = (self.config.buffers.input_size / 2 / self.config.limits.frame_size).max(1);
        if class == Class::Middling { lanes * MIDDLING_LANES } else { lanes }
    }

    /// Takes the connection's input off the books.
    pub(super) fn uncount_input(&mut self, id: ConnId) {
        let conn = &mut self.conns[id];
        match mem::take(&mut conn.held) {
            0 => {}
            held if conn.is_seated() => self.intake.held -= held as usize,
            held => {
                self.intake.held_by_guests -= held as usize;
                self.intake.guests.remove(&(held, id));
            }
        }
    }

    /// Books what the connection holds now that it has been read or served, and acts on it.
    pub(super) fn count_input(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get(id) else { return };
        let size = conn.input_size();
        if size == 0 && conn.held == 0 {
            return;
        }
        self.uncount_input(id);
        let conn = &mut self.conns[id];
        conn.held = size as u32;
        if !conn.is_seated() {
            return self.count_guest(id, size);
        }
        self.intake.held += size;
        if size <= SMALL {
            self.end_large(id);
        } else if !conn.is_parked() {
            self.count_large(id, size);
        }
        self.fill_lanes();
    }

    fn count_guest(&mut self, id: ConnId, size: usize) {
        self.intake.held_by_guests += size;
        self.intake.guests.extend((size > 0).then_some((size as u32, id)));
        let limits = &self.config.limits;
        let most =
            (self.config.buffers.input_size / 4).max(limits.request_size + limits.hello_size);
        while self.intake.held_by_guests > most {
            let &(_, largest) = self.intake.guests.last().expect("someone holds those bytes");
            self.turn_away(largest, "too many large handshakes are under way");
        }
    }

    fn count_large(&mut self, id: ConnId, size: usize) {
        let missing = self.conns[id].active().map_or(0, |active| active.decoder.missing());
        let is_middling = size + missing <= self.config.limits.frame_size / MIDDLING_PART;
        let class = if is_middling { Class::Middling } else { Class::Largest };
        // Its next fragment, or its next message, may be of another class.
        if self.intake.large.get(&id).is_some_and(|large| large.class != class) {
            self.end_large(id);
        }
        let (is_tight, lanes) = (self.is_input_tight(), self.lanes(class));
        let (conn, mark) = (&self.conns[id], (self.now.mono, size));
        let Intake { large, roads, laggards, .. } = &mut self.intake;
        let large = large.entry(id).or_insert(Large { class, standing: Standing::Free, mark });
        if size >= large.mark.1 + STRIDE.0 {
            large.mark = mark;
        }
        // A few more lanes are kept for those who have shown that they finish what they begin.
        let road = &mut roads[class as usize];
        let has_lane = conn.has_sent_large && road.taken < lanes + lanes.div_ceil(4);
        match large.standing {
            Standing::Free if is_tight && has_lane => {
                large.standing = Standing::InLane;
                road.taken += 1;
            }
            Standing::Free if is_tight => {
                (large.standing, large.mark) = (Standing::Waiting, mark);
                // Or else those who come back as soon as they are closed would always be the newest.
                match conn.session().is_some_and(|session| laggards.contains(&session.user)) {
                    true => road.waiting.push_to_middle(id),
                    false => road.waiting.push(id),
                }
                self.pause(id);
            }
            Standing::Waiting => self.pause(id),
            Standing::Free | Standing::InLane => {}
        }
    }

    /// The connection's large message has been served, or never will be.
    pub(super) fn end_large(&mut self, id: ConnId) {
        if let Some(Large { class, standing: Standing::InLane, .. }) = self.intake.large.remove(&id)
        {
            self.intake.roads[class as usize].taken -= 1;
        }
    }

    /// Lets those who wait go on: in the lanes that are free, or all of them if there is room.
    pub(super) fn fill_lanes(&mut self) {
        self.fill_road(Class::Middling);
        self.fill_road(Class::Largest);
    }

    fn fill_road(&mut self, class: Class) {
        let road = class as usize;
        while !self.intake.roads[road].waiting.is_empty() {
            let standing = match self.is_input_tight() {
                false => Standing::Free,
                true if self.intake.roads[road].taken < self.lanes(class) => Standing::InLane,
                true => return,
            };
            let id = self.intake.roads[road].waiting.pop().expect("it is not empty");
            let large = self.intake.large.get_mut(&id);
            if let Some(large) =
                large.filter(|large| (large.class, large.standing) == (class, Standing::Waiting))
            {
                (large.standing, large.mark.0) = (standing, self.now.mono);
                self.intake.roads[road].taken += usize::from(standing == Standing::InLane);
                self.unpark(id);
            }
        }
    }

    /// Closes those who keep others waiting, and those who have waited too long themselves.
    pub(super) fn sweep_intake(&mut self) {
        let Intake { large, roads, laggards, .. } = &mut self.intake;
        roads.iter_mut().for_each(|road| road.waiting.retain(|id| large.contains_key(id)));
        let is_anyone_waiting = roads.iter().any(|road| !road.waiting.is_empty());
        let mut overdue = Vec::new();
        for (&id, large) in large {
            let patience = match large.standing {
                Standing::Waiting => self.config.timeouts.silence,
                // It is we who are not reading, and not because it takes no answers.
                _ if self.conns[id].is_parked()
                    && self.conns[id].output.stalled_since().is_none() =>
                {
                    large.mark.0 = self.now.mono;
                    continue;
                }
                _ if !is_anyone_waiting => continue,
                _ => STRIDE.1,
            };
            if self.now.mono - large.mark.0 >= patience {
                overdue.push(id);
                let session = self.conns[id].session();
                let laggard = session.filter(|_| large.standing != Standing::Waiting);
                laggards.extend(laggard.map(|session| session.user.clone()));
            }
        }
        laggards.drain(..laggards.len().saturating_sub(LAGGARDS));
        for id in overdue {
            self.turn_away(id, "too many large messages are under way");
        }
    }
}
