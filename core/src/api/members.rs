//! Granting, withdrawing and listing memberships.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::input::{checked_channel, checked_user, parse_object};
use super::{Call, Response, schema};
use crate::name::Name;
use crate::rights::Right;
use crate::store::members::Membership;
use crate::store::{Reply, Request};
use crate::wire::json;

/// What a member may do.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object with `rights` or `from`")]
pub struct Terms {
    /// The rights. `publish` implies `signal`.
    pub rights: Vec<Right>,
    /// The first offset that the member may read.
    #[serde(deserialize_with = "crate::position::whole")]
    #[schema(value_type = schema::Offset)]
    pub from: u64,
}

impl Default for Terms {
    fn default() -> Self {
        Self { rights: vec![Right::Subscribe], from: 1 }
    }
}

/// A page of a channel's members, in the order of their names' bytes.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Members {
    /// None after the last page.
    pub members: Vec<ChannelMember>,
}

/// A user, and what they may do in the channel.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ChannelMember {
    /// The user.
    #[schema(value_type = schema::User)]
    pub user: Name,
    /// The rights.
    pub rights: Vec<Right>,
    /// The first offset that they may read.
    #[schema(value_type = schema::Offset)]
    pub from: u64,
}

/// The query of `GET /v1/channels/{c}/members`.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MembersQuery {
    /// The last user of the page before.
    #[param(value_type = Option<schema::User>)]
    pub after: Option<String>,
    /// At most this many members.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
}

/// The members in a page, unless fewer are asked for.
const PAGE: usize = 1000;

impl Call {
    /// `PUT /v1/channels/{c}/members/{sub}`. An empty body stands for the default [`Terms`].
    pub fn grant(channel: &str, user: &str, body: &[u8]) -> Result<Self, Response> {
        let Terms { rights, from } = match json::without_bom(body).trim_ascii() {
            [] => Terms::default(),
            _ => parse_object("membership", body)?,
        };
        Self::set_member(channel, user, Some(Membership::new(&rights, from)))
    }

    /// `DELETE /v1/channels/{c}/members/{sub}`.
    pub fn withdraw(channel: &str, user: &str) -> Result<Self, Response> {
        Self::set_member(channel, user, None)
    }

    fn set_member(channel: &str, user: &str, to: Option<Membership>) -> Result<Self, Response> {
        let request = Request::SetMember(checked_channel(channel)?, checked_user(user)?, to);
        Ok(Self::ask(request, Response::done))
    }

    /// `GET /v1/channels/{c}/members`.
    pub fn members(channel: &str, query: &MembersQuery) -> Result<Self, Response> {
        let limit = query.limit.unwrap_or(PAGE);
        if !(1..=PAGE).contains(&limit) {
            return Err(Response::error(400, &format!("`limit` must be from 1 to {PAGE}")));
        }
        let after = query.after.as_deref().map(checked_user).transpose()?;
        Ok(Self::ask(Request::Members(checked_channel(channel)?, after, limit), |reply| {
            let Reply::Members(members) = reply else { return None };
            let members = members.into_iter().map(|(user, membership)| ChannelMember {
                user,
                rights: Right::ALL.into_iter().filter(|&right| membership.lists(right)).collect(),
                from: membership.from,
            });
            Some(Response::json(200, &Members { members: members.collect() }))
        }))
    }
}
