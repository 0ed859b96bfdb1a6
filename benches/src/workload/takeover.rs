//! One process takes over from another, again and again, while messages flow.

use std::fmt::{self, Display, Formatter};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use indicatif::HumanCount;
use serde::Serialize;

use super::broadcast::{Broadcast, Schedule};
use super::session;
use super::site::{Setup, Site};
use crate::measure::{Nanos, nanos, now};
use crate::net::{Clients, Next, Step};
use crate::protocol::{Channel, Client, Event, Protocol};
use crate::target::{self, Placement};
use crate::{cli, report};

/// The channels over which the crowd is spread. Their messages come due in turn.
const CHANNELS: usize = 30;
const SIZE: usize = 128;
/// How often messages that have come due are sent.
const GRAIN: Duration = Duration::from_millis(1);

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Connections that subscribe, each to one of 30 shared channels and to one of its own
    #[arg(long, value_name = "N", default_value_t = 15_000, value_parser = cli::count())]
    connections: usize,
    /// Takeovers in a row. With 0, it shows the latency that the load has by itself
    #[arg(long, value_name = "N", default_value_t = 10)]
    takeovers: u16,
    /// The time from the start of one takeover to that of the next
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = cli::span)]
    #[serde(rename = "seconds_apart", serialize_with = "cli::seconds")]
    apart: Duration,
    /// Messages a second in each shared channel
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = cli::count())]
    rate: usize,
    /// Messages a second in one more channel, which has one subscriber
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = cli::count())]
    stream: usize,
}

#[derive(Debug, Serialize)]
#[serde(tag = "workload", rename = "takeover")]
pub(crate) struct Outcome<'a> {
    deliveries: u64,
    /// The most that any message reached any subscriber after it was due.
    longest_stall_ms: f64,
    /// For each takeover, from the start of the new process to the exit of the old.
    takeover_ms: Vec<u128>,
    settings: &'a Options,
    placement: Option<Placement>,
}

pub(crate) fn run<'a>(options: &'a Options, setup: &Setup<'_>) -> Result<Outcome<'a>> {
    target::allow_sockets(options.connections + CHANNELS + 2)?;
    setup.with_server("", |site| measure(options, site))
}

fn measure<'a>(options: &'a Options, site: &mut Site) -> Result<Outcome<'a>> {
    let fleet = &mut site.fleet()?;
    let &Options { connections, takeovers, apart, rate, stream } = options;
    let crowd = (0..CHANNELS).map(|n| ((connections + n) / CHANNELS, rate));
    let mut casts = Vec::new();
    for (channel, (count, rate)) in crowd.chain([(1, stream)]).enumerate() {
        let publisher = session::join(fleet, 1, |_| Vec::new())?.start;
        let channels = |client| vec![Channel::Shared(channel), Channel::Private(client)];
        casts.push((publisher, session::join(fleet, count, channels)?, rate as u64));
    }
    let (span, start) = (apart * (u32::from(takeovers) + 1), now());
    let group = |(channel, (publisher, subscribers, per_second))| {
        let count = (per_second as f64 * span.as_secs_f64()).ceil() as u64;
        let step =
            Broadcast::new(publisher, subscribers, SIZE, Schedule::Paced { per_second, count });
        let turn = Duration::from_secs(1) / (rate * CHANNELS) as u32 * channel as u32;
        (publisher, step.on(channel).starting_at(start + nanos(turn + LEAD)))
    };
    let mut load = Load { groups: casts.into_iter().enumerate().map(group).collect(), next: 0 };

    let takeover_ms = std::thread::scope(|scope| {
        // A run that fails drops the sender, and so does not wait for the takeovers that are left.
        let (_running, ended) = mpsc::channel::<()>();
        let (target, timeout) = (&mut site.target, site.timeout);
        let takeovers = scope.spawn(move || {
            let take_over = |number| {
                let due = start + nanos(apart * u32::from(number));
                let waited = ended.recv_timeout(Duration::from_nanos(due.saturating_sub(now())));
                ensure!(waited == Err(RecvTimeoutError::Timeout), "the run has ended");
                target.take_over(timeout).map(|took| took.as_millis())
            };
            (1..=takeovers).map(take_over).collect::<Result<Vec<_>>>()
        });
        fleet.run("taking over", span, &mut load)?;
        session::hold_while(fleet, || !takeovers.is_finished())?;
        takeovers.join().expect("a takeover does not panic")
    })?;
    session::leave(fleet)?;
    let steps = load.groups.into_iter().map(|(_, step)| (step.deliveries(), step.latency().max));
    let (deliveries, longest_stall_ms) =
        steps.fold((0, 0.0), |(sum, most), (count, max)| (sum + count, max.max(most)));
    let placement = site.target.placement.clone();
    Ok(Outcome { deliveries, longest_stall_ms, takeover_ms, settings: options, placement })
}

/// The time allowed for setting the load up, which must not count as a stall.
const LEAD: Duration = Duration::from_millis(200);

/// Several broadcasts at once. Each has its publisher, and the clients up to the next one's.
struct Load {
    groups: Vec<(Client, Broadcast)>,
    next: Nanos,
}

impl Load {
    fn of(&mut self, client: Client) -> &mut Broadcast {
        let beyond = self.groups.partition_point(|&(first, _)| first <= client);
        &mut self.groups[beyond - 1].1
    }
}

impl Step for Load {
    fn act(&mut self, now: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        if self.next <= now {
            let mut is_done = true;
            for (_, step) in &mut self.groups {
                is_done &= step.act(now, clients)? == Next::Done;
            }
            if is_done {
                return Ok(Next::Done);
            }
            self.next = now + nanos(GRAIN);
        }
        Ok(Next::WakeAt(self.next))
    }

    fn hear(&mut self, now: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        self.of(client).hear(now, client, event, text)
    }

    fn recognise(&mut self, now: Nanos, client: Client, input: &mut &mut [u8]) {
        self.of(client).recognise(now, client, input);
    }

    fn progress(&self, now: Nanos) -> (u64, u64) {
        let each = self.groups.iter().map(|(_, step)| step.progress(now));
        each.fold((0, 0), |sum, (done, total)| (sum.0 + done, sum.1 + total))
    }

    fn missing(&self) -> Result<()> {
        self.groups.iter().try_for_each(|(_, step)| step.missing())
    }
}

impl Display for Outcome<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Options { connections, takeovers, .. } = self.settings;
        writeln!(f, "takeover: {takeovers} in a row, with {connections} subscribers")?;
        report::row(f, "deliveries", &HumanCount(self.deliveries).to_string())?;
        report::row(f, "longest stall", &format!("{:.0} ms", self.longest_stall_ms))?;
        report::row(f, "start to exit", &format!("{:?} ms", self.takeover_ms))?;
        report::row(f, "closed", "no connection")?;
        report::ending(f, self.placement.as_ref())
    }
}
