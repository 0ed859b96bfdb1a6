//! The client against a scripted gateway.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod calling;
mod connecting;
mod failover;
mod liveness;
mod publishing;
mod rig;
mod rights;
mod subscribing;
mod websocket;
