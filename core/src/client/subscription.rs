//! One subscription across connections: its position, its acks, and what the gateway was asked.
//!
//! The position is all that it needs to go on. So whatever it cannot use now it drops, by leaving
//! the channel and subscribing again from there: after a lost connection, for a reader who is not
//! reading, and for a handler that failed. It has one request open at a time, so that every answer
//! and every message is known to belong to one `subscribe`.
//!
//! Others would see it leave a room, so there it replaces its subscription instead, with a paused
//! one while its reader is full.

use std::cmp::Ordering;

use super::error::check_name;
use super::event::Events;
use super::frame::{Frame, Type, required};
use super::reader::Reader;
use super::room::Room;
use super::{Bound, Cause, Delivery, Error, Event, Message};
use crate::id::MessageId;
use crate::name::Name;
use crate::position::{Gap, GapReason, Position};
use crate::time::Instant;
use crate::wire::json;

/// Where a subscription starts: `after` if given, else the `cursor`, else the `last` messages, else
/// the head.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscribe {
    /// Start after this position.
    pub after: Option<Position>,
    /// The name under which the gateway keeps this reader's acks.
    pub cursor: Option<String>,
    /// Start with this many of the newest messages.
    pub last: Option<u64>,
    /// Have the gateway send unacknowledged messages again. They reach the reader only if it asked
    /// for a retry. Needs a `cursor`.
    pub redeliver: bool,
}

impl Subscribe {
    /// From the head: only what is published from now on.
    pub fn live() -> Self {
        Self::default()
    }

    /// From after `position`.
    pub fn after(position: Position) -> Self {
        Self { after: Some(position), ..Self::default() }
    }

    /// From where the cursor `name` was last acknowledged.
    pub fn cursor(name: impl Into<String>) -> Self {
        Self { cursor: Some(name.into()), ..Self::default() }
    }

    /// From the newest `count` messages.
    pub fn last(count: u64) -> Self {
        Self { last: Some(count), ..Self::default() }
    }

    /// The same with [`redeliver`](#structfield.redeliver) set.
    pub fn redeliver(self) -> Self {
        Self { redeliver: true, ..self }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        match &self.cursor {
            Some(cursor) => check_name("cursor", cursor),
            None if self.redeliver => Err(Error::Invalid("`redeliver` needs a cursor".into())),
            None => Ok(()),
        }
    }
}

#[derive(Debug)]
pub(super) struct Subscription {
    pub(super) channel: Name,
    /// Once started, `after` is the last position put in the reader's queue.
    start: Subscribe,
    started: bool,
    reader: Reader,
    demand: Demand,
    wire: Wire,
    /// What the last `subscribe` brings is of no more use.
    deaf: bool,
    /// The last `subscribe` asked for no messages.
    paused: bool,
    /// There is one if the gateway has said that the channel has presence.
    room: Option<Box<Room>>,
    acks: Acks,
    /// It is in the queue of those that may have something to send.
    pub(super) scheduled: bool,
}

/// What the reader wants of the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Demand {
    Messages,
    Paused,
    Ended,
}

/// What the present connection was last told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wire {
    Off,
    Joining,
    Live,
    Leaving,
}

/// Offsets, of which `confirmed <= sent <= wanted`.
#[derive(Debug, Default)]
struct Acks {
    wanted: u64,
    /// The id at `wanted`, by which the gateway knows an ack that has crossed a reset.
    id: Option<MessageId>,
    sent: u64,
    confirmed: u64,
    /// The newest id from before the last reset, whose offsets now name other messages.
    void_through: Option<MessageId>,
}

impl Subscription {
    pub(super) fn new(channel: Name, start: Subscribe) -> Self {
        Self {
            channel,
            start,
            started: false,
            reader: Reader::default(),
            demand: Demand::Messages,
            wire: Wire::Off,
            deaf: false,
            paused: false,
            room: None,
            acks: Acks::default(),
            scheduled: false,
        }
    }

    pub(super) fn owes_ack(&self) -> bool {
        self.acks.wanted > self.acks.confirmed
    }

    /// Whether it has ended, and the gateway knows all that it needs to.
    pub(super) fn is_finished(&self) -> bool {
        self.demand == Demand::Ended && self.wire == Wire::Off && !self.owes_ack()
    }

    /// The type of the frame that it has to send, if any.
    pub(super) fn due(&self) -> Option<Type> {
        // An ack needs a subscription, so one that has ended stays until its last ack is saved.
        let lingers = self.demand == Demand::Ended && self.owes_ack();
        let stays = self.room.is_some() && self.demand != Demand::Ended;
        match self.wire {
            Wire::Off if self.demand == Demand::Messages || lingers || stays => {
                Some(Type::Subscribe)
            }
            Wire::Live if self.acks.wanted > self.acks.sent => Some(Type::Ack),
            Wire::Live if self.paused && self.demand == Demand::Paused && stays => None,
            Wire::Live if self.deaf && stays => Some(Type::Subscribe),
            Wire::Live if self.deaf && !lingers => Some(Type::Unsubscribe),
            _ => None,
        }
    }

    pub(super) fn poll_text(&mut self, out: &mut Vec<u8>) -> bool {
        match self.due() {
            None => return false,
            Some(Type::Subscribe) => self.write_subscribe(out),
            Some(Type::Ack) => {
                self.acks.sent = self.acks.wanted;
                json::string(out, r#"{"type":"ack","channel":"#, &self.channel);
                json::number(out, r#","offset":"#, self.acks.sent);
                if let Some(id) = self.acks.id {
                    json::string(out, r#","id":"#, itoa::Buffer::new().format(id.get()));
                }
            }
            Some(_) => {
                self.wire = Wire::Leaving;
                json::string(out, r#"{"type":"unsubscribe","channel":"#, &self.channel);
            }
        }
        out.push(b'}');
        true
    }

    fn write_subscribe(&mut self, out: &mut Vec<u8>) {
        (self.wire, self.deaf) = (Wire::Joining, self.demand != Demand::Messages);
        self.paused = self.demand == Demand::Paused;
        self.acks.sent = self.acks.confirmed;
        json::string(out, r#"{"type":"subscribe","channel":"#, &self.channel);
        if let Some(after) = &self.start.after {
            out.extend_from_slice(br#","after":"#);
            json::value(out, after);
        } else if let Some(last) = self.start.last {
            json::number(out, r#","last":"#, last);
        }
        if let Some(cursor) = &self.start.cursor {
            json::string(out, r#","cursor":"#, cursor);
        }
        if self.start.redeliver {
            out.extend_from_slice(br#","redeliver":true"#);
        }
        if self.paused {
            out.extend_from_slice(br#","paused":true"#);
        }
        if let Some(version) = self.room.as_ref().and_then(|room| room.version()) {
            json::string(out, r#","presence":"#, itoa::Buffer::new().format(version.get()));
        }
    }

    /// Takes a frame of `bytes` that names this channel.
    pub(super) fn handle(
        &mut self,
        frame: &mut Frame<'_>,
        bytes: usize,
        bound: Bound,
        events: &mut Events,
    ) -> Result<(), Cause> {
        match (frame.r#type, frame.op, self.wire) {
            (Type::Message, _, Wire::Live) => {
                self.handle_message(frame.take_message(self.channel.clone())?, bytes, bound)?;
            }
            (Type::Gap, _, Wire::Live) => {
                let reason = required(frame.reason, "reason")?;
                let position = required(frame.position, "position")?;
                self.handle_gap(Gap { reason, position }, bytes, bound);
            }
            (Type::Signal, _, Wire::Live) if !self.deaf && self.reader.has_room(bytes, bound) => {
                self.reader.push(Delivery::Signal(frame.take_signal(self.channel.clone())), bytes);
            }
            (Type::Presence, _, Wire::Live) if self.demand != Demand::Ended => {
                self.room.get_or_insert_default().handle(frame)?;
                self.reader.push_presence();
            }
            (Type::Subscribed, _, Wire::Joining) => {
                self.room = frame.presence.then(|| self.room.take().unwrap_or_default());
                self.handle_subscribed(required(frame.position, "position")?, frame.head);
            }
            (Type::Acked, ..) => {
                let offset = required(frame.offset, "offset")?.min(self.acks.sent);
                if offset > self.acks.confirmed {
                    self.acks.confirmed = offset;
                    events.push_back(Event::Acked(self.channel.clone(), offset));
                }
            }
            (Type::Error, Type::Ack, _) => {
                self.acks.confirmed = self.acks.sent;
                events.push_back(Event::Warning(format!("an ack was {}", frame.refusal())));
            }
            (Type::Error, Type::Subscribe, Wire::Joining | Wire::Live) => {
                // It may be about the subscription that was being replaced, so the new one may live.
                let is_unsure = self.room.is_some() && self.wire == Wire::Joining;
                self.wire = if is_unsure { Wire::Live } else { Wire::Off };
                self.acks = Acks::default();
                self.end(frame.refusal());
            }
            (Type::Unsubscribed, _, Wire::Leaving)
            | (Type::Error, Type::Unsubscribe, Wire::Leaving) => self.wire = Wire::Off,
            _ => {}
        }
        Ok(())
    }

    fn handle_subscribed(&mut self, position: Position, head: u64) {
        self.wire = Wire::Live;
        if !self.started && !self.deaf {
            (self.started, self.start.after) = (true, Some(position));
            self.reader.push(Delivery::Started { position, head }, 0);
        }
    }

    fn handle_message(
        &mut self,
        message: Message,
        bytes: usize,
        bound: Bound,
    ) -> Result<(), Cause> {
        let (position, last) = (message.position(), self.start.after.unwrap_or_default());
        match position.offset.cmp(&last.offset.saturating_add(1)) {
            Ordering::Less if !position.is_after(last) => self.reader.offer_again(message),
            _ if self.deaf => {}
            Ordering::Equal => self.advance(position, Delivery::Message(message), bytes, bound),
            _ => {
                let (channel, offset, last) = (&self.channel, position.offset, last.offset);
                let what = format_args!("offset {offset} of {channel} followed {last} with no gap");
                return Err(Cause::protocol(what));
            }
        }
        Ok(())
    }

    fn handle_gap(&mut self, gap: Gap, bytes: usize, bound: Bound) {
        if gap.reason == GapReason::Reset {
            let void_through = self.acks.void_through.max(self.start.after.and_then(|at| at.id));
            self.acks = Acks { void_through, ..Acks::default() };
        }
        if !self.deaf {
            self.advance(gap.position, Delivery::Gap(gap), bytes, bound);
        }
    }

    fn advance(&mut self, position: Position, delivery: Delivery, bytes: usize, bound: Bound) {
        if self.reader.has_room(bytes, bound) {
            self.start.after = Some(position);
            self.reader.push(delivery, bytes);
        } else {
            (self.demand, self.deaf) = (Demand::Paused, true);
        }
    }

    pub(super) fn handle_disconnect(&mut self) {
        self.wire = Wire::Off;
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        if let Some(position) = self.reader.poll_rewind(now) {
            (self.start.after, self.demand, self.deaf) = (Some(position), Demand::Messages, true);
        }
    }

    pub(super) fn poll_readable(&mut self) -> bool {
        self.reader.poll_readable()
    }

    pub(super) fn poll_delivery(&mut self, bound: Bound) -> Option<Delivery> {
        loop {
            let delivery = self.reader.pop()?;
            if self.demand == Demand::Paused && self.reader.is_half_empty(bound) {
                self.demand = Demand::Messages;
            }
            let Delivery::Presence(_) = delivery else { return Some(delivery) };
            if let Some(news) = self.room.as_mut().and_then(|room| room.take_news()) {
                return Some(Delivery::Presence(Box::new(news)));
            }
        }
    }

    pub(super) fn ack(&mut self, position: Position) -> Result<(), Error> {
        if self.start.cursor.is_none() {
            return Err(Error::Invalid("only a subscription with a cursor takes acks".into()));
        }
        let taken = self.reader.taken();
        let is_void = position.id.is_some() && position.id <= self.acks.void_through;
        if self.reader.is_before_reset() || (is_void && position != taken) {
            return Ok(());
        }
        if position.offset > taken.offset {
            return Err(Error::Invalid(format!("offset {} is not yet read", position.offset)));
        }
        if position.offset > self.acks.wanted {
            (self.acks.wanted, self.acks.id) = (position.offset, position.id);
        }
        Ok(())
    }

    pub(super) fn retry(&mut self, until: Instant) -> Result<(), Error> {
        let is_acked = self.acks.wanted > 0 && self.acks.wanted >= self.reader.taken().offset;
        if self.demand == Demand::Ended {
            // It cannot come again, and what follows it must not be handled in its place.
            self.reader.skip_to_end();
        } else if is_acked || !self.reader.hold(until) {
            let why = "only the last delivery can be retried: a message or a gap, not yet acked";
            return Err(Error::Invalid(why.into()));
        }
        Ok(())
    }

    /// Wants no more messages. The reader gets `error` after those that it has.
    pub(super) fn end(&mut self, error: Error) {
        if self.demand != Demand::Ended {
            (self.demand, self.deaf) = (Demand::Ended, true);
            self.reader.end(error);
        }
    }

    /// Ends it without what the reader has not yet taken.
    pub(super) fn close(&mut self) {
        self.end(Error::Closed(Cause::Bye));
        self.reader.skip_to_end();
    }

    pub(super) fn shrink(&mut self) {
        self.reader.shrink();
    }
}
