//! Byte streams for the parsers: frames laid out by hand from RFC 6455 §5.2, valid and broken, and
//! ways to split them.

use moorline_core::ws::{Frame, Role};
use proptest::prelude::*;
use proptest::sample::{Index, select};

pub(crate) const CONTINUE: u8 = 0;
pub(crate) const TEXT: u8 = 1;
pub(crate) const BINARY: u8 = 2;
pub(crate) const CLOSE: u8 = 8;
pub(crate) const PING: u8 = 9;
pub(crate) const PONG: u8 = 10;
pub(crate) const FIN: u8 = 0x80;

/// A frame as it lies on the wire, with nothing checked.
#[derive(Clone, Debug)]
pub(crate) struct Raw {
    /// FIN, the reserved bits and the opcode.
    pub(crate) first: u8,
    pub(crate) mask: Option<[u8; 4]>,
    pub(crate) payload: Vec<u8>,
}

impl Raw {
    /// A frame as a server sends it.
    pub(crate) fn new(first: u8, payload: impl Into<Vec<u8>>) -> Self {
        Self { first, mask: None, payload: payload.into() }
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let masked = if self.mask.is_some() { 0x80 } else { 0 };
        let mut out = vec![self.first];
        match self.payload.len() {
            length @ 0..126 => out.push(masked | length as u8),
            length @ 126..65_536 => {
                out.push(masked | 126);
                out.extend((length as u16).to_be_bytes());
            }
            length => {
                out.push(masked | 127);
                out.extend((length as u64).to_be_bytes());
            }
        }
        out.extend(self.mask.iter().flatten());
        let key = self.mask.unwrap_or_default();
        out.extend(self.payload.iter().zip(key.iter().cycle()).map(|(byte, key)| byte ^ key));
        out
    }
}

pub(crate) fn wire(frames: &[Raw]) -> Vec<u8> {
    frames.iter().flat_map(Raw::bytes).collect()
}

/// Valid frames for the end `role` to read, and what they mean.
#[derive(Clone, Debug)]
pub(crate) struct Stream {
    pub(crate) role: Role,
    pub(crate) frames: Vec<Raw>,
    pub(crate) meaning: Vec<Frame<'static>>,
}

pub(crate) fn role() -> impl Strategy<Value = Role> {
    select(&[Role::Server, Role::Client][..])
}

/// Text of characters of every width, sometimes with a length at which the header changes form.
pub(crate) fn text() -> impl Strategy<Value = String> {
    let edge = |lengths: &'static [usize]| select(lengths).prop_map(|length| "x".repeat(length));
    prop_oneof![
        40 => prop::collection::vec(any::<char>(), 0..80).prop_map(String::from_iter),
        8 => edge(&[0, 125, 126, 127]),
        1 => edge(&[65_535, 65_536]),
    ]
}

pub(crate) fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(any::<u8>(), 0..=most)
}

/// A message or a ping or a pong.
pub(crate) fn frame() -> impl Strategy<Value = Frame<'static>> {
    prop_oneof![2 => message(), 1 => control()]
}

fn message() -> impl Strategy<Value = Frame<'static>> {
    prop_oneof![
        3 => text().prop_map(|text| Frame::Text(text.into())),
        1 => bytes(300).prop_map(|bytes| Frame::Binary(bytes.into())),
    ]
}

fn control() -> impl Strategy<Value = Frame<'static>> {
    prop_oneof![
        bytes(125).prop_map(|bytes| Frame::Ping(bytes.into())),
        bytes(125).prop_map(|bytes| Frame::Pong(bytes.into())),
    ]
}

pub(crate) fn close() -> impl Strategy<Value = Frame<'static>> {
    let code = prop_oneof![1000..=1003u16, 1007..=1013u16, 3000..=4999u16];
    prop::option::of((code, "[a-zé€]{0,40}")).prop_map(Frame::Close)
}

/// `frame` in one piece.
pub(crate) fn whole(frame: &Frame<'_>) -> Raw {
    match frame {
        Frame::Text(text) => Raw::new(FIN | TEXT, text.as_bytes()),
        Frame::Binary(bytes) => Raw::new(FIN | BINARY, &bytes[..]),
        Frame::Ping(bytes) => Raw::new(FIN | PING, &bytes[..]),
        Frame::Pong(bytes) => Raw::new(FIN | PONG, &bytes[..]),
        Frame::Close(None) => Raw::new(FIN | CLOSE, []),
        Frame::Close(Some((code, reason))) => {
            Raw::new(FIN | CLOSE, [&code.to_be_bytes(), reason.as_bytes()].concat())
        }
    }
}

/// Messages fragmented at any byte, with control frames between the fragments, and maybe a close.
pub(crate) fn valid() -> impl Strategy<Value = Stream> {
    let breaks = prop::collection::vec((any::<Index>(), prop::option::of(control())), 0..3);
    let messages = prop::collection::vec((message(), breaks), 1..5);
    let parts = (role(), messages, prop::option::of(close()), any::<[u8; 4]>());
    parts.prop_map(|(role, messages, close, mut mask)| {
        let (mut frames, mut meaning) = (Vec::new(), Vec::new());
        for (message, breaks) in messages {
            let mut rest = whole(&message);
            for (at, between) in breaks {
                let tail = rest.payload.split_off(at.index(rest.payload.len() + 1));
                frames.push(Raw::new(rest.first & !FIN, rest.payload));
                frames.extend(between.iter().map(whole));
                meaning.extend(between);
                rest = Raw::new(FIN | CONTINUE, tail);
            }
            frames.push(rest);
            meaning.push(message);
        }
        frames.extend(close.iter().map(whole));
        meaning.extend(close);
        for frame in &mut frames {
            mask = (u32::from_le_bytes(mask).wrapping_mul(31).rotate_left(5)).to_le_bytes();
            frame.mask = (role == Role::Server).then_some(mask);
        }
        Stream { role, frames, meaning }
    })
}

/// A valid stream with some frames altered, then some bytes overwritten, then maybe cut short.
pub(crate) fn broken() -> impl Strategy<Value = (Role, Vec<u8>)> {
    let faults = prop::collection::vec((any::<Index>(), 0..7u8, any::<u8>()), 0..3);
    let noise = prop::collection::vec((any::<Index>(), any::<u8>()), 0..2);
    let cut = prop::option::weighted(0.2, any::<Index>());
    (valid(), faults, noise, cut).prop_map(|(mut stream, faults, noise, cut)| {
        for (at, fault, byte) in faults {
            alter(at.get_mut(&mut stream.frames), fault, byte);
        }
        let mut bytes = wire(&stream.frames);
        for (at, byte) in noise {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        (stream.role, bytes)
    })
}

fn alter(frame: &mut Raw, fault: u8, byte: u8) {
    match fault {
        0 => frame.first ^= FIN,
        1 => frame.first |= 0x10 << (byte % 3),
        2 => frame.first = frame.first & 0xf0 | byte & 0x0f,
        3 => frame.mask = frame.mask.xor(Some([byte; 4])),
        4 => frame.payload.push(byte | 0x80),
        5 => frame.payload.resize(usize::from(byte), b'x'),
        _ => {
            frame.first = FIN | CLOSE;
            frame.payload = (990 + u16::from(byte % 32)).to_be_bytes().into();
        }
    }
}

/// The sizes of successive reads, used round and round.
pub(crate) fn splits() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4usize, 1..20usize, 1..400usize], 1..8)
}

/// All in one read.
pub(crate) const UNSPLIT: &[usize] = &[usize::MAX];

pub(crate) fn pieces<'a>(mut bytes: &'a [u8], sizes: &[usize]) -> impl Iterator<Item = &'a [u8]> {
    sizes.iter().cycle().map_while(move |&size| {
        bytes.split_off(..size.min(bytes.len())).filter(|piece| !piece.is_empty())
    })
}
