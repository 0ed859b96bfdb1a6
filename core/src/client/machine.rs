//! The client's life: getting a connection, keeping it, and what follows when it ends.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::Xoshiro128PlusPlus;

use super::body::Body;
use super::calls::Calls;
use super::credentials::Credentials;
use super::error::Remedy;
use super::event::Events;
use super::failover::Gateways;
use super::history::Histories;
use super::liveness::Liveness;
use super::outbox::Outbox;
use super::subscriptions::Subscriptions;
use super::{Action, Cause, Config, Event, Link, State, Ticket, TokenError};
use crate::heartbeat::Verdict;
use crate::name::Name;
use crate::time::Instant;
use crate::wire::Announced;

/// One session with a gateway, over any transport that carries text messages in order.
///
/// After every call its driver takes what [`poll_text`](Self::poll_text) has, as far as the
/// transport has room, then drains [`poll_action`](Self::poll_action) and
/// [`poll_event`](Self::poll_event), and sets its timer to [`next_deadline`](Self::next_deadline).
///
/// ```
/// use moorline_core::client::{Action, Client, Config, Event, Publish};
/// use moorline_core::time::Instant;
///
/// let now = Instant::ORIGIN;
/// let mut client = Client::new(now, Config::default().into(), 7);
/// let ticket = client.publish(Publish::new("orders", r#"{"n":1}"#))?;
/// let mut gateway = [
///     r#"{"type":"welcome","session":"s","resume":"r","last_seq":0,"expires_in_ms":60000,
///         "limits":{"data_bytes":99,"data_depth":9,"headers_bytes":99,"frame_bytes":999,
///                   "subscriptions":9,"unacknowledged":9}}"#,
///     r#"{"type":"published","seq":1,"offset":42,"id":"1234"}"#,
/// ].into_iter();
///
/// while let Some(action) = client.poll_action() {
///     match action {
///         Action::FetchToken(request) => client.handle_token(now, request, Ok("a.b.c".into())),
///         Action::Open(link) => client.handle_open(now, link),
///         Action::Close(_) => {}
///     }
///     while client.poll_text(now, &mut Vec::new()) {
///         client.handle_text(now, client.link().unwrap(), gateway.next().unwrap());
///     }
/// }
/// let last = std::iter::from_fn(|| client.poll_event()).last();
/// assert!(matches!(last, Some(Event::Published(answered, Ok(_))) if answered == ticket));
/// assert!(client.next_deadline() > Some(now));
/// # Ok::<(), moorline_core::client::Error>(())
/// ```
#[derive(Debug)]
pub struct Client {
    pub(super) config: Arc<Config>,
    pub(super) phase: Phase,
    pub(super) credentials: Credentials,
    pub(super) gateways: Gateways,
    pub(super) liveness: Liveness,
    pub(super) outbox: Outbox,
    pub(super) subscriptions: Subscriptions,
    pub(super) histories: Histories,
    /// Absent until the first call.
    pub(super) calls: Option<Box<Calls>>,
    /// Whom the last welcome named.
    pub(super) user: Option<Name>,
    pub(super) events: Events,
    pub(super) rng: Xoshiro128PlusPlus,
    /// Once the application has closed the client: when it stops waiting for answers.
    pub(super) closing: Option<Instant>,
    actions: VecDeque<Action>,
    /// Retries since a connection last stayed up.
    retries: u32,
    /// The last number given to a link or a ticket.
    serial: u64,
}

#[derive(Debug)]
pub(super) enum Phase {
    Waiting { until: Instant },
    NeedsToken,
    Dialing { link: Link, since: Instant, until: Instant },
    Greeting { link: Link, since: Instant, until: Instant, dialed_in: Duration, hello_sent: bool },
    Welcomed(Welcomed),
    Over(Cause),
}

/// What lasts only as long as one welcomed connection.
#[derive(Debug)]
pub(super) struct Welcomed {
    pub(super) link: Link,
    pub(super) since: Instant,
    pub(super) limits: Announced,
    /// The gateway must hear from us, and any message will do.
    pub(super) must_speak: bool,
    pub(super) heartbeat_due: bool,
    /// The `seq` of the gateway's latest heartbeat, until it is answered.
    pub(super) heartbeat_owed: Option<u64>,
    pub(super) signals: VecDeque<Body>,
    pub(super) bye_sent: bool,
}

impl Client {
    /// A client that starts connecting at once. `seed` decides its jitter.
    pub fn new(now: Instant, config: Arc<Config>, seed: u64) -> Self {
        Self::with_gateways(now, NonZeroUsize::MIN, config, seed)
    }

    /// A client that fails over among `count` gateways; see [`gateway`](Self::gateway).
    pub fn with_gateways(
        now: Instant,
        count: NonZeroUsize,
        config: Arc<Config>,
        seed: u64,
    ) -> Self {
        let mut client = Self {
            config,
            gateways: Gateways::new(count),
            phase: Phase::NeedsToken,
            credentials: Credentials::default(),
            liveness: Liveness::default(),
            outbox: Outbox::default(),
            subscriptions: Subscriptions::default(),
            histories: Histories::default(),
            calls: None,
            user: None,
            events: Events::new(),
            rng: Xoshiro128PlusPlus::seed_from_u64(seed),
            closing: None,
            actions: VecDeque::new(),
            retries: 0,
            serial: 0,
        };
        client.connect(now);
        client
    }

    /// Where the client stands.
    pub fn state(&self) -> State {
        match self.phase {
            Phase::Waiting { .. } => State::Disconnected,
            Phase::NeedsToken | Phase::Dialing { .. } | Phase::Greeting { .. } => State::Connecting,
            Phase::Welcomed(_) => State::Connected,
            Phase::Over(Cause::Bye) => State::Closed,
            Phase::Over(_) => State::Failed,
        }
    }

    /// The connection that is open or opening.
    pub fn link(&self) -> Option<Link> {
        match self.phase {
            Phase::Dialing { link, .. }
            | Phase::Greeting { link, .. }
            | Phase::Welcomed(Welcomed { link, .. }) => Some(link),
            Phase::Waiting { .. } | Phase::NeedsToken | Phase::Over(_) => None,
        }
    }

    /// The gateway that [`link`](Self::link) is to, or that the next will be to, counted from 0.
    pub fn gateway(&self) -> usize {
        self.gateways.current()
    }

    /// The user, as the last welcome named them.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// The id of the session, if there is one.
    pub fn session(&self) -> Option<&str> {
        self.credentials.session()
    }

    /// Takes the answer to [`Action::FetchToken`].
    pub fn handle_token(
        &mut self,
        now: Instant,
        ticket: Ticket,
        token: Result<String, TokenError>,
    ) {
        if self.credentials.asked().is_none_or(|(asked, _)| asked != ticket) {
            return;
        }
        let is_needed = matches!(self.phase, Phase::NeedsToken);
        match token {
            Ok(token) => {
                self.credentials.hold(now, token);
                if is_needed {
                    self.dial(now);
                }
            }
            Err(error) => {
                self.credentials.token_failed(now, &mut self.rng);
                if is_needed {
                    self.disconnect(now, Cause::Token(error), Duration::ZERO);
                } else {
                    self.events.push_back(Event::Warning(format!("no token to refresh: {error}")));
                }
            }
        }
    }

    /// `link` is ready to carry text.
    pub fn handle_open(&mut self, now: Instant, link: Link) {
        if let Phase::Dialing { link: dialed, since, .. } = self.phase
            && dialed == link
        {
            let (until, dialed_in) =
                (now + self.gateways.patience(self.config.hello_timeout), now - since);
            self.phase = Phase::Greeting { link, since: now, until, dialed_in, hello_sent: false };
        }
    }

    /// `link` has ended, or could not be opened.
    pub fn handle_closed(&mut self, now: Instant, link: Link, cause: Cause) {
        if self.link() == Some(link) {
            self.disconnect(now, cause, Duration::ZERO);
        }
    }

    /// Does what is due. A call that comes early does nothing.
    pub fn handle_timeout(&mut self, now: Instant) {
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|at| at <= now);
        if is_due(self.closing) {
            return self.abort(Cause::TimedOut("the last answers before closing"));
        }
        if let Some((ticket, _)) = self.credentials.asked().filter(|&(_, until)| until <= now) {
            let error = TokenError::Transient("the token source did not answer in time".into());
            self.handle_token(now, ticket, Err(error));
        }
        self.subscriptions.handle_timeout(now);
        self.expire_calls(now);
        match self.phase {
            Phase::Waiting { until } if until <= now => self.connect(now),
            Phase::Dialing { until, .. } if until <= now => {
                self.disconnect(now, Cause::TimedOut("a connection"), Duration::ZERO);
            }
            Phase::Greeting { until, .. } if until <= now => {
                self.disconnect(now, Cause::TimedOut("the gateway's welcome"), Duration::ZERO);
            }
            Phase::Welcomed(ref mut welcomed) => match self.liveness.judge(now, &self.config) {
                Verdict::Dead => self.disconnect(now, Cause::Silent, Duration::ZERO),
                Verdict::Probe => {
                    welcomed.heartbeat_due = true;
                    if self.liveness.prober.is_idle() {
                        self.shrink();
                    }
                }
                Verdict::Alive => {}
            },
            _ => {}
        }
        if is_due(self.refresh_at()) {
            self.fetch_token(now);
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). `None` once the client has stopped.
    pub fn next_deadline(&self) -> Option<Instant> {
        let phase = match self.phase {
            Phase::Waiting { until }
            | Phase::Dialing { until, .. }
            | Phase::Greeting { until, .. } => Some(until),
            Phase::Welcomed(_) => Some(self.liveness.deadline(&self.config)),
            Phase::NeedsToken => None,
            Phase::Over(_) => return None,
        };
        let token = self.credentials.asked().map(|(_, until)| until);
        let call = self.calls.as_ref().and_then(|calls| calls.deadline());
        let all =
            [phase, token, call, self.refresh_at(), self.subscriptions.deadline(), self.closing];
        all.into_iter().flatten().min()
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Stops at once, without a `bye`. Whatever has no answer fails with `cause`.
    pub fn abort(&mut self, cause: Cause) {
        if matches!(self.phase, Phase::Over(_)) {
            return;
        }
        let cause =
            if self.closing.take().is_some() && self.is_settled() { Cause::Bye } else { cause };
        self.actions.extend(self.link().map(Action::Close));
        self.credentials = Credentials::default();
        self.outbox.fail(&cause, &mut self.events);
        self.histories.fail(&cause, &mut self.events);
        self.subscriptions.end(&cause, &mut self.events);
        self.phase = Phase::Over(cause.clone());
        self.events.push_back(Event::State(self.state(), Some(cause).filter(|c| *c != Cause::Bye)));
    }

    /// Whether every publish, ack and request has its answer.
    pub(super) fn is_settled(&self) -> bool {
        self.outbox.is_empty() && self.histories.is_empty() && !self.subscriptions.owe_acks()
    }

    pub(super) fn ticket(&mut self) -> Ticket {
        self.serial += 1;
        Ticket(self.serial)
    }

    /// Ends the connection or the attempt. The next one waits at least `retry_after`.
    pub(super) fn disconnect(&mut self, now: Instant, cause: Cause, retry_after: Duration) {
        let remedy = cause.remedy();
        match remedy {
            Remedy::NewToken => self.credentials.lose_rights(),
            Remedy::NewSession if self.credentials.lose_session() => {
                self.events.push_back(Event::SessionLost(cause.clone()));
                self.outbox.lose_session(now, &cause, &mut self.events);
            }
            _ => {}
        }
        let was_stable = matches!(&self.phase, Phase::Welcomed(up) if now - up.since >= self.config.stable_after);
        if was_stable {
            self.retries = 0;
        }
        let is_spent = self.config.max_retries.is_some_and(|max| self.retries >= max);
        if remedy == Remedy::Stop || is_spent || (self.closing.is_some() && self.is_settled()) {
            return self.abort(cause);
        }
        self.actions.extend(self.link().map(Action::Close));
        self.gateways.ended(was_stable, cause.blames_gateway());
        self.liveness.end();
        self.credentials.handle_disconnect();
        self.subscriptions.handle_disconnect();
        self.histories.handle_disconnect();
        let delay = self.config.backoff.delay(self.retries, &mut self.rng);
        self.retries = self.retries.saturating_add(1);
        self.phase = Phase::Waiting { until: now + retry_after + delay };
        self.events.push_back(Event::State(State::Disconnected, Some(cause)));
    }

    fn connect(&mut self, now: Instant) {
        self.events.push_back(Event::State(State::Connecting, None));
        if self.credentials.can_greet(now) {
            self.dial(now);
        } else {
            self.phase = Phase::NeedsToken;
            self.fetch_token(now);
        }
    }

    fn dial(&mut self, now: Instant) {
        let link = Link(self.ticket().0);
        let until = now + self.gateways.patience(self.config.connect_timeout);
        self.phase = Phase::Dialing { link, since: now, until };
        self.actions.push_back(Action::Open(link));
    }

    fn fetch_token(&mut self, now: Instant) {
        let ticket = self.ticket();
        if self.credentials.ask(ticket, now + self.config.token_timeout) {
            self.actions.push_back(Action::FetchToken(ticket));
        }
    }

    fn refresh_at(&self) -> Option<Instant> {
        self.credentials.refresh_at().filter(|_| self.state() == State::Connected)
    }

    /// Gives back the room that a burst took, so that a quiet client is small again.
    fn shrink(&mut self) {
        self.events.shrink_to_fit();
        self.actions.shrink_to_fit();
        self.outbox.shrink();
        self.subscriptions.shrink();
    }
}
