//! A gateway that can be restarted, behind links that can be cut.

use std::future::{Ready, ready};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use moorline::client::{BoxError, Config, Item, Message, State, Status, Subscription};
use moorline::{Claims, Client, Server, Settings};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio::net::TcpStream;

/// Fails a test that hangs.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it never happened")
}

pub(crate) async fn until(client: &Client, is_so: impl FnMut(&Status) -> bool) -> Status {
    soon(client.watch().wait_for(is_so)).await.unwrap().clone()
}

pub(crate) async fn item(subscription: &mut Subscription) -> Item {
    soon(subscription.next()).await.unwrap().unwrap()
}

pub(crate) async fn message(subscription: &mut Subscription) -> Message {
    match item(subscription).await {
        Item::Message(message) => message,
        other => panic!("{other:?}"),
    }
}

/// The default settings, with delays that keep tests short.
pub(crate) fn brisk() -> Config {
    let mut config = Config::default();
    (config.backoff.first, config.backoff.cap) =
        (Duration::from_millis(2), Duration::from_millis(20));
    config
}

#[derive(Clone)]
pub(crate) struct World {
    server: Arc<Mutex<Option<Server>>>,
    dir: Arc<TempDir>,
}

impl World {
    pub(crate) fn new() -> Self {
        let world = Self { server: Arc::default(), dir: tempfile::tempdir().unwrap().into() };
        world.start(|_| {});
        world
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn start(&self, adjust: impl FnOnce(&mut Settings)) {
        let mut settings = Settings::new(self.dir().join("data"));
        settings.listen = "127.0.0.1:0".parse().unwrap();
        (settings.api_listen, settings.threads) = (settings.listen, 2);
        settings.config.timeouts.redelivery = Duration::from_millis(50);
        // A test's clients cannot hang up while its thread is dropping the server.
        settings.config.timeouts.close = Duration::from_millis(100);
        let lobby = serde_json::json!([{"pattern": "room:lobby", "presence": true}]);
        settings.config.channels = serde_json::from_value(lobby).unwrap();
        // A restart on a busy machine must not outlast it.
        settings.config.timeouts.grace = Duration::from_secs(3600);
        adjust(&mut settings);
        *self.server.lock().unwrap() = Some(Server::start(settings).unwrap());
    }

    pub(crate) async fn stop(&self) {
        let server = self.server.lock().unwrap().take().unwrap();
        tokio::task::spawn_blocking(|| server.stop()).await.unwrap();
    }

    pub(crate) fn with<T>(&self, read: impl FnOnce(&Server) -> T) -> Option<T> {
        self.server.lock().unwrap().as_ref().map(read)
    }

    pub(crate) fn url(&self) -> String {
        self.with(Server::url).unwrap()
    }

    /// Tokens for alice, who may use `room:*`.
    pub(crate) fn tokens<F: Fn(&mut Claims)>(
        &self,
        adjust: F,
    ) -> impl FnMut() -> Ready<Result<String, BoxError>> + use<F> {
        let world = self.clone();
        move || {
            let mut claims = moorline::fresh_claims("alice");
            claims.subscribe = vec!["room:*".into()];
            claims.publish = vec!["room:*".into(), "user:*".into()];
            adjust(&mut claims);
            ready(world.with(|server| server.sign(&claims)).ok_or("the backend is down".into()))
        }
    }

    pub(crate) async fn connect(&self) -> Client {
        soon(Client::connect(&self.url(), self.tokens(|_| {}))).await.unwrap()
    }

    /// A client that finds the gateway wherever it has restarted. Each direction of each link is
    /// cut after a random number of bytes, up to `longest`.
    pub(crate) async fn follow(&self, config: Config, longest: u64) -> Client {
        let (world, mut rng) = (self.clone(), ChaCha8Rng::seed_from_u64(longest));
        let builder = Client::builder(&self.url(), self.tokens(|_| {})).unwrap();
        let (client, driver) = builder.config(config).seed(1).build(move |_| {
            let budgets = [(); 2].map(|()| rng.random_range(0..longest));
            let address = world.with(Server::addr).ok_or(std::io::ErrorKind::ConnectionRefused);
            async move {
                let (near, far) = tokio::io::duplex(4096);
                tokio::spawn(relay(far, TcpStream::connect(address?).await?, budgets));
                Ok(near)
            }
        });
        tokio::spawn(driver);
        until(&client, |status| status.connections > 0).await;
        assert_ne!(client.status().state, State::Failed);
        client
    }
}

async fn relay(client: DuplexStream, mut gateway: TcpStream, [up, down]: [u64; 2]) {
    gateway.set_nodelay(true).unwrap();
    let ((from_client, mut to_client), (from_gateway, mut to_gateway)) =
        (tokio::io::split(client), gateway.split());
    let (mut from_client, mut from_gateway) = (from_client.take(up), from_gateway.take(down));
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut to_gateway) => {}
        _ = tokio::io::copy(&mut from_gateway, &mut to_client) => {}
    }
}
