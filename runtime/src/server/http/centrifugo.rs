//! Centrifugo's server API, under `/api`. It is no part of `/v1` and its description.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::routing::post;
use moorline_core::api::centrifugo::{self, Backend, ErrorMode, Node};
use moorline_core::api::{Call, Response};

use super::extract::{Answer, Body, plain};
use super::{Api, Shared};

pub(super) fn router() -> Router<Arc<Api>> {
    Router::new().route("/api/{method}", post(serve))
}

async fn serve(api: Shared, command: Command, Body(body, _): Body) -> Answer {
    Answer(centrifugo::serve(&api.config, &**api, &command.method, &body, command.mode).await)
}

/// The head of a request that has the API key.
struct Command {
    method: String,
    mode: ErrorMode,
}

impl FromRequestParts<Arc<Api>> for Command {
    type Rejection = Answer;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Answer> {
        match parts.headers.get("X-API-Key") {
            Some(key) if api.key.matches(key.as_bytes()) => {}
            Some(_) => return Err(plain(401, "the API key is wrong")),
            None => return Err(plain(401, "send the API key as `X-API-Key: <key>`")),
        }
        let mode = match parts.headers.get("X-Centrifugo-Error-Mode") {
            Some(mode) if mode.as_bytes().eq_ignore_ascii_case(b"transport") => {
                ErrorMode::Transport
            }
            _ => ErrorMode::Body,
        };
        Ok(Self { method: parts.uri.path().trim_start_matches("/api/").into(), mode })
    }
}

impl Backend for Api {
    async fn call(&self, call: Call) -> Response {
        self.shard.call(call).await
    }

    async fn node(&self) -> Node {
        let mut node = Node {
            uid: self.node.id.clone(),
            name: "moorline".into(),
            version: env!("CARGO_PKG_VERSION"),
            uptime: self.node.started.elapsed().as_secs(),
            ..Node::default()
        };
        // One user, or one channel, may be on several shards.
        let (mut users, mut channels) = (BTreeSet::new(), BTreeSet::new());
        for shard in &self.shards {
            let census = shard.census().await.unwrap_or_default();
            node.num_clients += census.sessions;
            node.num_subs += census.subscriptions;
            users.extend(census.users);
            channels.extend(census.channels);
        }
        Node { num_users: users.len(), num_channels: channels.len(), ..node }
    }
}
