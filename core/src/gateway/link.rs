//! The shard's conversation with its store: what was asked, and who waits for each reply.

use std::collections::VecDeque;

use super::calls::CallId;
use super::channels::Sighting;
use super::conn::ConnId;
use super::cursor::Acking;
use super::fetch::Range;
use super::pages::Paging;
use super::session::{Claiming, Resuming};
use super::subscribe::SubKey;
use super::{Cause, Gateway};
use crate::api::Respond;
use crate::code;
use crate::name::Name;
use crate::store::{Event, Notice, Page, Reply, Request};
use crate::time::{Instant, Now};

/// Why a request was made. Replies come in order, so a queue of these needs no ids.
#[derive(Debug)]
pub(super) enum Purpose {
    Nothing,
    Load(ConnId, Box<Resuming>),
    Claim(ConnId, Box<Claiming>),
    Session(ConnId, SessionStep),
    Commit,
    Fetch(Range, Sighting),
    /// With the time at which it was made.
    Call(CallId, Respond, Instant),
    Page(Box<Paging>),
    Pass(SubKey, Sighting),
    Probe,
    Revocations,
    Attend,
    Check(Vec<ConnId>),
    Heads(Vec<Sighting>),
    Seat(super::seats::Asked),
    Rooms(super::rooms::Sought),
    Receipt(u32),
    Arrivals(super::handover::Round),
}

/// A request of an open session. If it fails the connection closes, and the client resumes.
#[derive(Debug)]
pub(super) enum SessionStep {
    /// Success needs no word.
    Plain,
    Refresh,
    Bye,
    Locate(SubKey, Sighting),
    Ack(Acking),
    /// With the weight that it added to the session's unanswered, and its channel.
    Signal(u32, Name),
}

impl Purpose {
    fn is_for_hello(&self) -> bool {
        matches!(self, Self::Load(..) | Self::Claim(..))
    }
}

#[derive(Debug, Default)]
pub(super) struct Link {
    unsent: VecDeque<Request>,
    awaited: VecDeque<Purpose>,
    failing: bool,
    /// How many of the awaited replies are for a `hello`.
    claims: usize,
}

impl Link {
    pub(super) fn ask(&mut self, request: Request, purpose: Purpose) {
        self.claims += usize::from(purpose.is_for_hello());
        self.unsent.push_back(request);
        self.awaited.push_back(purpose);
    }

    /// The newest request and its purpose, if it has not left yet.
    pub(super) fn last_unsent(&mut self) -> Option<(&mut Request, &mut Purpose)> {
        self.unsent.back_mut().zip(self.awaited.back_mut())
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(super) fn awaited(&self) -> usize {
        self.awaited.len()
    }

    pub(super) fn claims(&self) -> usize {
        self.claims
    }

    /// Whether the last reply was a failure.
    pub(super) fn is_failing(&self) -> bool {
        self.failing
    }
}

impl Gateway {
    /// The next request for the store.
    pub fn poll_request(&mut self) -> Option<Request> {
        if self.link.unsent.is_empty() {
            self.send_pages();
            self.send_attendance();
            self.send_arrivals();
            self.send_pass_checks();
        }
        if self.link.unsent.is_empty() {
            self.begin_commit();
        }
        self.link.unsent.pop_front()
    }

    /// Takes a reply or a notice from the store.
    pub fn handle_store(&mut self, now: Now, event: Event) {
        self.now = now;
        match event {
            Event::Reply(reply) => self.on_reply(reply),
            Event::Notice(Notice::Appended(channel, run, edition)) => {
                let is_current = self.see_hinted_edition(edition);
                self.on_appended(&channel, &run, is_current);
            }
            Event::Notice(Notice::Signal(channel, body, edition)) => {
                if self.see_hinted_edition(edition) {
                    self.deliver_signal(&channel, &body);
                }
            }
            Event::Notice(Notice::Amended(amendment)) => self.on_amended(&amendment),
            Event::Notice(Notice::Ousted(user, generation, why)) => {
                self.on_ousted(&user, generation, why)
            }
            Event::Notice(Notice::Backlog) => {}
            Event::Notice(Notice::Moved(moved)) => self.on_moved(*moved),
            Event::Notice(Notice::Acked(channel, user, offset)) => {
                self.on_cursor_moved(&channel, user, offset)
            }
            Event::Notice(Notice::Doubt) => self.audit.doubt(),
        }
    }

    fn on_reply(&mut self, reply: Reply) {
        self.link.failing = matches!(reply, Reply::Failed);
        if self.link.failing {
            self.counters.store_failures += 1;
            self.audit.doubt();
            self.health.note_failure();
        }
        if let Reply::Page(Page { edition, .. }) | Reply::Revocations(_, edition) = reply {
            self.see_edition(edition);
        }
        let purpose = self.link.awaited.pop_front().expect("a store answers each request once");
        self.link.claims -= usize::from(purpose.is_for_hello());
        match purpose {
            Purpose::Nothing => {}
            Purpose::Load(id, resuming) => self.on_loaded(id, *resuming, reply),
            Purpose::Claim(id, claiming) => self.on_claimed(id, *claiming, reply),
            Purpose::Session(id, step) => self.on_session_reply(id, step, reply),
            Purpose::Commit => self.on_committed(reply),
            Purpose::Fetch(range, sighting) => self.on_fetched(range, sighting, reply),
            Purpose::Call(call, respond, since) => self.on_call_reply(call, respond, since, reply),
            Purpose::Page(paging) => self.on_page(*paging, reply),
            Purpose::Pass(sub, sighting) => self.on_pass_checked(sub, sighting, reply),
            Purpose::Probe => self.health.note_write(&reply),
            Purpose::Revocations => self.on_revocations(reply),
            Purpose::Attend => self.on_attended(&reply),
            Purpose::Check(ids) => self.on_checked(ids, reply),
            Purpose::Seat(asked) => self.on_seated(asked, &reply),
            Purpose::Rooms(sought) => self.on_rooms(sought, reply),
            Purpose::Receipt(wait) => self.on_finding(wait, reply),
            Purpose::Arrivals(round) => self.on_arrivals(round, reply),
            Purpose::Heads(sightings) => self.on_heads(sightings, reply),
        }
        self.move_queue();
    }

    /// Asks the store on behalf of an open session.
    pub(super) fn ask_for(&mut self, id: ConnId, request: Request, step: SessionStep) {
        self.conns.open(id).requests += 1;
        self.link.ask(request, Purpose::Session(id, step));
    }

    fn on_session_reply(&mut self, id: ConnId, step: SessionStep, reply: Reply) {
        if let SessionStep::Locate(_, sighting) = step {
            self.end_sighting(sighting, reply.head());
        }
        let Some(session) = self.conns.session(id) else { return };
        session.requests -= 1;
        match (step, reply) {
            (SessionStep::Plain, Reply::Done) => {}
            (SessionStep::Signal(weight, _), Reply::Done) => session.unanswered -= weight,
            (SessionStep::Signal(weight, channel), why @ (Reply::TooOften | Reply::NotMember)) => {
                session.unanswered -= weight;
                self.refuse_signal(id, &channel, &why);
            }
            (SessionStep::Bye, Reply::Done) => self.close(id, Cause::Bye, code::NORMAL, "bye"),
            (SessionStep::Refresh, Reply::Claimed(claimed)) => self.on_refreshed(id, Ok(claimed)),
            (SessionStep::Refresh, Reply::TokenRefused(error)) => self.on_refreshed(id, Err(error)),
            (SessionStep::Locate(sub, _), Reply::Page(page)) => self.on_located(sub, &page),
            (SessionStep::Locate(sub, _), Reply::TooManyCursors) => self.on_too_many_cursors(sub),
            (SessionStep::Locate(sub, _), Reply::NotMember) => self.forbid(sub),
            (SessionStep::Ack(acking), Reply::Cursor(at)) => self.on_acked(id, &acking, at),
            (_, Reply::Ousted(why)) => self.oust(id, why),
            _ => self.store_away(id, None),
        }
        self.unpark(id);
    }

    pub(super) fn store_away(&mut self, id: ConnId, op: Option<&str>) {
        self.close_over(id, op, Cause::StoreAway, code::TRY_AGAIN, "the store is not answering");
    }
}
