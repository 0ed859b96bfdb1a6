//! TLS 1.3 and 1.2, on rustls: the gateway's certificates, a shard's sessions, and whom a client trusts.

mod acceptor;
mod der;
mod files;
mod session;
mod tally;
mod trust;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use tokio::io::{AsyncRead, AsyncWrite};

pub use acceptor::Acceptor;
pub use files::TlsFiles;
pub(crate) use session::{Ended, Session};
pub(crate) use tally::Failure;
pub use trust::Trust;

/// What a peer is told, in plain text, when it speaks that to a port with TLS.
pub(crate) const NOT_TLS: &str = "this port speaks TLS; use wss:// or https://";
/// The first byte of every TLS connection (RFC 8446 §5.1).
pub(crate) const HANDSHAKE_RECORD: u8 = 22;

/// The one application protocol that is offered or taken.
const HTTP_1: &[u8] = b"http/1.1";

/// A stream with TLS or without.
pub(crate) trait Io: std::any::Any + AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: std::any::Any + AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(
        deprecated,
        reason = "its lack is post-quantum key exchange, and tokens need `ring` anyway"
    )]
    let usual = rustls::crypto::ring::default_provider();
    // A client sends a share of the first alone, and P-384 is many times slower than the others.
    CryptoProvider { kx_groups: vec![X25519, SECP256R1, SECP384R1], ..usual }.into()
}
