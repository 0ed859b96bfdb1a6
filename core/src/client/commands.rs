//! What an application asks of its client. All but a signal may be asked while disconnected.

use super::body::Body;
use super::error::check_name;
use super::history::Request;
use super::machine::Phase;
use super::outbound::SIGNAL_HEAD;
use super::{Cause, Client, Delivery, Error, Publish, State, Subscribe, Ticket};
use crate::position::Position;
use crate::time::Instant;

/// Signals that wait for the transport. It is a second's worth of what a gateway takes from a user.
const MAX_SIGNALS: usize = 100;

impl Client {
    /// Queues a publish behind the earlier ones. One [`Event::Published`](super::Event::Published)
    /// answers it.
    pub fn publish(&mut self, publish: Publish<'_>) -> Result<Ticket, Error> {
        self.check_running()?;
        let ticket = self.ticket();
        self.outbox.push(ticket, Body::new(publish)?, self.config.outbox)?;
        Ok(ticket)
    }

    /// Sends `data`, which is JSON, to whoever is subscribed now. It is never sent again.
    pub fn signal(&mut self, channel: &str, data: &str) -> Result<(), Error> {
        self.check_running()?;
        let body = Body::new(Publish::new(channel, data))?;
        let Phase::Welcomed(welcomed) = &mut self.phase else { return Err(Error::Offline) };
        body.check(SIGNAL_HEAD.len(), &welcomed.limits)?;
        if welcomed.signals.len() == MAX_SIGNALS {
            return Err(Error::OutboxFull);
        }
        welcomed.signals.push_back(body);
        Ok(())
    }

    /// Asks for the newest `limit` messages, below the offset `before` if given. One
    /// [`Event::History`](super::Event::History) answers it.
    pub fn history(
        &mut self,
        channel: &str,
        before: Option<u64>,
        limit: usize,
    ) -> Result<Ticket, Error> {
        self.check_running()?;
        check_name("channel", channel)?;
        let ticket = self.ticket();
        self.histories.push(Request { ticket, channel: channel.into(), before, limit })?;
        Ok(ticket)
    }

    /// Subscribes until [`unsubscribe`](Self::unsubscribe), or until [`Delivery::Ended`] is taken.
    /// A client has one subscription to a channel at a time.
    pub fn subscribe(&mut self, channel: &str, start: Subscribe) -> Result<(), Error> {
        self.check_running()?;
        check_name("channel", channel)?;
        start.check()?;
        self.subscriptions.insert(channel, start)
    }

    /// Drops the subscription and what it holds. Its acks are still saved.
    pub fn unsubscribe(&mut self, channel: &str) {
        self.subscriptions.remove(channel);
    }

    /// Takes what is next for the reader of `channel`. A reader may take its time: that holds up
    /// nothing else, and loses nothing that the channel retains.
    pub fn poll_delivery(&mut self, channel: &str) -> Option<Delivery> {
        let bound = self.config.unread;
        let delivery = self.subscriptions.with(channel, |held| held.poll_delivery(bound))??;
        if matches!(delivery, Delivery::Ended(_)) {
            self.subscriptions.remove(channel);
        }
        Some(delivery)
    }

    /// Whether a subscription may have something to send. If not,
    /// [`poll_delivery`](Self::poll_delivery) has left the driver nothing to do.
    pub fn has_subscription_text(&self) -> bool {
        self.subscriptions.has_turns()
    }

    /// Moves the subscription's cursor up to `position`, which the reader has taken. A position
    /// from before a reset is ignored.
    pub fn ack(&mut self, channel: &str, position: Position) -> Result<(), Error> {
        self.check_running()?;
        let acked = self.subscriptions.with(channel, |held| held.ack(position));
        acked.unwrap_or_else(|| Err(not_subscribed(channel)))
    }

    /// Says that handling the last message or gap taken has failed. Nothing more is delivered until
    /// it has come again: by redelivery, or else after
    /// [`redelivery_timeout`](super::Config::redelivery_timeout).
    pub fn retry(&mut self, now: Instant, channel: &str) -> Result<(), Error> {
        let held = self.subscriptions.retry(channel, now + self.config.redelivery_timeout);
        held.unwrap_or_else(|| Err(not_subscribed(channel)))
    }

    /// Ends the subscriptions, waits for the answers to what was asked, and ends the session. The
    /// state becomes `Closed`, or `Failed` if answers are still missing after
    /// [`close_timeout`](super::Config::close_timeout).
    pub fn close(&mut self, now: Instant) {
        if self.check_running().is_err() {
            return;
        }
        self.closing = Some(now + self.config.close_timeout);
        self.subscriptions.end(&Cause::Bye, &mut self.events);
        self.serve_calls();
        if self.state() != State::Connected && self.is_settled() {
            self.abort(Cause::Bye);
        }
    }

    pub(super) fn check_running(&self) -> Result<(), Error> {
        match &self.phase {
            Phase::Over(cause) => Err(Error::Closed(cause.clone())),
            _ if self.closing.is_some() => Err(Error::Closed(Cause::Bye)),
            _ => Ok(()),
        }
    }
}

fn not_subscribed(channel: &str) -> Error {
    Error::Invalid(format!("this client is not subscribed to {channel}"))
}
