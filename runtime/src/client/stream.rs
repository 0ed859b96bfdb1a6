//! One byte stream, with the output that it has not yet taken.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A larger output buffer is given back once there is nothing to write.
const IDLE_CAPACITY: usize = 1024;

pub(super) struct Stream<S> {
    inner: S,
    pub(super) out: Vec<u8>,
    written: usize,
    /// A failed write is reported only after all that can be read, which may name the cause.
    failed: Option<io::Error>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream<S> {
    pub(super) fn new(inner: S) -> Self {
        Self { inner, out: Vec::new(), written: 0, failed: None }
    }

    /// Reads some bytes. The stream's end is an error.
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.inner).poll_read(cx, buffer)? {
            Poll::Pending => self.failed.take().map_or(Poll::Pending, |e| Poll::Ready(Err(e))),
            Poll::Ready(()) if buffer.filled().is_empty() => {
                Poll::Ready(Err(io::Error::other("the peer hung up")))
            }
            Poll::Ready(()) => Poll::Ready(Ok(())),
        }
    }

    /// Writes what is in `out`. True if that was something, and is now over with.
    pub(super) fn write(&mut self, cx: &mut Context<'_>) -> bool {
        if self.out.is_empty() {
            self.out.shrink_to(IDLE_CAPACITY);
        } else if self.failed.is_none()
            && let Poll::Ready(result) = self.poll_write(cx)
        {
            self.failed = result.err();
            return true;
        }
        false
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.out.len() {
            match ready!(Pin::new(&mut self.inner).poll_write(cx, &self.out[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        ready!(Pin::new(&mut self.inner).poll_flush(cx))?;
        self.out.clear();
        self.written = 0;
        Poll::Ready(Ok(()))
    }
}
