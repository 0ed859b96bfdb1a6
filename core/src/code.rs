//! The codes that close a connection. `docs/protocol.md` says what a client does about each.

/// The session ended with `bye`, or the peer closed first.
pub const NORMAL: u16 = 1000;
/// Broken framing.
pub const PROTOCOL: u16 = 1002;
/// A binary message.
pub const BINARY: u16 = 1003;
/// Text that is not UTF-8.
pub const BAD_UTF8: u16 = 1007;
/// A frame or message over the limit.
pub const TOO_BIG: u16 = 1009;
/// The gateway is restarting.
pub const RESTARTING: u16 = 1012;
/// The gateway is overloaded or its store is away.
pub const TRY_AGAIN: u16 = 1013;
/// The first message was not a `hello`.
pub const NO_HELLO: u16 = 4400;
/// The token was refused, or the session's rights ended.
pub const UNAUTHORIZED: u16 = 4401;
/// The session was revoked.
pub const REVOKED: u16 = 4403;
/// The peer was silent, or took no output, for too long.
pub const TIMED_OUT: u16 = 4408;
/// The session was resumed on another connection.
pub const FENCED: u16 = 4409;
/// The session is unknown or has ended.
pub const UNKNOWN_SESSION: u16 = 4410;
