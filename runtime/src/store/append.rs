//! What publishes and signals are checked against, most of it in memory and the journal.

use moorline_core::id::SessionId;
use moorline_core::name::Name;
use moorline_core::quota::Spending;
use moorline_core::rate::Allowance;
use moorline_core::store::Ousted;
use moorline_core::store::engine::append::{Ledger, Left, Progress, Publisher};

use super::journal::Change;
use super::marks::MarkId;
use super::{Result, Store};

impl Ledger for Store {
    fn take_publisher(&mut self, session: SessionId) -> Result<Result<Publisher, Ousted>> {
        match self.sessions.remove(&session) {
            Some(publisher) => Ok(Ok(publisher)),
            None => self.stored_publisher(session),
        }
    }

    fn put_publisher(&mut self, session: SessionId, it: Publisher, how: Progress) -> Result<()> {
        let last = it.window.last();
        if how == Progress::Refused {
            let sql = "UPDATE sessions SET last_seq = ?, refusals = ? WHERE id = ?";
            self.db.run(sql, (last as i64, it.window.stored_refusals(), session.0))?;
        }
        // Also after a refusal: a fold is what takes a session out of memory again.
        if how != Progress::None {
            self.journal.add(&Change::Seq(session, last));
        }
        self.sessions.insert(session, it);
        Ok(())
    }

    fn mark(&mut self, id: MarkId) -> Result<Option<Left>> {
        self.marks.get(&self.db, id)
    }

    fn put_mark(&mut self, id: MarkId, left: Left) {
        self.journal.add(&Change::Mark(id, left));
        self.marks.put(id, left);
    }

    fn spending(&mut self, user: &Name) -> Result<Spending> {
        self.spenders.get(user).map_or_else(|| self.stored_spending(user), |it| Ok(*it))
    }

    fn put_spending(&mut self, user: &Name, spending: Spending) -> Result<()> {
        self.journal.add(&Change::Spending(user, spending));
        self.spenders.insert(user.clone(), spending);
        Ok(())
    }

    fn allowance(&mut self, user: &Name) -> Result<Allowance> {
        Ok(self.signallers.get(user))
    }

    fn put_allowance(&mut self, user: &Name, allowance: Allowance) -> Result<()> {
        self.signallers.put(user, allowance, self.time.steady);
        Ok(())
    }

    fn is_over_budget(&mut self) -> Result<bool> {
        self.exceeds_budget()
    }

    fn take_room(&mut self, body: usize) -> bool {
        self.room.take(body)
    }
}
