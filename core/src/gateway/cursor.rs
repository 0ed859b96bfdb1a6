//! Subscriptions with a cursor: the window of unacknowledged messages, acks and redelivery.

use std::collections::VecDeque;

use super::conn::ConnId;
use super::input::Served;
use super::link::{Purpose, SessionStep};
use super::subscribe::{Progress, SubKey};
use super::{Gateway, Timer};
use crate::name::Name;
use crate::position::Position;
use crate::store::{Cursor, Page, Request};
use crate::time::Instant;
use crate::wire::outbound::{self, Outbound};
use crate::ws;

#[derive(Debug)]
pub(super) struct Window {
    pub cursor: Cursor,
    /// Sent and not acknowledged, oldest first. An ack need not name an id, so it comes from here.
    pub sent: VecDeque<Position>,
    pub redeliver: bool,
    /// How often the oldest has been sent again.
    pub redeliveries: usize,
    /// When it is sent again next.
    pub due: Option<Instant>,
    /// It is to be sent again at the next write.
    pub owed: bool,
    /// Counts `reset` gaps. An ack, or its answer, that crosses one speaks of a log that is gone.
    pub resets: u32,
}

/// An ack that is with the store.
#[derive(Debug)]
pub(super) struct Acking {
    channel: Name,
    /// The offset that had been sent, and the resets so far.
    sent: u64,
    resets: u32,
}

impl Window {
    pub(super) fn new(cursor: Cursor, redeliver: bool) -> Self {
        Self {
            cursor,
            sent: VecDeque::new(),
            redeliver,
            redeliveries: 0,
            due: None,
            owed: false,
            resets: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.sent.len()
    }

    /// Records messages as sent, and says whether they are the only ones unacknowledged.
    pub(super) fn add(&mut self, positions: impl Iterator<Item = Position>) -> bool {
        let was_empty = self.sent.is_empty();
        self.sent.extend(positions);
        was_empty
    }

    /// The message to send again, and the position that it follows.
    fn owed(&self) -> Option<(Position, Position)> {
        let oldest = *self.sent.front().filter(|_| self.owed)?;
        Some((oldest, Position::trusted(oldest.offset - 1)))
    }
}

impl Gateway {
    pub(super) fn on_ack(&mut self, id: ConnId, name: &str, asked: Position) -> Served {
        let no_cursor = || (400, "`ack` needs a subscription with a `cursor`".into());
        let key = self.sub_of(id, name).ok_or_else(no_cursor)?;
        let sub = &mut self.subs[key as usize];
        let window = sub.window.as_mut().ok_or_else(no_cursor)?;
        let sent = sub.position.offset;
        let covered = window.sent.partition_point(|position| position.offset <= asked.offset);
        let known = window.sent.range(..covered).next_back().into_iter().chain([&sub.position]);
        let position = known.copied().find(|it| it.offset == asked.offset).unwrap_or(asked);
        if window.resets > 0 && asked.id.is_some() && (asked.offset > sent || position != asked) {
            return Ok(());
        } else if asked.offset > sent {
            return Err((400, format!("`ack` cannot pass what was sent, which is {sent}")));
        } else if !position.agrees_with(asked) {
            return Err((400, "`id` is not that of the message sent at this offset".into()));
        }
        window.sent.drain(..covered);
        let (cursor, name) = (window.cursor.clone(), self.channels[sub.channel].name.clone());
        let acking = Acking { channel: name.clone(), sent, resets: window.resets };
        if covered > 0 {
            self.restart_redelivery(key);
            self.wake(key);
        }

        // A run of acks in one read becomes one move of the cursor.
        if let Some((Request::Ack(_, channel, last_cursor, to), Purpose::Session(from, step))) =
            self.link.last_unsent()
            && (*from, &*channel, &*last_cursor) == (id, &name, &cursor)
            && position.is_further_than(*to)
        {
            (*to, *step) = (position, SessionStep::Ack(acking));
            return Ok(());
        }
        let request = Request::Ack(self.conns.open(id).hold, name, cursor, position);
        self.ask_for(id, request, SessionStep::Ack(acking));
        Ok(())
    }

    pub(super) fn on_acked(&mut self, id: ConnId, acking: &Acking, cursor: Position) {
        let Acking { channel, sent, resets } = acking;
        let window =
            self.sub_of(id, channel).and_then(|key| self.subs[key as usize].window.as_ref());
        if window.is_none_or(|window| window.resets <= *resets) {
            // Another connection may have moved the cursor further than this one has been sent.
            self.send(id, &Outbound::Acked { channel, offset: cursor.offset.min(*sent) });
        }
    }

    pub(super) fn reset_window(&mut self, key: SubKey) {
        if let Some(window) = &mut self.subs[key as usize].window {
            window.sent.clear();
            window.resets += 1;
            self.restart_redelivery(key);
        }
    }

    /// Another message, or none, has become the oldest unacknowledged.
    pub(super) fn restart_redelivery(&mut self, key: SubKey) {
        let Some(window) = &mut self.subs[key as usize].window else { return };
        (window.redeliveries, window.owed) = (0, false);
        if window.sent.is_empty() {
            // A burst must not leave its room behind on an idle subscription.
            window.sent.shrink_to(4);
        }
        let wanted = window.redeliver && !window.sent.is_empty();
        self.set_redelivery(key, wanted.then(|| self.now.mono + self.config.timeouts.redelivery));
    }

    pub(super) fn set_redelivery(&mut self, key: SubKey, due: Option<Instant>) {
        let Some(window) = &mut self.subs[key as usize].window else { return };
        if let Some(old) = std::mem::replace(&mut window.due, due) {
            self.timers.cancel(old, Timer::Redeliver(key));
        }
        if let Some(due) = due {
            self.timers.arm(due, Timer::Redeliver(key));
        }
    }

    pub(super) fn on_redelivery_due(&mut self, key: SubKey) {
        let window = self.subs[key as usize].window.as_mut().expect("only a window has this timer");
        (window.due, window.owed) = (None, true);
        self.wake(key);
    }

    /// Sends the oldest message again if that is owed, and then says what comes next.
    pub(super) fn redeliver(&mut self, key: SubKey) -> Option<Progress> {
        let largest = self.largest_output();
        let sub = &mut self.subs[key as usize];
        let window = sub.window.as_mut()?;
        let (oldest, before) = window.owed()?;
        let span = self.cache.after(sub.channel, before, 1, 0);
        let Some(span) = span.filter(|span| span.positions().next() == Some(oldest)) else {
            return Some(self.fetch(key, before));
        };
        if span.frames.len() > largest {
            return Some(self.defer(key));
        }
        window.owed = false;
        window.redeliveries += 1;
        let again = window.redeliveries < self.config.limits.redeliveries;
        let (id, frame) = (sub.conn, span.frames);
        self.send_text(id, |out| outbound::redelivered(out, ws::payload_of(&frame)));
        self.counters.redelivered += 1;
        self.set_redelivery(key, again.then(|| self.now.mono + self.config.timeouts.redelivery));
        Some(Progress::Ready)
    }

    /// Gives up a redelivery if `page`, read for it, shows that the message is gone.
    pub(super) fn note_page_for_redelivery(&mut self, key: SubKey, page: &Page) {
        if let Some(window) = &mut self.subs[key as usize].window
            && let Some((oldest, before)) = window.owed()
            && page.asked == before
        {
            window.owed = page.run.messages().next().is_some_and(|(first, _)| first == oldest);
        }
    }
}
