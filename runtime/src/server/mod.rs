//! A whole gateway on real sockets and a real disk: a thread per shard, and one for the store.

mod accept;
mod api_port;
mod disk;
mod http;
mod key_sets;
mod metrics;
mod node;
mod secure;
mod store_thread;
mod webhooks;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use moorline_core::api::{Call, Response};
use moorline_core::config::Config;
use moorline_core::gateway::Capacity;
use moorline_core::token::Claims;
use tokio::sync::watch;

use crate::data_dir::{ApiKeys, DataDir, Lock};
use crate::shard::{self, Shard};
use crate::{Error, Settings, os};
use accept::{Door, Port};
use api_port::ApiPort;
use node::Node;
use secure::Secure;

/// How long requests of the HTTP API get to finish once their shard has stopped.
const API_GRACE: Duration = Duration::from_secs(2);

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
    /// Set when the server is told to stop, or when any of its threads ends.
    stopping: watch::Sender<bool>,
    threads: Vec<JoinHandle<()>>,
    _lock: Lock,
}

impl Server {
    /// Opens the data directory, listens on both ports and starts serving.
    pub fn start(settings: Settings) -> Result<Self, Error> {
        settings.config.check()?;
        let secure = Secure::load(&settings)?;
        let dir = DataDir::new(&settings.data_dir);
        let lock = dir.lock()?;
        let config = Arc::new(settings.config);
        let threads = settings.threads.max(1);
        let files =
            rlimit::Resource::NOFILE.get_soft().map_err(Error::io("read the file limit"))?;
        let capacity = Arc::new(Capacity::new(&config, threads, files as usize)?);
        let drivers = config.webhooks.iter().map(|it| webhooks::Driver::new(&config, it));
        let (drivers, webhooks): (Vec<_>, Vec<_>) = drivers.collect::<Result<_, _>>()?;
        // To the store, the webhooks are shards that come after the others.
        let store = store_thread::open(&dir.database(), config.clone(), threads + webhooks.len())?;
        let key = dir.secret_or_new(settings.secret, settings.old_secret)?;
        let api_key = dir.api_keys_or_new(settings.api_key, settings.old_api_key)?;
        let key_sets = key_sets::KeySets::new(&config.issuers)?;
        let (clients, client_doors) = Port::bind(settings.listen, threads, &config.timeouts)?;
        let (api, api_doors) = Port::bind(settings.api_listen, threads, &config.timeouts)?;

        let new_shard = |_| Shard::new(config.clone(), key.clone(), os::random());
        let (shards, handles): (Vec<_>, Vec<_>) = (0..threads).map(new_shard).unzip();
        let mut server = Self {
            addr: clients.addr(),
            api_addr: api.addr(),
            shards: handles.clone(),
            webhooks: webhooks.clone(),
            stopping: watch::Sender::new(false),
            threads: Vec::new(),
            _lock: lock,
            node: Arc::new(Node::new(capacity.connections(), key, secure.clone())),
            secure,
            api_key,
            config,
            capacity,
        };
        server.secure.save_certificate()?;
        dir.save_url(&server.url())?;

        let (to_store, requests) = std::sync::mpsc::channel();
        let deliver = move |index: usize, events| match index.checked_sub(threads) {
            None => handles[index].deliver(events),
            Some(webhook) => webhooks[webhook].deliver(events),
        };
        server.spawn("store".into(), move || store.serve(&requests, deliver))?;
        server.spawn_webhooks(drivers, &to_store)?;
        let mut ports = Some([clients, api]);
        for (index, ((shard, door), api_door)) in
            shards.into_iter().zip(client_doors).zip(api_doors).enumerate()
        {
            let shard = shard.wanting_keys(key_sets.wants.clone());
            let (shard, to_store) = (shard.sharing(server.capacity.clone()), to_store.clone());
            let store = move |requests| _ = to_store.send((index, requests));
            server.spawn_shard(index, shard, [door, api_door], ports.take(), store)?;
        }
        if !key_sets.wants.is_empty() {
            let shards = server.shards.clone();
            server.spawn_until_stopped("keys", async move { key_sets.run(&shards).await })?;
        }
        if server.secure.ports().next().is_some() {
            server.spawn_until_stopped("tls", server.secure.clone().keep_current())?;
        }
        Ok(server)
    }

    fn spawn_until_stopped(
        &mut self,
        name: &str,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), Error> {
        let stopping = self.stopping.subscribe();
        self.spawn_outbound(name, async move {
            tokio::select! {
                () = work => {}
                () = stopped(stopping) => {}
            }
        })
    }

    /// Gives a thread to work that makes requests to other servers.
    fn spawn_outbound(
        &mut self,
        name: &str,
        work: impl Future + Send + 'static,
    ) -> Result<(), Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::io("start a thread"))?;
        self.spawn(name.into(), move || {
            runtime.block_on(work);
            // A name lookup that hangs must not hold up the stop.
            runtime.shutdown_background();
        })
    }

    /// They share one thread, if there are any.
    fn spawn_webhooks(
        &mut self,
        drivers: Vec<webhooks::Driver>,
        to_store: &std::sync::mpsc::Sender<(usize, Vec<moorline_core::store::Request>)>,
    ) -> Result<(), Error> {
        if drivers.is_empty() {
            return Ok(());
        }

        let run = |(index, driver): (usize, webhooks::Driver)| {
            let to_store = to_store.clone();
            let store = move |requests| _ = to_store.send((index, requests));
            driver.run(store, stopped(self.stopping.subscribe()))
        };
        let all: Vec<_> = (self.shards.len()..).zip(drivers).map(run).collect();
        self.spawn_outbound("webhooks", futures_util::future::join_all(all))
    }

    /// The first shard's thread also accepts for both ports.
    fn spawn_shard(
        &mut self,
        index: usize,
        shard: Shard,
        [door, api_door]: [Door; 2],
        ports: Option<[Port; 2]>,
        store: impl FnMut(Vec<moorline_core::store::Request>) + Send + 'static,
    ) -> Result<(), Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::io("start a shard"))?;
        let (relay, relayed) = http::relay(self.api_key.clone());
        let router = http::router(
            self.config.clone(),
            self.api_key.clone(),
            self.node.clone(),
            &self.shards,
            &self.webhooks,
            index,
        );
        let api = ApiPort {
            config: self.config.clone(),
            capacity: self.capacity.clone(),
            tls: self.secure.api.clone(),
            router: router.merge(relay),
            stopping: self.stopping.subscribe(),
        };
        let tls = self.secure.clients.clone();
        let (stopping, patience) = (self.stopping.clone(), self.config.timeouts.close * 2);
        self.spawn(format!("shard-{index}"), move || {
            runtime.block_on(async {
                let stopped = || stopped(stopping.subscribe());
                for port in ports.into_iter().flatten() {
                    tokio::spawn(port.accept_until(stopped()));
                }
                let api = tokio::spawn(api.serve(api_door));
                // A store that has died, or a disk that hangs, would never let the shard settle.
                let overdue = async {
                    stopped().await;
                    tokio::time::sleep(patience).await;
                };
                let clients = futures_util::stream::select(door.into_stream(tls), relayed);
                tokio::select! {
                    () = shard.run(clients, store, os::wall_clock) => {}
                    () = overdue => {}
                }
                _ = tokio::time::timeout(API_GRACE, api).await;
            });
        })
    }

    fn spawn(&mut self, name: String, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
        let on_end = StopOnDrop(self.stopping.clone());
        let thread =
            std::thread::Builder::new().name(format!("moorline-{name}")).spawn(move || {
                let _on_end = on_end;
                work();
            });
        self.threads.push(thread.map_err(Error::io("start a thread"))?);
        Ok(())
    }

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
    }

    /// Stops accepting, closes every connection with 1012, lets commits finish, and closes the store.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.send_replace(true);
        self.shards.iter().for_each(shard::Handle::stop);
        // The store's thread ends once every shard's has.
        for thread in self.threads.drain(..).rev() {
            _ = thread.join();
        }
    }
}

struct StopOnDrop(watch::Sender<bool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.send_replace(true);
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
