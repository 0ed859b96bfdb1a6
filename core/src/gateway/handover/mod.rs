//! Moves connections to the shard of another process, which they do not notice.
//!
//! ```text
//! old:  handle_warning ─ handle_pause ─ is_quiet ─ pack ─┬─ handle_moved
//!                                                        └─ handle_carry_on   (the new one failed)
//! new:                                            adopt ─┬─ handle_carry_on
//!                                                        └─ handle_shutdown   (it failed)
//! ```
//!
//! A paused shard reads nothing, writes nothing and fires no timer but a failed commit's retry. It
//! only finishes what it has with the store, so that no snapshot has to describe a request under
//! way. Packing changes nothing, which is why the old shard can always carry on. Both must go by one
//! monotonic clock.

mod adopt;
mod arrivals;
mod pack;
mod parcel;
mod terms;

pub(super) use arrivals::{Arrivals, Round};
pub use parcel::{PARCEL_FORMAT, Unreadable};
pub use terms::{API_WAIT, Deal, LARGEST_PARCEL, LONGEST_PAUSE, NoDeal, Terms, WEBHOOK_WAIT};

use std::net::IpAddr;

use super::conn::{ConnId, State};
use super::{Action, Cause, Gateway};
use crate::time::Now;

/// How near a takeover is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Takeover {
    #[default]
    None,
    Near,
    Paused,
    /// Paused, with connections that are still the old process's.
    Adopting,
}

impl Gateway {
    /// A takeover is near. Long polls cannot move, so they are answered now, and no new one waits.
    pub fn handle_warning(&mut self, now: Now) {
        self.now = now;
        self.takeover = Takeover::Near;
        self.end_polls();
        self.end_receipts();
    }

    /// Stops serving. Keep driving the shard until it [`is_quiet`](Self::is_quiet).
    pub fn handle_pause(&mut self, now: Now) {
        self.handle_warning(now);
        self.takeover = Takeover::Paused;
    }

    /// Whether it is paused, and has nothing under way with the store or left to poll.
    pub fn is_quiet(&self) -> bool {
        self.is_paused() && !self.awaits_store() && self.actions.is_empty()
    }

    /// All its connections.
    pub fn connections(&self) -> Vec<ConnId> {
        self.conns.ids()
    }

    /// The address of a connection from which nothing has been read.
    pub fn untouched(&self, id: ConnId) -> Option<IpAddr> {
        self.conns.get(id).filter(|conn| matches!(conn.state, State::Idle))?.address
    }

    /// Whether a connection can move. One with no address leads back into this process. If its bytes
    /// are wrapped, the adapter has a state for it that no snapshot holds, once it has read any.
    pub fn can_move(&self, id: ConnId, is_wrapped: bool) -> bool {
        let has_address = self.conns.get(id).is_some_and(|conn| conn.address.is_some());
        if is_wrapped { self.untouched(id).is_some() } else { has_address }
    }

    /// Serves again, after a warning or a pause.
    pub fn handle_carry_on(&mut self, now: Now) {
        self.now = now;
        let was_paused = self.is_paused();
        self.takeover = Takeover::None;
        if was_paused {
            self.actions.extend(self.conns.ids().into_iter().map(Action::Read));
            self.rank_arrivals();
            self.resume_fetches();
            self.reenter();
        }
    }

    /// These connections are another process's now: drop their streams, and do not shut them down.
    /// For the rest this is [`handle_shutdown`](Self::handle_shutdown).
    pub fn handle_moved(&mut self, now: Now, moved: &[ConnId]) {
        self.now = now;
        self.give_up(moved);
        self.handle_shutdown(now);
    }

    /// Ends a pause for a shutdown, which must not touch connections that the old process will keep.
    pub(super) fn call_off_takeover(&mut self) {
        if self.takeover == Takeover::Adopting {
            self.give_up(&self.conns.ids());
        }
        self.handle_carry_on(self.now);
    }

    fn give_up(&mut self, moved: &[ConnId]) {
        self.stopping = true;
        // It keeps their seats until the new shards have entered them again.
        self.abandon_lease();
        for &id in moved {
            if self.conns.get(id).is_some() {
                self.destroy(id, Cause::Moved, None);
            }
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        matches!(self.takeover, Takeover::Paused | Takeover::Adopting)
    }

    /// Whether a call of the HTTP API may wait for a message or a receipt.
    pub(super) fn allows_waits(&self) -> bool {
        !self.stopping && self.takeover == Takeover::None
    }
}
