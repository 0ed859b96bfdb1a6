//! The checks behind the fuzz targets. Each target's `check` takes any bytes, and panics if
//! Moorline breaks a rule on them. `docs/fuzzing.md` lists the rules.
#![cfg(any(test, feature = "libfuzzer"))]

pub mod client;
pub mod frames;
pub mod gateway;
pub mod handshake;
pub mod messages;
pub mod tokens;

mod cluster;
#[cfg(test)]
mod corpus;
mod fixture;
mod ledger;
mod peer;
mod said;
mod scenario;
mod shard;
