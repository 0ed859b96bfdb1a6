//! Hash maps seeded by the caller, so that a run replays and peers still cannot aim at a bucket.

use std::collections::HashMap;

use foldhash::fast::FixedState;

/// A map for look-ups. Where order matters, use an `IndexMap`, a slab or a `BTreeMap`.
pub type Map<K, V> = HashMap<K, V, FixedState>;

/// An empty map whose layout depends on `seed`.
pub fn map<K, V>(seed: u64) -> Map<K, V> {
    HashMap::with_hasher(FixedState::with_seed(seed))
}
