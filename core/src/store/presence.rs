//! The store's vocabulary for presence.
//!
//! A session has a *seat* in each room that it subscribes to, and one more for being online. A
//! seat is either held under a shard's [`Lease`], or *lingers* for a fixed time. It goes when the
//! session leaves or ends, when that time is over, or when the lease runs out. A new claim on the
//! session makes its seats linger, until the new connection enters them again.

use super::Hold;
use crate::id::MessageId;
use crate::name::Name;
use crate::presence::{Headcount, Member, Version};

/// A shard's sign of life in the store. It is random, and never used again once it has lapsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease(pub u64);

/// Renews a lease, and perhaps changes a seat under it.
///
/// The store counts a lease's changes. If its count is not the shard's, then a request failed,
/// the lease ran out or the store was rolled back, so the seats are not what the shard takes them
/// for. Nothing is done, and the reply is [`Lapsed`](super::Reply::Lapsed). A lease that the store
/// does not have counts as 0.
#[derive(Clone, Debug)]
pub struct Seating {
    /// The asker's lease.
    pub lease: Lease,
    /// The changes that were asked under it before.
    pub changes: u64,
    /// What to do, and for whom. If that claim no longer holds, it is counted and not done.
    pub change: Option<(Hold, Change)>,
}

/// What happens to a session's seats.
#[derive(Clone, Debug)]
pub enum Change {
    /// The session of this user has a connection.
    Online(Name),
    /// It takes a seat in a room, or holds the one that it has.
    Enter {
        /// The room.
        channel: Name,
        /// Whose session it is.
        user: Name,
    },
    /// It gives up its seat in this room.
    Leave(Name),
    /// Its connection is gone, so its seats linger.
    Away,
}

/// A room as it is now.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// Names this state of it.
    pub version: Version,
    /// Its size.
    pub count: Headcount,
    /// Its members in order, or as many as were asked for.
    pub members: Vec<Member>,
}

/// A read of a room's members.
#[derive(Clone, Debug)]
pub struct Roll {
    /// The room.
    pub channel: Name,
    /// Only this user's sessions.
    pub user: Option<Name>,
    /// Only the members that sort after this one.
    pub after: Option<Member>,
    /// At most this many.
    pub limit: usize,
}

/// One member came or went.
#[derive(Clone, Debug)]
pub struct Move {
    /// The room.
    pub channel: Name,
    /// The state that this follows.
    pub before: Version,
    /// The state that it makes, unless it leaves the room empty.
    pub version: MessageId,
    /// The size that it leaves.
    pub count: Headcount,
    /// Who moved.
    pub member: Member,
    /// Whether it came.
    pub joined: bool,
}
