//! Drives each webhook's [`Delivery`]: passes the store's events, makes the requests, and logs.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use moorline_core::breaker::Health;
use moorline_core::config::Config;
use moorline_core::name::Name;
use moorline_core::store::{Event, Request};
use moorline_core::time::{Instant, Now};
use moorline_core::webhook::{
    Action, Answer, Delivery, Failure, Post, Report, Secrets, Status, Webhook,
};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Url};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::gate::Gate;
use crate::telemetry::PostSpans;
use crate::{Error, os, outbound};

/// How long requests get to finish when the gateway stops. The rest are made again after a start.
const GRACE: Duration = Duration::from_secs(2);

/// Reaches a webhook's driver from any thread.
#[derive(Clone, Debug)]
pub(super) struct Handle {
    pub name: Name,
    events: mpsc::UnboundedSender<Vec<Event>>,
    status: watch::Receiver<Status>,
}

impl Handle {
    pub(super) fn deliver(&self, events: Vec<Event>) {
        _ = self.events.send(events);
    }

    pub(super) fn status(&self) -> Status {
        *self.status.borrow()
    }
}

pub(super) struct Driver {
    name: Name,
    delivery: Delivery,
    endpoint: Endpoint,
    events: mpsc::UnboundedReceiver<Vec<Event>>,
    status: watch::Sender<Status>,
}

#[derive(Clone)]
struct Endpoint {
    client: Client,
    url: Url,
    response_size: usize,
}

impl Driver {
    pub(super) fn new(config: &Arc<Config>, webhook: &Webhook) -> Result<(Self, Handle), Error> {
        let name = webhook.name.clone();
        let fault = |msg| Error::Webhook { name: name.to_string(), msg };
        let secrets = secrets(webhook).map_err(fault)?;
        let url = Url::parse(webhook.url.expose()).map_err(|it| fault(format!("`url`: {it}")))?;
        let client =
            outbound::client(&url, webhook.timeout).map_err(|it| fault(outbound::cause(it)))?;
        let endpoint = Endpoint { client, url, response_size: config.limits.api_body_size };
        let seed = u64::from_ne_bytes(os::random());
        let delivery = Delivery::new(config.clone(), webhook.clone(), secrets, seed);
        let (to_driver, events) = mpsc::unbounded_channel();
        let (status, shown) = watch::channel(delivery.status());
        let handle = Handle { name: name.clone(), events: to_driver, status: shown };
        Ok((Self { name, delivery, endpoint, events, status }, handle))
    }

    /// Delivers while the `gate` is open, until `stop`, and then until what is under way has ended.
    pub(super) async fn run(
        mut self,
        store: impl Fn(Vec<Request>),
        gate: Gate,
        stop: impl Future<Output = ()>,
    ) {
        let origin = tokio::time::Instant::now();
        let now = || Now { mono: Instant::ORIGIN + origin.elapsed(), wall: os::wall_clock() };
        let mut stop = std::pin::pin!(stop.fuse());
        let (mut posts, mut give_up) = (JoinSet::new(), None);
        let (mut pass, mut is_open) = (None, false);
        self.delivery.handle_shutdown();
        while give_up.is_none_or(|at| now().mono < at && !self.delivery.is_settled()) {
            pass.take_if(|_| self.delivery.is_settled());
            let requests: Vec<_> =
                std::iter::from_fn(|| self.delivery.poll_request(now())).collect();
            if !requests.is_empty() {
                store(requests);
            }
            while let Some(action) = self.delivery.poll_action() {
                match action {
                    Action::Post(post) => {
                        let endpoint = self.endpoint.clone();
                        let spans = PostSpans::start(&self.name, &post);
                        posts.spawn(async move { (post.id, endpoint.post(post, spans).await) });
                    }
                    Action::Report(report) => log(&self.name, &report),
                }
            }
            self.status.send_replace(self.delivery.status());
            let deadline = give_up.or(self.delivery.next_deadline());
            let wake = origin + (deadline.unwrap_or_default() - Instant::ORIGIN);
            tokio::select! {
                Some(events) = self.events.recv() => {
                    events.into_iter().for_each(|event| self.delivery.handle_store(now(), event));
                }
                Some(ended) = posts.join_next() => {
                    let (id, answer) = ended.expect("a request does not panic");
                    self.delivery.handle_answer(now(), id, answer);
                }
                () = async { tokio::time::sleep_until(wake).await }, if deadline.is_some() => {}
                new = gate.enter(), if !is_open && give_up.is_none() => {
                    (pass, is_open) = (Some(new), true);
                    self.delivery.handle_carry_on();
                }
                () = gate.becomes(false), if is_open => {
                    is_open = false;
                    self.delivery.handle_shutdown();
                }
                () = &mut stop => {
                    self.delivery.handle_shutdown();
                    give_up = Some(now().mono + GRACE);
                }
            }
        }
    }
}

fn secrets(webhook: &Webhook) -> Result<Secrets, String> {
    if let Some(secrets) = &webhook.secret {
        return Ok(secrets.clone());
    }
    let variable = webhook.secret_env.as_deref().unwrap_or_default();
    let text = std::env::var(variable).map_err(|_| format!("{variable} is not set"))?;
    text.parse().map_err(|cause| format!("{variable}: {cause}"))
}

impl Endpoint {
    async fn post(self, post: Post, spans: PostSpans) -> Answer {
        let answer = self.exchange(post, spans.headers()).await.unwrap_or_else(|error| {
            Answer::Failed(if error.is_connect() {
                Failure::Unreachable(outbound::cause(error))
            } else if error.is_timeout() {
                Failure::TimedOut
            } else {
                Failure::Broken(outbound::cause(error))
            })
        });
        spans.end(&answer);
        answer
    }

    async fn exchange(
        self,
        post: Post,
        trace: Vec<(&'static str, String)>,
    ) -> reqwest::Result<Answer> {
        let mut request = self.client.post(self.url).header(CONTENT_TYPE, "application/json");
        for (name, value) in post.headers.into_iter().chain(trace) {
            request = request.header(name, value);
        }
        let response = request.body(post.body).send().await?;
        if !response.status().is_success() {
            let wait = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
            return Ok(Answer::Refused(response.status().as_u16(), wait.map(String::from)));
        }
        let body = outbound::body(response, self.response_size).await?;
        Ok(body.map_or(Answer::Failed(Failure::TooLarge), Answer::Accepted))
    }
}

fn log(webhook: &str, report: &Report) {
    match report {
        Report::Failed { failure, messages, first: (channel, offset) } => {
            let (channel, cause) = (&**channel, failure.to_string());
            tracing::warn!(webhook, cause, messages, channel, offset, "a request will be repeated");
        }
        Report::Health(Health::Healthy) => tracing::info!(webhook, "requests succeed again"),
        Report::Health(health) => tracing::warn!(webhook, ?health, "the circuit breaker is open"),
        Report::Refused(refusal) => {
            tracing::warn!(webhook, %refusal, "a message of a response was not stored");
        }
    }
}
