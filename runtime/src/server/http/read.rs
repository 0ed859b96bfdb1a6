//! Reading a channel, describing it, and the API's own cursors.

use moorline_core::api::{Call, Failure, ReadQuery, schema};
use moorline_core::config::Config;
use moorline_core::position::Position;
use moorline_core::store::ChannelInfo;

use super::extract::{Admitted, Answer, Body};
use super::routes::{Routes, routes};

pub(super) fn routes(config: &Config) -> Routes {
    routes!("Reading": read, describe_channel, set_cursor)
        .at_most("read", "limit", config.limits.page_messages as f64)
        .at_most("read", "wait", config.timeouts.longest_wait())
}

/// Read messages, or wait for them
///
/// A page may end early to stay within a byte budget, so read on until one is empty.
#[utoipa::path(
    get,
    path = "/v1/channels/{channel}/messages",
    params(ReadQuery),
    responses((status = 200, description = "The next messages.", body = schema::Page)),
)]
async fn read(api: Admitted<String, ReadQuery>) -> Answer {
    api.serve(Call::read(api.config(), &api.path, api.query.clone())).await
}

/// Describe a channel
#[utoipa::path(
    get,
    path = "/v1/channels/{channel}",
    responses((status = 200, description = "Its head and cursors.", body = ChannelInfo)),
)]
async fn describe_channel(api: Admitted<String>) -> Answer {
    api.serve(Call::describe(&api.path)).await
}

/// Set a cursor
///
/// The API's cursors are apart from every user's, and may move back as well as forward.
#[utoipa::path(
    put,
    path = "/v1/channels/{channel}/cursors/{name}",
    request_body = Position,
    responses(
        (status = 204, description = "Set."),
        (status = 409, description = "The position is beyond the head.", body = Failure),
    ),
)]
async fn set_cursor(api: Admitted<(String, String)>, Body(body, _): Body) -> Answer {
    api.serve(Call::set_cursor(&api.path.0, &api.path.1, &body)).await
}
