//! The checker's own reading of a connection's bytes.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// An offset with its id, which is 0 if there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Place {
    pub offset: u64,
    #[serde(default, deserialize_with = "decimal")]
    pub id: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {} (id {})", self.offset, self.id)
    }
}

fn decimal<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    <&str>::deserialize(from)?.parse().map_err(serde::de::Error::custom)
}

/// Any JSON object of the protocol or the HTTP API, with the fields that it lacks left empty.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Frame<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub op: &'a str,
    pub code: u16,
    pub msg: Cow<'a, str>,
    pub retry_after_ms: Option<u64>,
    pub seq: u64,
    pub channel: &'a str,
    pub cursor: Option<&'a RawValue>,
    pub offset: u64,
    #[serde(deserialize_with = "decimal")]
    pub id: u64,
    pub from: Option<&'a str>,
    pub headers: Headers,
    pub data: Option<&'a RawValue>,
    pub duplicate: bool,
    pub redelivered: bool,
    pub position: Place,
    pub reason: &'a str,
    pub token: Option<&'a str>,
    pub resume: Option<&'a str>,
    pub session: &'a str,
    pub user: &'a str,
    pub expires_in_ms: u64,
    pub last_seq: u64,
    pub prompt: bool,
    pub messages: Vec<Frame<'a>>,
    pub gap: Option<Box<Frame<'a>>>,
    pub gaps: Vec<Frame<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Headers {
    /// The number of the publish, from 1.
    #[serde(deserialize_with = "decimal")]
    m: u64,
}

impl Frame<'_> {
    pub(crate) fn place(&self) -> Place {
        Place { offset: self.offset, id: self.id }
    }

    pub(crate) fn message(&self) -> Option<usize> {
        Some(self.headers.m as usize).filter(|&number| number > 0)
    }
}

pub(super) const TEXT: u8 = 1;
pub(super) const CLOSE: u8 = 8;

/// Cuts one direction of a connection into frames. Neither side fragments its messages.
#[derive(Debug, Default)]
pub(super) struct Splitter {
    held: Vec<u8>,
    read: usize,
    upgraded: bool,
}

impl Splitter {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(bytes);
    }

    /// The next whole frame's opcode and payload.
    pub(super) fn next(&mut self) -> Option<(u8, Vec<u8>)> {
        if !self.upgraded {
            self.read = self.held.windows(4).position(|end| end == b"\r\n\r\n")? + 4;
            self.upgraded = true;
        }
        let frame = self.parse();
        if frame.is_none() {
            self.held = self.held.split_off(std::mem::take(&mut self.read));
        }
        frame
    }

    fn parse(&mut self) -> Option<(u8, Vec<u8>)> {
        let (&[first, second], mut rest) = self.held[self.read..].split_first_chunk()?;
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        let length = match second & 127 {
            126 => number(rest.split_off(..2)?),
            127 => number(rest.split_off(..8)?),
            short => short.into(),
        };
        let mask = rest.split_off(..if second > 127 { 4 } else { 0 })?;
        let mut payload = rest.split_off(..length)?.to_vec();
        payload.iter_mut().zip(mask.iter().cycle()).for_each(|(byte, key)| *byte ^= key);
        self.read = self.held.len() - rest.len();
        Some((first & 15, payload))
    }
}
