//! Where a server listens.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Error, Result, ensure};
use moorline::tls::Trust;
use rustix::io::Errno;
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};
use socket2::{Domain, Socket, Type};
use tungstenite::handshake::client::generate_key;
use tungstenite::http::Uri;

/// A `ws://` or `wss://` URL, resolved.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    /// The HTTP request that opens each connection.
    pub(crate) request: String,
    /// The name to ask for, if there is TLS.
    name: Option<ServerName<'static>>,
    tls: Option<Arc<ClientConfig>>,
}

impl Endpoint {
    /// Makes a `wss://` URL usable, with the certificates in the file `ca`, or else the system's.
    pub(crate) fn trusting(mut self, ca: Option<PathBuf>) -> Result<Self> {
        if self.name.is_some() {
            let trust = match ca {
                Some(ca) => Trust::file(ca)?,
                None => Trust::system()?,
            };
            // Each connection stands for another client, which would have no ticket.
            let mut config = trust.config();
            config.resumption = Resumption::disabled();
            self.tls = Some(config.into());
        }
        Ok(self)
    }

    /// The TLS for one more connection, if there is any.
    pub(super) fn session(&self) -> Result<Option<Box<ClientConnection>>> {
        let Some((config, name)) = self.tls.clone().zip(self.name.clone()) else { return Ok(None) };
        Ok(Some(ClientConnection::new(config, name)?.into()))
    }

    /// Connects the client of this `number`. On loopback, clients come from many addresses: once
    /// half of one address's ports lead to the server, Linux searches them all at every `connect`.
    pub(crate) fn dial(&self, number: usize, blocks: bool) -> Result<Socket> {
        ensure!(!blocks || self.name.is_none(), "this workload does not speak TLS");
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
        let has_tls = uri.scheme_str() == Some("wss");
        ensure!(
            has_tls || uri.scheme_str() == Some("ws"),
            "the URL must start with ws:// or wss://"
        );
        let host = uri.host().context("the URL has no host")?;
        let name =
            has_tls.then(|| host.trim_matches(['[', ']']).to_owned().try_into()).transpose()?;
        let host = format!("{host}:{}", uri.port_u16().unwrap_or(if has_tls { 443 } else { 80 }));
        // A name such as `localhost` may have both kinds of address; gateways default to IPv4.
        let address = host.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        let request = format!(
            "GET {} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n\r\n",
            uri.path_and_query().map_or("/", |path| path.as_str()),
            generate_key(),
        );
        Ok(Self { address: address.context("the host has no address")?, request, name, tls: None })
    }
}
