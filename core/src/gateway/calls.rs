//! Serves the HTTP API's [`Call`]s, long polls among them.

use std::collections::BTreeSet;
use std::time::Duration;

use slab::Slab;

use super::channels::ChannelKey;
use super::link::Purpose;
use super::pages::Asker;
use super::{Action, Gateway, Timer};
use crate::api::{Call, Respond, Response, Work};
use crate::breaker::Health;
use crate::store::{Page, Read, Reply, Request, Start};
use crate::time::{Instant, Now};

/// The adapter's own number for a call, given back with its answer.
pub type CallId = usize;

#[derive(Debug, Default)]
pub(super) struct Polls {
    all: Slab<LongPoll>,
    /// Those that have read nothing, and wait for their channel's head to move.
    resting: BTreeSet<(ChannelKey, u32)>,
}

#[derive(Debug)]
struct LongPoll {
    call: CallId,
    channel: ChannelKey,
    read: Read,
    until: Instant,
}

impl Polls {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }
}

impl Gateway {
    /// Takes a request of the HTTP API. Exactly one [`Action::Answer`] with `id` follows.
    pub fn handle_call(&mut self, now: Now, id: CallId, call: Call) {
        self.now = now;
        if self.is_paused() {
            let restarting = Response::error(503, "the gateway is restarting; nothing was done");
            return self.actions.push_back(Action::Answer(id, restarting));
        } else if self.store_health() != Health::Healthy {
            let broken = Response::error(503, "the store is not answering; nothing was done");
            return self.actions.push_back(Action::Answer(id, broken));
        }
        let (request, respond): (_, Respond) = match call.0 {
            Work::Ask(request, respond) => (request, respond),
            Work::Revoke(user) => (Request::Revoke(user, now.wall.seconds()), Response::done),
            Work::Receipt(inquiry, wait) => return self.await_receipt(id, inquiry, wait),
            Work::Read(read, wait) if read.watch => return self.begin_poll(id, read, wait),
            Work::Read(read, _) => return self.pages.ask(read, Asker::Call(id)),
        };
        self.link.ask(request, Purpose::Call(id, respond, now.mono));
    }

    pub(super) fn on_call_reply(
        &mut self,
        id: CallId,
        respond: Respond,
        since: Instant,
        reply: Reply,
    ) {
        if let Reply::Unfinished(request) = reply {
            return self.link.ask(*request, Purpose::Call(id, respond, self.now.mono));
        }
        if let Reply::Appended(_, outcomes) = &reply {
            self.count_outcomes(outcomes);
            self.commits.latency.record(self.now.mono - since);
        }
        let response = respond(reply).unwrap_or_else(Response::store_away);
        self.actions.push_back(Action::Answer(id, response));
    }

    fn begin_poll(&mut self, call: CallId, read: Read, wait: Duration) {
        let channel = self.channels.find_or_add(&read.channel);
        self.channels.pin(channel);
        let key =
            self.polls.all.insert(LongPoll { call, channel, read, until: self.now.mono + wait });
        self.read_for_poll(key as u32);
    }

    fn read_for_poll(&mut self, key: u32) {
        self.pages.ask(self.polls.all[key as usize].read.clone(), Asker::LongPoll(key));
    }

    /// There is no page if the store failed.
    pub(super) fn on_poll_page(
        &mut self,
        key: u32,
        page: Option<&Page>,
        response: impl FnOnce() -> Response,
    ) {
        let allows_waits = self.allows_waits();
        let poll = &mut self.polls.all[key as usize];
        match page {
            Some(page) if page.run.count() == 0 && page.gap().is_none() => {
                poll.read.start = Start::After(page.run.before);
                if !allows_waits || poll.until <= self.now.mono {
                    return self.end_poll(key, Response::empty_page());
                }
                if self.channels[poll.channel].head != Some(page.head) {
                    return self.read_for_poll(key);
                }
                self.polls.resting.insert((poll.channel, key));
                self.timers.arm(poll.until, Timer::LongPoll(key));
            }
            _ => self.end_poll(key, response()),
        }
    }

    pub(super) fn wake_polls(&mut self, channel: ChannelKey) {
        let all = (channel, 0)..=(channel, u32::MAX);
        while let Some(&(_, key)) = self.polls.resting.range(all.clone()).next() {
            self.stop_resting(key);
            self.read_for_poll(key);
        }
    }

    pub(super) fn on_poll_timeout(&mut self, key: u32) {
        self.stop_resting(key);
        self.end_poll(key, Response::empty_page());
    }

    pub(super) fn end_polls(&mut self) {
        while let Some(&(_, key)) = self.polls.resting.first() {
            self.on_poll_timeout(key);
        }
    }

    fn stop_resting(&mut self, key: u32) {
        let poll = &self.polls.all[key as usize];
        self.polls.resting.remove(&(poll.channel, key));
        self.timers.cancel(poll.until, Timer::LongPoll(key));
    }

    fn end_poll(&mut self, key: u32, response: Response) {
        let LongPoll { call, channel, .. } = self.polls.all.remove(key as usize);
        self.actions.push_back(Action::Answer(call, response));
        self.unpin(channel);
    }
}
