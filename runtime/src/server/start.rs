//! Starts a server, by itself or in the place of another process.

use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_core::gateway::Capacity;
use moorline_core::gateway::handover::{PARCEL_FORMAT, Terms};
use tokio::sync::watch;

use super::accept::Port;
use super::node::Node;
use super::secure::Secure;
use super::store_thread::{self, Custody};
use super::takeover::{self, Gates, Incumbent, Predecessor};
use super::{Server, key_sets, stopped, webhooks};
use crate::data_dir::{DataDir, Lock};
use crate::shard::{Handle, Shard};
use crate::{Error, Settings, os};

/// How long the kernel gets to free the lock and the ports of a process that has died, and how often
/// they are tried meanwhile. It does not say when it has.
const BURIAL: (Duration, Duration) = (Duration::from_secs(5), Duration::from_millis(20));

/// What gives a starting server its right to the data directory.
enum Title {
    Own(Lock),
    From(Predecessor),
}

impl Server {
    /// Opens the data directory, listens on both ports and starts serving.
    pub fn start(mut settings: Settings) -> Result<Self, Error> {
        match Self::launch(settings.clone()) {
            Err(error @ Error::Deserted) => tracing::warn!(%error, "starting without it"),
            other => return other,
        }
        settings.takeover = false;
        let deadline = Instant::now() + BURIAL.0;
        loop {
            match Self::launch(settings.clone()) {
                Err(Error::Locked(_) | Error::Io { .. }) if Instant::now() < deadline => {
                    std::thread::sleep(BURIAL.1);
                }
                other => return other,
            }
        }
    }

    fn launch(settings: Settings) -> Result<Self, Error> {
        settings.config.check()?;
        if settings.redis.url.is_some() && (settings.secret.is_none() || settings.api_key.is_none())
        {
            return Err(Error::UnsharedSecrets);
        }
        if settings.reuse_port && settings.redis.url.is_none() {
            return Err(Error::UnsharedStore);
        }
        let secure = Secure::load(&settings)?;
        let dir = DataDir::new(&settings.data_dir);
        let config = Arc::new(settings.config);
        let threads = settings.threads.max(1);
        let files =
            rlimit::Resource::NOFILE.get_soft().map_err(Error::io("read the file limit"))?;
        let capacity = Arc::new(Capacity::new(&config, threads, files as usize)?);
        let drivers = config.webhooks.iter().map(|it| webhooks::Driver::new(&config, it));
        let (drivers, webhooks): (Vec<_>, Vec<_>) = drivers.collect::<Result<_, _>>()?;
        let key_sets = key_sets::KeySets::new(&config.issuers)?;
        let terms = Terms {
            parcels: PARCEL_FORMAT,
            store: store_thread::describe(&settings.redis),
            shards: threads,
            sockets: capacity.sockets(),
            tls: [secure.clients.is_some(), secure.api.is_some()],
            given: [settings.secret.is_some(), settings.api_key.is_some()],
        };
        // To the store, the webhooks are shards that come after the others.
        let askers = threads + webhooks.len();
        let open = |is_inherited| {
            store_thread::open(&dir.database(), config.clone(), askers, is_inherited)
        };
        let find = || Predecessor::find(&settings.data_dir, terms.clone()).transpose();
        let title = match settings.takeover.then(find).flatten().transpose()? {
            Some(predecessor) => Title::From(predecessor),
            None => Title::Own(dir.lock()?),
        };
        let is_successor = matches!(title, Title::From(_));
        // Early, so that no client waits for it: on a shared port, or in a takeover's pause.
        let mut store = store_thread::dial(&settings.redis, config.clone(), askers)?;
        let must_open = store.is_none() && !is_successor;
        if must_open {
            // New secrets take space too.
            store_thread::open_disk(&dir.database())?;
        }
        let key = dir.secret_or_new(settings.secret, settings.old_secret)?;
        let api_key = dir.api_keys_or_new(settings.api_key, settings.old_api_key)?;
        let inherited = match &title {
            Title::From(predecessor) => predecessor.listeners.each_ref().map(Some),
            Title::Own(_) => [None; 2],
        };
        let bind = |addr, inherited| {
            Port::bind(addr, settings.reuse_port, inherited, threads, &config.timeouts)
        };
        let (clients, client_doors) = bind(settings.listen, inherited[0])?;
        let (api, api_doors) = bind(settings.api_listen, inherited[1])?;
        let (listeners, lobby) = ([clients.share()?, api.share()?], api.lobby.clone());
        // Opening applies the webhooks' patterns, which a start with a bad secret or address must not.
        if must_open {
            store = Some(open(false)?);
        }

        let new_shard = |_| Shard::new(config.clone(), key.clone(), os::random());
        let (shards, handles): (Vec<_>, Vec<_>) = (0..threads).map(new_shard).unzip();
        let mut server = Self {
            addr: clients.addr(),
            api_addr: api.addr(),
            shards: handles.clone(),
            webhooks: webhooks.clone(),
            gates: Gates::closed(),
            leaving: watch::Sender::new(false),
            successor: watch::Sender::new(None),
            stopping: watch::Sender::new(false),
            threads: Vec::new(),
            incumbent: None,
            lock: None,
            data_dir: settings.data_dir.clone(),
            node: Arc::new(Node::new(capacity.connections(), key, secure.clone())),
            secure,
            api_key,
            config: config.clone(),
            capacity,
        };

        // After an error these two go before the server does, whose threads could not end otherwise.
        let ((custody, mut held), (to_store, requests)) =
            (Custody::new(), std::sync::mpsc::channel());
        let to_store = Arc::new(to_store);
        let deliver = move |index: usize, events| match index.checked_sub(threads) {
            None => handles[index].deliver(events),
            Some(webhook) => webhooks[webhook].deliver(events),
        };
        let place = custody.clone();
        server.spawn("store".into(), move || place.serve(&requests, deliver))?;
        server.spawn_webhooks(drivers, &to_store)?;
        let mut ports = Some([clients, api]);
        for (index, ((shard, door), api_door)) in
            shards.into_iter().zip(client_doors).zip(api_doors).enumerate()
        {
            let shard = shard.wanting_keys(key_sets.wants.clone());
            let (shard, to_store) = (shard.sharing(server.capacity.clone()), to_store.clone());
            let store = move |requests| _ = to_store.send((index, requests));
            server.spawn_shard(
                index,
                shard,
                [door, api_door],
                ports.take(),
                lobby.clone(),
                store,
            )?;
        }
        if !key_sets.wants.is_empty() {
            let shards = server.shards.clone();
            server.spawn_until_stopped("keys", async move { key_sets.run(&shards).await })?;
        }
        if server.secure.ports().next().is_some() {
            server.spawn_until_stopped("tls", server.secure.clone().keep_current())?;
        }
        let (shards, gates) = (server.shards.clone(), server.gates.clone());
        let incumbent =
            Incumbent { terms, listeners, shards, gates, api: lobby.clone(), store: custody };
        let enthrone = server.spawn_incumbent(incumbent)?;
        server.meet_peers(&settings.redis)?;

        let (lock, store, successors) = match title {
            Title::Own(lock) => {
                let mut store = store.expect("it has been dialled or opened");
                server.leave_word()?;
                store.enrol()?;
                (lock, store, takeover::listen(&settings.data_dir))
            }
            Title::From(mut predecessor) => {
                predecessor.receive(&server.shards, server.secure.clients.as_ref(), &lobby)?;
                let store = store.map_or_else(|| open(true), Ok)?;
                let (lock, successors) = predecessor.confirm()?;
                (lock, store, Some(successors))
            }
        };
        let lock = server.lock.insert(Arc::new(lock)).clone();
        *held = Some(store.begin(Arc::downgrade(&to_store)));
        drop(held);
        server.shards.iter().for_each(Handle::carry_on);
        server.gates.open();
        if is_successor && let Err(error) = server.leave_word() {
            tracing::warn!(%error, "`pub` and `sub` may not find this gateway");
        }
        successors.into_iter().for_each(|listener| _ = enthrone.send((listener, lock.clone())));
        Ok(server)
    }

    /// Tells the commands on this machine how to reach it.
    fn leave_word(&self) -> Result<(), Error> {
        self.secure.save_certificate()?;
        DataDir::new(&self.data_dir).save_url(&self.url())
    }

    /// Starts the thread that hands over to a successor, once it is sent their listener and the lock.
    fn spawn_incumbent(
        &mut self,
        incumbent: Incumbent,
    ) -> Result<tokio::sync::mpsc::UnboundedSender<(UnixListener, Arc<Lock>)>, Error> {
        let (enthrone, mut enthroned) = tokio::sync::mpsc::unbounded_channel::<(_, Arc<Lock>)>();
        let (leaving, successor) = (self.leaving.subscribe(), self.successor.clone());
        self.spawn_until_stopped("takeover", async move {
            if let Some((listener, lock)) = enthroned.recv().await
                && let Some(pid) =
                    incumbent.await_successor(listener, &lock, stopped(leaving.clone())).await
            {
                successor.send_replace(Some(pid));
                // The end of this thread stops the others.
                return incumbent.shards.iter().for_each(Handle::leave);
            }
            // Its copy of the clients' listener must not outlast the start of a drain.
            stopped(leaving).await;
            drop(incumbent);
            std::future::pending().await
        })?;
        self.incumbent = self.threads.pop();
        Ok(enthrone)
    }
}
