//! A shard's part in a drain and in a takeover: each order ends on a confirmation.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};

use moorline_core::gateway::ConnId;
use moorline_core::time::Now;
use tokio::sync::oneshot;

use super::{Driver, Handle, Input, Network};
use crate::tls::Acceptor;

/// That of a thread which has handed over. It gets a tenth of a core that another wants.
const NICE: i32 = 10;

type Sender = Box<dyn FnMut(&[u8], &[BorrowedFd<'_>]) -> io::Result<()> + Send>;

pub(super) enum Order {
    Drain(oneshot::Sender<()>),
    Warn,
    Pause(oneshot::Sender<()>),
    Pack(usize, Sender, oneshot::Sender<io::Result<usize>>),
    Adopt(Vec<u8>, Vec<OwnedFd>, Option<Arc<Acceptor>>, mpsc::Sender<io::Result<()>>),
    CarryOn,
    Leave,
}

#[derive(Default)]
pub(super) struct Handover {
    /// An order that waits for the gateway to be drained, or quiet.
    awaited: Option<Order>,
    packed: Vec<ConnId>,
}

impl Handle {
    /// Has it close its connections one after another. Resolves when the last has had its turn.
    pub fn drain(&self) -> impl Future<Output = ()> + use<> {
        let done = self.order(Order::Drain);
        async { _ = done.await }
    }

    /// Tells it that a takeover is near.
    pub(crate) fn warn(&self) {
        _ = self.0.send(Input::Handover(Order::Warn));
    }

    /// Has it stop serving. Resolves when it has nothing under way with the store.
    pub fn pause(&self) -> impl Future<Output = ()> + use<> {
        let done = self.order(Order::Pause);
        async { _ = done.await }
    }

    /// Has it serve again, or begin to serve what it has adopted.
    pub fn carry_on(&self) {
        _ = self.0.send(Input::Handover(Order::CarryOn));
    }

    /// Has a paused shard `send` the connections that can move, up to `size` in a parcel. Gives
    /// their number.
    pub(crate) fn pack(
        &self,
        size: usize,
        send: impl FnMut(&[u8], &[BorrowedFd<'_>]) -> io::Result<()> + Send + 'static,
    ) -> impl Future<Output = io::Result<usize>> {
        let done = self.order(|done| Order::Pack(size, Box::new(send), done));
        async { done.await.map_err(io::Error::other)? }
    }

    /// Gives it a parcel with its streams. Those that have sent nothing yet begin with `tls`.
    pub(crate) fn adopt(
        &self,
        parcel: Vec<u8>,
        streams: Vec<OwnedFd>,
        tls: Option<Arc<Acceptor>>,
    ) -> mpsc::Receiver<io::Result<()>> {
        let (done, is_done) = mpsc::channel();
        _ = self.0.send(Input::Handover(Order::Adopt(parcel, streams, tls, done)));
        is_done
    }

    /// Has it let go of what it has packed, and then [`stop`](Self::stop).
    pub(crate) fn leave(&self) {
        _ = self.0.send(Input::Handover(Order::Leave));
    }

    fn order<T>(&self, order: impl FnOnce(oneshot::Sender<T>) -> Order) -> oneshot::Receiver<T> {
        let (done, is_done) = oneshot::channel();
        _ = self.0.send(Input::Handover(order(done)));
        is_done
    }
}

impl<N: Network, F> Driver<N, F> {
    pub(super) fn obey(&mut self, now: Now, order: Order) {
        match order {
            Order::Drain(_) => self.gateway.handle_drain(now),
            Order::Pause(_) => self.gateway.handle_pause(now),
            Order::Pack(..) => {}
            Order::Warn => return self.gateway.handle_warning(now),
            Order::Adopt(parcel, streams, tls, done) => {
                return drop(done.send(self.adopt(now, &parcel, streams, tls)));
            }
            Order::CarryOn => {
                self.handover = Handover::default();
                return self.gateway.handle_carry_on(now);
            }
            Order::Leave => {
                self.stopping = true;
                // Letting go of thousands takes a while, just when the new process has the most to do.
                if !self.handover.packed.is_empty() {
                    _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICE);
                }
                return self.gateway.handle_moved(now, &self.handover.packed);
            }
        }
        self.handover.awaited = Some(order);
    }

    /// Ends the order that waits, if it can. The gateway must have been polled for all it has.
    pub(super) fn confirm(&mut self) {
        match self.handover.awaited.take() {
            Some(Order::Drain(done)) if self.gateway.is_drained() => _ = done.send(()),
            Some(Order::Pause(done)) if self.gateway.is_quiet() => _ = done.send(()),
            Some(Order::Pack(size, send, done)) if self.gateway.is_quiet() => {
                _ = done.send(self.pack(size, send));
            }
            other => self.handover.awaited = other,
        }
    }

    /// Blocks while the other process does not read, which a paused shard can afford.
    fn pack(&mut self, size: usize, mut send: Sender) -> io::Result<usize> {
        let (ids, streams): (Vec<_>, Vec<_>) = self.sockets.movable(&self.gateway).unzip();
        for (ids, streams) in ids.chunks(size).zip(streams.chunks(size)) {
            send(&self.gateway.pack(ids), streams)?;
        }
        self.handover.packed = ids;
        Ok(self.handover.packed.len())
    }

    fn adopt(
        &mut self,
        now: Now,
        parcel: &[u8],
        streams: Vec<OwnedFd>,
        tls: Option<Arc<Acceptor>>,
    ) -> io::Result<()> {
        let streams = streams.into_iter().map(N::receive).collect::<io::Result<Vec<_>>>()?;
        let ids = self.gateway.adopt(now, parcel).map_err(io::Error::other)?;
        if ids.len() != streams.len() {
            return Err(io::Error::other("a parcel does not match its descriptors"));
        }
        for (id, stream) in ids.into_iter().zip(streams) {
            self.sockets.adopt(&self.gateway, id, stream, &tls)?;
        }
        Ok(())
    }
}
