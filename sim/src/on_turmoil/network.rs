//! turmoil's streams as a shard's [`Network`]: a table with a waker for each slot.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};
use std::{io, mem};

use futures_util::task::AtomicWaker;
use moorline::shard::Network;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::TcpStream;

#[derive(Default)]
pub(super) struct Streams {
    slots: Vec<Option<(TcpStream, Waker)>>,
    woken: Arc<Woken>,
}

#[derive(Default)]
struct Woken {
    slots: Mutex<Vec<usize>>,
    shard: AtomicWaker,
}

impl Woken {
    fn slots(&self) -> MutexGuard<'_, Vec<usize>> {
        self.slots.lock().expect("nothing panics while it holds the list")
    }
}

struct SlotWaker(usize, Arc<Woken>);

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.1.slots().push(self.0);
        self.1.shard.wake();
    }
}

impl Streams {
    fn open(&mut self, slot: usize) -> (Pin<&mut TcpStream>, Context<'_>) {
        let (stream, waker) = self.slots[slot].as_mut().expect("the shard has filled it");
        (Pin::new(stream), Context::from_waker(waker))
    }
}

impl Network for Streams {
    type Stream = TcpStream;

    fn insert(&mut self, slot: usize, stream: TcpStream) -> io::Result<()> {
        if self.slots.len() <= slot {
            self.slots.resize_with(slot + 1, || None);
        }
        self.slots[slot] = Some((stream, Arc::new(SlotWaker(slot, self.woken.clone())).into()));
        Ok(())
    }

    fn remove(&mut self, slot: usize) {
        self.slots[slot] = None;
    }

    fn poll_woken(&mut self, cx: &mut Context<'_>, woken: impl FnMut(usize)) {
        self.woken.shard.register(cx.waker());
        mem::take(&mut *self.woken.slots()).into_iter().for_each(woken);
    }

    fn read(&mut self, slot: usize, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let ((stream, mut cx), mut read) = (self.open(slot), ReadBuf::new(buffer));
        stream.poll_read(&mut cx, &mut read).map_ok(|()| read.filled().len())
    }

    fn write(&mut self, slot: usize, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let (stream, mut cx) = self.open(slot);
        stream.poll_write(&mut cx, bytes)
    }

    fn finish(&mut self, slot: usize) -> Poll<io::Result<()>> {
        let (stream, mut cx) = self.open(slot);
        stream.poll_shutdown(&mut cx)
    }
}
