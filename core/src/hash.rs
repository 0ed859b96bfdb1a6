//! Digests, and hash maps that the caller seeds, so that a run replays and peers still cannot aim
//! at a bucket.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use sha2::{Digest, Sha256};

/// A map for look-ups. Where order matters, use an `IndexMap`, a slab or a `BTreeMap`.
pub type Map<K, V> = HashMap<K, V, FixedState>;

/// An empty map whose layout depends on `seed`.
pub fn map<K, V>(seed: u64) -> Map<K, V> {
    HashMap::with_hasher(FixedState::with_seed(seed))
}

/// 128 bits of SHA-256 over `parts`, each with its length so that they cannot run together.
pub(crate) fn digest(parts: &[&[u8]]) -> [u8; 16] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u32).to_le_bytes());
        hash.update(part);
    }
    *hash.finalize().first_chunk().expect("SHA-256 has 32 bytes")
}
