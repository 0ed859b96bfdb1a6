//! The async client against a real gateway.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod calls;
mod failover;
mod faults;
mod quotas;
mod world;
