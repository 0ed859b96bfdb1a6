//! Spent tokens and revoked users.

use moorline_core::name::Name;
use moorline_core::store::engine::Transaction;
use moorline_core::store::engine::tokens::{Kind, Memo, Tokens};

use crate::redis_store::draft::{Draft, Step};
use crate::redis_store::layout::{Field, Key, Revocation};
use crate::redis_store::snapshot::Span;

/// Where the newest `iat` of a kind that has been forgotten is kept.
pub(in crate::redis_store) fn forgotten(kind: Kind) -> Field {
    match kind {
        Kind::Spent => Key::Meta.at(b"forgotten-tokens"),
        Kind::Revocation => Key::Meta.at(b"forgotten-revocations"),
    }
}

impl Tokens for Draft<'_> {
    fn spend(&mut self, id: [u8; 16], memo: Memo) -> Step<bool> {
        let field = Key::Spent.at(id);
        let is_new = self.get::<Memo>(&field)?.is_none();
        if is_new {
            self.put(field, Some(&memo))?;
        }
        Ok(is_new)
    }

    fn revoked_through(&mut self, user: &str) -> Step<Option<i64>> {
        Ok(self.get::<Revocation>(&Key::Revocations.at(user))?.map(|it| it.memo.issued))
    }

    /// The last serial number is a premise, so that they are in the order of their commits.
    fn put_revocation(&mut self, user: &Name, memo: Memo) -> Step {
        let field = Key::Meta.at(b"serial");
        let previous = self.get(&field)?.unwrap_or(0);
        let serial = self.serial(previous).get();
        self.put(field, Some(&serial))?;
        self.put(Key::Revocations.at(user), Some(&Revocation { memo, serial })).map(drop)
    }

    fn revocations(&mut self, after: u64, most: usize) -> Step<Vec<(u64, Name)>> {
        let all = Span::within(Key::RevocationsInOrder, []);
        self.list(all.starting(after.saturating_add(1)).most(most))
    }

    fn forgotten(&mut self, kind: Kind) -> Step<Option<i64>> {
        self.get(&forgotten(kind))
    }
}
