//! The answer to a call, and the form of every error.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::refusal::Refusal;
use crate::store::Reply;
use crate::wire::json;

/// An HTTP status and a JSON body, which is empty for 204.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The status.
    pub status: u16,
    /// The body, which several answers may share.
    pub body: Bytes,
}

/// An error.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    /// The HTTP status.
    pub code: u16,
    /// The cause, for people to read.
    pub msg: String,
}

impl Response {
    /// A [`Failure`] under its status.
    pub fn error(status: u16, msg: &str) -> Self {
        Failure { code: status, msg: msg.into() }.into()
    }

    pub(crate) fn json(status: u16, value: &impl Serialize) -> Self {
        let mut body = Vec::new();
        json::value(&mut body, value);
        Self { status, body: body.into() }
    }

    pub(crate) fn no_content() -> Self {
        Self { status: 204, body: Bytes::new() }
    }

    /// Answers a request that has nothing to report.
    pub(crate) fn done(reply: Reply) -> Option<Self> {
        match reply {
            Reply::Done => Some(Self::no_content()),
            Reply::BeyondHead(head) => {
                Some(Self::error(409, &format!("the position is beyond the head, which is {head}")))
            }
            _ => None,
        }
    }

    pub(crate) fn store_away() -> Self {
        Self::error(503, "outcome unknown: the store is not answering")
    }
}

impl From<Failure> for Response {
    fn from(failure: Failure) -> Self {
        Self::json(failure.code, &failure)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self { code: refusal.code(), msg: refusal.to_string() }
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        Failure::from(refusal).into()
    }
}
