//! Webhooks' cursors. See [`backlog`](crate::store::backlog).

use super::logs::Reach;
use super::{Done, Engine, Tables, Transaction};
use crate::name::{Name, Pattern};
use crate::position::Position;
use crate::store::backlog::{Ask, Lag, Setback, Step, Told};
use crate::store::{Append, Reply};
use crate::webhook::Webhook;

/// A webhook's cursor that is behind.
#[derive(Clone, Debug)]
pub struct Behind {
    /// Its channel.
    pub channel: Name,
    /// Where it is.
    pub at: Position,
    /// Its failures.
    pub setback: Setback,
}

/// Keeps each webhook's cursors that are behind, and their totals.
pub trait Backlogs: Transaction {
    /// Whether the asker is the one who delivers this webhook. Where there are several, the store
    /// lets one at a time.
    fn may_deliver(&mut self, hook: &Name) -> Done<Self, bool>;

    /// Where the cursor is, if it is behind.
    fn behind(&mut self, hook: &str, channel: &str) -> Done<Self, Option<Position>>;

    /// At `most` so many cursors with no setback, in the order of their channels, after this one.
    fn clear_after(&mut self, hook: &str, after: &str, most: usize) -> Done<Self, Vec<Behind>>;

    /// At `most` so many that have rested, by their failures, the end of their rest and their channels.
    fn rested(&mut self, hook: &str, most: usize) -> Done<Self, Vec<Behind>>;

    /// Moves these cursors and clears their setbacks. One that has `true` is at its head, and leaves.
    fn pass(&mut self, hook: &str, steps: &[(&Step, bool)]) -> Done<Self>;

    /// Gives the cursor a setback and a rest until `due`, if it is at the step's `from`.
    fn set_back(&mut self, hook: &str, step: &Step, setback: Setback, due: u64) -> Done<Self>;

    /// The totals.
    fn lag(&mut self, hook: &str) -> Done<Self, Lag>;
}

/// What a store keeps of a webhook's settings, to tell at a start whether it follows other channels.
pub fn patterns(hook: &Webhook) -> String {
    hook.channels.iter().map(Pattern::as_str).collect::<Vec<_>>().join("\n")
}

impl<T: Tables> Engine<'_, T> {
    pub(super) fn serve_backlog(&mut self, hook: &Name, ask: &Ask) -> Done<T, Reply> {
        let may_deliver = self.tables.may_deliver(hook)?;
        Ok(Reply::Backlog(match ask {
            Ask::Lag => Told::Lag(self.tables.lag(hook)?),
            Ask::Fetch(_) if !may_deliver => Told::Fetched(Vec::new()),
            Ask::Fetch(fetch) => Told::Fetched(self.fetch_backlog(hook, fetch.clone())?),
            Ask::Advance(..) if !may_deliver => Told::Stale,
            Ask::Advance(steps, append) => self.advance(hook, steps, append)?,
            Ask::SetBack(steps, setback, rest) => {
                for step in steps.iter().filter(|_| may_deliver) {
                    self.tables.set_back(hook, step, *setback, self.after(*rest))?;
                }
                return Ok(Reply::Done);
            }
        }))
    }

    /// The offset after which the channel's messages must stay, because a webhook is still there.
    pub(super) fn undelivered_after(&mut self, channel: &str) -> Done<T, u64> {
        let mut least = u64::MAX;
        for hook in self.config.webhooks.iter().filter(|hook| hook.follows(channel)) {
            let behind = self.tables.behind(&hook.name, channel)?;
            least = behind.map_or(least, |at| at.offset.min(least));
        }
        Ok(least)
    }

    fn advance(&mut self, hook: &str, steps: &[Step], append: &Append) -> Done<T, Told> {
        // Every step is looked at, so that a store which is far away can fetch for all at once.
        let (mut is_stale, mut moves) = (false, Vec::with_capacity(steps.len()));
        for step @ Step { channel, from, to } in steps {
            is_stale |= self.tables.behind(hook, channel)? != Some(*from);
            let head = self.tables.head(channel)?;
            if to.offset < head.offset {
                self.tables.foresee(channel, to.offset + 1, Reach::default());
            }
            moves.push((step, *to == head));
        }
        for step in steps {
            is_stale = is_stale || self.is_lost(&step.channel, step.to)?;
        }
        if is_stale {
            return Ok(Told::Stale);
        }
        if !self.reserve_response(append) {
            return Ok(Told::NoRoom);
        }
        self.tables.pass(hook, &moves)?;
        self.append_response(append).map(Told::Advanced)
    }
}
