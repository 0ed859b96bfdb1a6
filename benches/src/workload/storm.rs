//! Every connection is cut at once, and all of them resume.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use moorline_core::backoff::Backoff;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::resume::{MISSED_SIZE, Return};
use super::session;
use crate::cli;
use crate::measure::{Cost, Latencies, Meter, Nanos, Percentiles, Process, nanos, now};
use crate::net::{Clients, Fleet, Next, Step, unexpected};
use crate::payload::Payload;
use crate::protocol::{Client, Event, Protocol, Request};

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Connections to cut. Generator and server each need an open file for every one
    #[arg(long, value_name = "N", default_value_t = 19_000, value_parser = cli::count())]
    pub(crate) connections: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct Outcome {
    /// An operation is a cut and a resume. The time runs from the first cut to the last resume.
    #[serde(flatten)]
    pub(crate) cost: Cost,
    /// From the first cut until a client has its subscriptions and the message that it missed.
    pub(crate) latency_ms: Percentiles,
    /// Dials that the server sent away.
    pub(crate) refusals: u64,
    pub(crate) peak_bytes: Option<u64>,
}

pub(super) fn run(
    options: &Options,
    fleet: &mut Fleet<impl Protocol>,
    server: Option<Process>,
) -> Result<Outcome> {
    let count = options.connections;
    let publisher = session::join(fleet, 1, |_| Vec::new())?.start;
    let victims = session::join(fleet, count, session::two_channels)?;
    let meter = Meter::start(server)?;
    let mut step = Storm {
        publisher,
        start: now(),
        is_cut: false,
        is_published: false,
        backoff: moorline_core::client::Config::default().backoff,
        rng: ChaCha8Rng::seed_from_u64(0),
        dials: BinaryHeap::new(),
        welcomed: Vec::new(),
        victims,
        states: vec![State::default(); count],
        back: 0,
        latencies: Latencies::new(),
    };
    fleet.run("resuming", Duration::ZERO, &mut step)?;
    Ok(Outcome {
        cost: meter.stop(count as u64)?,
        refusals: step.states.iter().map(|state| u64::from(state.refusals)).sum(),
        latency_ms: step.latencies.percentiles(),
        peak_bytes: server.map(Process::peak_rss).transpose()?,
    })
}

struct Storm {
    publisher: Client,
    victims: Range<Client>,
    start: Nanos,
    is_cut: bool,
    is_published: bool,
    /// The client libraries' own.
    backoff: Backoff,
    rng: ChaCha8Rng,
    dials: BinaryHeap<Reverse<(Nanos, Client)>>,
    /// Those who have yet to ask for their subscriptions.
    welcomed: Vec<Client>,
    states: Vec<State>,
    back: usize,
    latencies: Latencies,
}

#[derive(Clone, Copy, Default)]
struct State {
    refusals: u32,
    way_back: Return,
}

impl Storm {
    fn dial_later(&mut self, client: Client, after: Nanos, refusals: u32) {
        let delay = self.backoff.delay(refusals, &mut self.rng);
        self.dials.push(Reverse((after + nanos(delay), client)));
    }
}

impl Step for Storm {
    fn act(&mut self, now: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        if !std::mem::replace(&mut self.is_cut, true) {
            for client in self.victims.clone() {
                clients.cut(client)?;
                self.dial_later(client, now, 0);
            }
            let mut payload = Payload::new(MISSED_SIZE);
            let data = payload.stamped(1);
            clients
                .send(self.publisher, Request::Publish { seq: 1, channel: 0, data, keyed: false });
        }
        self.welcomed.drain(..).for_each(|client| Return::subscribe(client, clients));
        // One at a time: this thread plays clients that would act side by side, and must read too.
        if let Some(&Reverse((_, client))) = self.dials.peek().filter(|next| next.0.0 <= now) {
            self.dials.pop();
            clients.resume(client)?;
        }
        let is_done = self.is_published && self.back == self.victims.len();
        Ok(self.dials.peek().map_or(Next::done_if(is_done), |next| Next::WakeAt(next.0.0)))
    }

    fn hear(&mut self, now: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        let Some(index) = client.checked_sub(self.victims.start) else {
            self.is_published = matches!(event, Event::Published { seq: 1, offset: 1, .. });
            return if self.is_published { Ok(()) } else { unexpected(event, text) };
        };
        let state = &mut self.states[index];
        match event {
            Event::Welcome { resumed: true, .. } => self.welcomed.push(client),
            Event::Refused(wait) => {
                state.refusals += 1;
                let refusals = state.refusals;
                self.dial_later(client, now + nanos(wait), refusals);
                return Ok(());
            }
            _ if state.way_back.hear(event, text)? => {
                self.back += 1;
                self.latencies.record(now - self.start);
            }
            _ => {}
        }
        Ok(())
    }

    fn progress(&self, _: Nanos) -> (u64, u64) {
        (self.back as u64, self.victims.len() as u64)
    }
}
