//! The promises behind real nginx, with `deploy/nginx.conf`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use futures_util::future::join_all;
use moorline::Client;
use moorline::client::{Item, Subscribe};
use moorline::tls::Trust;
use rustix::process::Signal;

use super::*;

const CLIENTS: u64 = 20;
const EACH: u64 = 150;

/// Its workers would outlive a SIGKILL.
struct Nginx(Process);

impl Drop for Nginx {
    fn drop(&mut self) {
        if !self.0.has_ended() {
            self.0.signal(Signal::TERM);
            self.0.wait();
        }
    }
}

/// The example, with this test's addresses and paths, and reloads that cut connections soon.
fn configure(server: &Server, port: u16) {
    let dir = server.home.path("").display().to_string();
    let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let paths = kinds.map(|kind| format!("{kind}_temp_path {dir}{kind};")).concat();
    let mut config = include_str!("../../../../deploy/nginx.conf").to_owned();
    for (theirs, ours) in [
        ("listen 443", format!("listen 127.0.0.1:{port}")),
        ("server 127.0.0.1:7400", format!("server {}", server.address)),
        ("/etc/ssl/moorline/fullchain.pem", format!("{dir}cert.pem")),
        ("/etc/ssl/moorline/privkey.pem", format!("{dir}key.pem")),
        ("worker_shutdown_timeout 10m", "worker_shutdown_timeout 100ms".into()),
        ("http {", format!("daemon off; pid {dir}nginx.pid; http {{ access_log off; {paths}")),
    ] {
        assert!(config.contains(theirs), "{theirs}");
        config = config.replace(theirs, &ours);
    }
    fs::write(server.home.path("nginx.conf"), config).unwrap();
}

fn start(home: &Home, port: u16) -> Nginx {
    let mut command = Command::new("nginx");
    command.args(["-e", "stderr", "-c"]).arg(home.path("nginx.conf"));
    let mut nginx = Nginx(Process::spawn(&mut command));
    eventually("nginx listens", || {
        assert!(!nginx.0.has_ended(), "nginx did not start");
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    nginx
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nothing_is_lost_behind_nginx_as_it_reloads_and_restarts_and_the_gateway_is_killed() {
    let ca = Authority::new("ca");
    let mut server = ca.home("proxies.forwarded_for = ['127.0.0.1']").start();
    let port = TcpListener::bind(ANY_PORT).unwrap().local_addr().unwrap().port();
    configure(&server, port);
    let mut nginx = start(&server.home, port);

    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&std::net::SocketAddr::from(([127, 0, 0, 9], 0)).into()).unwrap();
    socket.connect(&std::net::SocketAddr::from(([127, 0, 0, 1], port)).into()).unwrap();
    let stream = ca.client(&TLS13).over(Blocking::new(socket.into(), PATIENCE).unwrap());
    let mut carol = session_with(stream, "carol", &["203.0.113.7"]);
    assert_eq!(server.address_of("carol"), "127.0.0.9");
    assert_like!(carol.publish("large", sized(MIB)), {"type": "published"});

    let trust = Trust::file(server.home.path("ca.pem")).unwrap();
    let client = |n| {
        let tokens = move || std::future::ready(Ok(token(json!({"sub": format!("user-{n}")}))));
        let builder = Client::builder(&format!("wss://127.0.0.1:{port}"), tokens).unwrap();
        builder.trust(trust.clone()).start()
    };
    let clients: Vec<_> = (0..CLIENTS).map(client).collect();
    // Each fault waits for more publishes, and the last publishes wait for the last fault.
    let (acknowledged, faults) = (AtomicU64::new(0), AtomicU64::new(0));
    let until = async |holds: &dyn Fn() -> bool| {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let write = async |(n, client): (u64, &Client)| {
        let mut count = 0;
        while count < EACH || faults.load(SeqCst) < 3 {
            client.publish("room", &(n, count)).await.unwrap();
            acknowledged.fetch_add(1, SeqCst);
            count += 1;
        }
        count
    };
    let disturb = async {
        for fault in 0..3 {
            let goal = acknowledged.load(SeqCst) + CLIENTS * EACH / 4;
            until(&|| acknowledged.load(SeqCst) >= goal).await;
            let before: Vec<_> = clients.iter().map(|it| it.status().connections).collect();
            match fault {
                0 => nginx.0.signal(Signal::HUP),
                1 => {
                    nginx.0.signal(Signal::TERM);
                    nginx.0.wait();
                    nginx = start(&server.home, port);
                }
                _ => {
                    server.process.signal(Signal::KILL);
                    server.process.wait();
                    server = server.home.start();
                    configure(&server, port);
                    nginx.0.signal(Signal::HUP);
                }
            }
            let is_back = |(it, &before): (&Client, _)| it.status().connections > before;
            until(&|| clients.iter().zip(&before).all(is_back)).await;
            faults.fetch_add(1, SeqCst);
        }
    };
    let produce = async {
        let (counts, ()) = tokio::join!(join_all((0..).zip(&clients).map(write)), disturb);
        clients[0].publish("room", &(CLIENTS, 0)).await.unwrap();
        counts
    };
    let read = async |client: &Client| {
        let mut room =
            client.subscribe("room", Subscribe::after(Default::default())).await.unwrap();
        let mut counts = vec![0; CLIENTS as usize];
        loop {
            let Some(Ok(Item::Message(message))) = room.next().await else { panic!("no message") };
            let (n, count): (usize, u64) = message.parse().unwrap();
            let Some(next) = counts.get_mut(n) else { return counts };
            assert_eq!(count, std::mem::replace(next, *next + 1));
        }
    };
    let all = async { tokio::join!(produce, join_all(clients[..4].iter().map(read))) };
    let (sent, seen) = tokio::time::timeout(3 * PATIENCE, all).await.unwrap();
    assert!(seen.iter().all(|counts| *counts == sent), "{sent:?} {seen:?}");
    assert_eq!(server.head("room"), sent.iter().sum::<u64>() + 1);
    println!("{} publishes", server.head("room"));
}
