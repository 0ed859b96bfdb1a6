//! One publisher, many subscribers.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap::builder::ArgPredicate;
use serde::Serialize;

use super::broadcast::{Broadcast, CHANNEL, Schedule};
use super::{Throughput, session};
use crate::cli;
use crate::measure::{Meter, Process};
use crate::net::Fleet;
use crate::protocol::Protocol;

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Connections that subscribe to the channel
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = cli::count())]
    pub(crate) subscribers: usize,
    /// Messages published a second
    #[arg(long, value_name = "N", default_value = "20", value_parser = cli::count())]
    #[arg(default_value_if("burst", ArgPredicate::IsPresent, None))]
    pub(crate) rate: Option<usize>,
    /// Instead of a rate, publish N messages at once, and again when everyone has them
    #[arg(long, value_name = "N", conflicts_with = "rate", value_parser = cli::count())]
    pub(crate) burst: Option<usize>,
    /// Bytes of each message's data, a JSON string
    #[arg(long, value_name = "BYTES", default_value_t = 128, value_parser = cli::size())]
    pub(crate) size: usize,
    /// How long to publish
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = cli::span)]
    #[serde(rename = "seconds", serialize_with = "cli::seconds")]
    pub(crate) duration: Duration,
}

pub(crate) fn run(
    options: &Options,
    fleet: &mut Fleet<impl Protocol>,
    server: Option<Process>,
) -> Result<Throughput> {
    let &Options { subscribers, rate, burst, size, duration } = options;
    let publisher = session::join(fleet, 1, |_| Vec::new())?.start;
    let subscribers = session::join(fleet, subscribers, |_| vec![CHANNEL])?;
    let schedule = match (burst, rate) {
        (Some(size), _) => Schedule::Bursts { size: size as u64, span: duration },
        (None, rate) => {
            let rate = rate.expect("the rate has a default unless there are bursts");
            let count = (rate as f64 * duration.as_secs_f64()).ceil() as u64;
            Schedule::Paced { per_second: rate as u64, count }
        }
    };
    let meter = Meter::start(server)?;
    let mut step = Broadcast::new(publisher, subscribers, size, schedule);
    fleet.run("delivering", duration, &mut step)?;
    Ok(Throughput { cost: meter.finish(step.deliveries())?, latency_ms: step.latency() })
}
