//! Calls about a user.

use super::input::checked_user;
use super::{Call, Response, Work};

impl Call {
    /// `POST /v1/users/{sub}/revoke`.
    pub fn revoke(user: &str) -> Result<Self, Response> {
        Ok(Self(Work::Revoke(checked_user(user)?)))
    }
}
