//! Counts the bytes of buffers for as long as anyone refers to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

/// A sum in which a buffer counts once, however many queues have a part of it.
#[derive(Debug, Default)]
pub(super) struct Ledger(Arc<AtomicUsize>);

struct Entry(Vec<u8>, Arc<AtomicUsize>);

impl Ledger {
    pub(super) fn enter(&self, mut buffer: Vec<u8>) -> Bytes {
        buffer.shrink_to_fit();
        self.0.fetch_add(buffer.len(), Relaxed);
        Bytes::from_owner(Entry(buffer, self.0.clone()))
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl AsRef<[u8]> for Entry {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0.len(), Relaxed);
    }
}
