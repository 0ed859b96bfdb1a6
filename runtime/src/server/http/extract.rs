//! What every handler takes and gives: the key checked, the path, query and body read, the answer.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::IntoResponse;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use moorline_core::api::{Call, Response};
use moorline_core::config::Config;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Api;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoQuery {}

/// A request that has the API key, with its path's parameters and its query.
pub(super) struct Admitted<P, Q = NoQuery> {
    pub(super) api: Arc<Api>,
    pub(super) path: P,
    pub(super) query: Q,
}

impl<P, Q> Admitted<P, Q> {
    pub(super) fn config(&self) -> &Config {
        &self.api.config
    }

    pub(super) async fn serve(&self, call: Result<Call, Response>) -> Answer {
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

/// A request's body, and its headers, which another extractor would have to copy.
pub(super) struct Body(pub(super) Bytes, pub(super) HeaderMap);

impl FromRequest<Arc<Api>> for Body {
    type Rejection = Answer;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self, Answer> {
        let ((parts, body), most) = (request.into_parts(), api.config.limits.api_body_size);
        match Limited::new(body, most).collect().await {
            Ok(body) => Ok(Self(body.to_bytes(), parts.headers)),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(plain(413, &format!("the body is over {most} bytes")))
            }
            Err(error) => Err(plain(400, &format!("the body could not be read: {error}"))),
        }
    }
}

pub(super) struct Answer(pub(super) Response);

pub(super) fn plain(status: u16, msg: &str) -> Answer {
    Answer(Response::error(status, msg))
}

impl IntoResponse for Answer {
    fn into_response(self) -> axum::response::Response {
        let Response { status, body } = self.0;
        let status = StatusCode::from_u16(status).expect("our own status codes are valid");
        let mut response = axum::response::Response::new(body.into());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        if status != StatusCode::NO_CONTENT {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
