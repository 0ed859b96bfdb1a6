//! When the store commits, and what becomes of its events on their way to the shards.

use std::collections::BTreeSet;
use std::mem;

use moorline_core::resume::Proof;
use moorline_core::store::backlog::Told;
use moorline_core::store::{Event, Notice, Ousted, Reply, Request};
use rand::RngExt;

use super::{Due, Order, World, time};
use crate::check::require;
use crate::plan::Clock;
use crate::store::{Life, Trouble};
use crate::tally::Situation;
use crate::{MS, Time};

#[derive(Default)]
pub(super) struct Commits {
    pub skew: i64,
    /// What goes wrong, and until when.
    pub trouble: Option<(Trouble, Time)>,
    /// Whether a commit is on the agenda, at either of its moments.
    is_busy: bool,
    /// When the store is woken for its upkeep.
    upkeep: Option<Time>,
    /// Counts the store's starts.
    life: Life,
    /// The time of the last backup, and the copy.
    backup: (Time, Vec<u8>),
    /// Resume tokens that have earned a welcome.
    exchanged: BTreeSet<Proof>,
}

impl World {
    /// A shard has sent these to the store.
    pub(crate) fn request(&mut self, shard: usize, requests: Vec<Request>) {
        for request in requests {
            if let Request::Claim { proofs, .. } = &request {
                let is_again =
                    proofs.previous.is_some_and(|used| !self.commits.exchanged.insert(used));
                self.check.tally.add(Situation::LostWelcome, is_again.into());
            }
            self.store.waiting.push((shard, self.life_of(shard), request));
        }
        self.begin_commit();
    }

    /// Slow commits are a fault, and end with the others.
    fn half_a_commit(&mut self) -> Time {
        let most = if self.ending.is_script() { self.setup.commit.div_ceil(2) } else { 0 };
        self.within((0, most))
    }

    fn begin_commit(&mut self) {
        if !mem::replace(&mut self.commits.is_busy, true) {
            let at = self.half_a_commit();
            self.agenda.add(at, Due::Commit);
        }
    }

    pub(super) fn upkeep(&mut self) {
        if self.commits.upkeep.take_if(|at| *at <= self.now).is_some() {
            self.begin_commit();
        }
    }

    pub(super) fn commit(&mut self) {
        let trouble = self.commits.trouble.filter(|&(_, until)| self.now < until);
        if let Some((Trouble::Stalled, until)) = trouble {
            // It looks again soon, since the stall may be mended early.
            return self.agenda.add(until.min(self.now + 500 * MS), Due::Commit);
        }
        let now = self.clock(Clock::Store);
        let space = self.store.disk.state().space;
        let has_failed = self.store.commit(now, trouble.map(|(trouble, _)| trouble));
        self.store.refused.drain(..).for_each(|message| self.check.store_refused(message));
        self.check.tally.add(Situation::FoundFull, (space != self.store.disk.state().space).into());
        let is_excused = trouble.is_some_and(|(trouble, _)| trouble == Trouble::BrokenDisk);
        require!(
            self.check,
            Protocol,
            None,
            is_excused || !has_failed,
            "a commit failed without cause"
        );
        self.check.tally.add(Situation::RolledBackCommit, has_failed.into());
        let at = self.half_a_commit();
        self.agenda.add(at, Due::Answer);
    }

    pub(super) fn answer_commit(&mut self) {
        self.commits.is_busy = false;
        self.send_events();
        if !self.store.waiting.is_empty() {
            return self.begin_commit();
        }
        let least = if self.commits.trouble.is_some_and(|(_, until)| self.now < until) {
            500 * MS
        } else {
            0
        };
        let at = time(self.store.get().next_deadline()).max(self.now + least);
        if self.commits.upkeep.is_none_or(|set| at < set) {
            self.commits.upkeep = Some(at);
            self.agenda.add(at, Due::Upkeep);
        }
    }

    fn send_events(&mut self) {
        let mut by_shard = vec![Vec::new(); self.shards.len() + self.webhooks.count()];
        for (shard, life, event) in mem::take(&mut self.store.unanswered) {
            if let Event::Reply(Reply::Appended(verdicts, _)) = &event {
                let is_fenced = verdicts.contains(&Some(Ousted::Fenced));
                self.check.tally.add(Situation::FencedAppend, is_fenced.into());
            }
            if let Event::Reply(Reply::Backlog(told)) = &event {
                self.check.tally.add(Situation::StaleResponse, matches!(told, Told::Stale).into());
                self.check
                    .tally
                    .add(Situation::ResponseWithoutRoom, matches!(told, Told::NoRoom).into());
            }
            let is_hint = life.is_none() && self.ending.is_script();
            if is_hint && self.rng.random_bool(self.setup.lost_notices) {
                self.check.tally.note(Situation::LostNotice);
            } else if is_hint && self.rng.random_bool(self.setup.late_notices) {
                self.check.tally.note(Situation::LateNotice);
                let at = self.within((1, 3000));
                self.agenda.add(at, Due::LateNotice(shard, self.commits.life, event));
            } else if life.is_none_or(|life| life == self.life_of(shard)) {
                by_shard[shard].push(event);
            }
        }
        let batches = by_shard.into_iter().enumerate().filter(|(_, events)| !events.is_empty());
        batches.for_each(|(shard, events)| self.deliver(shard, events));
    }

    fn deliver(&mut self, index: usize, events: Vec<Event>) {
        match index.checked_sub(self.shards.len()) {
            Some(node) => self.tell_node(node, events),
            None => self.orders.push_back(Order::Deliver(index, events)),
        }
    }

    /// A notice does not outlive the link that carried it.
    pub(super) fn late_notice(&mut self, shard: usize, life: Life, event: Event) {
        if life == self.commits.life || matches!(event, Event::Notice(Notice::Doubt)) {
            self.deliver(shard, vec![event]);
        }
    }

    pub(super) fn backup(&mut self) {
        self.check.note(None, || "a backup is taken".into());
        self.commits.backup = (self.now, self.store.backup());
    }

    pub(super) fn restart_store(&mut self, rolls_back: bool) {
        let is_cut_short = self
            .store
            .unanswered
            .iter()
            .any(|(.., event)| matches!(event, Event::Reply(Reply::Appended(..))));
        self.check.tally.add(Situation::UnansweredCommit, is_cut_short.into());
        let ((taken, copy), now) = (&self.commits.backup, self.clock(Clock::Store));
        self.store.reopen(rolls_back.then_some(copy), &mut self.rng, now);
        if rolls_back {
            self.check.rolled_back(*taken);
        }
        self.commits.life += 1;
        self.check.store_started();
        self.check.store_disturbed(self.now);
        self.send_events();
    }

    pub(super) fn make_room(&mut self) {
        self.store.fill_disk(false);
        self.set_full(false);
    }

    /// The budget is a setting, so changing it takes a restart.
    pub(super) fn set_full(&mut self, is_full: bool) {
        if mem::replace(&mut self.store.is_full, is_full) != is_full {
            self.restart_store(false);
        }
    }
}
