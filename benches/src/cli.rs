//! The command line. Each workload, and the target, declares its own options.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, Subcommand};
use serde::Serializer;

use crate::workload::Workload;
use crate::{compare, growth, payload, target};

/// Keeps every run bounded in time, and every sum of times far from overflow.
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// Puts load on a Moorline gateway, measures it, and checks that nothing was lost, doubled or
/// reordered.
///
/// By default it starts the `moorline` binary that lies beside it, on loopback and with a temporary
/// data directory, pins that to one core and itself to another, and stops it at the end. CPU time
/// (of all threads) and memory are read from /proc. A failed check ends the run with status 1 and
/// names the first violation.
#[derive(Debug, Parser)]
#[command(version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) job: Job,
    /// Print the result as one line of JSON
    #[arg(long, global = true, help_heading = "Run")]
    pub(crate) json: bool,
    /// Fail if a step, such as connecting or reading back, is not done this long after its time
    #[arg(long, global = true, help_heading = "Run", value_name = "TIME")]
    #[arg(default_value = "60s", value_parser = span)]
    pub(crate) timeout: Duration,
    #[command(flatten, next_help_heading = "Server")]
    pub(crate) target: target::Options,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Job {
    #[command(flatten)]
    Load(Workload),
    /// Send one large input of each kind, and one ten times as large: CPU and memory for each
    ///
    /// The first is at its default limit. Each goes to a new server whose limits allow it. A CPU
    /// ratio well above 10 is work that grows faster than its input.
    Growth(growth::Options),
    /// Run one node on a Redis that syncs each write: latency beside a bare write's, and Redis's costs
    ///
    /// It starts both. After bare writes it publishes at a fixed rate, opens sessions, and then
    /// publishes as in `publish`.
    Redis(crate::workload::redis::Options),
    /// Deliver to a webhook: rate and CPU per message, and memory while its backend is down
    ///
    /// Clients publish as in `publish`, while the backend answers 503. Then it comes up, and must
    /// get every message once, in order and unchanged.
    Webhook(crate::workload::webhook::Options),
    /// Replace the server's process under load, again and again: the longest stall
    ///
    /// A stall runs from the time a message was due until a subscriber has it. The old and the new
    /// process share the server's cores. A connection that is closed fails the run.
    Takeover(crate::workload::takeover::Options),
    /// Publish over the HTTP API, singly or in batches: rate, latency and CPU per message
    ///
    /// Each connection is kept alive and has one request in flight. Afterwards the channel is read
    /// back and compared with what was acknowledged.
    Http(crate::workload::http::Options),
    /// Publish and read with the Rust client, and then run `moorline sub` and `moorline pub`
    ///
    /// The generator's CPU is the client's, with the checks on what it gets.
    Clients(crate::workload::clients::Options),
    #[command(flatten)]
    Aging(crate::workload::aging::Workload),
    /// Measure Moorline beside its peers and the kernel's floor, and judge it by its targets
    ///
    /// Every workload runs on a new server of each kind, in rounds. Install the peers first with
    /// benches/peers/install. A failed check gives status 1; a missed target does not.
    Compare(compare::Options),
    /// Hold a full cluster under traffic, kill a node and drain another: memory, CPU and latency
    ///
    /// It starts Redis, the nodes, and a generator process for each, and pins nothing. Every client
    /// has a session, reads the broadcasts and a channel of its own, and publishes to a client of
    /// another node. Latency runs from the time a message was due. A missed target is no failure.
    Cluster(crate::cluster::Options),
    /// The clients of one node, which `cluster` starts
    #[command(hide = true)]
    Generator,
    /// The least that a server can do, which `compare` starts
    #[command(hide = true)]
    Floor {
        #[arg(long)]
        crowd: bool,
    },
}

const EXAMPLES: &str = "\
Examples:
  cargo build --release && target/release/moorline-bench publish
  moorline-bench publish --keys --channels 10000 --json
  moorline-bench fanout --burst 100
  moorline-bench compare --workloads burst --peers bun --rounds 1
  MOORLINE_SECRET=... moorline-bench idle --url ws://127.0.0.1:7400/ws --pid 4242";

/// Parses a count from 1 to a million.
pub(crate) fn count() -> RangedU64ValueParser<usize> {
    (1..=1_000_000).into()
}

/// Parses a count of messages, from 1 to a billion.
pub(crate) fn many() -> RangedU64ValueParser<usize> {
    (1..=1_000_000_000).into()
}

/// Parses the size of a message's data.
pub(crate) fn size() -> RangedU64ValueParser<usize> {
    (payload::MIN_SIZE as u64..=payload::MAX_SIZE as u64).into()
}

/// Parses a time such as `500ms` or `2m`.
pub(crate) fn span(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(span) if !span.is_zero() && span <= LONGEST => Ok(span),
        Ok(_) => Err("a time must be above zero and at most a day".into()),
        Err(cause) => Err(cause.to_string()),
    }
}

/// Writes a time as a number of seconds.
pub(crate) fn seconds<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(span.as_secs_f64())
}
