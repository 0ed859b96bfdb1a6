//! When a webhook's next request may leave, and how much it may hold.
//!
//! A failure may be the backend's or one message's, and a response does not say which. So the
//! channels of a failed request are set back, and are tried again in ever smaller groups in a lane
//! of their own. Each lane backs off by itself: a message that always fails slows only its lane,
//! and a backend that is down slows both.

use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::Xoshiro128PlusPlus;

use super::{Failure, Webhook};
use crate::backoff::Backoff;
use crate::breaker::{Breaker, Health, Probe};
use crate::store::backlog::Setback;
use crate::time::Instant;

const FIRST_DELAY: Duration = Duration::from_millis(100);
/// A store that is back should not wait as long as a backend may.
const STORE_BACKOFF: Backoff = Backoff { first: FIRST_DELAY, cap: Duration::from_secs(3) };
/// The parts that a failed request is split into. Five rounds find one message among 1,000.
const PARTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    /// Channels with a setback, one request at a time.
    Retry,
    /// All others.
    Main,
}

#[derive(Clone, Copy, Debug, Default)]
struct Streak {
    failures: u32,
    resumes: Instant,
}

#[derive(Debug)]
pub(super) struct Pace {
    backoff: Backoff,
    rng: Xoshiro128PlusPlus,
    breaker: Breaker,
    /// By lane.
    streaks: [Streak; 2],
    store: Streak,
    /// The end of the wait that the backend asked for.
    asked: Instant,
    /// Messages in a request: halved when they prove too many, and regained slowly.
    width: usize,
    widest: usize,
    concurrency: usize,
}

impl Pace {
    pub(super) fn new(webhook: &Webhook, seed: u64) -> Self {
        Self {
            backoff: Backoff { first: FIRST_DELAY, cap: webhook.max_backoff },
            rng: Xoshiro128PlusPlus::seed_from_u64(seed),
            breaker: Breaker::default(),
            streaks: Default::default(),
            store: Streak::default(),
            asked: Instant::ORIGIN,
            width: webhook.batch_messages,
            widest: webhook.batch_messages,
            concurrency: webhook.concurrency,
        }
    }

    pub(super) fn health(&self) -> Health {
        self.breaker.health()
    }

    /// How many more requests `lane` may make, with so many under way in it and in all.
    pub(super) fn room(&self, lane: Lane, in_lane: usize, in_all: usize) -> usize {
        let is_wide = lane == Lane::Main && self.health() == Health::Healthy;
        let room = self.concurrency.saturating_sub(in_all);
        if is_wide { room } else { room.min(usize::from(in_lane == 0)) }
    }

    /// When `lane` may send again.
    pub(super) fn resumes(&self, lane: Lane) -> Instant {
        self.streaks[lane as usize].resumes.max(self.asked).max(self.store.resumes)
    }

    /// The most messages for the next request. A probe has one.
    pub(super) fn limit(&self) -> usize {
        if self.health() == Health::HardBroken { 1 } else { self.width }
    }

    pub(super) fn succeeded(&mut self, now: Instant, messages: usize) {
        // How long it took says more of the batch than of the backend, and `timeout` bounds it.
        self.breaker.record(Probe::Took(Duration::ZERO));
        for streak in &mut self.streaks {
            *streak = Streak { failures: 0, resumes: streak.resumes.min(now + FIRST_DELAY) };
        }
        if messages >= self.width {
            self.width = (self.width + self.width.div_ceil(16)).min(self.widest);
        }
    }

    pub(super) fn failed(&mut self, now: Instant, lane: Lane, failure: &Failure, messages: usize) {
        self.breaker.record(Probe::Missed);
        self.streaks[lane as usize] = self.lengthen(now, self.backoff, self.streaks[lane as usize]);
        // A small request that fails says nothing about size.
        if failure.suggests_less() && messages > self.width / 8 && messages > 1 {
            self.width = self.width.min(messages / 2);
        }
    }

    /// The setback after a request of so many `messages` has failed, and the rest that goes with it.
    /// Only a message that failed alone is made to wait.
    pub(super) fn set_back(&mut self, before: Setback, messages: usize) -> (Setback, Duration) {
        let width = u32::try_from(messages.div_ceil(PARTS).max(1)).unwrap_or(u32::MAX);
        let rest = match messages {
            ..=1 => self.backoff.delay(before.failures, &mut self.rng),
            _ => Duration::ZERO,
        };
        (Setback { failures: before.failures.saturating_add(1), width }, rest)
    }

    pub(super) fn wait_until(&mut self, end: Instant) {
        self.asked = self.asked.max(end);
    }

    /// While the store cannot move cursors, every request would be one more repeat.
    pub(super) fn store_failed(&mut self, now: Instant) {
        if self.store.resumes <= now {
            self.store = self.lengthen(now, STORE_BACKOFF, self.store);
        }
    }

    pub(super) fn store_wrote(&mut self) {
        self.store = Streak::default();
    }

    fn lengthen(&mut self, now: Instant, backoff: Backoff, streak: Streak) -> Streak {
        let resumes = now + backoff.delay(streak.failures, &mut self.rng);
        Streak { failures: streak.failures.saturating_add(1), resumes }
    }
}
