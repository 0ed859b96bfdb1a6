//! Publishing one message, a batch, or a signal.

use axum::http::HeaderMap;
use moorline_core::api::{BatchResult, Call, Failure, Receipt, schema};
use moorline_core::trace::{self, TraceContext};
use moorline_core::wire::KEY_HEADERS;
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Admitted, Answer, Body, plain};
use super::routes::{Routes, routes};

pub(super) fn routes() -> Routes {
    routes!("Publishing": publish, publish_batch, signal)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Sender {
    /// The user that readers see as the sender.
    #[param(value_type = Option<schema::User>)]
    from: Option<String>,
}

/// Publish a message
///
/// The body is the message's `data`. The answer comes once the message is durable.
#[utoipa::path(
    post,
    path = "/v1/channels/{channel}/messages",
    params(
        Sender,
        ("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1,
            description = "Makes a retry safe. `X-Idempotency-Key` is the same."),
    ),
    request_body = schema::Data,
    responses(
        (status = 201, description = "Stored.", body = Receipt),
        (status = 200, description = "A repeat, which was stored before.", body = Receipt),
        (status = 422, description = "The key was used with other `data`.", body = Failure),
        (status = 507, description = "The storage is full.", body = Failure),
    ),
)]
async fn publish(api: Admitted<String, Sender>, Body(body, headers): Body) -> Answer {
    let mut keys = Vec::new();
    for name in KEY_HEADERS {
        for key in headers.get_all(name) {
            let Ok(key) = str::from_utf8(key.as_bytes()) else {
                return plain(400, "the idempotency key is not UTF-8");
            };
            keys.push((name, key));
        }
    }
    let call = Call::publish(api.config(), &api.path, api.query.from.as_deref(), &keys, &body);
    api.serve(call.map(|call| traced(call, &headers))).await
}

/// Publish a batch
///
/// The batch is one commit. If an entry is malformed or too large, nothing is stored.
#[utoipa::path(
    post,
    path = "/v1/messages",
    request_body = Vec<schema::Entry>,
    responses((status = 200, description = "A result per entry, in order.", body = Vec<BatchResult>)),
)]
async fn publish_batch(api: Admitted<()>, Body(body, headers): Body) -> Answer {
    // Ignoring it would store a retried batch twice.
    if KEY_HEADERS.iter().any(|&name| headers.contains_key(name)) {
        return plain(
            400,
            "a batch takes idempotency keys in each entry's `headers`; nothing was stored",
        );
    }
    api.serve(Call::batch(api.config(), &body).map(|call| traced(call, &headers))).await
}

/// Gives the request's trace context to its messages.
fn traced(call: Call, headers: &HeaderMap) -> Call {
    let lines = |name| headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    let context = lines(trace::PARENT).next().and_then(|parent| {
        TraceContext::parse(parent, Some(&lines(trace::STATE).collect::<Vec<_>>().join(",")))
    });
    context.iter().fold(call, Call::within)
}

/// Send a signal
///
/// The body is the signal's `data`. It reaches those who are subscribed now, and is not stored.
#[utoipa::path(
    post,
    path = "/v1/channels/{channel}/signals",
    params(Sender),
    request_body = schema::Data,
    responses((status = 204, description = "Sent.")),
)]
async fn signal(api: Admitted<String, Sender>, Body(body, _): Body) -> Answer {
    api.serve(Call::signal(api.config(), &api.path, api.query.from.as_deref(), &body)).await
}
