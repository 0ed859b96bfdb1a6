//! Where a server listens.

use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use tungstenite::handshake::client::generate_key;
use tungstenite::http::Uri;

/// A `ws://` URL, resolved.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    /// The HTTP request that opens each connection.
    pub(super) request: String,
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        let uri: Uri = url.parse()?;
        ensure!(uri.scheme_str() == Some("ws"), "the URL must start with ws://");
        let host = uri.host().context("the URL has no host")?;
        let host = format!("{host}:{}", uri.port_u16().unwrap_or(80));
        // A name such as `localhost` may have both kinds of address; gateways default to IPv4.
        let address = host.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        let request = format!(
            "GET {} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n\r\n",
            uri.path_and_query().map_or("/", |path| path.as_str()),
            generate_key(),
        );
        Ok(Self { address: address.context("the host has no address")?, request })
    }
}
