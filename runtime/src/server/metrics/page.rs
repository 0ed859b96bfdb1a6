//! One scrape's figures, and their text. Each is read when asked for, so nothing is kept here.

use std::fmt;

use moorline_core::latency::{BOUNDS_MS, Histogram};
use prometheus_client::encoding::{
    EncodeCounterValue, EncodeGaugeValue, EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// A counter's name gets `_total` added.
#[derive(Default)]
pub(super) struct Page(Registry);

/// What the registry asks of a value.
pub(super) trait Value: fmt::Debug + Send + Sync + 'static {}
impl<T: fmt::Debug + Send + Sync + 'static> Value for T {}

impl Page {
    pub(super) fn counter(
        &mut self,
        name: &str,
        help: &str,
        value: impl EncodeCounterValue + Value,
    ) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    pub(super) fn gauge(&mut self, name: &str, help: &str, value: impl EncodeGaugeValue + Value) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    /// A counter for each value of `label`. No value may come from a client.
    pub(super) fn counters(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (impl ToString, u64)>,
    ) {
        self.counters_by(name, help, values.into_iter().map(|(key, it)| (vec![(label, key)], it)));
    }

    /// A counter for each set of labels.
    pub(super) fn counters_by(
        &mut self,
        name: &str,
        help: &str,
        values: impl Iterator<Item = (Vec<(&'static str, impl ToString)>, u64)>,
    ) {
        let each = values.map(|(labels, value)| {
            let labels = labels.iter().map(|(label, key)| (*label, key.to_string()));
            (labels.collect(), ConstCounter::new(value))
        });
        self.0.register(name, help, Labelled(MetricType::Counter, each.collect()));
    }

    /// A gauge for each value of `label`. No value may come from a client.
    pub(super) fn gauges(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (impl ToString, u64)>,
    ) {
        let each = values
            .into_iter()
            .map(|(key, it)| (vec![(label, key.to_string())], ConstGauge::new(it)));
        self.0.register(name, help, Labelled(MetricType::Gauge, each.collect()));
    }

    pub(super) fn histogram(&mut self, name: &str, help: &str, histogram: Histogram) {
        self.0.register(name, help, Seconds(histogram));
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).expect("a String takes any write");
        text
    }
}

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Labelled<M>(MetricType, Vec<(Labels, M)>);

impl<M: EncodeMetric> EncodeMetric for Labelled<M> {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        self.1.iter().try_for_each(|(labels, it)| it.encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        self.0
    }
}

#[derive(Debug)]
struct Seconds(Histogram);

impl EncodeMetric for Seconds {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let Histogram { counts, sum } = self.0;
        let bounds = BOUNDS_MS.into_iter().map(|ms| ms * 1e3 / 1e6).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(counts).collect();
        encoder.encode_histogram::<NoLabelSet>(
            sum.as_secs_f64(),
            counts.iter().sum(),
            &buckets,
            None,
        )
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
