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

pub(super) struct Sockets<S> {
    slots: Vec<Option<Slot<S>>>,
    woken: Arc<Woken>,
    /// Streams to visit, each at most once.
    ready: VecDeque<ConnId>,
    buffer: Box<[u8]>,
}

struct Slot<S> {
    id: ConnId,
    stream: S,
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
        let buffer = vec![0; READ_SIZE].into();
        Self { slots: Vec::new(), woken: Arc::default(), ready: VecDeque::new(), buffer }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Sockets<S> {
    pub(super) fn insert(&mut self, id: ConnId, stream: S) {
        if self.slots.len() <= id.slot() {
            self.slots.resize_with(id.slot() + 1, || None);
        }
        let waker = Arc::new(SlotWaker(id, self.woken.clone())).into();
        self.slots[id.slot()] =
            Some(Slot { id, stream, waker, is_ready: false, is_finishing: false });
        self.mark_ready(id);
    }

    pub(super) fn remove(&mut self, id: ConnId) {
        self.slots[id.slot()].take_if(|slot| slot.id == id);
    }

    pub(super) fn mark_ready(&mut self, id: ConnId) {
        if find(&mut self.slots, id).is_some_and(|slot| !mem::replace(&mut slot.is_ready, true)) {
            self.ready.push_back(id);
        }
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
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
        for _ in 0..self.ready.len().min(most) {
            let id = self.ready.pop_front().expect("it is at least this long");
            let Some(slot) = find(&mut self.slots, id) else { continue };
            slot.is_ready = false;
            // One waker serves both directions, so either may be the reason.
            gateway.handle_writable(id);
            if slot.visit(gateway, now, &mut self.buffer) {
                self.mark_ready(id);
            }
        }
    }

    /// Writes until the stream takes no more, and gives the number of bytes that it took.
    pub(super) fn write(&mut self, id: ConnId, bytes: &[u8]) -> io::Result<usize> {
        let slot = find(&mut self.slots, id).ok_or(io::ErrorKind::NotConnected)?;
        let (mut cx, mut written) = (Context::from_waker(&slot.waker), 0);
        while written < bytes.len() {
            match Pin::new(&mut slot.stream).poll_write(&mut cx, &bytes[written..])? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(count) => written += count,
                Poll::Pending => break,
            }
        }
        Ok(written)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Slot<S> {
    /// Reads what has come, and says whether there may be more.
    fn visit(&mut self, gateway: &mut Gateway, now: Now, buffer: &mut [u8]) -> bool {
        let (mut cx, mut stream) = (Context::from_waker(&self.waker), Pin::new(&mut self.stream));
        if self.is_finishing {
            self.is_finishing = stream.as_mut().poll_shutdown(&mut cx).is_pending();
        }
        // After a short read the second poll makes no system call: it only registers the waker.
        for _ in 0..2 {
            let size = gateway.read_size(self.id);
            if size == 0 {
                return false;
            }
            let mut read = ReadBuf::new(&mut buffer[..size]);
            match stream.as_mut().poll_read(&mut cx, &mut read) {
                Poll::Pending => return false,
                Poll::Ready(Ok(())) if !read.filled().is_empty() => {
                    gateway.handle_input(now, self.id, read.filled_mut());
                }
                Poll::Ready(_) => gateway.handle_hangup(now, self.id),
            }
        }
        true
    }
}

fn find<S>(slots: &mut [Option<Slot<S>>], id: ConnId) -> Option<&mut Slot<S>> {
    slots.get_mut(id.slot())?.as_mut().filter(|slot| slot.id == id)
}
