//! The playground's WebSocket, which comes in by the API's port.
//!
//! The console is often reached by a tunnel to that port alone, and from an origin that
//! `allowed_origins` does not list. So its socket is relayed to this thread's shard, which takes it
//! for one more client. It needs the API key to open, and a token like any other to do anything.

use std::io;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::Stream;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::extract::{Answer, plain};
use crate::data_dir::ApiKeys;
use crate::shard::Accepted;

/// The route, and the connections that it opens, which a shard must take.
pub(in crate::server) fn relay(
    key: ApiKeys,
) -> (Router, impl Stream<Item = Accepted<TcpStream>> + Send) {
    let (shard, mut opened) = mpsc::channel(1);
    let router = Router::new().route("/console/ws", get(upgrade));
    let streams = futures_util::stream::poll_fn(move |cx| opened.poll_recv(cx));
    (router.with_state(Arc::new(Relay { key, shard })), streams)
}

struct Relay {
    key: ApiKeys,
    shard: mpsc::Sender<Accepted<TcpStream>>,
}

impl Relay {
    /// Connects to the shard, and asks it for a WebSocket. Gives its `Sec-WebSocket-Accept`.
    async fn open(&self, nonce: &str) -> io::Result<(String, BufReader<UnixStream>)> {
        let (near, far) = net::UnixStream::pair()?;
        near.set_nonblocking(true)?;
        far.set_nonblocking(true)?;
        // A shard has one type of stream, and only reads and writes it, as any stream socket allows.
        let far = Accepted::bare(OwnedFd::from(far).into());
        self.shard.send(far).await.map_err(|_| io::Error::other("the gateway is stopping"))?;

        let mut near = BufReader::new(UnixStream::from_std(near)?);
        let request = format!(
            "GET /ws HTTP/1.1\r\nHost: console\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {nonce}\r\n\r\n"
        );
        near.write_all(request.as_bytes()).await?;
        let mut head = String::new();
        while near.read_line(&mut head).await? > "\r\n".len() {}
        let mut headers = head.lines().filter_map(|line| line.split_once(": "));
        match headers.find(|(name, _)| SEC_WEBSOCKET_ACCEPT == *name) {
            Some((_, accept)) => Ok((accept.into(), near)),
            None => Err(io::Error::other(head.lines().next().unwrap_or("it was closed"))),
        }
    }
}

async fn upgrade(
    State(relay): State<Arc<Relay>>,
    mut request: Request,
) -> Result<Response, Answer> {
    if !offered_key(request.headers()).is_some_and(|key| relay.key.matches(&key)) {
        return Err(plain(401, "offer the API key as the subprotocol `key.<base64url>`"));
    }
    let nonce = request.headers().get(SEC_WEBSOCKET_KEY).and_then(|nonce| nonce.to_str().ok());
    let nonce = nonce.ok_or_else(|| plain(400, "not a WebSocket request"))?;
    let opened = relay.open(nonce).await;
    let (accept, mut shard) =
        opened.map_err(|cause| plain(503, &format!("no connection was opened: {cause}")))?;

    let upgraded = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let Ok(browser) = upgraded.await else { return };
        let (mut from_browser, mut to_browser) = tokio::io::split(TokioIo::new(browser));
        let (mut from_shard, mut to_shard) = tokio::io::split(&mut shard);
        // Either end's close ends both, so the shard's timeouts hold for the browser's socket too.
        tokio::select! {
            _ = tokio::io::copy(&mut from_browser, &mut to_shard) => {}
            _ = tokio::io::copy(&mut from_shard, &mut to_browser) => {}
        }
    });
    let headers = [
        (CONNECTION, "upgrade"),
        (UPGRADE, "websocket"),
        (SEC_WEBSOCKET_ACCEPT, accept.as_str()),
        (SEC_WEBSOCKET_PROTOCOL, "moorline"),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

/// A page can set no other header of a WebSocket's request, and a URL would end up in logs.
fn offered_key(headers: &HeaderMap) -> Option<Vec<u8>> {
    let lines = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().map(HeaderValue::as_bytes);
    let mut offers = lines.flat_map(|line| line.split(|&byte| byte == b','));
    URL_SAFE_NO_PAD.decode(offers.find_map(|it| it.trim_ascii().strip_prefix(b"key."))?).ok()
}
