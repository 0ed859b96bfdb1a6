//! What lies beneath a connection's bytes: its address, and TLS or a PROXY header, which the adapter
//! takes off. A connection is accepted before those begin, so they count against its deadline, the
//! bound on guests and the budgets like the rest of it.

use std::net::IpAddr;

use bytes::Bytes;

use super::conn::{ConnId, State};
use super::{Cause, Gateway};
use crate::time::Now;
use crate::ws::upgrade::{Answer, Request};

impl Gateway {
    /// Says where a connection comes from: its socket's peer, or whom its PROXY header names.
    pub fn handle_address(&mut self, id: ConnId, address: IpAddr) {
        if let Some(conn) = self.conns.get_mut(id) {
            conn.address = Some(address.to_canonical());
        }
    }

    /// Whether a connection from `peer` begins with a [PROXY header](crate::proxies::Header).
    pub fn expects_header(&self, peer: IpAddr) -> bool {
        self.config.proxies.sends_header(peer)
    }

    /// Whether the connection is yet to finish its HTTP request, and has not been turned away.
    pub fn is_opening(&self, id: ConnId) -> bool {
        let state = self.conns.get(id).map(|conn| &conn.state);
        matches!(state, Some(State::Idle | State::Upgrading(_)))
    }

    /// [`handle_input`](Self::handle_input) of what a read has given once it is unwrapped, which may
    /// be nothing. The adapter is left holding `held` bytes that it cannot unwrap yet.
    pub fn handle_unwrapped(&mut self, now: Now, id: ConnId, bytes: &mut [u8], held: usize) {
        if let Some(conn) = self.conns.get_mut(id) {
            conn.beneath = held as u32;
            self.handle_input(now, id, bytes);
        }
    }

    /// The peer does not speak what the port wants beneath HTTP. It is told so in plain text.
    pub fn handle_stranger(&mut self, now: Now, id: ConnId, msg: &str) {
        self.now = now;
        if self.is_opening(id) {
            self.answer_http(id, Cause::PeerFault, &Answer::new(400, msg));
        }
    }

    /// Counts wrapped output that a stream has not taken against `buffers.output_size`, for as long
    /// as the result lives.
    pub fn count_output(&self, unsent: Vec<u8>) -> Bytes {
        self.backlog.ledger.enter(unsent)
    }

    pub(super) fn note_forwarding(&mut self, id: ConnId, request: &Request) {
        let lines = request.headers().get_all("x-forwarded-for").iter().map(|it| it.as_bytes());
        let address = &mut self.conns[id].address;
        *address = address.map(|peer| self.config.proxies.client(peer, lines));
    }
}
