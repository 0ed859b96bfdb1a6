//! One WebSocket from the client's end: bytes in, text out, and the other way round.

use std::borrow::Cow;
use std::time::Duration;

use rand::{Rng, RngExt};

use super::{Endpoint, Handshake};
use crate::client::Cause;
use crate::code;
use crate::ws::{self, Decoder, Frame, FrameError, Kind, Role};

/// What RFC 6455 §7.1.5 calls a close that has no code.
const NO_CODE: u16 = 1005;

/// A connection's handshake, framing, pings and close. Its key and masks come from the caller's
/// generator.
#[derive(Debug)]
pub struct Socket {
    /// Until the response is whole.
    handshake: Option<Box<Handshake>>,
    /// The request, until it is taken.
    request: Vec<u8>,
    decoder: Decoder,
    /// The latest ping's payload. Earlier ones need no answer (RFC 6455 §5.5.3).
    pong: Option<Box<[u8]>>,
    close_code: u16,
}

/// What a [`Socket`] read.
#[derive(Debug, PartialEq, Eq)]
pub enum Received<'a> {
    /// The handshake is done.
    Open,
    /// A text message.
    Text(Cow<'a, str>),
}

impl Socket {
    /// A socket for a stream that has just connected to `endpoint`.
    pub fn new(endpoint: &Endpoint, rng: &mut impl Rng) -> Self {
        let mut request = Vec::new();
        let handshake = Some(Handshake::start(endpoint, rng.random(), &mut request).into());
        let decoder = Decoder::default();
        Self { handshake, request, decoder, pong: None, close_code: code::NORMAL }
    }

    /// Takes what is next off the front of `input`; `None` once all of it is used. After an error
    /// the socket is only good to [`close`](Self::close). `max` bounds a message's bytes.
    pub fn read<'a>(
        &mut self,
        input: &mut &'a mut [u8],
        max: usize,
    ) -> Result<Option<Received<'a>>, Cause> {
        if let Some(handshake) = &mut self.handshake {
            let used = handshake.push(input).map_err(|e| Cause::Transport(e.to_string().into()))?;
            _ = input.split_off_mut(..used.unwrap_or(input.len()));
            return Ok(self.handshake.take_if(|_| used.is_some()).map(|_| Received::Open));
        }
        loop {
            let (code, cause) = match self.decoder.next(input, Role::Client, max) {
                Ok(None) => return Ok(None),
                Ok(Some(Frame::Text(text))) => return Ok(Some(Received::Text(text))),
                Ok(Some(Frame::Pong(_))) => continue,
                Ok(Some(Frame::Ping(payload))) => {
                    self.pong = Some(payload.into());
                    continue;
                }
                Ok(Some(Frame::Binary(_))) => (code::BINARY, Cause::protocol("a binary message")),
                Ok(Some(Frame::Close(close))) => {
                    let echo = close.as_ref().map_or(code::NORMAL, |&(code, _)| code);
                    let (code, msg) = close.unwrap_or((NO_CODE, String::new()));
                    let msg = if msg.is_empty() { "no reason given".into() } else { msg.into() };
                    (echo, Cause::Gateway { code, msg })
                }
                Err(FrameError::TooBig(max)) => (code::TOO_BIG, Cause::TooBig(max)),
                Err(error) => (error.close_code(), Cause::protocol(error)),
            };
            self.close_code = code;
            return Err(cause);
        }
    }

    /// After an error, how long the server's answer to the request asked us to stay away.
    pub fn retry_after(&self) -> Duration {
        self.handshake.as_ref().map_or(Duration::ZERO, |handshake| handshake.retry_after())
    }

    /// Whether a message has begun to arrive and is not yet whole.
    pub fn is_partial(&self) -> bool {
        self.decoder.buffered() > 0
    }

    /// Appends what the socket itself has to say: its request, or a pong.
    pub fn write_own(&mut self, rng: &mut impl Rng, out: &mut Vec<u8>) {
        out.extend(std::mem::take(&mut self.request));
        if let Some(payload) = self.pong.take() {
            ws::write_frame(out, Kind::Pong, &payload, Some(rng.random()));
        }
    }

    /// Appends a text message if the socket is open and `fill` appends one, which it says.
    pub fn write_text(
        &self,
        rng: &mut impl Rng,
        out: &mut Vec<u8>,
        fill: impl FnOnce(&mut Vec<u8>) -> bool,
    ) -> bool {
        let (start, mut filled) = (out.len(), false);
        if self.handshake.is_none() {
            ws::write_text(out, Some(rng.random()), |out| filled = fill(out));
        }
        if !filled {
            out.truncate(start);
        }
        filled
    }

    /// Appends the close frame, if the socket got as far as frames.
    pub fn close(self, rng: &mut impl Rng, out: &mut Vec<u8>) {
        if self.handshake.is_none() {
            ws::write_close(out, self.close_code, "", Some(rng.random()));
        }
    }
}
