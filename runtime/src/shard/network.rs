//! What a shard needs of its streams, whether they are real or simulated.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::task::{Context, Poll};

/// A table of streams that never block. Each is known by its
/// [slot](moorline_core::gateway::ConnId::slot).
///
/// A stream for which a call was pending is among the woken once that call may succeed.
pub trait Network {
    /// A stream as a listener yields it.
    type Stream;

    /// Puts a stream into an empty slot.
    fn insert(&mut self, slot: usize, stream: Self::Stream) -> io::Result<()>;

    /// Closes the stream.
    fn remove(&mut self, slot: usize);

    /// Tells `woken` of streams that may have become ready, and has `cx` woken when more are.
    fn poll_woken(&mut self, cx: &mut Context<'_>, woken: impl FnMut(usize));

    /// Reads into `buffer`. The end of the stream is 0 bytes.
    fn read(&mut self, slot: usize, buffer: &mut [u8]) -> Poll<io::Result<usize>>;

    /// Writes some of `bytes`.
    fn write(&mut self, slot: usize, bytes: &[u8]) -> Poll<io::Result<usize>>;

    /// Closes the stream's writing half.
    fn finish(&mut self, slot: usize) -> Poll<io::Result<()>>;

    /// The stream's descriptor, if another process could go on with it.
    fn lend(&self, _slot: usize) -> Option<BorrowedFd<'_>> {
        None
    }

    /// The stream of a descriptor that another process has lent.
    fn receive(_descriptor: OwnedFd) -> io::Result<Self::Stream> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
