//! Injects each fault, and mends them all when the script ends.

use rand::RngExt;

use super::{Due, Order, World};
use crate::plan::{Clock, Fault, Way};
use crate::store::Trouble;
use crate::{MS, Time};

impl World {
    pub(super) fn inject(&mut self, fault: Fault) {
        self.check.note_fault(fault);
        let (now, clients, sites, shards) =
            (self.now, self.actors.len(), self.setup.sites, self.shards.len());
        let after = |span: u64| now + span * MS;
        match fault {
            Fault::Cut(client, way, bytes) => match &mut self.conns[client % clients] {
                Some(conn) if conn.cut.is_none() => conn.cut = Some((way, bytes)),
                _ => self.actors[client % clients].next_cut = Some((way, bytes)),
            },
            Fault::Storm => self.cut_all(|_| true),
            Fault::Bounce(bytes, span) => self.bounce = (bytes, after(span)),
            Fault::Straggle(client, is_present, span) => match &mut self.conns[client % clients] {
                Some(conn) if is_present => conn.delay = conn.delay.max(span * MS),
                _ => self.actors[client % clients].next_delay = span * MS,
            },
            Fault::Stall(site, way, span) => {
                self.orders.push_back(Order::Stall(site % sites, way, after(span)))
            }
            Fault::BlackHole(site, span) => self.black_hole(site % sites, after(span)),
            Fault::Vanish(shard, span) => self.vanish(shard % shards, after(span)),
            Fault::CrashClient(client, span) => self.crash_client(client % clients, after(span)),
            Fault::Freeze(client, span) => {
                self.actors[client % clients].frozen_until = after(span);
                self.agenda.add(after(span), Due::Release(client % clients));
            }
            Fault::SlowReader(client, span) => {
                self.actors[client % clients].blocked_until = after(span);
                self.agenda.add(after(span), Due::Release(client % clients));
            }
            Fault::CrashShard(shard, span) => {
                self.crash_shard(shard % shards);
                self.agenda.add(after(span), Due::StartShard(shard % shards));
            }
            Fault::StopShard(shard, span) => {
                self.shards[shard % shards].is_up = false;
                self.orders.push_back(Order::Stop(shard % shards));
                self.agenda.add(after(span), Due::StartShard(shard % shards));
            }
            Fault::Drain(shard, span) => self.drain(shard % shards, after(span)),
            Fault::Takeover(shard, fate, pause) => self.begin_takeover(shard % shards, fate, pause),
            Fault::CrashNode(span) => {
                for shard in 0..shards {
                    self.crash_shard(shard);
                    self.agenda.add(after(span), Due::StartShard(shard));
                }
                self.restart_store(false);
            }
            Fault::Backend(outage, span) => self.webhooks.outage = Some((outage, after(span))),
            Fault::RestartStore => self.restart_store(false),
            Fault::RollBack => self.restart_store(true),
            Fault::StallStore(span) => self.trouble(Trouble::Stalled, after(span)),
            Fault::FailCommits(span) => self.trouble(Trouble::Failing, after(span)),
            Fault::LoseReplies(span) => self.trouble(Trouble::LosingReplies, after(span)),
            Fault::BreakDisk(span) => self.trouble(Trouble::BrokenDisk, after(span)),
            Fault::FillDisk(span) => {
                self.store.fill_disk(true);
                self.agenda.add(after(span), Due::MakeRoom);
            }
            Fault::Full(span) => {
                self.set_full(true);
                self.agenda.add(after(span), Due::MakeRoom);
            }
            Fault::Skew(clock, skew) => {
                self.check.clock_skewed();
                *match clock {
                    Clock::Shard(shard) => &mut self.shards[shard % shards].skew,
                    Clock::Store => &mut self.commits.skew,
                    Clock::Backend => &mut self.backend.skew,
                } = skew;
            }
            Fault::RotateKeys(withdraws_old) => self.rotate_keys(withdraws_old),
            Fault::ProviderDown(span) => self.provider.down_until = after(span),
            Fault::ReplayToken => self.replay_token(),
            Fault::ReplayResume(client) => self.steal_session(client % clients, true),
            Fault::Twin(client) => self.steal_session(client % clients, false),
        }
    }

    fn trouble(&mut self, trouble: Trouble, until: Time) {
        self.commits.trouble = Some((trouble, until));
        self.check.store_disturbed(until);
    }

    /// Its requests that the store already has are still carried out.
    fn crash_shard(&mut self, shard: usize) {
        let state = &mut self.shards[shard];
        (state.is_up, state.is_paused) = (false, false);
        state.end_life();
        self.orders.push_back(Order::Crash(shard));
        self.drop_calls(shard);
        self.reset_webhooks(shard, false);
    }

    pub(super) fn start_shard(&mut self, shard: usize) {
        if !self.shards[shard].is_up {
            self.crash_shard(shard);
            self.shards[shard].is_up = true;
            self.orders.push_back(Order::Start(shard, self.rng.random()));
            self.start_fetcher(shard);
            self.reset_webhooks(shard, true);
        }
    }

    /// Dead connections stay dead, and are for the product to notice.
    pub(super) fn mend(&mut self) {
        self.check.note(None, || "every fault is mended".into());
        self.orders.push_back(Order::Mend);
        (self.commits.trouble, self.commits.skew, self.backend.skew) = (None, 0, 0);
        (self.bounce, self.webhooks.outage) = ((0, 0), None);
        self.provider.down_until = 0;
        self.make_room();
        for shard in 0..self.shards.len() {
            (self.shards[shard].skew, self.shards[shard].vanished_until) = (0, 0);
            self.start_shard(shard);
        }
        for client in 0..self.actors.len() {
            if let Some(conn) = &mut self.conns[client] {
                // Bytes cannot overtake those that straggle, so such a connection can only end.
                conn.cut = (conn.delay > 0).then_some((Way::Up, 0));
            }
            let actor = &mut self.actors[client];
            let was_held = actor.frozen_until.max(actor.blocked_until) > self.now;
            (actor.frozen_until, actor.blocked_until) = (0, 0);
            (actor.next_cut, actor.next_delay) = (None, 0);
            if was_held {
                self.release(client);
            }
            self.start_client(client);
        }
    }
}
