//! A queue for room in a budget, which is served from both ends in turn.
//!
//! The oldest is served so that nobody starves. The newest is served so that a crowd which is stuck
//! does not keep out everyone who comes after it.

use std::collections::VecDeque;

#[derive(Debug)]
pub(super) struct Waitlist<T> {
    waiting: VecDeque<T>,
    is_turn_of_newest: bool,
}

impl<T> Default for Waitlist<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), is_turn_of_newest: false }
    }
}

impl<T> Waitlist<T> {
    pub(super) fn push(&mut self, waiter: T) {
        self.waiting.push_back(waiter);
    }

    /// Gives it the place that is served last.
    pub(super) fn push_to_middle(&mut self, waiter: T) {
        self.waiting.insert(self.waiting.len() / 2, waiter);
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        let next =
            if self.is_turn_of_newest { self.waiting.pop_back() } else { self.waiting.pop_front() };
        self.is_turn_of_newest ^= next.is_some();
        next
    }

    pub(super) fn retain(&mut self, still_waits: impl FnMut(&T) -> bool) {
        self.waiting.retain(still_waits);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.waiting.iter()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }
}
