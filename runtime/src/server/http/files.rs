//! The browser client and the console's files. They hold no data, so they need no key.

use std::sync::Arc;

use axum::Router;
use axum::http::header::IF_NONE_MATCH;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use axum::routing::{MethodRouter, get};
use moorline_core::asset::Asset;

use super::Api;
use crate::web;

pub(super) fn router() -> Router<Arc<Api>> {
    // Relative, so that a proxy may put the API under a prefix.
    let to_console = get(async || Redirect::temporary("console/"));
    let router = Router::new()
        .route("/", to_console.clone())
        .route("/console", to_console)
        .route("/moorline.js", file(web::SCRIPT.clone()));
    web::console().fold(router, |router, (name, asset)| {
        router.route(&format!("/console/{}", name.trim_end_matches("index.html")), file(asset))
    })
}

fn file(asset: Asset) -> MethodRouter<Arc<Api>> {
    get(move |headers: HeaderMap| {
        let served = asset.serve(headers.get_all(IF_NONE_MATCH).iter().map(HeaderValue::as_bytes));
        let status = StatusCode::from_u16(served.status).expect("our own status codes are valid");
        let body = axum::body::Body::from(served.body);
        std::future::ready((status, AppendHeaders(served.headers), body).into_response())
    })
}
