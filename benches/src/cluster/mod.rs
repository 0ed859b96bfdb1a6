//! Many nodes on one Redis, held full under traffic while one is killed and another drained.
//!
//! This process only directs and measures. Each node has a [`generator`] process, which follows the
//! [`plan`] and checks what its clients see.

mod crowd;
pub(crate) mod generator;
mod member;
mod plan;
mod report;
mod roaming;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::Serialize;

use self::generator::{Brief, Generator, Made, News, Order, machine_clock};
use self::plan::Plan;
use self::report::{Load, Memory, Report, Traffic};
use crate::cli;
use crate::measure::{Process, nanos};
use crate::target::{self, Cluster};
use crate::workload::session::CONNECT_TIME;

/// The share of a process's open files that its clients take, unless `--nodes` is given.
const FILL_PERCENT: u64 = 85;
/// Idle generators look for orders ten times a second, and all must know the start before it comes.
const NOTICE: Duration = Duration::from_millis(200);

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Connections to hold, rounded up to the same number for each node
    #[arg(long, value_name = "N", default_value_t = 102_000, value_parser = cli::count())]
    connections: usize,
    /// Nodes, each with a generator process [default: as few as the open-file limit allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    nodes: Option<u8>,
    /// How long to hold them before the first fault
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = cli::span)]
    #[serde(rename = "seconds", serialize_with = "cli::seconds")]
    duration: Duration,
    /// Direct messages a second, each from a client of one node to a client of the next
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = cli::count())]
    rate: usize,
    /// The time from one broadcast to the next
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = cli::span)]
    #[serde(rename = "broadcast_every_seconds", serialize_with = "cli::seconds")]
    broadcast_every: Duration,
    /// Bytes of data in each message
    #[arg(long, value_name = "BYTES", default_value_t = 128, value_parser = cli::size())]
    size: usize,
    /// The Redis or Valkey program to start
    #[arg(long, value_name = "PATH", default_value = "redis-server")]
    redis_server: PathBuf,
}

pub(crate) fn run<'a>(
    options: &'a Options,
    target: &target::Options,
    timeout: Duration,
    interrupted: &AtomicBool,
) -> Result<Report<'a>> {
    let room = (rlimit::increase_nofile_limit(u64::MAX)? * FILL_PERCENT / 100) as usize;
    let nodes = options.nodes.map_or(options.connections.div_ceil(room), usize::from);
    let plan = Plan {
        generator: 0,
        generators: nodes,
        clients: options.connections.div_ceil(nodes),
        rate: options.rate,
        every: nanos(options.broadcast_every),
        calm: nanos(options.duration),
        size: options.size,
    };
    target::allow_sockets(plan.clients + 1)?;
    let mut cluster = Cluster::start(target, &options.redis_server, nodes, timeout)?;
    let (ears, news) = mpsc::channel();
    let generators = cluster.urls().enumerate().map(|(generator, url)| {
        let (secret, plan) = (cluster.secret().into(), Plan { generator, ..plan });
        Generator::start(&Brief { url, secret, plan, timeout }, ears.clone())
    });
    let generators = generators.collect::<Result<_>>()?;
    let mut director = Director { plan, generators, news, timeout, interrupted };
    director.direct(options, &mut cluster).inspect_err(|_| cluster.show_logs())
}

struct Director<'a> {
    plan: Plan,
    generators: Vec<Generator>,
    news: Receiver<(usize, Result<News>)>,
    timeout: Duration,
    interrupted: &'a AtomicBool,
}

impl Director<'_> {
    fn direct<'a>(&mut self, options: &'a Options, cluster: &mut Cluster) -> Result<Report<'a>> {
        let nodes = self.generators.len();
        let (began, allowed) = (Instant::now(), CONNECT_TIME * options.connections as u32);
        self.gather("connecting", allowed, nodes, |_, it| {
            matches!(it, News::Joined).then_some(())
        })?;
        let connecting_seconds = began.elapsed().as_secs_f64();

        let sides = [
            cluster.nodes().collect(),
            vec![cluster.redis()],
            Vec::from_iter(self.generators.iter().map(Generator::process)),
        ];
        let (began, before) = (Instant::now(), cpu_seconds(&sides)?);
        self.tell_all(Order::Start(machine_clock() + nanos(NOTICE)));
        self.gather("holding", options.duration, nodes, |_, it| {
            matches!(it, News::Calm).then_some(())
        })?;
        let cpu_percent_of_core = Load::new(before, cpu_seconds(&sides)?, began.elapsed());
        let memory = Memory::of(cluster)?;

        let began = Instant::now();
        cluster.kill(0)?;
        self.await_return("killing a node", 0)?;
        let back_after_kill_seconds = began.elapsed().as_secs_f64();

        let (began, drained) = (Instant::now(), 1 % nodes);
        cluster.drain(drained)?;
        self.await_return("draining a node", drained)?;
        let back_after_drain_seconds = began.elapsed().as_secs_f64();
        cluster.see_off()?;
        let memory_after_faults = Memory::of(cluster)?;

        Ok(Report {
            settings: options,
            nodes,
            connections: nodes * self.plan.clients + 1,
            connecting_seconds,
            memory,
            memory_after_faults,
            cpu_percent_of_core,
            back_after_kill_seconds,
            back_after_drain_seconds,
            traffic: self.finish()?,
        })
    }

    /// Stops the traffic, and has each generator wait for all that the others made for it.
    fn finish(&mut self) -> Result<Traffic> {
        let nodes = self.generators.len();
        self.tell_all(Order::Halt);
        let made = self.gather("stopping", Duration::ZERO, nodes, |_, news| match news {
            News::Halted(made) => Some(made),
            _ => None,
        })?;
        let broadcasts = made.iter().map(|made| made.broadcasts).sum();
        for (generator, process) in self.generators.iter_mut().enumerate() {
            let direct = made[Plan { generator, ..self.plan }.sender().generator].direct;
            process.tell(&Order::Finish(Made { direct, broadcasts }));
        }
        // A generator's own time runs out first, and it names what is missing.
        let tallies = self.gather("checking", self.timeout, nodes, |_, news| match news {
            News::Finished(tally) => Some(tally),
            _ => None,
        })?;
        let direct = made.iter().map(|made| made.direct).sum();
        Ok(Traffic::new(Made { direct, broadcasts }, &tallies))
    }

    fn tell_all(&mut self, order: Order) {
        self.generators.iter_mut().for_each(|generator| generator.tell(&order));
    }

    fn await_return(&self, step: &str, node: usize) -> Result<()> {
        let allowed = CONNECT_TIME * self.plan.clients as u32;
        let is_back = |from, news| (from == node && matches!(news, News::Back)).then_some(());
        self.gather(step, allowed, 1, is_back).map(drop)
    }

    /// Waits for `count` pieces of news that `pick` takes, and gives them by generator.
    fn gather<T>(
        &self,
        step: &str,
        planned: Duration,
        count: usize,
        pick: impl Fn(usize, News) -> Option<T>,
    ) -> Result<Vec<T>> {
        eprintln!("moorline-bench: {step}");
        let (deadline, mut picked) = (Instant::now() + planned + self.timeout, Vec::new());
        while picked.len() < count {
            let heard = self.news.recv_timeout(NOTICE);
            ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
            match heard {
                Ok((from, news)) => {
                    picked.extend(pick(from, news.context(step.to_owned())?).map(|it| (from, it)));
                }
                Err(_) if Instant::now() < deadline => {}
                Err(_) => bail!("{step}: not done in time (--timeout)"),
            }
        }
        picked.sort_by_key(|(from, _)| *from);
        Ok(picked.into_iter().map(|(_, it)| it).collect())
    }
}

fn cpu_seconds(sides: &[Vec<Process>; 3]) -> Result<[f64; 3]> {
    let sum = |side: &Vec<Process>| side.iter().map(|it| it.cpu()).sum::<Result<f64>>();
    Ok([sum(&sides[0])?, sum(&sides[1])?, sum(&sides[2])?])
}
