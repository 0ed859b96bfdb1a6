//! A run as plain data: the cast, the limits, and a script of work and faults.
//!
//! Times are milliseconds. Any script is valid: an index beyond the cast wraps, and a step that
//! finds its client down does nothing. That is what lets a failing plan be shrunk.

mod channel;
mod fault;
mod setup;

pub use channel::Channel;
pub use fault::{Clock, Fate, Fault, Way};
pub use setup::{Issuer, Setup};

/// Everything that decides a run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Decides all that the script leaves open: latencies, splits, delays and ids.
    pub seed: u64,
    /// Who takes part, under which limits.
    pub setup: Setup,
    /// What happens when. After the last step every fault is mended.
    pub steps: Vec<(u64, Step)>,
}

/// What to publish. Messages differ in a header, so their `data` may well be the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    /// Where to.
    pub channel: Channel,
    /// How many messages.
    pub count: u32,
    /// The length of each one's `data`, and all that tells one `data` from another.
    pub size: u32,
    /// Whether they have idempotency keys.
    pub keys: Keys,
}

impl Burst {
    /// So many small messages with no key.
    pub fn plain(channel: Channel, count: u32) -> Self {
        Self { channel, count, size: 8, keys: Keys::None }
    }
}

/// The idempotency keys of a [`Burst`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    /// None.
    None,
    /// One of its own for each message.
    Fresh,
    /// This one for all, which other bursts may use too.
    Shared(u8),
}

/// Where a subscription starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the head.
    Live,
    /// At the first message.
    Beginning,
    /// With the newest so many.
    Last(u8),
    /// At the client's cursor, with or without redelivery.
    Cursor(bool),
}

/// What a member of [`Channel::Vault`] may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// Read it.
    pub subscribe: bool,
    /// Publish and signal.
    pub publish: bool,
    /// Signal.
    pub signal: bool,
    /// The first offset to read, counted from the next one. Without it, that is the very first.
    pub from: Option<i8>,
}

impl Terms {
    /// Those of a member who may do nothing.
    pub const NOTHING: Self = Self { subscribe: false, publish: false, signal: false, from: None };
}

/// One line of the script. The first number of a variant is a client's, unless its text says not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The client publishes.
    Publish(usize, Burst),
    /// The backend publishes over the HTTP API, and repeats what has a key until it is answered.
    Post(Burst),
    /// The client calls the webhook's backend, and waits so long for the reply.
    Call(usize, Channel, u64),
    /// The client subscribes.
    Subscribe(usize, Channel, Start),
    /// The client unsubscribes.
    Unsubscribe(usize, Channel),
    /// The client asks for so many of the newest messages.
    History(usize, Channel, u8),
    /// The client sends a signal.
    Signal(usize, Channel),
    /// The backend waits so long for the channel's next message.
    LongPoll(Channel, u64),
    /// The backend asks who is in the room.
    Roll(Channel),
    /// The backend waits so long for the receipt of the channel's newest message.
    AwaitReceipt(Channel, u64),
    /// The client's next tokens open [`Channel::Vault`], or do not.
    Entrust(usize, bool),
    /// The backend makes the client's user a member of [`Channel::Vault`], or withdraws that.
    SetMember(usize, Option<Terms>),
    /// The backend erases all but so many of the messages that anyone has seen.
    Erase(Channel, u8),
    /// The backend revokes the client's user.
    Revoke(usize),
    /// The backend ends the sessions of the client's user, and refuses no token.
    Disconnect(usize),
    /// A copy of the store is taken, for [`Fault::RollBack`].
    Backup,
    /// Nothing happens, but the script lasts until now.
    Wait,
    /// Something goes wrong.
    Fault(Fault),
}
