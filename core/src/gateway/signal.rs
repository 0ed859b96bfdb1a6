//! Signals: passed through the store to every shard that watches, and never kept.

use super::Gateway;
use super::conn::ConnId;
use super::input::Served;
use super::link::SessionStep;
use super::subscribe::Progress;
use crate::name::Name;
use crate::refusal::Refusal;
use crate::rights::{Access, MAY_NOT_SIGNAL, Right};
use crate::store::{Reply, Request, Signaller};
use crate::wire::{Draft, outbound};
use crate::ws;

impl Gateway {
    pub(super) fn on_signal(&mut self, id: ConnId, draft: Result<Draft<'_>, Refusal>) -> Served {
        let refused = |refusal: Refusal| (refusal.code(), refusal.to_string());
        let draft = draft.map_err(refused)?;
        let session = self.conns.open(id);
        let access = session.rights.access(&session.user, Right::Signal, &draft.channel);
        if access == Access::Denied {
            return Err((403, MAY_NOT_SIGNAL.into()));
        }
        let body = draft.signal_body(&self.config, Some(&session.user)).map_err(refused)?;
        let weight = body.len() as u32;
        session.unanswered += weight;
        // The hold goes along, so that a fenced connection's signal has no effect.
        let (hold, user, channel) = (session.hold, session.user.clone(), Name::from(draft.channel));
        let from = Signaller { hold, user, needs_membership: access == Access::IfMember };
        let request = Request::Signal(Some(from), channel.clone(), body);
        self.ask_for(id, request, SessionStep::Signal(weight, channel));
        Ok(())
    }

    pub(super) fn refuse_signal(&mut self, id: ConnId, channel: &str, why: &Reply) {
        let (code, msg) = match why {
            Reply::NotMember => (403, MAY_NOT_SIGNAL.into()),
            _ => (429, format!("a user may send {} signals a second", self.config.quotas.signals)),
        };
        self.send_error(id, Some("signal"), Some(channel), code, &msg);
    }

    pub(super) fn deliver_signal(&mut self, name: &str, body: &[u8]) {
        let Some(channel) = self.channels.find(name) else { return };
        let mut frame = Vec::new();
        ws::write_text(&mut frame, None, |out| outbound::signal(out, name, body));
        // It cannot wait for room, and nobody is owed a signal.
        if frame.len() > self.largest_output() {
            return;
        }
        let frame = self.backlog.ledger.enter(frame);
        for index in 0..self.channels[channel].readers.len() {
            let key = self.channels[channel].readers[index];
            let id = self.subs[key as usize].conn;
            // A reader who is only waiting for its turn to write is not behind.
            self.deliver(id);
            let sub = &self.subs[key as usize];
            let at_head = sub.progress != Progress::Locating
                && !sub.pass.is_in_doubt()
                && Some(sub.position) == self.channels[channel].head;
            if at_head && self.conns[id].output.is_keeping_up(self.portion()) {
                self.write_shared(id, frame.clone());
                self.counters.signals += 1;
            }
        }
    }
}
