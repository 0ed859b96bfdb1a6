//! One client's socket: the upgrade, then frames in and out.

use std::io::{ErrorKind, Read, Write};
use std::mem;

use anyhow::{Result, bail, ensure};
use mio::net::TcpStream;
use moorline_core::ws::{self, Decoder, Frame, Kind, Role};
use rustls::ClientConnection;

use super::Endpoint;
use super::tls::Secured;
use crate::payload;

/// A fixed mask costs the server the same work as a random one, whose purpose is to keep scripts
/// from choosing the bytes that a proxy sees.
pub(crate) const MASK: Option<[u8; 4]> = Some([0x37, 0xfa, 0x21, 0x3d]);
const MAX_RESPONSE: usize = 16 * 1024;
const MAX_FRAME: usize = 2 * payload::MAX_SIZE;

#[derive(Debug)]
pub(super) struct Link {
    pub(super) stream: TcpStream,
    tls: Option<Box<ClientConnection>>,
    /// The HTTP response so far, until it is whole.
    response: Option<Vec<u8>>,
    decoder: Decoder,
    /// Whether the last byte decoded ended a text message.
    pub(super) between_messages: bool,
    /// Until then, a server under load may hang up without a word.
    pub(super) is_welcomed: bool,
    output: Vec<u8>,
    /// How much of `output` has been written.
    written: usize,
}

#[derive(Debug)]
pub(super) enum Upgrade {
    Done,
    Refused,
}

impl Link {
    pub(super) fn connect(endpoint: &Endpoint, client: usize) -> Result<Self> {
        Ok(Self {
            stream: TcpStream::from_std(endpoint.dial(client, false)?.into()),
            tls: endpoint.session()?,
            response: Some(Vec::new()),
            decoder: Decoder::default(),
            between_messages: false,
            is_welcomed: false,
            output: endpoint.request.clone().into(),
            written: 0,
        })
    }

    /// Reads once. Gives nothing if nothing has arrived.
    pub(super) fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Result<&'a mut [u8]> {
        match Secured(self.tls.as_deref_mut(), &mut self.stream).read(buffer) {
            Ok(0) => bail!("the server hung up"),
            Ok(length) => Ok(&mut buffer[..length]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(&mut []),
            Err(error) => Err(error.into()),
        }
    }

    /// Takes what belongs to the HTTP response off `input`. Gives its status once it is whole.
    pub(super) fn upgrade(&mut self, input: &mut &mut [u8]) -> Result<Option<Upgrade>> {
        let Some(response) = &mut self.response else { return Ok(None) };
        let before = response.len();
        response.extend_from_slice(input);
        let Some(end) = memchr::memmem::find(response, b"\r\n\r\n") else {
            ensure!(response.len() <= MAX_RESPONSE, "the answer to the upgrade is not HTTP");
            *input = &mut [];
            return Ok(None);
        };
        if response.starts_with(b"HTTP/1.1 503") {
            return Ok(Some(Upgrade::Refused));
        }
        if !response.starts_with(b"HTTP/1.1 101") {
            let status = String::from_utf8_lossy(&response[..end]);
            let body = String::from_utf8_lossy(&response[end + 4..]);
            bail!("the upgrade got {} {body:.400}", status.lines().next().unwrap_or_default());
        }
        skip(input, end + 4 - before);
        self.response = None;
        Ok(Some(Upgrade::Done))
    }

    /// Takes the next frame off `input`.
    pub(super) fn frame<'a>(&mut self, input: &mut &'a mut [u8]) -> Result<Option<Frame<'a>>> {
        if input.is_empty() {
            return Ok(None);
        }
        let frame = self.decoder.next(input, Role::Client, MAX_FRAME)?;
        self.between_messages = matches!(frame, Some(Frame::Text(_)));
        Ok(frame)
    }

    pub(super) fn queue_text(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        ws::write_text(&mut self.output, MASK, fill);
    }

    pub(super) fn queue_control(&mut self, kind: Kind, payload: &[u8]) {
        ws::write_frame(&mut self.output, kind, payload, MASK);
    }

    /// Writes as much as the socket takes.
    pub(super) fn flush(&mut self) -> Result<()> {
        let mut stream = Secured(self.tls.as_deref_mut(), &mut self.stream);
        loop {
            let outcome = match &self.output[self.written..] {
                [] => stream.flush().map(|()| 0),
                rest => stream.write(rest),
            };
            match outcome {
                Ok(0) => break,
                Ok(length) => self.written += length,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // The next read fails too, and counts as a refusal.
                Err(_) if !self.is_welcomed => break,
                Err(error) => return Err(error.into()),
            }
        }
        // The rest is moved only when that costs less than writing did.
        if self.written * 2 >= self.output.len() {
            self.output.drain(..self.written);
            self.written = 0;
        }
        Ok(())
    }
}

/// A text message as a server frames it, to be told again by one comparison.
#[derive(Clone, Debug)]
pub(crate) struct KnownFrame(Vec<u8>);

impl KnownFrame {
    pub(crate) fn new(text: &str) -> Self {
        let mut frame = Vec::new();
        ws::write_frame(&mut frame, Kind::Text, text.as_bytes(), None);
        Self(frame)
    }

    /// Takes this frame off the front of `input`, if all of it is there.
    pub(crate) fn take(&self, input: &mut &mut [u8]) -> bool {
        let found = input.starts_with(&self.0);
        if found {
            skip(input, self.0.len());
        }
        found
    }
}

fn skip(input: &mut &mut [u8], count: usize) {
    *input = &mut mem::take(input)[count..];
}
