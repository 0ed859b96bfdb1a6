//! This shard's copy of one room, and the frames that tell subscribers of it.
//!
//! What the store says changes what is *known*. Now and then that is *shown*: the difference is
//! encoded once, for all subscribers. Each of them holds only the number of the last state that
//! it was sent, and one who is further behind than the few frames kept gets the members afresh.

use std::collections::VecDeque;

use bytes::Bytes;
use serde::Serialize;

use super::intake::SMALL;
use super::ledger::Ledger;
use crate::presence::{Headcount, Member, Version};
use crate::store::presence::{Move, Roster};
use crate::wire::json;
use crate::ws;

/// Frames of changes that are kept for subscribers who are a little behind.
const KEPT: usize = 16;

#[derive(Clone, Debug, PartialEq)]
struct State {
    version: Version,
    count: Headcount,
    /// In order. A crowded room has only its count.
    members: Option<Vec<Member>>,
}

#[derive(Debug, Default)]
pub(super) struct Room {
    known: Option<State>,
    shown: Option<State>,
    /// Counts the states shown.
    serial: u64,
    /// The frames that lead to the state shown, oldest first.
    changes: VecDeque<Bytes>,
    /// The state shown, whole, once someone has needed it.
    whole: Option<Bytes>,
}

/// What a room's frames are made with.
#[derive(Clone, Copy)]
pub(super) struct Press<'a> {
    pub channel: &'a str,
    pub ledger: &'a Ledger,
}

/// The `presence` frame.
#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "presence")]
struct Frame<'a> {
    channel: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Version,
    #[serde(flatten)]
    count: Headcount,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    crowded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<&'a [Member]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    joined: Option<Vec<&'a Member>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left: Option<Vec<&'a Member>>,
}

impl Room {
    /// The version at which the store has nothing to add. There is none if members must be read.
    pub(super) fn up_to(&self, most: usize) -> Option<Version> {
        let known = self.known.as_ref()?;
        (known.members.is_some() || !may_list_again(known.count, most)).then_some(known.version)
    }

    /// Takes a notice. Says whether the room is still in step with the store, as far as it can tell.
    pub(super) fn take_move(&mut self, moved: Move, most: usize) -> bool {
        // The first read is under way, or owed.
        let Some(known) = &mut self.known else { return false };
        if moved.before != known.version {
            if Some(moved.version) <= known.version {
                return true;
            } else if known.members.is_some() {
                return false;
            }
        }
        known.version = Some(moved.version).filter(|_| moved.count.sessions > 0);
        known.count = moved.count;
        known.members.take_if(|_| moved.count.sessions > most as u64);
        if let Some(members) = &mut known.members {
            match members.binary_search(&moved.member) {
                Err(place) if moved.joined => members.insert(place, moved.member),
                Ok(place) if !moved.joined => _ = members.remove(place),
                _ => {}
            }
        }
        self.up_to(most).is_some()
    }

    pub(super) fn version(&self) -> Option<Version> {
        self.known.as_ref().map(|known| known.version)
    }

    /// Takes a read that was asked for at the version `believed`.
    pub(super) fn take_roster(&mut self, roster: Roster, believed: Option<Version>, most: usize) {
        let Roster { version, count, members } = roster;
        // An older state is a rollback, unless a notice overtook the reply.
        if self.version() == believed || self.version() <= Some(version) {
            let was_crowded = self.known.as_ref().is_some_and(|known| known.members.is_none());
            let is_listed = members.len() as u64 == count.sessions
                && (!was_crowded || may_list_again(count, most));
            self.known = Some(State { version, count, members: is_listed.then_some(members) });
        }
    }

    /// Shows what is known.
    pub(super) fn show(&mut self, press: Press<'_>) {
        let Some(known) = &self.known else { return };
        let Some(before) = self.shown.replace(known.clone()) else { return };
        self.whole = None;
        match (&before.members, &known.members) {
            (old, new) if old == new && before.count == known.count => return,
            (Some(old), Some(new)) => {
                if self.changes.len() == KEPT {
                    self.changes.pop_front();
                }
                self.changes.push_back(known.change(press, beyond(new, old), beyond(old, new)));
            }
            _ => self.changes.clear(),
        }
        self.serial += 1;
    }

    /// The number of the state shown, if one is.
    pub(super) fn serial(&self) -> Option<u64> {
        self.shown.as_ref().map(|_| self.serial)
    }

    /// The version that a subscriber at the state `serial` has, if that is the state shown.
    /// Of a crowded room it has no members, and so no version.
    pub(super) fn version_at(&self, serial: u64) -> Version {
        self.shown.as_ref().filter(|it| serial == self.serial && it.members.is_some())?.version
    }

    /// The first frame for a subscriber who says that it has the members as of the version `held`.
    pub(super) fn first_frame(&mut self, press: Press<'_>, held: Version) -> Bytes {
        let shown = self.shown.as_ref().expect("nobody is sent a room that is not shown");
        let Some(members) = &shown.members else {
            let frame = Frame {
                channel: press.channel,
                count: shown.count,
                crowded: true,
                ..Frame::default()
            };
            return self.whole.get_or_insert_with(|| frame.encode(press.ledger)).clone();
        };
        if held.is_some() && held == shown.version {
            return shown.change(press, Vec::new(), Vec::new());
        }
        let frame = Frame { members: Some(members), ..shown.frame(press.channel) };
        self.whole.get_or_insert_with(|| frame.encode(press.ledger)).clone()
    }

    /// The next frame for a subscriber at the state `serial`, and the state that it leads to.
    pub(super) fn frame_after(&mut self, press: Press<'_>, serial: u64) -> Option<(Bytes, u64)> {
        let behind = usize::try_from(self.serial - serial).ok().filter(|&behind| behind > 0)?;
        Some(match self.changes.len().checked_sub(behind) {
            Some(index) => (self.changes[index].clone(), serial + 1),
            None => (self.first_frame(press, None), self.serial),
        })
    }

    /// Lets go of the frames, which a quiet room has no use for.
    pub(super) fn rest(&mut self) {
        (self.changes, self.whole) = (VecDeque::new(), None);
    }
}

impl State {
    fn frame<'a>(&self, channel: &'a str) -> Frame<'a> {
        Frame { channel, version: self.version, count: self.count, ..Frame::default() }
    }

    fn change(&self, press: Press<'_>, joined: Vec<&Member>, left: Vec<&Member>) -> Bytes {
        Frame { joined: Some(joined), left: Some(left), ..self.frame(press.channel) }
            .encode(press.ledger)
    }
}

impl Frame<'_> {
    fn encode(&self, ledger: &Ledger) -> Bytes {
        let mut out = Vec::new();
        ws::write_text(&mut out, None, |out| json::value(out, self));
        // The small frames of many rooms would crowd the budget, and no reader is stuck in them.
        if out.len() > SMALL { ledger.enter(out) } else { out.into() }
    }
}

/// A room that hovers at the limit must not send everyone its members each time that it dips.
fn may_list_again(count: Headcount, most: usize) -> bool {
    count.sessions <= (most - most / 10) as u64
}

/// The members of `all` that are not among the sorted `others`.
fn beyond<'a>(all: &'a [Member], others: &[Member]) -> Vec<&'a Member> {
    all.iter().filter(|member| others.binary_search(member).is_err()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::MessageId;

    #[test]
    fn a_subscriber_holds_a_version_only_of_a_room_that_is_listed() {
        let version = MessageId::new(7);
        for (sessions, held) in [(0, version), (3, None)] {
            let (mut room, count) = (Room::default(), Headcount { users: sessions, sessions });
            room.take_roster(Roster { version, count, members: Vec::new() }, None, 2);
            room.show(Press { channel: "a", ledger: &Ledger::default() });
            assert_eq!(room.version_at(0), held);
        }
    }
}
