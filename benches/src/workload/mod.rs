//! What clients do. A workload is a few [`Step`](crate::net::Step)s, some of them measured.

pub(crate) mod abuse;
pub(crate) mod aging;
mod broadcast;
pub(crate) mod clients;
pub(crate) mod delivery;
pub(crate) mod fanout;
pub(crate) mod http;
pub(crate) mod idle;
pub(crate) mod publish;
mod read_back;
pub(crate) mod redis;
pub(crate) mod resume;
pub(crate) mod session;
mod site;
pub(crate) mod storm;
pub(crate) mod takeover;
pub(crate) mod webhook;

use anyhow::Result;
use clap::Subcommand;
use serde::Serialize;

pub(crate) use self::site::Setup;
use crate::measure::{Cost, Percentiles, Process};
use crate::net::Fleet;
use crate::protocol::{Client, Protocol};

/// A workload with its options.
#[derive(Debug, Serialize, Subcommand)]
#[serde(untagged)]
pub(crate) enum Workload {
    /// Hold many quiet connections: memory, set-up CPU and idle CPU
    ///
    /// Each connection has a session of its own user, one shared and one private subscription, and
    /// answers heartbeats. Memory is the growth of the server's resident set, which leaves out the
    /// kernel's share of each socket. At the end one broadcast must reach every connection.
    Idle(idle::Options),
    /// Publish as fast as the server acknowledges: rate, latency and CPU per publish
    ///
    /// Each connection keeps a number of publishes in flight; latency runs from sending one to its
    /// answer. Answers must come in order and use each offset once, with no holes. After the timed
    /// part the channels are read back and compared with what was acknowledged.
    Publish(publish::Options),
    /// Deliver one channel to many subscribers: rate, latency and CPU per delivery
    ///
    /// One publisher sends at a fixed rate, or in bursts. Latency runs from the time a message was
    /// due, not from when it could be sent, so a stall counts against every message that it holds
    /// up. Every subscriber must get every message once, in order and unchanged.
    Fanout(fanout::Options),
    /// Deliver to many connections, each on a channel of its own: latency from publish to delivery
    ///
    /// A few publishers send at a fixed rate in all, to one connection after another. Latency runs
    /// from the time a message was due. Each must arrive once, in order and unchanged.
    Delivery(delivery::Command),
    /// Resume sessions at the pace that the server takes them: CPU per resume
    ///
    /// Each dials, resumes, subscribes to its two channels again, and gets the one message that it
    /// missed. Unlike in `storm`, the cut is not counted.
    Resume(resume::Options),
    /// Cut every connection at once: the time until all have resumed
    ///
    /// Each waits as the client libraries do, dials, resumes its session and subscribes to its two
    /// channels again. It is back once it has the message that was published during the cut.
    Storm(storm::Options),
    /// Measure a well-behaved client among stalled, slow and flooding ones: latency and memory
    ///
    /// It publishes 200 messages a second to a subscriber, first alone and then during the abuse.
    /// Latency runs from the time a message was due. Abusers that are closed dial again.
    Abuse(abuse::Options),
}

/// The figures of a run that passed its checks.
#[derive(Debug, Serialize)]
#[serde(tag = "workload", rename_all = "lowercase")]
pub(crate) enum Outcome {
    Idle(idle::Outcome),
    Publish(Throughput),
    Fanout(Throughput),
    Delivery(Throughput),
    Resume(Cost),
    Storm(storm::Outcome),
    Abuse(abuse::Outcome),
}

/// The figures of a workload that moves messages.
#[derive(Debug, Serialize)]
pub(crate) struct Throughput {
    #[serde(flatten)]
    pub(crate) cost: Cost,
    pub(crate) latency_ms: Percentiles,
}

impl Workload {
    /// How many connections it opens.
    pub(crate) fn connections(&self) -> usize {
        match self {
            Self::Idle(options) => options.connections + 1,
            Self::Publish(options) => options.connections + read_back::readers(options.channels),
            Self::Fanout(options) => options.subscribers + 1,
            Self::Delivery(options) => options.load.sockets(),
            Self::Resume(options) => options.connections + 1,
            Self::Storm(options) => options.connections + 1,
            Self::Abuse(options) => options.connections(),
        }
    }

    /// If it is about inboxes, the client whose inbox stands for the first shared channel.
    pub(crate) fn first_inbox(&self) -> Option<Client> {
        match self {
            Self::Delivery(options) if options.inboxes => Some(options.load.publishers),
            _ => None,
        }
    }

    /// Runs it on a new `fleet`, and ends the sessions that it opened.
    pub(crate) fn run(
        &self,
        fleet: &mut Fleet<impl Protocol + Clone + Send>,
        server: Option<Process>,
    ) -> Result<Outcome> {
        let outcome = match self {
            Self::Idle(options) => Outcome::Idle(idle::run(options, fleet, server, || Ok(()))?),
            Self::Publish(options) => Outcome::Publish(publish::run(options, fleet, server)?),
            Self::Fanout(options) => Outcome::Fanout(fanout::run(options, fleet, server)?),
            Self::Delivery(options) => {
                Outcome::Delivery(delivery::run(&options.load, fleet, server)?)
            }
            Self::Resume(options) => Outcome::Resume(resume::run(options, fleet, server)?),
            Self::Storm(options) => Outcome::Storm(storm::run(options, fleet, server)?),
            Self::Abuse(options) => Outcome::Abuse(abuse::run(options, fleet, server)?),
        };
        session::leave(fleet)?;
        Ok(outcome)
    }
}
