//! Publishers, and a webhook whose backend is down meanwhile or keeps up with them.

mod backend;

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::HumanBytes;
use serde::Serialize;

use self::backend::Backend;
use super::site::{Setup, Site};
use super::{publish, session};
use crate::measure::{Cost, Meter, Nanos, nanos};
use crate::net::{Clients, Next, Step, unexpected};
use crate::protocol::{Client, Event, Protocol};
use crate::report;
use crate::target::{self, Placement};

/// How often the backend's progress is looked at.
const GLANCE: Duration = Duration::from_millis(2);
/// How long the backend listens on after the last message: twice the longest pause between tries.
const AFTERMATH: Duration = Duration::from_secs(1);

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    #[command(flatten)]
    #[serde(flatten)]
    publish: publish::Options,
    /// Keep the backend up, and measure publishing and delivering together
    #[arg(long)]
    live: bool,
}

#[derive(Debug, Serialize)]
#[serde(tag = "workload", rename = "webhook")]
pub(crate) struct Outcome<'a> {
    /// Of the deliveries: from the first that the backend takes, or with `--live` from the first publish.
    #[serde(flatten)]
    cost: Cost,
    publishing: Cost,
    requests: u64,
    /// The server's resident bytes before the publishing, after it, and after the last delivery.
    memory: [u64; 3],
    settings: &'a Options,
    placement: Option<Placement>,
}

pub(crate) fn run<'a>(options: &'a Options, setup: &Setup<'_>) -> Result<Outcome<'a>> {
    target::allow_sockets(options.publish.connections)?;
    let (listener, config) = backend::listen()?;
    setup.with_server(&config, |site| {
        // Its threads come after the pinning, and so share the generator's core.
        let backend = Backend::start(listener, options.publish.channels, options.publish.size);
        measure(options, site, &backend)
    })
}

fn measure<'a>(options: &'a Options, site: &Site, backend: &Backend) -> Result<Outcome<'a>> {
    let (fleet, server) = (&mut site.fleet()?, site.server());
    let before = server.rss()?;
    if options.live {
        backend.open(server);
    }
    let live = Meter::start(Some(server))?;
    let (publishing, mut ledgers) = publish::write(&options.publish, fleet, Some(server))?;
    let (total, published) = (publishing.cost.operations, server.rss()?);
    backend.open(server);
    fleet.run("delivering", options.publish.duration, &mut Delivering { backend, total })?;
    let cost = backend.take_meter().filter(|_| !options.live).unwrap_or(live).stop(total)?;
    let memory = [before, published, server.rss()?];
    session::leave(fleet)?;

    // A batch that is sent again must be seen, even after the last message.
    std::thread::sleep(AFTERMATH);
    let taken = backend.take()?;
    for (channel, (ledger, messages)) in ledgers.iter_mut().zip(taken.channels).enumerate() {
        let read = messages.into_iter().try_for_each(|(offset, entry)| ledger.read(offset, entry));
        read.and_then(|()| ledger.all_read()).with_context(|| format!("channel {channel}"))?;
    }
    let (publishing, requests) = (publishing.cost, taken.requests);
    let placement = site.target.placement.clone();
    Ok(Outcome { cost, publishing, requests, memory, settings: options, placement })
}

/// Waits for the backend to have every message.
struct Delivering<'a> {
    backend: &'a Backend,
    total: u64,
}

impl Step for Delivering<'_> {
    fn act(&mut self, now: Nanos, _: &mut Clients<impl Protocol>) -> Result<Next> {
        let is_done = self.backend.count()? >= self.total;
        Ok(if is_done { Next::Done } else { Next::WakeAt(now + nanos(GLANCE)) })
    }

    fn hear(&mut self, _: Nanos, _: Client, event: Event<'_>, text: &str) -> Result<()> {
        unexpected(event, text)
    }

    fn progress(&self, _: Nanos) -> (u64, u64) {
        (self.backend.count().unwrap_or_default(), self.total)
    }
}

impl Display for Outcome<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Options { publish: publish::Options { channels, size, .. }, live } = self.settings;
        let backend = if *live { "up all the time" } else { "down while they are published" };
        writeln!(f, "webhook: channels {channels}, messages of {size} bytes, backend {backend}")?;
        report::cost(f, "publishing", &self.publishing, ["publish", "publishes"])?;
        let label = if *live { "end to end" } else { "delivering" };
        report::cost(f, label, &self.cost, ["message", "messages"])?;
        report::row(f, "requests", &self.requests.to_string())?;
        let [before, published, delivered] = self.memory.map(HumanBytes);
        let data = HumanBytes(self.cost.operations * *size as u64);
        let memory =
            format!("{before} at first, {published} with {data} published, {delivered} at last");
        report::row(f, "server memory", &memory)?;
        report::ending(f, self.placement.as_ref())
    }
}
