//! Tokens for the two clients of the console's playground. The API signs no others: these name a
//! user of the playground's own, and open only its channels.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Response, schema};
use crate::token::{Claims, Key};

const CHANNELS: &str = "playground:*";
const LIFE_SECONDS: i64 = 3600;

/// The query of `POST /v1/playground/tokens`.
#[derive(Clone, Copy, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PlayerQuery {
    /// Which of the two clients it is for.
    #[param(inline)]
    pub player: Player,
}

/// A client of the playground.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Player {
    /// The user `playground:alice`.
    Alice,
    /// The user `playground:bob`.
    Bob,
}

/// A token for the playground.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PlayerToken {
    /// Its user.
    #[schema(value_type = schema::User)]
    pub user: String,
    /// It may subscribe and publish to `playground:*` for an hour.
    pub token: String,
}

impl Player {
    /// Answers `POST /v1/playground/tokens`. `fresh` gives a user claims with an `iat` and a `jti`.
    pub fn token(self, key: &Key, fresh: impl FnOnce(&str) -> Claims) -> Response {
        let Claims { sub, iat, jti, .. } = fresh(match self {
            Self::Alice => "playground:alice",
            Self::Bob => "playground:bob",
        });
        let (subscribe, publish) = (vec![CHANNELS.into()], vec![CHANNELS.into()]);
        let exp = Some(iat + LIFE_SECONDS);
        let claims = Claims { sub, iat, jti, exp, subscribe, publish, signal: Vec::new() };
        Response::json(200, &PlayerToken { token: key.sign(&claims), user: claims.sub })
    }
}
