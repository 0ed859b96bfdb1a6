//! The judge. It knows what clients asked, the bytes that they sent and received, what their
//! libraries told them, and which faults were injected. It uses nothing of `moorline_core`.
//!
//! A rollback of the store excuses the loss of what the backup did not hold, and nothing else:
//! gaps must still be announced and no answer may be a guess.

mod access;
mod erasures;
mod events;
mod frames;
mod load;
mod log;
mod members;
mod presence;
mod pulse;
mod quotas;
mod readers;
mod refusals;
mod signals;
mod stays;
mod tokens;
mod webhooks;
mod wire;

use std::fmt;

pub(crate) use events::{Event, Wait};
pub(crate) use frames::{Frame, Place};
pub(crate) use log::{Answer, Author, Publish};
pub(crate) use presence::{Member, Members};
pub(crate) use readers::{Follower, Reason};
pub(crate) use wire::Wire;

use crate::plan::{Fault, Setup};
use crate::tally::Tally;
use crate::trace::{Focus, Trace};
use crate::{MS, Time};

/// What can be violated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Nothing acknowledged or delivered is lost or altered.
    NoLoss,
    /// Nothing is stored, or handed to a handler, twice.
    NoDuplicate,
    /// Readers agree on one order, which keeps each session's.
    Order,
    /// A reader gets every message or is told of the gap, and is told of no false one.
    NoSilentGap,
    /// Every answer is true.
    NoGuessing,
    /// A token, and a resume token that was replaced, do not work again.
    SingleUse,
    /// A revoked token or a withdrawn key does not work, and no token or right ends without cause.
    Tokens,
    /// Nothing is delivered or stored without the right, and a fenced connection has no effect.
    Rights,
    /// A member can do what their membership allows and no more, from the moment it is answered.
    Membership,
    /// What was erased cannot be read, and is not in the store.
    Erasure,
    /// No user gets more than their quotas, or is refused below them.
    Quotas,
    /// The gateway speaks the protocol, and ends no session without cause.
    Protocol,
    /// A room's members add up, nobody leaves it without cause, and no ghost stays.
    Presence,
    /// Each event is there once, in its place and true, and so is each answer about a receipt.
    Events,
    /// A takeover costs nobody their connection.
    Unbroken,
    /// Once the faults stop, everything converges in time.
    Convergence,
    /// Once the clients have gone, no connection, timer or buffer is left.
    NothingLeft,
    /// Nothing panics or spins.
    NoPanic,
}

/// A broken promise.
#[derive(Clone, Debug)]
pub struct Violation {
    /// Which one.
    pub promise: Promise,
    /// What was seen.
    pub text: String,
    /// The simulated time, in microseconds.
    pub time: u64,
    /// The number of the message at fault.
    pub message: Option<usize>,
    /// The client that saw it.
    pub peer: Option<usize>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} violated at {:.3}s", self.promise, self.time as f64 / 1e6)?;
        self.peer.iter().try_for_each(|peer| write!(f, ", client {peer}"))?;
        self.message.iter().try_for_each(|message| write!(f, ", message {message}"))?;
        write!(f, ": {}", self.text)
    }
}

#[derive(Debug)]
pub(crate) struct Checker {
    pub now: Time,
    /// The client whose observations are being judged.
    pub peer: Option<usize>,
    pub violation: Option<Violation>,
    pub tally: Tally,
    pub trace: Trace,
    /// The silence that the gateway's settings allow a client.
    silence: Time,
    logs: log::Logs,
    readers: readers::Readers,
    tokens: tokens::Tokens,
    access: access::Access,
    memberships: members::Memberships,
    erasures: Vec<erasures::Erasure>,
    webhooks: webhooks::Webhooks,
    stays: stays::Stays,
    versions: presence::Versions,
    chronicle: events::Chronicle,
    quotas: quotas::Quotas,
    refusals: refusals::Refusals,
    signals: signals::Signals,
    /// For each rollback, the time of its backup and its own.
    rollbacks: Vec<(Time, Time)>,
}

/// Fails the run unless the condition holds. The text is built only then.
macro_rules! require {
    ($check:expr, $promise:ident, $message:expr, $holds:expr, $($text:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            let (message, text) = ($message, format!($($text)*));
            $check.fail($crate::check::Promise::$promise, message, text);
        }
    }};
}
pub(crate) use require;

impl Checker {
    pub(crate) fn new(focus: Option<Focus>, setup: &Setup) -> Self {
        Self {
            now: 0,
            peer: None,
            violation: None,
            tally: Tally::default(),
            trace: Trace::new(focus),
            silence: setup.gateway.timeouts.silence.as_micros() as Time,
            logs: log::Logs::default(),
            readers: readers::Readers::default(),
            tokens: tokens::Tokens::new(setup),
            access: access::Access::default(),
            memberships: members::Memberships::default(),
            erasures: Vec::new(),
            webhooks: webhooks::Webhooks::default(),
            stays: stays::Stays::new(setup),
            versions: presence::Versions::default(),
            chronicle: events::Chronicle::default(),
            quotas: quotas::Quotas::new(setup),
            refusals: refusals::Refusals::new(setup),
            signals: signals::Signals::new(setup),
            rollbacks: Vec::new(),
        }
    }

    /// Records a violation, unless there is one already.
    pub(crate) fn fail(&mut self, promise: Promise, message: Option<usize>, text: String) {
        self.violation.get_or_insert(Violation {
            promise,
            text,
            time: self.now,
            message,
            peer: self.peer,
        });
    }

    pub(crate) fn note(&mut self, message: Option<usize>, text: impl FnOnce() -> String) {
        if self.violation.is_none() {
            self.trace.note(self.now, Focus { message, peer: self.peer }, text);
        }
    }

    pub(crate) fn note_fault(&mut self, fault: Fault) {
        self.note(None, || format!("FAULT {fault:?}"));
        self.tally.faults += 1;
        self.tally.fault_times.push((self.now / MS, fault));
        self.quotas.note_fault(fault);
        self.refusals.note_fault(fault);
        self.stays.note_fault(fault);
    }

    /// The store has gone back to how it was at `backup`.
    pub(crate) fn rolled_back(&mut self, backup: Time) {
        self.rollbacks.push((backup, self.now));
    }

    pub(crate) fn has_rolled_back(&self) -> bool {
        !self.rollbacks.is_empty()
    }

    /// Whether a rollback may have undone something that was asked for at `begun` and first seen
    /// to be durable at `known`.
    fn may_be_undone(&self, begun: Time, known: Time) -> bool {
        self.rollbacks.iter().any(|&(backup, at)| begun <= at && known >= backup)
    }

    fn rolled_back_since(&self, time: Time) -> bool {
        self.may_be_undone(time, Time::MAX)
    }
}
