//! An OTLP receiver on loopback, which decodes with the protocol's own definitions.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tokio::sync::oneshot;

use crate::support::*;

pub(super) struct Collector {
    /// Spans are taken at `/v1/traces` under this, and refused anywhere else.
    pub(super) url: String,
    spans: Arc<Mutex<Vec<Value>>>,
    _stop: oneshot::Sender<()>,
}

impl Collector {
    pub(super) fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(ANY_PORT)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (spans, (_stop, stopped)) = (Arc::<Mutex<Vec<_>>>::default(), oneshot::channel());
        let kept = spans.clone();
        let take = async move |headers: HeaderMap, body: Bytes| {
            assert_eq!(headers["content-type"], "application/x-protobuf");
            let key = headers.get("x-key").map(|key| key.to_str().unwrap());
            for batch in ExportTraceServiceRequest::decode(body).unwrap().resource_spans {
                let more =
                    json!({"key": key, "resource": object(&batch.resource.unwrap().attributes)});
                let all = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
                kept.lock().unwrap().extend(all.map(|span| merged(describe(span), more.clone())));
            }
            StatusCode::OK
        };
        let serving = axum::serve(listener, Router::new().route("/v1/traces", post(take)));
        let serving = serving.with_graceful_shutdown(async { _ = stopped.await });
        std::thread::spawn(move || runtime.block_on(serving.into_future()));
        Self { url, spans, _stop }
    }

    /// The spans so far that have this name, or all of them for `""`, in the order of their arrival.
    pub(super) fn spans(&self, name: &str) -> Vec<Value> {
        let spans = self.spans.lock().unwrap();
        spans.iter().filter(|span| name.is_empty() || span["name"] == name).cloned().collect()
    }
}

fn describe(span: Span) -> Value {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    assert!(span.start_time_unix_nano <= span.end_time_unix_nano);
    let fields = json!({
        "name": span.name,
        "trace": hex(&span.trace_id),
        "id": hex(&span.span_id),
        "parent": hex(&span.parent_span_id),
        "links": span.links.iter().map(|link| hex(&link.span_id)).collect::<Vec<_>>(),
        "error": span.status.map(|status| status.message).filter(|text| !text.is_empty()),
    });
    merged(fields, object(&span.attributes))
}

fn object(attributes: &[KeyValue]) -> Value {
    let value = |it: &KeyValue| match it.value.clone().and_then(|value| value.value) {
        Some(any_value::Value::StringValue(text)) => json!(text),
        Some(any_value::Value::IntValue(number)) => json!(number),
        other => panic!("{} is {other:?}", it.key),
    };
    attributes.iter().map(|it| (it.key.clone(), value(it))).collect()
}
