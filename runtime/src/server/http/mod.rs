//! The HTTP API's routes. What each request means is in `moorline_core::api`.
//!
//! Each topic has a file with its handlers, each under its `#[utoipa::path]`, and a line in
//! [`all_routes`].

mod centrifugo;
mod dead;
mod erase;
mod extract;
mod files;
mod members;
mod operators;
mod playground;
mod presence;
mod publish;
mod read;
mod relay;
mod routes;
mod stats;
mod users;

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use bytes::Bytes;
use moorline_core::config::Config;

use super::inquiry::Inquiry;
use super::node::Node;
use super::webhooks;
use crate::data_dir::ApiKeys;
use crate::shard::Handle;
use extract::plain;
pub(super) use relay::relay;
use routes::Routes;

struct Api {
    config: Arc<Config>,
    key: ApiKeys,
    node: Arc<Node>,
    /// The shard on this thread, which serves the calls.
    shard: Handle,
    shards: Vec<Handle>,
    webhooks: Vec<webhooks::Handle>,
    /// The OpenAPI description, from when it is first asked for.
    description: OnceLock<Bytes>,
}

impl Api {
    fn inquiry(&self) -> Inquiry<'_> {
        Inquiry { node: &self.node, shards: &self.shards, webhooks: &self.webhooks }
    }
}

type Shared = State<Arc<Api>>;

fn all_routes(config: &Config) -> Routes {
    Routes::merged([
        publish::routes(),
        read::routes(config),
        presence::routes(config),
        members::routes(),
        erase::routes(),
        users::routes(),
        dead::routes(),
        operators::routes(),
        stats::routes(),
        playground::routes(),
    ])
}

pub(super) fn router(
    config: Arc<Config>,
    key: ApiKeys,
    node: Arc<Node>,
    shards: &[Handle],
    webhooks: &[webhooks::Handle],
    own: usize,
) -> Router {
    let api = Api {
        config,
        key,
        node,
        shard: shards[own].clone(),
        shards: shards.into(),
        webhooks: webhooks.into(),
        description: OnceLock::new(),
    };
    all_routes(&api.config)
        .into_router()
        .merge(centrifugo::router())
        .merge(files::router())
        .method_not_allowed_fallback(async || plain(405, "this path does not take this method"))
        .fallback(async || plain(404, "no such path; a `/` in a channel's name is written %2F"))
        .with_state(Arc::new(api))
}
