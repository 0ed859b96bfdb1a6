//! The far end of a connection, read by tungstenite's own `WebSocket`.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use tungstenite::handshake::client::Response;
use tungstenite::handshake::machine::TryParse;
use tungstenite::protocol::{Role, WebSocketConfig};
use tungstenite::{Error, Message, WebSocket};

use crate::said::Said;

/// Tungstenite's reading of a stream of frames.
pub(crate) struct Receiver(WebSocket<Pipe>);

/// A stream that stays open and discards what is written to it.
struct Pipe(VecDeque<u8>);

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { self.0.read(buffer) }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Receiver {
    pub(crate) fn new(role: Role, max: usize) -> Self {
        let config = WebSocketConfig::default().read_buffer_size(4096);
        let config = config.max_frame_size(Some(max)).max_message_size(Some(max));
        Self(WebSocket::from_raw_socket(Pipe(VecDeque::new()), role, Some(config)))
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        self.0.get_mut().0.extend(bytes);
    }

    /// The next message, or `None` if it needs more bytes.
    pub(crate) fn next(&mut self) -> Result<Option<Message>, Error> {
        match self.0.read() {
            Err(Error::Io(_)) => Ok(None),
            read => read.map(Some),
        }
    }
}

/// Reads all that a gateway writes to one connection, and panics at the first malformed byte.
#[derive(Default)]
pub(crate) struct Peer {
    /// Every byte so far.
    pub bytes: Vec<u8>,
    /// The HTTP response, once it is whole.
    pub response: Option<Response>,
    /// The text messages that have not been taken yet.
    pub said: Vec<Said>,
    /// The code of the close frame, or the status of a response other than 101.
    pub ended: Option<u16>,
    /// Whether the request began with `HEAD`, so that a response need have no body.
    pub is_head: bool,
    /// The code of the last message, if that was an error.
    explained: u16,
    frames: Option<Receiver>,
}

impl Peer {
    pub(crate) fn receive(&mut self, bytes: &[u8]) {
        assert!(self.ended.is_none() || bytes.is_empty(), "output follows the last word");
        self.bytes.extend_from_slice(bytes);
        match &mut self.frames {
            Some(frames) => frames.feed(bytes),
            None => self.read_response(),
        }
        while let Some(message) =
            self.frames.as_mut().and_then(|frames| frames.next().expect("well-formed frames"))
        {
            self.take(message);
        }
    }

    fn read_response(&mut self) {
        let parsed = Response::try_parse(&self.bytes).expect("a well-formed response");
        let Some((size, response)) = parsed else { return };
        let (status, rest) = (response.status().as_u16(), &self.bytes[size..]);
        if status == 101 {
            self.frames.insert(Receiver::new(Role::Client, usize::MAX)).feed(rest);
        } else {
            let length = response.headers()["content-length"].to_str().expect("digits");
            let length: usize = length.parse().expect("digits");
            if rest.len() >= length {
                assert_eq!((rest.len(), Said::parse(rest).code), (length, status));
            } else if !self.is_head || !rest.is_empty() {
                return;
            }
            self.ended = Some(status);
        }
        self.response = Some(response);
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Text(text) => {
                let said = Said::parse(text.as_bytes());
                assert!(!said.kind.is_empty(), "a message has no type: {text}");
                self.explained = said.code;
                self.said.push(said);
            }
            Message::Close(close) => {
                let code = close.expect("a close has a code");
                let (code, is_echo) = (code.code.into(), code.reason.is_empty());
                if matches!(code, 1012 | 1013 | 4400 | 4401 | 4403) && !is_echo {
                    assert_eq!(self.explained, code, "an error comes before this close");
                }
                self.ended = Some(code);
            }
            Message::Pong(_) => {}
            other => panic!("a gateway never sends {other:?}"),
        }
    }
}
