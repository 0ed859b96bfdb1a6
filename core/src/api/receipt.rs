//! Whether one message has been acknowledged, now or within a wait.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::input::{checked_channel, checked_cursor, checked_user, checked_wait};
use super::{Call, Response, Work, schema};
use crate::config::Config;
use crate::id::MessageId;
use crate::name::Name;
use crate::position::Position;
use crate::store::Cursor;
use crate::store::receipt::{Finding, Inquiry};

/// The query of `GET /v1/channels/{c}/messages/{offset}/receipt`.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReceiptQuery {
    /// The message's id, which tells it from another at its offset if the store has lost data.
    pub id: Option<MessageId>,
    /// Only this user's cursors count.
    #[param(value_type = Option<schema::User>)]
    pub user: Option<String>,
    /// Only cursors of this name count.
    #[param(value_type = Option<schema::Name>)]
    pub cursor: Option<String>,
    /// Seconds to wait for an ack.
    #[param(minimum = 0)]
    pub wait: Option<f64>,
}

/// Whether a user's cursor has reached a message.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Acknowledgement {
    /// Whether one has.
    pub acknowledged: bool,
    /// Whose it is. If there are several, this is one of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<schema::User>, nullable = false)]
    pub user: Option<Name>,
    /// Its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<schema::Name>, nullable = false)]
    pub cursor: Option<Name>,
}

impl Call {
    /// `GET /v1/channels/{c}/messages/{offset}/receipt`.
    pub fn receipt(
        config: &Config,
        channel: &str,
        offset: u64,
        query: ReceiptQuery,
    ) -> Result<Self, Response> {
        if offset == 0 {
            return Err(Response::error(400, "a message's offset counts from 1"));
        }
        let wait = checked_wait(config, query.wait)?;
        let inquiry = Inquiry {
            channel: checked_channel(channel)?,
            message: Position { offset, id: query.id },
            user: query.user.as_deref().map(checked_user).transpose()?,
            cursor: query.cursor.as_deref().map(checked_cursor).transpose()?,
            watch: !wait.is_zero(),
        };
        Ok(Self(Work::Receipt(inquiry, wait)))
    }
}

impl Response {
    pub(crate) fn finding(finding: Finding) -> Self {
        let (user, cursor) = match finding {
            Finding::Acknowledged(Cursor { user, name }) => (user, Some(name)),
            Finding::Unacknowledged => (None, None),
            Finding::NoSuchMessage => {
                return Self::error(
                    404,
                    "the channel has no such message: check the offset and id",
                );
            }
        };
        Self::json(200, &Acknowledgement { acknowledged: cursor.is_some(), user, cursor })
    }
}
