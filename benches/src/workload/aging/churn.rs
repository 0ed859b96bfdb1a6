//! Users, sessions, channels and messages that are each used for a second and never again.

use std::fmt::{self, Display, Formatter};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use humantime::format_duration;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use super::Site;
use crate::workload::{delivery, session};
use crate::{cli, report};

/// How long one lot of users stays.
const STAY: Duration = Duration::from_secs(1);
/// How many times the text shows memory and disk. The JSON has them after every lot.
const ROWS: usize = 12;

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Users in each lot, each with a channel of their own
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = cli::count())]
    connections: usize,
    /// Messages that a lot gets in its second
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = cli::count())]
    rate: usize,
    /// Every span for which the server keeps something: messages, channels, sessions, tokens, quotas
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = cli::span)]
    #[serde(rename = "keep_seconds", serialize_with = "cli::seconds")]
    keep: Duration,
    /// How long to go on
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = cli::span)]
    #[serde(rename = "seconds", serialize_with = "cli::seconds")]
    duration: Duration,
}

#[derive(Debug, Serialize)]
pub(super) struct Outcome {
    users: u64,
    messages: u64,
    /// The last quarter's mean over the third's: 1 is flat. Absent with fewer than four lots.
    memory_growth: Option<f64>,
    disk_growth: Option<f64>,
    samples: Vec<Sample>,
}

/// After one lot.
#[derive(Debug, Serialize)]
struct Sample {
    seconds: f64,
    memory_bytes: u64,
    disk_bytes: u64,
    /// From publish to delivery.
    p99_ms: f64,
}

impl Options {
    pub(super) fn delivery(&self) -> delivery::Options {
        let (connections, rate, duration) = (self.connections, self.rate, STAY.min(self.duration));
        delivery::Options {
            connections,
            publishers: connections.div_ceil(10),
            rate,
            size: 128,
            duration,
        }
    }

    pub(super) fn config(&self) -> String {
        let keys = [
            "retention.messages",
            "retention.quiet_channels",
            "retention.sessions",
            "retention.tokens",
            "tokens.window",
            "tokens.default_life",
            "quotas.publish_period",
        ];
        keys.map(|key| format!("{key} = '{}'\n", format_duration(self.keep))).concat()
    }
}

pub(super) fn run(options: &Options, site: &Site) -> Result<Outcome> {
    let (lot, began, mut samples) = (options.delivery(), Instant::now(), Vec::new());
    let (mut users, mut messages) = (0, 0);
    while samples.is_empty() || began.elapsed() < options.duration {
        let mut fleet = site.fleet()?;
        let delivered = delivery::run(&lot, &mut fleet, None)?;
        if samples.len().is_multiple_of(2) {
            session::leave(&mut fleet)?;
        } else {
            session::cut(&mut fleet, 0..lot.sockets())?;
        }
        users += lot.sockets() as u64;
        messages += delivered.cost.operations;
        samples.push(Sample {
            seconds: began.elapsed().as_secs_f64(),
            memory_bytes: site.server().rss()?,
            disk_bytes: site.target.disk_bytes()?,
            p99_ms: delivered.latency_ms.p99,
        });
    }
    let memory_growth = growth(&samples, |sample| sample.memory_bytes);
    let disk_growth = growth(&samples, |sample| sample.disk_bytes);
    Ok(Outcome { users, messages, memory_growth, disk_growth, samples })
}

fn growth<T>(samples: &[T], bytes: impl Fn(&T) -> u64) -> Option<f64> {
    let quarter = Some(samples.len() / 4).filter(|&quarter| quarter > 0)?;
    let mut sums =
        samples.rchunks(quarter).map(|chunk| chunk.iter().map(&bytes).sum::<u64>() as f64);
    Some(sums.next()? / sums.next()?)
}

impl Display for Options {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (keep, duration) = (format_duration(self.keep), format_duration(self.duration));
        write!(
            f,
            "churn: for {duration}, everything kept for {keep}; each lot is {}",
            self.delivery()
        )
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for chunk in self.samples.chunks(self.samples.len().div_ceil(ROWS)) {
            let Sample { seconds, memory_bytes, disk_bytes, .. } = chunk[chunk.len() - 1];
            let (memory, disk) = (HumanBytes(memory_bytes), HumanBytes(disk_bytes));
            let p99 = chunk.iter().map(|sample| sample.p99_ms).fold(0.0, f64::max);
            let text = format!("memory {memory}, disk {disk}, worst p99 {p99:.2} ms");
            report::row(f, &format!("after {seconds:.0} s"), &text)?;
        }
        let (users, messages) = (HumanCount(self.users), HumanCount(self.messages));
        report::row(f, "in all", &format!("{users} users, {messages} messages"))?;
        let Some((memory, disk)) = self.memory_growth.zip(self.disk_growth) else { return Ok(()) };
        report::row(
            f,
            "last quarter",
            &format!("memory × {memory:.3}, disk × {disk:.3} of the one before"),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_looks_only_at_the_second_half() {
        assert_eq!(growth(&[1, 2, 3, 4, 5, 9, 11, 10, 10], |&bytes| bytes), Some(1.0));
        assert_eq!(growth(&[1, 2, 4, 5], |&bytes| bytes), Some(1.25));
        assert_eq!(growth(&[1, 2, 3], |&bytes| bytes), None);
    }
}
