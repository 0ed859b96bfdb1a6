//! Tells a connection's [`Patience`] what happens on its stream and in its requests.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use moorline_core::api::Patience;
use moorline_core::gateway::ApiSeat;
use moorline_core::time::Instant;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// A connection's [`Patience`], which its stream, its requests' bodies and its handler all inform.
#[derive(Clone)]
pub(super) struct Watch {
    patience: Arc<Mutex<Patience>>,
    pub(super) origin: tokio::time::Instant,
}

impl Watch {
    pub(super) fn new() -> Self {
        let patience = Arc::new(Mutex::new(Patience::new(Instant::ORIGIN)));
        Self { patience, origin: tokio::time::Instant::now() }
    }

    pub(super) fn now(&self) -> Instant {
        Instant::ORIGIN + self.origin.elapsed()
    }

    pub(super) fn patience(&self) -> MutexGuard<'_, Patience> {
        self.patience.lock().expect("nothing panics while it holds the deadlines")
    }

    fn wrote(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.patience().handle_write(self.now(), written.is_ready());
        written
    }
}

/// A stream or a body that reports to a [`Watch`].
pub(super) struct Watched<T> {
    pub(super) inner: T,
    pub(super) watch: Watch,
    /// It goes with the stream, which may outlive HTTP as a WebSocket.
    pub(super) _seat: Option<ApiSeat>,
}

impl AsyncRead for Watched<TcpStream> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.inner).poll_read(cx, buffer);
        read.map_ok(|()| self.watch.patience().handle_read(self.watch.now()))
    }
}

impl AsyncWrite for Watched<TcpStream> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.inner).poll_write(cx, bytes);
        self.watch.wrote(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}

impl Body for Watched<Incoming> {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.inner).poll_frame(cx);
        match frame {
            Poll::Ready(_) => self.watch.patience().handle_serving(),
            Poll::Pending => self.watch.patience().handle_starved(self.watch.now()),
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
