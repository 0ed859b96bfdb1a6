//! What every store decides, written once.
//!
//! An [`Engine`] carries out requests within one transaction. It keeps nothing: it reads and writes
//! through [`Tables`], which is all that a store implements. Each topic's module has the records
//! that it needs kept, the part of `Tables` that keeps them, and the decisions made from them.

pub mod append;
pub mod backlog;
pub mod cursors;
mod fetch;
pub mod logs;
pub mod members;
mod quotas;
mod read;
pub mod seats;
pub mod sessions;
pub mod tokens;
pub mod watchers;

use std::time::Duration;

use self::watchers::Topic;
use super::{Notice, Reading, Reply, Request, Selection};
use crate::config::Config;
use crate::events::Ending;
use crate::id::MessageId;
use crate::time::millis;

/// What every part of [`Tables`] has. Reads see the transaction's own writes.
pub trait Transaction {
    /// Why the transaction cannot go on. The store then keeps nothing of it.
    type Error;

    /// A snowflake above `previous` and above every other that the store has issued.
    fn serial(&mut self, previous: u64) -> MessageId;

    /// Tells the watchers of `topic`, once the transaction is durable.
    fn tell(&mut self, topic: Topic<'_>, notice: impl FnOnce() -> Notice);

    /// Writes something, whatever else the transaction does.
    fn touch(&mut self) -> Done<Self>;

    /// The store's epoch. It makes one if it has none.
    fn epoch(&mut self) -> Done<Self, MessageId>;
}

/// The result of anything that touches the tables `T`.
pub type Done<T, V = ()> = Result<V, <T as Transaction>::Error>;

/// Everything that a store keeps, as one transaction sees it.
pub trait Tables:
    append::Ledger
    + backlog::Backlogs
    + cursors::Cursors
    + logs::Logs
    + members::Members
    + seats::Seats
    + sessions::Sessions
    + tokens::Tokens
{
}

/// Carries out requests and upkeep in one transaction.
#[derive(Debug)]
pub struct Engine<'a, T> {
    tables: &'a mut T,
    config: &'a Config,
    time: Reading,
}

impl<'a, T: Tables> Engine<'a, T> {
    /// The engine for a transaction that takes place at `time`.
    pub fn new(tables: &'a mut T, config: &'a Config, time: Reading) -> Self {
        Self { tables, config, time }
    }

    /// Carries out one request, which the store has shown to its [`Watchers`](watchers::Watchers).
    pub fn serve(&mut self, request: &Request) -> Done<T, Reply> {
        if let Some(hold) = request.hold()
            && let Some(why) = self.check(hold)?
        {
            return Ok(Reply::Ousted(why));
        }
        let done = |()| Reply::Done;
        match request {
            Request::Append(append) => self.append(append),
            Request::Read(read) => self.serve_read(read, None),
            Request::Enrol(_, cursor, read) => self.serve_read(read, Some(cursor)),
            Request::Heads(channels) => {
                let heads = channels.iter().map(|channel| self.tables.head(channel));
                heads.collect::<Done<T, _>>().map(Reply::Heads)
            }
            Request::Unwatch(_) => Ok(Reply::Done),
            Request::Signal(from, channel, body) => self.signal(from.as_ref(), channel, body),
            Request::Probe => self.tables.touch().map(done),
            Request::Epoch => self.tables.epoch().map(Reply::Epoch),
            Request::Erase(channel, through) => self.erase(channel, *through),
            Request::Backlog(hook, ask) => self.serve_backlog(hook, ask),

            Request::Ack(hold, channel, cursor, to) => {
                self.ack(hold.session, channel, cursor, *to).map(Reply::Cursor)
            }
            Request::SetCursor(channel, cursor, to) => self.set_cursor(channel, cursor, *to),
            Request::DeleteCursor(channel, cursor) => {
                self.tables.delete_cursor(channel, cursor).map(done)
            }
            Request::Describe(channel) => self.describe(channel).map(Reply::Channel),
            Request::Inquire(inquiry) => self.inquire(inquiry).map(Reply::Found),
            Request::Profile(user) => self.profile(user).map(Reply::Profile),

            Request::SetMember(channel, user, to) => self.set_member(channel, user, *to).map(done),
            Request::Members(channel, after, most) => {
                let after = after.as_deref().unwrap_or_default();
                self.tables.members(channel, after, *most).map(Reply::Members)
            }

            Request::Seat(seating) => self.change_seats(seating),
            Request::Retire(lease) => self.retire(*lease).map(done),
            Request::Rooms(rooms) => {
                let rosters = rooms.iter().map(|(name, known)| self.roster_since(name, *known));
                rosters.collect::<Done<T, _>>().map(Reply::Rooms)
            }
            Request::Roll(roll) => self.tables.roster(roll).map(Reply::Roster),

            Request::Open { hold, holder, proofs, grant } => {
                self.open_session(*hold, *holder, *proofs, grant)
            }
            Request::Load(session) => self.load_session(*session),
            Request::Claim { from, generation, holder, proofs, attempt, grant } => {
                self.claim(*from, *generation, *holder, *proofs, *attempt, grant.as_ref())
            }
            Request::Refresh(hold, grant) => self.refresh(hold.session, grant),
            Request::Confirm(hold) => self.tables.confirm(hold.session).map(done),
            Request::End(hold) => self.end_session(hold.session, Ending::Bye).map(done),
            Request::Attend(holder, left) => self.attend(*holder, left).map(done),
            Request::Adopt(holder, holds) => self.adopt(*holder, holds).map(Reply::Checked),
            Request::Check(holds) => {
                let verdicts = holds.iter().map(|&hold| self.check(hold));
                verdicts.collect::<Done<T, _>>().map(Reply::Checked)
            }
            Request::Revoke(user, issued) => {
                self.revoke(user, *issued, &Selection::default()).map(done)
            }
            Request::Disconnect(user, sessions) => self.revoke(user, i64::MIN, sessions).map(done),
            Request::Revocations(after) => self.revocations(*after),
        }
    }

    /// The steady time `span` from now.
    fn after(&self, span: Duration) -> u64 {
        self.time.steady + millis(span)
    }
}
