//! Calls about a user.

use super::input::checked_user;
use super::{Call, Response, Work};
use crate::store::{Reply, Request, Selection};

impl Call {
    /// `GET /v1/users/{sub}`.
    pub fn describe_user(user: &str) -> Result<Self, Response> {
        Ok(Self::ask(Request::Profile(checked_user(user)?), |reply| match reply {
            Reply::Profile(profile) => Some(Response::json(200, &profile)),
            _ => None,
        }))
    }

    /// `POST /v1/users/{sub}/revoke`.
    pub fn revoke(user: &str) -> Result<Self, Response> {
        Ok(Self(Work::Revoke(checked_user(user)?)))
    }

    /// Ends these sessions of a user as a revocation does, and refuses none of their tokens.
    pub fn disconnect(user: &str, sessions: Selection) -> Result<Self, Response> {
        Ok(Self::ask(Request::Disconnect(checked_user(user)?, sessions), Response::done))
    }
}
