//! Calls of the HTTP API that wait for one message to be acknowledged.
//!
//! Only the store's word ends a wait. A notice of an ack, a timer in case that notice is lost, and
//! the end of the wait each make the shard ask again.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use slab::Slab;

use super::calls::CallId;
use super::channels::ChannelKey;
use super::link::Purpose;
use super::{Action, Gateway, Timer};
use crate::api::Response;
use crate::name::Name;
use crate::store::receipt::{Finding, Inquiry};
use crate::store::{Reply, Request};
use crate::time::Instant;

/// How late an answer is at most, if the notice of its ack is lost.
const RECHECK: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Receipts {
    waits: Slab<Wait>,
    by_message: BTreeSet<Listing>,
}

/// A wait under its channel, the user that it is for, and its message's offset.
type Listing = (ChannelKey, Option<Name>, u64, u32);

#[derive(Debug)]
struct Wait {
    /// It is taken once it has its answer.
    call: Option<CallId>,
    channel: ChannelKey,
    inquiry: Inquiry,
    until: Instant,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// It asks again at this time.
    Resting(Instant),
    Asking,
    /// It has asked, and since heard of an ack that the answer may not show.
    Overtaken,
}

impl Wait {
    fn listing(&self, key: u32) -> Listing {
        (self.channel, self.inquiry.user.clone(), self.inquiry.message.offset, key)
    }
}

impl Receipts {
    pub(super) fn len(&self) -> usize {
        self.waits.len()
    }
}

impl Gateway {
    pub(super) fn await_receipt(&mut self, call: CallId, inquiry: Inquiry, wait: Duration) {
        let channel = self.channels.find_or_add(&inquiry.channel);
        self.channels.pin(channel);
        let wait = Wait {
            call: Some(call),
            channel,
            inquiry,
            until: self.now.mono + wait,
            state: State::Asking,
        };
        let key = self.receipts.waits.vacant_key() as u32;
        self.receipts.by_message.insert(wait.listing(key));
        self.receipts.waits.insert(wait);
        self.inquire(key);
    }

    pub(super) fn inquire(&mut self, key: u32) {
        let wait = &mut self.receipts.waits[key as usize];
        if let State::Resting(at) = mem::replace(&mut wait.state, State::Asking) {
            self.timers.cancel(at, Timer::Receipt(key));
        }
        self.link.ask(Request::Inquire(wait.inquiry.clone()), Purpose::Receipt(key));
    }

    fn hasten(&mut self, key: u32) {
        match &mut self.receipts.waits[key as usize].state {
            State::Resting(_) => self.inquire(key),
            state => *state = State::Overtaken,
        }
    }

    /// A cursor of `user` has moved to `offset`.
    pub(super) fn on_cursor_moved(&mut self, channel: &str, user: Name, offset: u64) {
        let Some(channel) = self.channels.find(channel) else { return };
        let covered = [None, Some(user)].into_iter().flat_map(|user| {
            let range = (channel, user.clone(), 0, 0)..=(channel, user, offset, u32::MAX);
            self.receipts.by_message.range(range).map(|&(.., key)| key)
        });
        for key in covered.collect::<Vec<_>>() {
            self.hasten(key);
        }
    }

    /// Has each wait ask at once, when the store's next word is to end it.
    pub(super) fn end_receipts(&mut self) {
        for key in self.receipts.waits.iter().map(|(key, _)| key as u32).collect::<Vec<_>>() {
            self.hasten(key);
        }
    }

    /// The store is not answering, and may not for longer than any caller meant to wait.
    pub(super) fn abandon_receipts(&mut self) {
        for call in self.receipts.waits.iter_mut().filter_map(|(_, wait)| wait.call.take()) {
            self.actions.push_back(Action::Answer(call, Response::store_away()));
        }
        self.end_receipts();
    }

    pub(super) fn on_finding(&mut self, key: u32, reply: Reply) {
        let allows_waits = self.allows_waits();
        let wait = &mut self.receipts.waits[key as usize];
        let goes_on = wait.call.is_some() && allows_waits && self.now.mono < wait.until;
        let response = match reply {
            Reply::Found(Finding::Unacknowledged) if goes_on && wait.state == State::Overtaken => {
                return self.inquire(key);
            }
            // The store may be back before the wait is over.
            Reply::Found(Finding::Unacknowledged) | Reply::Failed if goes_on => {
                let at = wait.until.min(self.now.mono + RECHECK);
                wait.state = State::Resting(at);
                return self.timers.arm(at, Timer::Receipt(key));
            }
            Reply::Found(finding) => Response::finding(finding),
            _ => Response::store_away(),
        };
        let wait = self.receipts.waits.remove(key as usize);
        self.receipts.by_message.remove(&wait.listing(key));
        self.actions.extend(wait.call.map(|call| Action::Answer(call, response)));
        self.unpin(wait.channel);
    }
}
