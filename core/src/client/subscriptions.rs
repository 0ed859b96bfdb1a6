//! A client's subscriptions by channel, and whose turn it is to send.

use std::collections::{BTreeMap, VecDeque};

use super::event::Events;
use super::frame::Frame;
use super::subscription::Subscription;
use super::{Bound, Cause, Error, Event, Subscribe};
use crate::name::Name;
use crate::time::Instant;

#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    /// Those that have a reader.
    held: BTreeMap<Name, Box<Subscription>>,
    /// Those whose reader has left, until the gateway has their last ack and their `unsubscribe`.
    /// A new subscription to the channel waits for that.
    leaving: BTreeMap<Name, Box<Subscription>>,
    /// Channels that may have something to send.
    turns: VecDeque<Name>,
    /// When each wait for a redelivery ends. All are equally long, so the earliest is first.
    retries: VecDeque<(Instant, Name)>,
}

impl Subscriptions {
    pub(super) fn insert(&mut self, channel: &str, start: Subscribe) -> Result<(), Error> {
        if self.held.contains_key(channel) {
            return Err(Error::Invalid(format!("this client is already subscribed to {channel}")));
        }
        let mut subscription = Box::new(Subscription::new(channel.into(), start));
        schedule(&mut subscription, &mut self.turns);
        self.held.insert(subscription.channel.clone(), subscription);
        Ok(())
    }

    pub(super) fn remove(&mut self, channel: &str) {
        let Some((channel, mut subscription)) = self.held.remove_entry(channel) else { return };
        subscription.close();
        if !subscription.is_finished() {
            schedule(&mut subscription, &mut self.turns);
            self.leaving.insert(channel, subscription);
        } else if subscription.scheduled && !self.leaving.contains_key(&channel) {
            self.turns.retain(|turn| *turn != channel);
        }
    }

    /// Does something on behalf of the reader of `channel`.
    pub(super) fn with<T>(
        &mut self,
        channel: &str,
        act: impl FnOnce(&mut Subscription) -> T,
    ) -> Option<T> {
        let subscription = self.held.get_mut(channel)?;
        let result = act(subscription);
        schedule(subscription, &mut self.turns);
        Some(result)
    }

    pub(super) fn retry(&mut self, channel: &str, until: Instant) -> Option<Result<(), Error>> {
        let result = self.with(channel, |subscription| subscription.retry(until))?;
        Some(result.map(|()| self.retries.push_back((until, channel.into()))))
    }

    pub(super) fn owe_acks(&self) -> bool {
        self.held.values().chain(self.leaving.values()).any(|subscription| subscription.owes_ack())
    }

    pub(super) fn has_turns(&self) -> bool {
        !self.turns.is_empty()
    }

    pub(super) fn poll_text(&mut self, out: &mut Vec<u8>) -> bool {
        while let Some(channel) = self.turns.pop_front() {
            let owner = self.leaving.get_mut(&channel).or_else(|| self.held.get_mut(&channel));
            let Some(subscription) = owner else { continue };
            subscription.scheduled = false;
            if subscription.poll_text(out) {
                schedule(subscription, &mut self.turns);
                return true;
            }
        }
        false
    }

    pub(super) fn handle(
        &mut self,
        frame: &mut Frame<'_>,
        bytes: usize,
        bound: Bound,
        events: &mut Events,
    ) -> Result<(), Cause> {
        if let Some(subscription) = self.leaving.get_mut(&*frame.channel) {
            subscription.handle(frame, bytes, bound, events)?;
            schedule(subscription, &mut self.turns);
            if subscription.is_finished() {
                // The turn passes to the channel's next subscription, if there is one.
                self.turns.extend(self.leaving.remove_entry(&*frame.channel).map(|(name, _)| name));
            }
        } else if let Some(subscription) = self.held.get_mut(&*frame.channel) {
            subscription.handle(frame, bytes, bound, events)?;
            schedule(subscription, &mut self.turns);
            announce(subscription, events);
        }
        Ok(())
    }

    pub(super) fn handle_disconnect(&mut self) {
        self.turns.clear();
        for subscription in self.leaving.values_mut().chain(self.held.values_mut()) {
            subscription.handle_disconnect();
            subscription.scheduled = false;
            schedule(subscription, &mut self.turns);
        }
        self.leaving.retain(|_, subscription| !subscription.is_finished());
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.retries.front().map(|&(until, _)| until)
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        while self.deadline().is_some_and(|until| until <= now) {
            let (_, channel) = self.retries.pop_front().expect("it gave the deadline");
            self.with(&channel, |subscription| subscription.handle_timeout(now));
        }
    }

    /// Ends them all. Readers keep what they have not taken, unless the application is leaving.
    pub(super) fn end(&mut self, cause: &Cause, events: &mut Events) {
        self.retries.clear();
        for subscription in self.held.values_mut() {
            match cause {
                Cause::Bye => subscription.close(),
                cause => subscription.end(Error::Closed(cause.clone())),
            }
            schedule(subscription, &mut self.turns);
            announce(subscription, events);
        }
    }

    pub(super) fn shrink(&mut self) {
        self.turns.shrink_to_fit();
        self.held.values_mut().for_each(|subscription| subscription.shrink());
    }
}

fn schedule(subscription: &mut Subscription, turns: &mut VecDeque<Name>) {
    if !subscription.scheduled && subscription.due().is_some() {
        subscription.scheduled = true;
        turns.push_back(subscription.channel.clone());
    }
}

fn announce(subscription: &mut Subscription, events: &mut Events) {
    if subscription.poll_readable() {
        events.push_back(Event::Readable(subscription.channel.clone()));
    }
}
