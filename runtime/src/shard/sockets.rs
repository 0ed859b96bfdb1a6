//! A shard's streams: a table with a waker per slot, and one read buffer for all of them.
//!
//! There is no task and no buffer per connection. A slot's waker only notes which stream is ready.

use std::collections::VecDeque;
use std::io;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use moorline_core::gateway::{ConnId, Gateway, READ_SIZE};
use moorline_core::time::Now;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Accepted;
use super::layer::{Layer, Scratch, Sink};
use crate::tls::Acceptor;

/// TLS handshakes that are begun in one turn. Each takes up to a millisecond, with an RSA key.
const HANDSHAKES_PER_TURN: usize = 16;

pub(super) struct Sockets<S> {
    slots: Vec<Option<Slot<S>>>,
    woken: Arc<Woken>,
    /// Streams to visit, each at most once.
    ready: VecDeque<ConnId>,
    /// Those whose visit may begin a TLS handshake. Nobody else waits behind them.
    costly: VecDeque<ConnId>,
    buffer: Box<[u8]>,
    scratch: Scratch,
}

struct Slot<S> {
    /// The rest of its [`ConnId`].
    serial: u32,
    stream: S,
    /// There is none while the stream's bytes are the gateway's as they are.
    layer: Option<Box<Layer>>,
    waker: Waker,
    is_ready: bool,
    /// Its writing half is to be closed.
    is_finishing: bool,
}

#[derive(Default)]
struct Woken {
    conns: Mutex<Vec<ConnId>>,
    shard: AtomicWaker,
}

impl Woken {
    fn conns(&self) -> MutexGuard<'_, Vec<ConnId>> {
        self.conns.lock().expect("nothing panics while it holds the list")
    }
}

struct SlotWaker(ConnId, Arc<Woken>);

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.1.conns().push(self.0);
        self.1.shard.wake();
    }
}

impl<S> Default for Sockets<S> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            woken: Arc::default(),
            ready: VecDeque::new(),
            costly: VecDeque::new(),
            buffer: vec![0; READ_SIZE].into(),
            scratch: Scratch::default(),
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Sockets<S> {
    pub(super) fn accept(&mut self, gateway: &mut Gateway, now: Now, accepted: Accepted<S>) {
        let (Accepted { stream, peer, tls }, id) = (accepted, gateway.handle_accept(now));
        peer.into_iter().for_each(|peer| gateway.handle_address(id, peer));
        // It has been turned away for load, and telling it so would take a handshake.
        if tls.is_some() && !gateway.is_opening(id) {
            return gateway.handle_hangup(now, id);
        }
        let has_header = peer.is_some_and(|peer| gateway.expects_header(peer));
        self.insert(id, stream, Layer::new(has_header, tls));
    }

    /// Takes the stream of a connection that the gateway has adopted.
    pub(super) fn adopt(
        &mut self,
        gateway: &Gateway,
        id: ConnId,
        stream: S,
        tls: &Option<Arc<Acceptor>>,
    ) {
        let layer = |peer| Layer::new(gateway.expects_header(peer), tls.clone());
        self.insert(id, stream, gateway.untouched(id).and_then(layer));
    }

    /// The streams that another process could go on with.
    pub(super) fn movable<'a>(
        &'a self,
        gateway: &'a Gateway,
    ) -> impl Iterator<Item = (ConnId, &'a S)> {
        gateway.connections().into_iter().filter_map(|id| {
            let slot = self.slots.get(id.slot())?.as_ref()?;
            gateway.can_move(id, slot.layer.is_some()).then_some((id, &slot.stream))
        })
    }

    /// While handshakes wait for their turn, newcomers are better off in the kernel's backlog, where
    /// their deadline has not begun.
    pub(super) fn is_crowded(&self) -> bool {
        self.costly.len() >= 4 * HANDSHAKES_PER_TURN
    }

    fn insert(&mut self, id: ConnId, stream: S, layer: Option<Box<Layer>>) {
        if self.slots.len() <= id.slot() {
            self.slots.resize_with(id.slot() + 1, || None);
        }
        let waker = Arc::new(SlotWaker(id, self.woken.clone())).into();
        let serial = id.serial();
        self.slots[id.slot()] =
            Some(Slot { serial, stream, layer, waker, is_ready: false, is_finishing: false });
        self.mark_ready(id);
    }

    pub(super) fn remove(&mut self, id: ConnId) {
        if let Some(place) = self.slots.get_mut(id.slot()) {
            place.take_if(|slot| slot.serial == id.serial());
        }
    }

    pub(super) fn mark_ready(&mut self, id: ConnId) {
        let Some(slot) = find(&mut self.slots, id) else { return };
        if !mem::replace(&mut slot.is_ready, true) {
            if slot.is_costly() { &mut self.costly } else { &mut self.ready }.push_back(id);
        }
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty() || !self.costly.is_empty()
    }

    pub(super) fn finish(&mut self, id: ConnId) {
        if let Some(slot) = find(&mut self.slots, id) {
            slot.is_finishing = true;
            self.mark_ready(id);
        }
    }

    /// Visits up to `most` of the streams that were woken, each once.
    pub(super) fn serve_ready(
        &mut self,
        cx: &Context<'_>,
        gateway: &mut Gateway,
        now: Now,
        most: usize,
    ) {
        self.woken.shard.register(cx.waker());
        let woken = mem::take(&mut *self.woken.conns());
        woken.into_iter().for_each(|id| self.mark_ready(id));
        let (mut costly, mut handshakes) = (self.costly.len().min(most), 0);
        for _ in 0..self.ready.len().min(most) {
            let id = self.ready.pop_front().expect("it is at least this long");
            self.serve(gateway, now, id);
        }
        // A visit that finds no whole ClientHello costs no more than any other.
        while costly > 0 && handshakes < HANDSHAKES_PER_TURN {
            let id = self.costly.pop_front().expect("it is at least this long");
            self.serve(gateway, now, id);
            let has_signed = find(&mut self.slots, id).is_some_and(|slot| !slot.is_costly());
            (costly, handshakes) = (costly - 1, handshakes + usize::from(has_signed));
        }
    }

    fn serve(&mut self, gateway: &mut Gateway, now: Now, id: ConnId) {
        let Some(slot) = find(&mut self.slots, id) else { return };
        slot.is_ready = false;
        // One waker serves both directions, so either may be the reason.
        gateway.handle_writable(id);
        if slot.visit((gateway, now, id), &mut self.buffer, &mut self.scratch) {
            self.mark_ready(id);
        }
    }

    /// Writes until the stream takes no more, and gives the number of bytes that it took.
    pub(super) fn write(&mut self, id: ConnId, bytes: &[u8]) -> io::Result<usize> {
        let slot = find(&mut self.slots, id).ok_or(io::ErrorKind::NotConnected)?;
        let mut sink = sink(&mut slot.stream, &slot.waker);
        match &mut slot.layer {
            None => sink(bytes),
            Some(layer) => layer.write(bytes, &mut self.scratch, sink),
        }
    }

    /// Follows each [`write`](Self::write), once the gateway is no longer lent to it.
    pub(super) fn keep_unsent(&mut self, id: ConnId, gateway: &Gateway) {
        if self.scratch.has_unsent()
            && let Some(layer) = find(&mut self.slots, id).and_then(|slot| slot.layer.as_mut())
        {
            layer.keep(&mut self.scratch, gateway);
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Slot<S> {
    fn is_costly(&self) -> bool {
        self.layer.as_ref().is_some_and(|layer| layer.is_costly())
    }

    /// Reads what has come, and says whether there may be more.
    fn visit(
        &mut self,
        (gateway, now, id): (&mut Gateway, Now, ConnId),
        buffer: &mut [u8],
        scratch: &mut Scratch,
    ) -> bool {
        let Self { stream, layer, waker, is_finishing, .. } = self;
        let mut cx = Context::from_waker(waker);
        if *is_finishing {
            // What it still sends is discarded, so it need not be decrypted.
            layer.take().into_iter().for_each(|it| it.close(scratch, sink(stream, waker)));
            *is_finishing = Pin::new(&mut *stream).poll_shutdown(&mut cx).is_pending();
        }
        if layer.as_mut().is_some_and(|it| it.send(scratch, &mut sink(stream, waker)).is_err()) {
            gateway.handle_hangup(now, id);
        }
        // After a short read the second poll makes no system call: it only registers the waker.
        for _ in 0..2 {
            let size = gateway.read_size(id);
            if size == 0 {
                return false;
            }
            let mut read = ReadBuf::new(&mut buffer[..size]);
            match Pin::new(&mut *stream).poll_read(&mut cx, &mut read) {
                Poll::Pending => return false,
                Poll::Ready(Ok(())) if !read.filled().is_empty() => match layer {
                    None => gateway.handle_input(now, id, read.filled_mut()),
                    Some(it) => {
                        let sink = sink(stream, waker);
                        if !it.read((gateway, now, id), read.filled_mut(), scratch, sink) {
                            *layer = None;
                        }
                    }
                },
                Poll::Ready(_) => gateway.handle_hangup(now, id),
            }
        }
        true
    }
}

fn sink(stream: &mut (impl AsyncWrite + Unpin), waker: &Waker) -> impl Sink {
    move |bytes: &[u8]| {
        let (mut cx, mut written) = (Context::from_waker(waker), 0);
        while written < bytes.len() {
            match Pin::new(&mut *stream).poll_write(&mut cx, &bytes[written..])? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(count) => written += count,
                Poll::Pending => break,
            }
        }
        Ok(written)
    }
}

fn find<S>(slots: &mut [Option<Slot<S>>], id: ConnId) -> Option<&mut Slot<S>> {
    slots.get_mut(id.slot())?.as_mut().filter(|slot| slot.serial == id.serial())
}
