//! The state machine that the handles and the driver share, and who is waiting on it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use moorline_core::client::{Event, Ticket, WsClient};
use moorline_core::name::Name;
use tokio::sync::{oneshot, watch};

use super::clock::Clock;
use super::{Cause, Error, Message, State, Stored};

/// Where a client stands, and what has happened to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The present state.
    pub state: State,
    /// Why a connection or an attempt last failed. It stays after the client has reconnected.
    pub last_error: Option<Cause>,
    /// How often the client has been welcomed.
    pub connections: u64,
    /// How often a connection or an attempt has failed.
    pub failures: u64,
    /// The gateway that it is connected to, or tries next: 0 for the first URL, then the fallbacks.
    pub gateway: usize,
    /// How often the gateway's store was found to have lost acknowledged publishes.
    pub data_losses: u64,
}

impl Status {
    pub(super) fn is_over(&self) -> bool {
        matches!(self.state, State::Failed | State::Closed)
    }
}

pub(super) type Askers<T> = BTreeMap<Ticket, oneshot::Sender<Result<T, Error>>>;

/// The lock is never held across I/O or the application's code.
#[derive(Clone, Debug)]
pub(super) struct Shared(Arc<Mutex<Machine>>);

#[derive(Debug)]
pub(super) struct Machine {
    pub(super) ws: WsClient,
    pub(super) clock: Clock,
    pub(super) status: watch::Sender<Status>,
    pub(super) driver: Option<Waker>,
    pub(super) readers: BTreeMap<Name, Waker>,
    pub(super) publishers: Askers<Stored>,
    pub(super) callers: Askers<Message>,
    pub(super) historians: Askers<Vec<Message>>,
}

impl Shared {
    pub(super) fn new(ws: WsClient, clock: Clock) -> Self {
        let state = ws.client.state();
        let status = Status {
            state,
            last_error: None,
            connections: 0,
            failures: 0,
            gateway: 0,
            data_losses: 0,
        };
        Self(Arc::new(Mutex::new(Machine {
            ws,
            clock,
            status: watch::Sender::new(status),
            driver: None,
            readers: BTreeMap::new(),
            publishers: Askers::new(),
            callers: Askers::new(),
            historians: Askers::new(),
        })))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Machine> {
        // Destructors lock too, and a second panic in one would abort the process.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a call on the application's behalf, and has the driver see to what follows.
    pub(super) fn call<T>(&self, call: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = self.lock();
        let (result, driver) = (call(&mut machine), machine.driver.take());
        drop(machine);
        if let Some(driver) = driver {
            driver.wake();
        }
        result
    }
}

impl Machine {
    /// Hands each event to whoever waits for it.
    pub(super) fn dispatch(&mut self) {
        while let Some(event) = self.ws.client.poll_event() {
            match event {
                Event::Published(ticket, result) => answer(&mut self.publishers, ticket, result),
                Event::Replied(ticket, result) => {
                    answer(&mut self.callers, ticket, result.map(|it| *it))
                }
                Event::History(ticket, result) => answer(&mut self.historians, ticket, result),
                Event::Readable(channel) => self.readers.remove(&channel).map_or((), Waker::wake),
                Event::State(state, cause) => {
                    tracing::debug!(?state, cause = cause.as_ref().map(tracing::field::display));
                    self.status.send_modify(|status| {
                        (status.state, status.gateway) = (state, self.ws.client.gateway());
                        status.failures += u64::from(cause.is_some());
                        status.last_error = cause.or(status.last_error.take());
                        status.connections += u64::from(state == State::Connected);
                    });
                }
                Event::SessionLost(cause) => {
                    tracing::warn!("opening a new session: {cause}");
                    let lost = u64::from(cause == Cause::DataLost);
                    self.status.send_modify(|status| status.data_losses += lost);
                }
                Event::Warning(warning) => tracing::warn!("{warning}"),
                Event::Acked(..) => {}
            }
        }
    }
}

fn answer<T>(askers: &mut Askers<T>, ticket: Ticket, result: Result<T, Error>) {
    if let Some(asker) = askers.remove(&ticket) {
        // The caller may have stopped waiting.
        _ = asker.send(result);
    }
}
