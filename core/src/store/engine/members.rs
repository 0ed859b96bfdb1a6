//! Memberships, and the edition by which shards learn that one has changed.

use super::watchers::Topic;
use super::{Done, Engine, Tables, Transaction};
use crate::name::Name;
use crate::rights::Right;
use crate::store::Notice;
use crate::store::members::{Amendment, Edition, Membership};

/// Keeps memberships and the edition.
pub trait Members: Transaction {
    /// The user's membership of the channel.
    fn membership(&mut self, channel: &str, user: &str) -> Done<Self, Option<Membership>>;

    /// Replaces that.
    fn put_membership(&mut self, channel: &str, user: &str, to: Option<Membership>) -> Done<Self>;

    /// At `most` so many of the channel's members, in order, after this user.
    fn members(
        &mut self,
        channel: &str,
        after: &str,
        most: usize,
    ) -> Done<Self, Vec<(Name, Membership)>>;

    /// The edition. Nothing that the transaction reads is from an earlier one.
    fn edition(&mut self) -> Done<Self, Edition>;

    /// Replaces it.
    fn put_edition(&mut self, edition: Edition) -> Done<Self>;
}

impl<T: Tables> Engine<'_, T> {
    /// The user's membership of the channel, if that allows `right`.
    pub(super) fn admitted(
        &mut self,
        user: &str,
        right: Right,
        channel: &str,
    ) -> Done<T, Option<Membership>> {
        Ok(self.tables.membership(channel, user)?.filter(|membership| membership.allows(right)))
    }

    pub(super) fn set_member(
        &mut self,
        channel: &Name,
        user: &Name,
        to: Option<Membership>,
    ) -> Done<T> {
        if self.tables.membership(channel, user)? == to {
            return Ok(());
        }
        self.tables.put_membership(channel, user, to)?;
        self.amend(channel, Some(user))?;
        self.review_lingering_seats(channel, user)
    }

    /// The channel's offsets are about to start again, so those up to its `head` must hide nothing.
    pub fn forget_offsets(&mut self, channel: &str, head: u64) -> Done<T> {
        for (user, old) in self.tables.members(channel, "", usize::MAX)? {
            if old.from > 1 {
                let new = Membership { from: old.from.saturating_sub(head).max(1), ..old };
                self.tables.put_membership(channel, &user, Some(new))?;
            }
        }
        Ok(())
    }

    /// Begins a new edition. Its number is a snowflake, so that a rollback brings no old one back.
    pub(super) fn amend(&mut self, channel: &Name, user: Option<&Name>) -> Done<T> {
        let from = self.tables.edition()?;
        let to = Edition(self.tables.serial(from.0).get());
        self.tables.put_edition(to)?;
        let amendment = Amendment { from, to, channel: channel.clone(), user: user.cloned() };
        self.tables.tell(Topic::All, || Notice::Amended(Box::new(amendment)));
        Ok(())
    }
}
