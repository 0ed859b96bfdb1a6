//! Listens on a port, and deals its connections out to the shards in turn.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::Stream;
use moorline_core::config::Timeouts;
use socket2::{Domain, Socket, Type};
use tokio::io::Interest;
use tokio::sync::{Notify, mpsc};

use super::gate::{Gate, Pass};
use crate::shard::Accepted;
use crate::tls::Acceptor;
use crate::{Error, os};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// Accepted streams that may wait for one shard. Beyond that they wait in the kernel's backlog,
/// where they take no descriptor.
const WAITING: usize = 64;
/// The pause when accepting fails, most likely for want of descriptors.
const PAUSE: Duration = Duration::from_millis(100);
/// Unsent bytes that the kernel holds for one socket. Left alone it takes megabytes for a stalled
/// reader, and then reports no progress until a third of them have gone.
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 * 1024;

pub(super) struct Port {
    listener: TcpListener,
    addr: SocketAddr,
    shards: Vec<mpsc::Sender<(TcpStream, IpAddr, Pass)>>,
    pub(super) lobby: Arc<Lobby>,
}

/// One shard's end of a [`Port`].
pub(super) struct Door {
    streams: mpsc::Receiver<(TcpStream, IpAddr, Pass)>,
}

/// Connections that a takeover has found between two requests. A port whose gate is open deals
/// them out as if they were new.
#[derive(Default)]
pub(super) struct Lobby {
    guests: Mutex<Vec<TcpStream>>,
    bell: Notify,
}

impl Lobby {
    pub(super) fn guests(&self) -> MutexGuard<'_, Vec<TcpStream>> {
        self.guests.lock().expect("nothing panics while it holds the list")
    }

    pub(super) fn add(&self, stream: TcpStream) {
        self.guests().push(stream);
        self.bell.notify_one();
    }

    async fn next(&self) -> (TcpStream, IpAddr) {
        loop {
            let guest = self.guests().pop();
            match guest.map(|stream| (stream.peer_addr(), stream)) {
                Some((Ok(peer), stream)) => return (stream, peer.ip()),
                Some((Err(_), _)) => {}
                None => self.bell.notified().await,
            }
        }
    }
}

impl Port {
    /// Uses the `inherited` listener if that is at `addr`, where port 0 stands for any. Other
    /// processes of this user may listen on a port that `is_shared`.
    pub(super) fn bind(
        addr: SocketAddr,
        is_shared: bool,
        inherited: Option<&TcpListener>,
        shards: usize,
        timeouts: &Timeouts,
    ) -> Result<(Self, Vec<Door>), Error> {
        let (listener, addr) = listen(addr, is_shared, inherited, timeouts)
            .map_err(Error::io(format!("listen on {addr}")))?;
        let door = |_| {
            let (sender, streams) = mpsc::channel(WAITING);
            (sender, Door { streams })
        };
        let (shards, doors) = (0..shards).map(door).unzip();
        Ok((Self { listener, addr, shards, lobby: Arc::default() }, doors))
    }

    pub(super) fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Another descriptor of its listener.
    pub(super) fn share(&self) -> Result<OwnedFd, Error> {
        self.listener.try_clone().map(OwnedFd::from).map_err(Error::io("copy a descriptor"))
    }

    /// While the `gate` is closed, newcomers wait in the kernel's backlog.
    pub(super) async fn accept_until(self, gate: Gate, stopped: impl Future<Output = ()>) {
        let listener = os::watch(mio::net::TcpListener::from_std(self.listener))
            .expect("a new runtime can watch a socket");
        let accepting = async {
            let mut is_failing = false;
            for shard in self.shards.iter().cycle() {
                let pass = gate.enter().await;
                let accepted = tokio::select! {
                    biased;
                    () = gate.becomes(false) => continue,
                    guest = self.lobby.next() => Ok(guest),
                    // Unlike tokio's listener, this leaves the stream for any shard to watch.
                    new = listener.async_io(Interest::READABLE, |it| it.accept()) => {
                        new.map(|(stream, peer)| (stream.into(), peer.ip()))
                    }
                };
                match accepted {
                    Ok((stream, peer)) => {
                        is_failing = false;
                        _ = shard.send((stream, peer, pass)).await;
                    }
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        if !std::mem::replace(&mut is_failing, true) {
                            tracing::warn!(%error, addr = %self.addr, "cannot accept connections");
                        }
                        tokio::time::sleep(PAUSE).await;
                    }
                }
            }
        };
        tokio::select! {
            () = accepting => {}
            () = stopped => {}
        }
    }
}

/// Accepted sockets inherit the listener's options, which saves system calls on each.
fn listen(
    addr: SocketAddr,
    is_shared: bool,
    inherited: Option<&TcpListener>,
    timeouts: &Timeouts,
) -> io::Result<(TcpListener, SocketAddr)> {
    let is_wanted = |at: SocketAddr| at == addr || (addr.port() == 0 && at.ip() == addr.ip());
    let inherited = inherited.filter(|listener| listener.local_addr().is_ok_and(is_wanted));
    let socket = match inherited {
        Some(listener) => listener.try_clone()?.into(),
        None => Socket::new(Domain::for_address(addr), Type::STREAM, None)?,
    };
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(is_shared)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&os::keepalive(timeouts))?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_notsent_lowat(UNSENT_BYTES)?;
    if inherited.is_none() {
        socket.bind(&addr.into())?;
    }
    socket.listen(BACKLOG)?;
    let listener = TcpListener::from(socket);
    listener.local_addr().map(|addr| (listener, addr))
}

impl Door {
    /// Never ends: a shard stops by being told to.
    pub(super) async fn next(&mut self) -> (TcpStream, IpAddr, Pass) {
        match self.streams.recv().await {
            Some(accepted) => accepted,
            None => std::future::pending().await,
        }
    }

    pub(super) fn into_stream(
        self,
        tls: Option<Arc<Acceptor>>,
    ) -> impl Stream<Item = Accepted<TcpStream>> {
        futures_util::stream::unfold((self, tls), async |(mut door, tls)| {
            let (stream, peer, _) = door.next().await;
            Some((Accepted { stream, peer: Some(peer), tls: tls.clone() }, (door, tls)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accepted_socket_inherits_tcp_keepalive() -> io::Result<()> {
        let (listener, addr) =
            listen(([127, 0, 0, 1], 0).into(), false, None, &Timeouts::default())?;
        listener.set_nonblocking(false)?;
        let _client = TcpStream::connect(addr)?;
        let socket = Socket::from(listener.accept()?.0);
        let times = [socket.tcp_keepalive_time()?, socket.tcp_keepalive_interval()?];
        assert_eq!(times.map(|time| time.as_secs()), [120, 30]);
        assert_eq!((socket.keepalive()?, socket.tcp_keepalive_retries()?), (true, 3));
        Ok(())
    }
}
