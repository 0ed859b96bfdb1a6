//! Who a client is, when a proxy stands between: `X-Forwarded-For` and the PROXY protocol.
//!
//! Anyone can send either, so each is believed only from the addresses that are listed for it. They
//! have a list each, because a TCP balancer passes on whatever `X-Forwarded-For` a client made up.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use ppp::{PartialResult, v1, v2};
use serde::Deserialize;

/// The most that is read of a PROXY header. Those of cloud balancers have about a hundred bytes.
pub const MAX_HEADER: usize = 4096;
/// The longest header of version 1, by its specification.
const MAX_LINE: usize = 107;

/// `[proxies]`: who may say what a client's address is.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Proxies {
    /// HTTP proxies, which append to `X-Forwarded-For`.
    pub forwarded_for: Vec<Network>,
    /// TCP balancers, which must begin each connection with a PROXY header.
    pub proxy_protocol: Vec<Network>,
}

impl Proxies {
    /// Whether a connection from `peer` begins with a PROXY header.
    pub fn sends_header(&self, peer: IpAddr) -> bool {
        includes(&self.proxy_protocol, peer)
    }

    /// The client of a request that came from `peer` with these `X-Forwarded-For` lines: the last
    /// address that is no proxy of ours. What stands before it is the client's own invention.
    pub fn client<'a>(
        &self,
        peer: IpAddr,
        lines: impl DoubleEndedIterator<Item = &'a [u8]>,
    ) -> IpAddr {
        let entries = lines.flat_map(|line| line.split(|&byte| byte == b','));
        let mut entries = entries.map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty());
        let mut client = peer;
        while includes(&self.forwarded_for, client)
            && let Some(before) = entries.next_back().and_then(address)
        {
            client = before.to_canonical();
        }
        client
    }
}

fn includes(networks: &[Network], address: IpAddr) -> bool {
    networks.iter().any(|network| network.0.contains(&address.to_canonical()))
}

/// Some proxies add the port, or brackets.
fn address(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?;
    let with_port = || text.parse().ok().map(|address: SocketAddr| address.ip());
    text.trim_matches(['[', ']']).parse().ok().or_else(with_port)
}

/// An address, or a range such as `10.0.0.0/8`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let single = |_| text.trim().parse().map(|address: IpAddr| address.to_canonical().into());
        let hint = |_| format!("{text:?} is not an address, nor a range such as \"10.0.0.0/8\"");
        text.trim().parse().or_else(single).map(Self).map_err(hint)
    }
}

/// A PROXY header, of version 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Its length in bytes.
    pub size: usize,
    /// The client. There is none in a balancer's own health check.
    pub client: Option<IpAddr>,
}

/// A connection did not begin with a PROXY header that can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this address is in `proxies.proxy_protocol`, so it must begin with a valid PROXY header")]
pub struct BadHeader;

impl Header {
    /// The header at the start of `bytes`, once it is whole.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>, BadHeader> {
        match bytes.first() {
            Some(b'P') => Self::text(bytes),
            _ => Self::binary(&bytes[..bytes.len().min(MAX_HEADER)]),
        }
    }

    /// `ppp` takes some beginnings of a good line for errors, so it is given only whole ones.
    fn text(bytes: &[u8]) -> Result<Option<Self>, BadHeader> {
        let Some(end) = bytes.iter().take(MAX_LINE).position(|&byte| byte == b'\n') else {
            let may_be = b"PROXY ".iter().zip(bytes).all(|(wanted, got)| wanted == got);
            return if may_be && bytes.len() < MAX_LINE { Ok(None) } else { Err(BadHeader) };
        };
        let client = match v1::Header::try_from(&bytes[..=end]).or(Err(BadHeader))?.addresses {
            v1::Addresses::Tcp4(ends) => Some(ends.source_address.into()),
            v1::Addresses::Tcp6(ends) => Some(ends.source_address.into()),
            v1::Addresses::Unknown => None,
        };
        Ok(Some(Self { size: end + 1, client }))
    }

    fn binary(bytes: &[u8]) -> Result<Option<Self>, BadHeader> {
        let header = match v2::Header::try_from(bytes) {
            Ok(header) => header,
            Err(error) if error.is_incomplete() && bytes.len() < MAX_HEADER => return Ok(None),
            Err(_) => return Err(BadHeader),
        };
        let client = match (header.command, header.addresses) {
            (v2::Command::Proxy, v2::Addresses::IPv4(ends)) => Some(ends.source_address.into()),
            (v2::Command::Proxy, v2::Addresses::IPv6(ends)) => Some(ends.source_address.into()),
            _ => None,
        };
        Ok(Some(Self { size: header.len(), client }))
    }
}
