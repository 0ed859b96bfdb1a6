//! Cursors.

use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::Cursor;
use moorline_core::store::engine::cursors::Cursors;
use moorline_core::store::receipt::Inquiry;

use crate::redis_store::draft::{Draft, Step};
use crate::redis_store::layout::{Field, Key, Place};
use crate::redis_store::snapshot::Span;

/// The cursors that an inquiry reads first. Each page has four times as many as the one before,
/// since each costs a round, after which the draft is made again from its start.
const FIRST_PAGE: usize = 128;

fn field(channel: &str, cursor: &Cursor) -> Field {
    Key::Cursors.at((channel, cursor.user.as_deref().unwrap_or_default(), &cursor.name))
}

impl Draft<'_> {
    /// The cursors that `count` among these members of [`Key::CursorsByChannel`].
    fn cursors_among(
        &mut self,
        members: Vec<(Name, Name, Name)>,
        counts: impl Fn(&Cursor) -> bool,
    ) -> Step<Vec<(Cursor, Position)>> {
        let mut found = Vec::new();
        for (channel, user, name) in members {
            let cursor = Cursor { user: Some(user).filter(|user| !user.is_empty()), name };
            if counts(&cursor) {
                found.extend(self.cursor(&channel, &cursor)?.map(|at| (cursor, at)));
            }
        }
        Ok(found)
    }

    fn count_cursor(&mut self, cursor: &Cursor, by: i64) -> Step {
        cursor.user.iter().try_for_each(|user| self.add_holdings(user, 0, by))
    }
}

impl Cursors for Draft<'_> {
    fn cursor(&mut self, channel: &str, cursor: &Cursor) -> Step<Option<Position>> {
        let field = field(channel, cursor);
        self.read_head_with(channel, &field);
        Ok(self.get::<Place>(&field)?.map(|place| place.0))
    }

    fn put_cursor(&mut self, channel: &str, cursor: &Cursor, to: Position) -> Step {
        self.cursor(channel, cursor)?;
        let is_new = self.put(field(channel, cursor), Some(&Place(to)))?.is_none();
        if is_new || to.offset == 0 {
            self.effects.appends.touched.insert(channel.into());
        }
        if is_new { self.count_cursor(cursor, 1) } else { Ok(()) }
    }

    fn delete_cursor(&mut self, channel: &str, cursor: &Cursor) -> Step {
        let old = self.put::<Place>(field(channel, cursor), None)?;
        old.map_or(Ok(()), |_| self.count_cursor(cursor, -1))
    }

    fn count_cursors(&mut self, user: &str) -> Step<u64> {
        Ok(self.holdings(user)?.cursors)
    }

    fn cursors_in(&mut self, channel: &str) -> Step<Vec<(Cursor, Position)>> {
        let members = self.list(Span::within(Key::CursorsByChannel, channel))?;
        self.cursors_among(members, |_| true)
    }

    fn cursors_of(&mut self, user: &str) -> Step<Vec<(Name, Name, Position)>> {
        let mut found = Vec::new();
        for (user, channel, name) in
            self.list::<(_, Name, _)>(Span::within(Key::CursorsByUser, user))?
        {
            let cursor = Cursor { user: Some(user), name };
            found.extend(self.cursor(&channel, &cursor)?.map(|at| (channel, cursor.name, at)));
        }
        Ok(found)
    }

    fn next_reaching(
        &mut self,
        inquiry: &Inquiry,
        passed: Option<&Cursor>,
    ) -> Step<Option<(Cursor, Position)>> {
        let span = match &inquiry.user {
            Some(user) => Span::within(Key::CursorsByChannel, (&inquiry.channel, user)),
            None => Span::within(Key::CursorsByChannel, &inquiry.channel),
        };
        let counts = |it: &Cursor| {
            it.user.is_some()
                && inquiry.cursor.as_ref().is_none_or(|name| *name == it.name)
                && passed.is_none_or(|passed| (&it.user, &it.name) > (&passed.user, &passed.name))
        };
        let mut page = span.most(FIRST_PAGE);
        loop {
            let (most, members) = (page.most, self.list::<(Name, Name, Name)>(page.clone())?);
            let last = members.get(most - 1).cloned();
            let found = self.cursors_among(members, counts)?;
            match (found.into_iter().find(|(_, at)| at.offset >= inquiry.message.offset), last) {
                (None, Some(last)) => page = page.after(last).most(4 * most),
                (hit, _) => return Ok(hit),
            }
        }
    }
}
