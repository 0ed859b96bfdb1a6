//! The part of the store's vocabulary that webhooks use.
//!
//! A webhook's *backlog* is its cursors that are behind their channels' heads. The commit that
//! appends to a matching channel puts the cursor there, at the old head, unless it is there already.
//! The move that reaches the head takes it out. So a store can list the channels that are behind,
//! and keeps nothing for the others. Retention removes no message after such a cursor.

use std::sync::Arc;
use std::time::Duration;

use super::{Append, Page};
use crate::dedup::Outcome;
use crate::name::Name;
use crate::position::Position;

/// What is asked about one webhook's backlog.
#[derive(Clone, Debug)]
pub enum Ask {
    /// Read what follows some cursors. Answered with [`Told::Fetched`]. From then on the asker gets
    /// [`Notice::Backlog`](super::Notice::Backlog) when a cursor falls behind.
    Fetch(Fetch),
    /// Move all of these cursors, clear their setbacks and append the messages, or do nothing if
    /// any cursor is not at its `from`. Answered with [`Told::Advanced`], or with why not.
    ///
    /// The storage budget refuses none of the messages: the backlog may be what fills it.
    Advance(Vec<Step>, Arc<Append>),
    /// Give a setback to each of these cursors that is still at its `from`, and let it rest for so
    /// long. Answered with [`Reply::Done`](super::Reply::Done).
    SetBack(Vec<Step>, Setback, Duration),
    /// Answered with [`Told::Lag`].
    Lag,
}

/// A read of several channels, each from its cursor.
#[derive(Clone, Debug)]
pub struct Fetch {
    /// Which cursors, and in what order.
    pub among: Among,
    /// Channels to leave out, sorted.
    pub busy: Vec<Name>,
    /// At most this many batches. No channel is in two of them.
    pub batches: usize,
    /// At most this many messages in each. A gap with none after it counts as one.
    pub limit: usize,
    /// No message that would take a batch above this many bytes, unless it is the only one.
    pub bytes: usize,
}

/// The cursors that a [`Fetch`] is for.
#[derive(Clone, Debug)]
pub enum Among {
    /// Those with no setback, in the order of their channels' names, round from after this one.
    Clear(Name),
    /// Those that have rested after a setback, the fewest failures and then the longest wait first.
    /// They all have the same setback, whose width is a further limit.
    SetBack,
}

/// A cursor's way over some messages.
#[derive(Clone, Debug)]
pub struct Step {
    /// The channel.
    pub channel: Name,
    /// Where the cursor was when they were read.
    pub from: Position,
    /// The last of them.
    pub to: Position,
}

/// What is remembered of the failed requests that held a cursor's next message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setback {
    /// How many there were. With 0 there is no setback.
    pub failures: u32,
    /// The most messages that the next one may hold.
    pub width: u32,
}

/// The answer to an [`Ask`].
#[derive(Clone, Debug)]
pub enum Told {
    /// The batches read, none of them empty.
    Fetched(Vec<Fetched>),
    /// The cursors have moved, and this became of each message.
    Advanced(Vec<Outcome>),
    /// Nothing changed: a cursor had moved, or the log is not the one that was read.
    Stale,
    /// Nothing changed: the disk cannot take the messages.
    NoRoom,
    /// The size of the backlog.
    Lag(Lag),
}

/// One batch that a [`Fetch`] found.
#[derive(Clone, Debug, Default)]
pub struct Fetched {
    /// A page for each channel, [`asked`](Page::asked) for at its cursor.
    pub pages: Vec<(Name, Page)>,
    /// The setback that their cursors share.
    pub setback: Setback,
    /// Whether a limit ended it, so that another might find more.
    pub is_cut_short: bool,
}

/// How far a webhook is behind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lag {
    /// Messages after its cursors.
    pub messages: u64,
    /// Channels that have any.
    pub channels: u64,
    /// Those of them with a setback.
    pub set_back: u64,
}
