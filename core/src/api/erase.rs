//! Erasing a channel's messages, and deleting a cursor.

use serde::Deserialize;
use utoipa::IntoParams;

use super::input::{checked_channel, checked_cursor, checked_user, own_cursor};
use super::{Call, Response, schema};
use crate::store::{Cursor, Reply, Request};

/// The query of `DELETE /v1/channels/{c}/messages`.
#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EraseQuery {
    /// The offset of the last message to erase.
    #[param(value_type = schema::Offset)]
    pub through: u64,
}

/// The query of `DELETE /v1/channels/{c}/cursors/{name}`.
#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OwnerQuery {
    /// The user whose cursor it is. Without one it is the API's own, whose name cannot start with
    /// `$webhook:`.
    #[param(value_type = Option<schema::User>)]
    pub user: Option<String>,
}

impl Call {
    /// `DELETE /v1/channels/{c}/messages`.
    pub fn erase(channel: &str, through: u64) -> Result<Self, Response> {
        Ok(Self::ask(Request::Erase(checked_channel(channel)?, through), |reply| match reply {
            Reply::Erased { is_wiped: true } => Some(Response::no_content()),
            Reply::Erased { is_wiped: false } => Some(Response::error(
                503,
                "the messages can no longer be read, but may still be in the store's files, as \
                 they are while a backup runs: ask again",
            )),
            reply => Response::done(reply),
        }))
    }

    /// `DELETE /v1/channels/{c}/cursors/{name}`.
    pub fn delete_cursor(channel: &str, name: &str, user: Option<&str>) -> Result<Self, Response> {
        let cursor = match user {
            Some(user) => Cursor { user: Some(checked_user(user)?), name: checked_cursor(name)? },
            None => own_cursor(name)?,
        };
        let request = Request::DeleteCursor(checked_channel(channel)?, cursor);
        Ok(Self::ask(request, Response::done))
    }
}
