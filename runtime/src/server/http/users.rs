//! Requests about a user.

use moorline_core::api::{Call, Connections};
use moorline_core::store::profile::Profile;

use super::extract::{Admitted, Answer};
use super::routes::{Routes, routes};

pub(super) fn routes() -> Routes {
    routes!("Users": describe_user, list_connections,  revoke)
}

/// Describe a user
///
/// A user whom the gateway does not know has no sessions and no cursors.
#[utoipa::path(
    get,
    path = "/v1/users/{user}",
    responses((status = 200, description = "Their sessions and cursors.", body = Profile)),
)]
async fn describe_user(api: Admitted<String>) -> Answer {
    api.serve(Call::describe_user(&api.path)).await
}

/// List a user's connections
#[utoipa::path(
    get,
    path = "/v1/users/{user}/connections",
    responses((status = 200, description = "Those that are open now.", body = Connections)),
)]
async fn list_connections(Admitted { api, path, .. }: Admitted<String>) -> Answer {
    Answer(Connections::response(&path, |user| api.inquiry().connections(user)).await)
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
