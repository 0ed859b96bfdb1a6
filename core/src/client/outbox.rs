//! Publishes that have no answer yet. Each gets exactly one, and it is never a guess.
//!
//! A publish is numbered only as it is handed to the transport, so one that is still waiting was
//! surely never sent in this session, and one that is refused here uses no `seq`.

use std::collections::VecDeque;
use std::time::Duration;

use super::body::Body;
use super::event::Events;
use super::{Bound, Cause, Error, Event, Stored, Ticket};
use crate::refusal::Refusal;
use crate::time::Instant;
use crate::wire::{Announced, json};

/// How long a key is relied on: half of the 48 hours for which the gateway keeps it.
const KEY_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const HEAD: &str = r#"{"type":"publish","seq":"#;
/// Connections lost with publishes unanswered, since the outbox was last empty, after which each
/// starts slowly. A link that always breaks within a burst would otherwise carry the same publishes
/// for ever, and never an answer.
const SLOW_AFTER: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// The highest `seq` that has its answer.
    answered: u64,
    /// The publishes whose `seq`s follow it.
    numbered: VecDeque<Entry>,
    /// How many of those the present connection has been given.
    written: usize,
    /// In a slow start, how many it may be given. Each answer adds one, which doubles it every
    /// round trip.
    window: Option<usize>,
    setbacks: u8,
    /// Whether a reply would be heard. Until then a call waits, and so does all that follows it.
    pub(super) may_call: bool,
    waiting: VecDeque<Entry>,
    bytes: usize,
}

#[derive(Debug)]
struct Entry {
    ticket: Ticket,
    body: Body,
    first_sent: Option<Instant>,
    /// It was sent in an earlier session, which may have stored it.
    carried: bool,
    /// Why only its `seq` was last sent.
    withheld: Option<Box<Error>>,
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.numbered.is_empty() && self.waiting.is_empty()
    }

    pub(super) fn push(&mut self, ticket: Ticket, body: Body, bound: Bound) -> Result<(), Error> {
        let bytes = self.bytes + body.text().len();
        if !bound.admits(self.numbered.len() + self.waiting.len() + 1, bytes) {
            return Err(Error::OutboxFull);
        }
        self.bytes = bytes;
        let entry = Entry { ticket, body, first_sent: None, carried: false, withheld: None };
        self.waiting.push_back(entry);
        Ok(())
    }

    /// Takes a publish back, and says so, if it has never been sent.
    pub(super) fn withdraw(&mut self, ticket: Ticket) -> bool {
        let found = self.waiting.binary_search_by_key(&ticket, |entry| entry.ticket).ok();
        let unsent = found.filter(|&index| !self.waiting[index].carried);
        let Some(entry) = unsent.and_then(|index| self.waiting.remove(index)) else { return false };
        self.bytes -= entry.body.text().len();
        true
    }

    /// Starts again from the oldest unanswered publish, if the gateway's count agrees with ours.
    pub(super) fn handle_welcome(&mut self, last_seq: u64) -> Result<(), Cause> {
        self.setbacks = self.setbacks.saturating_add(u8::from(self.written > 0));
        self.window = (self.setbacks >= SLOW_AFTER).then_some(1);
        self.written = 0;
        match last_seq.checked_sub(self.answered) {
            None => Err(Cause::DataLost),
            // A 409 would then confirm somebody else's publish as ours.
            Some(ahead) if ahead > self.numbered.len() as u64 => Err(Cause::SessionShared),
            Some(_) => Ok(()),
        }
    }

    pub(super) fn poll_text(
        &mut self,
        now: Instant,
        limits: &Announced,
        out: &mut Vec<u8>,
        events: &mut Events,
    ) -> bool {
        if self.window.is_some_and(|window| self.written >= window) {
            return false;
        }
        let seq = self.answered + self.written as u64 + 1;
        if let Some(entry) = self.numbered.get_mut(self.written) {
            // The limits may have shrunk since it was numbered, or its key grown old. Its bare
            // `seq` stores nothing, and still draws the answer that it had, if it had one.
            entry.withheld = entry.check(now, seq, limits).err().map(Box::new);
        } else if !self.number_next(now, seq, limits, events) {
            return false;
        }
        let entry = &self.numbered[self.written];
        self.written += 1;
        json::number(out, HEAD, seq);
        out.extend_from_slice(if entry.withheld.is_some() { b"}" } else { entry.body.text() });
        true
    }

    fn number_next(
        &mut self,
        now: Instant,
        seq: u64,
        limits: &Announced,
        events: &mut Events,
    ) -> bool {
        let may_call = self.may_call;
        let may_leave = |entry: &Entry| may_call || !entry.body.is_call || entry.carried;
        while self.waiting.front().is_some_and(may_leave)
            && let Some(mut entry) = self.waiting.pop_front()
        {
            if let Err(error) = entry.check(now, seq, limits) {
                self.settle(entry, Err(error), events);
                continue;
            }
            entry.first_sent.get_or_insert(now);
            self.numbered.push_back(entry);
            return true;
        }
        false
    }

    /// Takes the gateway's answer to `seq`: a `published`, or an `error` as [`Error::Refused`].
    pub(super) fn handle_answer(
        &mut self,
        seq: u64,
        answer: Result<Stored, Error>,
        events: &mut Events,
    ) -> Result<(), Cause> {
        let answer = match answer {
            Err(Error::Refused { code: 412, .. }) => return Err(Cause::DataLost),
            Err(Error::Refused { code: 409, .. }) => {
                Ok(Stored { position: None, duplicate: false })
            }
            Err(Error::Refused { code: 410, msg }) => Err(Error::OutcomeUnknown(msg)),
            answer => answer,
        };
        if self.written == 0 || seq != self.answered + 1 {
            return Err(Cause::protocol(format_args!("an answer to seq {seq} came out of turn")));
        }
        let mut entry = self.numbered.pop_front().expect("what is written is numbered");
        self.written -= 1;
        self.answered = seq;
        self.window = self.window.map(|window| window + 1);
        if self.is_empty() {
            (self.window, self.setbacks) = (None, 0);
        }
        let answer = match (answer, entry.withheld.take()) {
            (Err(Error::Refused { .. }), Some(why)) => Err(*why),
            (answer, _) => answer,
        };
        self.settle(entry, answer, events);
        Ok(())
    }

    /// Keeps, in order, what is safe to send in a new session, and fails the rest.
    pub(super) fn lose_session(&mut self, now: Instant, cause: &Cause, events: &mut Events) {
        let mut kept = VecDeque::new();
        while let Some(entry) = self.numbered.pop_front() {
            if entry.key_holds(now) {
                kept.push_back(Entry { carried: true, withheld: None, ..entry });
            } else {
                self.settle(entry, Err(Error::OutcomeUnknown(cause.to_string())), events);
            }
        }
        kept.append(&mut self.waiting);
        *self =
            Self { waiting: kept, bytes: self.bytes, may_call: self.may_call, ..Self::default() };
    }

    pub(super) fn fail(&mut self, cause: &Cause, events: &mut Events) {
        while let Some(entry) = self.numbered.pop_front().or_else(|| self.waiting.pop_front()) {
            let error = match entry.first_sent {
                Some(_) => Error::OutcomeUnknown(cause.to_string()),
                None => Error::Closed(cause.clone()),
            };
            self.settle(entry, Err(error), events);
        }
    }

    pub(super) fn shrink(&mut self) {
        self.numbered.shrink_to_fit();
        self.waiting.shrink_to_fit();
    }

    fn settle(&mut self, entry: Entry, answer: Result<Stored, Error>, events: &mut Events) {
        self.bytes -= entry.body.text().len();
        let answer = answer.map_err(|error| match error {
            // Only a key bound to other data shows that the earlier session stored nothing either.
            Error::Refused { code, .. } if entry.carried && code != Refusal::KeyReused.code() => {
                Error::OutcomeUnknown(format!("it was sent in a session since lost, then {error}"))
            }
            error => error,
        });
        events.push_back(Event::Published(entry.ticket, answer));
    }
}

impl Entry {
    fn key_holds(&self, now: Instant) -> bool {
        self.body.keyed && self.first_sent.is_some_and(|sent| now - sent < KEY_LIFE)
    }

    fn check(&self, now: Instant, seq: u64, limits: &Announced) -> Result<(), Error> {
        if self.carried && !self.key_holds(now) {
            let why = "it was sent in a session since lost, and its key is over 24 hours old";
            return Err(Error::OutcomeUnknown(why.into()));
        }
        self.body.check(HEAD.len() + seq.ilog10() as usize + 1, limits)
    }
}
