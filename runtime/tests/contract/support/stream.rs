//! Dialling a server.

use std::net::SocketAddr;

use socket2::{Domain, Socket, Type};

use super::*;

/// A socket whose receive buffer does not grow, so that a reader who stops is soon behind.
pub(crate) fn dial(address: SocketAddr) -> Blocking {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(256 * KIB).unwrap();
    socket.set_tcp_nodelay(true).unwrap();
    socket.connect(&address.into()).unwrap();
    Blocking::new(socket.into(), PATIENCE).unwrap()
}
