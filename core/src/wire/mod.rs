//! The JSON messages of the client protocol. They do not depend on the transport that frames them.

mod draft;
mod fields;
pub(crate) mod inbound;
pub mod json;
mod limits;
pub(crate) mod outbound;

pub use draft::{Draft, KEY_HEADERS};
pub(crate) use fields::{Field, Fields};
pub use limits::Announced;
