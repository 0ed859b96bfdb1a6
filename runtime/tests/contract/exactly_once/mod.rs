//! The promises end to end: fifty of our own clients publish and read through a proxy that cuts
//! their links, while the server is killed again and again.

mod on_a_cluster;
pub(crate) mod proxy;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use moorline::Client;
use moorline::client::{Backoff, Config, Item, State, Stored, Subscribe, Subscription};
use tokio::task::{JoinHandle, spawn, spawn_blocking};

use self::proxy::Proxy;
use crate::support::*;

const CLIENTS: usize = 50;
const ROOMS: usize = 5;
const KILLS: u64 = 10;
/// Publishes that each server acknowledges before it is killed.
const PER_LIFE: usize = 500;

#[derive(Default)]
struct Progress {
    /// Twice the number of restarts, and one more while the server is down or the run is over.
    phase: AtomicU64,
    is_over: AtomicBool,
    acknowledged: AtomicUsize,
    /// The bursts that each client has finished.
    bursts: Mutex<BTreeMap<usize, usize>>,
    /// The kills, from 0, that caught a publish which a connected client had sent.
    kills_that_hit: Mutex<BTreeSet<u64>>,
    tokens: AtomicUsize,
}

/// What tells one message from every other: its offset, its id and its data.
type Seen = (u64, u64, u64);

/// The channel to which client `n` publishes.
fn room(n: usize) -> String {
    format!("room:{}", n % ROOMS)
}

fn user(n: usize) -> String {
    format!("user-{n}")
}

fn client(n: usize, proxy: &Proxy, config: &Config, progress: Arc<Progress>) -> Client {
    let tokens = move || {
        progress.tokens.fetch_add(1, SeqCst);
        std::future::ready(Ok(token(json!({"sub": user(n)}))))
    };
    let backoff = Backoff { first: Duration::from_millis(5), cap: Duration::from_millis(50) };
    let builder = Client::builder(&format!("ws://{}/ws", proxy.address), tokens).unwrap();
    builder.config(Config { backoff, ..config.clone() }).start()
}

/// Publishes 0, 1, 2 and on, in bursts, until the run is over. Every publish must succeed.
async fn publish_until_over(n: usize, client: Client, progress: Arc<Progress>) -> Vec<Stored> {
    let mut answers = Vec::new();
    while !progress.is_over.load(SeqCst) {
        let numbers = answers.len()..=answers.len() + (answers.len() + n) % 7;
        let burst: Vec<_> = numbers.map(|number| client.publish(&room(n), &number)).collect();
        let (connected, phase) =
            (client.status().state == State::Connected, progress.phase.load(SeqCst));
        for answer in burst {
            answers.push(answer.await.unwrap());
            progress.acknowledged.fetch_add(1, SeqCst);
        }
        *progress.bursts.lock().unwrap().entry(n).or_default() += 1;
        if connected && phase % 2 == 0 && progress.phase.load(SeqCst) >= phase + 2 {
            progress.kills_that_hit.lock().unwrap().insert(phase / 2);
        }
    }
    answers
}

/// Has each client `n` read `room(n + shift)`.
async fn start_readers(
    clients: &[Client],
    shift: usize,
    cursor: Option<&str>,
) -> Vec<JoinHandle<Vec<Seen>>> {
    let mut readers = Vec::new();
    for (n, client) in clients.iter().enumerate() {
        let start = cursor.map_or_else(Subscribe::live, Subscribe::cursor);
        let subscription =
            patiently("a subscription", client.subscribe(&room(n + shift), start)).await;
        readers.push(spawn(read_until_over(subscription.unwrap(), cursor.is_some())));
    }
    readers
}

/// Reads up to the message that ends the run.
async fn read_until_over(mut subscription: Subscription, acks: bool) -> Vec<Seen> {
    let mut seen = Vec::new();
    loop {
        let item = subscription.next().await.unwrap().unwrap();
        let Item::Message(message) = item else { panic!("expected a message: {item:?}") };
        if acks {
            subscription.ack(message.position()).unwrap();
        }
        let Some(data) = message.parse().unwrap() else { return seen };
        seen.push((message.offset, message.id.get(), data));
    }
}

/// Replaces the server, for the time of this number.
type Restart = fn(Server, u64) -> Server;

fn kill_again_and_again(
    mut server: Server,
    restart: Restart,
    proxy: &Proxy,
    progress: &Progress,
) -> Server {
    let let_it_work = || {
        let goal = progress.acknowledged.load(SeqCst) + PER_LIFE;
        eventually("publishes are acknowledged", || progress.acknowledged.load(SeqCst) >= goal);
        progress.phase.fetch_add(1, SeqCst);
    };
    for number in 0..KILLS {
        let_it_work();
        proxy.aim(None);
        server = restart(server, number);
        progress.phase.fetch_add(1, SeqCst);
        proxy.aim(Some(server.address));
    }
    let_it_work();
    server
}

async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    let result = tokio::time::timeout(PATIENCE, future).await;
    result.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

async fn finished<T>(what: &str, tasks: Vec<JoinHandle<T>>) -> Vec<T> {
    let mut results = Vec::new();
    for task in tasks {
        results.push(patiently(what, task).await.unwrap());
    }
    results
}

fn identify(message: &Value) -> Seen {
    (message["offset"].as_u64().unwrap(), id(message), message["data"].as_u64().unwrap())
}

/// Asserts that `log` has each publish of client `n` once, in order, and where its answer said.
fn assert_stored_once(n: usize, answers: &[Stored], log: &[Value]) {
    let own: Vec<_> =
        log.iter().filter(|message| message["from"] == user(n)).map(identify).collect();
    assert!(own.iter().map(|&(.., data)| data).eq(0..answers.len() as u64), "client {n}: {own:?}");
    for (answer, (offset, id, _)) in answers.iter().zip(own) {
        let told = answer.position.map(|at| (at.offset, at.id.unwrap().get()));
        assert!(told.is_none_or(|told| told == (offset, id)), "{answer:?} is at {offset}");
    }
}

/// A run in which the faults missed the traffic would prove nothing.
fn assert_faults_hit(proxy: &Proxy, progress: &Progress, answers: &[Vec<Stored>]) {
    let cuts =
        [&proxy.cut_opening, &proxy.cut_upstream, &proxy.cut_downstream].map(|n| n.load(SeqCst));
    let resent = answers.iter().flatten().filter(|answer| answer.position.is_none()).count();
    let (acknowledged, tokens) = (progress.acknowledged.load(SeqCst), progress.tokens.load(SeqCst));
    println!("{acknowledged} publishes, {resent} known by a 409, cuts {cuts:?}, {tokens} tokens");
    assert!(cuts.iter().all(|&count| count >= 10), "too few links were cut: {cuts:?}");
    assert!(resent >= 10, "only {resent} publishes were stored and then lost their answer");
}

#[tokio::test]
async fn every_acknowledged_message_is_stored_once_and_seen_once_through_cuts_and_kills() {
    assert_eq!(run(|server, _| server.restart()).await, (0..KILLS).collect());
}

#[tokio::test]
async fn the_same_holds_through_drains_and_takeovers() {
    let hits = run(|mut server, number| match number % 2 {
        0 => server.taken_over(),
        _ => {
            server.process.signal(rustix::process::Signal::TERM);
            assert!(server.process.wait().success());
            server.home.start()
        }
    })
    .await;
    // Unlike a kill, either may have answered every publish by the time that it is over.
    assert_eq!(hits.iter().map(|number| number % 2).collect::<BTreeSet<_>>(), [0, 1].into());
}

/// Gives the restarts that a publish was waiting through.
async fn run(restart: Restart) -> BTreeSet<u64> {
    let server = Server::with("timeouts = { drain = '200ms', close = '500ms' }");
    let progress = endure(vec![server.address], Config::default(), move |proxy, progress| {
        vec![kill_again_and_again(server, restart, proxy, progress)]
    })
    .await;
    progress.kills_that_hit.lock().unwrap().clone()
}

/// Keeps the clients busy until `faults` gives the servers that are left, and checks what they saw.
async fn endure(
    servers: Vec<SocketAddr>,
    config: Config,
    faults: impl FnOnce(&Proxy, &Progress) -> Vec<Server> + Send + 'static,
) -> Arc<Progress> {
    let progress = Arc::new(Progress::default());
    let proxy = Proxy::start(servers).await;
    let clients: Vec<_> =
        (0..CLIENTS).map(|n| client(n, &proxy, &config, progress.clone())).collect();
    let by_position = start_readers(&clients, 0, None).await;
    let by_cursor = start_readers(&clients, 1, Some("device")).await;
    let tokens_to_open = progress.tokens.load(SeqCst);

    let publish = |n: usize| spawn(publish_until_over(n, clients[n].clone(), progress.clone()));
    let publishers = (0..CLIENTS).map(publish).collect();
    let shared = (proxy.clone(), progress.clone());
    let servers = spawn_blocking(move || faults(&shared.0, &shared.1)).await.unwrap();
    let server = &servers[0];
    progress.is_over.store(true, SeqCst);
    let answers = finished("the last answers", publishers).await;

    let logs: Vec<_> = (0..ROOMS).map(|n| server.stored(&room(n))).collect();
    assert_eq!(logs.iter().map(Vec::len).sum::<usize>(), progress.acknowledged.load(SeqCst));
    for (n, answers) in answers.iter().enumerate() {
        assert_stored_once(n, answers, &logs[n % ROOMS]);
    }
    (0..ROOMS).for_each(|n| _ = server.post(&room(n), Value::Null));
    for (shift, readers) in [by_position, by_cursor].into_iter().enumerate() {
        for (n, seen) in finished("the readers", readers).await.into_iter().enumerate() {
            let log = &logs[(n + shift) % ROOMS];
            assert!(log.iter().map(identify).eq(seen), "client {n} misread {}", room(n + shift));
        }
    }
    assert!(clients.iter().all(|client| client.status().data_losses == 0));
    assert_eq!(progress.tokens.load(SeqCst), tokens_to_open, "a resume needs no token");
    assert_faults_hit(&proxy, &progress, &answers);
    progress
}
