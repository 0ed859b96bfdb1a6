//! A whole gateway on real sockets and a real disk: a thread per shard, and one for the store.

mod accept;
mod api_port;
mod disk;
mod gate;
mod http;
mod inquiry;
mod key_sets;
mod metrics;
mod node;
mod secure;
mod start;
mod store_thread;
mod takeover;
mod threads;
mod webhooks;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use moorline_core::api::{Call, Response};
use moorline_core::config::Config;
use moorline_core::gateway::Capacity;
use moorline_core::token::Claims;
use tokio::sync::watch;

use crate::data_dir::{ApiKeys, Lock};
use crate::{os, shard};
use node::Node;
use secure::Secure;

/// A running gateway. It has threads of its own, so it needs no async runtime. Dropping it stops it.
#[derive(Debug)]
pub struct Server {
    addr: SocketAddr,
    api_addr: SocketAddr,
    node: Arc<Node>,
    secure: Secure,
    api_key: ApiKeys,
    config: Arc<Config>,
    capacity: Arc<Capacity>,
    shards: Vec<shard::Handle>,
    webhooks: Vec<webhooks::Handle>,
    gates: takeover::Gates,
    /// Set when it is to take no more clients, and no successor.
    leaving: watch::Sender<bool>,
    /// The process that has taken over.
    successor: watch::Sender<Option<u32>>,
    /// Set when the server is told to stop, or when any of its threads ends.
    stopping: watch::Sender<bool>,
    threads: Vec<JoinHandle<()>>,
    /// The one that hands over to a successor.
    incumbent: Option<JoinHandle<()>>,
    /// There is none until the process before has handed it over.
    lock: Option<Arc<Lock>>,
    data_dir: PathBuf,
}

impl Server {
    /// Where clients connect.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Where the HTTP API listens.
    pub fn api_addr(&self) -> SocketAddr {
        self.api_addr
    }

    /// The URL at which a client on this machine connects.
    pub fn url(&self) -> String {
        client_url(self.addr, self.secure.clients.is_some())
    }

    /// The base URL of the HTTP API, for a backend on this machine.
    pub fn api_url(&self) -> String {
        let scheme = if self.secure.api.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", reachable(self.api_addr))
    }

    /// The connection cap: `limits.connections`, or what the open-file limit leaves room for.
    pub fn most_connections(&self) -> usize {
        self.capacity.connections()
    }

    /// The key that the HTTP API wants.
    pub fn api_key(&self) -> &str {
        self.api_key.current.expose()
    }

    /// A token with exactly these claims.
    pub fn sign(&self, claims: &Claims) -> String {
        self.node.key.sign(claims)
    }

    /// A fresh token for `user`, who may subscribe and publish to channels that match the patterns.
    pub fn token(&self, user: &str, subscribe: &[&str], publish: &[&str]) -> String {
        let owned = |patterns: &[&str]| patterns.iter().map(|&pattern| pattern.into()).collect();
        self.sign(&Claims {
            subscribe: owned(subscribe),
            publish: owned(publish),
            ..fresh_claims(user)
        })
    }

    /// The settings that [`Call`]'s constructors need.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Serves a request of the HTTP API without the HTTP.
    pub async fn call(&self, call: Call) -> Response {
        self.shards[0].call(call).await
    }

    /// Resolves if one of the server's threads has panicked. It must then be dropped.
    pub async fn failed(&self) {
        stopped(self.stopping.subscribe()).await;
        if self.successor.borrow().is_some() {
            std::future::pending().await
        }
    }

    /// Resolves with the id of a process that has [taken over](crate::Settings::takeover). This
    /// server is then stopping, and must be dropped.
    pub async fn replaced(&self) -> u32 {
        let mut successor = self.successor.subscribe();
        let found = successor.wait_for(Option::is_some).await.ok().and_then(|pid| *pid);
        found.expect("the server keeps the sender")
    }

    /// Stops being ready and taking clients, and closes their connections with 1012 over
    /// `timeouts.drain`. The HTTP API is served until [`stop`](Self::stop), which should follow.
    pub async fn drain(&self) {
        self.leaving.send_replace(true);
        // A takeover that is under way ends first, one way or the other.
        self.gates.takeovers.clear().await;
        futures_util::future::join_all(self.shards.iter().map(shard::Handle::drain)).await;
    }

    /// Stops accepting, closes every connection with 1012, lets commits finish, and closes the store.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        self.leaving.send_replace(true);
        self.stopping.send_replace(true);
        // A shard that was stopped before it heard of a takeover's end would close what has moved.
        _ = self.incumbent.take().map(JoinHandle::join);
        self.shards.iter().for_each(shard::Handle::stop);
        // The store's thread ends once every shard's has.
        for thread in self.threads.drain(..).rev() {
            _ = thread.join();
        }
        if self.lock.is_some() && self.successor.borrow().is_none() {
            _ = std::fs::remove_file(self.data_dir.join(takeover::SOCKET));
        }
    }
}

async fn stopped(mut stopping: watch::Receiver<bool>) {
    _ = stopping.wait_for(|&stopping| stopping).await;
}

/// Claims for `user` with `iat` now and a random `jti`, and no rights yet.
pub fn fresh_claims(user: &str) -> Claims {
    let (iat, jti) = (os::wall_clock().seconds(), Some(os::random_text::<12>()));
    Claims { sub: user.into(), iat, jti, ..Claims::default() }
}

/// The URL at which a client on this machine reaches a gateway that listens on `addr`.
pub fn client_url(addr: SocketAddr, has_tls: bool) -> String {
    format!("{}://{}/ws", if has_tls { "wss" } else { "ws" }, reachable(addr))
}

fn reachable(mut addr: SocketAddr) -> SocketAddr {
    match addr {
        _ if !addr.ip().is_unspecified() => {}
        SocketAddr::V4(_) => addr.set_ip(std::net::Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => addr.set_ip(std::net::Ipv6Addr::LOCALHOST.into()),
    }
    addr
}
