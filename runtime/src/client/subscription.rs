//! Reading a channel: as a stream, or through a handler.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use moorline_core::client::Delivery;
use moorline_core::name::Name;

use super::shared::Machine;
use super::{Cause, Client, Error, Gap, Message, Position, Presence, Signal, Subscribe};

/// What a subscription gives, in order.
#[derive(Clone, Debug)]
pub enum Item {
    /// The next message.
    Message(Message),
    /// Messages that cannot be had. Delivery goes on after its position.
    Gap(Gap),
    /// A signal. A reader who is behind misses these.
    Signal(Signal),
    /// Who is in the room, if the channel is one. A reader who is behind gets the changes merged.
    Presence(Presence),
}

impl Item {
    /// The position that the reader has reached with this item. Signals and presence have none.
    pub fn position(&self) -> Option<Position> {
        match self {
            Self::Message(message) => Some(message.position()),
            Self::Gap(gap) => Some(gap.position),
            Self::Signal(_) | Self::Presence(_) => None,
        }
    }
}

/// A stream of a channel's [`Item`]s. Dropping it unsubscribes.
///
/// It ends when the client is closed, and after an error when the client fails or the right to
/// read is lost.
#[derive(Debug)]
pub struct Subscription {
    client: Client,
    channel: Name,
    has_cursor: bool,
    start: Position,
    head: u64,
    /// Once it has ended, the channel's name may belong to a newer subscription.
    ended: Option<Error>,
}

impl Subscription {
    pub(super) async fn open(
        client: Client,
        channel: &str,
        from: Subscribe,
    ) -> Result<Self, Error> {
        let has_cursor = from.cursor.is_some();
        client.shared().call(|machine| machine.ws.client.subscribe(channel, from))?;
        let (channel, start) = (channel.into(), Position::START);
        let mut this = Self { client, channel, has_cursor, start, head: 0, ended: None };
        match poll_fn(|cx| this.poll_delivery(cx)).await {
            Delivery::Started { position, head } => (this.start, this.head) = (position, head),
            Delivery::Ended(error) => return Err(error),
            other => unreachable!("{other:?} came before the start"),
        }
        Ok(this)
    }

    /// The channel that it reads.
    pub fn channel(&self) -> &str {
        &self.channel
    }

    /// The position after which delivery started.
    pub fn start(&self) -> Position {
        self.start
    }

    /// The channel's newest offset when the subscription was made.
    pub fn head(&self) -> u64 {
        self.head
    }

    /// Waits for the next item. Nothing is lost if the wait is cancelled.
    pub async fn next(&mut self) -> Option<Result<Item, Error>> {
        poll_fn(|cx| self.poll_item(cx)).await
    }

    /// Moves the cursor up to `position`. The ack is sent in the background, again after a lost
    /// connection, and before [`Client::close`] returns.
    pub fn ack(&self, position: Position) -> Result<(), Error> {
        self.call(|machine| machine.ws.client.ack(&self.channel, position))
    }

    /// Has the last message or gap come again in a few seconds, before anything later.
    pub fn retry(&self) -> Result<(), Error> {
        self.call(|machine| machine.ws.client.retry(machine.clock.now(), &self.channel))
    }

    /// Calls `handler` with one item at a time, until the subscription ends. A message or a gap is
    /// retried until the handler succeeds with it, and then acknowledged if there is a cursor.
    pub async fn handle<Handled, E: Display>(
        mut self,
        mut handler: impl FnMut(Item) -> Handled,
    ) -> Result<(), Error>
    where
        Handled: Future<Output = Result<(), E>>,
    {
        while let Some(item) = self.next().await.transpose()? {
            let position = item.position();
            let settled = match (handler(item).await, position) {
                (Ok(()), Some(position)) if self.has_cursor => self.ack(position),
                (Ok(()), _) => Ok(()),
                (Err(error), _) => {
                    tracing::warn!(channel = &*self.channel, ?position, "handler failed: {error}");
                    position.map_or(Ok(()), |_| self.retry())
                }
            };
            if settled == Err(Error::Closed(Cause::Bye)) {
                break;
            }
            settled?;
        }
        Ok(())
    }

    fn call(&self, call: impl FnOnce(&mut Machine) -> Result<(), Error>) -> Result<(), Error> {
        self.ended.clone().map_or_else(|| self.client.shared().call(call), Err)
    }

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Item, Error>>> {
        if self.ended.is_some() {
            return Poll::Ready(None);
        }
        Poll::Ready(match ready!(self.poll_delivery(cx)) {
            Delivery::Message(message) => Some(Ok(Item::Message(message))),
            Delivery::Gap(gap) => Some(Ok(Item::Gap(gap))),
            Delivery::Signal(signal) => Some(Ok(Item::Signal(signal))),
            Delivery::Presence(presence) => Some(Ok(Item::Presence(*presence))),
            Delivery::Ended(Error::Closed(Cause::Bye)) => None,
            Delivery::Ended(error) => Some(Err(error)),
            Delivery::Started { .. } => unreachable!("a subscription starts once"),
        })
    }

    fn poll_delivery(&mut self, cx: &mut Context<'_>) -> Poll<Delivery> {
        let mut machine = self.client.shared().lock();
        let Some(delivery) = machine.ws.client.poll_delivery(&self.channel) else {
            machine.readers.insert(self.channel.clone(), cx.waker().clone());
            return Poll::Pending;
        };
        if let Delivery::Ended(error) = &delivery {
            self.ended = Some(error.clone());
            machine.readers.remove(&self.channel);
        }
        // Taking one may have ended a pause.
        if machine.ws.client.has_subscription_text()
            && let Some(driver) = machine.driver.take()
        {
            driver.wake();
        }
        Poll::Ready(delivery)
    }
}

impl futures_util::Stream for Subscription {
    type Item = Result<Item, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_item(cx)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if self.ended.is_none() {
            self.client.shared().call(|machine| {
                machine.ws.client.unsubscribe(&self.channel);
                machine.readers.remove(&self.channel);
            });
        }
    }
}
