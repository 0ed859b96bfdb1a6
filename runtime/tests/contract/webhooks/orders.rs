//! The example backend, with the Rust client, while both it and the gateway are killed again and again.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use moorline::Client;
use moorline::client::{Backoff, Config};
use moorline::store::rusqlite::Connection;
use tokio::sync::Semaphore;
use tokio::task::{spawn, spawn_blocking};

use super::backend::secret;
use crate::exactly_once::proxy::Proxy;
use crate::support::*;

const CALLS: usize = 10_000;
const CLIENTS: usize = 10;
/// Calls that each client has under way.
const WINDOW: usize = 20;
/// Of the gateway and the backend by turns.
const KILLS: usize = 20;
const PER_LIFE: usize = CALLS / (KILLS + 1);

/// The example, behind an address that outlives it.
fn start_backend(home: &Home) -> (Process, std::net::SocketAddr) {
    let mut python = home.venv("python");
    python.arg(in_repository("examples/orders/backend.py")).args(["--port", "0"]);
    let mut process = Process::spawn(python.env("ORDERS_WEBHOOK_SECRET", secret()));
    eventually("the backend listens", || {
        assert!(!process.has_ended());
        !process.stdout().is_empty()
    });
    let address = process.stdout().split('/').nth(2).unwrap().parse().unwrap();
    (process, address)
}

fn start_gateway(home: &Home) -> Server {
    home.start_with(home.serve().env("ORDERS_WEBHOOK_SECRET", secret()))
}

/// The example's own configuration, aimed at `backend`.
fn configure(home: &Home, backend: std::net::SocketAddr) {
    let config = fs::read_to_string(in_repository("examples/orders/moorline.toml")).unwrap();
    home.configure(
        &(config.replace("127.0.0.1:7410", &backend.to_string()) + "max_backoff = '200ms'"),
    );
}

#[tokio::test]
#[ignore = "needs standardwebhooks, which .ci/venv installs"]
async fn ten_thousand_calls_make_as_many_orders_and_replies_through_twenty_kills() {
    let home = Home::new("");
    let (mut backend, address) = start_backend(&home);
    let to_backend = Proxy::steady(address).await;
    configure(&home, to_backend.address);
    let mut server = start_gateway(&home);
    let to_gateway = Proxy::steady(server.address).await;

    // Calls are let out a life's worth ahead, so that no kill can come after the last of them.
    let (allowed, replied) = (Arc::new(Semaphore::new(0)), Arc::new(AtomicUsize::new(0)));
    let mut callers = Vec::new();
    for user in 0..CLIENTS {
        let tokens = move || std::future::ready(Ok(token(json!({"sub": format!("user-{user}")}))));
        let backoff = Backoff { first: Duration::from_millis(5), cap: Duration::from_millis(50) };
        let builder = Client::builder(&format!("ws://{}/ws", to_gateway.address), tokens).unwrap();
        let client = builder.config(Config { backoff, ..Config::default() }).start();
        for slot in 0..WINDOW {
            let (client, allowed, replied) = (client.clone(), allowed.clone(), replied.clone());
            callers.push(spawn(async move {
                let mut orders = Vec::new();
                while let Ok(permit) = allowed.acquire().await {
                    permit.forget();
                    let item = format!("{user}-{slot}-{}", orders.len());
                    let channel = format!("orders:{}", slot % 5);
                    let reply = client.call(&channel, &json!({"item": item}), 4 * PATIENCE).await;
                    let number =
                        reply.unwrap().parse::<Value>().unwrap()["order"].as_i64().unwrap();
                    orders.push((number, (format!("user-{user}"), item)));
                    replied.fetch_add(1, SeqCst);
                }
                orders
            }));
        }
    }
    let killer = move || {
        let await_replies = |count| eventually("replies come", || replied.load(SeqCst) >= count);
        let mut kills_that_hit = 0;
        for kill in 0..KILLS {
            allowed.add_permits(PER_LIFE);
            await_replies(kill * PER_LIFE + 1);
            kills_that_hit += usize::from(replied.load(SeqCst) < (kill + 1) * PER_LIFE);
            if kill % 2 == 0 {
                to_gateway.aim(None);
                server = start_gateway(&server.kill());
                to_gateway.aim(Some(server.address));
            } else {
                to_backend.aim(None);
                drop(backend);
                let address;
                (backend, address) = start_backend(&server.home);
                to_backend.aim(Some(address));
            }
        }
        allowed.add_permits(CALLS - KILLS * PER_LIFE);
        (1..=KILLS).for_each(|part| await_replies(part * CALLS / KILLS));
        allowed.close();
        assert!(kills_that_hit > KILLS / 2, "only {kills_that_hit} kills met calls under way");
        server
    };
    let server = spawn_blocking(killer).await.unwrap();

    let mut told = BTreeMap::new();
    for caller in callers {
        told.extend(caller.await.unwrap());
    }
    let db = Connection::open(home.path("orders.db")).unwrap();
    let mut select = db.prepare("SELECT number, customer, item FROM orders").unwrap();
    let rows = select.query_map((), |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?)))).unwrap();
    let taken: BTreeMap<i64, (String, String)> = rows.map(Result::unwrap).collect();
    assert_eq!((taken.len(), told.len()), (CALLS, CALLS));
    assert!(taken == told, "a reply names another's order");
    let replies = (0..CLIENTS).map(|user| server.head(&format!("$re:user-{user}"))).sum::<u64>();
    assert_eq!((replies, server.head("$dead")), (CALLS as u64, 0));
}

#[test]
#[ignore = "needs standardwebhooks, which .ci/venv installs"]
fn the_example_does_what_its_readme_says_and_refuses_a_wrong_signature() {
    let home = Home::new("");
    let (_backend, address) = start_backend(&home);
    configure(&home, address);
    let server = start_gateway(&home);
    let call = |data: &str| {
        let mut command = home.moorline(&["call", "orders", data, "--data-dir", "data"]);
        succeeds(command.env("MOORLINE_SECRET", SECRET))
    };
    assert_eq!(call(r#"{"item":"rope"}"#), "{\"order\": 1}\n");
    for bad in ["{}", r#"{"item":"\ud800"}"#, &"9".repeat(5000)] {
        assert_mentions(&call(bad), &["error"]);
    }
    assert_eq!(server.head("$dead"), 3);

    let timestamp = now().to_string();
    let forged =
        [("webhook-id", "a"), ("webhook-timestamp", &timestamp), ("webhook-signature", "v1,AAAA")];
    assert_eq!(http(address, "POST /", &forged, br#"{"messages":[]}"#).status, 401);
}
