//! Who is in a room.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::input::{checked_channel, checked_user};
use super::{Call, Response, schema};
use crate::config::Config;
use crate::id::SessionId;
use crate::presence::{Headcount, Member};
use crate::store::presence::{Roll, Roster};
use crate::store::{Reply, Request};

/// The query of `GET /v1/channels/{c}/presence`.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PresenceQuery {
    /// List only this user's sessions.
    #[param(value_type = Option<schema::User>)]
    pub user: Option<String>,
    /// List the members that come after this user.
    #[param(value_type = Option<schema::User>)]
    pub after: Option<String>,
    /// And those of that user's sessions that come after this one. It needs `after`.
    pub after_session: Option<SessionId>,
    /// At most this many members. With 0 there are only the counts.
    pub limit: Option<usize>,
}

impl PresenceQuery {
    /// The greatest `limit`. The store does nothing else while it reads a page.
    pub const MOST: usize = 100_000;
    const USUAL: usize = 1000;
}

/// A room's size, and a page of its members.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Presence {
    /// The users in the whole room.
    pub users: u64,
    /// The sessions in the whole room.
    pub sessions: u64,
    /// By user, then by session.
    pub members: Vec<Member>,
}

impl Call {
    /// `GET /v1/channels/{c}/presence`. Its answer is a [`Presence`], or 404 if that is no room.
    pub fn presence(
        config: &Config,
        channel: &str,
        query: PresenceQuery,
    ) -> Result<Self, Response> {
        let channel = checked_channel(channel)?;
        let user = query.user.as_deref().map(checked_user).transpose()?;
        let after =
            match (query.after.as_deref().map(checked_user).transpose()?, query.after_session) {
                (None, Some(_)) => {
                    return Err(Response::error(400, "`after_session` needs `after`"));
                }
                (user, session) => user
                    .map(|user| Member { user, session: session.unwrap_or(SessionId([0xff; 16])) }),
            };
        let (limit, most) = (query.limit.unwrap_or(PresenceQuery::USUAL), PresenceQuery::MOST);
        if limit > most {
            return Err(Response::error(400, &format!("`limit` must be from 0 to {most}")));
        }
        if !config.channels.is_room(&channel) {
            let msg = "no [[channels]] rule gives this channel `presence = true`";
            return Err(Response::error(404, msg));
        }
        Ok(Self::ask(Request::Roll(Roll { channel, user, after, limit }), |reply| match reply {
            Reply::Roster(Roster { count: Headcount { users, sessions }, members, .. }) => {
                Some(Response::json(200, &Presence { users, sessions, members }))
            }
            _ => None,
        }))
    }
}
