//! Every decision that Moorline makes, with no I/O, clock, thread or randomness of its own.

pub mod api;
pub mod backoff;
pub mod breaker;
pub mod client;
pub mod code;
pub mod config;
pub mod dedup;
pub mod gateway;
pub mod hash;
pub mod heartbeat;
pub mod id;
pub mod issuers;
pub mod name;
pub mod position;
pub mod quota;
pub mod rate;
pub mod refusal;
pub mod resume;
pub mod rights;
pub mod rules;
pub mod store;
pub mod time;
pub mod timers;
pub mod token;
pub mod wire;
pub mod ws;
