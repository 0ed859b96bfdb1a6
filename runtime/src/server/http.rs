//! The HTTP API's routes and its key. What each request means is in `moorline_core::api`.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Query, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post, put};
use moorline_core::api::{Call, ReadQuery, Response};
use moorline_core::config::Config;
use moorline_core::wire::KEY_HEADERS;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::metrics;
use crate::Secret;
use crate::shard::Handle;

struct Api {
    config: Arc<Config>,
    key: Secret,
    /// The shard on this thread, which serves the calls.
    shard: Handle,
    shards: Vec<Handle>,
}

type Shared = State<Arc<Api>>;

pub(super) fn router(config: Arc<Config>, key: Secret, shards: &[Handle], own: usize) -> Router {
    let body_limit = DefaultBodyLimit::max(config.limits.api_body_size);
    let api = Api { config, key, shard: shards[own].clone(), shards: shards.into() };
    Router::new()
        .route("/v1/messages", post(batch))
        .route("/v1/channels/{channel}", get(describe))
        .route("/v1/channels/{channel}/messages", post(publish).get(read))
        .route("/v1/channels/{channel}/signals", post(signal))
        .route("/v1/channels/{channel}/cursors/{name}", put(set_cursor))
        .route("/v1/users/{user}/revoke", post(revoke))
        .route("/healthz", get(async || plain(200, "ok")))
        .route("/readyz", get(ready))
        .route("/metrics", get(async |api: Shared| metrics::scrape(&api.shards).await))
        .method_not_allowed_fallback(async || plain(405, "this path does not take this method"))
        .fallback(async || plain(404, "no such path; a `/` in a channel's name is written %2F"))
        .layer(body_limit)
        .with_state(Arc::new(api))
}

async fn publish(api: Admitted<String, Sender>, headers: HeaderMap, Body(body): Body) -> Answer {
    let mut keys = Vec::new();
    for name in KEY_HEADERS {
        for key in headers.get_all(name) {
            let Ok(key) = str::from_utf8(key.as_bytes()) else {
                return plain(400, "the idempotency key is not UTF-8");
            };
            keys.push((name, key));
        }
    }
    api.serve(Call::publish(api.config(), &api.path, api.query.from.as_deref(), &keys, &body)).await
}

async fn batch(api: Admitted<()>, headers: HeaderMap, Body(body): Body) -> Answer {
    // Ignoring it would store a retried batch twice.
    if KEY_HEADERS.iter().any(|&name| headers.contains_key(name)) {
        return plain(
            400,
            "a batch takes idempotency keys in each entry's `headers`; nothing was stored",
        );
    }
    api.serve(Call::batch(api.config(), &body)).await
}

async fn signal(api: Admitted<String, Sender>, Body(body): Body) -> Answer {
    api.serve(Call::signal(api.config(), &api.path, api.query.from.as_deref(), &body)).await
}

async fn read(api: Admitted<String, ReadQuery>) -> Answer {
    api.serve(Call::read(api.config(), &api.path, api.query.clone())).await
}

async fn describe(api: Admitted<String>) -> Answer {
    api.serve(Call::describe(&api.path)).await
}

async fn set_cursor(api: Admitted<(String, String)>, Body(body): Body) -> Answer {
    api.serve(Call::set_cursor(&api.path.0, &api.path.1, &body)).await
}

async fn revoke(api: Admitted<String>) -> Answer {
    api.serve(Call::revoke(&api.path)).await
}

async fn ready(api: Shared) -> Answer {
    if api.shard.is_ready().await { plain(200, "ok") } else { plain(503, "not ready") }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sender {
    from: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoQuery {}

/// A request that has the API key, with its path's parameters and its query.
struct Admitted<P, Q = NoQuery> {
    api: Arc<Api>,
    path: P,
    query: Q,
}

impl<P, Q> Admitted<P, Q> {
    fn config(&self) -> &Config {
        &self.api.config
    }

    async fn serve(&self, call: Result<Call, Response>) -> Answer {
        Answer(match call {
            Ok(call) => self.api.shard.call(call).await,
            Err(refusal) => refusal,
        })
    }
}

impl<P: DeserializeOwned + Send, Q: DeserializeOwned> FromRequestParts<Arc<Api>>
    for Admitted<P, Q>
{
    type Rejection = Answer;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Answer> {
        let header = parts.headers.get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        match header.split_at_checked("Bearer ".len()) {
            Some((scheme, key)) if scheme.eq_ignore_ascii_case(b"Bearer ") => {
                if !api.key.matches(key.trim_ascii()) {
                    return Err(plain(401, "the API key is wrong"));
                }
            }
            _ => return Err(plain(401, "send the API key as `Authorization: Bearer <key>`")),
        }
        let path = Path::from_request_parts(parts, api).await;
        let Path(path) = path.map_err(|rejection| plain(400, &rejection.body_text()))?;
        let query = Query::try_from_uri(&parts.uri);
        let Query(query) = query.map_err(|rejection| plain(400, &rejection.body_text()))?;
        Ok(Self { api: api.clone(), path, query })
    }
}

struct Body(Bytes);

impl FromRequest<Arc<Api>> for Body {
    type Rejection = Answer;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self, Answer> {
        Bytes::from_request(request, api).await.map(Self).map_err(|rejection| {
            match rejection.status().as_u16() {
                413 => plain(
                    413,
                    &format!("the body is over {} bytes", api.config.limits.api_body_size),
                ),
                status => plain(status, &rejection.body_text()),
            }
        })
    }
}

struct Answer(Response);

fn plain(status: u16, msg: &str) -> Answer {
    Answer(Response::error(status, msg))
}

impl IntoResponse for Answer {
    fn into_response(self) -> axum::response::Response {
        let Response { status, body } = self.0;
        let status = StatusCode::from_u16(status).expect("our own status codes are valid");
        let json = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        match status {
            StatusCode::NO_CONTENT => status.into_response(),
            StatusCode::UNAUTHORIZED => {
                (status, json, [(WWW_AUTHENTICATE, "Bearer")], body).into_response()
            }
            _ => (status, json, body).into_response(),
        }
    }
}
