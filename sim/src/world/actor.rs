//! A client's process: the real `Client`, and an application that publishes through it.

use std::collections::VecDeque;

use moorline_core::client::{
    Action, Cause, Error, Event, Publish, State, Stored, Ticket, WsClient,
};
use moorline_core::token::Claims;
use rand::RngExt;

use super::outages::Outage;
use super::reading::{Reading, place};
use super::{Due, Order, World, instant, time};
use crate::check::{self, Answer, Author, Promise, require};
use crate::plan::{Burst, Channel, Clock, Keys, Way};
use crate::tally::Situation;
use crate::{MS, SECOND, Time};

#[derive(Default)]
pub(super) struct Actor {
    /// Absent while the process is down.
    pub ws: Option<Box<WsClient>>,
    /// Names this run of the process.
    pub life: usize,
    /// When its timer fires.
    timer: Option<Time>,
    pub frozen_until: Time,
    pub blocked_until: Time,
    /// A cut that found no connection, and waits for the next.
    pub next_cut: Option<(Way, usize)>,
    pub next_delay: Time,
    pub outage: Option<Outage>,
    is_trusted: bool,
    /// Publishes that have no answer, with their numbers.
    pub unanswered: VecDeque<(Ticket, usize)>,
    pub histories: usize,
    /// These outlive a crash.
    pub readings: Vec<Reading>,
}

/// The `data` of a message of this size.
pub(super) fn data(size: u32) -> String {
    format!("\"{}\"", "x".repeat(size as usize))
}

impl Keys {
    pub(super) fn of(self, message: usize) -> Option<String> {
        match self {
            Self::None => None,
            Self::Fresh => Some(format!("fresh-{message}")),
            Self::Shared(key) => Some(format!("shared-{key}")),
        }
    }
}

impl World {
    pub(super) fn user_of(&self, client: usize) -> u32 {
        (client / self.setup.devices) as u32
    }

    pub(super) fn start_client(&mut self, client: usize) {
        if self.actors[client].ws.is_some() || self.ending.is_leaving() {
            return;
        }
        let (endpoints, config) = (self.endpoints.clone(), self.client_config.clone());
        let ws = WsClient::with_endpoints(instant(self.now), endpoints, config, self.rng.random());
        let life = self.next_serial();
        let actor = &mut self.actors[client];
        (actor.ws, actor.life, actor.outage) = (Some(Box::new(ws)), life, None);
        self.resubscribe(client);
        self.pump(client);
    }

    /// Nobody will learn what became of the publishes that had no answer.
    pub(super) fn crash_client(&mut self, client: usize, restart: Time) {
        self.hang_up(client);
        let actor = &mut self.actors[client];
        (actor.ws, actor.timer, actor.histories, actor.frozen_until) = (None, None, 0, 0);
        for (_, message) in std::mem::take(&mut actor.unanswered) {
            self.check.answered(message, Answer::Abandoned);
        }
        self.agenda.add(restart, Due::StartClient(client));
    }

    pub(super) fn entrust(&mut self, client: usize, is_trusted: bool) {
        self.actors[client].is_trusted = is_trusted;
    }

    /// The client, if its process is running.
    pub(super) fn running(&mut self, client: usize) -> Option<&mut WsClient> {
        self.check.peer = Some(client);
        let actor = &mut self.actors[client];
        actor.ws.as_deref_mut().filter(|_| actor.frozen_until <= self.now)
    }

    /// Tells the client something, and does what follows.
    pub(super) fn with_client(&mut self, client: usize, call: impl FnOnce(&mut WsClient)) {
        if let Some(ws) = &mut self.actors[client].ws {
            call(ws);
            self.pump(client);
        }
    }

    pub(super) fn publish(&mut self, client: usize, burst: Burst) {
        let (channel, data) = (burst.channel.to_string(), data(burst.size));
        for _ in 0..burst.count {
            let message = self.check.next_message();
            let (number, key) = (message.to_string(), burst.keys.of(message));
            let Some(ws) = self.running(client) else { return };
            let publish = Publish {
                channel: &channel,
                data: &data,
                key: key.as_deref(),
                headers: &[("m", &number)],
            };
            match ws.client.publish(publish) {
                Ok(ticket) => self.actors[client].unanswered.push_back((ticket, message)),
                Err(error) => {
                    self.check
                        .tally
                        .add(Situation::OutboxFull, (error == Error::OutboxFull).into());
                    break;
                }
            }
            let (author, writer) = (Author::User(self.user_of(client)), self.actors[client].life);
            let size = burst.size as usize;
            self.check.begin_publish(check::Publish {
                channel: burst.channel,
                author,
                writer,
                key,
                size,
            });
        }
        self.pump(client);
    }

    pub(super) fn signal(&mut self, client: usize, channel: Channel) {
        // The checker needs to know when it was sent.
        let data = self.now.to_string();
        if self
            .running(client)
            .is_some_and(|ws| ws.client.signal(&channel.to_string(), &data).is_ok())
        {
            self.pump(client);
        }
    }

    pub(super) fn history(&mut self, client: usize, channel: Channel, count: u8) {
        let count = usize::from(count.max(1));
        if self
            .running(client)
            .is_some_and(|ws| ws.client.history(&channel.to_string(), None, count).is_ok())
        {
            self.actors[client].histories += 1;
            self.pump(client);
        }
    }

    pub(super) fn give_token(&mut self, client: usize, life: usize, ticket: Ticket) {
        if self.actors[client].life != life {
            return;
        }
        let token = self.cached_token(client).unwrap_or_else(|| self.new_token(client));
        let now = instant(self.now);
        self.with_client(client, |ws| ws.client.handle_token(now, ticket, Ok(token)));
    }

    fn new_token(&mut self, client: usize) -> String {
        let (user, vault) = (self.user_of(client), self.actors[client].is_trusted);
        // Rights that end within a few round trips are a fault, and stop with the others.
        let life = self.setup.token_life.max(if self.ending.is_script() { 0 } else { 60_000 });
        let (iat, seconds) = (self.clock(Clock::Backend).wall.seconds(), life.div_ceil(1000));
        let patterns = |usual: &[&str]| {
            usual.iter().copied().chain(vault.then_some("vault")).map(String::from).collect()
        };
        let jti = Some(self.next_serial().to_string());
        let token = self.sign(
            client,
            &Claims {
                sub: format!("u{user}"),
                exp: Some(iat + seconds as i64),
                subscribe: patterns(&["open:*"]),
                publish: patterns(&["open:*", "user:*"]),
                signal: Vec::new(),
                iat,
                jti,
            },
        );
        self.check.issued(&token, user, vault, self.now + seconds * SECOND);
        token
    }

    /// The client is woken at the deadline that it asked for and at no other time.
    pub(super) fn on_timer(&mut self, client: usize) {
        let now = self.now;
        if self.actors[client].timer.take_if(|at| *at <= now).is_some() {
            self.wake(client);
        }
    }

    /// A freeze or a block may have ended.
    pub(super) fn release(&mut self, client: usize) {
        self.orders.extend(self.conns[client].as_ref().map(|conn| Order::Thaw(conn.key)));
        self.wake(client);
        self.read_all(client);
        self.pump(client);
    }

    fn wake(&mut self, client: usize) {
        let now = instant(self.now);
        let Some(ws) = self.running(client) else { return };
        if ws.client.next_deadline().is_some_and(|deadline| deadline <= now) {
            ws.client.handle_timeout(now);
        }
        self.pump(client);
    }

    /// Does all that the client asks, until it asks nothing more.
    pub(super) fn pump(&mut self, client: usize) {
        let now = self.now;
        while let Some(ws) = self.running(client) {
            if let Some(action) = ws.client.poll_action() {
                self.act(client, action);
            } else if let Some(event) = ws.client.poll_event() {
                self.on_event(client, event);
            } else if !self.flush(client) {
                break;
            }
        }
        let Some(at) = self.running(client).and_then(|ws| ws.client.next_deadline()).map(time)
        else {
            return;
        };
        let at = self.setup.timer_grain.map_or(at, |grain| at.next_multiple_of(grain * MS));
        let timer = &mut self.actors[client].timer;
        if timer.is_none_or(|set| at < set) {
            *timer = Some(at.max(now));
            self.agenda.add(at.max(now), Due::Timer(client));
        }
    }

    /// Sends what the client has, and says whether that may have changed anything.
    fn flush(&mut self, client: usize) -> bool {
        let link = self.conns[client].as_ref().and_then(|conn| conn.link);
        let Some((link, ws)) = link.zip(self.actors[client].ws.as_mut()) else { return false };
        let mut bytes = Vec::new();
        ws.poll_bytes(instant(self.now), link, &mut bytes, usize::MAX);
        let (action, event) = (ws.client.poll_action(), ws.client.poll_event());
        let has_changed = !bytes.is_empty() || action.is_some() || event.is_some();
        event.into_iter().for_each(|event| self.on_event(client, event));
        self.send(client, bytes);
        action.into_iter().for_each(|action| self.act(client, action));
        has_changed
    }

    fn act(&mut self, client: usize, action: Action) {
        match action {
            Action::FetchToken(ticket) => {
                let at = self.within(self.setup.latency);
                self.agenda.add(at, Due::Token(client, self.actors[client].life, ticket));
            }
            Action::Open(link) => {
                let is_alone = self.conns[client].is_none();
                require!(self.check, Protocol, None, is_alone, "the client opened a second socket");
                self.dial(client, Some(link));
            }
            Action::Close(link)
                if self.conns[client].as_ref().is_some_and(|conn| conn.link == Some(link)) =>
            {
                let mut bytes = Vec::new();
                if let Some(ws) = &mut self.actors[client].ws {
                    ws.poll_bytes(instant(self.now), link, &mut bytes, usize::MAX);
                }
                self.send(client, bytes);
                self.hang_up(client);
            }
            Action::Close(_) => {}
        }
    }

    fn on_event(&mut self, client: usize, event: Event) {
        if let Event::State(state, _) = event {
            self.note_state(client, state);
        }
        match event {
            Event::Published(ticket, result) => self.on_published(client, ticket, result),
            Event::Replied(ticket, result) => self.on_replied(client, ticket, result),
            Event::Readable(_) => self.read_all(client),
            Event::Acked(channel, offset) => self.on_acked(client, &channel, offset),
            Event::History(..) => self.actors[client].histories -= 1,
            Event::SessionLost(_) => self.check.session_lost(client),
            Event::State(state, Some(cause)) => self.on_disconnect(client, state, &cause),
            Event::State(_, None) | Event::Warning(_) => {}
        }
    }

    fn on_disconnect(&mut self, client: usize, state: State, cause: &Cause) {
        self.check.note(None, || format!("is {state:?}: {cause}"));
        self.check.tally.add(Situation::SilentServer, (*cause == Cause::Silent).into());
        match (state, cause) {
            (_, Cause::Protocol(what)) => {
                self.check.fail(Promise::Protocol, None, what.to_string())
            }
            // The user signs in again.
            (State::Failed, Cause::Gateway { code: 4403, .. }) => {
                self.crash_client(client, self.now + 1100 * MS)
            }
            (State::Failed, _) if !self.ending.is_leaving() => {
                self.check.fail(Promise::Convergence, None, format!("the client gave up: {cause}"));
            }
            _ => {}
        }
    }

    pub(super) fn on_published(
        &mut self,
        client: usize,
        ticket: Ticket,
        result: Result<Stored, Error>,
    ) {
        let unanswered = &mut self.actors[client].unanswered;
        let found = unanswered
            .iter()
            .position(|&(other, _)| other == ticket)
            .and_then(|at| unanswered.remove(at));
        let Some((_, message)) = found else {
            return self.check.fail(
                Promise::NoGuessing,
                None,
                format!("{ticket:?} was answered twice"),
            );
        };
        let answer = match result {
            Ok(Stored { position: Some(at), duplicate: true }) => Answer::Duplicate(place(at)),
            Ok(Stored { position: Some(at), .. }) => Answer::Stored(place(at)),
            Ok(Stored { position: None, .. }) => Answer::Repeat,
            Err(Error::OutcomeUnknown(_)) => Answer::Unknown,
            Err(Error::Refused { code, .. }) => Answer::NotStored(code),
            Err(_) => Answer::NotStored(0),
        };
        self.check.tally.add(Situation::TooLarge, (answer == Answer::NotStored(413)).into());
        self.check.answered(message, answer);
    }
}
