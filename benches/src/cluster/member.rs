//! What one client has sent and seen, and how far it is on its way in.

use crate::check::{Sequence, Violation};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Member {
    pub(super) stage: Stage,
    /// Dials in a row that have failed.
    pub(super) failures: u32,
    pub(super) has_session: bool,
    /// Whether it has ever caught up.
    pub(super) has_joined: bool,
    /// Whether it counts towards the next news that all are back.
    pub(super) is_back: bool,
    /// Its publishes: those that have fallen due, and the highest that any connection has sent.
    pub(super) made: u64,
    pub(super) sent: u64,
    pub(super) answered: Sequence,
    pub(super) lanes: [Lane; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Away,
    /// It has yet to subscribe, and to send what has no answer.
    Welcomed,
    CatchingUp,
    Present,
}

/// One of its two subscriptions.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lane {
    /// Where the channel ended when this connection subscribed.
    pub(super) head: Option<u64>,
    read: Sequence,
    last_id: u64,
}

impl Member {
    pub(super) fn may_send(&self) -> bool {
        matches!(self.stage, Stage::CatchingUp | Stage::Present)
    }

    pub(super) fn has_caught_up(&self) -> bool {
        self.lanes.iter().all(|lane| lane.head.is_some_and(|head| head <= lane.read.seen()))
    }

    /// An answer to a repeat has no offset.
    pub(super) fn answer(&mut self, seq: u64, offset: u64) -> Result<(), Violation> {
        self.answered.next(seq, self.sent)?;
        match offset {
            0 => Ok(()),
            _ if offset == seq => Ok(()),
            _ => Err(Violation::Head { head: offset, acknowledged: seq }),
        }
    }

    /// Checks that it has every answer, and exactly so many messages in each lane.
    pub(super) fn audit(&self, totals: [u64; 2]) -> Result<(), Violation> {
        self.answered.complete(self.made)?;
        self.lanes.iter().zip(totals).try_for_each(|(lane, sent)| match lane.read.seen() {
            got if got > sent => Err(Violation::Unsent { got, sent }),
            _ => lane.read.complete(sent),
        })
    }
}

impl Lane {
    /// How many were sent is known only at the end.
    pub(super) fn read(&mut self, offset: u64, id: u64) -> Result<(), Violation> {
        self.read.next(offset, u64::MAX)?;
        if std::mem::replace(&mut self.last_id, id) < id {
            Ok(())
        } else {
            Err(Violation::IdFell(offset))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_lost_doubled_or_stored_twice_is_caught() {
        let mut member = Member { made: 2, sent: 2, ..Member::default() };
        assert_eq!(member.answer(1, 0), Ok(()));
        assert!(matches!(member.audit([0, 0]), Err(Violation::Missing { first: 2, .. })));
        assert_eq!(member.answer(2, 3), Err(Violation::Head { head: 3, acknowledged: 2 }));
        assert_eq!(member.lanes[1].read(1, 10), Ok(()));
        assert_eq!(member.audit([0, 1]), Ok(()));
        assert_eq!(member.audit([0, 0]), Err(Violation::Unsent { got: 1, sent: 0 }));
        assert!(matches!(member.audit([1, 1]), Err(Violation::Missing { first: 1, .. })));
        assert_eq!(member.lanes[1].read(1, 10), Err(Violation::Doubled(1)));
        assert_eq!(member.lanes[1].read(2, 10), Err(Violation::IdFell(2)));
    }
}
