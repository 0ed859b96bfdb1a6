//! The vocabulary between a shard and its store.
//!
//! A store does only what must be atomic. It owes each shard this:
//!
//! - Every [`Request`] gets one [`Reply`], and a shard's requests are carried out and answered in
//!   the order in which it sent them.
//! - No reply or [`Notice`] leaves before everything that it reports is durable.
//! - Spans of time are measured on the store's own steady clock, so requests carry durations.
//!
//! Notices are hints. They may be lost or late, and the shard finds out by asking.

mod append;
pub mod backlog;
mod clock;
pub mod engine;
pub mod members;
pub mod presence;
pub mod profile;
pub mod receipt;
mod run;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use utoipa::ToSchema;

pub use append::{Append, Entry, Group, Message};
pub use clock::{Reading, SteadyClock};
pub use run::{Record, Run, records};

use self::members::{Amendment, Edition, Membership};
use crate::api::schema;
use crate::dedup::Outcome;
use crate::id::{Generation, MessageId, SessionId};
use crate::name::Name;
use crate::position::{Gap, Position};
use crate::presence::Version;
use crate::quota::Holder;
use crate::resume::Proofs;
use crate::rights::Rights;
use crate::token::{Grant, TokenError};

/// A connection's claim on a session. A request that carries one has no effect, and is answered
/// with [`Reply::Ousted`], once the session has been claimed again, revoked or ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    /// The session.
    pub session: SessionId,
    /// The claim.
    pub generation: Generation,
}

/// Why a [`Hold`] no longer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ousted {
    /// The session has been claimed by another connection.
    Fenced,
    /// The session was revoked.
    Revoked,
    /// The session has ended, or never was.
    Unknown,
}

/// What a shard asks of its store.
#[derive(Clone, Debug)]
pub enum Request {
    /// Spend the token and create the session. If the user has too many, end the one with the least
    /// [`Standing`](crate::quota::Standing). Answered with [`Reply::Claimed`].
    Open {
        /// The new session and its first claim.
        hold: Hold,
        /// The shard that asks.
        holder: Holder,
        /// Its first resume token.
        proofs: Proofs,
        /// The verified token.
        grant: Grant,
    },
    /// Read a session. Answered with [`Reply::Session`].
    Load(SessionId),
    /// Take a session over, and spend the token if there is one. Answered with [`Reply::Claimed`].
    Claim {
        /// The claim that was read, which must still be the session's.
        from: Hold,
        /// The new claim.
        generation: Generation,
        /// The shard that asks.
        holder: Holder,
        /// The resume tokens that are good from now on. They must [`follow`](Proofs::follow) the
        /// session's, which a `Confirm` may have changed since they were read.
        proofs: Proofs,
        /// The highest `attempt` so far.
        attempt: Option<u64>,
        /// New rights.
        grant: Option<Grant>,
    },
    /// Spend the token and replace the session's rights. Answered with [`Reply::Claimed`].
    Refresh(Hold, Grant),
    /// Retire the previous resume token.
    Confirm(Hold),
    /// End the session.
    End(Hold),
    /// Note that this shard lives, and that these claims of its have no connection any more.
    Attend(Holder, Vec<Hold>),
    /// As `Check`, and those that do hold have this holder from now on, which counts as heard from.
    Adopt(Holder, Vec<Hold>),
    /// Say which of these no longer hold. Answered with [`Reply::Checked`].
    Check(Vec<Hold>),
    /// End a user's sessions, and refuse their tokens with an `iat` up to this second.
    Revoke(Name, i64),
    /// End some of a user's sessions as `Revoke` does, listed among the revocations, and refuse no token.
    Disconnect(Name, Selection),
    /// List revocations after this serial number. Answered with [`Reply::Revocations`].
    Revocations(u64),
    /// Write something, to show that it can.
    Probe,
    /// Append messages. Answered with [`Reply::Appended`]. A session's group also does what
    /// `Confirm` does: whoever had its previous resume token would take these `seq`s for their own.
    Append(Arc<Append>),
    /// Pass a signal's body to the channel's watchers. A session's comes with its user, and is
    /// answered with [`Reply::TooOften`] beyond that user's [`Allowance`](crate::rate::Allowance).
    Signal(Option<Signaller>, Name, Bytes),
    /// Read messages. Answered with [`Reply::Page`].
    Read(Read),
    /// Watch these channels, then read their heads. Answered with [`Reply::Heads`].
    Heads(Vec<Name>),
    /// Send no more notices about this channel.
    Unwatch(Name),
    /// Create a session's cursor in the channel if it is new, and then read. Answered with
    /// [`Reply::Page`] or [`Reply::TooManyCursors`].
    Enrol(Hold, Cursor, Read),
    /// Move a session's cursor to a position, unless it is there or further on in this log.
    /// Answered with [`Reply::Cursor`].
    Ack(Hold, Name, Cursor, Position),
    /// Put a cursor at a position, unless that is beyond the head. Answered with
    /// [`Reply::Cursor`] or [`Reply::BeyondHead`].
    SetCursor(Name, Cursor, Position),
    /// Delete a cursor, if it exists.
    DeleteCursor(Name, Cursor),
    /// Erase a channel's messages up to this offset, whatever holds them. Answered with
    /// [`Reply::Erased`], [`Reply::Unfinished`] or [`Reply::BeyondHead`].
    Erase(Name, u64),
    /// In a channel, give a user this membership or none.
    SetMember(Name, Name, Option<Membership>),
    /// List so many of a channel's members, after this user. Answered with [`Reply::Members`].
    Members(Name, Option<Name>, usize),
    /// Describe a channel. Answered with [`Reply::Channel`].
    Describe(Name),
    /// Describe a user. Answered with [`Reply::Profile`].
    Profile(Name),
    /// Tell the number that this store has for as long as it has its data. Answered with [`Reply::Epoch`].
    Epoch,
    /// Renew a lease, and perhaps change a seat. Answered with [`Reply::Done`] or [`Reply::Lapsed`].
    Seat(presence::Seating),
    /// The lease will not be used again: its seats go once they have had the time to linger.
    Retire(presence::Lease),
    /// Read each room, unless it is at the version given. One with more than
    /// `limits.presence_members` comes without its members. Answered with [`Reply::Rooms`].
    Rooms(Vec<(Name, Option<Version>)>),
    /// Read some of a room's members. Answered with [`Reply::Roster`].
    Roll(presence::Roll),
    /// Look for a message's receipt. Answered with [`Reply::Found`].
    Inquire(receipt::Inquiry),
    /// Something about the backlog of the webhook with this name.
    Backlog(Name, Box<backlog::Ask>),
}

impl Request {
    /// The claim that must hold for the request to have any effect. An append has one per group.
    pub fn hold(&self) -> Option<Hold> {
        match *self {
            Self::Claim { from: hold, .. }
            | Self::Refresh(hold, _)
            | Self::Confirm(hold)
            | Self::End(hold)
            | Self::Enrol(hold, ..)
            | Self::Ack(hold, ..) => Some(hold),
            Self::Signal(Some(Signaller { hold, .. }), ..) => Some(hold),
            _ => None,
        }
    }
}

/// Some of a user's sessions. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// No other than this one.
    pub only: Option<SessionId>,
    /// None of these.
    pub except: Vec<SessionId>,
}

impl Selection {
    /// Whether `session` is one of them.
    pub fn includes(&self, session: SessionId) -> bool {
        self.only.is_none_or(|only| only == session) && !self.except.contains(&session)
    }
}

/// The session that sends a signal.
#[derive(Clone, Debug)]
pub struct Signaller {
    /// Its claim.
    pub hold: Hold,
    /// Its user.
    pub user: Name,
    /// Whether the answer is [`Reply::NotMember`] unless that user's membership allows the signal.
    pub needs_membership: bool,
}

/// Names a cursor within a channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, ToSchema)]
pub struct Cursor {
    /// Its owner. The HTTP API's own cursors have none.
    #[schema(value_type = Option<schema::User>, required)]
    pub user: Option<Name>,
    /// The name that the owner gave it.
    #[schema(value_type = schema::Name)]
    pub name: Name,
}

impl Cursor {
    /// A webhook's place is listed among the API's cursors, under this and the webhook's name.
    pub(crate) const WEBHOOK_PREFIX: &str = "$webhook:";
}

/// A read of consecutive messages.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    /// The channel.
    pub channel: Name,
    /// Where to read.
    pub start: Start,
    /// The user whose membership must allow it, or else the answer is [`Reply::NotMember`].
    /// Messages from before that membership count as removed.
    pub member: Option<Name>,
    /// At most this many messages. With 0 the read only finds its place.
    pub limit: usize,
    /// No message that would take the page above this many bytes, unless it is the only one.
    pub bytes: usize,
    /// Send this shard notices about the channel, from before the read on.
    pub watch: bool,
}

/// Where a [`Read`] starts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Start {
    /// After this position. If it is not in the log: after the newest message whose id is not
    /// above its id, or, if it has no id, after the nearest offset.
    After(Position),
    /// As `After`, from where this cursor is.
    Cursor(Cursor),
    /// With the newest so many messages.
    Last(u64),
    /// So that the page ends with the newest message below this offset.
    Before(u64),
}

/// What a [`Read`] found.
#[derive(Clone, Debug)]
pub struct Page {
    /// The position that the read was asked to start after.
    pub asked: Position,
    /// The messages, and the position that they really follow.
    pub run: Run,
    /// The last message that retention removed.
    pub floor: Position,
    /// The channel's newest message.
    pub head: Position,
    /// Whether the member may not read the next message either.
    pub is_early: bool,
    /// The edition in which it was read.
    pub edition: Edition,
}

impl Page {
    /// The gap that the reader must be told of before these messages.
    pub fn gap(&self) -> Option<Gap> {
        Gap::between(self.asked, self.run.before, self.floor)
    }
}

/// A store's answer to a [`Request`].
#[derive(Clone, Debug)]
pub enum Reply {
    /// The request was carried out, and has nothing to report.
    Done,
    /// The request may or may not have been carried out.
    Failed,
    /// The session is not, or is no longer, the asker's.
    Ousted(Ousted),
    /// The token could not be spent, and nothing changed.
    TokenRefused(TokenError),
    /// The user has sent too many signals, and this one went nowhere.
    TooOften,
    /// A session that can be resumed.
    Session(Session),
    /// The session is the asker's.
    Claimed(Claimed),
    /// A verdict for each hold, in order.
    Checked(Vec<Option<Ousted>>),
    /// Revoked users, each with its serial number, oldest first; and the present edition.
    Revocations(Vec<(u64, Name)>, Edition),
    /// For each group, why it was left out, if it was; for each entry of the others, its outcome.
    Appended(Vec<Option<Ousted>>, Vec<Outcome>),
    /// The messages read.
    Page(Page),
    /// The heads, in order.
    Heads(Vec<Position>),
    /// Where the cursor now is.
    Cursor(Position),
    /// The cursor is new, and its user may have no more.
    TooManyCursors,
    /// The position is beyond the head, which is at this offset.
    BeyondHead(u64),
    /// The user's membership does not allow it, or there is none.
    NotMember,
    /// Users with their memberships, in order.
    Members(Vec<(Name, Membership)>),
    /// Part of the work is done, since all of it would hold up the rest. This request does more.
    Unfinished(Box<Request>),
    /// The messages can no longer be read.
    Erased {
        /// Whether their bytes are surely gone too.
        is_wiped: bool,
    },
    /// The channel described.
    Channel(ChannelInfo),
    /// The user described.
    Profile(profile::Profile),
    /// The store's epoch.
    Epoch(MessageId),
    /// The lease's seats are not what its shard takes them for.
    Lapsed,
    /// Each room in order, if it has changed.
    Rooms(Vec<Option<presence::Roster>>),
    /// The room read.
    Roster(presence::Roster),
    /// Whether the message has been acknowledged.
    Found(receipt::Finding),
    /// The answer about a webhook's backlog.
    Backlog(backlog::Told),
}

impl Reply {
    /// The head that a page shows.
    pub(crate) fn head(&self) -> Option<Position> {
        match self {
            Self::Page(page) => Some(page.head),
            _ => None,
        }
    }
}

/// What a resume is judged by.
#[derive(Clone, Debug)]
pub struct Session {
    /// Whose it is.
    pub user: Name,
    /// The latest claim.
    pub generation: Generation,
    /// The resume tokens that are good.
    pub proofs: Proofs,
    /// The highest `attempt` so far.
    pub attempt: Option<u64>,
    /// How much longer its rights last; zero once they have ended.
    pub rights_for: Duration,
}

/// A session as its new holder finds it.
#[derive(Clone, Debug)]
pub struct Claimed {
    /// The highest `seq` used.
    pub last_seq: u64,
    /// What it may do.
    pub rights: Rights,
    /// For how much longer.
    pub rights_for: Duration,
}

/// A channel, as the HTTP API shows it.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ChannelInfo {
    /// The newest message.
    pub head: Position,
    /// The offset of the oldest message kept, or of the next one if none is.
    pub oldest: u64,
    /// Its cursors.
    pub cursors: Vec<CursorInfo>,
}

/// A cursor and where it is.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct CursorInfo {
    /// Its owner and name.
    #[serde(flatten)]
    pub cursor: Cursor,
    /// The last offset acknowledged.
    pub offset: u64,
}

/// What a store tells a shard unasked.
#[derive(Clone, Debug)]
pub enum Notice {
    /// Messages were appended to a watched channel.
    Appended(Name, Run, Edition),
    /// A signal's body, for a watched channel.
    Signal(Name, Bytes, Edition),
    /// A membership changed, or messages were erased.
    Amended(Box<Amendment>),
    /// This user's claim no longer holds.
    Ousted(Name, Generation, Ousted),
    /// The webhook whose backlog the receiver has fetched is behind in one more channel.
    Backlog,
    /// A member came to or left a watched channel.
    Moved(Box<presence::Move>),
    /// In a channel whose acks are watched, a cursor of this user moved to this offset.
    Acked(Name, Name, u64),
    /// Notices may have been lost, or watches forgotten.
    Doubt,
}

/// Anything that a store sends to a shard.
#[derive(Clone, Debug)]
pub enum Event {
    /// The answer to the oldest request that has none.
    Reply(Reply),
    /// A hint.
    Notice(Notice),
}
