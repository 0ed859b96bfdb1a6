//! The client against a scripted gateway.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod calling;
mod connecting;
mod failover;
mod liveness;
mod presence;
mod publishing;
mod rig;
mod rights;
mod scenarios;
mod subscribing;
mod websocket;
