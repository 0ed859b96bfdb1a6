//! Reading a channel, describing it, and the API's own cursors.

use bytes::Bytes;
use serde::Deserialize;
use utoipa::IntoParams;

use super::input::{checked_channel, checked_wait, own_cursor, parse_object};
use super::{Call, Response, Work, schema};
use crate::config::Config;
use crate::id::MessageId;

use crate::position::Position;
use crate::store::{Page, Read, Reply, Request, Start};
use crate::wire::json;
use crate::wire::outbound::Messages;

/// Messages in a page or a `history` answer when no `limit` is given.
pub(crate) const DEFAULT_LIMIT: usize = 100;

/// The query of `GET /v1/channels/{c}/messages`.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReadQuery {
    /// The offset to read after.
    #[param(value_type = Option<schema::Offset>)]
    pub after: Option<u64>,
    /// The id of the message at that offset. It needs `after`.
    pub after_id: Option<MessageId>,
    /// The API's cursor to read after, if `after` is not given. It cannot start with `$webhook:`.
    #[param(value_type = Option<schema::Name>)]
    pub cursor: Option<String>,
    /// At most this many messages.
    #[param(minimum = 1)]
    pub limit: Option<usize>,
    /// Seconds to wait if there is nothing to read.
    #[param(minimum = 0)]
    pub wait: Option<f64>,
}

impl Call {
    /// `GET /v1/channels/{c}/messages`.
    pub fn read(config: &Config, channel: &str, query: ReadQuery) -> Result<Self, Response> {
        let most = config.limits.page_messages;
        let bad = |msg: &str| Response::error(400, msg);
        let cursor = query.cursor.as_deref().map(own_cursor).transpose()?;
        let start = match (query.after, query.after_id, cursor) {
            (Some(offset), id, _) => Start::After(Position { offset, id }),
            (None, Some(_), _) => return Err(bad("`after_id` needs `after`")),
            (None, None, Some(cursor)) => Start::Cursor(cursor),
            (None, None, None) => Start::After(Position::START),
        };
        let limit = query.limit.unwrap_or(DEFAULT_LIMIT.min(most));
        if !(1..=most).contains(&limit) {
            return Err(bad(&format!("`limit` must be from 1 to {most}")));
        }
        let wait = checked_wait(config, query.wait)?;
        let (channel, bytes) = (checked_channel(channel)?, config.limits.page_size);
        Ok(Self(Work::Read(
            Read { channel, start, member: None, limit, bytes, watch: !wait.is_zero() },
            wait,
        )))
    }

    /// `GET /v1/channels/{c}`.
    pub fn describe(channel: &str) -> Result<Self, Response> {
        Ok(Self::ask(Request::Describe(checked_channel(channel)?), |reply| match reply {
            Reply::Channel(info) => Some(Response::json(200, &info)),
            _ => None,
        }))
    }

    /// `PUT /v1/channels/{c}/cursors/{name}`.
    pub fn set_cursor(channel: &str, name: &str, body: &[u8]) -> Result<Self, Response> {
        let position = parse_object("position", body)?;
        let request = Request::SetCursor(checked_channel(channel)?, own_cursor(name)?, position);
        Ok(Self::ask(request, |reply| match reply {
            Reply::Cursor(_) => Some(Response::no_content()),
            reply => Response::done(reply),
        }))
    }
}

impl Response {
    pub(crate) fn page(channel: &str, page: &Page) -> Self {
        let mut body = vec![b'{'];
        Messages::of(channel).write_list(&mut body, &page.run);
        if let Some(gap) = page.gap() {
            body.extend_from_slice(br#","gap":"#);
            json::value(&mut body, &gap);
        }
        body.push(b'}');
        Self { status: 200, body: body.into() }
    }

    pub(crate) fn empty_page() -> Self {
        Self { status: 200, body: Bytes::from_static(br#"{"messages":[]}"#) }
    }
}
