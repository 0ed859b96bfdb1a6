//! SIGTERM.

use std::net::TcpStream;

use rustix::process::Signal;

use crate::support::*;

/// A gateway that has been told to drain, and will take some seconds over it. Its first connection
/// is the last of its shard to be closed.
fn draining() -> (Server, Vec<Conn>) {
    let mut server = Server::start();
    let conns = (0..120).map(|_| server.reader("c", json!({}))).collect();
    server.process.signal(Signal::TERM);
    eventually("it is not ready", || server.api("GET /readyz", "").status == 503);
    (server, conns)
}

#[test]
fn those_whose_turn_has_not_come_are_served_and_nobody_new_is() {
    let (mut server, mut conns) = draining();
    eventually("it stops listening", || TcpStream::connect(server.address).is_err());
    conns[119].expect_refusal(1012);
    assert_eq!(server.api("GET /healthz", "").status, 200);
    server.post("c", 1);
    conns[0].expect_messages([1]);
    assert_like!(conns[0].publish("d", 1), {"offset": 1});
    let mut first = conns.remove(0);
    drop(conns);
    first.expect_refusal(1012);
    drop(first);
    assert!(server.process.wait().success());
}

#[test]
fn a_second_signal_ends_it_at_once() {
    let (mut server, mut conns) = draining();
    conns[0].publish("d", 1);
    server.process.signal(Signal::INT);
    assert!(server.process.wait().success());
    assert!(conns[0].socket.read().is_err(), "its turn had not come");
    assert_eq!(server.home.start().head("d"), 1);
}
