//! How keys, records and notices are written as bytes.
//!
//! Numbers are big-endian and a name ends with a zero, which no name holds. So the bytes of a tuple
//! sort as the tuple does, and the scripts can read them.

use std::num::NonZeroU64;

use bytes::Bytes;
use moorline_core::id::{Generation, MessageId, SessionId};
use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::presence::{Headcount, Member};
use moorline_core::quota::Holder;
use moorline_core::store::members::Edition;
use moorline_core::store::presence::Lease;
use moorline_core::time::WallTime;

/// What can be written.
pub(super) trait Put {
    fn put(&self, out: &mut Vec<u8>);

    fn bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(64);
        self.put(&mut out);
        out
    }
}

/// What can be read back. Damaged bytes give `None`.
pub(super) trait Take: Sized {
    fn take(bytes: &mut &[u8]) -> Option<Self>;

    fn whole(mut bytes: &[u8]) -> Option<Self> {
        Self::take(&mut bytes).filter(|_| bytes.is_empty())
    }
}

/// A struct is its fields in this order.
macro_rules! fields {
    ($($type:ty { $($field:tt),* })*) => {$(
        impl $crate::redis_store::codec::Put for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::redis_store::codec::Put::put(&self.$field, out);)*
            }
        }

        impl $crate::redis_store::codec::Take for $type {
            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::redis_store::codec::Take::take(bytes)?),* })
            }
        }
    )*};
}
pub(super) use fields;

/// A type that is written as another.
macro_rules! written_as {
    ($($type:ty as $other:ty: $to:expr, $from:expr;)*) => {$(
        impl $crate::redis_store::codec::Put for $type {
            fn put(&self, out: &mut Vec<u8>) {
                let to: fn(&Self) -> $other = $to;
                $crate::redis_store::codec::Put::put(&to(self), out);
            }
        }

        impl $crate::redis_store::codec::Take for $type {
            fn take(bytes: &mut &[u8]) -> Option<Self> {
                let from: fn($other) -> Option<Self> = $from;
                from($crate::redis_store::codec::Take::take(bytes)?)
            }
        }
    )*};
}
pub(super) use written_as;

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Put),*> Put for ($($part,)*) {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$index.put(out);)*
            }
        }

        impl<$($part: Take),*> Take for ($($part,)*) {
            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(($($part::take(bytes)?,)*))
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

written_as! {
    u8 as [u8; 1]: |it| [*it], |it| Some(it[0]);
    u32 as [u8; 4]: |it| it.to_be_bytes(), |it| Some(Self::from_be_bytes(it));
    u64 as [u8; 8]: |it| it.to_be_bytes(), |it| Some(Self::from_be_bytes(it));
    i64 as [u8; 8]: |it| it.to_be_bytes(), |it| Some(Self::from_be_bytes(it));
    bool as u8: |it| u8::from(*it), |it| Some(it != 0);
    MessageId as u64: |it| it.get(), Self::new;
    Holder as u64: |it| it.0.get(), |it| NonZeroU64::new(it).map(Self);
    Position as (u64, u64):
        |it| (it.offset, it.id.map_or(0, MessageId::get)),
        |(offset, id)| Some(Self { offset, id: MessageId::new(id) });
}

fields! {
    SessionId { 0 }
    Generation { 0 }
    Edition { 0 }
    Lease { 0 }
    WallTime { 0 }
    Member { user, session }
    Headcount { users, sessions }
}

impl<T: Put + ?Sized> Put for &T {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }
}

/// Bytes as they are, which can only be the last of something.
impl Put for [u8] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl Put for Bytes {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl Take for Bytes {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self::copy_from_slice(std::mem::take(bytes)))
    }
}

impl<const N: usize> Put for [u8; N] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl<const N: usize> Take for [u8; N] {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off(..N)?.try_into().ok()
    }
}

impl Put for str {
    fn put(&self, out: &mut Vec<u8>) {
        (self.as_bytes(), 0u8).put(out);
    }
}

impl Put for Name {
    fn put(&self, out: &mut Vec<u8>) {
        str::put(self, out);
    }
}

impl Take for Name {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let name = bytes.split_off(..=bytes.iter().position(|&byte| byte == 0)?)?;
        str::from_utf8(&name[..name.len() - 1]).ok().map(Self::from)
    }
}

impl<T: Put> Put for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|it| it.put(out));
    }
}

impl<T: Take> Take for Option<T> {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        if bool::take(bytes)? { T::take(bytes).map(Some) } else { Some(None) }
    }
}
