//! Which of a shard's streams to visit, and one read buffer for all of them.
//!
//! There is no task and no buffer per connection.

use std::collections::VecDeque;
use std::io;
use std::mem;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::task::{Context, Poll};

use moorline_core::gateway::{ConnId, Gateway, READ_SIZE};
use moorline_core::time::Now;

use super::layer::{Layer, Scratch, Sink};
use super::{Accepted, Network};
use crate::tls::Acceptor;

/// TLS handshakes that are begun in one turn. Each takes up to a millisecond, with an RSA key.
const HANDSHAKES_PER_TURN: usize = 16;

pub(super) struct Sockets<N> {
    network: N,
    slots: Vec<Option<Slot>>,
    /// Streams to visit, each at most once.
    ready: VecDeque<ConnId>,
    /// Those whose visit may begin a TLS handshake. Nobody else waits behind them.
    costly: VecDeque<ConnId>,
    buffer: Box<[u8]>,
    scratch: Scratch,
}

struct Slot {
    id: ConnId,
    /// There is none while the stream's bytes are the gateway's as they are.
    layer: Option<Box<Layer>>,
    is_ready: bool,
    /// Its writing half is to be closed.
    is_finishing: bool,
}

impl<N: Network> Sockets<N> {
    pub(super) fn new(network: N) -> Self {
        Self {
            network,
            slots: Vec::new(),
            ready: VecDeque::new(),
            costly: VecDeque::new(),
            buffer: vec![0; READ_SIZE].into(),
            scratch: Scratch::default(),
        }
    }

    pub(super) fn accept(
        &mut self,
        gateway: &mut Gateway,
        now: Now,
        accepted: Accepted<N::Stream>,
    ) {
        let (Accepted { stream, peer, tls }, id) = (accepted, gateway.handle_accept(now));
        peer.into_iter().for_each(|peer| gateway.handle_address(id, peer));
        // It has been turned away for load, and telling it so would take a handshake.
        if tls.is_some() && !gateway.is_opening(id) {
            return gateway.handle_hangup(now, id);
        }
        let has_header = peer.is_some_and(|peer| gateway.expects_header(peer));
        if let Err(error) = self.insert(id, stream, Layer::new(has_header, tls)) {
            tracing::warn!(%error, "cannot watch a new connection");
            gateway.handle_hangup(now, id);
        }
    }

    /// Takes the stream of a connection that the gateway has adopted.
    pub(super) fn adopt(
        &mut self,
        gateway: &Gateway,
        id: ConnId,
        stream: N::Stream,
        tls: &Option<Arc<Acceptor>>,
    ) -> io::Result<()> {
        let layer = |peer| Layer::new(gateway.expects_header(peer), tls.clone());
        self.insert(id, stream, gateway.untouched(id).and_then(layer))
    }

    /// The streams that another process could go on with.
    pub(super) fn movable<'a>(
        &'a self,
        gateway: &'a Gateway,
    ) -> impl Iterator<Item = (ConnId, BorrowedFd<'a>)> {
        gateway.connections().into_iter().filter_map(|id| {
            let slot = self.slots.get(id.slot())?.as_ref()?;
            let can_move = gateway.can_move(id, slot.layer.is_some());
            Some((id, self.network.lend(id.slot()).filter(|_| can_move)?))
        })
    }

    /// While handshakes wait for their turn, newcomers are better off in the kernel's backlog, where
    /// their deadline has not begun.
    pub(super) fn is_crowded(&self) -> bool {
        self.costly.len() >= 4 * HANDSHAKES_PER_TURN
    }

    fn insert(
        &mut self,
        id: ConnId,
        stream: N::Stream,
        layer: Option<Box<Layer>>,
    ) -> io::Result<()> {
        if self.slots.len() <= id.slot() {
            self.slots.resize_with(id.slot() + 1, || None);
        }
        // The gateway may have used the slot again before we were told that it was free.
        if self.slots[id.slot()].take().is_some() {
            self.network.remove(id.slot());
        }
        self.network.insert(id.slot(), stream)?;
        self.slots[id.slot()] = Some(Slot { id, layer, is_ready: false, is_finishing: false });
        self.mark_ready(id);
        Ok(())
    }

    pub(super) fn remove(&mut self, id: ConnId) {
        if find(&mut self.slots, id).is_some() {
            self.slots[id.slot()] = None;
            self.network.remove(id.slot());
        }
    }

    pub(super) fn mark_ready(&mut self, id: ConnId) {
        if let Some(slot) = find(&mut self.slots, id) {
            slot.join(&mut self.ready, &mut self.costly);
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
        cx: &mut Context<'_>,
        gateway: &mut Gateway,
        now: Now,
        most: usize,
    ) {
        self.network.poll_woken(cx, |slot| {
            self.slots[slot].iter_mut().for_each(|it| it.join(&mut self.ready, &mut self.costly));
        });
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
        // Either direction may have woken it.
        gateway.handle_writable(id);
        if slot.visit(gateway, now, &mut self.network, &mut self.buffer, &mut self.scratch) {
            self.mark_ready(id);
        }
    }

    /// Writes until the stream takes no more, and gives the number of bytes that it took.
    pub(super) fn write(&mut self, id: ConnId, bytes: &[u8]) -> io::Result<usize> {
        let slot = find(&mut self.slots, id).ok_or(io::ErrorKind::NotConnected)?;
        let mut sink = sink(&mut self.network, id);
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

impl Slot {
    fn is_costly(&self) -> bool {
        self.layer.as_ref().is_some_and(|layer| layer.is_costly())
    }

    /// Joins the queue for its kind of visit, unless it is in one.
    fn join(&mut self, ready: &mut VecDeque<ConnId>, costly: &mut VecDeque<ConnId>) {
        if !mem::replace(&mut self.is_ready, true) {
            if self.is_costly() { costly } else { ready }.push_back(self.id);
        }
    }

    /// Reads what has come, and says whether there may be more.
    fn visit(
        &mut self,
        gateway: &mut Gateway,
        now: Now,
        network: &mut impl Network,
        buffer: &mut [u8],
        scratch: &mut Scratch,
    ) -> bool {
        let (id, Self { layer, is_finishing, .. }) = (self.id, self);
        if *is_finishing {
            // What it still sends is discarded, so it need not be decrypted.
            layer.take().into_iter().for_each(|it| it.close(scratch, sink(network, id)));
            *is_finishing = network.finish(id.slot()).is_pending();
        }
        if layer.as_mut().is_some_and(|it| it.send(scratch, &mut sink(network, id)).is_err()) {
            gateway.handle_hangup(now, id);
        }
        // After a short read the second is pending without a system call.
        for _ in 0..2 {
            let size = gateway.read_size(id);
            if size == 0 {
                return false;
            }
            let input = match network.read(id.slot(), &mut buffer[..size]) {
                Poll::Pending => return false,
                Poll::Ready(count) => &mut buffer[..count.unwrap_or(0)],
            };
            match layer {
                _ if input.is_empty() => gateway.handle_hangup(now, id),
                None => gateway.handle_input(now, id, input),
                Some(it) => {
                    if !it.read((gateway, now, id), input, scratch, sink(network, id)) {
                        *layer = None;
                    }
                }
            }
        }
        true
    }
}

fn sink(network: &mut impl Network, id: ConnId) -> impl Sink {
    move |bytes: &[u8]| {
        let mut written = 0;
        while written < bytes.len() {
            match network.write(id.slot(), &bytes[written..])? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(count) => written += count,
                Poll::Pending => break,
            }
        }
        Ok(written)
    }
}

fn find(slots: &mut [Option<Slot>], id: ConnId) -> Option<&mut Slot> {
    slots.get_mut(id.slot())?.as_mut().filter(|slot| slot.id == id)
}
