//! Draws a whole plan from a seed: its own cast, limits and mix of work and faults.
//!
//! Each seed switches many faults off altogether and leans on the rest, which reaches corners that
//! an even mix would drown. Limits are often tiny, so that their edges are met in a short run.

mod amendments;
mod presence;
mod restarts;
mod resumes;
mod webhooks;

use std::time::Duration;

use moorline_core::client::Bound;
use moorline_core::config::Config;
use moorline_core::heartbeat::Probing;
use rand::{RngExt, SeedableRng};

use crate::Rng;
use crate::plan::{Burst, Channel, Clock, Fault, Issuer, Keys, Plan, Setup, Start, Step, Way};

/// The plan of this seed.
pub fn plan(seed: u64) -> Plan {
    // The run draws from the seed itself, and must not repeat these numbers.
    let mut draw =
        Draw { rng: Rng::seed_from_u64(!seed), clients: 0, users: 0, channels: Vec::new() };
    let is_calm = draw.chance(0.05);
    let mut setup = draw.setup(is_calm);
    draw.choose_channels();
    let length = draw.range(4000, 30_000);
    let mut steps = Vec::new();
    for client in 0..setup.clients {
        steps.push((0, Step::Entrust(client, draw.chance(0.6))));
        for _ in 0..draw.range(0, 3) {
            steps.push((draw.range(0, 500), draw.subscribe(client)));
        }
    }
    for _ in 0..draw.range(10, 60) {
        steps.push((draw.range(0, length), draw.work()));
    }
    if !is_calm {
        draw.faults(length, &mut steps);
        let at = draw.range(1000, length);
        match draw.range(0, 99) {
            0..15 => draw.squeeze(length, &mut setup, &mut steps),
            15..20 => draw.overtake(at, &mut setup, &mut steps),
            20..25 => draw.replay(at, &mut steps),
            _ => {}
        }
    }
    draw.presence(length, &mut setup, &mut steps);
    if draw.chance(0.3) {
        draw.hook(is_calm, length, &mut setup, &mut steps);
    }
    let usual = draw.channels.clone();
    if draw.chance(0.3) {
        draw.memberships(length, &mut steps);
    }
    if draw.chance(0.25) {
        draw.channels.extend(usual);
        draw.erasures(is_calm, length, &mut steps);
    }
    draw.restarts(is_calm, length, &mut setup, &mut steps);
    steps.sort_by_key(|&(at, _)| at);
    Plan { seed, setup, steps }
}

struct Draw {
    rng: Rng,
    clients: u64,
    users: u64,
    channels: Vec<Channel>,
}

/// The kinds of fault, each as a way to draw one for a client.
const FAULTS: &[fn(&mut Draw, usize) -> Step] = &[
    |draw, client| Step::Fault(Fault::Cut(client, draw.way(), draw.scale(2000) as usize)),
    |_, _| Step::Fault(Fault::Storm),
    |draw, _| Step::Fault(Fault::Bounce(draw.scale(1500) as usize, draw.scale(5000))),
    |draw, client| Step::Fault(Fault::Straggle(client, draw.chance(0.4), draw.range(500, 6000))),
    |draw, client| Step::Fault(Fault::Stall(client, draw.way(), draw.scale(40_000))),
    |draw, client| Step::Fault(Fault::BlackHole(client, draw.scale(10_000))),
    |draw, _| Step::Fault(Fault::Vanish(draw.range(0, 2) as usize, draw.scale(20_000))),
    |draw, client| Step::Fault(Fault::CrashClient(client, draw.scale(5000))),
    |draw, client| Step::Fault(Fault::Freeze(client, draw.scale(30_000))),
    |draw, client| Step::Fault(Fault::SlowReader(client, draw.scale(20_000))),
    |draw, _| Step::Fault(Fault::CrashShard(draw.range(0, 2) as usize, draw.scale(5000))),
    |draw, _| Step::Fault(Fault::StopShard(draw.range(0, 2) as usize, draw.scale(5000))),
    |draw, _| Step::Fault(Fault::CrashNode(draw.scale(5000))),
    |_, _| Step::Fault(Fault::RestartStore),
    |draw, _| Step::Fault(Fault::StallStore(draw.scale(15_000))),
    |draw, _| Step::Fault(Fault::FailCommits(draw.scale(4000))),
    |draw, _| Step::Fault(Fault::LoseReplies(draw.scale(4000))),
    |draw, _| Step::Fault(Fault::BreakDisk(draw.scale(4000))),
    |draw, _| Step::Fault(Fault::Full(draw.scale(8000))),
    |draw, _| Step::Fault(Fault::FillDisk(draw.scale(8000))),
    |draw, _| draw.pick(&[Step::Backup, Step::Backup, Step::Fault(Fault::RollBack)]),
    |draw, _| {
        let clock = draw.pick(&[Clock::Shard(0), Clock::Shard(1), Clock::Store, Clock::Backend]);
        Step::Fault(Fault::Skew(clock, draw.scale(3_600_000) as i64 * draw.pick(&[1, -1])))
    },
    |_, _| Step::Fault(Fault::ReplayToken),
    |_, client| Step::Fault(Fault::ReplayResume(client)),
    |_, client| Step::Fault(Fault::Twin(client)),
    |draw, _| Step::Fault(Fault::RotateKeys(draw.chance(0.5))),
    |draw, _| Step::Fault(Fault::ProviderDown(draw.scale(20_000))),
    |_, client| Step::Disconnect(client),
    |_, client| Step::Revoke(client),
];

impl Draw {
    fn chance(&mut self, chance: f64) -> bool {
        self.rng.random_bool(chance)
    }

    fn range(&mut self, least: u64, most: u64) -> u64 {
        self.rng.random_range(least..=most)
    }

    /// Up to `most`, with each order of magnitude about as likely as any other.
    fn scale(&mut self, most: u64) -> u64 {
        let most = most >> self.range(0, u64::from(most.ilog2()) * 2 / 3);
        self.range(1, most)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.range(0, choices.len() as u64 - 1) as usize]
    }

    /// Half of the time, replaces a default with one of `values`.
    fn vary<T: Copy>(&mut self, setting: &mut T, values: &[T]) {
        if self.chance(0.5) {
            *setting = self.pick(values);
        }
    }

    fn way(&mut self) -> Way {
        self.pick(&[Way::Up, Way::Down, Way::Both])
    }

    fn client(&mut self) -> usize {
        self.range(0, self.clients - 1) as usize
    }

    fn channel(&mut self) -> Channel {
        self.pick(&self.channels.clone())
    }

    fn setup(&mut self, is_calm: bool) -> Setup {
        let (clients, devices) = (self.range(2, 6), self.range(1, 2));
        (self.clients, self.users) = (clients, clients.div_ceil(devices));
        let least = self.scale(40);
        let mut setup = Setup {
            clients: clients as usize,
            devices: devices as usize,
            sites: clients as usize,
            shards: self.range(1, 3) as usize,
            latency: (least, least + self.scale(if is_calm { 20 } else { 300 })),
            lag: self.pick(&[0, 0, 1, 20]),
            commit: self.pick(&[0, 2, 20]),
            ..Setup::default()
        };
        if self.chance(0.3) {
            let (is_reusable, refresh) = (self.chance(0.6), self.pick(&[1000, 600_000]));
            setup.issuer = Some(Issuer { is_reusable, refresh });
        }
        self.vary(&mut setup.token_life, &[4000, 10_000, 30_000]);
        self.vary(&mut setup.gateway.buffers.cache_size, &[1, 2000, 50_000]);
        self.vary(&mut setup.gateway.limits.data_size, &[500, 20_000]);
        self.vary(&mut setup.gateway.limits.page_size, &[1, 1000]);
        if is_calm {
            // Too short for a heartbeat or an audit to make up for a forgotten wake-up.
            setup.patience = 6000;
            setup.client.probing = Probing::Off;
            setup.client.prompt = false;
        } else {
            self.tighten(&mut setup);
        }
        setup
    }

    fn tighten(&mut self, setup: &mut Setup) {
        let Setup { gateway, client, .. } = setup;
        self.vary(&mut gateway.buffers.write_size, &[200, 2000]);
        self.vary(&mut gateway.buffers.commit_size, &[1, 1000]);
        self.vary(&mut gateway.buffers.share_size, &[1, 2000]);
        self.vary(&mut gateway.buffers.input_size, &[1, 20_000]);
        self.vary(&mut gateway.buffers.output_size, &[1, 5000]);
        self.vary(&mut gateway.buffers.handshakes, &[2, 4]);
        self.vary(&mut gateway.buffers.claims, &[1, 2]);
        self.vary(&mut gateway.quotas.signals, &[1, 2]);
        self.vary(&mut gateway.limits.unacknowledged, &[2, 5, 20]);
        self.vary(&mut gateway.limits.refusals, &[1, 2]);
        self.vary(&mut gateway.limits.subscriptions, &[2, 3]);
        if self.chance(0.5) {
            self.vary(&mut gateway.quotas.publish_size, &[1000, 4000]);
            self.vary(&mut gateway.quotas.cursors, &[1, 2]);
            self.vary(&mut gateway.quotas.sessions, &[setup.devices, setup.devices + 1]);
        }
        self.vary(&mut client.outbox, &[Bound { messages: 10, bytes: 50_000 }]);
        self.vary(&mut client.unread, &[Bound { messages: 4, bytes: 50_000 }]);
        if self.chance(0.8) {
            let seconds = |count| Duration::from_secs(count);
            (gateway.timeouts.heartbeat, gateway.timeouts.silence) = (seconds(4), seconds(12));
            client.heartbeat = seconds(3);
            (client.connect_timeout, client.hello_timeout) = (seconds(4), seconds(3));
        }
        self.vary(
            &mut gateway.timeouts.probing,
            &[Probing::Adaptive, Probing::Fixed, Probing::Off],
        );
        self.vary(&mut client.probing, &[Probing::Adaptive, Probing::Fixed, Probing::Off]);
        self.vary(&mut client.prompt, &[false]);
        self.vary(&mut setup.failover, &[true]);
        self.vary(&mut setup.bandwidth, &[None, Some(256_000), Some(10_000_000)]);
        self.vary(&mut setup.window, &[2000, 20_000]);
        self.vary(&mut setup.split, &[0.05, 0.5]);
        self.vary(&mut setup.commit, &[2, 100, 400]);
        self.vary(&mut setup.lost_notices, &[0.0, 0.1, 0.9]);
        self.vary(&mut setup.late_notices, &[0.0, 0.1, 0.5]);
        self.vary(&mut setup.failing_handlers, &[0.0, 0.05]);
    }

    fn choose_channels(&mut self) {
        self.channels = vec![Channel::Room(0)];
        let inbox = Channel::Inbox(self.range(0, self.users - 1) as u32);
        for channel in [
            Channel::Room(1),
            Channel::Capped,
            Channel::Brief,
            Channel::Deduped,
            Channel::Vault,
            inbox,
        ] {
            if self.chance(0.35) {
                self.channels.push(channel);
            }
        }
    }

    fn subscribe(&mut self, client: usize) -> Step {
        let starts = [
            Start::Live,
            Start::Beginning,
            Start::Last(3),
            Start::Cursor(false),
            Start::Cursor(true),
        ];
        Step::Subscribe(client, self.channel(), self.pick(&starts))
    }

    fn burst(&mut self) -> Burst {
        let keys = self.pick(&[
            Keys::None,
            Keys::None,
            Keys::None,
            Keys::Fresh,
            Keys::Shared(0),
            Keys::Shared(1),
        ]);
        let (count, size) = match self.range(0, 99) {
            0 => (1, self.range(5000, 40_000)),
            1..10 => (self.range(1, 3), 600),
            _ => (self.scale(12), self.pick(&[8, 8, 9])),
        };
        Burst { channel: self.channel(), count: count as u32, size: size as u32, keys }
    }

    fn work(&mut self) -> Step {
        let client = self.client();
        match self.range(0, 99) {
            0..55 => Step::Publish(client, self.burst()),
            55..65 => Step::Post(self.burst()),
            65..77 => self.subscribe(client),
            77..84 => Step::Unsubscribe(client, self.channel()),
            84..88 => Step::History(client, self.channel(), self.scale(20) as u8),
            88..92 => Step::Signal(client, self.channel()),
            92..96 => Step::LongPoll(self.channel(), self.scale(3000)),
            _ => Step::Entrust(client, self.chance(0.4)),
        }
    }

    /// Leaves no room to spare, and has everyone send large messages as their links give out.
    fn squeeze(&mut self, length: u64, setup: &mut Setup, steps: &mut Vec<(u64, Step)>) {
        let twins = steps.iter().filter(|(_, step)| matches!(step, Step::Fault(Fault::Twin(_))));
        let Config { buffers, limits, timeouts, .. } = &mut setup.gateway;
        // A connection that has died unnoticed keeps its seat for as long as silence may last.
        if timeouts.silence < Duration::from_secs(30) {
            limits.connections = (self.clients + twins.count() as u64).try_into().ok();
        }
        (buffers.claims, setup.split) = (1, 0.8);
        // These messages are then among the largest, which have a single lane.
        (limits.data_size, limits.frame_size) = (20_000, 64_000);
        self.vary(&mut setup.bandwidth, &[Some(256_000)]);
        (buffers.input_size, buffers.output_size, buffers.cache_size) = (1, 1, 1);
        (buffers.write_size, setup.window, setup.shards) = (2000, 2000, 1);
        // Or the stalls would be taken for dead links before they held anyone up.
        (setup.client.probing, setup.client.prompt) = (Probing::Off, false);
        let (room, at) = (Channel::Room(0), self.range(1000, length));
        for client in 0..setup.clients {
            let large = Burst { size: 15_000, ..Burst::plain(room, 1) };
            let stall = |way| Fault::Stall(client, way, 8000);
            let fault = self.pick(&[stall(Way::Up), stall(Way::Down), Fault::BlackHole(client, 1)]);
            steps.push((0, Step::Subscribe(client, room, Start::Live)));
            steps.extend([(at, Step::Signal(client, room)); 3]);
            steps.extend([at, at + 1000].map(|at| (at, Step::Publish(client, large))));
            // While the first message is on its way.
            steps.push((
                at + self.range(setup.latency.0, setup.latency.1 + 300),
                Step::Fault(fault),
            ));
        }
        let at = self.range(0, length);
        steps.extend([Fault::StallStore(4000), Fault::Storm].map(|it| (at, Step::Fault(it))));
    }

    fn faults(&mut self, length: u64, steps: &mut Vec<(u64, Step)>) {
        let share = self.pick(&[0.1, 0.25, 0.6]);
        let mut kinds: Vec<_> = FAULTS.iter().filter(|_| self.chance(share)).collect();
        kinds.push(&FAULTS[0]);
        let mut at = 0;
        for _ in 0..self.range(1, 25) {
            // Faults come in clusters, and in the thick of work, where they do the most harm.
            at = if self.chance(0.4) { at + self.scale(1000) } else { self.range(0, length) };
            let client = self.client();
            if self.chance(0.5) {
                steps.push((
                    at.saturating_sub(self.scale(200)),
                    Step::Publish(client, self.burst()),
                ));
            }
            steps.push((at, self.pick(&kinds)(self, client)));
        }
    }
}
