//! Makes connections of their snapshots, under this shard's settings.

use bytes::Bytes;
use smallvec::SmallVec;

use super::super::access::Pass;
use super::super::conn::{Active, Busy, ConnId, Phase, Session, State};
use super::super::cursor::Window;
use super::super::intake::SMALL;
use super::super::subscribe::Progress;
use super::super::{Action, Gateway, sorted};
use super::Takeover;
use super::parcel::{self, Connection, Parcel, Stage, Subscription, Unreadable};
use crate::id::{Generation, MessageId, SessionId};
use crate::name::Name;
use crate::rights::Rights;
use crate::store::members::Edition;
use crate::store::{Cursor, Hold};
use crate::time::Now;
use crate::ws::Decoder;

impl Gateway {
    /// Takes on the connections of a parcel, and gives their names here in the order in which they
    /// were [`pack`](Self::pack)ed. No cap turns one away. The shard, which must be new, is paused
    /// until [`handle_carry_on`](Self::handle_carry_on).
    pub fn adopt(&mut self, now: Now, parcel: &[u8]) -> Result<Vec<ConnId>, Unreadable> {
        (self.now, self.takeover) = (now, Takeover::Adopting);
        let Parcel { edition, buffers, conns } = Parcel::read(parcel)?;
        // Nothing is delivered before the store has shown its own edition.
        if self.subs.is_empty() {
            self.passes.edition = Edition(edition);
        }
        let passes_hold = self.passes.edition == Edition(edition);
        let book = |buffer: Bytes| match buffer.len() {
            ..=SMALL => buffer,
            _ => self.backlog.ledger.enter(buffer.into()),
        };
        let buffers: Vec<_> = buffers.into_iter().map(book).collect();
        Ok(conns.into_iter().map(|conn| self.restore(conn, &buffers, passes_hold)).collect())
    }

    fn restore(&mut self, from: Connection<'_>, buffers: &[Bytes], passes_hold: bool) -> ConnId {
        let active =
            |phase| State::Active(Active { decoder: Decoder::default(), parked: None, phase });
        let id = self.conns.insert(self.now.mono);
        let (state, subs) = match from.stage {
            Stage::Idle => (State::Idle, Vec::new()),
            Stage::Upgrading => (State::Upgrading(Default::default()), Vec::new()),
            Stage::Greeting => (active(Phase::Greeting), Vec::new()),
            Stage::Open(session) => {
                (active(Phase::Open(self.restore_session(id, &session))), session.subs)
            }
            Stage::Draining(code) => {
                let finished = from.output.is_empty();
                self.actions.extend(finished.then_some(Action::Finish(id)));
                (State::Draining { code, finished }, Vec::new())
            }
        };
        let conn = &mut self.conns[id];
        (conn.state, conn.address, conn.has_sent_large) =
            (state, from.address, from.has_sent_large);
        (conn.since, conn.heard, conn.pulse) = (from.since, from.heard, from.pulse.into_owned());
        match conn.is_seated() {
            true => self.admission.capacity.add_seat(),
            false => self.admission.arrive(id, conn),
        }
        for (index, length) in from.output {
            self.write_shared(id, buffers[index].slice(buffers[index].len() - length..));
        }
        self.conns[id].output.set_stalled(from.stalled);
        subs.into_iter().for_each(|sub| self.restore_sub(id, sub, passes_hold));
        self.arm(id);
        if !from.input.is_empty() {
            self.read_again(id, from.input.into());
        }
        id
    }

    fn restore_session(&mut self, id: ConnId, from: &parcel::Session<'_>) -> Session {
        let user = Name::from(from.user);
        sorted::insert(self.users.entry(user.clone()).or_default(), (from.generation, id));
        self.arrivals.sessions.push(id);
        Session {
            hold: Hold { session: SessionId(from.id), generation: Generation(from.generation) },
            user,
            rights: Rights::from_stored(from.rights.to_string()),
            rights_end: from.rights_end,
            subs: SmallVec::new(),
            unanswered: 0,
            requests: 0,
            busy: Busy::No,
            unconfirmed: from.unconfirmed,
        }
    }

    /// It rests until its channel's head is known.
    fn restore_sub(&mut self, id: ConnId, from: Subscription<'_>, passes_hold: bool) {
        let user = Some(self.conns.open(id).user.clone());
        let due = from.window.as_ref().and_then(|window| window.due);
        let window = from.window.map(|window| Window {
            cursor: Cursor { user, name: window.cursor.into() },
            sent: window.sent.into_iter().map(Into::into).collect(),
            redeliver: window.redeliver,
            redeliveries: window.redeliveries,
            due: None,
            owed: window.owed,
            resets: window.resets,
        });
        let (channel, key) = self.add_sub(id, from.channel, window.map(Box::new));
        if self.channels[channel].readers.len() == 1 {
            self.channels.pin(channel);
            self.arrivals.channels.push(channel);
        }
        let pass = self.reads_as(id, from.channel).map_or(Pass::Token, |_| Pass::Member);
        let sub = &mut self.subs[key as usize];
        (sub.position, sub.progress) = (from.position.into(), Progress::Resting);
        (sub.pass, sub.is_paused) = (pass, from.is_paused);
        if !(from.is_member && passes_hold) {
            self.doubt_pass(key);
        }
        self.set_redelivery(key, due);
        self.restore_view(key, MessageId::new(from.room));
    }
}
