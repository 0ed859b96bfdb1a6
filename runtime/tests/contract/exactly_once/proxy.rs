//! A TCP proxy that cuts each link after a random number of bytes, in either direction.
//! Given several servers, it takes them in turn.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::RwLock;

use crate::support::ANY_PORT;

/// Above the upgrade, the `hello` and the `welcome`: a cut after this many bytes hits messages.
const OPENING: u64 = 1000;

pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    /// Not those that are down, since their ports may be given to others.
    targets: RwLock<Vec<SocketAddr>>,
    /// Links cut while they were being opened.
    pub(super) cut_opening: AtomicU64,
    /// Links cut in the middle of a client's messages.
    pub(super) cut_upstream: AtomicU64,
    /// Links cut in the middle of the server's.
    pub(super) cut_downstream: AtomicU64,
}

impl Proxy {
    pub(super) async fn start(targets: Vec<SocketAddr>) -> Arc<Self> {
        Self::cutting(targets, [8_000, 80_000]).await
    }

    /// One that cuts nothing, and only gives a server that restarts a lasting address.
    pub(crate) async fn steady(target: SocketAddr) -> Arc<Self> {
        Self::cutting(vec![target], [u64::MAX; 2]).await
    }

    async fn cutting(targets: Vec<SocketAddr>, most: [u64; 2]) -> Arc<Self> {
        let listener = TcpListener::bind(ANY_PORT).await.unwrap();
        let proxy = Arc::new(Self {
            address: listener.local_addr().unwrap(),
            targets: targets.into(),
            cut_opening: 0.into(),
            cut_upstream: 0.into(),
            cut_downstream: 0.into(),
        });
        tokio::spawn(proxy.clone().accept(listener, most));
        proxy
    }

    /// Says where the servers are now. It blocks, so it is for a thread outside the runtime.
    pub(crate) fn aim(&self, targets: impl IntoIterator<Item = SocketAddr>) {
        *self.targets.blocking_write() = Vec::from_iter(targets);
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, most: [u64; 2]) {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for turn in 0.. {
            let (client, _) = listener.accept().await.unwrap();
            let budgets = most.map(|most| rng.random_range(1..most));
            tokio::spawn(self.clone().link(client, turn, budgets));
        }
    }

    async fn link(
        self: Arc<Self>,
        mut client: TcpStream,
        turn: usize,
        [up, down]: [u64; 2],
    ) -> Option<()> {
        let targets = self.targets.read().await;
        let mut server =
            TcpStream::connect(targets[turn.checked_rem(targets.len())?]).await.ok()?;
        drop(targets);
        server.set_nodelay(true).and(client.set_nodelay(true)).ok()?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let (bytes, counter) = tokio::select! {
            cut = pass(from_client, to_server, up) => (cut?, &self.cut_upstream),
            cut = pass(from_server, to_client, down) => (cut?, &self.cut_downstream),
        };
        if bytes < OPENING { &self.cut_opening } else { counter }.fetch_add(1, Ordering::Relaxed);
        None
    }
}

/// Passes on `budget` bytes and swallows the next. `None` if the link ended before that.
async fn pass(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, budget: u64) -> Option<u64> {
    let passed = tokio::io::copy(&mut (&mut from).take(budget), &mut to).await.ok()?;
    to.flush().await.ok()?;
    from.read_u8().await.ok().map(|_| passed)
}
