//! What a store owes its shards, asked in the store's vocabulary with time passed in.
//!
//! Only `rig` and `sqlite` know which store it is, so another needs only a rig of its own.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test, in helpers too")]

mod rig;

mod backlog;
mod clocks;
mod cursors;
mod erasing;
mod expiry;
mod long_lived_tokens;
mod quotas;
mod reads;
mod recovery;
mod room;
mod sqlite;
