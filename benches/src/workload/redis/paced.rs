//! Publishes to one channel at a fixed rate, from connections in turn.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::check::{Entry, Ledger, Sequence};
use crate::measure::{Latencies, Nanos, Percentiles, now};
use crate::net::{Clients, Fleet, Next, Step, unexpected};
use crate::payload::Payload;
use crate::protocol::{Client, Event, Protocol, Request};

struct Paced {
    rate: usize,
    payload: Payload,
    start: Nanos,
    total: u64,
    sent: u64,
    answered: u64,
    answers: Vec<Sequence>,
    ledger: Ledger,
    latencies: Latencies,
}

/// Gives the time from when each publish was due to its answer, and what was acknowledged. The
/// fleet's `connections` are its only clients, and a stamp's remainder by their number is its client.
pub(super) fn run(
    fleet: &mut Fleet<impl Protocol>,
    connections: usize,
    rate: usize,
    size: usize,
    duration: Duration,
) -> Result<(Percentiles, Ledger)> {
    let mut step = Paced {
        rate,
        payload: Payload::new(size),
        total: (rate as f64 * duration.as_secs_f64()).ceil() as u64,
        sent: 0,
        answered: 0,
        answers: vec![Sequence::default(); connections],
        ledger: Ledger::default(),
        latencies: Latencies::new(),
        start: now(),
    };
    fleet.run("pacing", duration, &mut step)?;
    Ok((step.latencies.percentiles(), step.ledger))
}

impl Paced {
    fn due(&self, number: u64) -> Nanos {
        self.start + (number as f64 * 1e9 / self.rate as f64) as Nanos
    }

    fn sent_by(&self, client: Client) -> u64 {
        self.sent.saturating_sub(client as u64).div_ceil(self.answers.len() as u64)
    }
}

impl Step for Paced {
    fn act(&mut self, now: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        while self.sent < self.total {
            if self.due(self.sent) > now {
                return Ok(Next::WakeAt(self.due(self.sent)));
            }
            let client = self.sent as usize % self.answers.len();
            let (seq, data) = (self.sent_by(client) + 1, self.payload.stamped(self.sent));
            clients.send(client, Request::Publish { seq, channel: 0, data, keyed: false });
            self.ledger.send();
            self.sent += 1;
        }
        Ok(Next::done_if(self.answered == self.total))
    }

    fn hear(&mut self, now: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        let Event::Published { seq, offset, id } = event else { return unexpected(event, text) };
        let sent = self.sent_by(client);
        self.answers[client].next(seq, sent).context("answers")?;
        let stamp = (seq - 1) * self.answers.len() as u64 + client as u64;
        self.latencies.record(now - self.due(stamp));
        self.ledger.acknowledge(offset, Entry { stamp, id }).context("answers")?;
        self.answered += 1;
        Ok(())
    }

    fn progress(&self, _: Nanos) -> (u64, u64) {
        (self.answered, self.total)
    }
}
