//! The gateway's state machine on the SQLite store, driven by hand: time is passed in, the store's
//! replies can be held or lost, and sockets can refuse writes. No test here waits for anything.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test, in helpers too")]

mod rig;

mod admission;
mod amendments;
mod audit;
mod backpressure;
mod budgets;
mod commits;
mod cursors;
mod delivery;
mod draining;
mod events;
mod fairness;
mod inspection;
mod leftovers;
mod lifecycle;
mod liveness;
mod presence;
mod presence_faults;
mod probes;
mod receipts;
mod redelivery;
mod repeats;
mod resuming;
mod rooms;
mod sessions;
mod subscribing;
mod takeover;
