//! The data that is published: a JSON string of a set size, stamped with a number that tells each
//! message of a run from every other.

use rand::Rng;

use crate::check::Violation;

const STAMP_DIGITS: usize = 14;
/// A stamp in quotes.
pub(crate) const MIN_SIZE: usize = STAMP_DIGITS + 2;
/// Sixteen times what a gateway takes by default.
pub(crate) const MAX_SIZE: usize = 16 << 20;

/// One message's data, built once and stamped again for each use.
#[derive(Debug)]
pub(crate) struct Payload(Vec<u8>);

impl Payload {
    pub(crate) fn new(size: usize) -> Self {
        let mut bytes: Vec<u8> = (b'a'..=b'z').cycle().take(size).collect();
        (bytes[0], bytes[size - 1]) = (b'"', b'"');
        Self(bytes)
    }

    /// The data of the message with this stamp.
    pub(crate) fn stamped(&mut self, stamp: u64) -> &[u8] {
        write_hex(&mut self.0[1..=STAMP_DIGITS], stamp);
        &self.0
    }

    /// The stamp on delivered `data`, which must be as it was published, byte for byte.
    pub(crate) fn stamp_of(&mut self, data: &str) -> Result<u64, Violation> {
        let stamp = data.get(1..=STAMP_DIGITS).and_then(|hex| u64::from_str_radix(hex, 16).ok());
        stamp.filter(|&stamp| self.stamped(stamp) == data.as_bytes()).ok_or(Violation::Altered)
    }
}

/// Appends a random idempotency key in the shape of a UUID.
pub(crate) fn write_key(rng: &mut impl Rng, out: &mut Vec<u8>) {
    let mut key = [b'-'; 36];
    for group in [0..8, 9..13, 14..18, 19..23, 24..36] {
        write_hex(&mut key[group], rng.next_u64());
    }
    out.extend_from_slice(&key);
}

/// Fills `digits` with the low end of `number` in hexadecimal.
fn write_hex(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789abcdef"[number as usize % 16];
        number /= 16;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_json_of_the_asked_size_and_keeps_its_stamp() {
        for size in [MIN_SIZE, 128] {
            let data = String::from_utf8(Payload::new(size).stamped(0xabc).to_vec()).unwrap();
            assert_eq!(serde_json::from_str::<String>(&data).unwrap().len(), size - 2);
            assert_eq!(Payload::new(size).stamp_of(&data), Ok(0xabc));
        }
    }

    #[test]
    fn changed_or_cut_data_is_caught() {
        let mut payload = Payload::new(128);
        let data = String::from_utf8(payload.stamped(7).to_vec()).unwrap();
        for bad in [&data.replacen('z', "y", 1), &data[..127], "7"] {
            assert_eq!(payload.stamp_of(bad), Err(Violation::Altered));
        }
    }
}
