//! Sends spans by OTLP over HTTP, as the standard `OTEL_*` variables say.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use reqwest::Url;

use super::{BadVariable, choice, sampler, variable};
use crate::outbound;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const PROTOCOL: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"];
const TIMEOUT: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "OTEL_EXPORTER_OTLP_TIMEOUT"];
/// How long a collector may hold up the process's exit.
const LAST_EXPORT: Duration = Duration::from_secs(2);

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// What makes spans, if they are asked for.
pub(super) fn tracer() -> Option<&'static SdkTracer> {
    TRACER.get()
}

/// The export of the process's spans. Dropping it sends the last of them, and ends it for good.
#[derive(Debug)]
pub struct Spans(Option<SdkTracerProvider>);

impl Spans {
    /// Begins the export if a variable names a collector. Call it once, before a gateway is started.
    pub fn from_env() -> Result<Self, BadVariable> {
        let Some(url) = collector()? else { return Ok(Self(None)) };
        let exporter = Watched { inner: exporter(&url)?, is_failing: AtomicBool::new(false) };
        let provider = SdkTracerProvider::builder()
            .with_sampler(sampler::from_env()?)
            .with_resource(resource())
            .with_batch_exporter(exporter)
            .build();
        TRACER.get_or_init(|| provider.tracer("moorline"));
        // The rest of a URL may hold a secret.
        tracing::info!(collector = url.origin().ascii_serialization(), "sending spans");
        Ok(Self(Some(provider)))
    }
}

impl Drop for Spans {
    fn drop(&mut self) {
        self.0.iter().for_each(|provider| _ = provider.shutdown_with_timeout(LAST_EXPORT));
    }
}

/// Where spans go. The standard's default address is used only if the exporter is asked for by name.
fn collector() -> Result<Option<Url>, BadVariable> {
    if choice(&["OTEL_SDK_DISABLED"], &[("true", true), ("false", false)])? == Some(true) {
        return Ok(None);
    }
    let is_wanted = choice(&["OTEL_TRACES_EXPORTER"], &[("otlp", true), ("none", false)])?;
    if is_wanted == Some(false) {
        return Ok(None);
    }
    let with_path = |mut base: Url| {
        base.set_path(&format!("{}/v1/traces", base.path().trim_end_matches('/')));
        base
    };
    let usual = || url("http://localhost:4318").ok();
    match variable(&["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"], url)? {
        Some(whole) => Ok(Some(whole)),
        None => Ok(variable(&[ENDPOINT], url)?.or(is_wanted.and_then(|_| usual())).map(with_path)),
    }
}

fn url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "write a URL that starts with http:// or https://".into())
}

/// The library itself reads the variables that give the requests' headers.
fn exporter(url: &Url) -> Result<opentelemetry_otlp::SpanExporter, BadVariable> {
    choice(&PROTOCOL, &[("http/protobuf", ())])?;
    let timeout = variable(&TIMEOUT, |text| {
        let millis = text.parse().ok().filter(|&millis| millis > 0_u32);
        millis.ok_or_else(|| format!("{text:?} is not a number of milliseconds above 0"))
    })?;
    let timeout = Duration::from_millis(timeout.unwrap_or(10_000).into());
    let client = reqwest::blocking::ClientBuilder::from(outbound::builder(url, timeout));
    // Making it blocks, which it refuses to do on a thread that runs async code.
    let client = std::thread::spawn(move || client.timeout(timeout).build()).join();
    let bad = |cause| BadVariable { name: ENDPOINT, cause };
    let client = client.expect("it does not panic").map_err(|it| bad(outbound::cause(it)))?;
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().with_http_client(client);
    exporter
        .with_endpoint(url.as_str())
        .with_timeout(timeout)
        .build()
        .map_err(|it| bad(it.to_string()))
}

/// What the variables say of this service, with our name and version where they say nothing.
fn resource() -> Resource {
    let given = Resource::builder().build();
    let named = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
    let given = given.iter().filter(|(_, value)| !value.as_str().starts_with("unknown_service"));
    Resource::builder_empty()
        .with_service_name("moorline")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attributes(given.map(|(key, value)| KeyValue::new(key.clone(), value.clone())))
        // The standard has this variable beat `OTEL_RESOURCE_ATTRIBUTES`, and the SDK does not.
        .with_attributes(named.map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// Logs when exports begin to fail, and when they work again.
#[derive(Debug)]
struct Watched {
    inner: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.inner.export(batch).await;
        match (&result, self.is_failing.swap(result.is_err(), Relaxed)) {
            (Err(error), false) => tracing::warn!(%error, "cannot send spans; they are dropped"),
            (Ok(()), true) => tracing::info!("spans are sent again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
