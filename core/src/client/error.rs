//! Why a call failed, why a connection ended, and what the client does about each ending.

use std::sync::Arc;

use crate::{code, name};

/// Why a call failed. After any of these but [`OutcomeUnknown`](Self::OutcomeUnknown) and
/// [`NoReply`](Self::NoReply), a publish is surely not stored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The call itself is wrong, and nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// The gateway refused it, or announced limits by which it would.
    #[error("refused ({code}): {msg}")]
    Refused {
        /// The code of the gateway's `error`, such as 403 or 413.
        code: u16,
        /// What was wrong.
        msg: String,
    },
    /// The publish may or may not be stored. Only one with an idempotency key is safe to repeat.
    #[error("outcome unknown: {0}")]
    OutcomeUnknown(String),
    /// A call is stored, and its reply has not come. The backend will still get it.
    #[error("the call is stored, and its reply has not come")]
    NoReply,
    /// A call's time ran out before it could be sent, and now it never will be.
    #[error("the call timed out before it could be sent")]
    Expired,
    /// Too many calls of this kind are waiting. There is room again once some are answered.
    #[error("the outbox is full")]
    OutboxFull,
    /// A signal was not sent, because there is no connection.
    #[error("not connected")]
    Offline,
    /// The client has stopped for good.
    #[error("{0}")]
    Closed(Cause),
}

/// Why a connection, an attempt to make one, or the client itself ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// The transport could not connect, or broke.
    #[error("{0}")]
    Transport(Arc<str>),
    /// The token source gave no token.
    #[error("no token: {0}")]
    Token(TokenError),
    /// The thing named did not come in time.
    #[error("timed out waiting for {0}")]
    TimedOut(&'static str),
    /// Nothing was heard from the gateway for too long.
    #[error("the connection went silent")]
    Silent,
    /// The gateway closed the connection.
    #[error("the gateway closed the connection ({code}): {msg}")]
    Gateway {
        /// One of [`code`](crate::code), or whatever a proxy sent.
        code: u16,
        /// The cause that it gave.
        msg: Arc<str>,
    },
    /// The gateway sent something that the protocol does not allow.
    #[error("the gateway broke the protocol: {0}")]
    Protocol(Arc<str>),
    /// A message is over [`Config::incoming_bytes`](super::Config::incoming_bytes).
    #[error("the gateway sent a message larger than `incoming_bytes` ({0})")]
    TooBig(usize),
    /// The gateway's store no longer has publishes that it acknowledged.
    #[error("the gateway's store lost publishes that it had acknowledged")]
    DataLost,
    /// The session holds publishes that this client did not make.
    #[error("another client has used this session")]
    SessionShared,
    /// The application closed the client.
    #[error("the client is closed")]
    Bye,
}

/// Why a token source gave no token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    /// It may work later, so the client asks again, with backoff.
    #[error("{0}")]
    Transient(Arc<str>),
    /// It never will (the user has logged out, say), so the client fails once it needs a token.
    #[error("{0}")]
    Fatal(Arc<str>),
}

/// What the client does once a connection has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    Resume,
    NewToken,
    NewSession,
    /// Trying again would end the same way.
    Stop,
}

impl Cause {
    pub(super) fn protocol(what: impl ToString) -> Self {
        Self::Protocol(what.to_string().into())
    }

    /// Whether another gateway might have done better. Codes from 4400 on concern the session.
    pub(super) fn blames_gateway(&self) -> bool {
        match self {
            Self::Gateway { code, .. } => *code < code::NO_HELLO,
            Self::Transport(_) | Self::TimedOut(_) | Self::Silent | Self::Protocol(_) => true,
            _ => false,
        }
    }

    pub(super) fn remedy(&self) -> Remedy {
        match self {
            Self::Gateway { code, .. } => match *code {
                code::PROTOCOL | code::BINARY | code::BAD_UTF8 | code::TOO_BIG => Remedy::Stop,
                code::NO_HELLO | code::REVOKED => Remedy::Stop,
                code::UNAUTHORIZED => Remedy::NewToken,
                code::FENCED | code::UNKNOWN_SESSION => Remedy::NewSession,
                _ => Remedy::Resume,
            },
            Self::DataLost | Self::SessionShared => Remedy::NewSession,
            Self::Token(TokenError::Fatal(_)) | Self::TooBig(_) | Self::Bye => Remedy::Stop,
            Self::Token(TokenError::Transient(_)) | Self::TimedOut(_) => Remedy::Resume,
            Self::Transport(_) | Self::Silent | Self::Protocol(_) => Remedy::Resume,
        }
    }
}

/// Checks the name of a `kind` of thing: a channel or a cursor.
pub(super) fn check_name(kind: &str, text: &str) -> Result<(), Error> {
    name::check(text).map_err(|cause| Error::Invalid(format!("the {kind}'s name {cause}")))
}
