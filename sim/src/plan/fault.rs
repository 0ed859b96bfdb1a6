//! What can go wrong in a run.

use crate::webhooks::Outage;

/// A direction of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// From the client.
    Up,
    /// To the client.
    Down,
    /// Both. As a count of bytes, whichever gets there first.
    Both,
}

/// Whose wall clock is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// This shard's.
    Shard(usize),
    /// The store's.
    Store,
    /// That of the backend, which signs tokens.
    Backend,
}

/// How a takeover ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Every connection moves.
    Succeeds,
    /// Every other connection cannot move, as with TLS.
    LeavesSome,
    /// The new shard dies, and the old one carries on.
    Fails,
}

/// Something that goes wrong. A `u64` is for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The client's connection is cut after so many more bytes.
    Cut(usize, Way, usize),
    /// Every connection that is opened meanwhile is cut after so many bytes from the gateway.
    Bounce(usize, u64),
    /// What the client sends on its present connection, or else after the upgrade of its next one,
    /// arrives this late: perhaps after it has resumed on another.
    Straggle(usize, bool, u64),
    /// Every connection is cut at once.
    Storm,
    /// This site's bytes are held, and arrive afterwards. Long enough, it is a partition.
    Stall(usize, Way, u64),
    /// This site's connections die without a word, and no new one gets through meanwhile.
    BlackHole(usize, u64),
    /// This shard's connections die without a word, and dials to it get no answer meanwhile.
    Vanish(usize, u64),
    /// The client dies, and starts again from the positions that it saved.
    CrashClient(usize, u64),
    /// The client's process is frozen: no timer fires and nothing is read.
    Freeze(usize, u64),
    /// The client's handlers are blocked, while the client itself runs.
    SlowReader(usize, u64),
    /// This shard dies, while the store and the others go on.
    CrashShard(usize, u64),
    /// This shard is stopped in good order, and started again.
    StopShard(usize, u64),
    /// This shard closes its connections one after another, and is started again.
    Drain(usize, u64),
    /// This shard pauses for a new one to take over. Only the queue driver can move a connection,
    /// so under turmoil it always carries on.
    Takeover(usize, Fate, u64),
    /// Every shard dies, and the store with them.
    CrashNode(u64),
    /// The store starts again under running shards.
    RestartStore,
    /// No commit begins.
    StallStore(u64),
    /// Commits fail before they do anything.
    FailCommits(u64),
    /// Commits succeed, and are reported as failed.
    LoseReplies(u64),
    /// SQLite refuses to write, so transactions are rolled back half-way.
    BreakDisk(u64),
    /// The webhook's backend fails in this way.
    Backend(Outage, u64),
    /// The storage budget is used up.
    Full(u64),
    /// Another program takes all the free space on the disk.
    FillDisk(u64),
    /// The store goes back to the last [`Step::Backup`](super::Step::Backup), or is wiped if there was none.
    RollBack,
    /// This clock steps to being so many milliseconds off.
    Skew(Clock, i64),
    /// The provider signs with a key that nobody has seen, and withdraws the others or does not.
    RotateKeys(bool),
    /// The provider's keys cannot be fetched.
    ProviderDown(u64),
    /// Someone presents a token that has been used.
    ReplayToken,
    /// Someone presents a resume token that this client has since replaced.
    ReplayResume(usize),
    /// A copy of this client resumes its session and publishes once, as a duplicated tab would.
    Twin(usize),
}

impl Fault {
    /// For how long it lasts; 0 if it is over at once.
    pub fn duration(self) -> u64 {
        match self {
            Self::Bounce(_, span)
            | Self::Straggle(.., span)
            | Self::Stall(.., span)
            | Self::BlackHole(_, span)
            | Self::Vanish(_, span)
            | Self::CrashClient(_, span)
            | Self::Freeze(_, span)
            | Self::SlowReader(_, span)
            | Self::CrashShard(_, span)
            | Self::StopShard(_, span)
            | Self::Drain(_, span)
            | Self::Takeover(.., span)
            | Self::CrashNode(span)
            | Self::StallStore(span)
            | Self::FailCommits(span)
            | Self::LoseReplies(span)
            | Self::ProviderDown(span)
            | Self::BreakDisk(span)
            | Self::Backend(_, span)
            | Self::FillDisk(span)
            | Self::Full(span) => span,
            _ => 0,
        }
    }
}
