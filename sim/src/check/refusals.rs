//! A refusal needs a cause. A gateway that refused everything would lose and double nothing.

use std::collections::BTreeSet;

use super::{Checker, Publish, require};
use crate::plan::{Channel, Fault, Setup};

#[derive(Debug)]
pub(super) struct Refusals {
    data_size: usize,
    subscriptions: usize,
    /// Whether the budget or the disk has ever been full.
    was_full: bool,
}

impl Refusals {
    pub(super) fn new(setup: &Setup) -> Self {
        let limits = &setup.gateway.limits;
        Self { data_size: limits.data_size, subscriptions: limits.subscriptions, was_full: false }
    }

    pub(super) fn note_fault(&mut self, fault: Fault) {
        self.was_full |= matches!(fault, Fault::Full(_) | Fault::FillDisk(_));
    }

    /// The audit of the logs judges 422, and the quotas 429.
    pub(super) fn has_cause(&self, publish: &Publish, code: u16) -> bool {
        match code {
            // Every token allows publishing to the others.
            403 => publish.channel == Channel::Vault,
            // The quotes count too.
            413 => publish.size + 2 > self.data_size,
            507 => self.was_full,
            _ => true,
        }
    }
}

impl Checker {
    /// A connection that has `asked` for these channels is told that it has too many.
    pub(super) fn subscription_refused(&mut self, asked: &BTreeSet<String>) {
        let (asked, most) = (asked.len(), self.refusals.subscriptions);
        require!(self, Protocol, None, asked > most, "429 after only {asked} subscriptions");
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Answer, Author, Promise};
    use super::*;

    /// What `story` breaks under limits of 100 bytes, one subscription and one cursor.
    fn broken(story: impl FnOnce(&mut Checker)) -> Option<Promise> {
        let mut setup = Setup::default();
        (setup.gateway.limits.data_size, setup.gateway.limits.subscriptions) = (100, 1);
        setup.gateway.quotas.cursors = 1;
        let mut check = Checker::new(None, &setup);
        story(&mut check);
        check.violation.map(|violation| violation.promise)
    }

    fn refuse(check: &mut Checker, channel: Channel, size: usize, code: u16) {
        let publish = Publish { channel, author: Author::User(0), writer: 0, key: None, size };
        let message = check.begin_publish(publish);
        check.answered(message, Answer::NotStored(code));
    }

    #[test]
    fn a_publish_is_refused_only_with_cause() {
        let room = Channel::Room(0);
        for code in [403, 413, 507] {
            assert_eq!(broken(|it| refuse(it, room, 98, code)), Some(Promise::NoGuessing));
        }
        let with_cause = |check: &mut Checker| {
            refuse(check, Channel::Vault, 98, 403);
            refuse(check, room, 99, 413);
            check.note_fault(Fault::FillDisk(1));
            refuse(check, room, 98, 507);
        };
        assert_eq!(broken(with_cause), None);
    }

    #[test]
    fn a_subscription_or_a_cursor_is_refused_only_beyond_its_limit() {
        let subscriptions = |count: u32| {
            broken(|it| it.subscription_refused(&(0..count).map(|n| n.to_string()).collect()))
        };
        let cursors = |count: u32| {
            broken(|check| {
                (0..count).for_each(|n| check.cursor_asked(Channel::Room(n)));
                check.cursor_refused();
            })
        };
        assert_eq!([1, 2].map(subscriptions), [Some(Promise::Protocol), None]);
        assert_eq!([1, 2].map(cursors), [Some(Promise::Quotas), None]);
    }
}
