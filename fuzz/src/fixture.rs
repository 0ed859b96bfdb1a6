//! The clock, secret and small helpers that the targets share.

use std::collections::BTreeMap;

use moorline_core::time::{Instant, Now, WallTime};
use moorline_core::token::{Claims, Key};
use moorline_core::ws::{Kind, write_frame};
use serde_json::value::RawValue;

pub(crate) const SECRET: &[u8] = b"a secret that only the fuzzer has";

/// When every run starts: 1,800,000,000 seconds after the epoch.
pub(crate) const START: Now = Now { mono: Instant::ORIGIN, wall: WallTime(1_800_000_000_000) };

pub(crate) const UPGRADE: &[u8] = b"GET /ws HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\n\
    Connection: Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
    Sec-WebSocket-Version: 13\r\n\r\n";

pub(crate) fn key() -> Key {
    Key::new(SECRET).expect("the secret is long enough")
}

/// Claims that open every ordinary channel to `user`.
pub(crate) fn claims(user: &str, now: Now) -> Claims {
    let (subscribe, publish) = (vec!["*".into()], vec!["*".into()]);
    Claims { sub: user.into(), iat: now.wall.seconds(), subscribe, publish, ..Claims::default() }
}

/// A frame as a client sends it.
pub(crate) fn masked(kind: Kind, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    write_frame(&mut frame, kind, payload, Some([1, 2, 3, 4]));
    frame
}

/// Cuts `bytes` into pieces whose sizes, less one, cycle through `sizes`.
pub(crate) fn pieces<'a>(mut bytes: &'a [u8], sizes: &[u8]) -> Vec<&'a [u8]> {
    let cut = |&size: &u8| bytes.split_off(..bytes.len().min(usize::from(size) + 1));
    sizes.iter().cycle().map_while(cut).take_while(|piece| !piece.is_empty()).collect()
}

/// A JSON object's fields as text. Of a repeated field, the last.
pub(crate) type Object<'a> = BTreeMap<String, &'a RawValue>;

/// The field `name` of `object`, if it is a `T`.
pub(crate) fn field<T: serde::de::DeserializeOwned>(object: &Object<'_>, name: &str) -> Option<T> {
    serde_json::from_str(object.get(name)?.get()).ok()
}
