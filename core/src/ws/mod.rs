//! RFC 6455 on tungstenite's lower layer. It knows nothing of sessions or of what the text says.

mod decode;
mod encode;
pub mod upgrade;

pub use decode::{Decoder, Frame, FrameError, Role};
pub(crate) use encode::payload_of;
pub use encode::{Kind, write_close, write_frame, write_text};

/// Makes a frame a client's, and leaves its payload as it is.
pub(crate) const PLAIN_MASK: Option<[u8; 4]> = Some([0; 4]);

/// XORs `payload` with `mask`, which both masks and unmasks (RFC 6455 §5.3).
fn apply_mask(payload: &mut [u8], mask: [u8; 4]) {
    let word = u32::from_ne_bytes(mask);
    let (words, rest) = payload.as_chunks_mut::<4>();
    for bytes in words {
        *bytes = (u32::from_ne_bytes(*bytes) ^ word).to_ne_bytes();
    }
    for (byte, key) in rest.iter_mut().zip(mask) {
        *byte ^= key;
    }
}
