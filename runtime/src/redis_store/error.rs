//! Why Redis cannot be used.

use std::path::PathBuf;

use super::FORMAT;

/// Why Redis cannot be used, or a transaction failed. None of these holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The connection failed, or Redis refused a command.
    #[error("{0}")]
    Redis(redis::RedisError),
    /// A dial, a write or a read has timed out.
    #[error("it did not answer in time: it is busy, stopped or cut off")]
    Silent,
    /// The settings cannot be used.
    #[error("{0}")]
    Settings(&'static str),
    /// A certificate or key cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// Why.
        cause: std::io::Error,
    },
    /// No Sentinel led to a primary. This is what each said.
    #[error("no Sentinel led to the primary: {0}")]
    NoPrimary(String),
    /// It runs with `cluster-enabled yes`.
    #[error(
        "it is a Redis Cluster, which Moorline cannot use; give it one primary, with replicas and \
         Sentinel if it must fail over"
    )]
    Cluster,
    /// It is a Sentinel.
    #[error(
        "it is a Sentinel; write redis+sentinel://HOST:PORT/NAME to reach the primary through it"
    )]
    Sentinel,
    /// It is a replica.
    #[error("it is a replica; give the primary's address, or Sentinel's")]
    Replica,
    /// It has this version.
    #[error("it has version {0}, and Moorline needs Redis 7.0 or later, or Valkey")]
    TooOld(String),
    /// These settings must change.
    #[error(
        "it could lose or evict acknowledged messages; set {0} in its configuration, or accept the \
         loss with `accept_data_loss = true` under [redis]"
    )]
    Unsafe(String),
    /// It does not show its settings.
    #[error(
        "it does not answer CONFIG GET, so Moorline cannot check that it syncs each write; if its \
         provider promises that, set `assume_durable = true` under [redis]"
    )]
    Unverifiable,
    /// The ACL user may not run these commands.
    #[error(
        "its ACL does not let this user run {0} on the keys and channels that start with the prefix"
    )]
    Forbidden(String),
    /// Too few replicas confirmed a write in time.
    #[error("{confirmed} of the {wanted} replicas that must have each write confirmed it in time")]
    Unreplicated {
        /// Those that did.
        confirmed: usize,
        /// Those that had to.
        wanted: usize,
    },
    /// A later Moorline wrote this data.
    #[error("its data has a format newer than this Moorline's {FORMAT}; it is untouched")]
    NewerFormat,
    /// Something that was stored cannot be read.
    #[error("its data is damaged, or is another program's: {0}")]
    Damaged(&'static str),
    /// Other nodes got in between at every try.
    #[error("a transaction did not get through, however often it was tried")]
    Contended,
    /// The connection has been lost.
    #[error("the connection is lost")]
    Away,
}

impl From<redis::RedisError> for Error {
    fn from(error: redis::RedisError) -> Self {
        // The system's own words for a socket's timeout are "Resource temporarily unavailable".
        if error.is_timeout() { Self::Silent } else { Self::Redis(error) }
    }
}
