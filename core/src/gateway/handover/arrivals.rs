//! Tells the store of adopted connections, a round at a time so that commits get in between.
//!
//! Their channels are watched first, since deliveries wait for that. Then their seats are entered
//! under this shard's lease, and their sessions become its own. That also finds those that were
//! fenced or revoked while no shard listened.

use super::super::Gateway;
use super::super::channels::{ChannelKey, Sighting};
use super::super::conn::ConnId;
use super::super::link::Purpose;
use crate::store::{Reply, Request};

const CHANNELS: usize = 2048;
/// Fewer, since each is a write.
const SESSIONS: usize = 256;

#[derive(Debug, Default)]
pub(in crate::gateway) struct Arrivals {
    /// Pinned, and not yet watched. The last are taken first.
    pub(super) channels: Vec<ChannelKey>,
    pub(super) sessions: Vec<ConnId>,
    has_seats: bool,
    is_asking: bool,
}

/// What is with the store.
#[derive(Debug)]
pub(in crate::gateway) enum Round {
    Channels(Vec<Sighting>),
    Sessions(Vec<ConnId>),
}

impl Gateway {
    /// The channels with the most readers go first.
    pub(super) fn rank_arrivals(&mut self) {
        self.arrivals.channels.sort_by_key(|&key| self.channels[key].readers.len());
    }

    /// While the store fails, it is left to the audit's probe to find it answering again.
    pub(in crate::gateway) fn can_send_arrivals(&self) -> bool {
        let Arrivals { channels, sessions, is_asking, .. } = &self.arrivals;
        let is_held = *is_asking || self.link.is_failing() || self.is_paused() || self.stopping;
        channels.len() + sessions.len() > 0 && !is_held
    }

    pub(in crate::gateway) fn send_arrivals(&mut self) {
        if !self.can_send_arrivals() {
            return;
        }
        self.arrivals.is_asking = true;
        if self.arrivals.channels.is_empty() {
            self.claim_sessions()
        } else {
            self.watch_channels()
        }
    }

    fn watch_channels(&mut self) {
        let keys = last(&mut self.arrivals.channels, CHANNELS);
        self.ask_heads(&keys, |sightings| Purpose::Arrivals(Round::Channels(sightings)));
        self.open_rooms(&keys);
        keys.into_iter().for_each(|key| self.unpin(key));
    }

    fn claim_sessions(&mut self) {
        if !std::mem::replace(&mut self.arrivals.has_seats, true) && self.config.keeps_seats() {
            self.reenter_all();
        }
        let ids = last(&mut self.arrivals.sessions, SESSIONS).into_iter();
        let (ids, holds) = ids.filter_map(|id| Some((id, self.conns.session(id)?.hold))).unzip();
        let request = Request::Adopt(self.attendance.holder, holds);
        self.link.ask(request, Purpose::Arrivals(Round::Sessions(ids)));
    }

    pub(in crate::gateway) fn on_arrivals(&mut self, round: Round, reply: Reply) {
        self.arrivals.is_asking = false;
        match (round, reply) {
            // After a failure the audit watches every channel again.
            (Round::Channels(sightings), reply) => self.on_heads(sightings, reply),
            (Round::Sessions(ids), Reply::Failed) => self.arrivals.sessions.extend(ids),
            (Round::Sessions(ids), reply) => self.on_checked(ids, reply),
        }
    }
}

/// Takes up to `count` off the end. With the last of them the list's memory goes too.
fn last<T>(list: &mut Vec<T>, count: usize) -> Vec<T> {
    if list.len() <= count { std::mem::take(list) } else { list.split_off(list.len() - count) }
}
