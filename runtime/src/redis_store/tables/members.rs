//! Memberships and the edition.

use moorline_core::name::Name;
use moorline_core::store::engine::members::Members;
use moorline_core::store::members::{Edition, Membership};

use crate::redis_store::draft::{Draft, Halt, Step};
use crate::redis_store::layout::Key;
use crate::redis_store::snapshot::{Span, edition};

impl Members for Draft<'_> {
    fn membership(&mut self, channel: &str, user: &str) -> Step<Option<Membership>> {
        self.recall(&Key::Members.at((channel, user)))
    }

    fn put_membership(&mut self, channel: &str, user: &str, to: Option<Membership>) -> Step {
        self.put(Key::Members.at((channel, user)), to.as_ref()).map(drop)
    }

    fn members(
        &mut self,
        channel: &str,
        after: &str,
        most: usize,
    ) -> Step<Vec<(Name, Membership)>> {
        let span = Span::within(Key::MembersInOrder, channel).after((channel, after)).most(most);
        let mut found = Vec::new();
        for (_, user) in self.list::<(Name, Name)>(span)? {
            let field = Key::Members.at((channel, &user));
            match self.get(&field)? {
                Some(membership) => found.push((user, membership)),
                // A page that is short would be taken for the last.
                None if !self.is_astray => return Err(Halt::Overtaken),
                None => {}
            }
        }
        Ok(found)
    }

    fn edition(&mut self) -> Step<Edition> {
        Ok(Edition(self.peek(&edition())?.unwrap_or(0)))
    }

    fn put_edition(&mut self, new: Edition) -> Step {
        self.put(edition(), Some(&new.0)).map(drop)
    }
}
