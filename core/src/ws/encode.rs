//! Appends whole frames to the caller's buffer. A client passes a mask; a server passes none.

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::apply_mask;

/// The type of a frame to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A whole text message.
    Text,
    /// A whole binary message.
    Binary,
    /// A ping.
    Ping,
    /// The answer to a ping.
    Pong,
    /// A close; see [`write_close`].
    Close,
}

/// Appends one frame.
pub fn write_frame(out: &mut Vec<u8>, kind: Kind, payload: &[u8], mask: Option<[u8; 4]>) {
    header(kind, mask).format(payload.len() as u64, out).expect("a Vec takes any write");
    let start = out.len();
    out.extend_from_slice(payload);
    if let Some(mask) = mask {
        apply_mask(&mut out[start..], mask);
    }
}

/// Appends a text frame whose payload `fill` appends, with no buffer in between.
pub fn write_text(out: &mut Vec<u8>, mask: Option<[u8; 4]>, fill: impl FnOnce(&mut Vec<u8>)) {
    let header = header(Kind::Text, mask);
    let start = out.len();
    // Room is left for a 16-bit length, which most messages need; others move once.
    let guess = header.len(1000);
    out.resize(start + guess, 0);
    fill(out);
    let length = out.len() - start - guess;
    let actual = header.len(length as u64);
    if actual != guess {
        out.resize(start + length + actual.max(guess), 0);
        out.copy_within(start + guess..start + guess + length, start + actual);
        out.truncate(start + actual + length);
    }
    let (mut head, payload) = out[start..].split_at_mut(actual);
    header.format(length as u64, &mut head).expect("the header's length was measured");
    if let Some(mask) = mask {
        apply_mask(payload, mask);
    }
}

/// Appends a close frame, with as much of `reason` as a control frame holds.
pub fn write_close(out: &mut Vec<u8>, code: u16, reason: &str, mask: Option<[u8; 4]>) {
    let fits = (0..=123).rev().find_map(|end| reason.get(..end)).unwrap_or_default();
    write_frame(out, Kind::Close, &[&code.to_be_bytes(), fits.as_bytes()].concat(), mask);
}

/// The payload of one unmasked frame that this module wrote.
pub(crate) fn payload_of(frame: &[u8]) -> &[u8] {
    let header = FrameHeader::parse(&mut std::io::Cursor::new(frame));
    let (_, length) = header.ok().flatten().expect("our own frames are whole");
    &frame[frame.len() - length as usize..]
}

fn header(kind: Kind, mask: Option<[u8; 4]>) -> FrameHeader {
    let opcode = match kind {
        Kind::Text => OpCode::Data(Data::Text),
        Kind::Binary => OpCode::Data(Data::Binary),
        Kind::Ping => OpCode::Control(Control::Ping),
        Kind::Pong => OpCode::Control(Control::Pong),
        Kind::Close => OpCode::Control(Control::Close),
    };
    FrameHeader { opcode, mask, ..FrameHeader::default() }
}
