//! Why a gateway could not start.

use std::io;
use std::path::PathBuf;

use moorline_core::config::Conflict;
use moorline_core::gateway::TooFewFiles;
use moorline_core::token::ShortSecret;

use crate::{redis_store, store};

/// Why a gateway could not start, or its settings could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration file is wrong at this line.
    #[error("{}, line {line}: {msg}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1.
        line: usize,
        /// The key, and what is wrong with it.
        msg: String,
    },
    /// Two settings cannot both hold.
    #[error(transparent)]
    Conflict(#[from] Conflict),
    /// The connection cap is above what the open-file limit allows.
    #[error(transparent)]
    Files(#[from] TooFewFiles),
    /// The token secret is too short.
    #[error(transparent)]
    Secret(#[from] ShortSecret),
    /// The API key could not be sent in a header.
    #[error("the API key is empty, or has a control character or a space at either end")]
    ApiKey,
    /// The old secret or the old API key is unusable.
    #[error("the old secret or API key cannot be used")]
    Old(#[source] Box<Self>),
    /// No request can be made to an issuer's `jwks_url`.
    #[error("the `jwks_url` of the issuer {issuer:?} cannot be used: {cause}")]
    Issuer {
        /// The issuer.
        issuer: String,
        /// Why.
        cause: String,
    },
    /// No token secret was given, and this data directory has none.
    #[error(
        "no token secret: set MOORLINE_SECRET, or point --data-dir at the directory in which \
         `moorline serve` runs (there is none in {})", .0.display()
    )]
    NoSecret(PathBuf),
    /// Another gateway has this data directory.
    #[error("the data directory {} is locked: another moorline is using it", .0.display())]
    Locked(PathBuf),
    /// The running gateway did not hand over, and carries on.
    #[error("cannot take over from the running gateway: {0}")]
    Takeover(String),
    /// The running gateway ended before it had handed over.
    #[error("the running gateway ended during the takeover")]
    Deserted,
    /// A webhook cannot be used as it is configured.
    #[error("the webhook {name:?}: {msg}")]
    Webhook {
        /// Its name.
        name: String,
        /// What is wrong.
        msg: String,
    },
    /// A certificate, key or OCSP response cannot be used.
    #[error("cannot use {}: {msg}", path.display())]
    Tls {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        msg: String,
    },
    /// The store could not open.
    #[error("cannot open {}", path.display())]
    Store {
        /// The database.
        path: PathBuf,
        /// Why.
        source: store::Error,
    },
    /// A store could not be copied, to a backup or from one.
    #[error("cannot copy {}", path.display())]
    Copy {
        /// The database that was to be copied.
        path: PathBuf,
        /// Why.
        source: store::Error,
    },
    /// Redis cannot be used.
    #[error("cannot use {server}")]
    Redis {
        /// Where it is.
        server: String,
        /// Why.
        source: redis_store::Error,
    },
    /// A node of a cluster would have made secrets of its own.
    #[error(
        "with Redis every node needs the same secrets: set MOORLINE_SECRET and MOORLINE_API_KEY"
    )]
    UnsharedSecrets,
    /// Gateways with stores of their own would have shared an address.
    #[error(
        "--reuse-port needs --redis-url, or clients of one address would reach different stores"
    )]
    UnsharedStore,
    /// The operating system refused.
    #[error("cannot {action}")]
    Io {
        /// What was tried.
        action: String,
        /// Why it failed.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { action: action.into(), source }
    }
}
