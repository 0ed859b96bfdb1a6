//! A subscription's copy of its room.
//!
//! Frames change the copy, and the reader is given the difference from what it took last. So a
//! slow reader has no queue of changes, and a reconnect that changed nothing shows nothing.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Cause;
use super::frame::Frame;
use crate::presence::{Headcount, Member, Version};

/// Who is in a room now, and what has changed since the reader was last told.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Presence {
    /// How many users and sessions there are.
    #[serde(flatten)]
    pub count: Headcount,
    /// The members, by user and then by session. `None` while the room is too large to list.
    pub members: Option<Vec<Member>>,
    /// The members that are new since the last list. The first time, that is all of them.
    pub joined: Vec<Member>,
    /// Those of the last list that have gone.
    pub left: Vec<Member>,
}

#[derive(Debug, Default)]
pub(super) struct Room {
    version: Version,
    count: Headcount,
    /// There are none before the first frame, or in a crowded room.
    members: Option<BTreeSet<Member>>,
    /// The last list that the reader took.
    listed: Vec<Member>,
    /// The last count that it took, and whether a list came with it.
    told: Option<(Headcount, bool)>,
}

impl Room {
    /// Names the members that it holds, so that the gateway need not send them again.
    pub(super) fn version(&self) -> Version {
        self.version
    }

    pub(super) fn handle(&mut self, frame: &mut Frame<'_>) -> Result<(), Cause> {
        if frame.crowded || frame.members.is_some() {
            self.members = frame.members.take().map(BTreeSet::from_iter);
        } else if let Some(members) = &mut self.members {
            frame.left.iter().for_each(|member| _ = members.remove(member));
            members.extend(frame.joined.drain(..));
        }
        let held = self.members.as_ref().map(|members| members.len() as u64);
        if !frame.crowded && held != Some(frame.sessions) {
            // With no version, the next subscription gets the whole list.
            self.version = None;
            return Err(Cause::protocol("`presence` does not add up to its `sessions`"));
        }
        self.version = frame.version.filter(|_| held.is_some());
        self.count = Headcount { users: frame.users, sessions: frame.sessions };
        Ok(())
    }

    /// What the reader has not been told, if there is anything.
    pub(super) fn take_news(&mut self) -> Option<Presence> {
        let told = (self.count, self.members.is_some());
        let is_same = self.told.replace(told) == Some(told);
        let mut news = Presence { count: self.count, ..Presence::default() };
        if let Some(members) = &self.members {
            let is_new = |member: &&Member| self.listed.binary_search(member).is_err();
            news.joined = members.iter().filter(is_new).cloned().collect();
            news.left = self.listed.iter().filter(|it| !members.contains(it)).cloned().collect();
            self.listed = members.iter().cloned().collect();
            news.members = Some(self.listed.clone());
        }
        (!is_same || !news.joined.is_empty()).then_some(news)
    }
}
