//! Pages for `history` and for the HTTP API's reads and long polls.
//!
//! Only a few reads are with the store at a time. Those who ask for the same page before its read
//! has left share that read, and one copy of the answer. Nobody joins a read that has left, since
//! it could lack a message that was acknowledged before they asked.

use std::cell::OnceCell;
use std::collections::VecDeque;

use bytes::Bytes;

use super::backlog::Waiter;
use super::calls::CallId;
use super::channels::Sighting;
use super::conn::{Busy, ConnId};
use super::link::Purpose;
use super::{Action, Gateway};
use crate::api::{DEFAULT_LIMIT, Response};
use crate::hash::{self, Map};
use crate::rights::MAY_NOT_READ;
use crate::store::{Read, Reply, Request, Start};
use crate::wire::outbound;
use crate::ws;

/// Reads with the store at once. Each is up to `limits.page_size`, and commits queue behind them.
const MAX_IN_FLIGHT: usize = 32;

/// Who waits for a page.
#[derive(Clone, Copy, Debug)]
pub(super) enum Asker {
    History(ConnId),
    Call(CallId),
    LongPoll(u32),
}

/// A read that is with the store.
#[derive(Debug)]
pub(super) struct Paging {
    read: Read,
    askers: Vec<Asker>,
    /// For a read that watches its channel.
    sighting: Option<Sighting>,
}

#[derive(Debug)]
pub(super) struct Pages {
    waiting: Map<Read, Vec<Asker>>,
    unsent: VecDeque<Read>,
    in_flight: usize,
}

impl Pages {
    pub(super) fn new(seed: u64) -> Self {
        Self { waiting: hash::map(seed), unsent: VecDeque::new(), in_flight: 0 }
    }

    pub(super) fn ask(&mut self, read: Read, asker: Asker) {
        let askers = self.waiting.entry(read).or_insert_with_key(|read| {
            self.unsent.push_back(read.clone());
            Vec::new()
        });
        askers.push(asker);
    }

    pub(super) fn can_send(&self) -> bool {
        !self.unsent.is_empty() && self.in_flight < MAX_IN_FLIGHT
    }

    pub(super) fn len(&self) -> usize {
        self.unsent.len() + self.in_flight
    }
}

impl Gateway {
    pub(super) fn on_history(
        &mut self,
        id: ConnId,
        name: &str,
        before: Option<u64>,
        limit: Option<u64>,
    ) {
        let member = self.reads_as(id, name);
        let limits = &self.config.limits;
        let read = Read {
            channel: name.into(),
            start: Start::Before(before.unwrap_or(u64::MAX)),
            member,
            limit: limit.unwrap_or(DEFAULT_LIMIT as u64).min(limits.page_messages as u64) as usize,
            bytes: limits.page_size,
            watch: false,
        };
        let session = self.conns.open(id);
        session.busy = Busy::Reading;
        session.requests += 1;
        self.pages.ask(read, Asker::History(id));
    }

    /// There is no frame if the store gave another `reply` than a page.
    fn on_history_page(&mut self, id: ConnId, channel: &str, reply: &Reply, frame: Option<Bytes>) {
        let Some(session) = self.conns.session(id) else { return };
        session.busy = Busy::No;
        session.requests -= 1;
        match frame {
            Some(frame) => self.write_shared(id, frame),
            None if matches!(reply, Reply::NotMember) => {
                self.send_error(id, Some("history"), Some(channel), 403, MAY_NOT_READ);
            }
            None => self.store_away(id, None),
        }
        self.unpark(id);
    }

    pub(super) fn send_pages(&mut self) {
        while self.pages.can_send()
            && let Some(read) = self.pages.unsent.pop_front()
        {
            let mut askers = self.pages.waiting.remove(&read).expect("it is kept until sent");
            askers.retain(|&asker| match asker {
                Asker::History(id) => self.conns.session(id).is_some(),
                _ => true,
            });
            if askers.is_empty() {
                continue;
            }
            let watched = self.channels.find(&read.channel).filter(|_| read.watch);
            let sighting = watched.map(|channel| self.channels.begin_sighting(channel));
            let paging = Paging { read: read.clone(), askers, sighting };
            self.pages.in_flight += 1;
            self.link.ask(Request::Read(read), Purpose::Page(Box::new(paging)));
        }
    }

    pub(super) fn on_page(&mut self, paging: Paging, reply: Reply) {
        let Paging { read, askers, sighting } = paging;
        let channel = &read.channel;
        self.pages.in_flight -= 1;
        if let Some(sighting) = sighting {
            self.end_sighting(sighting, reply.head());
        }
        let page = if let Reply::Page(page) = &reply { Some(page) } else { None };
        // Decided once for all, since they share one copy.
        let is_deferred = page.is_some_and(|page| page.run.packed.len() > self.largest_output());
        let is_history = |asker: &Asker| matches!(asker, Asker::History(_));
        let frame = page.filter(|_| !is_deferred && askers.iter().any(is_history)).map(|page| {
            let mut out = Vec::new();
            ws::write_text(&mut out, None, |out| outbound::history(out, channel, &page.run));
            self.backlog.ledger.enter(out)
        });
        let response = OnceCell::new();
        let response = || {
            let encode =
                || page.map_or_else(Response::store_away, |it| Response::page(channel, it));
            response.get_or_init(encode).clone()
        };
        for asker in askers {
            match asker {
                Asker::History(id) if is_deferred => {
                    self.wait_for_room(Waiter::History(id, Box::new(read.clone())));
                }
                Asker::History(id) => self.on_history_page(id, channel, &reply, frame.clone()),
                Asker::Call(call) => self.actions.push_back(Action::Answer(call, response())),
                Asker::LongPoll(key) => self.on_poll_page(key, page, response),
            }
        }
    }
}
