//! Tokens for the console's playground.

use moorline_core::api::{PlayerQuery, PlayerToken};

use super::extract::{Admitted, Answer};
use super::routes::{Routes, routes};
use crate::fresh_claims;

pub(super) fn routes() -> Routes {
    routes!("Console": playground_token)
}

/// Get a token for the playground
///
/// It is for one of the playground's two users, and opens only the channels `playground:*`.
#[utoipa::path(
    post,
    path = "/v1/playground/tokens",
    params(PlayerQuery),
    responses((status = 200, description = "A new token.", body = PlayerToken)),
)]
async fn playground_token(Admitted { api, query, .. }: Admitted<(), PlayerQuery>) -> Answer {
    Answer(query.player.token(&api.node.key, fresh_claims))
}
