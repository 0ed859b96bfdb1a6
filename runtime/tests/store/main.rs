//! What a store owes its shards, asked in the store's vocabulary with time passed in.
//!
//! The store is SQLite, or the Redis that `TEST_REDIS_SERVER` names. `erasing`, `room` and `sqlite`
//! look at SQLite's files, and `on_redis` has what only Redis can do wrong.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test, in helpers too")]

mod backend;
#[path = "../shared/redis.rs"]
mod redis;
mod rig;
#[path = "../shared/signal.rs"]
mod signal;

mod backlog;
mod clocks;
mod cursors;
mod erasing;
mod expiry;
mod long_lived_tokens;
mod marks;
mod on_redis;
mod quotas;
mod reads;
mod recovery;
mod room;
mod sqlite;
