//! Which spans are recorded.

use std::sync::{Arc, Mutex, PoisonError};

use moorline_core::rate::Allowance;
use moorline_core::time::Instant;
use opentelemetry::trace::{Link, SpanKind, TraceId};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{Sampler, SamplingResult, ShouldSample};

use super::{BadVariable, choice, variable};

/// Traces that the gateway begins itself, in a second.
const OWN_TRACES: usize = 100;
/// Spans in publishers' traces, in a second. Any client can mark its messages as sampled.
const FOLLOWED: usize = 1000;

/// The sampler that `OTEL_TRACES_SAMPLER` names. Without one, a quiet gateway records everything
/// that a publisher has not declined, and a busy one no more than it can afford.
pub(super) fn from_env() -> Result<Box<dyn ShouldSample>, BadVariable> {
    // The SDK would take a mistake in either variable to mean that everything is to be recorded.
    let ratio = || {
        let ratio = variable(&["OTEL_TRACES_SAMPLER_ARG"], |text| {
            let ratio = text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
            ratio.ok_or_else(|| format!("{text:?} is not a number from 0 to 1"))
        });
        ratio.map(|ratio| Sampler::TraceIdRatioBased(ratio.unwrap_or(1.0)))
    };
    let samplers = [
        ("always_on", (false, Some(Sampler::AlwaysOn))),
        ("always_off", (false, Some(Sampler::AlwaysOff))),
        ("traceidratio", (false, None)),
        ("parentbased_always_on", (true, Some(Sampler::AlwaysOn))),
        ("parentbased_always_off", (true, Some(Sampler::AlwaysOff))),
        ("parentbased_traceidratio", (true, None)),
    ];
    let Some((follows, root)) = choice(&["OTEL_TRACES_SAMPLER"], &samplers)? else {
        let sampler = Sampler::parent_based(AtMost::new(OWN_TRACES));
        return Ok(sampler.with_remote_parent_sampled(AtMost::new(FOLLOWED)).into());
    };
    let root = root.map_or_else(ratio, Ok)?;
    Ok(if follows { Sampler::parent_based(root).into() } else { root.into() })
}

/// Records so many spans a second.
#[derive(Clone, Debug)]
struct AtMost {
    per_second: usize,
    origin: std::time::Instant,
    allowance: Arc<Mutex<Allowance>>,
}

impl AtMost {
    fn new(per_second: usize) -> Self {
        Self { per_second, origin: std::time::Instant::now(), allowance: Arc::default() }
    }
}

impl ShouldSample for AtMost {
    fn should_sample(
        &self,
        parent: Option<&Context>,
        trace: TraceId,
        name: &str,
        kind: &SpanKind,
        attributes: &[KeyValue],
        links: &[Link],
    ) -> SamplingResult {
        let mut allowance = self.allowance.lock().unwrap_or_else(PoisonError::into_inner);
        let is_allowed = allowance.take(Instant::ORIGIN + self.origin.elapsed(), self.per_second);
        let verdict = if is_allowed { Sampler::AlwaysOn } else { Sampler::AlwaysOff };
        verdict.should_sample(parent, trace, name, kind, attributes, links)
    }
}
