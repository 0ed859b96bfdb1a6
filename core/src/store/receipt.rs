//! The store's vocabulary for asking whether one message has been acknowledged.

use super::Cursor;
use crate::name::Name;
use crate::position::Position;

/// Asks for a user's cursor that is at or beyond a message.
#[derive(Clone, Debug)]
pub struct Inquiry {
    /// The message's channel.
    pub channel: Name,
    /// The message.
    pub message: Position,
    /// Only this user's cursors count.
    pub user: Option<Name>,
    /// Only cursors of this name count.
    pub cursor: Option<Name>,
    /// Send this shard a notice whenever an ack moves a cursor of the channel, from before the
    /// answer on and until [`Unwatch`](super::Request::Unwatch).
    pub watch: bool,
}

/// What an [`Inquiry`] found.
#[derive(Clone, Debug)]
pub enum Finding {
    /// This cursor has reached the message.
    Acknowledged(Cursor),
    /// None has.
    Unacknowledged,
    /// The channel does not have this message, and retention has not removed it.
    NoSuchMessage,
}
