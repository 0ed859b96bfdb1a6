//! Fair turns at being read. They are by user, so that more connections buy no greater share.

use std::mem;

use super::conn::{ConnId, Phase};
use super::intake::READ_SIZE;
use super::{Action, Gateway};
use crate::hash::{self, Map};
use crate::name::Name;

/// What a read counts for besides its bytes, since the system call costs more than they do.
const READ_COST: usize = 512;

#[derive(Debug)]
pub(super) struct Turns {
    /// What has been read from each user in this turn.
    read: Map<Name, usize>,
    /// The users whose turn is over, each with the connection that ended it.
    over: Vec<(Name, ConnId)>,
}

impl Turns {
    pub(super) fn new(seed: u64) -> Self {
        Self { read: hash::map(seed), over: Vec::new() }
    }

    pub(super) fn is_anyone_waiting(&self) -> bool {
        !self.over.is_empty()
    }
}

impl Gateway {
    pub(super) fn has_had_turn(&self, phase: &Phase) -> bool {
        let Phase::Open(session) = phase else { return false };
        self.turns.is_anyone_waiting()
            && self.turns.read.get(&session.user).is_some_and(|&read| read >= READ_SIZE)
    }

    pub(super) fn charge_turn(&mut self, id: ConnId, bytes: usize) {
        let Some(session) = self.conns.session(id) else { return };
        let read = self.turns.read.entry(session.user.clone()).or_default();
        if mem::replace(read, *read + bytes + READ_COST) < READ_SIZE && *read >= READ_SIZE {
            self.turns.over.push((session.user.clone(), id));
        }
    }

    /// A user's connections are read again, beginning with the one after that which was read last.
    pub(super) fn begin_reading_turn(&mut self) {
        self.turns.read.clear();
        for (user, last) in self.turns.over.drain(..) {
            let ids = self.users.get(&user).map_or(&[][..], |ids| ids);
            let next = ids.iter().position(|&(_, id)| id == last).map_or(0, |index| index + 1);
            let in_turn = ids[next..].iter().chain(&ids[..next]);
            let unparked = in_turn.filter(|&&(_, id)| !self.conns[id].is_parked());
            self.actions.extend(unparked.map(|&(_, id)| Action::Read(id)));
        }
    }
}
