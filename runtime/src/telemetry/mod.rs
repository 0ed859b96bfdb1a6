//! Logs and spans. `docs/monitoring.md` says what an operator sees.
//!
//! Logs are `tracing` events, which go to whatever subscriber the program has. Spans are made only
//! while [`Spans`] lives, and only if an `OTEL_*` variable has asked for them.

mod export;
mod logs;
mod sampler;
mod shard;
mod throttle;
mod webhook;

use std::env::{self, VarError};

use moorline_core::position::Position;
use moorline_core::trace::TraceContext;
use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags};
use opentelemetry::{Context, KeyValue};

pub use export::Spans;
pub use logs::Logs;
pub(crate) use shard::Observer;
pub(crate) use webhook::PostSpans;

/// A variable of the environment holds something that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct BadVariable {
    name: &'static str,
    cause: String,
}

/// What `parse` makes of the first of these variables that is set and not blank.
fn variable<T>(
    names: &[&'static str],
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, BadVariable> {
    for &name in names {
        let parsed = match env::var(name) {
            Ok(text) if !text.trim().is_empty() => parse(text.trim()),
            Err(VarError::NotUnicode(_)) => Err("it is not UTF-8".into()),
            _ => continue,
        };
        return parsed.map(Some).map_err(|cause| BadVariable { name, cause });
    }
    Ok(None)
}

/// The value that the word in a variable stands for, in any letter case.
fn choice<T: Clone>(
    names: &[&'static str],
    choices: &[(&str, T)],
) -> Result<Option<T>, BadVariable> {
    variable(names, |text| {
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            format!("{text:?} is not supported; write {}", words.join(" or "))
        })
    })
}

/// The context in which to start a child of a publisher's span.
fn under(parent: &TraceContext) -> Context {
    let state = parent.state.as_deref().and_then(|state| state.parse().ok()).unwrap_or_default();
    let (trace, span, flags) =
        (parent.trace.into(), parent.span.into(), TraceFlags::new(parent.flags));
    Context::new().with_remote_span_context(SpanContext::new(trace, span, flags, true, state))
}

/// What a span says of a message, in OpenTelemetry's words where it has them.
fn message_attributes(channel: &str, at: Option<Position>) -> impl Iterator<Item = KeyValue> {
    let id = at.and_then(|at| at.id).map(|id| id.get().to_string());
    let attributes = [
        Some(KeyValue::new("messaging.system", "moorline")),
        Some(KeyValue::new("messaging.destination.name", channel.to_owned())),
        id.map(|id| KeyValue::new("messaging.message.id", id)),
        at.map(|at| KeyValue::new("moorline.offset", at.offset as i64)),
    ];
    attributes.into_iter().flatten()
}
