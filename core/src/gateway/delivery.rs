//! Moves subscriptions forward, when their connection is about to write.

use super::Gateway;
use super::access::Pass;
use super::backlog::Waiter;
use super::conn::ConnId;
use super::subscribe::{Progress, SubKey};
use crate::position::{Gap, GapReason};
use crate::wire::outbound::Outbound;

impl Gateway {
    /// Gives a resting subscription a turn at its connection's next write.
    pub(super) fn wake(&mut self, key: SubKey) {
        let sub = &mut self.subs[key as usize];
        if sub.progress == Progress::Resting {
            sub.progress = Progress::Ready;
            let id = sub.conn;
            self.conns[id].output.ready.push(key);
            self.list_for_writing(id);
        }
    }

    /// Fills the connection's output from its ready subscriptions, a span from each in turn.
    pub(super) fn deliver(&mut self, id: ConnId) {
        loop {
            let portion = self.portion();
            let output = &mut self.conns[id].output;
            let room = output.room(portion);
            if room == 0 || output.ready.is_empty() {
                return;
            }
            let key = output.ready.remove(0);
            let progress = match self.subs[key as usize].pass.is_in_doubt() {
                true => Progress::Resting,
                false => self.redeliver(key).unwrap_or_else(|| self.advance(key, room)),
            };
            self.subs[key as usize].progress = progress;
            if progress == Progress::Ready {
                self.conns[id].output.ready.push(key);
            }
        }
    }

    /// Sends what comes next, and says what the subscription waits for then.
    fn advance(&mut self, key: SubKey, room: usize) -> Progress {
        match self.tell_of_room(key) {
            None => self.send_messages(key, room),
            // Messages get their turn too, or a busy room would keep them from a slow reader.
            Some(Progress::Ready) => match self.send_messages(key, room) {
                Progress::Resting => Progress::Ready,
                progress => progress,
            },
            Some(progress) => progress,
        }
    }

    fn send_messages(&mut self, key: SubKey, room: usize) -> Progress {
        let largest = self.largest_output();
        let sub = &mut self.subs[key as usize];
        let head = self.channels[sub.channel].head;
        let most = self.config.limits.unacknowledged;
        let allowed =
            sub.window.as_ref().map_or(usize::MAX, |window| most.saturating_sub(window.len()));
        if allowed == 0 || sub.is_paused || Some(sub.position) == head {
            return Progress::Resting;
        }
        if sub.pass == Pass::Early {
            self.doubt_pass(key);
            return Progress::Resting;
        }
        let Some(span) = self.cache.after(sub.channel, sub.position, allowed, room) else {
            let position = sub.position;
            return self.fetch(key, position);
        };
        if span.frames.len() > largest {
            return self.defer(key);
        }
        sub.position = span.positions().next_back().expect("a span is never empty");
        self.counters.delivered += span.positions().len() as u64;
        let first_unacknowledged = sub.window.as_mut().is_some_and(|w| w.add(span.positions()));
        let (id, frames, at_head) = (sub.conn, span.frames, Some(sub.position) == head);
        self.write_shared(id, frames);
        if first_unacknowledged {
            self.restart_redelivery(key);
            self.expect_answer(id);
        }
        if at_head { Progress::Resting } else { Progress::Ready }
    }

    /// Has the subscription woken once the shard has room for its next message.
    pub(super) fn defer(&mut self, key: SubKey) -> Progress {
        self.wait_for_room(Waiter::Sub(key));
        Progress::Deferred
    }

    /// Tells the reader of a gap, and moves it past.
    pub(super) fn skip_gap(&mut self, key: SubKey, gap: Gap) {
        let sub = &mut self.subs[key as usize];
        sub.position = gap.position;
        let (id, channel) = (sub.conn, sub.channel);
        if gap.reason == GapReason::Reset {
            // What is cached or unacknowledged may belong to the log that was lost.
            self.cache.forget(channel);
            self.reset_window(key);
            // It may have gone back to before its membership.
            self.doubt_pass(key);
        }
        self.counters.gaps += 1;
        let channel = &self.channels[channel].name.clone();
        self.send(id, &Outbound::Gap { channel, gap });
    }
}
