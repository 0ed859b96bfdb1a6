//! A mark as it is stored, in sheaves and in the journal.

use bytes::{Buf, BufMut};
use moorline_core::id::MessageId;
use moorline_core::position::Position;
use moorline_core::store::engine::append::Left;

use super::MarkId;

/// The layout is in `schema/3.sql`.
#[derive(Clone, Copy, Debug)]
pub(in crate::store) struct Packed(pub [u8; 48]);

impl Packed {
    pub(in crate::store) fn new(id: MarkId, left: Left) -> Self {
        let mut packed = [0; 48];
        let mut out = &mut packed[..];
        out.put_slice(&id);
        out.put_slice(&left.fingerprint);
        out.put_u64(left.position.offset);
        out.put_u64(left.position.id.map_or(0, MessageId::get));
        out.put_u64(left.expires);
        Self(packed)
    }

    pub(in crate::store) fn id(&self) -> MarkId {
        *self.0.first_chunk().expect("it begins with one")
    }

    /// Its id as a number, which sorts as SQLite sorts the id.
    pub(super) fn rank(&self) -> u128 {
        u128::from_be_bytes(self.id())
    }

    pub(in crate::store) fn left(&self) -> Left {
        let mut rest = &self.0[size_of::<MarkId>()..];
        let fingerprint = rest.get_u64().to_be_bytes();
        let position = Position { offset: rest.get_u64(), id: MessageId::new(rest.get_u64()) };
        Left { fingerprint, position, expires: rest.get_u64() }
    }
}
