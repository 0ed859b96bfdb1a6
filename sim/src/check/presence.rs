//! Judges what subscribers and the backend are told of a room.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Checker, Promise, require};
use crate::plan::Channel;
use crate::tally::Situation;
use crate::{Lookup, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) struct Member {
    pub user: String,
    pub session: String,
}

pub(crate) type Members = BTreeSet<Member>;

/// A `presence` frame, the HTTP API's list, or a `subscribe`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Report {
    version: Option<String>,
    users: usize,
    sessions: usize,
    crowded: bool,
    members: Option<Vec<Member>>,
    joined: Vec<Member>,
    left: Vec<Member>,
    presence: Option<String>,
    paused: bool,
}

/// The members that each version has been seen to name.
pub(super) type Versions = Lookup<String, Members>;

/// What one connection holds of each room. It has no entry for one that is crowded.
#[derive(Debug, Default)]
pub(super) struct Views {
    lists: BTreeMap<Channel, Members>,
    /// The versions that its `subscribe`s have named.
    held: BTreeSet<String>,
}

impl Views {
    /// Takes the room's list away, as each new subscription does.
    pub(super) fn take(&mut self, room: Channel) -> Option<Members> {
        self.lists.remove(&room)
    }
}

impl Checker {
    fn report(&mut self, text: &[u8]) -> Report {
        let fail = |cause| self.fail(Promise::Protocol, None, format!("no presence: {cause}"));
        serde_json::from_slice(text).map_err(fail).unwrap_or_default()
    }

    pub(super) fn subscribe_sent(&mut self, views: &mut Views, text: &[u8]) {
        let Report { presence, paused, .. } = self.report(text);
        views.held.extend(presence);
        self.tally.add(Situation::PausedInRoom, paused.into());
    }

    pub(super) fn on_presence(&mut self, views: &mut Views, room: Channel, text: &[u8]) {
        let (mut report, before) = (self.report(text), views.take(room));
        if report.crowded {
            return self.tally.note(Situation::Crowded);
        }
        let members = match (report.members.take(), &before) {
            (Some(members), _) => {
                self.tally.add(Situation::Relisted, before.is_some().into());
                Some(Members::from_iter(members))
            }
            (None, Some(before)) => changed(before.clone(), &report),
            (None, None) => {
                self.tally.note(Situation::RoomUnchanged);
                let held = report.version.as_ref().filter(|it| views.held.contains(*it));
                let held = held.and_then(|version| self.versions.get(version));
                held.and_then(|held| changed(held.clone(), &report))
            }
        };
        let Some(members) = members else {
            let text = format!("a change of {room} does not follow from {before:?}");
            return self.fail(Promise::Presence, None, text);
        };
        self.judge_list(room, &report, &members);
        for Member { session, .. } in before.unwrap_or_default().difference(&members) {
            let is_steady = self.steady_since(session, Some(room)).is_some();
            require!(self, Presence, None, !is_steady, "{session} left {room} without cause");
            self.tally.note(Situation::Left);
        }
        if let Some(version) = report.version {
            let is_same = *self.versions.entry(version).or_insert(members.clone()) == members;
            require!(self, Presence, None, is_same, "one version of {room} names two lists");
        }
        views.lists.insert(room, members);
    }

    fn judge_list(&mut self, room: Channel, report: &Report, members: &Members) {
        let users = members.iter().map(|member| &member.user).collect::<BTreeSet<_>>().len();
        let adds_up = (report.users, report.sessions) == (users, members.len());
        require!(
            self,
            Presence,
            None,
            adds_up,
            "the counts of {room} are not those of {members:?}"
        );
        for Member { user, session } in members {
            let has_asked = self.has_asked_in(user, session, room);
            require!(self, Presence, None, has_asked, "{session} never subscribed to {room}");
        }
    }

    /// The HTTP API's list, which was `asked` for then.
    pub(crate) fn on_roll(&mut self, room: Channel, asked: Time, text: &[u8]) -> Members {
        let mut report = self.report(text);
        let members = Members::from_iter(report.members.take().unwrap_or_default());
        self.judge_list(room, &report, &members);
        let listed: BTreeSet<_> = members.iter().map(|member| &member.session).collect();
        let amiss = self.stays.sessions().keys().find_map(|session| {
            let (since, what) = match listed.contains(session) {
                true => (self.gone_by(session, Some(room)), "a ghost in"),
                false => (self.steady_since(session, Some(room)), "missing from"),
            };
            since.filter(|&since| since < asked).map(|_| format!("{session} is {what} {room}"))
        });
        amiss.into_iter().for_each(|text| self.fail(Promise::Presence, None, text));
        members
    }
}

/// `members` after a change, unless it has one leave who was not there, or join who was.
fn changed(mut members: Members, change: &Report) -> Option<Members> {
    let fits = change.left.iter().all(|member| members.remove(member))
        && change.joined.iter().all(|member| members.insert(member.clone()));
    fits.then_some(members)
}
