//! Removing messages and cursors.

use moorline_core::api::{Call, EraseQuery, Failure, OwnerQuery};

use super::extract::{Admitted, Answer};
use super::routes::{Routes, routes};

pub(super) fn routes() -> Routes {
    routes!("Erasing": erase_messages, delete_cursor)
}

/// Erase messages up to an offset
///
/// They are overwritten in the store's files before the answer. A reader who missed them gets a gap.
#[utoipa::path(
    delete,
    path = "/v1/channels/{channel}/messages",
    params(EraseQuery),
    responses(
        (status = 204, description = "Erased."),
        (status = 409, description = "The offset is beyond the head.", body = Failure),
    ),
)]
async fn erase_messages(api: Admitted<String, EraseQuery>) -> Answer {
    api.serve(Call::erase(&api.path, api.query.through)).await
}

/// Delete a cursor
///
/// It no longer counts against its user's quota.
#[utoipa::path(
    delete,
    path = "/v1/channels/{channel}/cursors/{name}",
    params(OwnerQuery),
    responses((status = 204, description = "There is no such cursor any more.")),
)]
async fn delete_cursor(api: Admitted<(String, String), OwnerQuery>) -> Answer {
    api.serve(Call::delete_cursor(&api.path.0, &api.path.1, api.query.user.as_deref())).await
}
