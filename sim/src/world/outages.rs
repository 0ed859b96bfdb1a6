//! Links and shards that fall silent, and the time that clients take to get over them.

use moorline_core::client::State;

use super::{Order, World};
use crate::check::require;
use crate::tally::Situation;
use crate::{MS, Time};

/// A client's connection has been in a black hole since then.
#[derive(Clone, Copy)]
pub(super) struct Outage {
    since: Time,
    is_noticed: bool,
}

impl World {
    pub(super) fn black_hole(&mut self, site: usize, until: Time) {
        self.orders.push_back(Order::BlackHole(site, until));
        for actor in self.actors.iter_mut().skip(site).step_by(self.setup.sites) {
            if actor.ws.as_ref().is_some_and(|ws| ws.client.state() == State::Connected) {
                actor.outage.get_or_insert(Outage { since: self.now, is_noticed: false });
            }
        }
    }

    pub(super) fn vanish(&mut self, shard: usize, until: Time) {
        self.shards[shard].vanished_until = until;
        for conn in self.conns.iter_mut().flatten() {
            conn.is_dead |= conn.shard == shard;
        }
    }

    pub(super) fn note_state(&mut self, client: usize, state: State) {
        let is_lost = state == State::Disconnected && !self.ending.is_leaving();
        require!(
            self.check,
            Unbroken,
            None,
            !(is_lost && self.setup.unbroken),
            "it lost its connection"
        );
        let (actor, tally) = (&mut self.actors[client], &mut self.check.tally);
        let lasted = |outage: Outage| (self.now - outage.since) / MS;
        match state {
            State::Disconnected if is_lost => {
                tally.liveness.disconnects += 1;
                if let Some(outage) = actor.outage.as_mut().filter(|outage| !outage.is_noticed) {
                    outage.is_noticed = true;
                    tally.liveness.noticed.push(lasted(*outage));
                }
            }
            State::Connected => {
                tally.liveness.resumed.extend(actor.outage.take().map(lasted));
                let has_moved = actor.ws.as_ref().is_some_and(|ws| ws.client.gateway() > 0);
                tally.add(Situation::FailedOver, has_moved.into());
            }
            _ => {}
        }
    }
}
