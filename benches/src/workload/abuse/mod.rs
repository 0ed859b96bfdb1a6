//! A well-behaved client's latency, first alone and then among clients that are anything but.

mod crowd;
mod pump;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use serde::Serialize;

use self::crowd::{Crowd, Vice};
use self::pump::Pump;
use super::broadcast::{Broadcast, Schedule};
use super::session;
use crate::cli;
use crate::measure::{Percentiles, Process};
use crate::net::Fleet;
use crate::protocol::{Channel, Client, Protocol};

/// What the well-behaved client publishes in a second.
const RATE: u64 = 200;
/// The channel of the stalled readers, and that of the flood. The well-behaved have the first two.
const FED: usize = 2;
const FLOODED: usize = 3;
/// Users are numbers, and these are clear of the fleet's.
const FEEDER: Client = 1_000_000;
const FLOODER: Client = FEEDER + 1;
const CROWD: Client = FEEDER + 2;

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Subscribers that read nothing
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub(crate) stalled: usize,
    /// Megabytes published to their channel, evenly over the run
    #[arg(long, value_name = "MB", default_value_t = 1000)]
    pub(crate) feed: usize,
    /// The size of each of those messages
    #[arg(long, value_name = "BYTES", default_value_t = 16_000, value_parser = cli::size())]
    pub(crate) feed_size: usize,
    /// Connections that never finish their HTTP request
    #[arg(long, value_name = "N", default_value_t = 5000)]
    pub(crate) handshakes: usize,
    /// Sessions that send half of a 1 MiB frame, and stop
    #[arg(long, value_name = "N", default_value_t = 5000)]
    pub(crate) half_frames: usize,
    /// Connections of one user, each publishing as fast as it is read
    #[arg(long, value_name = "N", default_value_t = 8)]
    pub(crate) flooders: usize,
    /// The size of the well-behaved client's messages
    #[arg(long, value_name = "BYTES", default_value_t = 128, value_parser = cli::size())]
    pub(crate) size: usize,
    /// How long the abuse is measured. The quiet before it takes a third as long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = cli::span)]
    #[serde(rename = "seconds", serialize_with = "cli::seconds")]
    pub(crate) duration: Duration,
}

#[derive(Debug, Serialize)]
pub(crate) struct Outcome {
    /// From when a message was due until its subscriber had it.
    pub(crate) quiet_latency_ms: Percentiles,
    pub(crate) latency_ms: Percentiles,
    pub(crate) peak_bytes: Option<u64>,
    /// Messages that were acknowledged to the feeder, and to the flooder.
    pub(crate) fed: u64,
    pub(crate) flooded: u64,
    /// Connections of the crowd that the server closed. Each was dialled again.
    pub(crate) closed: u64,
}

impl Options {
    pub(super) fn connections(&self) -> usize {
        self.stalled + self.handshakes + self.half_frames + 2 * self.flooders + 6
    }
}

pub(super) fn run<P: Protocol + Clone + Send>(
    options: &Options,
    fleet: &mut Fleet<P>,
    server: Option<Process>,
) -> Result<Outcome> {
    let &Options { duration, feed_size, .. } = options;
    let quiet_latency_ms = behave(fleet, 0, options.size, duration / 3)?;

    let (endpoint, protocol) = fleet.twin();
    let vices = [
        (Vice::NeverReads(Channel::Shared(FED)), options.stalled),
        (Vice::HalfFrame, options.half_frames),
        (Vice::SlowRequest, options.handshakes),
    ];
    let mut crowd = Crowd::new(endpoint.clone(), protocol.clone(), CROWD, &vices);
    thread::scope(|scope| {
        let gathering = behind(scope, || crowd.gather());
        session::hold_while(fleet, || !gathering.is_finished())?;
        finish(gathering)
    })?;

    let stop = AtomicBool::new(false);
    let pump = |user, channel, size| Pump::open(&endpoint, protocol.clone(), user, channel, size);
    let count = (options.feed * 1_000_000).div_ceil(feed_size) as u64;
    let feeder = pump(FEEDER, FED, feed_size)?;
    let flooders = (0..options.flooders).map(|_| pump(FLOODER, FLOODED, 128));
    let flooders = flooders.collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let stop = &stop;
        let crowd = behind(scope, move || crowd.persist(stop));
        let feeder = behind(scope, move || feeder.pace(count, duration, stop));
        let floods = flooders.into_iter().map(|it| behind(scope, move || it.flood(stop)));
        let floods: Vec<_> = floods.collect();
        let latency_ms = behave(fleet, 1, options.size, duration);
        // The whole feed goes in among the others, even if the server is too slow for its pace.
        let held = session::hold_while(fleet, || !feeder.is_finished() && latency_ms.is_ok());
        stop.store(true, Ordering::Relaxed);
        Ok(Outcome {
            quiet_latency_ms,
            latency_ms: held.and(latency_ms)?,
            fed: finish(feeder)?,
            flooded: floods.into_iter().map(finish).sum::<Result<_>>()?,
            closed: finish(crowd)?,
            peak_bytes: server.map(Process::peak_rss).transpose()?,
        })
    })
}

/// Opens a publisher and a subscriber of a new channel, and measures the way between them.
fn behave(
    fleet: &mut Fleet<impl Protocol>,
    channel: usize,
    size: usize,
    span: Duration,
) -> Result<Percentiles> {
    let publisher = session::join(fleet, 1, |_| Vec::new())?.start;
    let subscriber = session::join(fleet, 1, |_| vec![Channel::Shared(channel)])?;
    let count = (RATE as f64 * span.as_secs_f64()).ceil() as u64;
    let schedule = Schedule::Paced { per_second: RATE, count };
    let mut step = Broadcast::new(publisher, subscriber, size, schedule).on(channel);
    fleet.run("behaving", span, &mut step)?;
    Ok(step.latency())
}

/// Runs `work` at the lowest priority. It shares a core with the client whose latency is measured.
fn behind<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> Result<T> + Send + 'scope,
) -> ScopedJoinHandle<'scope, Result<T>> {
    scope.spawn(|| {
        // On Linux this is the thread's own, and threads that it starts inherit it.
        rustix::process::nice(19)?;
        work()
    })
}

fn finish<T>(thread: ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread of the generator panicked"))?
}
