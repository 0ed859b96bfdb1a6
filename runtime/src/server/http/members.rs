//! Who may use a channel without a token that says so.

use moorline_core::api::{Call, Members, MembersQuery, Terms};

use super::extract::{Admitted, Answer, Body};
use super::routes::{Routes, routes};

pub(super) fn routes() -> Routes {
    routes!("Membership": grant_membership, withdraw_membership, list_members)
        .needs_no_body("grant_membership")
}

/// Make a user a member
///
/// It replaces any membership that the user has, and adds to what their token allows.
#[utoipa::path(
    put,
    path = "/v1/channels/{channel}/members/{user}",
    request_body(content = Terms, description = "Without a body, the defaults."),
    responses((status = 204, description = "Granted.")),
)]
async fn grant_membership(api: Admitted<(String, String)>, Body(body, _): Body) -> Answer {
    api.serve(Call::grant(&api.path.0, &api.path.1, &body)).await
}

/// Withdraw a membership
///
/// Subscriptions that rest on it end with 403, and get nothing that is published after the answer.
#[utoipa::path(
    delete,
    path = "/v1/channels/{channel}/members/{user}",
    responses((status = 204, description = "The user is not a member.")),
)]
async fn withdraw_membership(api: Admitted<(String, String)>) -> Answer {
    api.serve(Call::withdraw(&api.path.0, &api.path.1)).await
}

/// List a channel's members
#[utoipa::path(
    get,
    path = "/v1/channels/{channel}/members",
    params(MembersQuery),
    responses((status = 200, description = "A page of members.", body = Members)),
)]
async fn list_members(api: Admitted<String, MembersQuery>) -> Answer {
    api.serve(Call::members(&api.path, &api.query)).await
}
