//! What may lie between a stream and its WebSocket: a PROXY header, and then TLS.
//!
//! A layer keeps no buffer of its own beyond part of a record in either direction, and the gateway
//! counts both against its budgets. Plaintext is reported as written only as its ciphertext leaves,
//! so to the gateway a slow reader looks the same with TLS as without.

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use moorline_core::gateway::{ConnId, Gateway};
use moorline_core::proxies::{Header, MAX_HEADER};
use moorline_core::time::Now;

use crate::tls::{Acceptor, Ended, NOT_TLS, Session};

/// The plaintext of one write, and so the most that a stalled reader has waiting in encrypted form.
const SEALED_AT_ONCE: usize = 64 * 1024;

pub(super) struct Layer {
    /// What has come of the PROXY header, until it is whole.
    header: Option<Vec<u8>>,
    tls: Option<Session>,
    /// Ciphertext that the stream has not taken.
    unsent: Bytes,
    /// How many bytes at the front of the gateway's output are in `unsent` already.
    ahead: usize,
}

/// The buffers that a shard's layers share.
#[derive(Default)]
pub(super) struct Scratch {
    plain: Vec<u8>,
    /// Ciphertext for the layer in hand, until [`Layer::keep`]. It follows that layer's `unsent`.
    sealed: Vec<u8>,
}

impl Scratch {
    pub(super) fn has_unsent(&self) -> bool {
        !self.sealed.is_empty()
    }
}

/// Writes until the stream takes no more, and gives the number of bytes that it took.
pub(super) trait Sink: FnMut(&[u8]) -> io::Result<usize> {}
impl<F: FnMut(&[u8]) -> io::Result<usize>> Sink for F {}

impl Layer {
    /// There is none for a plain connection that has no header.
    pub(super) fn new(has_header: bool, tls: Option<Arc<Acceptor>>) -> Option<Box<Self>> {
        (has_header || tls.is_some()).then(|| {
            let (header, tls) = (has_header.then(Vec::new), tls.map(Session::new));
            Box::new(Self { header, tls, unsent: Bytes::new(), ahead: 0 })
        })
    }

    /// Whether its next input may cost a signature.
    pub(super) fn is_costly(&self) -> bool {
        self.tls.as_ref().is_some_and(Session::awaits_hello)
    }

    /// Gives the gateway what `input` holds for it, and says whether the layer is still needed.
    pub(super) fn read(
        &mut self,
        (gateway, now, id): (&mut Gateway, Now, ConnId),
        mut input: &mut [u8],
        scratch: &mut Scratch,
        mut sink: impl Sink,
    ) -> bool {
        if let Some(held) = &mut self.header {
            let before = held.len();
            held.extend_from_slice(&input[..input.len().min(MAX_HEADER - before)]);
            match Header::parse(held) {
                Ok(Some(Header { size, client })) => {
                    client.into_iter().for_each(|client| gateway.handle_address(id, client));
                    (input, self.header) = (&mut input[size - before..], None);
                }
                Ok(None) => {
                    gateway.handle_unwrapped(now, id, &mut [], held.len());
                    return true;
                }
                Err(error) => {
                    gateway.handle_stranger(now, id, &error.to_string());
                    return false;
                }
            }
        }
        let Some(tls) = &mut self.tls else {
            gateway.handle_unwrapped(now, id, input, 0);
            return false;
        };

        scratch.plain.clear();
        let outcome = tls.open(input, &mut scratch.plain, &mut scratch.sealed);
        if outcome == Err(Ended::NotTls) {
            gateway.handle_stranger(now, id, NOT_TLS);
            return false;
        }
        if outcome.is_err() {
            _ = tls.close(&mut scratch.sealed);
        }
        gateway.handle_unwrapped(now, id, &mut scratch.plain, tls.held());
        let sent = self.send(scratch, &mut sink);
        self.keep(scratch, gateway);
        if outcome.is_err() || sent.is_err() {
            gateway.handle_hangup(now, id);
        }
        true
    }

    /// Gives the number of `bytes` that have left. Call [`keep`](Self::keep) next.
    pub(super) fn write(
        &mut self,
        bytes: &[u8],
        scratch: &mut Scratch,
        mut sink: impl Sink,
    ) -> io::Result<usize> {
        let mut waiting = self.send(scratch, &mut sink)?;
        while waiting == 0 && self.ahead < bytes.len() {
            let Some(tls) = &mut self.tls else { return sink(bytes) };
            let piece = &bytes[self.ahead..bytes.len().min(self.ahead + SEALED_AT_ONCE)];
            tls.seal(piece, &mut scratch.sealed).or(Err(io::ErrorKind::NotConnected))?;
            self.ahead += piece.len();
            waiting = self.send(scratch, &mut sink)?;
        }
        let written = self.ahead.saturating_sub(waiting).min(bytes.len());
        self.ahead -= written;
        Ok(written)
    }

    /// Writes what ciphertext the stream takes, and gives the number of bytes that are left.
    pub(super) fn send(
        &mut self,
        scratch: &mut Scratch,
        sink: &mut impl Sink,
    ) -> io::Result<usize> {
        if !self.unsent.is_empty() {
            self.unsent.advance(sink(&self.unsent)?);
        }
        if self.unsent.is_empty() {
            self.unsent = Bytes::new();
            scratch.sealed.drain(..sink(&scratch.sealed)?);
        }
        Ok(self.unsent.len() + scratch.sealed.len())
    }

    /// Takes the ciphertext that is left in `scratch`.
    pub(super) fn keep(&mut self, scratch: &mut Scratch, gateway: &Gateway) {
        if scratch.has_unsent() {
            self.unsent = gateway.count_output([&self.unsent[..], &scratch.sealed].concat());
            scratch.sealed.clear();
        }
    }

    /// Ends TLS once all output is written. The alert gets one try, since a WebSocket's close frame
    /// and a response's length already say that nothing is missing.
    pub(super) fn close(mut self, scratch: &mut Scratch, mut sink: impl Sink) {
        if self.tls.as_mut().is_some_and(|tls| tls.close(&mut scratch.sealed).is_ok()) {
            _ = self.send(scratch, &mut sink);
        }
        scratch.sealed.clear();
    }
}
