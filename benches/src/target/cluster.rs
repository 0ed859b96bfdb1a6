//! A Redis that syncs every write, and nodes on it. Nothing is pinned.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tempfile::TempDir;

use super::child::Child;
use super::redis::Redis;
use super::{Options, random_secret};
use crate::measure::Process;
use crate::net::Endpoint;

/// A node that leaves is replaced by a new one at its address, as a supervisor would have it. The
/// others have no open files to spare for its clients.
pub(crate) struct Cluster<'a> {
    nodes: Vec<(Child, SocketAddr)>,
    /// The one that is being drained.
    leaver: Option<Child>,
    redis: Redis,
    directory: TempDir,
    options: &'a Options,
    secrets: [String; 2],
    timeout: Duration,
    started: usize,
}

impl<'a> Cluster<'a> {
    pub(crate) fn start(
        options: &'a Options,
        redis_server: &Path,
        nodes: usize,
        timeout: Duration,
    ) -> Result<Self> {
        options.refuse_tls()?;
        let mut cluster = Self {
            nodes: Vec::new(),
            leaver: None,
            redis: Redis::start(redis_server, options, timeout)?,
            directory: options.directory()?,
            options,
            secrets: [random_secret()?, random_secret()?],
            timeout,
            started: 0,
        };
        for _ in 0..nodes {
            let node = cluster.start_node((Ipv4Addr::LOCALHOST, 0).into())?;
            cluster.nodes.push(node);
        }
        Ok(cluster)
    }

    pub(crate) fn secret(&self) -> &str {
        &self.secrets[0]
    }

    pub(crate) fn urls(&self) -> impl Iterator<Item = String> {
        self.nodes.iter().map(|(_, address)| format!("ws://{address}/ws"))
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = Process> {
        self.nodes.iter().map(|(node, _)| node.process())
    }

    pub(crate) fn redis(&self) -> Process {
        self.redis.process()
    }

    pub(crate) fn show_logs(&self) {
        self.nodes.iter().for_each(|(node, _)| node.show_log());
    }

    /// Sends a node SIGKILL, and then starts another.
    pub(crate) fn kill(&mut self, node: usize) -> Result<()> {
        self.nodes[node].0.signal(Signal::KILL)?;
        self.nodes[node] = self.start_node(self.nodes[node].1)?;
        Ok(())
    }

    /// Starts another node, and then sends this one SIGTERM.
    pub(crate) fn drain(&mut self, node: usize) -> Result<()> {
        let new = self.start_node(self.nodes[node].1)?;
        let (old, _) = std::mem::replace(&mut self.nodes[node], new);
        self.leaver.insert(old).signal(Signal::TERM)
    }

    /// Waits until the node that was drained has ended.
    pub(crate) fn see_off(&mut self) -> Result<()> {
        let ended = self.leaver.take().map_or(Ok(()), |mut node| node.await_exit(self.timeout));
        ended.context("the drained node")
    }

    fn start_node(&mut self, address: SocketAddr) -> Result<(Child, SocketAddr)> {
        self.started += 1;
        let home = self.directory.path().join(format!("node-{}", self.started));
        std::fs::create_dir(&home)?;
        let mut command = self.options.serve(&home, &address.to_string(), &self.secrets, "")?;
        command.args(["--reuse-port", "--redis-url", &self.redis.url]);
        let node = Child::spawn(command, home.join("log"))?;
        let endpoint: Endpoint =
            node.url(self.timeout).inspect_err(|_| node.show_log())?.parse()?;
        Ok((node, endpoint.address))
    }
}
