//! A host of clients: it dials, and moves bytes between turmoil's streams and the world.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::TcpStream;

use super::{PORT, Shared, node_name};
use crate::Lookup;
use crate::world::{ConnKey, World};

#[derive(Default)]
pub(super) struct Conn {
    pub unsent: VecDeque<Vec<u8>>,
    pub is_closed: bool,
    waker: Option<Waker>,
}

pub(super) struct Site {
    conns: Lookup<ConnKey, Conn>,
    /// Dials wait here while the site is cut off, as a SYN that is sent again would. turmoil would
    /// refuse them, and leak a port each time.
    dials: VecDeque<(ConnKey, usize)>,
    pub is_cut_off: bool,
    /// By node.
    pub is_listening: Vec<bool>,
    dials_per_tick: usize,
    /// The dials that this tick still allows.
    allowance: usize,
    waker: Option<Waker>,
    buffer: Vec<u8>,
}

impl Site {
    pub(super) fn new(nodes: usize, dials_per_tick: usize) -> Self {
        Self {
            conns: Lookup::default(),
            dials: VecDeque::new(),
            is_cut_off: false,
            is_listening: vec![false; nodes],
            dials_per_tick: dials_per_tick.max(1),
            allowance: 0,
            waker: None,
            buffer: vec![0; 64 * 1024],
        }
    }

    pub(super) fn dial(&mut self, key: ConnKey, node: usize) {
        self.conns.insert(key, Conn::default());
        self.dials.push_back((key, node));
    }

    pub(super) fn change(&mut self, key: ConnKey, change: impl FnOnce(&mut Conn)) {
        if let Some(conn) = self.conns.get_mut(&key) {
            change(conn);
            conn.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    pub(super) fn begin_tick(&mut self) {
        self.allowance = if self.is_cut_off { 0 } else { self.dials_per_tick };
        if self.allowance > 0 && !self.dials.is_empty() {
            self.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    /// The next dial to make, and whether anything listens for it.
    fn next_dial(&mut self) -> Option<(ConnKey, Option<usize>)> {
        while self.allowance > 0 {
            let (key, node) = self.dials.pop_front()?;
            if self.conns[&key].is_closed {
                self.conns.remove(&key);
                continue;
            }
            self.allowance -= 1;
            return Some((key, self.is_listening[node].then_some(node)));
        }
        None
    }

    /// Ready once the connection has ended, from either side.
    fn carry(
        &mut self,
        key: ConnKey,
        stream: &mut TcpStream,
        world: &mut World,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let conn = self.conns.get_mut(&key).expect("it is kept until its future ends");
        while let Some(bytes) = conn.unsent.front() {
            // turmoil takes all of a write or none.
            match Pin::new(&mut *stream).poll_write(cx, bytes) {
                Poll::Ready(Ok(_)) => _ = conn.unsent.pop_front(),
                Poll::Ready(Err(_)) => conn.unsent.clear(),
                Poll::Pending => break,
            }
        }
        if conn.is_closed {
            return Poll::Ready(());
        }
        while world.can_read(key) {
            let mut read = ReadBuf::new(&mut self.buffer);
            match Pin::new(&mut *stream).poll_read(cx, &mut read) {
                Poll::Ready(Ok(())) if !read.filled().is_empty() => {
                    world.arrived(key, read.filled_mut())
                }
                Poll::Ready(_) => return Poll::Ready(()),
                Poll::Pending => break,
            }
        }
        conn.waker = Some(cx.waker().clone());
        Poll::Pending
    }
}

pub(super) async fn run(site: Shared<Site>, world: Shared<World>) -> turmoil::Result {
    let mut conns = FuturesUnordered::new();
    tokio::task::unconstrained(poll_fn(|cx| {
        site.borrow_mut().waker = Some(cx.waker().clone());
        while let Some((key, node)) = { site.borrow_mut().next_dial() } {
            conns.push(connection(key, node, &site, &world));
        }
        while let Poll::Ready(Some(())) = conns.poll_next_unpin(cx) {}
        Poll::Pending
    }))
    .await
}

async fn connection(key: ConnKey, node: Option<usize>, site: &Shared<Site>, world: &Shared<World>) {
    if let Some(node) = node
        && let Ok(mut stream) = TcpStream::connect((node_name(node), PORT)).await
    {
        world.borrow_mut().connected(key);
        poll_fn(|cx| site.borrow_mut().carry(key, &mut stream, &mut world.borrow_mut(), cx)).await;
    }
    site.borrow_mut().conns.remove(&key);
    world.borrow_mut().closed(key);
}
