//! Snapshots of connections, as they cross from one process to another.
//!
//! A parcel is [`PARCEL_FORMAT`] and then a [`Parcel`], both in postcard. That has no field names,
//! so any change to these types, or to the pulse, makes a new format.

use std::borrow::Cow;
use std::net::IpAddr;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::super::pulse::Pulse;
use crate::id::MessageId;
use crate::position::Position;
use crate::time::Instant;

/// The version of the snapshots that this release writes, and the only one that it reads.
pub const PARCEL_FORMAT: u32 = 1;

/// A parcel cannot be used. None of its connections was taken.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// Another release wrote it.
    #[error("the connections' snapshots have version {0}, and this release reads {PARCEL_FORMAT}")]
    Format(u32),
    /// It is not what its version says.
    #[error("the connections' snapshots are damaged")]
    Damaged,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Parcel<'a> {
    /// That for which the subscriptions' passes hold.
    pub edition: u64,
    /// Unsent output. A message that many readers are stuck in is here once.
    pub buffers: Vec<Bytes>,
    #[serde(borrow)]
    pub conns: Vec<Connection<'a>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Connection<'a> {
    pub address: Option<IpAddr>,
    pub since: Instant,
    pub heard: Instant,
    pub pulse: Cow<'a, Pulse>,
    pub has_sent_large: bool,
    /// What has been read and not served, as bytes that a client could have sent.
    pub input: Bytes,
    /// Each piece is a buffer's index, and how many of its last bytes.
    pub output: Vec<(usize, usize)>,
    pub stalled: Option<Instant>,
    #[serde(borrow)]
    pub stage: Stage<'a>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Stage<'a> {
    Idle,
    Upgrading,
    Greeting,
    Open(#[serde(borrow)] Session<'a>),
    Draining(u16),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Session<'a> {
    pub id: [u8; 16],
    pub generation: u64,
    pub user: &'a str,
    #[serde(borrow)]
    pub rights: Cow<'a, str>,
    pub rights_end: Instant,
    pub unconfirmed: bool,
    pub subs: Vec<Subscription<'a>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Subscription<'a> {
    pub channel: &'a str,
    pub position: Place,
    pub is_paused: bool,
    /// It rests on a membership that the store has confirmed in the parcel's edition.
    pub is_member: bool,
    /// The version of its room's members that the client has, or 0.
    pub room: u64,
    pub window: Option<Window<'a>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Window<'a> {
    pub cursor: &'a str,
    pub sent: Vec<Place>,
    pub redeliver: bool,
    pub redeliveries: usize,
    pub due: Option<Instant>,
    pub owed: bool,
    pub resets: u32,
}

/// An offset and an id, which is 0 if there is none.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Place(u64, u64);

impl From<Position> for Place {
    fn from(position: Position) -> Self {
        Self(position.offset, position.id.map_or(0, MessageId::get))
    }
}

impl From<Place> for Position {
    fn from(Place(offset, id): Place) -> Self {
        Self { offset, id: MessageId::new(id) }
    }
}

impl<'a> Parcel<'a> {
    pub(super) fn write(&self) -> Vec<u8> {
        postcard::to_stdvec(&(PARCEL_FORMAT, self)).expect("a parcel is plain data")
    }

    pub(super) fn read(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let parcel: Self = match postcard::take_from_bytes(bytes).or(Err(Unreadable::Damaged))? {
            (PARCEL_FORMAT, rest) => postcard::from_bytes(rest).or(Err(Unreadable::Damaged))?,
            (other, _) => return Err(Unreadable::Format(other)),
        };
        let is_there = |&(index, length): &(usize, usize)| {
            parcel.buffers.get(index).is_some_and(|buffer| (1..=buffer.len()).contains(&length))
        };
        let is_whole = parcel.conns.iter().flat_map(|conn| &conn.output).all(is_there);
        is_whole.then_some(parcel).ok_or(Unreadable::Damaged)
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    /// Every field, each with a value that its neighbours do not have.
    const EXAMPLE: &str = r#"{"edition":1,"buffers":["out"],"conns":[{
        "address":"10.0.0.1","since":2,"heard":3,
        "pulse":{"probed":4,"stirred":5,"zombie":"Marked","is_in_step":true,"watch":{
            "prober":{"trips":[6,0,0,0,0,0,0,7],"activity":{"second":8,"seconds":9},"since":10,
                "probing":"Off","unanswered":3,"is_expecting":true,"is_guess":false},
            "drained":11,"hushed":12,"probes":true,"has_traffic":false}},
        "has_sent_large":false,"input":"in","output":[[0,2]],"stalled":13,
        "stage":{"Open":{"id":[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16],"generation":14,
            "user":"ann","rights":"s*\n","rights_end":15,"unconfirmed":true,
            "subs":[{"channel":"c","position":[16,17],"is_paused":false,"is_member":true,"room":18,
                "window":{"cursor":"k","sent":[[19,20]],"redeliver":true,"redeliveries":2,"due":21,
                    "owed":false,"resets":22}}]}}}]}"#;

    fn example() -> Vec<u8> {
        serde_json::from_str::<Parcel<'_>>(EXAMPLE).unwrap().write()
    }

    #[test]
    fn the_layout_does_not_change_without_a_new_format() {
        let first = "AQEBA291dAEBAAoAAAECAwQFAQYAAAAAAAAHCAkKAgMBAAsBDAEAAgEAAmluAQACAQ0DAQ\
                     IDBAUGBwgJCgsMDQ4PEA4DYW5uA3MqCg8BAQFjEBEAARIBAWsBExQBAgEVABY=";
        assert_eq!((PARCEL_FORMAT, &*STANDARD.encode(example())), (1, first));
    }

    #[test]
    fn another_format_and_any_part_of_a_parcel_are_refused() {
        let mut bytes = example();
        assert_eq!(Parcel::read(&bytes).unwrap().write(), bytes);
        for length in 0..bytes.len() {
            assert_eq!(Parcel::read(&bytes[..length]).unwrap_err(), Unreadable::Damaged);
        }
        bytes[0] = 99;
        assert_eq!(Parcel::read(&bytes).unwrap_err(), Unreadable::Format(99));
    }
}
