//! The stored format: every key under the prefix, and the records in each.
//!
//! A *table* is a hash. An *index* is a sorted set whose members all score 0, so that it is in the
//! order of their bytes. Each channel with messages also has a stream, `log:<channel>`, with an
//! entry for each run: its id is the run's last offset, its field an [`Anchor`], its value the run.

use std::time::Duration;

use bytes::Bytes;
use moorline_core::dedup::{Fingerprint, SeqWindow};
use moorline_core::id::{Generation, MessageId};
use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::presence::Headcount;
use moorline_core::quota::Spending;
use moorline_core::rate::Allowance;
use moorline_core::resume::Proofs;
use moorline_core::rights::Rights;
use moorline_core::store::backlog::Setback;
use moorline_core::store::engine::logs::Summary;
use moorline_core::store::engine::seats::{Seat, Stay, Tenancy};
use moorline_core::store::engine::sessions::{Claim, Tenure, Terms};
use moorline_core::store::engine::tokens::Memo;
use moorline_core::store::members::Membership;
use moorline_core::store::presence::Lease;
use moorline_core::store::{Reading, Record, Run, records};
use moorline_core::time::Instant;
use smallvec::SmallVec;

use super::codec::{Put, Take, fields, written_as};

/// The version of this layout, and of the notices.
pub const FORMAT: u64 = 1;

macro_rules! keys {
    ($($(#[$doc:meta])* $key:ident = $name:literal,)*) => {
        /// A table or an index.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(super) enum Key {
            $($(#[$doc])* $key,)*
        }

        impl Key {
            pub(super) fn name(self) -> &'static str {
                match self {
                    $(Self::$key => $name,)*
                }
            }
        }
    };
}

keys! {
    /// `format`, `last` (id), `clock`, `edition`, `epoch`, `serial`, and what tokens are forgotten.
    Meta = "meta",
    /// Channel: [`Log`].
    Channels = "channels",
    /// Channel: the last offset, anchor and messages of a run that an erasure took out of the stream.
    Remnants = "remnants",
    /// A mark's id: [`Marked`].
    Marks = "marks",
    /// User: [`Spending`].
    Spending = "spending",
    /// User: [`Allowance`].
    Allowances = "allowances",
    /// Session: [`Held`].
    Holds = "holds",
    /// Session: [`Session`].
    Sessions = "sessions",
    /// User, tenure, session.
    SessionsByUser = "sessions-by-user",
    /// Expiry, session.
    SessionsByExpiry = "sessions-by-expiry",
    /// User: [`Holdings`].
    Holdings = "holdings",
    /// Holder: when it was last heard from.
    Holders = "holders",
    /// A token's id: [`Memo`].
    Spent = "spent-tokens",
    /// User: [`Revocation`].
    Revocations = "revocations",
    /// Serial number, user.
    RevocationsInOrder = "revocations-in-order",
    /// Channel, user, name: [`Place`].
    Cursors = "cursors",
    /// Channel, user, name.
    CursorsByChannel = "cursors-by-channel",
    /// User, channel, name.
    CursorsByUser = "cursors-by-user",
    /// Channel, user: [`Membership`].
    Members = "members",
    /// Channel, user.
    MembersInOrder = "members-in-order",
    /// Lease: [`Tenancy`].
    Leases = "leases",
    /// Expiry, lease.
    LeasesByExpiry = "leases-by-expiry",
    /// Seat: [`Stay`].
    Seats = "seats",
    /// Seat.
    SeatsByRoom = "seats-by-room",
    /// Session, seat.
    SeatsBySession = "seats-by-session",
    /// Stay, seat.
    SeatsByStay = "seats-by-stay",
    /// Channel: [`Room`].
    Rooms = "rooms",
    /// Webhook, channel: [`Lagging`].
    Backlog = "backlog",
    /// Webhook, channel.
    BacklogClear = "backlog-clear",
    /// Webhook, failures, the end of the rest, channel.
    BacklogSetBack = "backlog-set-back",
    /// Webhook, channel: the offset up to which its messages are in the totals.
    Counted = "counted",
    /// Webhook and `messages`, `channels` or `set-back`: a total, in decimal.
    Counts = "counts",
    /// Webhook: [`Patterns`].
    Webhooks = "webhooks",
    /// Webhook.
    WebhooksInOrder = "webhooks-in-order",
    /// A webhook, or the sweep: [`Duty`].
    Duties = "duties",
}

/// A field of a table, or a member of an index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Field(pub Key, pub SmallVec<[u8; 16]>);

impl Key {
    pub(super) fn at(self, name: impl Put) -> Field {
        Field(self, SmallVec::from_slice(&name.bytes()))
    }
}

/// The value of a field.
pub(super) trait Row: Put + Take {
    /// What it has in indexes, as the value of the field with this `name`.
    fn entries(&self, _name: &[u8]) -> Vec<Field> {
        Vec::new()
    }
}

/// The position before a run, and what its messages' ids are counted from.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Anchor {
    pub before: Position,
    pub base: u64,
}

impl Anchor {
    /// The position that is `relative` to it.
    pub(super) fn resolve(self, relative: Position) -> Position {
        let id = relative.id.and_then(|id| id.get().checked_add(self.base));
        Position { offset: self.before.offset + relative.offset, id: id.and_then(MessageId::new) }
    }

    /// The run of these messages, with their real ids.
    pub(super) fn run(self, packed: &[u8]) -> Option<Run> {
        let (mut last, mut out) = (self.before, Vec::with_capacity(packed.len()));
        for (offset, record) in (1..).zip(records(packed)) {
            last = self.resolve(Position::new(offset, record.id));
            Record { id: last.id?, ..record }.write(&mut out);
        }
        // Every loop over runs relies on this to end.
        let is_whole =
            out.len() == packed.len() && self.before.id.is_some() == (self.before.offset > 0);
        is_whole.then(|| Run { before: self.before, last, packed: out.into() })
    }
}

/// A channel. Only `commit.lua` writes this.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Log {
    pub head: Position,
    /// The bytes of all the bodies that it has ever had.
    pub total: u64,
    pub touched: u64,
    /// Tells it from an earlier channel of its name.
    pub born: u64,
    pub floor: Floor,
}

/// What has been removed from a channel.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Floor {
    pub position: Position,
    pub bytes: u64,
    /// See [`Summary::oldest`].
    pub oldest: u64,
}

impl Log {
    pub(super) fn summary(&self) -> Summary {
        let Self { head, total, touched, floor: Floor { position, bytes, oldest }, .. } = *self;
        Summary { head, floor: position, bytes: total - bytes, oldest, touched }
    }
}

/// What the first message with a mark left.
#[derive(Clone, Copy, Debug)]
pub(super) struct Marked {
    pub fingerprint: Fingerprint,
    pub expires: u64,
    pub relative: Position,
    pub anchor: Anchor,
}

/// The part of a session that each of its publishes checks and changes.
#[derive(Clone, Debug)]
pub(super) struct Held {
    pub user: Name,
    pub generation: Generation,
    pub expires: u64,
    pub is_revoked: bool,
    pub is_unconfirmed: bool,
    pub window: SeqWindow,
}

/// The rest of it.
#[derive(Clone, Debug)]
pub(super) struct Session {
    pub user: Name,
    pub claim: Claim,
    pub terms: Terms,
}

/// How many of each a user has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Holdings {
    pub sessions: u64,
    pub cursors: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Revocation {
    pub memo: Memo,
    pub serial: u64,
}

/// Where a cursor is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place(pub Position);

#[derive(Clone, Copy, Debug)]
pub(super) struct Room(pub MessageId, pub Headcount);

/// A webhook's cursor that is behind.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lagging {
    pub at: Position,
    pub setback: Setback,
    pub due: u64,
}

/// What a webhook followed when a node last started with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Patterns(pub Name);

/// A job that one node at a time has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Duty {
    pub node: u64,
    pub expires: u64,
}

fields! {
    Anchor { before, base }
    Log { head, total, touched, born, floor }
    Floor { position, bytes, oldest }
    Marked { fingerprint, expires, relative, anchor }
    Spending { bytes, until }
    Held { user, generation, expires, is_revoked, is_unconfirmed, window }
    Session { user, claim, terms }
    Claim { generation, proofs, attempt, tenure }
    Proofs { current, previous }
    Tenure { holder, since }
    Terms { rights_end, expires, rights }
    Holdings { sessions, cursors }
    Memo { issued, expires }
    Revocation { memo, serial }
    Place { 0 }
    Membership { rights, from }
    Tenancy { changes, expires }
    Seat { channel, member }
    Room { 0, 1 }
    Lagging { at, setback, due }
    Setback { failures, width }
    Patterns { 0 }
    Duty { node, expires }
    Reading { steady, wall }
}

written_as! {
    SeqWindow as (u64, Bytes):
        |it| (it.last(), it.stored_refusals().into()),
        |(last, refusals)| Self::from_stored(last, &refusals);
    Rights as Bytes:
        |it| Bytes::copy_from_slice(it.as_stored().as_bytes()),
        |text| String::from_utf8(text.into()).ok().map(Self::from_stored);
    Allowance as u64:
        |it| (it.restored - Instant::ORIGIN).as_micros() as u64,
        |micros| Some(Self { restored: Instant::ORIGIN + Duration::from_micros(micros) });
    Stay as (bool, u64):
        |it| match *it {
            Self::Held(lease) => (true, lease.0),
            Self::Until(time) => (false, time),
        },
        |(is_held, number)| Some(if is_held { Self::Held(Lease(number)) } else { Self::Until(number) });
}

macro_rules! unindexed {
    ($($type:ty),*) => {$(impl Row for $type {})*};
}

unindexed!(u64, i64, Bytes, Log, Marked, Spending, Allowance, Held, Holdings, Memo, Room, Duty);

impl Row for Session {
    fn entries(&self, id: &[u8]) -> Vec<Field> {
        let by_user = Key::SessionsByUser.at((&self.user, self.claim.tenure, id));
        vec![by_user, Key::SessionsByExpiry.at((self.terms.expires, id))]
    }
}

impl Row for Revocation {
    fn entries(&self, user: &[u8]) -> Vec<Field> {
        vec![Key::RevocationsInOrder.at((self.serial, user))]
    }
}

impl Row for Place {
    fn entries(&self, cursor: &[u8]) -> Vec<Field> {
        let owned = <(Name, Name, Name)>::whole(cursor).filter(|(_, user, _)| !user.is_empty());
        let by_user =
            owned.map(|(channel, user, name)| Key::CursorsByUser.at((user, channel, name)));
        by_user.into_iter().chain([Key::CursorsByChannel.at(cursor)]).collect()
    }
}

impl Row for Membership {
    fn entries(&self, member: &[u8]) -> Vec<Field> {
        vec![Key::MembersInOrder.at(member)]
    }
}

impl Row for Tenancy {
    fn entries(&self, lease: &[u8]) -> Vec<Field> {
        vec![Key::LeasesByExpiry.at((self.expires, lease))]
    }
}

impl Row for Stay {
    fn entries(&self, seat: &[u8]) -> Vec<Field> {
        let by_session =
            Seat::whole(seat).map(|it| Key::SeatsBySession.at((it.member.session, seat)));
        [Key::SeatsByRoom.at(seat), Key::SeatsByStay.at((self, seat))]
            .into_iter()
            .chain(by_session)
            .collect()
    }
}

impl Row for Lagging {
    fn entries(&self, cursor: &[u8]) -> Vec<Field> {
        match (self.setback.failures, <(Name, Name)>::whole(cursor)) {
            (failures @ 1.., Some((hook, channel))) => {
                vec![Key::BacklogSetBack.at((hook, failures, self.due, channel))]
            }
            _ => vec![Key::BacklogClear.at(cursor)],
        }
    }
}

impl Row for Patterns {
    fn entries(&self, hook: &[u8]) -> Vec<Field> {
        vec![Key::WebhooksInOrder.at(hook)]
    }
}
