//! Several URLs for one gateway, some of which refuse, say nothing, or fall silent.

use std::net::SocketAddr;

use moorline::client::*;
use moorline::{Client, Server};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;

use crate::world::*;

fn url(address: std::io::Result<SocketAddr>) -> String {
    format!("ws://{}", address.unwrap())
}

/// A port that is ours and refuses connections.
fn refusing() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    socket
}

/// Relays one connection until it is told to stop, and then holds it open in silence.
async fn proxy(listener: TcpListener, gateway: SocketAddr, stop: oneshot::Receiver<()>) {
    let (mut near, _) = listener.accept().await.unwrap();
    let mut far = TcpStream::connect(gateway).await.unwrap();
    tokio::select! {
        biased;
        _ = stop => {}
        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
    }
    std::future::pending().await
}

#[tokio::test]
async fn a_session_goes_on_at_the_next_url_when_its_link_falls_silent() {
    let (world, refusing) = (World::new(), refusing());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let fallbacks = [url(listener.local_addr()), world.url()];
    let (stop, stopped) = oneshot::channel();
    tokio::spawn(proxy(listener, world.with(Server::addr).unwrap(), stopped));
    let builder = Client::builder(&url(refusing.local_addr()), world.tokens(|_| {})).unwrap();
    let client = soon(builder.fallbacks(fallbacks).unwrap().connect()).await.unwrap();
    assert_eq!(client.status().gateway, 1);
    let mut room = client.subscribe("room:1", Subscribe::live()).await.unwrap();

    stop.send(()).unwrap();
    soon(client.publish("room:1", &7)).await.unwrap();
    assert_eq!(message(&mut room).await.data.get(), "7");
    let Status { gateway, last_error, .. } = client.status();
    assert_eq!((gateway, last_error), (2, Some(Cause::Silent)));
}

#[tokio::test]
async fn connecting_fails_once_every_url_has_and_a_bad_one_is_named() {
    let ports = [refusing(), refusing()];
    let urls = ports.each_ref().map(|port| url(port.local_addr()));
    let builder = || Client::builder(&urls[0], || async { Ok("t".into()) }).unwrap();
    let error = soon(builder().fallbacks(&urls[1..]).unwrap().connect()).await.unwrap_err();
    assert!(error.to_string().contains(&urls[1]["ws://".len()..]), "{error}");
    let error = builder().fallbacks([&urls[1], "gateway:7400"]).unwrap_err();
    assert!(error.to_string().starts_with("URL number 3: "), "{error}");
}
