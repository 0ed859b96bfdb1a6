//! Who is in a room, and whether a message has reached someone.

use moorline_core::api::{Acknowledgement, Call, Failure, Presence, PresenceQuery, ReceiptQuery};
use moorline_core::config::Config;

use super::extract::{Admitted, Answer};
use super::routes::{Routes, routes};

pub(super) fn routes(config: &Config) -> Routes {
    routes!("Presence and receipts": list_presence, await_receipt)
        .at_most("list_presence", "limit", PresenceQuery::MOST as f64)
        .at_most("await_receipt", "wait", config.timeouts.longest_wait())
}

/// List who is in a room
///
/// For the next page, give the last member's user as `after` and its session as `after_session`.
#[utoipa::path(
    get,
    path = "/v1/channels/{channel}/presence",
    params(PresenceQuery),
    responses(
        (status = 200, description = "The counts, and a page of members.", body = Presence),
        (status = 404, description = "No rule gives the channel presence.", body = Failure),
    ),
)]
async fn list_presence(api: Admitted<String, PresenceQuery>) -> Answer {
    api.serve(Call::presence(api.config(), &api.path, api.query.clone())).await
}

/// Wait for a message's receipt
///
/// The answer comes once a user's cursor has reached the message, or when `wait` is over.
#[utoipa::path(
    get,
    path = "/v1/channels/{channel}/messages/{offset}/receipt",
    params(("offset" = u64, Path, minimum = 1, description = "The message's offset."), ReceiptQuery),
    responses(
        (status = 200, description = "Whether it is acknowledged.", body = Acknowledgement),
        (status = 404, description = "There is no such message.", body = Failure),
    ),
)]
async fn await_receipt(api: Admitted<(String, u64), ReceiptQuery>) -> Answer {
    api.serve(Call::receipt(api.config(), &api.path.0, api.path.1, api.query.clone())).await
}
