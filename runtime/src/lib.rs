//! Moorline: a WebSocket gateway that never loses, doubles or reorders an acknowledged message.
//!
//! This crate is the gateway as a library, and the `moorline` command. Every decision is made in
//! [`core`]; what is here moves bytes, keeps time and writes to disk.
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! # let data_dir = dir.path();
//! let mut settings = moorline::Settings::new(data_dir);
//! settings.listen = "127.0.0.1:0".parse()?;
//! settings.api_listen = "127.0.0.1:0".parse()?;
//! let server = moorline::Server::start(settings)?;
//!
//! let token = server.token("alice", &["room:*"], &["room:*"]);
//! println!("connect to {} and say hello with {token}", server.url());
//! server.stop();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backup;
pub mod client;
mod data_dir;
mod error;
mod os;
mod outbound;
pub mod redis_store;
mod server;
mod settings;
pub mod shard;
pub mod store;
pub mod telemetry;
pub mod tls;
mod web;

pub use moorline_core as core;
pub use moorline_core::config::Config;
pub use moorline_core::token::Claims;

pub use client::Client;
pub use data_dir::{DataDir, Secret};
pub use error::Error;
pub use server::{Server, client_url, fresh_claims};
pub use settings::{Address, Directory, Settings, Threads};
