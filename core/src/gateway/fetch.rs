//! Reads of the store for subscriptions that the cache cannot serve.
//!
//! Readers at one position share one read, and only a few reads are with the store at a time, so
//! catching up costs the same memory however many are behind.

use std::collections::VecDeque;
use std::time::Duration;

use super::channels::{ChannelKey, Sighting};
use super::link::Purpose;
use super::subscribe::{Progress, SubKey};
use super::{Gateway, Timer};
use crate::hash::{self, Map};
use crate::position::Position;
use crate::store::{Page, Read, Reply, Request, Start};

/// Reads with the store at once. Each is about `buffers.write_size`, and commits queue behind them.
const MAX_IN_FLIGHT: usize = 32;
/// The pause after a read has failed.
const RETRY: Duration = Duration::from_millis(250);

/// What follows a position in a channel.
pub(super) type Range = (ChannelKey, Position);

#[derive(Debug)]
pub(super) struct Fetches {
    /// Who waits for each range. A key may be stale: [`Gateway::waits_for`] tells.
    waiting: Map<Range, Vec<SubKey>>,
    unsent: VecDeque<Range>,
    in_flight: usize,
    paused: bool,
}

impl Fetches {
    pub(super) fn new(seed: u64) -> Self {
        Self { waiting: hash::map(seed), unsent: VecDeque::new(), in_flight: 0, paused: false }
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }
}

impl Gateway {
    /// Has the subscription woken once what follows `position` has been read.
    pub(super) fn fetch(&mut self, key: SubKey, position: Position) -> Progress {
        let sub = &mut self.subs[key as usize];
        sub.progress = Progress::Fetching;
        let range = (sub.channel, position);
        let waiting = self.fetches.waiting.entry(range).or_default();
        waiting.push(key);
        if waiting.len() == 1 {
            self.channels.pin(range.0);
            self.fetches.unsent.push_back(range);
            self.send_fetches();
        }
        Progress::Fetching
    }

    pub(super) fn resume_fetches(&mut self) {
        self.fetches.paused = false;
        self.send_fetches();
    }

    fn send_fetches(&mut self) {
        while !self.fetches.paused && !self.is_paused() && self.fetches.in_flight < MAX_IN_FLIGHT {
            let Some(range @ (channel, position)) = self.fetches.unsent.pop_front() else { return };
            if !self.fetches.waiting[&range].iter().any(|&key| self.waits_for(key, channel)) {
                self.fetches.waiting.remove(&range);
                self.unpin(channel);
                continue;
            }
            let read = Read {
                channel: self.channels[channel].name.clone(),
                start: Start::After(position),
                member: None,
                limit: usize::MAX,
                bytes: self.portion(),
                watch: false,
            };
            self.fetches.in_flight += 1;
            self.counters.fetches += 1;
            let sighting = self.channels.begin_sighting(channel);
            self.link.ask(Request::Read(read), Purpose::Fetch(range, sighting));
        }
    }

    pub(super) fn on_fetched(&mut self, range: Range, sighting: Sighting, reply: Reply) {
        self.fetches.in_flight -= 1;
        self.end_sighting(sighting, reply.head());
        if let Reply::Page(page) = reply {
            self.share_page(range, &page);
        } else {
            self.fetches.unsent.push_front(range);
            if !std::mem::replace(&mut self.fetches.paused, true) {
                self.timers.arm(self.now.mono + RETRY, Timer::RetryFetches);
            }
        }
        self.send_fetches();
    }

    fn share_page(&mut self, range @ (channel, position): Range, page: &Page) {
        let mut waiting = self.fetches.waiting.remove(&range).expect("it is kept until answered");
        waiting.retain(|&key| {
            if !self.waits_for(key, channel) {
                return false;
            }
            let sub = &mut self.subs[key as usize];
            sub.progress = Progress::Resting;
            match page.gap() {
                Some(gap) if sub.position == position => self.skip_gap(key, gap),
                _ => self.note_page_for_redelivery(key, page),
            }
            self.wake(key);
            true
        });
        let name = &self.channels[channel].name;
        self.cache.insert(channel, name, &page.run, &self.config.buffers, self.now.mono);
        // They take their share now, before another read can push it out of the cache.
        for key in waiting {
            self.deliver(self.subs[key as usize].conn);
        }
        self.unpin(channel);
    }

    /// A key that was used again may pass too. It is then woken early, and asks again.
    fn waits_for(&self, key: SubKey, channel: ChannelKey) -> bool {
        let sub = self.subs.get(key as usize);
        sub.is_some_and(|sub| sub.channel == channel && sub.progress == Progress::Fetching)
    }
}
