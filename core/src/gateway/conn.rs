//! What is kept for one connection. An idle one owns no buffer.

use std::fmt;
use std::net::IpAddr;
use std::ops::{Index, IndexMut};

use slab::Slab;
use smallvec::SmallVec;

use super::audit::Slice;
use super::channels::ChannelKey;
use super::input::Parked;
use super::output::Output;
use super::pulse::Pulse;
use super::subscribe::SubKey;
use crate::name::Name;
use crate::rights::Rights;
use crate::store::Hold;
use crate::time::Instant;
use crate::ws::Decoder;
use crate::ws::upgrade::RequestReader;

/// Names a connection within its shard. An event for one that has closed is ignored, even if its
/// slot has been used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnId {
    slot: u32,
    serial: u32,
}

impl ConnId {
    /// A small number that no other live connection of the shard has, to index the adapter's table.
    pub fn slot(self) -> usize {
        self.slot as usize
    }

    /// Counts the shard's connections, and wraps.
    pub fn serial(self) -> u32 {
        self.serial
    }
}

impl fmt::Display for ConnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serial.fmt(f)
    }
}

#[derive(Debug)]
pub(super) struct Conn {
    pub serial: u32,
    pub state: State,
    /// When it entered its stage.
    pub since: Instant,
    /// The last sign of life. Before the upgrade it stays at the time of the accept.
    pub heard: Instant,
    /// When its timer fires.
    pub armed: Instant,
    pub output: Output,
    pub pulse: Pulse,
    /// The bytes of its input that are on the budget's books.
    pub held: u32,
    /// The bytes of its input that the adapter holds, such as part of a TLS record.
    pub beneath: u32,
    /// The client's, as far as it is known.
    pub address: Option<IpAddr>,
    /// Whether it has ever finished a message that was not small.
    pub has_sent_large: bool,
}

/// [`Stage`](super::Stage) with the data that is valid in it. A closed connection is gone.
#[derive(Debug)]
pub(super) enum State {
    Idle,
    Upgrading(RequestReader),
    Active(Active),
    Draining {
        code: u16,
        /// Whether all output is written and the adapter has been told so.
        finished: bool,
    },
}

#[derive(Debug)]
pub(super) struct Active {
    pub decoder: Decoder,
    /// Input that has been read and must wait. While there is any, nothing more is read.
    pub parked: Option<Box<Parked>>,
    pub phase: Phase,
}

#[derive(Debug)]
pub(super) enum Phase {
    /// Waiting for `hello`.
    Greeting,
    /// Waiting for its turn with the store, or for that to grant the session.
    Claiming,
    Open(Session),
}

/// The session that a connection holds.
#[derive(Debug)]
pub(super) struct Session {
    pub hold: Hold,
    pub user: Name,
    pub rights: Rights,
    pub rights_end: Instant,

    /// Sorted.
    pub subs: SmallVec<[(ChannelKey, SubKey); 2]>,
    /// The weight of its publishes that have no answer yet.
    pub unanswered: u32,
    /// Its other requests that are with the store.
    pub requests: u16,
    pub busy: Busy,
    /// The client has not yet shown that it got its welcome.
    pub unconfirmed: bool,
}

/// A request that later messages must not overtake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Busy {
    No,
    /// A `history`, which holds back other messages about channels.
    Reading,
    /// A `refresh` or `bye`, which holds back everything but heartbeats.
    Changing,
}

impl Conn {
    pub(super) fn active(&mut self) -> Option<&mut Active> {
        match &mut self.state {
            State::Active(active) => Some(active),
            _ => None,
        }
    }

    pub(super) fn session(&self) -> Option<&Session> {
        match &self.state {
            State::Active(Active { phase: Phase::Open(session), .. }) => Some(session),
            _ => None,
        }
    }

    pub(super) fn is_parked(&self) -> bool {
        matches!(&self.state, State::Active(active) if active.parked.is_some())
    }
}

impl Session {
    pub(super) fn sub_on(&self, channel: ChannelKey) -> Option<SubKey> {
        let place = self.subs.binary_search_by_key(&channel, |&(key, _)| key).ok()?;
        Some(self.subs[place].1)
    }
}

#[derive(Debug, Default)]
pub(super) struct Conns {
    slab: Slab<Conn>,
    serial: u32,
}

impl Conns {
    pub(super) fn insert(&mut self, now: Instant) -> ConnId {
        self.serial = self.serial.wrapping_add(1);
        let slot = self.slab.insert(Conn {
            serial: self.serial,
            state: State::Idle,
            since: now,
            heard: now,
            armed: now,
            output: Output::default(),
            pulse: Pulse::default(),
            held: 0,
            beneath: 0,
            address: None,
            has_sent_large: false,
        });
        ConnId { slot: slot as u32, serial: self.serial }
    }

    pub(super) fn remove(&mut self, id: ConnId) -> Conn {
        self.slab.remove(id.slot())
    }

    pub(super) fn get(&self, id: ConnId) -> Option<&Conn> {
        self.slab.get(id.slot()).filter(|conn| conn.serial == id.serial)
    }

    pub(super) fn get_mut(&mut self, id: ConnId) -> Option<&mut Conn> {
        self.slab.get_mut(id.slot()).filter(|conn| conn.serial == id.serial)
    }

    /// The connection's phase, if it is still active.
    pub(super) fn phase(&mut self, id: ConnId) -> Option<&mut Phase> {
        Some(&mut self.get_mut(id)?.active()?.phase)
    }

    /// The connection's session, if it still has one.
    pub(super) fn session(&mut self, id: ConnId) -> Option<&mut Session> {
        match self.phase(id)? {
            Phase::Open(session) => Some(session),
            _ => None,
        }
    }

    /// The session of a connection that is known to have one.
    pub(super) fn open(&mut self, id: ConnId) -> &mut Session {
        self.session(id).expect("the caller has checked that the session is open")
    }

    pub(super) fn ids(&self) -> Vec<ConnId> {
        self.ids_in(Slice::ALL)
    }

    pub(super) fn ids_in(&self, slice: Slice) -> Vec<ConnId> {
        let id = |slot| Some(ConnId { slot: slot as u32, serial: self.slab.get(slot)?.serial });
        slice.slots(self.slab.capacity()).filter_map(id).collect()
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Conn> {
        self.slab.iter().map(|(_, conn)| conn)
    }
}

impl Index<ConnId> for Conns {
    type Output = Conn;

    fn index(&self, id: ConnId) -> &Conn {
        self.get(id).expect("the caller has checked that the connection lives")
    }
}

impl IndexMut<ConnId> for Conns {
    fn index_mut(&mut self, id: ConnId) -> &mut Conn {
        self.get_mut(id).expect("the caller has checked that the connection lives")
    }
}
