//! What users run on their side: the Rust client, and the commands `sub` and `pub`.

use std::collections::VecDeque;
use std::fmt::{self, Display, Formatter};
use std::future::ready;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use moorline::client::{Item, Position, Publish, Subscribe};
use moorline::{Claims, Client, fresh_claims};
use serde::Serialize;

use super::Setup;
use super::site::Site;
use crate::check::{Entry, Ledger};
use crate::measure::{Cost, Meter, Process};
use crate::payload::Payload;
use crate::target::Placement;
use crate::{cli, report};

const CHANNEL: &str = "clients";
/// How often `pub` is run.
const PUBS: u32 = 20;

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Messages to publish and read
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = cli::many())]
    count: usize,
    /// Publishes that the client keeps unanswered
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = cli::count())]
    in_flight: usize,
    /// Bytes of each message's data, a JSON string
    #[arg(long, value_name = "BYTES", default_value_t = 128, value_parser = cli::size())]
    size: usize,
}

#[derive(Debug, Serialize)]
#[serde(tag = "workload", rename = "clients")]
pub(crate) struct Outcome<'a> {
    /// In these two, the generator is the Rust client.
    publishing: Cost,
    reading: Cost,
    /// The CPU of `moorline sub` for each message.
    sub_us: f64,
    /// From the start of `moorline pub` to its end.
    pub_ms: f64,
    settings: &'a Options,
    placement: Option<Placement>,
}

pub(crate) fn run<'a>(options: &'a Options, setup: &Setup<'_>) -> Result<Outcome<'a>> {
    setup.server.refuse_tls()?;
    setup.with_server("", |site| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let work = async { tokio::time::timeout(site.timeout, use_library(options, site)).await };
        let (publishing, reading) = runtime.block_on(work).context("the Rust client")??;
        let sub_us = use_sub(options.count, site.target.command(setup.server, "sub")?)
            .context("`moorline sub`")?;
        let began = Instant::now();
        for _ in 0..PUBS {
            let output = site.target.command(setup.server, "pub")?.args([CHANNEL, "1"]).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        let (pub_ms, placement) =
            ((began.elapsed() / PUBS).as_secs_f64() * 1e3, site.target.placement.clone());
        Ok(Outcome { publishing, reading, sub_us, pub_ms, settings: options, placement })
    })
}

/// Publishes the messages, and then reads them.
async fn use_library(options: &Options, site: &Site) -> Result<(Cost, Cost)> {
    let (key, count) = (site.target.key.clone(), options.count as u64);
    let tokens = move || {
        let (subscribe, publish) = (vec![CHANNEL.into()], vec![CHANNEL.into()]);
        ready(Ok(key.sign(&Claims { subscribe, publish, ..fresh_claims("ann") })))
    };
    let client = Client::connect(&site.target.url(), tokens).await?;
    let (mut payload, mut ledger) = (Payload::new(options.size), Ledger::default());

    let (meter, mut answers) = (Meter::start(Some(site.server()))?, VecDeque::new());
    for stamp in 0..count {
        while ledger.sent() < count && answers.len() < options.in_flight {
            let data = str::from_utf8(payload.stamped(ledger.sent()))?;
            answers.push_back(client.publish_raw(Publish::new(CHANNEL, data)));
            ledger.send();
        }
        let stored = answers.pop_front().expect("one was sent for each").await?.position;
        let Some(Position { offset, id: Some(id) }) = stored else { bail!("a publish was resent") };
        ledger.acknowledge(offset, Entry { stamp, id: id.get() })?;
    }
    let publishing = meter.finish(count)?;
    ledger.audit(|_| 0)?;

    let meter = Meter::start(Some(site.server()))?;
    let mut messages = client.subscribe(CHANNEL, Subscribe::after(Position::START)).await?;
    for _ in 0..count {
        let Some(Item::Message(message)) = messages.next().await.transpose()? else {
            bail!("something other than a message came");
        };
        let stamp = payload.stamp_of(message.data.get())?;
        ledger.read(message.offset, Entry { stamp, id: message.id.get() })?;
    }
    let reading = meter.stop(count)?;
    ledger.all_read()?;
    client.close().await?;
    Ok((publishing, reading))
}

/// Has `sub` print the messages into a pipe, and gives its CPU for each in µs.
fn use_sub(count: usize, mut command: Command) -> Result<f64> {
    command.args([CHANNEL, "--after", "0", "--count", &count.to_string()]);
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let lines = BufReader::with_capacity(1 << 20, child.stdout.take().expect("it is piped"));
    let mut printed = 0;
    for line in lines.lines() {
        printed += 1;
        ensure!(line?.contains(&format!(r#""offset":{printed},"#)), "line {printed} is another's");
    }
    // Its figures can be read until it has been waited for.
    let cpu = Process(child.id()).cpu()?;
    ensure!(child.wait()?.success() && printed == count, "it printed {printed} of {count}");
    Ok(cpu * 1e6 / count as f64)
}

impl Display for Outcome<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Options { count, in_flight, size } = self.settings;
        writeln!(f, "clients: messages {count}, in flight {in_flight}, {size} bytes")?;
        report::cost(f, "publishing", &self.publishing, ["publish", "publishes"])?;
        report::cost(f, "reading", &self.reading, ["message", "messages"])?;
        report::row(f, "moorline sub", &format!("{:.3} µs of CPU per message", self.sub_us))?;
        report::row(f, "moorline pub", &format!("{:.1} ms from start to end", self.pub_ms))?;
        report::ending(f, self.placement.as_ref())
    }
}
