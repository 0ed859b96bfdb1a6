//! Calls: publishes that wait for the backend's reply. [`crate::call`] has the convention.
//!
//! The first call subscribes to the user's replies, and no call is sent before that subscription
//! has a position. From there it misses nothing, however often the connection or the gateway fails.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::RngExt;

use super::body::Body;
use super::history::Request;
use super::{Client, Delivery, Error, Event, Message, Publish, Stored, Subscribe, Ticket};
use crate::call;
use crate::hash::digest;
use crate::id::MessageId;
use crate::name::Name;
use crate::time::Instant;
use crate::timers::Timers;

/// Messages asked for at a time, in the search for a reply that came earlier.
const SEARCH_PAGE: usize = 200;

type CallId = u128;

#[derive(Debug, Default)]
pub(super) struct Calls {
    /// The channel of the replies, once it is subscribed to.
    channel: Option<Name>,
    open: BTreeMap<Ticket, Call>,
    /// Calls with one key have one id.
    by_id: BTreeSet<(CallId, Ticket)>,
    timers: Timers<Ticket>,
    /// Calls whose publishes have no answer. A call may end before that comes.
    unconfirmed: BTreeSet<Ticket>,
    /// By the request for history: the call, and the id below which its reply cannot be.
    searches: BTreeMap<Ticket, (Ticket, Option<MessageId>)>,
    /// How many of the client's events are known to be for the application.
    sifted: usize,
}

#[derive(Debug)]
struct Call {
    id: CallId,
    until: Instant,
    /// Its key is the application's, so an earlier call may have had it.
    may_repeat: bool,
    /// The reply to such a call, while its publish may yet be refused for having other `data`.
    early: Option<Box<Message>>,
}

impl Calls {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.timers.next_deadline()
    }
}

impl Client {
    /// Publishes, and waits at most `timeout` for the backend's reply. One
    /// [`Event::Replied`] answers it. A call that repeats an idempotency key is stored no second
    /// time, and gets the first one's reply.
    pub fn call(
        &mut self,
        now: Instant,
        publish: Publish<'_>,
        timeout: Duration,
    ) -> Result<Ticket, Error> {
        self.check_running()?;
        if call::id(publish.headers.iter().copied()).is_some() {
            return Err(Error::Invalid(format!("a call sets `{}` itself", call::HEADER)));
        }
        if self.calls().open.len() >= self.config.outbox.messages {
            return Err(Error::OutboxFull);
        }
        let key = publish.idempotency_key()?;
        let id = match key {
            Some(key) => {
                CallId::from_be_bytes(digest(&[publish.channel.as_bytes(), key.as_bytes()]))
            }
            None => self.rng.random(),
        };
        let text = format!("{id:032x}");
        let headers = [publish.headers, &[(call::HEADER, &text)]].concat();
        // With a key it can be sent again even if the session is lost.
        let own_key = key.is_none().then_some(&*text);
        let mut body =
            Body::new(Publish { key: own_key.or(publish.key), headers: &headers, ..publish })?;
        body.is_call = true;
        let (ticket, until) = (self.ticket(), now + timeout);
        self.outbox.push(ticket, body, self.config.outbox)?;
        let calls = self.calls();
        calls.open.insert(ticket, Call { id, until, may_repeat: key.is_some(), early: None });
        calls.by_id.insert((id, ticket));
        calls.unconfirmed.insert(ticket);
        calls.timers.arm(until, ticket);
        self.serve_calls();
        Ok(ticket)
    }

    /// The next thing for the application to know.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.serve_calls();
        self.calls.iter_mut().for_each(|calls| calls.sifted = calls.sifted.saturating_sub(1));
        self.events.pop_front()
    }

    fn calls(&mut self) -> &mut Calls {
        self.calls.get_or_insert_default()
    }

    /// Takes the events that concern calls out of the queue, and acts on them.
    pub(super) fn serve_calls(&mut self) {
        let Some(calls) = &mut self.calls else { return };
        if calls.sifted < self.events.len() {
            for event in self.events.split_off(calls.sifted) {
                self.sift(event);
            }
        }
        self.listen();
        self.calls().sifted = self.events.len();
    }

    pub(super) fn expire_calls(&mut self, now: Instant) {
        self.serve_calls();
        while let Some(ticket) = self.calls.as_mut().and_then(|calls| calls.timers.pop_due(now)) {
            self.give_up(ticket, Error::Expired);
        }
    }

    fn listen(&mut self) {
        let (Some(calls), Some(user)) = (&mut self.calls, &self.user) else { return };
        if calls.channel.is_none() && !calls.open.is_empty() {
            let channel = Name::from(call::replies(user));
            match self.subscribe(&channel, Subscribe::live()) {
                Ok(()) => self.calls().channel = Some(channel),
                Err(error) => self.give_up_all(&error),
            }
        }
    }

    fn sift(&mut self, event: Event) {
        let calls = self.calls();
        match event {
            Event::Published(ticket, result) if calls.unconfirmed.contains(&ticket) => {
                self.on_call_published(ticket, result);
            }
            Event::History(ticket, page) if calls.searches.contains_key(&ticket) => {
                self.on_searched(ticket, page.unwrap_or_default());
            }
            Event::Readable(channel) if calls.channel.as_ref() == Some(&channel) => {
                self.read_replies(&channel);
            }
            event => self.events.push_back(event),
        }
    }

    fn read_replies(&mut self, channel: &str) {
        while let Some(delivery) = self.poll_delivery(channel) {
            match delivery {
                Delivery::Started { .. } => self.outbox.may_call = true,
                Delivery::Message(message) => self.on_reply(&message),
                Delivery::Ended(error) => {
                    (self.calls().channel, self.outbox.may_call) = (None, false);
                    self.give_up_all(&error);
                }
                // Whether a reply was in the gap or is yet to come, only the timeout can tell.
                Delivery::Gap(_) | Delivery::Signal(_) | Delivery::Presence(_) => {}
            }
        }
    }

    fn on_reply(&mut self, message: &Message) {
        let id = call::id(message.headers.iter().map(|(name, value)| (&**name, &**value)));
        let Some(id) = id.and_then(|id| CallId::from_str_radix(id, 16).ok()) else { return };
        let callers = self.calls().by_id.range((id, Ticket(0))..=(id, Ticket(u64::MAX)));
        for ticket in callers.map(|&(_, ticket)| ticket).collect::<Vec<_>>() {
            let calls = self.calls();
            match calls.open.get_mut(&ticket) {
                Some(call) if call.may_repeat && calls.unconfirmed.contains(&ticket) => {
                    call.early.get_or_insert_with(|| message.clone().into());
                }
                _ => self.end_call(ticket, Ok(message.clone().into())),
            }
        }
    }

    fn on_call_published(&mut self, ticket: Ticket, result: Result<Stored, Error>) {
        let calls = self.calls();
        calls.unconfirmed.remove(&ticket);
        let Some(call) = calls.open.get_mut(&ticket) else { return };
        match (result, call.early.take()) {
            (Err(error), _) => self.end_call(ticket, Err(error)),
            (Ok(_), Some(reply)) => self.end_call(ticket, Ok(reply)),
            (Ok(Stored { position, duplicate }), None) => {
                if call.may_repeat && (duplicate || position.is_none()) {
                    self.search(ticket, None, position.and_then(|position| position.id));
                }
            }
        }
    }

    /// Looks back from `before` for a reply to a message whose id is `since`, if that is known.
    fn search(&mut self, call: Ticket, before: Option<u64>, since: Option<MessageId>) {
        let (ticket, Some(channel)) = (self.ticket(), self.calls().channel.clone()) else { return };
        match self.histories.push(Request { ticket, channel, before, limit: SEARCH_PAGE }) {
            Ok(()) => _ = self.calls().searches.insert(ticket, (call, since)),
            Err(_) => self.end_call(call, Err(Error::NoReply)),
        }
    }

    fn on_searched(&mut self, ticket: Ticket, page: Vec<Message>) {
        let (call, since) = self.calls().searches.remove(&ticket).expect("it was found there");
        page.iter().for_each(|message| self.on_reply(message));
        let oldest = page.first().filter(|oldest| Some(oldest.id) > since);
        if let Some(oldest) = oldest.filter(|_| self.calls().open.contains_key(&call)) {
            self.search(call, Some(oldest.offset), since);
        }
    }

    fn give_up_all(&mut self, why: &Error) {
        while let Some((&ticket, _)) = self.calls().open.first_key_value() {
            self.give_up(ticket, why.clone());
        }
    }

    /// Ends a call with what is known of its publish: `unsent` if that has not left.
    fn give_up(&mut self, ticket: Ticket, unsent: Error) {
        let error = if !self.calls().unconfirmed.contains(&ticket) {
            Error::NoReply
        } else if self.outbox.withdraw(ticket) {
            self.calls().unconfirmed.remove(&ticket);
            unsent
        } else {
            Error::OutcomeUnknown("the call was sent, and the gateway has not answered".into())
        };
        self.end_call(ticket, Err(error));
    }

    fn end_call(&mut self, ticket: Ticket, result: Result<Box<Message>, Error>) {
        let calls = self.calls();
        if let Some(Call { id, until, .. }) = calls.open.remove(&ticket) {
            calls.by_id.remove(&(id, ticket));
            calls.timers.cancel(until, ticket);
            self.events.push_back(Event::Replied(ticket, result));
        }
    }
}
