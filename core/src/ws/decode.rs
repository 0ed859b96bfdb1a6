//! Turns received bytes into messages, with every check that RFC 6455 asks of a receiver.
//!
//! A frame that arrived whole is unmasked where it lies and borrowed. Only a split frame or a
//! fragmented message is copied, into a buffer that grows with the bytes received (never with the
//! length declared) and is freed with the message. Results do not depend on how bytes were split.

use std::borrow::Cow;
use std::io::Cursor;
use std::mem;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::{PLAIN_MASK, apply_mask};
use crate::code;

/// Two fixed bytes, a 64-bit length and a mask.
const MAX_HEADER: usize = 14;
/// RFC 6455 §5.5.
const MAX_CONTROL: u64 = 125;

/// Which end of the connection is decoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Requires masked frames.
    Server,
    /// Requires unmasked frames.
    Client,
}

/// A whole message or a control frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// A text message.
    Text(Cow<'a, str>),
    /// A binary message.
    Binary(Cow<'a, [u8]>),
    /// A ping, whose payload the pong repeats.
    Ping(Cow<'a, [u8]>),
    /// A pong.
    Pong(Cow<'a, [u8]>),
    /// A close, with its code and reason if it has them.
    Close(Option<(u16, String)>),
}

/// A peer's fault, after which the connection must close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// The framing is broken in the way named.
    #[error("{0}")]
    Protocol(&'static str),
    /// A text message or a close reason is not UTF-8.
    #[error("text is not valid UTF-8")]
    BadUtf8,
    /// The declared lengths add up to more than this limit.
    #[error("message is larger than {0} bytes")]
    TooBig(usize),
}

impl FrameError {
    /// The code to close with.
    pub fn close_code(self) -> u16 {
        match self {
            Self::Protocol(_) => code::PROTOCOL,
            Self::BadUtf8 => code::BAD_UTF8,
            Self::TooBig(_) => code::TOO_BIG,
        }
    }
}

/// One connection's decoder. Between messages it is a null pointer.
#[derive(Debug, Default)]
pub struct Decoder {
    partial: Option<Box<Partial>>,
}

#[derive(Debug, Default)]
struct Partial {
    /// The start of a header that was split.
    header: Vec<u8>,
    /// The frame whose payload is arriving, and how much of it is still to come.
    frame: Option<(FrameHeader, usize)>,
    /// The type of the message under way. Its payload so far is in `data`.
    message: Option<OpCode>,
    data: Vec<u8>,
    /// How much of a text message's `data` is known to be whole characters.
    checked: usize,
    /// A control frame's payload, apart from `data` since it may come between fragments.
    control: Vec<u8>,
}

impl Decoder {
    /// Takes the next frame off the front of `input`. `None` means that all of `input` was used
    /// and more is needed. Messages above `max` bytes are refused on their declared length.
    pub fn next<'a>(
        &mut self,
        input: &mut &'a mut [u8],
        role: Role,
        max: usize,
    ) -> Result<Option<Frame<'a>>, FrameError> {
        if self.partial.is_none() {
            if input.is_empty() {
                return Ok(None);
            }
            if let Some((header, start, length)) = parse_header(input, role, None, max)?
                && header.is_final
                && length <= input.len() - start
            {
                let payload = &mut take(input, start + length)[start..];
                if let Some(mask) = header.mask {
                    apply_mask(payload, mask);
                }
                return finish(header.opcode, Cow::Borrowed(payload)).map(Some);
            }
        }
        let partial = self.partial.get_or_insert_default();
        let frame = partial.assemble(input, role, max)?;
        if frame.is_some() && partial.message.is_none() {
            self.partial = None;
        }
        Ok(frame)
    }

    /// The bytes still to come of a frame that is under way.
    pub fn missing(&self) -> usize {
        self.partial
            .as_ref()
            .and_then(|partial| partial.frame.as_ref())
            .map_or(0, |&(_, left)| left)
    }

    /// The bytes held for a message that is not yet whole.
    pub fn buffered(&self) -> usize {
        self.partial.as_ref().map_or(0, |p| p.header.len() + p.data.len() + p.control.len())
    }

    /// Appends bytes that bring a new server's decoder to where this one is.
    pub(crate) fn replay(&self, out: &mut Vec<u8>) {
        let Some(partial) = &self.partial else { return };
        let mut write = |header: FrameHeader, payload: &[u8], missing: usize| {
            header.format((payload.len() + missing) as u64, out).expect("a Vec takes any write");
            let start = out.len();
            out.extend_from_slice(payload);
            apply_mask(&mut out[start..], header.mask.unwrap_or_default());
        };
        if let Some(opcode) = partial.message {
            let first =
                FrameHeader { is_final: false, opcode, mask: PLAIN_MASK, ..Default::default() };
            write(first, &partial.data, 0);
        }
        if let Some((mut header, missing)) = partial.frame.clone() {
            if let OpCode::Data(kind) = &mut header.opcode {
                *kind = Data::Continue;
            }
            // The mask was turned as the payload came.
            header.mask.iter_mut().for_each(|mask| mask.rotate_right(partial.control.len() % 4));
            write(header, &partial.control, missing);
        }
        out.extend_from_slice(&partial.header);
    }
}

impl Partial {
    fn assemble(
        &mut self,
        input: &mut &mut [u8],
        role: Role,
        max: usize,
    ) -> Result<Option<Frame<'static>>, FrameError> {
        loop {
            if self.frame.is_none() {
                self.begin_frame(input, role, max)?;
            }
            let Some((header, left)) = &mut self.frame else { return Ok(None) };
            let is_control = matches!(header.opcode, OpCode::Control(_));
            let buffer = if is_control { &mut self.control } else { &mut self.data };
            let piece = take(input, input.len().min(*left));
            if let Some(mask) = &mut header.mask {
                apply_mask(piece, *mask);
                mask.rotate_left(piece.len() % 4);
            }
            buffer.extend_from_slice(piece);
            *left -= piece.len();
            let (opcode, is_final, is_whole) = (header.opcode, header.is_final, *left == 0);
            if is_whole {
                self.frame = None;
            }
            if is_whole && is_final {
                let opcode = if is_control { Some(opcode) } else { self.message.take() };
                let opcode = opcode.expect("a data frame begins or continues a message");
                return finish(opcode, Cow::Owned(mem::take(buffer))).map(Some);
            }
            self.check_text()?;
            if !is_whole {
                return Ok(None);
            }
        }
    }

    /// Refuses text at its first bad byte, rather than hold the rest of it (RFC 6455 §8.1).
    fn check_text(&mut self) -> Result<(), FrameError> {
        if self.message == Some(OpCode::Data(Data::Text)) {
            self.checked += match str::from_utf8(&self.data[self.checked..]) {
                Ok(text) => text.len(),
                Err(cut_short) if cut_short.error_len().is_none() => cut_short.valid_up_to(),
                Err(_) => return Err(FrameError::BadUtf8),
            };
        }
        Ok(())
    }

    fn begin_frame(
        &mut self,
        input: &mut &mut [u8],
        role: Role,
        max: usize,
    ) -> Result<(), FrameError> {
        let held = self.header.len();
        self.header.extend_from_slice(&input[..input.len().min(MAX_HEADER - held)]);
        let assembled = self.message.map(|_| self.data.len());
        let Some((header, size, length)) = parse_header(&self.header, role, assembled, max)? else {
            *input = &mut [];
            return Ok(());
        };
        take(input, size - held);
        self.header.clear();
        if matches!(header.opcode, OpCode::Data(Data::Text | Data::Binary)) {
            self.message = Some(header.opcode);
        }
        self.frame = Some((header, length));
        Ok(())
    }
}

/// Parses and checks a header; gives it with its own size and its payload's. `assembled` is the
/// length so far of a fragmented message under way.
fn parse_header(
    bytes: &[u8],
    role: Role,
    assembled: Option<usize>,
    max: usize,
) -> Result<Option<(FrameHeader, usize, usize)>, FrameError> {
    let mut cursor = Cursor::new(bytes);
    let parsed = FrameHeader::parse(&mut cursor);
    let Some((header, length)) = parsed.or(Err(FrameError::Protocol("reserved opcode")))? else {
        return Ok(None);
    };
    let fault = match (header.opcode, assembled) {
        _ if header.rsv1 || header.rsv2 || header.rsv3 => "reserved bits are set",
        _ if role == Role::Server && header.mask.is_none() => "a client's frame is not masked",
        _ if role == Role::Client && header.mask.is_some() => "a server's frame is masked",
        (OpCode::Control(_), _) if !header.is_final => "a control frame is fragmented",
        (OpCode::Control(_), _) if length > MAX_CONTROL => "a control frame is over 125 bytes",
        (OpCode::Data(Data::Continue), None) => "a continuation frame continues nothing",
        (OpCode::Data(Data::Text | Data::Binary), Some(_)) => "a message began inside another",
        (OpCode::Data(_), _) if length > max.saturating_sub(assembled.unwrap_or(0)) as u64 => {
            return Err(FrameError::TooBig(max));
        }
        _ => return Ok(Some((header, cursor.position() as usize, length as usize))),
    };
    Err(FrameError::Protocol(fault))
}

fn finish(opcode: OpCode, payload: Cow<'_, [u8]>) -> Result<Frame<'_>, FrameError> {
    Ok(match opcode {
        OpCode::Data(Data::Text) => Frame::Text(utf8(payload)?),
        OpCode::Data(_) => Frame::Binary(payload),
        OpCode::Control(Control::Ping) => Frame::Ping(payload),
        OpCode::Control(Control::Pong) => Frame::Pong(payload),
        OpCode::Control(_) if payload.is_empty() => Frame::Close(None),
        OpCode::Control(_) => {
            let (code, reason) =
                payload.split_first_chunk().ok_or(FrameError::Protocol("half a close code"))?;
            let code = u16::from_be_bytes(*code);
            let reason = utf8(reason.into())?.into_owned();
            if !CloseCode::from(code).is_allowed() {
                return Err(FrameError::Protocol("a close code that may not be sent"));
            }
            Frame::Close(Some((code, reason)))
        }
    })
}

fn utf8(bytes: Cow<'_, [u8]>) -> Result<Cow<'_, str>, FrameError> {
    match bytes {
        Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
    }
    .ok_or(FrameError::BadUtf8)
}

fn take<'a>(input: &mut &'a mut [u8], count: usize) -> &'a mut [u8] {
    input.split_off_mut(..count).expect("callers take no more than there is")
}
