//! Events in the order of their times, and in the order in which they were added among equals.

use std::collections::BTreeMap;

use crate::Time;

#[derive(Debug)]
pub(crate) struct Agenda<E> {
    events: BTreeMap<(Time, u64), E>,
    added: u64,
}

impl<E> Default for Agenda<E> {
    fn default() -> Self {
        Self { events: BTreeMap::new(), added: 0 }
    }
}

impl<E> Agenda<E> {
    pub(crate) fn add(&mut self, at: Time, event: E) {
        self.added += 1;
        self.events.insert((at, self.added), event);
    }

    pub(crate) fn next_time(&self) -> Option<Time> {
        self.events.first_key_value().map(|(&(at, _), _)| at)
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<E> {
        Some(self.events.first_entry().filter(|entry| entry.key().0 <= now)?.remove())
    }
}
