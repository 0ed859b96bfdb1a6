//! The application's handle on a client.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use moorline_core::client::Ticket;
use moorline_core::name;
use serde::Serialize;
use tokio::sync::{oneshot, watch};

use super::shared::{Askers, Shared};
use super::{Cause, Error, Message, Publish, State, Status, Stored, Subscribe, Subscription};

/// One session with a gateway, kept through lost connections and restarts.
///
/// Clones share the session. When the last clone and the last [`Subscription`] are dropped, it
/// closes in the background.
#[derive(Clone, Debug)]
pub struct Client(Arc<CloseOnDrop>);

#[derive(Debug)]
struct CloseOnDrop(Shared);

impl CloseOnDrop {
    fn close(&self) {
        self.0.call(|machine| machine.ws.client.close(machine.clock.now()));
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.close();
    }
}

impl Client {
    pub(super) fn new(shared: Shared) -> Self {
        Self(Arc::new(CloseOnDrop(shared)))
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.0.0
    }

    /// Publishes `data` as JSON. The answer comes once it is durable.
    ///
    /// The publish takes its place in the order at this call, not when the answer is awaited, so
    /// many may be under way at once.
    pub fn publish(&self, channel: &str, data: &(impl Serialize + ?Sized)) -> Answer<Stored> {
        match to_json(data) {
            Ok(data) => self.publish_raw(Publish::new(channel, &data)),
            Err(error) => Answer::new(Err(error), &mut Askers::new()),
        }
    }

    /// As [`publish`](Self::publish), for JSON text, with an idempotency key and headers if wanted.
    pub fn publish_raw(&self, publish: Publish<'_>) -> Answer<Stored> {
        self.shared().call(|it| Answer::new(it.ws.client.publish(publish), &mut it.publishers))
    }

    /// Publishes `data` as JSON, and waits at most `timeout` for the backend's reply to it. Lost
    /// connections and restarts of the gateway only delay it. Closing the client ends the wait.
    pub fn call(
        &self,
        channel: &str,
        data: &(impl Serialize + ?Sized),
        timeout: Duration,
    ) -> Answer<Message> {
        match to_json(data) {
            Ok(data) => self.call_raw(Publish::new(channel, &data), timeout),
            Err(error) => Answer::new(Err(error), &mut Askers::new()),
        }
    }

    /// As [`call`](Self::call), for JSON text. A call that repeats an idempotency key is not stored
    /// again, and gets the first one's reply.
    pub fn call_raw(&self, publish: Publish<'_>, timeout: Duration) -> Answer<Message> {
        self.shared().call(|it| {
            Answer::new(it.ws.client.call(it.clock.now(), publish, timeout), &mut it.callers)
        })
    }

    /// Sends `data` to whoever is subscribed now. It is not stored, answered or sent again.
    pub fn signal(&self, channel: &str, data: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        let data = to_json(data)?;
        self.shared().call(|machine| machine.ws.client.signal(channel, &data))
    }

    /// The newest `limit` messages, below the offset `before` if given, oldest first. A page may be
    /// short, but is empty only if there are no more.
    pub fn history(
        &self,
        channel: &str,
        before: Option<u64>,
        limit: usize,
    ) -> Answer<Vec<Message>> {
        self.shared().call(|machine| {
            Answer::new(machine.ws.client.history(channel, before, limit), &mut machine.historians)
        })
    }

    /// Subscribes, and waits for the gateway to confirm. A client has one subscription to a channel
    /// at a time.
    pub async fn subscribe(&self, channel: &str, start: Subscribe) -> Result<Subscription, Error> {
        Subscription::open(self.clone(), channel, start).await
    }

    /// Subscribes to the user's own inbox, from where the cursor named `device` was acknowledged.
    pub async fn inbox(&self, device: &str) -> Result<Subscription, Error> {
        let status = self.wait(|status| status.connections > 0 || status.is_over()).await;
        let inbox = self.shared().lock().ws.client.user().map(name::inbox);
        let inbox = inbox.ok_or_else(|| match status.state {
            State::Failed | State::Closed => closed(status),
            _ => Error::Invalid("the gateway named no user".into()),
        })?;
        self.subscribe(&inbox, Subscribe::cursor(device).redeliver()).await
    }

    /// Where the client stands.
    pub fn status(&self) -> Status {
        self.shared().lock().status.borrow().clone()
    }

    /// Follows [`status`](Self::status). The client waits while the receiver is borrowed, so copy
    /// what is needed out of it.
    pub fn watch(&self) -> watch::Receiver<Status> {
        self.shared().lock().status.subscribe()
    }

    /// Ends the subscriptions, waits for the answers to publishes and acks, and ends the session.
    /// Fails if the client had failed, or answers are missing after
    /// [`close_timeout`](super::Config::close_timeout).
    pub async fn close(&self) -> Result<(), Error> {
        self.0.close();
        let status = self.wait(Status::is_over).await;
        if status.state == State::Closed { Ok(()) } else { Err(closed(status)) }
    }

    pub(super) async fn wait(&self, until: impl FnMut(&Status) -> bool) -> Status {
        self.watch().wait_for(until).await.expect("this handle keeps the sender").clone()
    }
}

/// The answer to a request that is already under way. Dropping it does not take the request back.
#[derive(Debug)]
#[must_use = "only the answer says whether the request succeeded"]
pub struct Answer<T>(oneshot::Receiver<Result<T, Error>>);

impl<T> Answer<T> {
    fn new(ticket: Result<Ticket, Error>, askers: &mut Askers<T>) -> Self {
        let (sender, receiver) = oneshot::channel();
        match ticket {
            Ok(ticket) => _ = askers.insert(ticket, sender),
            Err(error) => _ = sender.send(Err(error)),
        }
        Self(receiver)
    }
}

impl<T> Future for Answer<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let lost = |_| Err(Error::OutcomeUnknown("the client's driver panicked".into()));
        Pin::new(&mut self.0).poll(cx).map(|answer| answer.unwrap_or_else(lost))
    }
}

fn closed(status: Status) -> Error {
    Error::Closed(status.last_error.filter(|_| status.state == State::Failed).unwrap_or(Cause::Bye))
}

fn to_json(data: &(impl Serialize + ?Sized)) -> Result<String, Error> {
    serde_json::to_string(data)
        .map_err(|cause| Error::Invalid(format!("`data` cannot be written as JSON: {cause}")))
}
