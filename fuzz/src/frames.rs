//! A stream of frames means the same however it is split, and what tungstenite takes it to mean.
//!
//! The input is a byte for the role and the limit, three sizes to split by, and the stream.

use moorline_core::ws::{self, Decoder, Frame, Kind, Role};
use tungstenite::protocol::{self, CloseFrame};
use tungstenite::{Error, Message};

use crate::fixture::pieces;
use crate::peer::Receiver;

/// Above the largest 16-bit length.
const ROOMY: usize = 70_000;
/// A header and a control frame's payload, which the limit does not count.
const SLACK: usize = 14 + 125;

/// What a receiver made of a stream, up to the first close or fault.
#[derive(Debug, Default, PartialEq)]
struct Reading {
    messages: Vec<Message>,
    fault: Option<u16>,
}

impl Reading {
    fn is_over(&self) -> bool {
        self.fault.is_some() || self.messages.last().is_some_and(Message::is_close)
    }
}

/// Checks one input.
pub fn check(input: &[u8]) {
    let Some((&[mode, ref sizes @ ..], stream)) = input.split_first_chunk::<4>() else { return };
    let role = if mode & 1 == 0 { Role::Server } else { Role::Client };
    // Tungstenite holds control frames to the limit too, so it is never below theirs.
    let max = if mode < 128 { ROOMY } else { usize::from(mode) };

    let reading = ours(&[stream], role, max);
    assert_eq!(ours(&pieces(stream, sizes), role, max), reading, "splitting changes the result");
    compare(&reading, stream, role, max);
    let written = Reading { fault: None, ..reading };
    assert_eq!(theirs(&encode(&written.messages, role), role, max), written);
}

fn compare(ours: &Reading, stream: &[u8], role: Role, max: usize) {
    let mut other = theirs(stream, role, max);
    if ours.fault.is_some() && !other.is_over() {
        // We refuse a frame on its header; tungstenite waits for the payload.
        other = theirs(&[stream, &vec![0; max]].concat(), role, max);
    }
    let agrees = match (ours.fault, other.fault) {
        // A frame that is both broken and too long.
        (Some(1002), Some(1009)) => ours.messages == other.messages,
        // It reports a forbidden close code as a close with 1002.
        (Some(1002), None) => matches!(
            other.messages.strip_prefix(&ours.messages[..]),
            Some([Message::Close(Some(close))]) if close.reason == "Protocol violation"
        ),
        _ => *ours == other,
    };
    assert!(agrees, "we read {ours:?}, and tungstenite {other:?}");
}

fn ours(pieces: &[&[u8]], role: Role, max: usize) -> Reading {
    let (mut decoder, mut reading, mut received) = (Decoder::default(), Reading::default(), 0);
    for piece in pieces {
        received += piece.len();
        let mut input = &mut piece.to_vec()[..];
        while !input.is_empty() && !reading.is_over() {
            match decoder.next(&mut input, role, max) {
                Ok(Some(frame)) => reading.messages.push(message(frame)),
                Ok(None) => assert!(input.is_empty(), "it asks for more with input left"),
                Err(fault) => reading.fault = Some(fault.close_code()),
            }
        }
        assert!(decoder.buffered() <= received.min(max + SLACK), "it holds too much");
    }
    reading
}

fn theirs(stream: &[u8], role: Role, max: usize) -> Reading {
    let role = if role == Role::Server { protocol::Role::Server } else { protocol::Role::Client };
    let (mut receiver, mut reading) = (Receiver::new(role, max), Reading::default());
    receiver.feed(stream);
    while !reading.is_over() {
        match receiver.next() {
            Ok(None) => break,
            Ok(Some(message)) => reading.messages.push(message),
            Err(Error::Utf8(_)) => reading.fault = Some(1007),
            Err(Error::Capacity(_)) => reading.fault = Some(1009),
            Err(_) => reading.fault = Some(1002),
        }
    }
    reading
}

fn message(frame: Frame<'_>) -> Message {
    match frame {
        Frame::Close(None) => Message::Close(None),
        Frame::Close(Some((code, reason))) => {
            Message::Close(Some(CloseFrame { code: code.into(), reason: reason.into() }))
        }
        Frame::Text(text) => text.into_owned().into(),
        Frame::Binary(bytes) => bytes.into_owned().into(),
        Frame::Ping(bytes) => Message::Ping(bytes.into_owned().into()),
        Frame::Pong(bytes) => Message::Pong(bytes.into_owned().into()),
    }
}

/// What our encoder makes of `messages`, for a reader in this role.
fn encode(messages: &[Message], reader: Role) -> Vec<u8> {
    let (mut out, mask) = (Vec::new(), (reader == Role::Server).then_some([9, 8, 7, 6]));
    for message in messages {
        match message {
            Message::Text(text) => ws::write_text(&mut out, mask, |o| o.extend(text.as_bytes())),
            Message::Binary(bytes) => ws::write_frame(&mut out, Kind::Binary, bytes, mask),
            Message::Ping(bytes) => ws::write_frame(&mut out, Kind::Ping, bytes, mask),
            Message::Pong(bytes) => ws::write_frame(&mut out, Kind::Pong, bytes, mask),
            Message::Close(Some(c)) => ws::write_close(&mut out, c.code.into(), &c.reason, mask),
            _ => ws::write_frame(&mut out, Kind::Close, &[], mask),
        }
    }
    out
}
