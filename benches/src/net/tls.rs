//! A socket that does not block, with TLS or without.

use std::io::{self, ErrorKind, Read, Write};

use mio::net::TcpStream;
use rustls::ClientConnection;

/// Reads and writes as the socket itself would: a short read means that nothing more has come.
pub(super) struct Secured<'a>(
    pub(super) Option<&'a mut ClientConnection>,
    pub(super) &'a mut TcpStream,
);

impl Read for Secured<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(Some(tls), socket) = self else { return self.1.read(buffer) };
        let mut filled = 0;
        while filled < buffer.len() {
            let outcome = match tls.reader().read(&mut buffer[filled..]) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock => tls
                    .read_tls(socket)
                    .and_then(|_| tls.process_new_packets().map(|_| 0).map_err(io::Error::other)),
                outcome => outcome,
            };
            match outcome {
                Ok(count) => filled += count,
                // It comes again at the next read.
                Err(_) if filled > 0 => break,
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }
}

impl Write for Secured<'_> {
    /// What it takes may wait for [`flush`](Self::flush).
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        let Some(tls) = &mut self.0 else { return self.1.write(bytes) };
        match tls.writer().write(bytes)? {
            0 => Err(ErrorKind::WouldBlock.into()),
            count => Ok(count),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.0.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(self.1)?;
        }
        Ok(())
    }
}
