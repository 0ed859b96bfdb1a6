//! Channels' messages, and removing them by retention and by erasure.

use std::time::Duration;

use super::{Done, Engine, Tables, Transaction};
use crate::config::Config;
use crate::events::{Event, What};
use crate::id::SessionId;
use crate::name::Name;
use crate::position::Position;
use crate::rules::Policy;
use crate::store::{Reply, Request, records};
use crate::time::millis;

/// The work after which a step of removal ends, in runs.
pub const STEP_WORK: usize = 256;

/// What is kept about a channel beside its messages. One that was never used has the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// The newest message.
    pub head: Position,
    /// The last message that was removed.
    pub floor: Position,
    /// The bodies of the messages kept.
    pub bytes: u64,
    /// No message that is kept has an earlier stamp.
    pub oldest: u64,
    /// When the channel was last written to.
    pub touched: u64,
}

impl Summary {
    /// How many messages are kept.
    pub fn messages(&self) -> u64 {
        self.head.offset - self.floor.offset
    }

    /// Whether `policy` wants the oldest message gone.
    pub fn overflows(&self, policy: &Policy, now: u64) -> bool {
        let age = Duration::from_millis(now.saturating_sub(self.oldest));
        policy.drops_oldest(age, self.messages(), self.bytes)
    }

    /// Whether the channel may be forgotten, with its cursors.
    pub fn is_quiet(&self, config: &Config, now: u64) -> bool {
        self.messages() == 0 && self.touched + millis(config.retention.quiet_channels) <= now
    }
}

/// How far a reader of runs may go on. A store that is far away fetches that much at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// At most so many messages.
    pub messages: u64,
    /// At most so many bytes.
    pub bytes: usize,
    /// Towards older messages.
    pub is_backward: bool,
}

impl Reach {
    pub(super) fn forward(messages: u64, bytes: usize) -> Self {
        Self { messages, bytes, is_backward: false }
    }
}

/// Keeps channels.
pub trait Logs: Transaction {
    /// The channel, whether or not it has ever been used.
    fn summary(&mut self, channel: &str) -> Done<Self, Summary>;

    /// Its newest message.
    fn head(&mut self, channel: &str) -> Done<Self, Position> {
        Ok(self.summary(channel)?.head)
    }

    /// Shows `visit` the packed messages among which `offset` is, and the position before them. The
    /// offset is that of a message which is kept.
    fn with_run<V>(
        &mut self,
        channel: &str,
        offset: u64,
        reach: Reach,
        visit: impl FnOnce(Position, &[u8]) -> V,
    ) -> Done<Self, V>;

    /// Says that [`with_run`](Self::with_run) may soon be asked this.
    fn foresee(&mut self, _channel: &str, _offset: u64, _reach: Reach) {}

    /// Appends a message, puts the cursors of the webhooks that follow the channel into their
    /// backlogs, and tells the channel's watchers.
    fn push(&mut self, channel: &str, body: &[u8]) -> Done<Self, Position>;

    /// Appends a message to `$events`, however full the store is.
    fn push_event(&mut self, body: &[u8]) -> Done<Self>;

    /// The bytes whose removal is as much work as that of a run.
    fn removal_unit(&self) -> u64;

    /// Removes the messages up to the floor of `left`, which is the summary without them.
    fn raise_floor(&mut self, channel: &str, left: Summary) -> Done<Self>;

    /// Gets rid of whatever bytes are left of the channel's removed messages.
    fn wipe(&mut self, channel: &str) -> Done<Self>;
}

impl<T: Tables> Engine<'_, T> {
    /// Removes the channel's oldest messages while its policy says so. Gives the work that it did.
    pub fn trim(&mut self, channel: &str) -> Done<T, usize> {
        let (policy, now) = (self.config.policy(channel), self.time.steady);
        if !self.tables.summary(channel)?.overflows(&policy, now) {
            return Ok(0);
        }
        let held = self.undelivered_after(channel)?;
        self.remove_oldest(channel, |it| it.floor.offset < held && it.overflows(&policy, now))
    }

    pub(super) fn erase(&mut self, channel: &Name, through: u64) -> Done<T, Reply> {
        let head = self.tables.head(channel)?.offset;
        if through > head {
            return Ok(Reply::BeyondHead(head));
        }
        // Also if they had expired, since a shard's cache may outlast that.
        self.amend(channel, None)?;
        self.remove_oldest(channel, |summary| summary.floor.offset < through)?;
        if self.tables.summary(channel)?.floor.offset < through {
            return Ok(Reply::Unfinished(Box::new(Request::Erase(channel.clone(), through))));
        }
        self.tables.wipe(channel).map(|()| Reply::Erased { is_wiped: true })
    }

    /// Removes messages while the oldest `must_go`, or until it has done a step's work, which it
    /// gives. Bytes count as well as runs.
    fn remove_oldest(
        &mut self,
        channel: &str,
        must_go: impl Fn(&Summary) -> bool,
    ) -> Done<T, usize> {
        let (first, unit) = (self.tables.summary(channel)?, self.tables.removal_unit());
        let work =
            |runs: usize, left: &Summary| runs.max(((first.bytes - left.bytes) / unit) as usize);
        let (mut left, mut runs) = (first, 0);
        while work(runs, &left) < STEP_WORK && must_go(&left) {
            runs += 1;
            // Often only a message or two must go, so it looks further the more it has removed.
            let ahead = 8 * (1 + left.floor.offset - first.floor.offset);
            let reach = Reach::forward(ahead, unit as usize * STEP_WORK);
            self.tables.with_run(channel, left.floor.offset + 1, reach, |before, packed| {
                for record in records(packed).skip((left.floor.offset - before.offset) as usize) {
                    left.oldest = record.stamp;
                    if !must_go(&left) {
                        break;
                    }
                    left.floor = Position::new(left.floor.offset + 1, record.id);
                    left.bytes -= record.body.len() as u64;
                }
            })?;
        }
        if runs > 0 {
            self.tables.raise_floor(channel, left)?;
        }
        Ok(work(runs, &left))
    }

    /// Appends the event, if its kind is wanted. A full store does not stop it: its cause must go
    /// on when the store is full, and cannot be committed without it.
    pub(super) fn emit(&mut self, user: &str, session: SessionId, what: What<'_>) -> Done<T> {
        let event = Event { what, user, session };
        if self.config.events.wants(event.kind()) {
            self.tables.push_event(&event.body())?;
        }
        Ok(())
    }
}
