//! Centrifugo's server API, so that its backend libraries work unchanged.
//!
//! A request is translated into our own [`Call`]s, and their answers back. [`serve`] is `async`
//! only in order to wait for those: it does no I/O and needs no runtime.

mod error;
mod history;
mod params;
mod publish;
mod users;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::input::parse_object;
use super::{Call, Failure, Response};
use crate::config::Config;
use crate::store::{Reply, Request};
use error::Error;
use params::Params;

/// The most commands, and the most publications, in one request.
const MAX_PARTS: usize = 100_000;

/// The gateway, as this API needs it.
pub trait Backend: Sync {
    /// Serves one of our own calls.
    fn call(&self, call: Call) -> impl Future<Output = Response> + Send;
    /// Describes the process.
    fn node(&self) -> impl Future<Output = Node> + Send;
}

/// A process, as `info` shows it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Node {
    /// Tells this start of it from any other.
    pub uid: String,
    /// What people know it by.
    pub name: String,
    /// Moorline's version.
    pub version: &'static str,
    /// Connections that have a session.
    pub num_clients: usize,
    /// Their users.
    pub num_users: usize,
    /// Their subscriptions.
    pub num_subs: usize,
    /// The channels of those subscriptions.
    pub num_channels: usize,
    /// Seconds since its start.
    pub uptime: u64,
}

/// How a command's error is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorMode {
    /// In the `error` field of a 200.
    Body,
    /// Under a status of its own, as `X-Centrifugo-Error-Mode: transport` asks.
    Transport,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    Publish,
    Broadcast,
    Batch,
    History,
    Presence,
    PresenceStats,
    Disconnect,
    Info,
}

impl Method {
    fn named(name: &str) -> Result<Self, Error> {
        serde_json::from_value(name.into()).map_err(|cause| Error::not_found(&cause.to_string()))
    }
}

/// A command's result, or why it has none.
type Outcome<T = Box<RawValue>> = Result<T, Error>;

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Envelope<T> {
    Result(T),
    Error(Error),
}

impl<T> From<Outcome<T>> for Envelope<T> {
    fn from(outcome: Outcome<T>) -> Self {
        outcome.map_or_else(Self::Error, Self::Result)
    }
}

/// Answers `POST /api/{method}`.
pub async fn serve(
    config: &Config,
    backend: &impl Backend,
    method: &str,
    body: &[u8],
    mode: ErrorMode,
) -> Response {
    let method = match Method::named(method) {
        Ok(method) => method,
        Err(error) => return error.under_own_status(),
    };
    let params = match parse_object("request", if body.is_empty() { b"{}" } else { body }) {
        Ok(params) => params,
        Err(response) => return Error::from(response).under_own_status(),
    };
    let mut exchange = Exchange {
        config,
        backend,
        epoch: None,
        publications: publish::Publications::default(),
        room: config.limits.api_body_size,
    };
    let outcome = match method {
        Method::Batch => exchange.batch(params).await.map(|replies| Response::json(200, &replies)),
        _ => {
            let result = exchange.single(method, params).await;
            result.map(|result| Response::json(200, &Envelope::Result(result)))
        }
    };
    outcome.unwrap_or_else(|error| match mode {
        ErrorMode::Body => Response::json(200, &Envelope::<()>::Error(error)),
        ErrorMode::Transport => error.under_own_status(),
    })
}

/// One request while it is served.
struct Exchange<'a, B> {
    config: &'a Config,
    backend: &'a B,
    /// The store's, once it has been asked for.
    epoch: Option<Outcome<String>>,
    publications: publish::Publications,
    /// The bytes of results that may still be gathered.
    room: usize,
}

/// A command that has begun. Publications wait, so that those in a row share a commit.
enum Begun {
    Done(Box<RawValue>),
    Publish(usize),
    Broadcast(Range<usize>),
}

#[derive(Serialize)]
struct Replies {
    replies: Vec<BatchReply>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum BatchReply {
    Result(BTreeMap<Method, Box<RawValue>>),
    Error { error: Error },
}

impl<B: Backend> Exchange<'_, B> {
    async fn single(&mut self, method: Method, params: Params<'_>) -> Outcome {
        let begun = self.begin(method, params).await?;
        self.commit().await;
        self.finish(begun)
    }

    async fn batch(&mut self, mut params: Params<'_>) -> Outcome<Replies> {
        let commands: Vec<&RawValue> = params.take("commands")?.unwrap_or_default();
        // In order is one of the orders that `parallel` allows.
        params.take::<bool>("parallel")?;
        params.end()?;
        if commands.len() > MAX_PARTS {
            return Err(Error::bad_request(&format!("a batch has at most {MAX_PARTS} commands")));
        }
        let mut all = Vec::new();
        for command in commands {
            all.push(match params::command(command) {
                Ok((method, params)) => self.begin(method, params).await.map(|it| (method, it)),
                Err(error) => Err(error),
            });
        }
        self.commit().await;
        let replies = all.into_iter().map(|begun| {
            let result = begun.and_then(|(method, it)| Ok([(method, self.finish(it)?)].into()));
            result.map_or_else(|error| BatchReply::Error { error }, BatchReply::Result)
        });
        Ok(Replies { replies: replies.collect() })
    }

    async fn begin(&mut self, method: Method, params: Params<'_>) -> Outcome<Begun> {
        if !matches!(method, Method::Publish | Method::Broadcast) {
            self.commit().await;
        }
        let result = match method {
            Method::Publish => return self.publish(params).await.map(Begun::Publish),
            Method::Broadcast => return self.broadcast(params).await.map(Begun::Broadcast),
            Method::Batch => return Err(Error::bad_request("a batch cannot hold a batch")),
            Method::History => self.history(params).await?,
            Method::Presence => self.presence(params).await?,
            Method::PresenceStats => self.presence_stats(params).await?,
            Method::Disconnect => self.disconnect(params).await?,
            Method::Info => {
                params.end()?;
                raw(&serde_json::json!({"nodes": [self.backend.node().await]}))
            }
        };
        Ok(Begun::Done(result))
    }

    fn finish(&self, begun: Begun) -> Outcome {
        match begun {
            Begun::Done(result) => Ok(result),
            Begun::Publish(index) => self.published(index).map(|place| raw(&place)),
            Begun::Broadcast(range) => Ok(self.broadcast_result(range)),
        }
    }

    async fn ask<T: DeserializeOwned>(&self, call: Call) -> Outcome<T> {
        let response = self.backend.call(call).await;
        let body = if response.body.is_empty() { &b"null"[..] } else { &response.body };
        match response.status {
            200..300 => serde_json::from_slice(body).map_err(|it| Error::internal(&it.to_string())),
            _ => Err(response.into()),
        }
    }

    async fn epoch(&mut self) -> Outcome<String> {
        if let Some(epoch) = &self.epoch {
            return epoch.clone();
        }
        let call = Call::ask(Request::Epoch, |reply| match reply {
            Reply::Epoch(epoch) => Some(Response::json(200, &epoch)),
            _ => None,
        });
        let epoch = self.ask(call).await;
        self.epoch.insert(epoch).clone()
    }

    /// Counts `bytes` of results against what one answer may hold.
    fn make_room(&mut self, bytes: usize) -> Outcome<()> {
        let room = self.room.checked_sub(bytes);
        self.room = room.unwrap_or(0);
        let most = self.config.limits.api_body_size;
        let msg = || format!("the answer would be over {most} bytes; ask for less at a time");
        room.map(drop).ok_or_else(|| Error::bad_request(&msg()))
    }
}

fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("our own values serialize")
}

impl From<Response> for Error {
    fn from(response: Response) -> Self {
        serde_json::from_slice::<Failure>(&response.body).expect("our own error").into()
    }
}
