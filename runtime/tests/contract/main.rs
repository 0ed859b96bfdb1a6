//! The `moorline` binary, judged from outside by what the documentation promises.
//!
//! WebSockets are tungstenite's, HTTP is ureq's and tokens are signed here, so that a mistake
//! cannot hide by being made on both ends. Each test starts its own server, on two threads. Tests
//! wait for conditions: they may assert that something was not early, but never that it was fast.

#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test, in helpers too")]

mod support;

mod api_port;
mod api_publish;
mod api_read;
mod backup;
mod centrifugo;
mod closing;
mod cluster;
mod command_line;
mod configuration;
mod console;
mod cursors;
mod deadlines;
mod erasing;
mod events;
mod exactly_once;
mod full_disk;
mod gaps;
mod heartbeats;
mod history;
mod issuers;
mod keys;
mod limits;
mod membership;
mod on_redis;
mod openapi;
mod overload;
mod presence;
mod proxies;
mod pub_and_sub;
mod publishing;
mod quotas;
mod restart;
mod restarts;
mod resuming;
mod review;
mod rights;
mod rotation;
mod shipping;
mod signals;
mod store_away;
mod subscribing;
mod telemetry;
mod tls;
mod tokens;
mod upgrade;
mod webhooks;
