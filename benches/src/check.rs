//! Judges what clients saw. It knows nothing of sockets or of any protocol.

use std::collections::HashMap;

/// A broken promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Violation {
    #[error("lost or reordered: {got} came where {due} was due")]
    Skipped { due: u64, got: u64 },
    #[error("doubled: {0} came a second time")]
    Doubled(u64),
    #[error("lost: {missing} of {total} never came, from {first} on")]
    Missing { first: u64, missing: u64, total: u64 },
    #[error("made up: {got} came, but only {sent} were sent")]
    Unsent { got: u64, sent: u64 },
    #[error("altered: the data is not what was published")]
    Altered,
    #[error("lost: offset {0} was acknowledged to two publishes")]
    OffsetReused(u64),
    #[error("doubled or skipped: offset {offset} is outside a log of {sent} publishes")]
    OffsetOutside { offset: u64, sent: u64 },
    #[error("lost: offset {0} was acknowledged to no publish")]
    Hole(u64),
    #[error("reordered: offset {0} was published before an earlier offset of the same session")]
    Reordered(u64),
    #[error("reordered: the id at offset {0} is not above the one before")]
    IdFell(u64),
    #[error("lost or doubled: the log ends at offset {head}, but {acknowledged} were acknowledged")]
    Head { head: u64, acknowledged: u64 },
    #[error("replaced: offset {offset} holds {found:?}, but {acknowledged:?} was acknowledged")]
    Replaced { offset: u64, found: Entry, acknowledged: Entry },
}

/// Numbers that must come as 1, 2, 3, each once.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sequence {
    last: u64,
}

impl Sequence {
    /// How many have come.
    pub(crate) fn seen(self) -> u64 {
        self.last
    }

    /// Takes the next number, when `sent` of them are under way or have come.
    pub(crate) fn next(&mut self, got: u64, sent: u64) -> Result<(), Violation> {
        let due = self.last + 1;
        if got == 0 || got > sent {
            Err(Violation::Unsent { got, sent })
        } else if got < due {
            Err(Violation::Doubled(got))
        } else if got > due {
            Err(Violation::Skipped { due, got })
        } else {
            self.last = got;
            Ok(())
        }
    }

    /// Checks that all `total` have come.
    pub(crate) fn complete(self, total: u64) -> Result<(), Violation> {
        match total - self.last {
            0 => Ok(()),
            missing => Err(Violation::Missing { first: self.last + 1, missing, total }),
        }
    }
}

/// Which message lies at an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// The stamp on its data. A session's stamps rise.
    pub(crate) stamp: u64,
    /// The id that the server gave it.
    pub(crate) id: u64,
}

/// One new channel as its acknowledgements describe it, to compare with what a reader is given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    /// A place for each publish sent, by offset.
    entries: Vec<Entry>,
    read: Sequence,
}

impl Ledger {
    /// Marks a place that is not yet taken. An `Option` would make the ledger half as large again.
    const VACANT: Entry = Entry { stamp: u64::MAX, id: 0 };

    /// How many publishes were sent.
    pub(crate) fn sent(&self) -> u64 {
        self.entries.len() as u64
    }

    /// Notes a publish.
    pub(crate) fn send(&mut self) {
        self.entries.push(Self::VACANT);
    }

    /// Notes an answer. Each must name an offset of its own, and leave no room for a hole.
    pub(crate) fn acknowledge(&mut self, offset: u64, entry: Entry) -> Result<(), Violation> {
        let sent = self.sent();
        let place = self.entries.get_mut(offset.wrapping_sub(1) as usize);
        let place = place.ok_or(Violation::OffsetOutside { offset, sent })?;
        if *place != Self::VACANT {
            return Err(Violation::OffsetReused(offset));
        }
        *place = entry;
        Ok(())
    }

    /// Checks, once all answers are in, that there is no hole, that ids rise, and that each
    /// session's publishes kept their order. `session_of` tells who published a stamp.
    pub(crate) fn audit(&self, session_of: impl Fn(u64) -> usize) -> Result<(), Violation> {
        let mut last_stamps = HashMap::new();
        let mut last_id = None;
        for (offset, &entry) in (1..).zip(&self.entries) {
            if entry == Self::VACANT {
                return Err(Violation::Hole(offset));
            }
            if last_stamps.insert(session_of(entry.stamp), entry.stamp) >= Some(entry.stamp) {
                return Err(Violation::Reordered(offset));
            }
            if last_id.replace(entry.id) >= Some(entry.id) {
                return Err(Violation::IdFell(offset));
            }
        }
        Ok(())
    }

    /// Checks where the server says that the log ends.
    pub(crate) fn check_head(&self, head: u64) -> Result<(), Violation> {
        let acknowledged = self.sent();
        if head == acknowledged { Ok(()) } else { Err(Violation::Head { head, acknowledged }) }
    }

    /// Checks the next message that a reader from the start was given.
    pub(crate) fn read(&mut self, offset: u64, found: Entry) -> Result<(), Violation> {
        self.read.next(offset, self.sent())?;
        match self.entries[offset as usize - 1] {
            acknowledged if acknowledged == found => Ok(()),
            acknowledged => Err(Violation::Replaced { offset, found, acknowledged }),
        }
    }

    /// Checks that the reader was given everything.
    pub(crate) fn all_read(&self) -> Result<(), Violation> {
        self.read.complete(self.sent())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receive(numbers: &[u64]) -> Result<(), Violation> {
        let mut sequence = Sequence::default();
        numbers.iter().try_for_each(|&number| sequence.next(number, 3))?;
        sequence.complete(3)
    }

    /// Three publishes, stamped 0, 1 and 2, answered with these offsets. Ids follow offsets.
    fn answered(offsets: &[u64]) -> Result<Ledger, Violation> {
        let mut ledger = Ledger::default();
        (0..3).for_each(|_| ledger.send());
        for (stamp, &offset) in (0..).zip(offsets) {
            ledger.acknowledge(offset, Entry { stamp, id: offset * 10 })?;
        }
        Ok(ledger)
    }

    /// Reads offsets and stamps from a log whose answers were in order.
    fn read_back(messages: &[(u64, u64)]) -> Result<(), Violation> {
        let mut ledger = answered(&[1, 2, 3])?;
        for &(offset, stamp) in messages {
            ledger.read(offset, Entry { stamp, id: offset * 10 })?;
        }
        ledger.all_read()
    }

    #[test]
    fn a_faultless_run_passes() {
        assert_eq!(receive(&[1, 2, 3]), Ok(()));
        assert_eq!(answered(&[1, 2, 3]).unwrap().audit(|_| 0), Ok(()));
        assert_eq!(answered(&[1, 2, 3]).unwrap().check_head(3), Ok(()));
        assert_eq!(read_back(&[(1, 0), (2, 1), (3, 2)]), Ok(()));
    }

    #[test]
    fn a_loss_is_caught() {
        let last = Err(Violation::Missing { first: 3, missing: 1, total: 3 });
        assert_eq!(receive(&[1, 3]), Err(Violation::Skipped { due: 2, got: 3 }));
        assert_eq!(receive(&[1, 2]), last);
        assert_eq!(answered(&[1, 2, 2]).unwrap_err(), Violation::OffsetReused(2));
        assert_eq!(answered(&[1, 3]).unwrap().audit(|_| 0), Err(Violation::Hole(2)));
        assert_eq!(read_back(&[(1, 0), (3, 2)]), Err(Violation::Skipped { due: 2, got: 3 }));
        assert_eq!(read_back(&[(1, 0), (2, 1)]), last);
    }

    #[test]
    fn a_double_is_caught() {
        assert_eq!(receive(&[1, 2, 2, 3]), Err(Violation::Doubled(2)));
        assert_eq!(receive(&[1, 2, 3, 4]), Err(Violation::Unsent { got: 4, sent: 3 }));
        let outside = Violation::OffsetOutside { offset: 4, sent: 3 };
        assert_eq!(answered(&[1, 2, 4]).unwrap_err(), outside);
        let longer = Violation::Head { head: 4, acknowledged: 3 };
        assert_eq!(answered(&[1, 2, 3]).unwrap().check_head(4), Err(longer));
        assert_eq!(read_back(&[(1, 0), (1, 0)]), Err(Violation::Doubled(1)));
        assert!(matches!(read_back(&[(1, 0), (2, 0)]), Err(Violation::Replaced { offset: 2, .. })));
    }

    #[test]
    fn a_reorder_is_caught() {
        assert_eq!(receive(&[2, 1, 3]), Err(Violation::Skipped { due: 1, got: 2 }));
        assert_eq!(answered(&[1, 3, 2]).unwrap().audit(|_| 0), Err(Violation::Reordered(3)));
        assert!(matches!(read_back(&[(1, 1), (2, 0)]), Err(Violation::Replaced { offset: 1, .. })));
    }

    #[test]
    fn different_sessions_may_overtake_each_other() {
        assert_eq!(answered(&[2, 1, 3]).unwrap().audit(|stamp| stamp as usize % 2), Ok(()));
    }

    #[test]
    fn offsets_start_at_one_and_ids_rise() {
        assert_eq!(answered(&[0]).unwrap_err(), Violation::OffsetOutside { offset: 0, sent: 3 });
        let mut ledger = answered(&[1, 2]).unwrap();
        ledger.acknowledge(3, Entry { stamp: 2, id: 20 }).unwrap();
        assert_eq!(ledger.audit(|_| 0), Err(Violation::IdFell(3)));
    }
}
