//! The end of a run: the faults stop, everything must converge, and nothing may be left behind.

use std::collections::BTreeSet;

use moorline_core::client::State;
use moorline_core::gateway::Inventory;

use super::reading::Reading;
use super::{Due, Order, World};
use crate::check::{Promise, require};
use crate::plan::Channel;
use crate::{MS, SECOND, Time};

pub(super) enum Ending {
    /// The script runs until then.
    Script(Time),
    /// The faults stopped then.
    Converging(Time),
    /// The clients were closed then.
    Leaving(Time),
    Over,
}

impl Ending {
    pub(super) fn is_script(&self) -> bool {
        matches!(self, Self::Script(_))
    }

    pub(super) fn is_leaving(&self) -> bool {
        matches!(self, Self::Leaving(_) | Self::Over)
    }
}

/// What has not converged: a client, a message, and what is amiss.
type Amiss = (Option<usize>, Option<usize>, String);

impl World {
    pub(super) fn tick(&mut self) {
        self.agenda.add((self.now / SECOND + 1) * SECOND, Due::Tick);
        self.orders.extend((0..self.shards.len()).map(Order::Inspect));
        if let Some(idle) = self.setup.idle_cut {
            let now = self.now;
            self.cut_all(|conn| conn.heard.is_some_and(|heard| now - heard >= idle * MS));
        }
        match self.ending {
            Ending::Script(end) if self.now > end => {
                self.ending = Ending::Converging(self.now);
                self.mend();
            }
            Ending::Converging(since) => match self.amiss() {
                None => self.leave(since),
                Some((peer, message, text)) => {
                    self.check.peer = peer;
                    let patience = self.setup.patience;
                    let in_time = self.now < since + patience * MS;
                    require!(
                        self.check,
                        Convergence,
                        message,
                        in_time,
                        "{patience} ms after the faults, {text}"
                    );
                }
            },
            Ending::Leaving(since) => self.check_nothing_left(since),
            Ending::Script(_) | Ending::Over => {}
        }
    }

    /// Has the backend read every log to its end once all else is quiet, and gives what is amiss.
    fn amiss(&mut self) -> Option<Amiss> {
        if let Some(message) = self.check.first_unanswered() {
            return Some((None, Some(message), "a publish has no answer".into()));
        }
        if !self.backend.calls.is_empty() {
            return Some((None, None, "a call of the HTTP API has no answer".into()));
        }
        let mut channels: BTreeSet<_> = self.check.channels().collect();
        for (client, actor) in self.actors.iter().enumerate() {
            let is_connected =
                actor.ws.as_ref().is_some_and(|ws| ws.client.state() == State::Connected);
            if !is_connected || actor.histories > 0 {
                return Some((
                    Some(client),
                    None,
                    "the client is not connected, or waits for history".into(),
                ));
            }
            channels.extend(actor.readings.iter().map(|reading| reading.channel));
        }
        let head = |channel: &Channel| self.backend.finals.get(channel).copied();
        let mut amiss = None;
        channels.retain(|channel| {
            head(channel).is_none_or(|at| at.offset < self.check.known_head(*channel))
        });
        for (client, actor) in self.actors.iter().enumerate() {
            for Reading { channel, reader, unconfirmed, .. } in &actor.readings {
                let (at, head) = (reader.map(|reader| reader.at), head(channel));
                if at != head || head.is_none() || unconfirmed.is_some() {
                    // A publish whose caller has gone may land late, so the reader may be right.
                    channels.insert(*channel);
                    amiss.get_or_insert_with(|| {
                        let text = format!("its reader of {channel} is at {at:?} of {head:?}, with ack {unconfirmed:?} open");
                        (Some(client), None, text)
                    });
                }
            }
        }
        let unread = channels
            .first()
            .map(|channel| (None, None, format!("{channel} ends before a message that was seen")));
        channels.into_iter().for_each(|channel| self.read_final(channel));
        amiss
            .or(unread)
            .or_else(|| self.webhooks_amiss().map(|(message, text)| (None, message, text)))
            .or_else(|| self.members_amiss().map(|(peer, text)| (peer, None, text)))
            .or(self.who_is_amiss().map(|text| (None, None, text)))
    }

    fn leave(&mut self, since: Time) {
        self.check.tally.convergence = (self.now - since) / MS;
        self.check.audit_publishes();
        self.check.audit_gaps();
        self.ending = Ending::Leaving(self.now);
        self.ramp(Due::Leave);
        // Only an inspection from now on shows what is left.
        self.shards.iter_mut().for_each(|shard| shard.inventory = None);
    }

    /// A connection that died without a word goes only when the gateway's own deadline passes.
    fn check_nothing_left(&mut self, since: Time) {
        let Some(shard) =
            self.shards.iter().position(|shard| shard.inventory != Some(Inventory::default()))
        else {
            self.ending = Ending::Over;
            return;
        };
        let timeouts = &self.setup.gateway.timeouts;
        let allowed = (timeouts.silence + timeouts.close).as_micros() as Time
            + self.setup.ramp_up * MS
            + 10 * SECOND;
        if self.now > since + allowed {
            let text = format!("shard {shard} still holds {:?}", self.shards[shard].inventory);
            self.check.fail(Promise::NothingLeft, None, text);
        }
    }
}
