//! Places in a channel, and what it means when a reader's place is not in the log.

use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;

use crate::id::MessageId;
use crate::wire::json;

/// The last message that a reader has seen. Without an id it is taken on trust.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(expecting = r#"a position such as {"offset":41,"id":"…"}"#)]
pub struct Position {
    /// The message's offset; 0 is before the first message.
    #[serde(deserialize_with = "whole")]
    #[schema(value_type = crate::api::schema::Offset)]
    pub offset: u64,
    /// The message's id, which tells this log from one that was wiped or rolled back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<MessageId>,
}

impl Position {
    /// Before the first message.
    pub const START: Self = Self::trusted(0);

    /// The position of a message.
    pub const fn new(offset: u64, id: MessageId) -> Self {
        Self { offset, id: Some(id) }
    }

    /// A position known only by its offset.
    pub const fn trusted(offset: u64) -> Self {
        Self { offset, id: None }
    }

    /// Whether both name the same message, as far as their ids are known.
    pub fn agrees_with(self, other: Self) -> bool {
        self.offset == other.offset && self.id.zip(other.id).is_none_or(|(a, b)| a == b)
    }

    /// Whether this names a later message. Ids decide where both are known, because they keep
    /// rising when a reset makes offsets start again.
    pub fn is_after(self, other: Self) -> bool {
        match self.id.zip(other.id) {
            Some((mine, theirs)) => mine > theirs,
            None => self.offset > other.offset,
        }
    }

    /// Whether this can name a later message of the same log: its offset is higher too.
    pub(crate) fn is_further_than(self, other: Self) -> bool {
        self.offset > other.offset && self.is_after(other)
    }
}

/// An offset, however JSON writes it.
pub(crate) fn whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let number = serde_json::Number::deserialize(deserializer)?;
    let whole = number.as_u64().or_else(|| json::whole(number.as_f64()?));
    whole.ok_or_else(|| de::Error::custom("an offset must be a whole number, not below 0"))
}

/// Tells a reader that it cannot have what follows its position, and where delivery goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    /// Why the messages cannot be had.
    pub reason: GapReason,
    /// Delivery goes on after this position.
    pub position: Position,
}

/// Why there is a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum GapReason {
    /// Messages that the reader had not seen have expired, were erased, or are from before its
    /// membership.
    Expired,
    /// The reader's position is not in this log: the store was wiped or rolled back.
    Reset,
}

impl Gap {
    /// Judges a read that `asked` to start after one position and `found` another. `floor` is the
    /// last message that retention removed.
    pub fn between(asked: Position, found: Position, floor: Position) -> Option<Self> {
        if asked.agrees_with(found) {
            return None;
        }
        let expired = asked.offset < floor.offset && floor.is_after(asked);
        let reason = if expired { GapReason::Expired } else { GapReason::Reset };
        Some(Self { reason, position: found })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: u64, id: u64) -> Position {
        Position { offset, id: MessageId::new(id) }
    }

    #[test]
    fn a_gap_is_judged_by_offset_and_id() {
        let floor = at(10, 100);
        let reason = |asked, found| Gap::between(asked, found, floor).map(|gap| gap.reason);
        assert_eq!(reason(at(12, 120), at(12, 120)), None);
        assert_eq!(reason(at(12, 0), at(12, 120)), None);
        assert_eq!(reason(floor, floor), None);
        assert_eq!(reason(Position::START, floor), Some(GapReason::Expired));
        assert_eq!(reason(at(9, 90), floor), Some(GapReason::Expired));
        assert_eq!(reason(at(9, 105), floor), Some(GapReason::Reset));
        assert_eq!(reason(at(10, 99), floor), Some(GapReason::Reset));
        assert_eq!(reason(at(12, 121), at(12, 120)), Some(GapReason::Reset));
        assert_eq!(reason(at(99, 0), at(12, 120)), Some(GapReason::Reset));
    }

    #[test]
    fn ids_order_positions_across_a_reset() {
        assert!(at(1, 200).is_after(at(50, 100)));
        assert!(!at(50, 100).is_after(at(50, 100)));
        assert!(at(51, 0).is_after(at(50, 100)));
        assert!(!at(50, 0).is_after(at(50, 100)));
    }
}
