//! The spans of a webhook's request, and the trace that the request itself goes on with.

use moorline_core::trace::TraceContext;
use moorline_core::webhook::{Answer, Failure, Post};
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, Status};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::Span;

use super::{export, message_attributes, under};

/// One span in the trace of each message that names a trace, or else one in a trace of its own.
#[derive(Default)]
pub(crate) struct PostSpans {
    spans: Vec<Span>,
    context: Option<TraceContext>,
}

impl PostSpans {
    pub(crate) fn start(webhook: &str, post: &Post) -> Self {
        let lead = post.traced.first().map(|it| it.context.clone());
        let Some(tracer) = export::tracer() else {
            return Self { spans: Vec::new(), context: lead };
        };
        let start = |parent: &Context| {
            let span = SpanBuilder::from_name("webhook").with_kind(SpanKind::Client);
            let mut span = span.start_with_context(tracer, parent);
            span.is_recording().then(|| {
                span.set_attribute(KeyValue::new("moorline.webhook", webhook.to_owned()));
                span
            })
        };
        let mut all = Self::default();
        for traced in &post.traced {
            let Some(mut span) = start(&under(&traced.context)) else { continue };
            span.set_attributes(message_attributes(&traced.channel, Some(traced.position)));
            all.add(span, traced.context.state.as_deref());
        }
        if lead.is_none()
            && let Some(span) = start(&Context::new())
        {
            all.add(span, None);
        }
        // A span that is not recorded would be a hole in the publisher's trace.
        all.context = all.context.or(lead);
        all
    }

    /// A request has one parent, which is the first span. The others link to that one.
    fn add(&mut self, mut span: Span, state: Option<&str>) {
        match self.spans.first() {
            Some(first) => span.add_link(first.span_context().clone(), Vec::new()),
            None => {
                let own = span.span_context();
                self.context = Some(TraceContext {
                    trace: u128::from_be_bytes(own.trace_id().to_bytes()),
                    span: u64::from_be_bytes(own.span_id().to_bytes()),
                    flags: own.trace_flags().to_u8(),
                    state: state.map(String::from),
                });
            }
        }
        self.spans.push(span);
    }

    /// The headers that the request is to carry.
    pub(crate) fn headers(&self) -> Vec<(&'static str, String)> {
        self.context.iter().flat_map(TraceContext::headers).collect()
    }

    pub(crate) fn end(self, answer: &Answer) {
        for mut span in self.spans {
            span.set_status(match answer {
                Answer::Accepted(_) => Status::Unset,
                Answer::Refused(status, _) => Status::error(Failure::Status(*status).to_string()),
                Answer::Failed(failure) => Status::error(failure.to_string()),
            });
        }
    }
}
