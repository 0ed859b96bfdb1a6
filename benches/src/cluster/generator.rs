//! A generator process, from both sides. It takes orders and gives news as lines of JSON.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use moorline_core::token::Key;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::crowd::Crowd;
use super::plan::Plan;
use super::roaming::Roaming;
use crate::measure::{Nanos, Process};
use crate::net::Fleet;
use crate::protocol::Moorline;
use crate::target;
use crate::workload::session;

/// The process that gives the orders keeps the time.
const UNTIL_TOLD: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// In which a double of the very last message would come.
const AFTERMATH: Duration = Duration::from_millis(300);

/// The first line that a generator is given.
#[derive(Deserialize, Serialize)]
pub(super) struct Brief {
    pub(super) url: String,
    pub(super) secret: String,
    pub(super) plan: Plan,
    pub(super) timeout: Duration,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) enum Order {
    /// The traffic counts from this time of the [`machine_clock`].
    Start(Nanos),
    /// Make no more messages.
    Halt,
    /// This much is to come, in all.
    Finish(Made),
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) enum News {
    /// Every client has its session and subscriptions.
    Joined,
    /// The calm is over, and all its messages have come.
    Calm,
    /// Every client has been cut off since this was last said, and has resumed and caught up.
    Back,
    Halted(Made),
    Finished(Tally),
}

/// Messages that a generator has made.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Made {
    pub(super) direct: u64,
    pub(super) broadcasts: u64,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Tally {
    /// Connections that ended after their client had caught up.
    pub(super) cuts: u64,
    /// Those that ended sooner.
    pub(super) failed_dials: u64,
    /// Publishes that were sent again because their answer had not come.
    pub(super) resent: u64,
    /// Each latency and its count: in the calm and afterwards, of broadcasts and of direct messages.
    pub(super) latencies: [[Vec<(Nanos, u64)>; 2]; 2],
}

/// A clock that reads the same in every process.
pub(super) fn machine_clock() -> Nanos {
    let reading = clock_gettime(ClockId::Monotonic);
    reading.tv_sec as Nanos * 1_000_000_000 + reading.tv_nsec as Nanos
}

/// A running generator. Dropping it kills it.
pub(super) struct Generator(Child);

impl Generator {
    /// Its news goes to `ears` with its number, and at last so does its reason for ending.
    pub(super) fn start(brief: &Brief, ears: Sender<(usize, Result<News>)>) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("generator").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child =
            command.stderr(Stdio::piped()).spawn().context("cannot start a generator")?;
        let (output, mut errors) = child.stdout.take().zip(child.stderr.take()).expect("piped");
        let number = brief.plan.generator;
        thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                _ = ears.send((number, serde_json::from_str(&line).map_err(Into::into)));
            }
            let mut reason = String::new();
            _ = errors.read_to_string(&mut reason);
            let reason = reason.trim().trim_start_matches("moorline-bench: ");
            _ = ears.send((number, Err(anyhow!("generator {number} ended: {reason}"))));
        });
        let mut generator = Self(child);
        generator.tell(brief);
        Ok(generator)
    }

    /// If it has ended, its news says why.
    pub(super) fn tell(&mut self, what: &impl Serialize) {
        _ = self.0.stdin.as_mut().map(|input| write_line(input, what));
    }

    pub(super) fn process(&self) -> Process {
        Process(self.0.id())
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Is a generator, until its input ends.
pub(crate) fn serve() -> Result<()> {
    let first = io::stdin().lines().next().context("`cluster` starts this, and briefs it")??;
    let Brief { url, secret, plan, timeout } = serde_json::from_str(&first)?;
    let (mouth, orders) = mpsc::channel();
    let reader = thread::spawn(move || {
        let orders = io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        orders.for_each(|order: Order| _ = mouth.send(order));
    });
    target::allow_sockets(plan.connections())?;
    let protocol = Roaming::new(Moorline::of_run(Key::new(secret.as_bytes())?, "cluster")?, plan);
    let mut fleet = Fleet::new(url.parse()?, protocol, timeout, Arc::default())?;
    let mut crowd = Crowd::new(plan, orders);
    fleet.run("running", UNTIL_TOLD, &mut crowd)?;
    crowd.is_finishing = true;
    fleet.run("finishing", Duration::ZERO, &mut crowd)?;
    session::hold(&mut fleet, AFTERMATH)?;
    say(&News::Finished(crowd.into_tally()))?;
    _ = reader.join();
    Ok(())
}

pub(super) fn say(news: &News) -> Result<()> {
    write_line(&mut io::stdout(), news)
}

fn write_line(to: &mut impl Write, what: &impl Serialize) -> Result<()> {
    Ok(to.write_all((serde_json::to_string(what)? + "\n").as_bytes())?)
}
