//! Judges `$events`, and the answers to waits for a receipt.
//!
//! A rollback takes events back together with their causes, so it excuses no fault in their order.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Checker, Place, Promise, require};
use crate::plan::Channel;
use crate::tally::Situation;
use crate::{MS, Time};

/// For a shard's turn to come, after the store has answered it.
const TURN: Time = 100 * MS;

#[derive(Debug, Default)]
pub(super) struct Chronicle {
    /// By user and channel.
    acks: BTreeMap<(String, Channel), Acks>,
    /// Each session's user, and what its events have made of it.
    lives: BTreeMap<String, (String, Life)>,
    /// Where the receipts have left each user's cursors.
    cursors: BTreeMap<(String, Channel), BTreeMap<String, u64>>,
}

#[derive(Debug, Default)]
struct Acks {
    sent: BTreeSet<u64>,
    confirmed: Vec<(Time, u64)>,
}

impl Acks {
    fn confirmed_before(&self, time: Time) -> u64 {
        self.confirmed.iter().filter(|&&(at, _)| at < time).map(|it| it.1).max().unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    Offline,
    Online,
    Ended,
}

/// The `data` of an event.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Event {
    event: String,
    user: String,
    session: String,
    sessions_online: usize,
    reason: String,
    channel: String,
    cursor: String,
    after: u64,
    position: Place,
}

/// A wait for the receipt of the message at `offset`, which was to last `until` then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub channel: Channel,
    pub offset: u64,
    pub until: Time,
}

impl Checker {
    /// An `ack` that this user sent, or an `acked` that confirms one.
    pub(super) fn note_ack(&mut self, user: &str, channel: Channel, offset: u64, is_answer: bool) {
        let acks = self.chronicle.acks.entry((user.into(), channel)).or_default();
        match is_answer {
            true => acks.confirmed.push((self.now, offset)),
            false => _ = acks.sent.insert(offset),
        }
    }

    pub(crate) fn on_event(&mut self, event: &Event) {
        let Event { user, session, .. } = event;
        let life = self.chronicle.lives.get(session).filter(|it| it.0 == *user).map(|it| it.1);
        let next = match (&*event.event, life) {
            ("opened", None) | ("offline", Some(Life::Online)) => Life::Offline,
            ("online", Some(Life::Offline)) => Life::Online,
            ("ended", Some(Life::Offline)) => Life::Ended,
            ("receipt", Some(Life::Offline | Life::Online)) => return self.on_receipt(event),
            _ => return self.fail(Promise::Events, None, format!("{event:?} follows {life:?}")),
        };
        self.chronicle.lives.insert(session.clone(), (user.clone(), next));
        let online = self.online().filter(|(whose, _)| whose == user).count();
        let has_cause = match (&*event.event, &*event.reason) {
            ("online", _) => event.sessions_online == online,
            ("offline", _) => {
                self.tally.note(Situation::WentOffline);
                event.sessions_online == online && self.steady_since(session, None).is_none()
            }
            ("ended", "bye") => self.stays.sessions().get(session).is_some_and(|it| it.said_bye),
            ("ended", "revoked") => self.may_be_revoked(user),
            ("ended", reason) => reason == "displaced" && self.stays.is_cramped,
            _ => true,
        };
        require!(self, Events, None, has_cause, "{event:?} is not so");
    }

    fn on_receipt(&mut self, receipt: &Event) {
        let Some(channel) = Channel::named(&receipt.channel) else {
            return self.fail(Promise::Events, None, format!("{receipt:?} is of no channel"));
        };
        let (whose, to) = ((receipt.user.clone(), channel), receipt.position.offset);
        let was_sent = self.chronicle.acks.get(&whose).is_some_and(|it| it.sent.contains(&to));
        let cursors = self.chronicle.cursors.entry(whose).or_default();
        let from = cursors.insert(receipt.cursor.clone(), to).unwrap_or(0);
        let follows = (receipt.after == from && to > from) || !self.rollbacks.is_empty();
        require!(self, Events, None, was_sent, "nobody sent the ack of {receipt:?}");
        require!(self, Events, None, follows, "{receipt:?} follows one that ended at {from}");
    }

    /// The user and id of each session that the events so far leave online.
    pub(crate) fn online(&self) -> impl Iterator<Item = (&str, &str)> {
        let online = self.chronicle.lives.iter().filter(|(_, (_, life))| *life == Life::Online);
        online.map(|(session, (user, _))| (&**user, &**session))
    }

    /// A read that was `asked` for then has found no more events.
    pub(crate) fn events_end(&mut self, asked: Time) {
        if !self.rollbacks.is_empty() {
            return;
        }
        let Chronicle { acks, lives, cursors } = &self.chronicle;
        let is_due = |time: Option<Time>| time.is_some_and(|time| time < asked);
        let of_sessions = self.stays.sessions().iter().filter_map(|(session, visitor)| {
            let lacks = match lives.get(session).map(|it| it.1) {
                None if visitor.welcomed < asked => "opened",
                Some(Life::Online | Life::Offline) if is_due(visitor.ended) => "ended",
                Some(Life::Online) if is_due(self.gone_by(session, None)) => "offline",
                _ => return None,
            };
            Some(format!("{session} has no `{lacks}`"))
        });
        let of_acks = acks.iter().filter_map(|(whose, acks)| {
            let told = cursors.get(whose).and_then(|all| all.values().copied().max());
            let offset = acks.confirmed_before(asked);
            (told.unwrap_or(0) < offset).then(|| format!("{whose:?} has no receipt for {offset}"))
        });
        if let Some(text) = of_sessions.chain(of_acks).next() {
            self.fail(Promise::Events, None, text);
        }
    }

    /// The wait has ended, with the user who acknowledged the message if anyone did.
    pub(crate) fn wait_ended(&mut self, wait: Wait, by: Option<&str>) {
        let Wait { channel, offset, until } = wait;
        let mut all = self.chronicle.acks.iter().filter(|((_, other), _)| *other == channel);
        let (is_true, situation) = match by {
            Some(by) => (
                all.any(|((user, _), acks)| user == by && acks.sent.last() >= Some(&offset)),
                Situation::Receipt,
            ),
            None => (
                all.all(|(_, acks)| acks.confirmed_before(self.now.saturating_sub(TURN)) < offset)
                    || !self.rollbacks.is_empty(),
                Situation::NoReceipt,
            ),
        };
        let is_in_time = by.is_some() || self.now + MS >= until || self.stays.has_stopped;
        require!(
            self,
            Events,
            None,
            is_true,
            "the receipt of {offset} in {channel} is not {by:?}'s"
        );
        require!(self, Events, None, is_in_time, "the wait for {offset} in {channel} ended early");
        self.tally.note(situation);
    }

    /// The store has no such message, though one was seen there.
    pub(crate) fn wait_refused(&mut self, wait: Wait) {
        let is_excused = !self.rollbacks.is_empty();
        require!(self, NoLoss, None, is_excused, "the message of {wait:?} is gone");
    }
}
