//! Presence when notices are lost, the store fails or a shard dies.
