//! A socket that blocks, for a limited time. The black-box tests use this file too.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::time::Duration;

/// Its reads and writes never fail as interrupted. Linux does not restart a call on a socket that
/// has a timeout (signal(7)), and a child process that starts or ends is enough to interrupt one.
#[derive(Debug)]
pub(crate) struct Blocking(TcpStream);

impl Blocking {
    /// A read or a write fails once it has waited for `timeout`.
    pub(crate) fn new(stream: TcpStream, timeout: Duration) -> io::Result<Self> {
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        Ok(Self(stream))
    }
}

impl Deref for Blocking {
    type Target = TcpStream;

    fn deref(&self) -> &TcpStream {
        &self.0
    }
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        uninterrupted(|| self.0.read(buffer))
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        uninterrupted(|| self.0.write(bytes))
    }

    /// rustls makes only one such call for its last alert.
    fn write_vectored(&mut self, pieces: &[io::IoSlice<'_>]) -> io::Result<usize> {
        uninterrupted(|| self.0.write_vectored(pieces))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Makes the call again for as long as a signal interrupts it.
pub(crate) fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_made_again_after_an_interruption_and_not_after_a_timeout() {
        let mut errors = [ErrorKind::Interrupted, ErrorKind::WouldBlock].into_iter();
        let outcome = uninterrupted(|| errors.next().map_or(Ok(1), |kind| Err(kind.into())));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}
