//! Real sockets, in an `epoll` of the shard's own that tokio watches as one descriptor.
//!
//! A socket takes 8 bytes here. Registered with tokio, and with a waker, it would take over 400.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::{Context, Poll};
use std::time::Duration;

use mio::{Events, Interest, Token};
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;

use super::Network;

/// The events that are taken in one turn.
const EVENTS: usize = 1024;

pub(crate) struct Tcp {
    sockets: Vec<Option<Socket>>,
    poll: AsyncFd<mio::Poll>,
    events: Events,
}

/// Events come only when something changes, so what they said is kept until a call finds otherwise.
struct Socket {
    stream: mio::net::TcpStream,
    is_readable: bool,
    is_writable: bool,
    /// An end or an error follows its input, so a short read does not show that nothing is left.
    is_ending: bool,
}

impl Tcp {
    pub(crate) fn new(runtime: &Handle) -> io::Result<Self> {
        let _within = runtime.enter();
        let poll = crate::os::watch(mio::Poll::new()?)?;
        Ok(Self { sockets: Vec::new(), poll, events: Events::with_capacity(EVENTS) })
    }

    fn socket(&mut self, slot: usize) -> &mut Socket {
        self.sockets[slot].as_mut().expect("a shard uses only the slots that it has filled")
    }
}

impl Network for Tcp {
    /// It must be non-blocking already.
    type Stream = std::net::TcpStream;

    fn insert(&mut self, slot: usize, stream: Self::Stream) -> io::Result<()> {
        let (mut stream, both) =
            (mio::net::TcpStream::from_std(stream), Interest::READABLE | Interest::WRITABLE);
        self.poll.get_ref().registry().register(&mut stream, Token(slot), both)?;
        if self.sockets.len() <= slot {
            self.sockets.resize_with(slot + 1, || None);
        }
        self.sockets[slot] =
            Some(Socket { stream, is_readable: false, is_writable: true, is_ending: false });
        Ok(())
    }

    fn remove(&mut self, slot: usize) {
        // Closing alone would leave it registered, if another process has it too.
        if let Some(mut socket) = self.sockets[slot].take() {
            _ = self.poll.get_ref().registry().deregister(&mut socket.stream);
        }
    }

    fn poll_woken(&mut self, cx: &mut Context<'_>, mut woken: impl FnMut(usize)) {
        while let Poll::Ready(Ok(mut ready)) = self.poll.poll_read_ready_mut(cx) {
            let polled = ready.get_inner_mut().poll(&mut self.events, Some(Duration::ZERO));
            let mut count = 0;
            for event in &self.events {
                count += 1;
                let Some(socket) = &mut self.sockets[event.token().0] else { continue };
                socket.is_ending |= event.is_read_closed() || event.is_error();
                socket.is_readable |= event.is_readable() || socket.is_ending;
                socket.is_writable |=
                    event.is_writable() || event.is_write_closed() || event.is_error();
                woken(event.token().0);
            }
            if polled.is_err() || count == EVENTS {
                return cx.waker().wake_by_ref();
            }
            ready.clear_ready();
        }
    }

    fn read(&mut self, slot: usize, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let Socket { stream, is_readable, is_ending, .. } = self.socket(slot);
        let read = attempt(is_readable, || stream.read(buffer));
        if matches!(read, Poll::Ready(Ok(count)) if count < buffer.len()) {
            *is_readable = *is_ending;
        }
        read
    }

    fn write(&mut self, slot: usize, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Socket { stream, is_writable, .. } = self.socket(slot);
        attempt(is_writable, || stream.write(bytes))
    }

    fn finish(&mut self, slot: usize) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket(slot).stream.shutdown(Shutdown::Write))
    }

    fn lend(&self, slot: usize) -> Option<BorrowedFd<'_>> {
        Some(self.sockets[slot].as_ref()?.stream.as_fd())
    }

    fn receive(descriptor: OwnedFd) -> io::Result<Self::Stream> {
        Ok(descriptor.into())
    }
}

fn attempt(
    is_ready: &mut bool,
    call: impl FnOnce() -> io::Result<usize>,
) -> Poll<io::Result<usize>> {
    match is_ready.then(call) {
        None => Poll::Pending,
        Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {
            *is_ready = false;
            Poll::Pending
        }
        Some(result) => Poll::Ready(result),
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::net::{TcpListener, TcpStream};

    use super::*;

    /// A network whose first slot has sent `last` and then its end, and whose event has been taken.
    async fn ended_with(last: &[u8]) -> io::Result<Tcp> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        TcpStream::connect(listener.local_addr()?)?.write_all(last)?;
        let (stream, mut tcp) = (listener.accept()?.0, Tcp::new(&Handle::current())?);
        stream.set_nonblocking(true)?;
        tcp.insert(0, stream)?;
        poll_fn(|cx| {
            tcp.poll_woken(cx, drop);
            if tcp.socket(0).is_ending { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        Ok(tcp)
    }

    #[tokio::test]
    async fn an_end_that_comes_with_the_last_bytes_is_read_after_them() -> io::Result<()> {
        let mut tcp = ended_with(b"bye").await?;
        let reads = [tcp.read(0, &mut [0; 9])?, tcp.read(0, &mut [0; 9])?];
        assert_eq!(reads, [Poll::Ready(3), Poll::Ready(0)]);
        Ok(())
    }
}
