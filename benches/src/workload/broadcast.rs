//! The step in which one client publishes to a new channel and others must each get all of it.
//!
//! With one publisher, a message's `seq`, stamp and offset are all the same number.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::check::Sequence;
use crate::measure::{Latencies, Nanos, Percentiles, nanos, now};
use crate::net::{Clients, KnownFrame, Next, Step, unexpected};
use crate::payload::Payload;
use crate::protocol::{Channel, Client, Event, Log, Protocol, Request};

const CHANNEL_NUMBER: usize = 0;
/// What the subscribers must be subscribed to.
pub(super) const CHANNEL: Channel = Channel::Shared(CHANNEL_NUMBER);
/// Bounds the data that awaits an answer, and the data of the frames that are remembered.
const WINDOW_BYTES: usize = 16 << 20;
const WINDOW_MESSAGES: usize = 16 << 10;

/// When messages are due.
#[derive(Clone, Copy, Debug)]
pub(super) enum Schedule {
    /// `count` messages at fixed times, whatever the server does.
    Paced { per_second: u64, count: u64 },
    /// Bursts of `size`, each when everyone has the last: one, then more until `span` has passed.
    Bursts { size: u64, span: Duration },
}

pub(super) struct Broadcast {
    schedule: Schedule,
    channel: usize,
    log: Log,
    publisher: Client,
    subscribers: Range<Client>,
    payload: Payload,
    start: Nanos,
    /// When the latest burst began.
    burst_start: Nanos,
    /// How many messages have come due.
    due: u64,
    sent: u64,
    answers: Sequence,
    /// By subscriber.
    received: Vec<Sequence>,
    deliveries: u64,
    /// Recent messages as they were first decoded and checked, in a ring by number. Everyone is
    /// sent the same frame, so each further delivery costs one comparison.
    checked: Vec<Option<Checked>>,
    latencies: Latencies,
}

#[derive(Clone)]
struct Checked {
    number: u64,
    due: Nanos,
    frame: KnownFrame,
}

impl Broadcast {
    pub(super) fn new(
        publisher: Client,
        subscribers: Range<Client>,
        size: usize,
        schedule: Schedule,
    ) -> Self {
        let window = (WINDOW_BYTES / size).min(WINDOW_MESSAGES).next_power_of_two();
        Self {
            schedule,
            channel: CHANNEL_NUMBER,
            log: Log::Whole,
            publisher,
            payload: Payload::new(size),
            burst_start: 0,
            due: 0,
            sent: 0,
            answers: Sequence::default(),
            received: vec![Sequence::default(); subscribers.len()],
            subscribers,
            deliveries: 0,
            checked: vec![None; window],
            latencies: Latencies::new(),
            start: now(),
        }
    }

    /// Uses another shared channel than [`CHANNEL`].
    pub(super) fn on(self, channel: usize) -> Self {
        Self { channel, ..self }
    }

    /// Has the first paced message come due then.
    pub(super) fn starting_at(self, start: Nanos) -> Self {
        Self { start, ..self }
    }

    pub(super) fn deliveries(&self) -> u64 {
        self.deliveries
    }

    pub(super) fn latency(self) -> Percentiles {
        self.latencies.percentiles()
    }

    fn due_time(&self, number: u64) -> Nanos {
        match self.schedule {
            Schedule::Paced { per_second, .. } => {
                self.start + ((number - 1) as f64 * 1e9 / per_second as f64) as Nanos
            }
            Schedule::Bursts { .. } => self.burst_start,
        }
    }

    fn is_settled(&self) -> bool {
        self.answers.seen() == self.due && self.deliveries == self.due * self.received.len() as u64
    }

    /// Lets messages come due.
    fn advance(&mut self, now: Nanos) -> Next {
        match self.schedule {
            Schedule::Paced { count, .. } => {
                while self.due < count && self.due_time(self.due + 1) <= now {
                    self.due += 1;
                }
                // The last message has its interval too, or the rate would come out too high.
                let next = self.due_time(self.due + 1);
                if now < next { Next::WakeAt(next) } else { Next::done_if(self.is_settled()) }
            }
            Schedule::Bursts { size, span } => {
                let settled = self.is_settled();
                if !settled || (self.due > 0 && now - self.start >= nanos(span)) {
                    return Next::done_if(settled);
                }
                (self.due, self.burst_start) = (self.due + size, now);
                Next::Wait
            }
        }
    }

    fn slot(&self, number: u64) -> usize {
        number as usize & (self.checked.len() - 1)
    }

    /// The place of `client` in `received`, if it has one.
    fn index(&self, client: Client) -> Option<usize> {
        self.subscribers.contains(&client).then(|| client - self.subscribers.start)
    }

    fn count_delivery(&mut self, now: Nanos, due: Nanos) {
        self.deliveries += 1;
        self.latencies.record(now - due);
    }
}

impl Step for Broadcast {
    fn act(&mut self, now: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        self.log = clients.log();
        let next = self.advance(now);
        while self.sent < self.due.min(self.answers.seen() + self.checked.len() as u64) {
            self.sent += 1;
            let (seq, data) = (self.sent, self.payload.stamped(self.sent));
            let request = Request::Publish { seq, channel: self.channel, data, keyed: false };
            clients.send(self.publisher, request);
        }
        Ok(next)
    }

    fn hear(&mut self, now: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        let (number, offset) = match (event, self.index(client)) {
            (Event::Published { seq, offset, .. }, _) if client == self.publisher => {
                self.answers.next(seq, self.sent).context("answers")?;
                (seq, offset)
            }
            (Event::Message { channel, offset, data, .. }, Some(index))
                if channel == Channel::Shared(self.channel) =>
            {
                let number = self.payload.stamp_of(data)?;
                self.received[index].next(number, self.sent).context("messages")?;
                let (slot, due) = (self.slot(number), self.due_time(number));
                self.checked[slot] = Some(Checked { number, due, frame: KnownFrame::new(text) });
                self.count_delivery(now, due);
                (number, offset)
            }
            _ => return unexpected(event, text),
        };
        ensure!(
            self.log.allows(offset, number),
            "lost or doubled: message {number} has offset {offset}"
        );
        Ok(())
    }

    fn recognise(&mut self, now: Nanos, client: Client, input: &mut &mut [u8]) {
        let Some(index) = self.index(client) else { return };
        loop {
            let mut received = self.received[index];
            let Some(known) = &self.checked[self.slot(received.seen() + 1)] else { return };
            // Whatever is not the frame due is left to be decoded and judged.
            if received.next(known.number, self.sent).is_err() || !known.frame.take(input) {
                return;
            }
            self.received[index] = received;
            self.count_delivery(now, known.due);
        }
    }

    fn progress(&self, now: Nanos) -> (u64, u64) {
        match self.schedule {
            Schedule::Paced { count, .. } => (self.deliveries, count * self.received.len() as u64),
            Schedule::Bursts { span, .. } => (now - self.start, nanos(span)),
        }
    }

    fn missing(&self) -> Result<()> {
        self.answers.complete(self.sent).context("the publisher's answers")?;
        self.subscribers.clone().zip(&self.received).try_for_each(|(client, received)| {
            received.complete(self.sent).with_context(|| format!("connection {client}: messages"))
        })
    }
}

#[cfg(test)]
mod tests {
    use moorline_core::ws::{Kind, write_frame};

    use super::*;

    const SECOND: Nanos = 1_000_000_000;

    /// Three messages a second apart, all sent, to clients 1 and 2.
    fn sent() -> Broadcast {
        let mut step = Broadcast::new(0, 1..3, 16, Schedule::Paced { per_second: 1, count: 3 });
        step.advance(step.start + 2 * SECOND);
        step.sent = step.due;
        step
    }

    /// Delivers a message, 10 s after the start, as the fleet would.
    fn deliver(step: &mut Broadcast, client: Client, number: u64) -> Result<(), String> {
        let (now, data) = (step.start + 10 * SECOND, &format!("\"{number:014x}\""));
        let mut frame = Vec::new();
        write_frame(&mut frame, Kind::Text, data.as_bytes(), None);
        let mut input = &mut frame[..];
        step.recognise(now, client, &mut input);
        if input.is_empty() {
            return Ok(());
        }
        let event = Event::Message { channel: CHANNEL, offset: number, id: number, data };
        step.hear(now, client, event, data).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn frames_known_from_another_subscriber_are_still_checked_for_order() {
        let mut step = sent();
        (1..=3).for_each(|number| deliver(&mut step, 1, number).unwrap());
        deliver(&mut step, 2, 1).unwrap();
        assert!(deliver(&mut step, 2, 1).unwrap_err().contains("doubled: 1"));
        assert!(deliver(&mut step, 2, 3).unwrap_err().contains("3 came where 2 was due"));
        assert_eq!(step.deliveries(), 4);
    }

    #[test]
    fn messages_that_all_come_due_in_one_stall_are_still_waited_for() {
        let mut step = Broadcast::new(0, 1..3, 16, Schedule::Paced { per_second: 1, count: 3 });
        assert_eq!(step.advance(step.start + 9 * SECOND), Next::Wait);
    }

    #[test]
    fn latency_runs_from_when_a_message_was_due_however_late_it_was_sent() {
        let mut step = sent();
        (1..=3).for_each(|number| deliver(&mut step, 1, number).unwrap());
        let Percentiles { p50, max, .. } = step.latency();
        assert_eq!([p50, max].map(|ms| (ms / 1000.0).round()), [9.0, 10.0]);
    }
}
