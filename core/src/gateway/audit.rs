//! Finds out what lost notices would have said.
//!
//! Every tick asks for new revocations, and checks a slice of the shard's channels and sessions
//! against the store. A lost revocation is found in a tick; a lost append or fence in a round.

use std::mem;
use std::time::Duration;

use super::channels::{ChannelKey, Sighting};
use super::conn::ConnId;
use super::link::Purpose;
use super::{Gateway, Timer};
use crate::store::{Reply, Request};

pub(super) const TICK: Duration = Duration::from_secs(1);
/// The ticks in which everything is checked once.
const ROUND: usize = 30;
/// Slots that are checked together. Neighbours often came together, and so share the store's pages.
const BLOCK: usize = 32;

/// One of so many parts of a table's slots. A slot stays in its part as the table grows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slice {
    index: usize,
    of: usize,
}

impl Slice {
    pub(super) const ALL: Self = Self { index: 0, of: 1 };

    /// Those that are below `end`.
    pub(super) fn slots(self, end: usize) -> impl Iterator<Item = usize> {
        let blocks = (self.index * BLOCK..end).step_by(self.of * BLOCK);
        blocks.flat_map(move |first| first..end.min(first + BLOCK))
    }
}

#[derive(Debug, Default)]
pub(super) struct Audit {
    slice: usize,
    /// The newest revocation seen.
    revocation: u64,
    doubt: bool,
}

impl Audit {
    /// Has everything checked at the next tick that finds the store answering.
    pub(super) fn doubt(&mut self) {
        self.doubt = true;
    }
}

impl Gateway {
    pub(super) fn on_audit_tick(&mut self) {
        self.timers.arm(self.now.mono + TICK, Timer::Audit);
        self.cache.expire(&self.config.buffers, self.now.mono);
        self.on_attendance_tick();
        self.pace_queue();
        self.sweep_intake();
        self.sweep_backlog();
        if self.stopping || !self.begin_probe() {
            return;
        }
        if !self.link.is_failing() {
            self.audit.slice = (self.audit.slice + 1) % ROUND;
            let all = mem::take(&mut self.audit.doubt);
            let slice = if all { Slice::ALL } else { Slice { index: self.audit.slice, of: ROUND } };
            self.check_heads(slice);
            self.check_sessions(self.conns.ids_in(slice));
            self.check_rooms();
        }
        self.renew_lease_if_due();
        self.link.ask(Request::Revocations(self.audit.revocation), Purpose::Revocations);
    }

    fn check_heads(&mut self, slice: Slice) {
        let keys = self.channels.keys(slice);
        if !keys.is_empty() {
            self.ask_heads(&keys, Purpose::Heads);
        }
    }

    /// Has the store watch these channels. Its reply is for [`on_heads`](Self::on_heads).
    pub(super) fn ask_heads(&mut self, keys: &[ChannelKey], purpose: fn(Vec<Sighting>) -> Purpose) {
        let names = keys.iter().map(|&key| self.channels[key].name.clone()).collect();
        let sightings = keys.iter().map(|&key| self.channels.begin_sighting(key)).collect();
        self.link.ask(Request::Heads(names), purpose(sightings));
    }

    pub(super) fn on_heads(&mut self, sightings: Vec<Sighting>, reply: Reply) {
        let heads = if let Reply::Heads(heads) = reply { heads } else { Vec::new() };
        for (index, sighting) in sightings.into_iter().enumerate() {
            self.end_sighting(sighting, heads.get(index).copied());
        }
    }

    fn check_sessions(&mut self, ids: Vec<ConnId>) {
        let open = ids.into_iter().filter_map(|id| Some((id, self.conns.session(id)?.hold)));
        let (ids, holds): (Vec<_>, Vec<_>) = open.unzip();
        if !ids.is_empty() {
            self.link.ask(Request::Check(holds), Purpose::Check(ids));
        }
    }

    pub(super) fn on_checked(&mut self, ids: Vec<ConnId>, reply: Reply) {
        let Reply::Checked(verdicts) = reply else { return };
        for (id, why) in ids.into_iter().zip(verdicts).filter_map(|(id, why)| Some((id, why?))) {
            self.oust(id, why);
        }
    }

    pub(super) fn on_revocations(&mut self, reply: Reply) {
        self.end_probe(&reply);
        let Reply::Revocations(revoked, _) = reply else { return };
        let Some(&(newest, _)) = revoked.last() else { return };
        self.audit.revocation = newest;
        // Only the store knows which sessions are older than the revocation.
        let users = revoked.iter().filter_map(|(_, user)| self.users.get(user));
        self.check_sessions(users.flatten().map(|&(_, id)| id).collect());
    }
}
