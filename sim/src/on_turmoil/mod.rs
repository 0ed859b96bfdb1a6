//! The faithful driver: the runtime's real shards, each on a host of turmoil's network.
//!
//! Nothing here spawns a task or uses `select!`. Every host is one future, so turmoil's seed
//! decides the whole order and a panic ends the run, with no need for `--cfg tokio_unstable`.

mod network;
mod site;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use moorline::shard::{Accepted, Handle, Shard};
use moorline_core::time::Instant;
use rand::RngExt;
use tokio::sync::Notify;
use turmoil::net::TcpListener;

use crate::plan::Clock;
use crate::world::{Order, World};
use crate::{MS, Time};
use site::Site;

const TICK: Time = 10 * MS;
const PORT: u16 = 7400;
/// Segments that a stream holds, and also the accept backlog, whose overflow turmoil cannot take.
const CAPACITY: usize = 1024;

/// turmoil looks at every segment on a link whenever one is added, so storms are paced.
const DIALS_PER_TICK: usize = 180;

type Shared<T> = Rc<RefCell<T>>;
/// A question to a shard, which tells the world its answer.
type Question = Pin<Box<dyn Future<Output = ()>>>;

struct Node {
    /// The shard that its host runs when it next starts.
    next: Shared<Option<Shard>>,
    handle: Option<Handle>,
    questions: FuturesUnordered<Question>,
}

struct Net {
    sim: turmoil::Sim<'static>,
    world: Shared<World>,
    nodes: Vec<Node>,
    sites: Vec<Shared<Site>>,
    /// For each site whose links are held or cut, when that ends.
    faults: BTreeMap<usize, Time>,
}

fn node_name(index: usize) -> String {
    format!("node-{index}")
}

fn site_name(index: usize) -> String {
    format!("site-{index}")
}

pub(crate) fn run(world: &Shared<World>, mut progress: impl FnMut(Time)) {
    let mut net = Net::new(world);
    let mut now = 0;
    while world.borrow().next_time().is_some() {
        progress(now);
        world.borrow_mut().run_due(now);
        net.obey(now);
        net.sim.step().unwrap_or_else(|error| panic!("a host failed: {error}"));
        now += TICK;
    }
}

impl Net {
    fn new(world: &Shared<World>) -> Self {
        let setup = world.borrow().setup.clone();
        let mut sim = turmoil::Builder::new()
            .rng_seed(world.borrow_mut().rng.random())
            .epoch(SystemTime::UNIX_EPOCH)
            .simulation_duration(Duration::MAX)
            .tick_duration(Duration::from_micros(TICK))
            .min_message_latency(Duration::from_millis(setup.latency.0))
            .max_message_latency(Duration::from_millis(setup.latency.1))
            .ephemeral_ports(1024..=65535)
            .tcp_capacity(CAPACITY)
            .build();
        let mut node = |index| {
            let (next, world): (Shared<Option<Shard>>, _) = (Rc::default(), world.clone());
            let to_run = next.clone();
            sim.host(node_name(index), move || serve(index, to_run.take(), world.clone()));
            Node { next, handle: None, questions: FuturesUnordered::new() }
        };
        let nodes = (0..setup.shards).map(&mut node).collect();
        let site = |index| {
            let site = Rc::new(RefCell::new(Site::new(setup.shards, DIALS_PER_TICK / setup.sites)));
            let (own, world) = (site.clone(), world.clone());
            sim.host(site_name(index), move || site::run(own.clone(), world.clone()));
            site
        };
        let sites = (0..setup.sites).map(site).collect();
        Self { sim, world: world.clone(), nodes, sites, faults: BTreeMap::new() }
    }

    fn obey(&mut self, now: Time) {
        let over: Vec<_> =
            self.faults.iter().filter(|&(_, &until)| until <= now).map(|(&site, _)| site).collect();
        over.into_iter().for_each(|site| self.mend(site));
        let mut cx = Context::from_waker(Waker::noop());
        loop {
            for node in &mut self.nodes {
                while let Poll::Ready(Some(())) = node.questions.poll_next_unpin(&mut cx) {}
            }
            let orders = std::mem::take(&mut self.world.borrow_mut().orders);
            if orders.is_empty() {
                break;
            }
            orders.into_iter().for_each(|order| self.carry_out(order));
        }
        self.sites.iter().for_each(|site| site.borrow_mut().begin_tick());
    }

    fn carry_out(&mut self, order: Order) {
        let site = |key| self.sites[self.world.borrow().site_of(key)].borrow_mut();
        let world = self.world.clone();
        match order {
            Order::Dial(key, shard) => site(key).dial(key, shard),
            Order::Send(key, bytes) => site(key).change(key, |conn| conn.unsent.push_back(bytes)),
            Order::Close(key) => site(key).change(key, |conn| conn.is_closed = true),
            Order::Thaw(key) => site(key).change(key, |_| {}),
            // turmoil can hold a link only both ways.
            Order::Stall(site, _, until) => self.disturb(site, until, |sim, a, b| sim.hold(a, b)),
            Order::BlackHole(site, until) => {
                self.disturb(site, until, |sim, a, b| sim.partition(a, b))
            }
            Order::Mend => self
                .faults
                .keys()
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|site| self.mend(site)),
            Order::Start(index, seed) => {
                let (shard, handle) =
                    Shard::new(world.borrow().config.clone(), world.borrow().key.clone(), seed);
                let wants: Arc<[Notify]> = [Notify::new()].into();
                let (shard, node) = (shard.wanting_keys(wants.clone()), &mut self.nodes[index]);
                (*node.next.borrow_mut(), node.handle) = (Some(shard), Some(handle));
                self.sim.bounce(node_name(index));
                self.set_listening(index, true);
                self.ask(index, async move |_| {
                    loop {
                        wants[0].notified().await;
                        world.borrow_mut().keys_wanted(index);
                    }
                });
            }
            Order::Crash(index) => {
                (self.nodes[index].handle, self.nodes[index].questions) =
                    (None, FuturesUnordered::new());
                self.sim.crash(node_name(index));
                self.set_listening(index, false);
            }
            Order::Stop(index) => {
                self.nodes[index].handle.iter().for_each(Handle::stop);
                self.set_listening(index, false);
            }
            Order::Drain(index) => {
                self.ask(index, async |handle| {
                    handle.drain().await;
                    handle.stop();
                });
                self.set_listening(index, false);
            }
            Order::Pause(index, ..) => {
                self.nodes[index].handle.iter().for_each(|it| drop(it.pause()))
            }
            Order::CarryOn(index) | Order::Replace(index) => {
                self.nodes[index].handle.iter().for_each(Handle::carry_on);
            }
            Order::Keys(index, report) => {
                self.nodes[index].handle.iter().for_each(|it| it.deliver_keys(0, report.clone()));
            }
            Order::Deliver(index, events) => {
                if let Some(handle) = &self.nodes[index].handle {
                    handle.deliver(events);
                }
            }
            Order::Call(index, id, call) => self.ask(index, async move |handle| {
                let response = handle.call(call).await;
                world.borrow_mut().answered(id, &response);
            }),
            Order::Inspect(index) => self.ask(index, async move |handle| {
                let status = handle.status().await;
                status.into_iter().for_each(|status| world.borrow_mut().inspected(index, status));
            }),
        }
    }

    fn ask(&mut self, index: usize, question: impl AsyncFnOnce(Handle) + 'static) {
        let node = &mut self.nodes[index];
        if let Some(handle) = node.handle.clone() {
            node.questions.push(Box::pin(async move { question(handle).await }));
        }
    }

    fn set_listening(&mut self, node: usize, is_listening: bool) {
        self.sites.iter().for_each(|site| site.borrow_mut().is_listening[node] = is_listening);
    }

    fn disturb(
        &mut self,
        site: usize,
        until: Time,
        fault: impl Fn(&turmoil::Sim<'_>, String, String),
    ) {
        (0..self.nodes.len()).for_each(|node| fault(&self.sim, site_name(site), node_name(node)));
        self.sites[site].borrow_mut().is_cut_off = true;
        self.faults.insert(site, until);
    }

    fn mend(&mut self, site: usize) {
        for node in 0..self.nodes.len() {
            self.sim.release(site_name(site), node_name(node));
            self.sim.repair(site_name(site), node_name(node));
        }
        self.sites[site].borrow_mut().is_cut_off = false;
        self.faults.remove(&site);
    }
}

async fn serve(index: usize, shard: Option<Shard>, world: Shared<World>) -> turmoil::Result {
    if let Some(shard) = shard {
        let listener = TcpListener::bind(("0.0.0.0", PORT)).await?;
        let streams = futures_util::stream::unfold(listener, async |listener| {
            listener.accept().await.ok().map(|(stream, _)| (Accepted::bare(stream), listener))
        });
        let store = |requests| world.borrow_mut().request(index, requests);
        let wall_clock = || world.borrow().clock(Clock::Shard(index)).wall;
        shard.run(Instant::ORIGIN, network::Streams::default(), streams, store, wall_clock).await;
    }
    // A host that has ended no longer takes the segments that are sent to it.
    std::future::pending().await
}
