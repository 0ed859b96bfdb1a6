//! Requests about the messages that webhooks rejected.

use moorline_core::api::{Failure, Receipt, schema};
use moorline_core::webhook::dead;

use super::extract::{Admitted, Answer};
use super::routes::{Routes, routes};

pub(super) fn routes() -> Routes {
    routes!("Webhooks": replay)
}

/// Replay a rejected message
///
/// Sends the message at this offset of `$dead` to the webhook that rejected it, with its first `id`.
#[utoipa::path(
    post,
    path = "/v1/dead/{offset}/replay",
    params(("offset" = schema::Offset, Path, description = "Its offset in `$dead`.")),
    responses(
        (status = 201, description = "It will be sent.", body = Receipt),
        (status = 200, description = "It was replayed before.", body = Receipt),
        (status = 404, description = "`$dead` has no such message.", body = Failure),
        (status = 409, description = "No webhook of this gateway rejected it.", body = Failure),
        (status = 507, description = "The storage is full.", body = Failure),
    ),
)]
async fn replay(api: Admitted<u64>) -> Answer {
    let Answer(found) = api.serve(dead::find(api.config(), api.path)).await;
    api.serve(dead::replay(api.config(), api.path, found)).await
}
