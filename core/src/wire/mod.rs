//! The JSON messages of the client protocol. They do not depend on the transport that frames them.

pub mod json;
mod limits;

pub use limits::Announced;
