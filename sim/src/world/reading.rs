//! A client's handlers: they take deliveries, sometimes fail, acknowledge, and save their place.

use moorline_core::client::{Delivery, Error, Subscribe};
use moorline_core::id::MessageId;
use moorline_core::position::{GapReason, Position};
use rand::RngExt;

use super::{World, instant};
use crate::Time;
use crate::check::{Follower, Place, Reason, require};
use crate::plan::{Channel, Start};
use crate::tally::Situation;

/// A subscription as the application knows it.
pub(super) struct Reading {
    pub channel: Channel,
    start: Start,
    /// Where its handler is. Without a cursor, that is also where it goes on after a crash.
    pub reader: Option<Follower>,
    /// When it was asked for, and the least offset that it could rightly start after.
    asked: (Time, u64),
    /// An ack that has not been confirmed.
    pub unconfirmed: Option<u64>,
    pub room: super::watching::Seen,
}

pub(super) fn place(position: Position) -> Place {
    Place { offset: position.offset, id: position.id.map_or(0, MessageId::get) }
}

pub(super) fn position(place: Place) -> Position {
    Position { offset: place.offset, id: MessageId::new(place.id) }
}

impl World {
    pub(super) fn subscribe(&mut self, client: usize, channel: Channel, start: Start) {
        let readings = &mut self.actors[client].readings;
        if readings.iter().all(|reading| reading.channel != channel) {
            readings.reserve_exact(1);
            readings.push(Reading {
                channel,
                start,
                reader: None,
                asked: (0, 0),
                unconfirmed: None,
                room: Default::default(),
            });
            let index = readings.len() - 1;
            self.ask_for(client, index);
            self.pump(client);
        }
    }

    pub(super) fn resubscribe(&mut self, client: usize) {
        (0..self.actors[client].readings.len()).for_each(|index| self.ask_for(client, index));
    }

    fn ask_for(&mut self, client: usize, index: usize) {
        let actor = &mut self.actors[client];
        let (Some(ws), reading) = (&mut actor.ws, &mut actor.readings[index]) else { return };
        let head = self.check.known_head(reading.channel);
        let (how, least) = match (reading.start, reading.reader) {
            (Start::Cursor(redeliver), _) => {
                (reading.reader, reading.unconfirmed) = (None, None);
                let how = Subscribe { redeliver, ..Subscribe::cursor(format!("device-{client}")) };
                (how, self.check.cursor_floor(client, reading.channel))
            }
            (_, Some(saved)) => (Subscribe::after(position(saved.at)), 0),
            (Start::Beginning, None) => {
                reading.reader = Some(Follower { channel: reading.channel, at: Place::default() });
                (Subscribe::after(Position::START), 0)
            }
            (Start::Live, None) => (Subscribe::live(), head),
            (Start::Last(count), None) => {
                (Subscribe::last(count.into()), head.saturating_sub(count.into()))
            }
        };
        reading.asked = (self.now, least);
        reading.room = Default::default();
        ws.client
            .subscribe(&reading.channel.to_string(), how)
            .expect("it has no such subscription");
    }

    pub(super) fn unsubscribe(&mut self, client: usize, channel: Channel) {
        let Some(ws) = self.running(client) else { return };
        ws.client.unsubscribe(&channel.to_string());
        self.actors[client].readings.retain(|reading| reading.channel != channel);
        self.pump(client);
    }

    pub(super) fn on_acked(&mut self, client: usize, name: &str, offset: u64) {
        let channel = Channel::named(name).expect("it is one of ours");
        self.check.ack_confirmed(client, channel, offset);
        for reading in self.actors[client].readings.iter_mut().filter(|it| it.channel == channel) {
            reading.unconfirmed.take_if(|asked| *asked <= offset);
        }
    }

    /// Runs the handlers, unless they are blocked.
    pub(super) fn read_all(&mut self, client: usize) {
        if self.actors[client].blocked_until > self.now {
            return;
        }
        for index in (0..self.actors[client].readings.len()).rev() {
            let name = self.actors[client].readings[index].channel.to_string();
            while let Some(delivery) =
                self.running(client).and_then(|ws| ws.client.poll_delivery(&name))
            {
                self.handle(client, index, &name, delivery);
            }
        }
    }

    fn handle(&mut self, client: usize, index: usize, name: &str, delivery: Delivery) {
        let fails = matches!(delivery, Delivery::Message(_))
            && self.ending.is_script()
            && self.rng.random_bool(self.setup.failing_handlers);
        let actor = &mut self.actors[client];
        let (Some(ws), reading) = (&mut actor.ws, &mut actor.readings[index]) else { return };
        let (check, channel) = (&mut self.check, reading.channel);
        let has_cursor = matches!(reading.start, Start::Cursor(_));
        match (delivery, &mut reading.reader) {
            (Delivery::Started { position, .. }, Some(saved)) => {
                let at = place(position);
                require!(
                    check,
                    NoSilentGap,
                    None,
                    at == saved.at,
                    "asked to go on after {}, and got {at}",
                    saved.at
                );
            }
            (Delivery::Started { position, .. }, reader @ None) => {
                *reader = Some(Follower { channel, at: place(position) });
                let (asked, least) = reading.asked;
                if has_cursor {
                    check.cursor_started(client, channel, least, place(position));
                    check.tally.add(Situation::CursorResumed, (position.offset > 0).into());
                } else {
                    check.live_started(channel, asked, least, position.offset);
                }
            }
            (Delivery::Message(_), Some(_)) if fails => {
                ws.client.retry(instant(self.now), name).expect("it was the last delivery");
            }
            (Delivery::Message(message), Some(reader)) => {
                let at = place(message.position());
                check.note(check.message_with(at.id), || format!("handles {at} of {channel}"));
                check.advance(reader, at);
                check.tally.deliveries += 1;
                check.tally.sample(self.now).deliveries += 1;
                if has_cursor && ws.client.ack(name, message.position()).is_ok() {
                    check.ack_asked(client, channel, at.id);
                    reading.unconfirmed = Some(at.offset);
                }
            }
            (Delivery::Gap(gap), Some(reader)) => {
                let reason =
                    if gap.reason == GapReason::Reset { Reason::Reset } else { Reason::Expired };
                check.skip(reader, reason, place(gap.position));
                reading.unconfirmed.take_if(|_| reason == Reason::Reset);
            }
            (Delivery::Signal(_), _) => {}
            (Delivery::Presence(news), Some(_)) => self.on_news(client, index, &news),
            (Delivery::Ended(error), _) => {
                let is_foreign = matches!(channel, Channel::Inbox(owner) if owner as usize != client / self.setup.devices);
                let has_cause = match error {
                    Error::Refused { code: 403, .. } => channel == Channel::Vault || is_foreign,
                    Error::Refused { code, .. } => code == 429,
                    _ => matches!(error, Error::Closed(_)),
                };
                require!(
                    check,
                    Protocol,
                    None,
                    has_cause,
                    "the subscription to {channel} ended: {error}"
                );
                // One that ended with its client is made again by the next.
                if !matches!(error, Error::Closed(_)) {
                    actor.readings.remove(index);
                }
            }
            (_, None) => require!(
                check,
                Protocol,
                None,
                false,
                "a delivery came before its subscription started"
            ),
        }
    }
}
