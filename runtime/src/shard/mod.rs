//! Drives one [`Gateway`] from one task: moves bytes, reads clocks and sleeps.
//!
//! A shard is generic over its listener and its [`Network`], and takes its store and wall clock as
//! functions, so a simulated network can run it unchanged.

mod handover;
mod layer;
mod network;
mod sockets;
mod tcp;

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::Stream;
use moorline_core::api::{Call, Response};
use moorline_core::breaker::Health;
use moorline_core::config::Config;
use moorline_core::gateway::{Action, Capacity, Census, Counters, Gateway, Inventory, Stage};
use moorline_core::issuers::KeyReport;
use moorline_core::store::{Event, Request};
use moorline_core::time::{Instant, Now, WallTime};
use moorline_core::token::Key;
use slab::Slab;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Sleep;

use crate::telemetry::Observer;
use crate::tls::Acceptor;
use handover::Handover;
pub use network::Network;
use sockets::Sockets;
pub(crate) use tcp::Tcp;

/// Work per turn is bounded, so that accepting, reading and writing cannot starve one another.
const ACCEPTS_PER_TURN: usize = 128;
const READS_PER_TURN: usize = 512;
const WRITES_PER_TURN: usize = 1024;

enum Input {
    Store(Vec<Event>),
    Keys(usize, KeyReport),
    Call(Call, oneshot::Sender<Response>),
    Look(Box<dyn FnOnce(&Gateway) + Send>),
    Handover(handover::Order),
    Stop,
}

/// A stream for a shard to serve.
#[derive(Debug)]
pub struct Accepted<S> {
    /// The stream, from which nothing has been read.
    pub stream: S,
    /// The address of its other end.
    pub peer: Option<IpAddr>,
    /// What ends its TLS.
    pub tls: Option<Arc<Acceptor>>,
}

impl<S> Accepted<S> {
    /// A stream in plain text, from no known address.
    pub fn bare(stream: S) -> Self {
        Self { stream, peer: None, tls: None }
    }
}

/// What a shard has done and what it holds.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// Totals since it started.
    pub counters: Counters,
    /// What it holds now.
    pub inventory: Inventory,
}

/// Reaches a shard from any thread. Once the shard has ended, sending to it does nothing.
#[derive(Clone, Debug)]
pub struct Handle(mpsc::UnboundedSender<Input>);

impl Handle {
    /// Passes on what the store said.
    pub fn deliver(&self, events: Vec<Event>) {
        _ = self.0.send(Input::Store(events));
    }

    /// Passes on what came of fetching the keys of the issuer at this index.
    pub fn deliver_keys(&self, issuer: usize, report: KeyReport) {
        _ = self.0.send(Input::Keys(issuer, report));
    }

    /// Serves a request of the HTTP API.
    pub async fn call(&self, call: Call) -> Response {
        let stopped = || Response::error(503, "outcome unknown: the gateway is stopping");
        self.ask(|answer| Input::Call(call, answer)).await.unwrap_or_else(stopped)
    }

    /// What `read` finds in the shard's state, unless it has ended. The shard waits meanwhile.
    pub async fn look<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Gateway) -> T + Send + 'static,
    ) -> Option<T> {
        self.ask(|answer| Input::Look(Box::new(|gateway| _ = answer.send(read(gateway))))).await
    }

    /// The shard's figures, unless it has ended.
    pub async fn status(&self) -> Option<Status> {
        self.look(|it| Status { counters: it.counters(), inventory: it.inventory() }).await
    }

    /// Whom the shard serves, unless it has ended.
    pub async fn census(&self) -> Option<Census> {
        self.look(Gateway::census).await
    }

    /// Whether it can serve new connections.
    pub async fn is_ready(&self) -> bool {
        self.look(Gateway::is_ready).await.unwrap_or(false)
    }

    /// Has it close its connections with 1012. [`Shard::run`] ends when all is settled.
    pub fn stop(&self) {
        _ = self.0.send(Input::Stop);
    }

    async fn ask<T>(&self, input: impl FnOnce(oneshot::Sender<T>) -> Input) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.0.send(input(answer)).ok()?;
        answered.await.ok()
    }
}

/// A shard that is not running yet.
#[derive(Debug)]
pub struct Shard {
    config: Arc<Config>,
    key: Key,
    seed: [u8; 32],
    capacity: Option<Arc<Capacity>>,
    key_wants: Arc<[Notify]>,
    inputs: mpsc::UnboundedReceiver<Input>,
}

impl Shard {
    /// A shard and its handle. The arguments are [`Gateway::new`]'s.
    pub fn new(config: Arc<Config>, key: Key, seed: [u8; 32]) -> (Self, Handle) {
        let (handle, inputs) = mpsc::unbounded_channel();
        (
            Self { config, key, seed, capacity: None, key_wants: Arc::default(), inputs },
            Handle(handle),
        )
    }

    /// Has it wake whoever waits at an issuer's index whenever it lacks one of that issuer's keys.
    pub fn wanting_keys(self, key_wants: Arc<[Notify]>) -> Self {
        Self { key_wants, ..self }
    }

    /// See [`Gateway::sharing`].
    pub fn sharing(self, capacity: Arc<Capacity>) -> Self {
        Self { capacity: Some(capacity), ..self }
    }

    /// Serves the streams that `listener` yields until [`Handle::stop`], with a clock that shows
    /// `start` now. Requests go to `store`, whose answers must come back through [`Handle::deliver`].
    pub async fn run<N: Network>(
        self,
        start: Instant,
        network: N,
        listener: impl Stream<Item = Accepted<N::Stream>>,
        store: impl FnMut(Vec<Request>),
        wall_clock: impl Fn() -> WallTime,
    ) {
        let origin = tokio::time::Instant::now();
        let clock = || Now { mono: start + origin.elapsed(), wall: wall_clock() };
        let gateway = Gateway::new(self.config, self.key, self.seed, clock());
        let gateway = gateway.serving(crate::web::SCRIPT.clone());
        let mut driver = Driver {
            gateway: self.capacity.into_iter().fold(gateway, Gateway::sharing),
            health: Health::Healthy,
            observer: Observer::new(),
            sockets: Sockets::new(network),
            calls: Slab::new(),
            key_wants: self.key_wants,
            inputs: self.inputs,
            stopping: false,
            handover: Handover::default(),
            store,
        };
        let (mut listener, mut sleep) = (pin!(listener), pin!(tokio::time::sleep_until(origin)));
        // The turns are bounded here, and tokio's own budget would cut one short after 128 inputs.
        tokio::task::unconstrained(async {
            loop {
                poll_fn(|cx| {
                    let now = clock();
                    let is_busy = driver.turn(cx, now, listener.as_mut());
                    let deadline = driver.gateway.next_deadline();
                    if is_busy || deadline <= now.mono || driver.is_done() {
                        return Poll::Ready(());
                    }
                    sleep_until(sleep.as_mut(), origin + (deadline - start), cx)
                })
                .await;
                if driver.is_done() {
                    return;
                }
                // Unlike waking itself, this lets the runtime look at the sockets first.
                tokio::task::yield_now().await;
            }
        })
        .await;
    }
}

/// A timer that is early costs one idle turn, which is less than moving it at every turn.
pub(crate) fn sleep_until(
    mut sleep: Pin<&mut Sleep>,
    at: tokio::time::Instant,
    cx: &mut Context<'_>,
) -> Poll<()> {
    if at < sleep.deadline() || sleep.is_elapsed() {
        sleep.as_mut().reset(at);
    }
    sleep.poll(cx)
}

struct Driver<N, F> {
    gateway: Gateway,
    /// The store's, as last logged.
    health: Health,
    observer: Observer,
    sockets: Sockets<N>,
    calls: Slab<oneshot::Sender<Response>>,
    key_wants: Arc<[Notify]>,
    inputs: mpsc::UnboundedReceiver<Input>,
    stopping: bool,
    handover: Handover,
    store: F,
}

impl<N: Network, F: FnMut(Vec<Request>)> Driver<N, F> {
    /// Feeds the gateway all that is ready, then does what it asks. Says whether work is left.
    fn turn(
        &mut self,
        cx: &mut Context<'_>,
        now: Now,
        mut listener: Pin<&mut impl Stream<Item = Accepted<N::Stream>>>,
    ) -> bool {
        while let Poll::Ready(Some(input)) = self.inputs.poll_recv(cx) {
            self.take(now, input);
        }
        let mut accepted = 0;
        let is_crowded = self.sockets.is_crowded();
        while accepted < ACCEPTS_PER_TURN && !self.stopping && !is_crowded {
            let Poll::Ready(Some(stream)) = listener.as_mut().poll_next(cx) else { break };
            self.sockets.accept(&mut self.gateway, now, stream);
            accepted += 1;
        }
        self.sockets.serve_ready(cx, &mut self.gateway, now, READS_PER_TURN);
        self.gateway.handle_timeout(now);

        // The store gets its work first, so that it syncs while we write.
        self.send_requests();
        for _ in 0..WRITES_PER_TURN {
            let Some(transmit) = self.gateway.poll_transmit() else { break };
            let conn = transmit.conn;
            let written = self.sockets.write(conn, transmit.bytes);
            self.sockets.keep_unsent(conn, &self.gateway);
            match written {
                Ok(count) => self.gateway.handle_written(now, conn, count),
                Err(_) => self.gateway.handle_hangup(now, conn),
            }
        }
        self.send_requests();
        while let Some(action) = self.gateway.poll_action() {
            self.act(action);
        }
        self.log_health();
        self.confirm();
        accepted == ACCEPTS_PER_TURN || is_crowded || self.sockets.has_ready()
    }

    fn take(&mut self, now: Now, input: Input) {
        match input {
            Input::Store(events) => {
                self.observer.told(&events);
                events.into_iter().for_each(|event| self.gateway.handle_store(now, event));
            }
            Input::Keys(issuer, report) => self.gateway.handle_keys(now, issuer, report),
            Input::Call(call, answer) => {
                self.gateway.handle_call(now, self.calls.insert(answer), call)
            }
            Input::Look(read) => read(&self.gateway),
            Input::Handover(order) => self.obey(now, order),
            Input::Stop => {
                self.stopping = true;
                self.gateway.handle_shutdown(now);
            }
        }
    }

    fn send_requests(&mut self) {
        let requests: Vec<_> = std::iter::from_fn(|| self.gateway.poll_request()).collect();
        if !requests.is_empty() {
            self.observer.asking(&requests);
            (self.store)(requests);
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Transition(transition) => {
                self.observer.transition(&transition);
                if transition.to == Stage::Closed {
                    self.sockets.remove(transition.conn);
                }
            }
            Action::Read(conn) => self.sockets.mark_ready(conn),
            Action::FetchKeys(issuer) => {
                self.key_wants.get(issuer).into_iter().for_each(Notify::notify_waiters)
            }
            Action::Finish(conn) => self.sockets.finish(conn),
            Action::Answer(call, response) => _ = self.calls.remove(call).send(response),
        }
    }

    fn log_health(&mut self) {
        let health = self.gateway.store_health();
        match health {
            _ if health == std::mem::replace(&mut self.health, health) => {}
            Health::Healthy => tracing::info!("the store answers in time again"),
            Health::SoftBroken => {
                tracing::warn!("the store is slow or failing; taking no new work")
            }
            Health::HardBroken => tracing::error!("the store is away; closing every connection"),
        }
    }

    fn is_done(&self) -> bool {
        self.stopping && self.gateway.is_settled()
    }
}
