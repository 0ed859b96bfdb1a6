//! Consecutive messages of one channel, packed as stores keep them and as notices carry them.

use bytes::Bytes;

use crate::id::MessageId;
use crate::position::Position;
use crate::time::WallTime;

/// One message. Packed, it is four little-endian numbers and the body: the id (8 bytes), the time
/// (6), the stamp (6) and the body's length (4). This layout is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Its id.
    pub id: MessageId,
    /// The wall clock when it was stored, which readers see.
    pub time: WallTime,
    /// The store's [steady clock](super::SteadyClock) at that moment, which retention goes by.
    pub stamp: u64,
    /// Its `from`, `headers` and `data`, as the JSON text that ends a `message` frame.
    pub body: &'a [u8],
}

impl<'a> Record<'a> {
    const HEADER: usize = 24;

    /// Its length when packed.
    pub fn size(&self) -> usize {
        Self::HEADER + self.body.len()
    }

    /// Appends it, packed.
    pub fn write(&self, out: &mut Vec<u8>) {
        let length = u32::try_from(self.body.len()).expect("limits keep a message under 4 GiB");
        let mut header = [0; Self::HEADER];
        header[..8].copy_from_slice(&self.id.get().to_le_bytes());
        header[8..14].copy_from_slice(&self.time.0.to_le_bytes()[..6]);
        header[14..20].copy_from_slice(&self.stamp.to_le_bytes()[..6]);
        header[20..].copy_from_slice(&length.to_le_bytes());
        out.reserve(self.size());
        out.extend_from_slice(&header);
        out.extend_from_slice(self.body);
    }

    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk::<{ Record::HEADER }>()?;
        let number = |from: usize, to: usize| {
            let mut word = [0; 8];
            word[..to - from].copy_from_slice(&header[from..to]);
            u64::from_le_bytes(word)
        };
        let (body, rest) = rest.split_at_checked(number(20, 24) as usize)?;
        *bytes = rest;
        let id = MessageId::new(number(0, 8))?;
        Some(Self { id, time: WallTime(number(8, 14)), stamp: number(14, 20), body })
    }
}

/// The records packed in `bytes`, up to the first that is not whole.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> + Clone {
    std::iter::from_fn(move || Record::take(&mut bytes))
}

/// Consecutive messages, possibly none.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The position that the first of them follows.
    pub before: Position,
    /// The position of the last of them; `before` if there are none.
    pub last: Position,
    /// Their [`Record`]s, packed.
    pub packed: Bytes,
}

impl Run {
    /// Each message with its position.
    pub fn messages(&self) -> impl Iterator<Item = (Position, Record<'_>)> {
        let offsets = self.before.offset + 1..;
        offsets
            .zip(records(&self.packed))
            .map(|(at, record)| (Position::new(at, record.id), record))
    }

    /// How many messages there are.
    pub fn count(&self) -> usize {
        (self.last.offset - self.before.offset) as usize
    }
}
