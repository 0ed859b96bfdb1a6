//! The backend asks who is in a room, reads `$events` and waits for receipts. At the end, all that
//! it and the clients have been told of who is there must be so.

use std::collections::BTreeMap;

use moorline_core::api::{Call, PresenceQuery, ReadQuery, ReceiptQuery, Response};
use moorline_core::client::Presence;
use moorline_core::events::CHANNEL;
use serde::Deserialize;

use super::World;
use super::backend::Purpose;
use crate::check::{Event, Member, Members, Wait, require};
use crate::plan::Channel;
use crate::{MS, Time};

#[derive(Default)]
pub(super) struct Watching {
    /// Each room's last list.
    rolls: BTreeMap<Channel, Members>,
    /// The events that have been read, and whether that was all of them.
    events: (u64, bool),
}

/// A call, with the time at which it was first made.
#[derive(Clone, Copy)]
pub(super) enum Question {
    Roll(Channel, Time),
    Events(Time),
    Receipt(Wait),
}

/// A room as a client's application has it.
#[derive(Debug, Default)]
pub(super) struct Seen {
    sessions: usize,
    /// Made of nothing but the joins and leaves.
    members: Members,
    is_crowded: bool,
}

#[derive(Deserialize)]
struct Page {
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    data: Event,
}

#[derive(Deserialize)]
struct Receipt {
    user: Option<String>,
}

impl Seen {
    /// Says whether the news is true to itself, and to what came before.
    pub(super) fn take(&mut self, news: &Presence) -> bool {
        let ours = |it: &moorline_core::presence::Member| Member {
            user: it.user.to_string(),
            session: it.session.to_string(),
        };
        (self.sessions, self.is_crowded) = (news.count.sessions as usize, news.members.is_none());
        news.left.iter().all(|member| self.members.remove(&ours(member)))
            && news.joined.iter().all(|member| self.members.insert(ours(member)))
            && news.members.as_ref().is_none_or(|all| all.iter().map(ours).eq(self.members.clone()))
    }
}

impl World {
    pub(super) fn roll(&mut self, room: Channel) {
        if self.setup.rooms && Channel::ROOMS.contains(&room) {
            let query = PresenceQuery { limit: Some(PresenceQuery::MOST), ..Default::default() };
            let call = Call::presence(&self.config, &room.to_string(), query);
            self.begin_call(call, Purpose::Watch(Question::Roll(room, self.now)));
        }
    }

    /// Waits for the receipt of the newest message that anyone has seen.
    pub(super) fn await_receipt(&mut self, channel: Channel, span: u64) {
        let offset = self.check.known_head(channel);
        if offset > 0 {
            let query = ReceiptQuery { wait: Some(span as f64 / 1000.0), ..Default::default() };
            let call = Call::receipt(&self.config, &channel.to_string(), offset, query);
            let wait = Wait { channel, offset, until: self.now + span * MS };
            self.begin_call(call, Purpose::Watch(Question::Receipt(wait)));
        }
    }

    fn read_events(&mut self) {
        let query = ReadQuery { after: Some(self.watching.events.0), ..ReadQuery::default() };
        let call = Call::read(&self.config, CHANNEL, query);
        self.begin_call(call, Purpose::Watch(Question::Events(self.now)));
    }

    /// Takes an answer, unless it has the wrong form.
    pub(super) fn on_watched(&mut self, question: Question, answer: &Response) -> Option<()> {
        match (question, answer.status) {
            (Question::Roll(room, asked), 200) => {
                self.watching.rolls.insert(room, self.check.on_roll(room, asked, &answer.body));
            }
            (Question::Events(asked), 200) => {
                let Page { messages } = serde_json::from_slice(&answer.body).ok()?;
                messages.iter().for_each(|message| self.check.on_event(&message.data));
                let read = self.watching.events.0 + messages.len() as u64;
                self.watching.events = (read, messages.is_empty());
                if messages.is_empty() { self.check.events_end(asked) } else { self.read_events() }
            }
            (Question::Receipt(wait), 200) => {
                let Receipt { user } = serde_json::from_slice(&answer.body).ok()?;
                self.check.wait_ended(wait, user.as_deref());
            }
            (Question::Receipt(wait), 404) => self.check.wait_refused(wait),
            _ => return None,
        }
        Some(())
    }

    /// A client's application is told of its room.
    pub(super) fn on_news(&mut self, client: usize, index: usize, news: &Presence) {
        let follows = self.actors[client].readings[index].room.take(news);
        require!(self.check, Presence, None, follows, "{news:?} does not follow from the last");
    }

    /// Every client is connected. Gives what is not yet as that should make it, and then asks again.
    pub(super) fn who_is_amiss(&mut self) -> Option<String> {
        let has_events = !self.config.events.kinds.is_empty();
        let rooms = if self.setup.rooms { &Channel::ROOMS[..] } else { &[] }.iter().copied();
        let amiss = rooms.clone().find_map(|room| self.room_amiss(room)).or_else(|| {
            let online: Members = self.check.online().map(member).collect();
            let is_right = self.watching.events.1 && online == self.sessions(|_| true);
            (has_events && !is_right).then(|| format!("the events leave {online:?} online"))
        })?;
        rooms.for_each(|room| self.roll(room));
        if has_events {
            self.read_events();
        }
        Some(amiss)
    }

    fn room_amiss(&self, room: Channel) -> Option<String> {
        let seen_by = |client: usize| {
            let mut readings = self.actors[client].readings.iter();
            readings.find(|reading| reading.channel == room).map(|reading| &reading.room)
        };
        let truth = self.sessions(|client| seen_by(client).is_some());
        let is_crowded = truth.len() * 10 > self.config.limits.presence_members * 9;
        let is_right = |seen: &&Seen| {
            seen.sessions == truth.len()
                && if seen.is_crowded { is_crowded } else { seen.members == truth }
        };
        match (0..self.actors.len()).filter_map(seen_by).find(|seen| !is_right(seen)) {
            Some(seen) => Some(format!("a client has {seen:?} in {room}, not {truth:?}")),
            None => {
                let roll = self.watching.rolls.get(&room);
                (roll != Some(&truth))
                    .then(|| format!("the API has {roll:?} in {room}, not {truth:?}"))
            }
        }
    }

    fn sessions(&self, of: impl Fn(usize) -> bool) -> Members {
        let clients = (0..self.actors.len()).filter(|&client| of(client));
        clients.filter_map(|client| self.check.session_of(client)).map(member).collect()
    }
}

fn member((user, session): (&str, &str)) -> Member {
    Member { user: user.into(), session: session.into() }
}
