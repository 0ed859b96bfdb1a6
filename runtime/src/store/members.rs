//! Memberships, and the edition by which shards learn that one has changed.

use moorline_core::name::Name;
use moorline_core::rights::Right;
use moorline_core::store::members::{Amendment, Edition, Membership};
use moorline_core::store::{Notice, Reply};

use super::{Result, Store, db};

impl Store {
    /// The user's membership of the channel, if that allows `right`.
    pub(super) fn admitted(
        &self,
        user: &str,
        right: Right,
        channel: &str,
    ) -> Result<Option<Membership>> {
        Ok(self.membership(channel, user)?.filter(|membership| membership.allows(right)))
    }

    fn membership(&self, channel: &str, user: &str) -> Result<Option<Membership>> {
        let sql = "SELECT rights, first FROM members WHERE channel = ? AND user = ?";
        self.db.one(sql, (channel, user), membership)
    }

    pub(super) fn set_member(
        &mut self,
        channel: &Name,
        user: &Name,
        to: Option<Membership>,
    ) -> Result<Reply> {
        if self.membership(channel, user)? == to {
            return Ok(Reply::Done);
        }
        match to {
            Some(Membership { rights, from }) => {
                let sql = "REPLACE INTO members VALUES (?, ?, ?, ?)";
                self.db.run(sql, (channel, user, rights, from as i64))?
            }
            None => self
                .db
                .run("DELETE FROM members WHERE channel = ? AND user = ?", (channel, user))?,
        };
        self.amend(channel, Some(user))?;
        self.review_lingering_seats(channel, user).map(|()| Reply::Done)
    }

    pub(super) fn members(&self, channel: &str, after: Option<&str>, most: usize) -> Result<Reply> {
        let sql = "SELECT rights, first, user FROM members
                   WHERE channel = ? AND user > ? ORDER BY user LIMIT ?";
        let page = (channel, after.unwrap_or_default(), most as i64);
        self.db.all(sql, page, |row| Ok((row.get(2)?, membership(row)?))).map(Reply::Members)
    }

    /// The channel's offsets are about to start again, so those that it has used must hide nothing.
    pub(super) fn forget_offsets(&self, channel: &str, head: u64) -> Result<()> {
        let sql = "UPDATE members SET first = max(first - ?, 1) WHERE channel = ? AND first > 1";
        self.db.run(sql, (head as i64, channel)).map(drop)
    }

    /// Begins a new edition. Its number is a snowflake, so that a rollback brings no old one back.
    pub(super) fn amend(&mut self, channel: &Name, user: Option<&Name>) -> Result<()> {
        let (from, to) = (self.edition, Edition(self.ids.next(self.time.wall).get()));
        self.db.run("UPDATE meta SET edition = ?", [to.0 as i64])?;
        self.edition = to;
        let amendment = Amendment { from, to, channel: channel.clone(), user: user.cloned() };
        self.watchers.tell_all(&Notice::Amended(Box::new(amendment)));
        Ok(())
    }

    pub(super) fn stored_edition(&self) -> Result<Edition> {
        Ok(Edition(self.db.number("SELECT edition FROM meta")? as u64))
    }
}

fn membership(row: &rusqlite::Row<'_>) -> rusqlite::Result<Membership> {
    Ok(Membership { rights: row.get(0)?, from: db::unsigned(row, 1)? })
}
