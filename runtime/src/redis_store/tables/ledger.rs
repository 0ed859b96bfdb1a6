//! What publishes and signals are checked against. A publish guesses all of it, and reads nothing.

use moorline_core::id::SessionId;
use moorline_core::name::Name;
use moorline_core::quota::Spending;
use moorline_core::rate::Allowance;
use moorline_core::store::Ousted;
use moorline_core::store::engine::append::{Ledger, Left, Progress, Publisher};

use crate::redis_store::draft::{Draft, Step};
use crate::redis_store::layout::{Held, Key, Marked};

impl Ledger for Draft<'_> {
    fn take_publisher(&mut self, session: SessionId) -> Step<Result<Publisher, Ousted>> {
        Ok(self.held(session)?.map(|Held { user, generation, window, is_unconfirmed, .. }| {
            Publisher { user, generation, window, is_unconfirmed }
        }))
    }

    fn put_publisher(&mut self, session: SessionId, it: Publisher, how: Progress) -> Step {
        match how {
            Progress::None => Ok(()),
            _ => self.update(Key::Holds.at(session), |held: &mut Held| held.window = it.window),
        }
    }

    fn mark(&mut self, id: [u8; 16]) -> Step<Option<Left>> {
        if let Some(&left) = self.effects.appends.marks.get(&id) {
            return Ok(Some(left));
        }
        let marked = self.guess::<Marked>(&Key::Marks.at(id), None)?;
        Ok(marked.map(|Marked { fingerprint, expires, relative, anchor }| Left {
            fingerprint,
            position: anchor.resolve(relative),
            expires,
        }))
    }

    fn put_mark(&mut self, id: [u8; 16], left: Left) {
        self.leave_mark(id, left);
    }

    /// The commit adds a charge to what is there, so one user's nodes do not get in each other's way.
    fn spending(&mut self, user: &Name) -> Step<Spending> {
        let spending = match self.node.near_quota.contains(user) {
            true => self.get(&Key::Spending.at(user))?,
            false => self.effects.charges.get(user).copied(),
        };
        Ok(spending.unwrap_or_default())
    }

    fn put_spending(&mut self, user: &Name, spending: Spending) -> Step {
        match self.node.near_quota.contains(user) {
            true => self.put(Key::Spending.at(user), Some(&spending))?,
            false => self.effects.charges.insert(user.clone(), spending),
        };
        Ok(())
    }

    fn allowance(&mut self, user: &Name) -> Step<Allowance> {
        Ok(self.get(&Key::Allowances.at(user))?.unwrap_or_default())
    }

    fn put_allowance(&mut self, user: &Name, allowance: Allowance) -> Step {
        self.put(Key::Allowances.at(user), Some(&allowance)).map(drop)
    }

    fn is_over_budget(&mut self) -> Step<bool> {
        Ok(self.node.space.budget == Some(0))
    }

    fn take_room(&mut self, body: usize) -> bool {
        let appends = &mut self.effects.appends;
        let promised = appends.promised.max(appends.bytes) + body as u64;
        let fits = self.node.space.room.is_none_or(|room| promised < room);
        if fits {
            appends.promised = promised;
        }
        fits
    }
}
