//! Framing does not depend on how bytes are split, and agrees with tungstenite's own `WebSocket`.
//!
//! The deliberate differences are the `unlike_tungstenite_*` tests. None changes which messages are
//! delivered: they concern when a broken stream is refused, and how that is reported.

use std::io::{self, Read, Write};

use moorline_core::ws::{Decoder, Frame, Kind, Role, write_close, write_frame, write_text};
use proptest::prelude::*;
use tungstenite::protocol::{self, CloseFrame, WebSocketConfig};
use tungstenite::{Error, Message, WebSocket};

use crate::streams::*;

/// Above every message that `streams` makes.
const ROOMY: usize = 70_000;

/// What a receiver made of a stream, up to the first close or fault.
#[derive(Clone, Debug, PartialEq)]
struct Reading {
    frames: Vec<Frame<'static>>,
    /// The code with which it refused the stream.
    fault: Option<u16>,
}

impl Reading {
    fn of(frames: impl Into<Vec<Frame<'static>>>) -> Self {
        Self { frames: frames.into(), fault: None }
    }

    fn refused(code: u16) -> Self {
        Self { frames: Vec::new(), fault: Some(code) }
    }

    fn is_over(&self) -> bool {
        self.fault.is_some() || matches!(self.frames.last(), Some(Frame::Close(_)))
    }
}

fn ours(bytes: &[u8], sizes: &[usize], role: Role, max: usize) -> Reading {
    let (mut decoder, mut reading) = (Decoder::default(), Reading::of([]));
    for piece in pieces(bytes, sizes) {
        let mut input = &mut piece.to_vec()[..];
        while !reading.is_over() {
            match decoder.next(&mut input, role, max) {
                Ok(Some(frame)) => reading.frames.push(owned(frame)),
                Ok(None) => {
                    assert!(input.is_empty(), "it asked for more with input left");
                    break;
                }
                Err(fault) => reading.fault = Some(fault.close_code()),
            }
        }
    }
    reading
}

fn owned(frame: Frame<'_>) -> Frame<'static> {
    match frame {
        Frame::Text(text) => Frame::Text(text.into_owned().into()),
        Frame::Binary(bytes) => Frame::Binary(bytes.into_owned().into()),
        Frame::Ping(bytes) => Frame::Ping(bytes.into_owned().into()),
        Frame::Pong(bytes) => Frame::Pong(bytes.into_owned().into()),
        Frame::Close(close) => Frame::Close(close),
    }
}

/// A socket that has received `input` and stays open.
struct Socket<'a> {
    input: &'a [u8],
    output: Vec<u8>,
}

impl Read for Socket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.input.is_empty() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.input.read(buffer)
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn tungstenite(input: &[u8], role: Role, max: usize) -> WebSocket<Socket<'_>> {
    let role = if role == Role::Server { protocol::Role::Server } else { protocol::Role::Client };
    let config = WebSocketConfig::default().max_frame_size(Some(max)).max_message_size(Some(max));
    WebSocket::from_raw_socket(Socket { input, output: Vec::new() }, role, Some(config))
}

fn theirs(bytes: &[u8], role: Role, max: usize) -> Reading {
    let (mut socket, mut reading) = (tungstenite(bytes, role, max), Reading::of([]));
    while !reading.is_over() {
        match socket.read() {
            Ok(message) => reading.frames.push(from_message(message)),
            Err(Error::Io(_)) => break,
            Err(Error::Protocol(_)) => reading.fault = Some(1002),
            Err(Error::Utf8(_)) => reading.fault = Some(1007),
            Err(Error::Capacity(_)) => reading.fault = Some(1009),
            Err(other) => panic!("{other}"),
        }
    }
    reading
}

fn from_message(message: Message) -> Frame<'static> {
    match message {
        Message::Text(text) => Frame::Text(text.to_string().into()),
        Message::Binary(bytes) => Frame::Binary(bytes.to_vec().into()),
        Message::Ping(bytes) => Frame::Ping(bytes.to_vec().into()),
        Message::Pong(bytes) => Frame::Pong(bytes.to_vec().into()),
        Message::Close(close) => Frame::Close(close.map(|c| (c.code.into(), c.reason.to_string()))),
        Message::Frame(_) => unreachable!("reading never gives a raw frame"),
    }
}

fn to_message(frame: Frame<'_>) -> Message {
    match frame {
        Frame::Text(text) => Message::text(&*text),
        Frame::Binary(bytes) => Message::binary(bytes.into_owned()),
        Frame::Ping(bytes) => Message::Ping(bytes.into_owned().into()),
        Frame::Pong(bytes) => Message::Pong(bytes.into_owned().into()),
        Frame::Close(close) => Message::Close(
            close.map(|(code, reason)| CloseFrame { code: code.into(), reason: reason.into() }),
        ),
    }
}

/// What tungstenite reports in place of a close whose code may not be sent.
fn substitute_close() -> Frame<'static> {
    Frame::Close(Some((1002, "Protocol violation".into())))
}

/// Whether two readings that differ do so in one of the deliberate ways.
fn differ_deliberately(ours: &Reading, theirs: &Reading) -> bool {
    if let Some([last]) = theirs.frames.strip_prefix(&ours.frames[..]) {
        return *last == substitute_close() && ours.fault == Some(1002);
    }
    let Some(extra) = ours.frames.strip_prefix(&theirs.frames[..]) else { return false };
    match (ours.fault, theirs.fault) {
        (Some(1002), Some(1009)) => extra.is_empty(),
        (_, Some(1007)) => !extra.iter().any(|f| matches!(f, Frame::Text(_) | Frame::Binary(_))),
        _ => false,
    }
}

/// Frames that an end sends, the last of which may be a close.
fn outgoing() -> impl Strategy<Value = Vec<Frame<'static>>> {
    (prop::collection::vec(frame(), 1..5), prop::option::of(close()))
        .prop_map(|(frames, close)| frames.into_iter().chain(close).collect())
}

fn limit() -> impl Strategy<Value = usize> {
    prop_oneof![Just(ROOMY), 125..400usize]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn a_valid_stream_means_the_same_to_both_however_split(stream in valid(), sizes in splits()) {
        let (bytes, meaning) = (wire(&stream.frames), Reading::of(stream.meaning));
        prop_assert_eq!(&ours(&bytes, UNSPLIT, stream.role, ROOMY), &meaning);
        prop_assert_eq!(&ours(&bytes, &sizes, stream.role, ROOMY), &meaning);
        prop_assert_eq!(&theirs(&bytes, stream.role, ROOMY), &meaning);
    }

    #[test]
    fn a_broken_stream_reads_the_same_however_split(
        (role, bytes) in prop_oneof![4 => broken(), 1 => (role(), bytes(40))],
        sizes in splits(),
        max in limit(),
    ) {
        prop_assert_eq!(ours(&bytes, &sizes, role, max), ours(&bytes, UNSPLIT, role, max));
    }

    #[test]
    fn a_broken_stream_is_judged_as_tungstenite_judges_it(
        (role, mut bytes) in broken(),
        max in limit(),
    ) {
        let ours = ours(&bytes, UNSPLIT, role, max);
        if ours.fault.is_some() && !theirs(&bytes, role, max).is_over() {
            // It was refused on its header. With the payload, tungstenite must refuse it too.
            bytes.resize(bytes.len() + max, 0);
        }
        let theirs = theirs(&bytes, role, max);
        prop_assert!(ours == theirs || differ_deliberately(&ours, &theirs), "{ours:?} {theirs:?}");
    }
}

proptest! {
    #[test]
    fn we_read_what_tungstenite_writes(frames in outgoing(), role in role(), sizes in splits()) {
        let peer = if role == Role::Server { Role::Client } else { Role::Server };
        let mut socket = tungstenite(&[], peer, ROOMY);
        for frame in &frames {
            socket.send(to_message(frame.clone())).unwrap();
        }
        prop_assert_eq!(ours(&socket.get_ref().output, &sizes, role, ROOMY), Reading::of(frames));
    }

    #[test]
    fn tungstenite_reads_what_we_write(frames in outgoing(), mask: Option<[u8; 4]>) {
        let mut out = Vec::new();
        for frame in &frames {
            match frame {
                Frame::Text(text) => write_frame(&mut out, Kind::Text, text.as_bytes(), mask),
                Frame::Binary(bytes) => write_frame(&mut out, Kind::Binary, bytes, mask),
                Frame::Ping(bytes) => write_frame(&mut out, Kind::Ping, bytes, mask),
                Frame::Pong(bytes) => write_frame(&mut out, Kind::Pong, bytes, mask),
                Frame::Close(None) => write_frame(&mut out, Kind::Close, &[], mask),
                Frame::Close(Some((code, reason))) => write_close(&mut out, *code, reason, mask),
            }
        }
        let reader = if mask.is_some() { Role::Server } else { Role::Client };
        prop_assert_eq!(theirs(&out, reader, ROOMY), Reading::of(frames));
    }

    #[test]
    fn text_written_in_place_is_the_shortest_frame(
        before in bytes(20),
        text in text(),
        mask: Option<[u8; 4]>,
    ) {
        let mut out = before.clone();
        write_text(&mut out, mask, |out| out.extend(text.as_bytes()));
        prop_assert_eq!(out, [before, Raw { mask, ..Raw::new(FIN | TEXT, text) }.bytes()].concat());
    }
}

/// What each side makes of `bytes` from a server, with a limit of 1,000.
fn both(bytes: &[u8]) -> (Reading, Reading) {
    (ours(bytes, UNSPLIT, Role::Client, 1000), theirs(bytes, Role::Client, 1000))
}

/// A peer must not be able to make us wait for, or hold, a payload that is already refused.
#[test]
fn unlike_tungstenite_a_frame_is_refused_on_its_header_alone() {
    let long_ping = Raw::new(FIN | PING, [0; 126]).bytes();
    assert_eq!(both(&long_ping[..4]), (Reading::refused(1002), Reading::of([])));

    let fragments = wire(&[Raw::new(BINARY, [0; 600]), Raw::new(FIN | CONTINUE, [0; 600])]);
    assert_eq!(both(&fragments[..608]), (Reading::refused(1009), Reading::of([])));
}

/// Either code is true. A length in a header that makes no sense is the less useful clue.
#[test]
fn unlike_tungstenite_a_frame_both_broken_and_too_long_is_called_broken() {
    let frame = Raw::new(FIN | 0x40 | BINARY, [0; 1001]).bytes();
    assert_eq!(both(&frame), (Reading::refused(1002), Reading::refused(1009)));
}

#[test]
fn bad_utf8_is_refused_before_its_message_or_its_frame_is_whole() {
    let frames = [Raw::new(TEXT, [0xff]), Raw::new(FIN | PING, []), Raw::new(FIN | CONTINUE, [])];
    assert_eq!(both(&wire(&frames)), (Reading::refused(1007), Reading::refused(1007)));
    // No character begins with these two bytes, though many begin with the first.
    let frame = Raw::new(FIN | TEXT, [b'a', 0xf4, 0x90, 0x80, 0x80]).bytes();
    let read = |missing| ours(&frame[..frame.len() - missing], UNSPLIT, Role::Client, 100);
    assert_eq!((read(3), read(2)), (Reading::of([]), Reading::refused(1007)));
}

/// Both answer 1002. Tungstenite gets there by pretending that the peer sent that code.
#[test]
fn unlike_tungstenite_a_forbidden_close_code_is_reported_as_a_fault() {
    for code in [0u16, 999, 1004, 1005, 1006, 1015, 1016, 2999, 5000] {
        let frame = Raw::new(FIN | CLOSE, code.to_be_bytes()).bytes();
        assert_eq!(both(&frame), (Reading::refused(1002), Reading::of([substitute_close()])));
    }
}

/// The limit is on messages; a ping is legal up to 125 bytes whatever it is set to.
#[test]
fn unlike_tungstenite_control_frames_do_not_count_against_the_limit() {
    let ping = Raw::new(FIN | PING, [7; 125]).bytes();
    let taken = Reading::of([Frame::Ping([7; 125][..].into())]);
    assert_eq!(ours(&ping, UNSPLIT, Role::Client, 100), taken);
    assert_eq!(theirs(&ping, Role::Client, 100), Reading::refused(1009));
}

#[test]
fn the_limit_is_exact_for_whole_and_fragmented_messages() {
    for (length, fault) in [(1000, None), (1001, Some(1009))] {
        let whole = [Raw::new(FIN | BINARY, vec![0; length])];
        let halves = [Raw::new(BINARY, [0; 500]), Raw::new(FIN | CONTINUE, vec![0; length - 500])];
        for frames in [&whole[..], &halves] {
            let (ours, theirs) = both(&wire(frames));
            assert_eq!((ours.fault, &ours), (fault, &theirs));
        }
    }
}

#[test]
fn the_largest_declared_length_is_refused() {
    let header = [&[FIN | TEXT, 127], &[0xff; 8][..]].concat();
    assert_eq!(both(&header), (Reading::refused(1009), Reading::refused(1009)));
}

#[test]
fn the_decoder_holds_only_what_arrived_and_nothing_afterwards() {
    let mut bytes = Raw::new(FIN | BINARY, [0; 60_000]).bytes();
    let (mut start, mut rest) = bytes.split_at_mut(4 + 10);
    let mut decoder = Decoder::default();
    assert_eq!(decoder.next(&mut start, Role::Client, ROOMY), Ok(None));
    assert_eq!(decoder.buffered(), 10);
    assert!(decoder.next(&mut rest, Role::Client, ROOMY).unwrap().is_some());
    assert_eq!(decoder.buffered(), 0);
}

#[test]
fn a_long_close_reason_is_cut_between_characters() {
    let mut out = Vec::new();
    write_close(&mut out, 4401, &"é".repeat(100), None);
    let close = Frame::Close(Some((4401, "é".repeat(61))));
    assert_eq!(theirs(&out, Role::Client, ROOMY), Reading::of([close]));
}
