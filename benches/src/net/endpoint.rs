//! Where a server listens.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};
use tungstenite::handshake::client::generate_key;
use tungstenite::http::Uri;

/// A `ws://` URL, resolved.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    /// The HTTP request that opens each connection.
    pub(crate) request: String,
}

impl Endpoint {
    /// Connects the client of this `number`. On loopback, clients come from many addresses: once
    /// half of one address's ports lead to the server, Linux searches them all at every `connect`.
    pub(crate) fn dial(&self, number: usize, blocks: bool) -> Result<Socket> {
        let address = self.address;
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_nonblocking(!blocks)?;
        if address.is_ipv4() && address.ip().is_loopback() {
            let source = Ipv4Addr::new(127, 0, 1, 1 + (number % 250) as u8);
            socket.bind(&SocketAddr::from((source, 0)).into())?;
        }
        match socket.connect(&address.into()) {
            Err(error) if Errno::from_io_error(&error) != Some(Errno::INPROGRESS) => {
                Err(error).with_context(|| format!("cannot connect to {address}"))
            }
            _ => Ok(socket),
        }
    }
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
