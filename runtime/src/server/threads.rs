//! A server's threads. When any of them ends, the others are told to stop.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::accept::{Door, Lobby, Port};
use super::api_port::ApiPort;
use super::{Server, http, stopped, webhooks};
use crate::shard::{Shard, Tcp};
use crate::{Error, os};

/// How long requests of the HTTP API get to finish once their shard has stopped.
const API_GRACE: Duration = Duration::from_secs(2);

impl Server {
    pub(super) fn spawn_until_stopped(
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
    pub(super) fn spawn_outbound(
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
    pub(super) fn spawn_webhooks(
        &mut self,
        drivers: Vec<webhooks::Driver>,
        to_store: &super::store_thread::Batches,
    ) -> Result<(), Error> {
        if drivers.is_empty() {
            return Ok(());
        }

        let run = |(index, driver): (usize, webhooks::Driver)| {
            let to_store = to_store.clone();
            let store = move |requests| _ = to_store.send((index, requests));
            driver.run(store, self.gates.webhooks.clone(), stopped(self.stopping.subscribe()))
        };
        let all: Vec<_> = (self.shards.len()..).zip(drivers).map(run).collect();
        self.spawn_outbound("webhooks", futures_util::future::join_all(all))
    }

    /// The first shard's thread also accepts for both ports.
    pub(super) fn spawn_shard(
        &mut self,
        index: usize,
        shard: Shard,
        [door, api_door]: [Door; 2],
        ports: Option<[Port; 2]>,
        lobby: Arc<Lobby>,
        store: impl FnMut(Vec<moorline_core::store::Request>) + Send + 'static,
    ) -> Result<(), Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::io("start a shard"))?;
        let tcp = Tcp::new(runtime.handle()).map_err(Error::io("start a shard"))?;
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
            node: self.node.clone(),
            gate: self.gates.api.clone(),
            lobby,
            stopping: self.stopping.subscribe(),
        };
        let (tls, gates) = (self.secure.clients.clone(), self.gates.clone());
        let leaving = stopped(self.leaving.subscribe());
        let (stopping, patience) = (self.stopping.clone(), self.config.timeouts.close * 2);
        self.spawn(format!("shard-{index}"), move || {
            runtime.block_on(async {
                let stopped = || stopped(stopping.subscribe());
                if let Some([clients, api]) = ports {
                    tokio::spawn(clients.accept_until(gates.clients, leaving));
                    tokio::spawn(api.accept_until(gates.api, stopped()));
                }
                let api = tokio::spawn(api.serve(api_door));
                // A store that has died, or a disk that hangs, would never let the shard settle.
                let overdue = async {
                    stopped().await;
                    tokio::time::sleep(patience).await;
                };
                let clients = futures_util::stream::select(door.into_stream(tls), relayed);
                let start = os::monotonic_clock();
                tokio::select! {
                    () = shard.run(start, tcp, clients, store, os::wall_clock) => {}
                    () = overdue => {}
                }
                _ = tokio::time::timeout(API_GRACE, api).await;
            });
        })
    }

    pub(super) fn spawn(
        &mut self,
        name: String,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<(), Error> {
        let on_end = StopOnDrop(self.stopping.clone());
        let thread =
            std::thread::Builder::new().name(format!("moorline-{name}")).spawn(move || {
                let _on_end = on_end;
                work();
            });
        self.threads.push(thread.map_err(Error::io("start a thread"))?);
        Ok(())
    }
}

struct StopOnDrop(watch::Sender<bool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.send_replace(true);
    }
}
