//! What a node keeps in memory between transactions. None of it is needed to be right.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use moorline_core::config::Config;
use moorline_core::name::Name;

use super::draft::Effects;
use super::layout::{Field, Key};
use super::snapshot::Snapshot;
use super::survey::Space;

/// The tables that a publish needs. With them in memory it reads nothing from Redis.
const REMEMBERED: [Key; 2] = [Key::Holds, Key::Members];
/// Milliseconds after which what has not been used is forgotten. A shard checks each of its
/// sessions twice in that time, so those that are connected stay.
const MEMORY: u64 = 60_000;

#[derive(Debug)]
pub(super) struct Node {
    /// Random, and new at each start.
    pub id: u64,
    pub config: Arc<Config>,
    /// The steady time since which shards have been able to reach the store, as far as it knows.
    pub started: u64,
    pub space: Space,
    /// Users who have met their quota, and whose spending is therefore read before each publish.
    pub near_quota: HashSet<Name>,
    /// The duties that it had when it last looked.
    pub duties: HashSet<Name>,
    /// Channels with a limit on their size, each with the runs that it has added since it trimmed it.
    pub untrimmed: HashMap<Name, usize>,
    /// Whether some of them cannot wait for the next sweep.
    pub is_trim_due: bool,
    /// How many times it has removed messages from a channel.
    pub trims: usize,
    /// Fields as it last saw them, and whether it has used them lately.
    memory: HashMap<Field, (Box<[u8]>, Cell<bool>)>,
    forget_at: u64,
}

impl Node {
    pub(super) fn new(id: u64, config: Arc<Config>) -> Self {
        Self {
            id,
            config,
            started: 0,
            space: Space::default(),
            near_quota: HashSet::new(),
            duties: HashSet::new(),
            untrimmed: HashMap::new(),
            is_trim_due: false,
            trims: 0,
            memory: HashMap::new(),
            forget_at: 0,
        }
    }

    pub(super) fn recollection(&self, field: &Field) -> Option<&[u8]> {
        let (value, is_used) = self.memory.get(field)?;
        is_used.set(true);
        Some(value)
    }

    /// Takes in a transaction that has been committed.
    pub(super) fn learn(&mut self, snapshot: Snapshot, effects: Effects) {
        let read = snapshot.fields.into_iter().map(|(field, found)| (field, found.value));
        for (field, value) in read.chain(effects.fields).filter(|it| REMEMBERED.contains(&it.0.0)) {
            _ = match value {
                Some(value) => self.memory.insert(field, (value[..].into(), Cell::new(true))),
                None => self.memory.remove(&field),
            };
        }
        for (duty, is_ours) in effects.duties {
            _ = if is_ours { self.duties.insert(duty) } else { self.duties.remove(&duty) };
        }
        self.trims += effects.appends.trimmed.len();
        self.space.take(effects.appends.bytes);
        for channel in effects.appends.channels() {
            let policy = self.config.policy(channel);
            if policy.max_messages.is_some() || policy.max_bytes.is_some() {
                self.note_untrimmed(channel);
            }
        }
    }

    /// Forgets what it has not used for a while.
    pub(super) fn tidy(&mut self, now: u64) {
        if self.forget_at <= now {
            self.forget_at = now + MEMORY;
            self.memory.retain(|_, (_, is_used)| is_used.take());
            self.memory.shrink_to(2 * self.memory.len());
            self.near_quota = HashSet::new();
        }
    }
}
