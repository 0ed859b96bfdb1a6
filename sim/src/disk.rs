//! A disk whose free space another program may take.

use std::sync::{Arc, Mutex, MutexGuard};

use moorline::store::{Disk, Survey};

const CAPACITY: u64 = 1 << 40;

#[derive(Clone, Debug, Default)]
pub(crate) struct SimDisk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
pub(crate) struct State {
    pub space: Space,
    reserved: u64,
    /// What the store has given up of its reserve, which the other program leaves alone.
    lent: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Space {
    #[default]
    Plenty,
    /// It goes just after the store has looked, so that a write is the first to find out.
    Vanishing,
    Gone,
}

impl SimDisk {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a run has one thread")
    }
}

impl Disk for SimDisk {
    fn survey(&mut self) -> Option<Survey> {
        let State { space, reserved, lent } = *self.state();
        let free = if space == Space::Gone { lent } else { CAPACITY / 2 };
        Some(Survey { capacity: CAPACITY, free, reserved, database: 0 })
    }

    fn reserve(&mut self, bytes: u64) {
        let mut state = self.state();
        if bytes < state.reserved && state.space == Space::Vanishing {
            state.space = Space::Gone;
        }
        state.lent = (state.lent + state.reserved).saturating_sub(bytes);
        state.reserved = bytes;
    }
}
