//! A connection's life: Idle → Upgrading → Active → Draining → Closed.
//!
//! Any stage may skip ahead, none goes back, and every change is reported as a [`Transition`].

use std::mem;
use std::net::IpAddr;
use std::time::Duration;

use super::conn::{Active, ConnId, Phase, State};
use super::{Action, Deadline, Gateway, Timer};
use crate::time::{Now, millis};
use crate::wire::outbound::{Error, Outbound};
use crate::{code, ws};

/// The closes that an `error` frame comes before, since a close reason is short and often hidden.
const EXPLAINED: [u16; 5] =
    [code::RESTARTING, code::TRY_AGAIN, code::NO_HELLO, code::UNAUTHORIZED, code::REVOKED];

/// Where a connection is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Accepted, and nothing has been received.
    Idle,
    /// Its HTTP request is arriving.
    Upgrading,
    /// It is a WebSocket.
    Active,
    /// Its last output is on the way, and its input is discarded.
    Draining,
    /// It is gone.
    Closed,
}

/// Why a connection changed its stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Its first bytes arrived.
    Request,
    /// Its request was a valid upgrade.
    Upgraded,
    /// Its request was answered as plain HTTP: a health check or a refusal.
    Answered,
    /// The peer broke the protocol.
    PeerFault,
    /// Its token or session was refused, or the session was taken from it.
    Denied,
    /// The store could not serve it.
    StoreAway,
    /// Its token's issuer's keys were not to be had.
    NoKeys,
    /// The shard had no room for it.
    Overload,
    /// The peer ended its session.
    Bye,
    /// The peer sent a close frame.
    PeerClosed,
    /// The stream ended or failed.
    Hangup,
    /// This deadline passed.
    Timeout(Deadline),
    /// The gateway is stopping.
    Shutdown,
    /// Another process has taken it over, and it stays open there.
    Moved,
}

/// A connection's change of stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transition {
    /// The connection.
    pub conn: ConnId,
    /// Its client's address, as far as that is known.
    pub address: Option<IpAddr>,
    /// The stage that it left.
    pub from: Stage,
    /// The stage that it entered.
    pub to: Stage,
    /// Why.
    pub cause: Cause,
    /// How long it spent in `from`.
    pub spent: Duration,
    /// The close code or HTTP status, once there is one.
    pub code: Option<u16>,
}

impl State {
    pub(super) fn stage(&self) -> Stage {
        match self {
            Self::Idle => Stage::Idle,
            Self::Upgrading(_) => Stage::Upgrading,
            Self::Active(_) => Stage::Active,
            Self::Draining { .. } => Stage::Draining,
        }
    }

    fn code(&self) -> Option<u16> {
        match self {
            Self::Draining { code, .. } => Some(*code),
            _ => None,
        }
    }
}

impl Gateway {
    /// Takes on a stream that was just accepted.
    pub fn handle_accept(&mut self, now: Now) -> ConnId {
        self.now = now;
        let id = self.conns.insert(now.mono);
        self.counters.accepted += 1;
        self.admission.arrive(id, &self.conns[id]);
        self.arm(id);
        self.make_room_for(id);
        id
    }

    /// The stream has ended or failed.
    pub fn handle_hangup(&mut self, now: Now, id: ConnId) {
        self.now = now;
        if self.conns.get(id).is_some() {
            self.destroy(id, Cause::Hangup, None);
        }
    }

    /// Closes every connection with 1012 and ends every long poll. The caller stops accepting, and
    /// keeps driving the shard until it [`is_settled`](Self::is_settled).
    pub fn handle_shutdown(&mut self, now: Now) {
        self.now = now;
        self.stopping = true;
        self.call_off_takeover();
        self.retire_lease();
        self.conns.ids().into_iter().for_each(|id| self.send_off(id));
        self.end_polls();
        self.end_receipts();
    }

    /// Closes the connection, if it is still there, because the gateway is going.
    pub(super) fn send_off(&mut self, id: ConnId) {
        match self.conns.get(id).map(|conn| conn.state.stage()) {
            Some(Stage::Idle | Stage::Upgrading) => self.destroy(id, Cause::Shutdown, None),
            _ => self.close(id, Cause::Shutdown, code::RESTARTING, "the gateway is restarting"),
        }
    }

    /// Whether no connection is left and the store owes nothing.
    pub fn is_settled(&self) -> bool {
        self.conns.iter().len() == 0 && !self.awaits_store()
    }

    pub(super) fn awaits_store(&self) -> bool {
        self.link.awaited() + self.pages.len() + self.commits.weight() > 0
    }

    pub(super) fn enter(&mut self, id: ConnId, state: State, cause: Cause) {
        let (to, code) = (state.stage(), state.code());
        self.leave(id, to, cause, code);
        self.conns[id].state = state;
        self.admission.arrive(id, &self.conns[id]);
        self.arm(id);
    }

    /// Starts the closing handshake, if the connection is still active.
    pub(super) fn close(&mut self, id: ConnId, cause: Cause, code: u16, msg: &str) {
        self.close_over(id, None, cause, code, msg);
    }

    /// [`close`](Self::close), because of a message of type `op`.
    pub(super) fn close_over(
        &mut self,
        id: ConnId,
        op: Option<&str>,
        cause: Cause,
        code: u16,
        msg: &str,
    ) {
        if self.conns.phase(id).is_none() {
            return;
        }
        if EXPLAINED.contains(&code) {
            let retry_after_ms = self.retry_after(cause).map(millis);
            let error = Error { op, code, msg, retry_after_ms, ..Error::default() };
            self.send(id, &Outbound::Error(error));
        }
        self.write(id, |out| ws::write_close(out, code, msg, None));
        self.drain(id, cause, code);
    }

    /// Stops serving the connection, and lets its output leave.
    pub(super) fn drain(&mut self, id: ConnId, cause: Cause, code: u16) {
        let was_unread = self.read_size(id) == 0;
        self.enter(id, State::Draining { code, finished: false }, cause);
        if was_unread {
            // Unread input would turn our close into a reset, which can overtake the close frame.
            self.actions.push_back(Action::Read(id));
        }
    }

    /// Drops the connection with whatever it has not written.
    pub(super) fn destroy(&mut self, id: ConnId, cause: Cause, code: Option<u16>) {
        let code = code.or(self.conns[id].state.code());
        self.leave(id, Stage::Closed, cause, code);
        let conn = self.conns.remove(id);
        self.timers.cancel(conn.armed, Timer::Conn(id));
    }

    fn leave(&mut self, id: ConnId, to: Stage, cause: Cause, code: Option<u16>) {
        self.uncount_input(id);
        self.end_large(id);
        self.fill_lanes();
        let conn = &mut self.conns[id];
        self.admission.depart(id, conn);
        let state = mem::replace(&mut conn.state, State::Idle);
        let spent = self.now.mono - mem::replace(&mut conn.since, self.now.mono);
        let from = state.stage();
        debug_assert!(from < to);
        let transition =
            Transition { conn: id, address: conn.address, from, to, cause, spent, code };
        self.measure_transition(&transition);
        self.actions.push_back(Action::Transition(transition));
        if let State::Active(Active { phase: Phase::Open(session), .. }) = state {
            self.release(id, session);
        }
    }
}
