//! The fast driver: one event queue, a model of TCP, and each shard's `Gateway` called directly.
//!
//! A gateway is woken at the deadline that it asked for and never on a spare tick, so a forgotten
//! wake-up shows as a run that does not converge.

mod net;
mod shard;
mod takeover;

use std::collections::BTreeMap;

use moorline::shard::Status;
use moorline_core::gateway::Gateway;

use crate::Time;
use crate::agenda::Agenda;
use crate::plan::{Clock, Way};
use crate::world::{ConnKey, Order, World};

enum Due {
    /// A dial reaches its shard.
    Syn(ConnKey),
    /// The oldest thing in flight this way may have arrived.
    Arrive(ConnKey, Way),
    /// A shard's turn, if it is still set for now.
    Turn(usize),
}

struct Queue<'a> {
    world: &'a mut World,
    agenda: Agenda<Due>,
    conns: BTreeMap<ConnKey, net::Conn>,
    sites: Vec<net::Site>,
    shards: Vec<Option<shard::Shard>>,
}

pub(crate) fn run(world: &mut World, mut progress: impl FnMut(Time)) {
    let (sites, shards) = (world.setup.sites, world.setup.shards);
    let mut queue = Queue {
        world,
        agenda: Agenda::default(),
        conns: BTreeMap::new(),
        sites: vec![net::Site::default(); sites],
        shards: (0..shards).map(|_| None).collect(),
    };
    queue.obey();
    while let Some(next) = queue.world.next_time() {
        let now = queue.agenda.next_time().map_or(next, |own| own.min(next));
        progress(now);
        queue.world.run_due(now);
        queue.obey();
        match queue.agenda.pop_due(now) {
            Some(Due::Syn(key)) => queue.on_syn(key),
            Some(Due::Arrive(key, way)) => queue.on_arrival(key, way),
            Some(Due::Turn(shard)) => queue.on_turn(shard),
            None => {}
        }
        queue.obey();
    }
}

impl Queue<'_> {
    fn new_gateway(&self, index: usize, seed: [u8; 32]) -> Gateway {
        let (config, key) = (self.world.config.clone(), self.world.key.clone());
        Gateway::new(config, key, seed, self.world.clock(Clock::Shard(index)))
    }

    fn obey(&mut self) {
        while let Some(order) = self.world.orders.pop_front() {
            match order {
                Order::Dial(key, shard) => self.dial(key, shard),
                Order::Send(key, bytes) => self.transmit(key, Way::Up, net::Segment::Bytes(bytes)),
                Order::Close(key) => self.close_by_client(key),
                Order::Thaw(key) => self.read_by_client(key),
                Order::Stall(site, way, until) => self.sites[site].stall(way, until),
                Order::BlackHole(site, until) => self.black_hole(site, until),
                Order::Mend => self.sites.fill(net::Site::default()),
                Order::Start(index, seed) => {
                    self.shards[index] = Some(shard::Shard::new(self.new_gateway(index, seed)));
                    self.ask_for_turn(index);
                }
                Order::Crash(index) => self.crash(index),
                Order::Stop(index) => self.with_shard(index, |shard, now| shard.stop(now)),
                Order::Drain(index) => self.with_shard(index, |shard, now| shard.drain(now)),
                Order::Pause(index, fate, seed) => self.pause(index, fate, seed),
                Order::CarryOn(index) => self.carry_on(index),
                Order::Replace(index) => self.replace(index),
                Order::Keys(index, report) => {
                    self.with_shard(index, |shard, now| shard.gateway.handle_keys(now, 0, report));
                }
                Order::Deliver(index, events) => self.with_shard(index, |shard, now| {
                    events.into_iter().for_each(|event| shard.gateway.handle_store(now, event));
                }),
                Order::Call(index, id, call) => {
                    self.with_shard(index, |shard, now| shard.gateway.handle_call(now, id, call));
                }
                Order::Inspect(index) => {
                    if let Some(shard::Shard { gateway, .. }) = &self.shards[index] {
                        let (counters, inventory) = (gateway.counters(), gateway.inventory());
                        self.world.inspected(index, Status { counters, inventory });
                    }
                }
            }
        }
    }
}
