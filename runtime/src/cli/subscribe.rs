//! `moorline sub`.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use futures_util::FutureExt;
use moorline::client::{self, Config, Gap, GapReason, Item, Position, State, Status, Subscription};
use moorline::core::wire::json;
use moorline::{Claims, Settings};
use tokio::sync::watch;

use super::note;
use super::target::{self, Target};

/// Lines that are ready together are written together, up to this many bytes.
const BURST: usize = 1024 * 1024;

#[derive(clap::Args)]
#[command(after_help = "\
It prints one line of JSON for each message, from now on unless told otherwise, and follows the \
channel across restarts of the gateway. Gaps and reconnects are reported on standard error.

Examples:
  moorline sub news --last 10
  moorline sub orders --cursor billing | jq .data")]
pub(super) struct Subscribe {
    /// The channel
    #[arg(value_parser = target::name)]
    channel: String,
    /// Start after this offset; 0 is the channel's start
    #[arg(long, value_name = "N")]
    after: Option<u64>,
    /// Start with the newest N messages
    #[arg(long, value_name = "N", conflicts_with_all = ["after", "cursor"])]
    last: Option<u64>,
    /// Go on from the user's cursor of this name, and move it past each message printed
    #[arg(long, value_name = "NAME", value_parser = target::name)]
    cursor: Option<String>,
    /// Stop after N messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    target: Target,
}

impl Subscribe {
    pub(super) async fn run(self, settings: Settings, is_listen_set: bool) -> Result<()> {
        let Self { channel, after, last, cursor, count, target } = self;
        let mut interrupted = std::pin::pin!(super::interrupted()?);
        let rights = Claims { subscribe: vec![channel.clone()], ..Claims::default() };
        let client = tokio::select! {
            () = &mut interrupted => return Ok(()),
            client = target.connect(settings, is_listen_set, rights, Config::default()) => client?,
        };
        tokio::spawn(report_reconnects(client.watch()));

        let acks = cursor.is_some();
        let start = client::Subscribe {
            after: after.map(Position::trusted),
            cursor,
            last,
            redeliver: false,
        };
        // It must outlive the printing, so that closing waits for its acks.
        let mut subscription = None;
        let printing = async {
            let subscription = subscription.insert(client.subscribe(&channel, start).await?);
            print(subscription, count.unwrap_or(u64::MAX), acks).await
        };
        let outcome = tokio::select! {
            () = interrupted => Ok(()),
            outcome = printing => outcome,
        };
        let closed = tokio::select! {
            () = super::interrupted()? => Ok(()),
            closed = client.close() => closed,
        };
        outcome?;
        if acks { closed.context("the cursor may be behind what was printed") } else { Ok(()) }
    }
}

/// Prints `left` messages, or until nobody reads them.
async fn print(subscription: &mut Subscription, mut left: u64, acks: bool) -> Result<()> {
    let mut lines = Vec::new();
    while left > 0 {
        lines.clear();
        let mut reached = None;
        let Some(mut item) = subscription.next().await else { break };
        let ended = loop {
            let taken = match item {
                Ok(taken) => taken,
                Err(error) => break Err(error),
            };
            reached = taken.position().or(reached);
            match taken {
                Item::Message(message) => {
                    push_line(&mut lines, &message);
                    left -= 1;
                }
                Item::Gap(gap) => report_gap(gap),
                Item::Signal(_) | Item::Presence(_) => {}
            }
            let has_room = left > 0 && lines.len() < BURST;
            match has_room.then(|| subscription.next().now_or_never()) {
                Some(Some(Some(next))) => item = next,
                _ => break Ok(()),
            }
        };
        // On another thread, so that a full pipe holds up neither heartbeats nor Ctrl-C.
        let write = move || {
            io::stdout().write_all(&lines).and_then(|()| io::stdout().flush()).map(|()| lines)
        };
        lines = match tokio::task::spawn_blocking(write).await? {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
            written => written.context("cannot write to standard output")?,
        };
        ended?;
        if let Some(position) = reached.filter(|_| acks) {
            subscription.ack(position)?;
        }
    }
    Ok(())
}

/// `data` is as published, and may span lines. JSON has raw line ends only where a space may be.
fn push_line(lines: &mut Vec<u8>, message: &client::Message) {
    let start = lines.len();
    json::value(lines, message);
    // Storing every byte lets the compiler take many at a time.
    for byte in &mut lines[start..] {
        *byte = if matches!(*byte, b'\n' | b'\r') { b' ' } else { *byte };
    }
    lines.push(b'\n');
}

fn report_gap(gap: Gap) {
    let why = match gap.reason {
        GapReason::Expired => "messages have expired",
        GapReason::Reset => "the position is not in this channel's log, which may have been reset",
    };
    note(&format!("gap: {why}; going on after offset {}", gap.position.offset));
}

/// Says once that the connection is lost, and once that it is back.
async fn report_reconnects(mut status: watch::Receiver<Status>) -> Option<()> {
    let mut connections = 1;
    loop {
        let is_lost = |now: &Status| now.state != State::Connected || now.connections > connections;
        let lost = status.wait_for(is_lost).await.ok()?.clone();
        if matches!(lost.state, State::Closed | State::Failed) {
            return None;
        }
        note(&format!("{}; reconnecting", lost.last_error?));
        connections = status.wait_for(|now| now.connections > connections).await.ok()?.connections;
        note("reconnected");
    }
}
