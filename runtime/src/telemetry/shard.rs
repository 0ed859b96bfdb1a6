//! Tells what a shard does: each transition as an event, and connections and commits as spans.
//!
//! A span is made when it ends, so a connection keeps nothing for it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use moorline_core::dedup::Outcome;
use moorline_core::gateway::{ConnId, Stage, Transition};
use moorline_core::store::{Append, Event, Reply, Request};
use moorline_core::trace::TraceContext;
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::SdkTracer;

use super::{export, under};

pub(crate) struct Observer {
    /// Tells its connections from those of the process's other shards.
    number: usize,
    tracer: Option<&'static SdkTracer>,
    /// For each request that the store has not answered, what it appends and when it left.
    asked: VecDeque<Option<(Arc<Append>, SystemTime)>>,
}

impl Observer {
    pub(crate) fn new() -> Self {
        static SHARDS: AtomicUsize = AtomicUsize::new(0);
        Self {
            number: SHARDS.fetch_add(1, Relaxed),
            tracer: export::tracer(),
            asked: VecDeque::new(),
        }
    }

    pub(crate) fn transition(&self, it: &Transition) {
        tracing::debug!(
            target: "moorline::lifecycle",
            conn_id = self.name(it.conn),
            from_state = it.from.name(),
            to_state = it.to.name(),
            event_type = it.event_type(),
            duration_ms = it.spent.as_micros() as f64 / 1e3,
            error_code = it.error_code(),
            "{}{}",
            it.cause.name(),
            it.address.map(|address| format!(" from {address}")).unwrap_or_default(),
        );
        let Some(tracer) = self.tracer else { return };
        let name = match it.from {
            Stage::Upgrading if !it.is_plain_http() => "upgrade",
            Stage::Active => "connection",
            _ => return,
        };
        let span = SpanBuilder::from_name(name).with_kind(SpanKind::Server);
        let mut span = span.with_start_time(SystemTime::now() - it.spent).start(tracer);
        if span.is_recording() {
            span.set_attributes([
                KeyValue::new("conn_id", self.name(it.conn)),
                KeyValue::new("event_type", it.event_type()),
                KeyValue::new("cause", it.cause.name()),
                KeyValue::new("error_code", i64::from(it.error_code())),
            ]);
            span.set_attributes(
                it.address.map(|it| KeyValue::new("client.address", it.to_string())),
            );
            if it.error_code() != 0 {
                span.set_status(Status::error(it.cause.name()));
            }
        }
    }

    fn name(&self, conn: ConnId) -> String {
        format!("{}-{conn}", self.number)
    }

    /// Takes note of every request, as it leaves for the store.
    pub(crate) fn asking(&mut self, requests: &[Request]) {
        if self.tracer.is_some() {
            self.asked.extend(requests.iter().map(|request| match request {
                Request::Append(append) => Some((append.clone(), SystemTime::now())),
                _ => None,
            }));
        }
    }

    /// Takes note of all that the store says, which answers each request once and in order.
    pub(crate) fn told(&mut self, events: &[Event]) {
        let Some(tracer) = self.tracer else { return };
        for event in events {
            if let Event::Reply(reply) = event
                && let Some(Some((append, since))) = self.asked.pop_front()
            {
                commit(tracer, &append, since, reply);
            }
        }
    }
}

/// One span for the commit, and one in the trace of each message that names a trace.
fn commit(tracer: &SdkTracer, append: &Append, since: SystemTime, reply: &Reply) {
    let start = |name, kind, parent: &Context| {
        let span = SpanBuilder::from_name(name).with_kind(kind).with_start_time(since);
        span.start_with_context(tracer, parent)
    };
    let mut commit = start("commit", SpanKind::Internal, &Context::new());
    commit.set_attribute(KeyValue::new("messaging.batch.message_count", append.count() as i64));
    let (ousted, mut outcomes) = match reply {
        Reply::Appended(ousted, outcomes) => (&ousted[..], outcomes.iter()),
        _ => {
            commit.set_status(Status::error("the store failed"));
            Default::default()
        }
    };
    for (index, group) in append.groups().enumerate() {
        let is_void = ousted.get(index).is_some_and(Option::is_some);
        for entry in group.entries() {
            let outcome = if is_void { None } else { outcomes.next() };
            let Ok(message) = entry.message else { continue };
            let Some(parent) = TraceContext::of_body(message.body) else { continue };
            let mut span = start("publish", SpanKind::Server, &under(&parent));
            if span.is_recording() {
                describe(&mut span, message.channel, outcome.copied());
                if commit.is_recording() {
                    span.add_link(commit.span_context().clone(), Vec::new());
                }
            }
        }
    }
}

/// There is no outcome if the store failed, or the session had moved to another connection.
fn describe(span: &mut impl Span, channel: &str, outcome: Option<Outcome>) {
    let name = outcome.map_or("unanswered", Outcome::name);
    span.set_attribute(KeyValue::new("moorline.outcome", name));
    let position = match outcome {
        Some(Outcome::Stored(at) | Outcome::Duplicate(at)) => Some(at),
        Some(Outcome::Repeat) => None,
        _ => {
            span.set_status(Status::error(name));
            None
        }
    };
    span.set_attributes(super::message_attributes(channel, position));
}
