//! Identifiers of messages, sessions and the claims on them.

use std::fmt;

use rand::Rng;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::time::WallTime;

/// A snowflake: 41 bits of milliseconds since 2024, 10 of worker, 12 of counter. Written as a
/// decimal string, since JavaScript numbers cannot hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(std::num::NonZeroU64);

impl MessageId {
    /// The id with this number. Zero is no id.
    pub fn new(number: u64) -> Option<Self> {
        std::num::NonZeroU64::new(number).map(Self)
    }

    /// The id's number.
    pub fn get(self) -> u64 {
        self.0.get()
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for MessageId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(itoa::Buffer::new().format(self.get()))
    }
}

impl<'de> Deserialize<'de> for MessageId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Decimal;

        impl de::Visitor<'_> for Decimal {
            type Value = MessageId;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a message id as a decimal string")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<MessageId, E> {
                let is_canonical = text.len() <= 19 && !text.starts_with(['0', '+']);
                let id = text.parse().ok().filter(|_| is_canonical).map(MessageId);
                id.ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }

        deserializer.deserialize_str(Decimal)
    }
}

/// Issues [`MessageId`]s, each above the one before whatever the clock does.
#[derive(Clone, Debug)]
pub struct Snowflakes {
    worker: u64,
    last: u64,
}

impl Snowflakes {
    /// 2024-01-01T00:00:00Z. 41 bits of milliseconds reach from there to 2093.
    const EPOCH: u64 = 1_704_067_200_000;
    const COUNTER_BITS: u32 = 12;
    const WORKER_BITS: u32 = 10;
    const TIME_SHIFT: u32 = Self::COUNTER_BITS + Self::WORKER_BITS;

    /// A source that goes on above `last`. Only the low 10 bits of `worker` count.
    pub fn new(worker: u16, last: u64) -> Self {
        Self { worker: u64::from(worker) % (1 << Self::WORKER_BITS), last }
    }

    /// The next id. When the clock is behind the last id, or a millisecond's counter is used up,
    /// the id's time runs ahead of the clock.
    pub fn next(&mut self, now: WallTime) -> MessageId {
        let first_of = |ms: u64| ms << Self::TIME_SHIFT | self.worker << Self::COUNTER_BITS;
        let now_ms = now.0.saturating_sub(Self::EPOCH).min((1 << 41) - 1);
        let last_ms = self.last >> Self::TIME_SHIFT;
        let same_worker = |id: u64| id >> Self::COUNTER_BITS;
        self.last = if now_ms > last_ms {
            first_of(now_ms)
        } else if same_worker(self.last + 1) == same_worker(first_of(last_ms)) {
            self.last + 1
        } else {
            first_of(last_ms + 1)
        };
        MessageId::new(self.last).expect("every branch is above the last id")
    }

    /// The highest id issued, to be saved with what it was issued for.
    pub fn last(&self) -> u64 {
        self.last
    }
}

/// Names a session. It is no secret: resuming takes a [`ResumeToken`](crate::resume::ResumeToken).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub [u8; 16]);

impl SessionId {
    /// 48 bits of time, so that new sessions are neighbours in the store's index, and 80 random.
    pub fn generate(now: WallTime, rng: &mut impl Rng) -> Self {
        let mut bytes = [0; 16];
        bytes[..6].copy_from_slice(&now.0.to_be_bytes()[2..]);
        rng.fill_bytes(&mut bytes[6..]);
        Self(bytes)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Serialize for SessionId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for SessionId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let is_whole = text.len() == 32 && !text.starts_with('+');
        let number = u128::from_str_radix(&text, 16).ok().filter(|_| is_whole);
        number.map(|number| Self(number.to_be_bytes())).ok_or_else(|| {
            de::Error::invalid_value(de::Unexpected::Str(&text), &"32 hexadecimal digits")
        })
    }
}

/// Names one connection's claim on a session. It is random rather than counted, so that a store
/// which was rolled back never issues it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Generation(pub u64);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NOW: u64 = 1_798_900_000_000;

    #[test]
    fn an_id_holds_time_worker_and_counter() {
        let mut ids = Snowflakes::new(5, 0);
        ids.next(WallTime(NOW));
        let id = ids.next(WallTime(NOW)).get();
        assert_eq!((id >> 22, id >> 12 & 1023, id & 4095), (NOW - Snowflakes::EPOCH, 5, 1));
    }

    #[test]
    fn a_used_up_counter_borrows_the_next_millisecond() {
        let mut ids = Snowflakes::new(5, 0);
        let id = (0..4097).map(|_| ids.next(WallTime(NOW))).last().unwrap().get();
        assert_eq!((id >> 22, id >> 12 & 1023, id & 4095), (NOW - Snowflakes::EPOCH + 1, 5, 0));
    }

    #[test]
    fn an_id_is_a_string_in_json() {
        let id = MessageId::new(u64::MAX >> 1).unwrap();
        assert_eq!(serde_json::to_string(&id).unwrap(), r#""9223372036854775807""#);
        assert_eq!(serde_json::from_str::<MessageId>(r#""9223372036854775807""#).unwrap(), id);
        assert!(serde_json::from_str::<MessageId>("12").is_err());
    }

    proptest! {
        #[test]
        fn ids_rise_through_clock_steps_and_restarts(
            steps in prop::collection::vec((0..NOW + 5, prop::option::of(any::<u16>())), 1..50),
        ) {
            let mut ids = Snowflakes::new(0, 0);
            for (clock, restart) in steps {
                let last = ids.last();
                if let Some(worker) = restart {
                    ids = Snowflakes::new(worker, last);
                }
                prop_assert!(ids.next(WallTime(clock)).get() > last);
            }
        }
    }
}
