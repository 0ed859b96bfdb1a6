//! The side of the running process.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use moorline_core::gateway::handover::{
    API_WAIT, Deal, LARGEST_PARCEL, LONGEST_PAUSE, Terms, WEBHOOK_WAIT,
};
use tokio::time::timeout;

use super::super::accept::Lobby;
use super::super::store_thread::Custody;
use super::Gates;
use super::line::{self, Line, Message, PROTOCOL};
use crate::data_dir::Lock;
use crate::shard::Handle;

/// For the new process to get ready, while this one serves as usual.
const PREPARATION: Duration = Duration::from_secs(10);
/// For accepted streams to reach their shards, which they do at once unless TLS handshakes crowd them.
const ARRIVALS: Duration = Duration::from_millis(100);
/// For a last word, which is small.
const FAREWELL: Duration = Duration::from_millis(100);
/// The pause when accepting fails, most likely for want of descriptors.
const RESPITE: Duration = Duration::from_secs(1);

/// All that a takeover needs of the running gateway.
pub(in crate::server) struct Incumbent {
    pub terms: Terms,
    /// For clients, and for the API.
    pub listeners: [OwnedFd; 2],
    pub shards: Vec<Handle>,
    pub gates: Gates,
    pub api: Arc<Lobby>,
    pub store: Custody,
}

/// The shards send their parcels themselves, since only they can lend their descriptors.
#[derive(Clone)]
struct Shared(Arc<Mutex<Line>>);

impl Shared {
    fn get(&self) -> MutexGuard<'_, Line> {
        self.0.lock().expect("nothing panics while it holds the line")
    }
}

impl Incumbent {
    /// Hears successors in turn until it is `leaving`, or one has taken over, whose process id it
    /// gives. The shards must then be told to leave. It blocks, and so needs a thread of its own.
    pub(in crate::server) async fn await_successor(
        &self,
        listener: UnixListener,
        lock: &Lock,
        leaving: impl Future<Output = ()>,
    ) -> Option<u32> {
        let listener = listener.set_nonblocking(true).map(|()| listener);
        let listener = listener.and_then(tokio::net::UnixListener::from_std);
        let listener = listener.expect("a new runtime can watch a socket");
        let mut leaving = std::pin::pin!(leaving);
        loop {
            let (accepted, _pass) = tokio::select! {
                biased;
                () = &mut leaving => return None,
                called = async { (listener.accept().await, self.gates.takeovers.enter().await) } => called,
            };
            let (line, user, pid) = match accepted.and_then(|(stream, _)| greet(stream)) {
                Ok(caller) => caller,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a takeover");
                    tokio::time::sleep(RESPITE).await;
                    continue;
                }
            };
            let Err(error) = self.hand_over(&line, user, &listener, lock).await else {
                return Some(pid);
            };
            self.shards.iter().for_each(Handle::carry_on);
            self.gates.open();
            let reason = line::explain(&error, "new");
            tracing::warn!(pid, reason, "a takeover has failed; carrying on");
            line.get().allow(FAREWELL);
            _ = line.get().say(&Message::Refused { reason }, &[]);
        }
    }

    async fn hand_over(
        &self,
        line: &Shared,
        user: u32,
        own: &impl AsFd,
        lock: &Lock,
    ) -> io::Result<()> {
        let (connections, deal) = self.negotiate(line, user).await?;
        let [clients, api] = &self.listeners;
        let listeners = [clients.as_fd(), api.as_fd(), own.as_fd()];
        line.get().say(&Message::Offer { connections }, &listeners)?;
        match line.get().receive()?.message {
            Message::Go => tracing::info!(connections, "handing over to a new process"),
            other => return Err(line::out_of_turn(&other)),
        }

        // What does not end in time is cut short only if the takeover succeeds.
        _ = timeout(WEBHOOK_WAIT, self.gates.webhooks.clear()).await;
        self.shards.iter().for_each(Handle::warn);
        _ = timeout(API_WAIT, self.gates.api.clear()).await;
        _ = timeout(ARRIVALS, self.gates.clients.clear()).await;

        let paused = Instant::now();
        line.get().allow(LONGEST_PAUSE);
        let sent = async {
            let moved = self.send_connections(line, deal).await?;
            io::Result::Ok((moved, self.store.hold().await))
        };
        let late = |_| io::Error::other("the store did not finish its commits in time");
        let (moved, mut store) = timeout(LONGEST_PAUSE, sent).await.map_err(late)??;
        let mut line = line.get();
        line.say(&Message::End, &[])?;
        match line.receive()?.message {
            Message::Ready => line.allow(FAREWELL),
            other => return Err(line::out_of_turn(&other)),
        }
        line.say(&Message::Commit, &[lock.as_fd()])?;
        drop(store.take());
        // The new process's close of one of them would reach nobody while it is open here.
        drop(self.api.guests().split_off(0));
        let paused_ms = paused.elapsed().as_millis();
        tracing::info!(moved, paused_ms, "a new process has taken over");
        Ok(())
    }

    async fn negotiate(&self, line: &Shared, user: u32) -> io::Result<(usize, Deal)> {
        // It would get every connection, and its files would be closed to the processes after it.
        let own = rustix::process::geteuid().as_raw();
        if user != own {
            return Err(io::Error::other(format!("it runs as user {own}, and not as {user}")));
        }
        let terms = match line.get().receive()?.message {
            Message::Hello { protocol: PROTOCOL, terms } => terms,
            Message::Hello { protocol, .. } => {
                return Err(io::Error::other(format!(
                    "it hands over in version {PROTOCOL}, not {protocol}; this needs a stop and a start"
                )));
            }
            other => return Err(line::out_of_turn(&other)),
        };
        let counts = self.shards.iter().map(|shard| shard.look(|it| it.vitals().connections));
        let connections = join_all(counts).await.into_iter().flatten().sum();
        Ok((connections, self.terms.deal(connections, &terms).map_err(io::Error::other)?))
    }

    /// Gives the number of clients' connections that were sent.
    async fn send_connections(&self, line: &Shared, deal: Deal) -> io::Result<usize> {
        // All settle before any packs, so that none misses a signal that another has passed on.
        join_all(self.shards.iter().map(Handle::pause)).await;
        let packing = self.shards.iter().filter_map(|shard| {
            let line = line.clone();
            Some(
                shard.pack(deal.parcel?, move |it, fds| line.get().send(&Message::Parcel, it, fds)),
            )
        });
        let moved = try_join_all(packing).await?.into_iter().sum();
        for streams in self.api.guests().chunks(LARGEST_PARCEL).filter(|_| deal.moves_api) {
            let streams: Vec<_> = streams.iter().map(AsFd::as_fd).collect();
            line.get().say(&Message::Api, &streams)?;
        }
        Ok(moved)
    }
}

/// The line to a caller, its user and its process.
fn greet(stream: tokio::net::UnixStream) -> io::Result<(Shared, u32, u32)> {
    let (caller, stream) = (stream.peer_cred()?, stream.into_std()?);
    stream.set_nonblocking(false)?;
    let line = Shared(Arc::new(Mutex::new(Line::new(stream, PREPARATION))));
    Ok((line, caller.uid(), caller.pid().unwrap_or_default() as u32))
}
