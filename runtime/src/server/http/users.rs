//! Requests about a user.

use moorline_core::api::Call;

use super::extract::{Admitted, Answer};
use super::routes::{Routes, routes};

pub(super) fn routes() -> Routes {
    routes!("Users": revoke)
}

/// Revoke a user
///
/// Ends the user's sessions, and refuses their tokens that were issued up to this second.
#[utoipa::path(
    post,
    path = "/v1/users/{user}/revoke",
    responses((status = 204, description = "Revoked.")),
)]
async fn revoke(api: Admitted<String>) -> Answer {
    api.serve(Call::revoke(&api.path)).await
}
