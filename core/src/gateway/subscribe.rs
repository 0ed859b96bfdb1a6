//! Starting and ending subscriptions.

use super::access::Pass;
use super::channels::ChannelKey;
use super::conn::ConnId;
use super::cursor::Window;
use super::input::Served;
use super::link::SessionStep;
use super::{Gateway, sorted};
use crate::position::Position;
use crate::store::{Cursor, Page, Read, Request, Start};
use crate::wire::inbound::Subscribe;
use crate::wire::outbound::Outbound;

pub(super) type SubKey = u32;

/// A subscription: a position, not a queue.
#[derive(Debug)]
pub(super) struct Sub {
    pub conn: ConnId,
    pub channel: ChannelKey,
    /// Its place among the channel's readers.
    pub place: u32,
    /// The last message sent.
    pub position: Position,
    pub progress: Progress,
    pub pass: Pass,
    /// It keeps its seat and is told of its room, but is sent no message.
    pub is_paused: bool,
    pub window: Option<Box<Window>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// The store is finding where it starts.
    Locating,
    /// It is at the head, or waits for an ack.
    Resting,
    /// It is in its connection's list of those with something to send.
    Ready,
    /// It waits for a read of the store.
    Fetching,
    /// Its next message is large, and waits for room in the shard's budget.
    Deferred,
}

impl Gateway {
    pub(super) fn on_subscribe(&mut self, id: ConnId, name: &str, asked: Subscribe<'_>) -> Served {
        let member = self.reads_as(id, name);
        let replaced = self.sub_of(id, name);
        let (session, most) = (self.conns.open(id), self.config.limits.subscriptions);
        if replaced.is_none() && session.subs.len() >= most {
            return Err((429, format!("a connection may have {most} subscriptions")));
        }
        let (hold, user) = (session.hold, Some(session.user.clone()));
        let cursor = asked.cursor.map(|name| Cursor { user, name: name.into() });
        let start = match (asked.after, &cursor) {
            (Some(position), _) => Start::After(position),
            (None, Some(cursor)) => Start::Cursor(cursor.clone()),
            (None, None) => Start::Last(asked.last.unwrap_or(0)),
        };
        let window = cursor.clone().map(|cursor| Box::new(Window::new(cursor, asked.redeliver)));
        let (channel, sub) = self.add_sub(id, name, window);
        self.subs[sub as usize].is_paused = asked.paused;
        self.subs[sub as usize].pass = if member.is_some() { Pass::Member } else { Pass::Token };
        self.add_view(sub, asked.presence);
        if let Some(old) = replaced {
            self.remove_sub(old);
        }

        // Our head may be stale, so it can confirm a position but neither refute nor supply one.
        match (self.channels[channel].head, start) {
            (Some(head), Start::After(at))
                if at == head && cursor.is_none() && member.is_none() =>
            {
                self.start_sub(sub, head, head.offset)
            }
            (_, start) => {
                let name = self.channels[channel].name.clone();
                let read = Read { channel: name, start, member, limit: 0, bytes: 0, watch: true };
                let step = SessionStep::Locate(sub, self.channels.begin_sighting(channel));
                let request = match cursor {
                    Some(cursor) => Request::Enrol(hold, cursor, read),
                    None => Request::Read(read),
                };
                self.ask_for(id, request, step);
            }
        }
        Ok(())
    }

    pub(super) fn on_located(&mut self, sub: SubKey, page: &Page) {
        let gap = page.gap();
        self.start_sub(sub, gap.map_or(page.run.before, |_| page.asked), page.head.offset);
        if let Some(gap) = gap {
            self.skip_gap(sub, gap);
        }
        if self.subs[sub as usize].pass != Pass::Token {
            self.subs[sub as usize].pass = Pass::shown_by(page);
        }
        self.wake(sub);
    }

    pub(super) fn on_too_many_cursors(&mut self, sub: SubKey) {
        let most = self.config.quotas.cursors;
        self.end_sub(sub, 429, &format!("a user may have {most} cursors, and this one is new"));
    }

    /// Ends a subscription with an `error` that says why.
    pub(super) fn end_sub(&mut self, sub: SubKey, code: u16, msg: &str) {
        let Sub { conn, channel, .. } = self.subs[sub as usize];
        let name = self.channels[channel].name.clone();
        self.remove_sub(sub);
        self.send_error(conn, Some("subscribe"), Some(&name), code, msg);
    }

    fn start_sub(&mut self, key: SubKey, position: Position, head: u64) {
        let sub = &mut self.subs[key as usize];
        (sub.position, sub.progress) = (position, Progress::Resting);
        let (id, channel) = (sub.conn, &self.channels[sub.channel].name.clone());
        let presence = self.config.channels.is_room(channel);
        self.send(id, &Outbound::Subscribed { channel, position, head, presence });
        if presence {
            self.take_seat(key);
        }
    }

    pub(super) fn on_unsubscribe(&mut self, id: ConnId, channel: &str) {
        match self.sub_of(id, channel) {
            Some(sub) => self.remove_sub(sub),
            None => self.leave_seat(id, channel),
        }
        self.send(id, &Outbound::Unsubscribed { channel });
    }

    pub(super) fn sub_of(&mut self, id: ConnId, name: &str) -> Option<SubKey> {
        self.conns.open(id).sub_on(self.channels.find(name)?)
    }

    pub(super) fn is_locating(&mut self, id: ConnId, name: &str) -> bool {
        self.conns.open(id).requests > 0
            && self
                .sub_of(id, name)
                .is_some_and(|sub| self.subs[sub as usize].progress == Progress::Locating)
    }

    pub(super) fn add_sub(
        &mut self,
        id: ConnId,
        name: &str,
        window: Option<Box<Window>>,
    ) -> (ChannelKey, SubKey) {
        let channel = self.channels.find_or_add(name);
        let readers = &mut self.channels[channel].readers;
        let key = self.subs.insert(Sub {
            conn: id,
            channel,
            place: readers.len() as u32,
            position: Position::START,
            progress: Progress::Locating,
            pass: Pass::Token,
            is_paused: false,
            window,
        }) as SubKey;
        readers.push(key);
        sorted::insert(&mut self.conns.open(id).subs, (channel, key));
        (channel, key)
    }

    /// Ends a subscription of a connection that stays open.
    fn remove_sub(&mut self, key: SubKey) {
        let Sub { conn: id, channel, progress, .. } = self.subs[key as usize];
        sorted::remove(&mut self.conns.open(id).subs, &(channel, key));
        if self.conns.open(id).sub_on(channel).is_none() {
            self.leave_seat(id, &self.channels[channel].name.clone());
        }
        if progress == Progress::Ready {
            self.conns[id].output.ready.retain(|other| *other != key);
        }
        self.forget_sub(key);
    }

    /// Ends a subscription that its connection no longer lists.
    pub(super) fn forget_sub(&mut self, key: SubKey) {
        self.set_redelivery(key, None);
        let Sub { channel, place, .. } = self.subs.remove(key as usize);
        self.forget_view(key, channel);
        let readers = &mut self.channels[channel].readers;
        readers.swap_remove(place as usize);
        if let Some(&moved) = readers.get(place as usize) {
            self.subs[moved as usize].place = place;
        }
        self.drop_if_unused(channel);
    }
}
