//! Serves HTTP on the API port's connections: TLS, a bound on their number, and their deadlines.

mod watch;

use std::any::Any;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use moorline_core::api::{Patience, Wait};
use moorline_core::config::Config;
use moorline_core::gateway::{ApiSeat, Capacity};
use moorline_core::time::Instant;
use moorline_core::ws::upgrade::Answer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::accept::{Door, Lobby};
use super::gate::Gate;
use super::node::Node;
use super::stopped;
use crate::tls::{Acceptor, Failure, HANDSHAKE_RECORD, Io, NOT_TLS};
use watch::{Watch, Watched};

/// Connections over the bound that one shard answers at a time. More wait in the kernel's backlog.
const REFUSING: usize = 8;
/// How long one that is turned away gets to take its answer and hang up.
const LINGER: Duration = Duration::from_secs(1);

/// One shard's part of the API port.
pub(super) struct ApiPort {
    pub(super) config: Arc<Config>,
    pub(super) capacity: Arc<Capacity>,
    pub(super) tls: Option<Arc<Acceptor>>,
    pub(super) router: Router,
    pub(super) node: Arc<Node>,
    /// While it is closed, a connection goes to the `lobby` after its request, or ends if it has TLS.
    pub(super) gate: Gate,
    pub(super) lobby: Arc<Lobby>,
    pub(super) stopping: tokio::sync::watch::Receiver<bool>,
}

impl ApiPort {
    /// Serves until it is `stopping` and the requests under way have been answered.
    pub(super) async fn serve(self, mut door: Door) {
        let (port, mut connections) = (Arc::new(self), JoinSet::new());
        let refusing = Arc::new(Semaphore::new(REFUSING));
        let accepting = async {
            loop {
                let (stream, _, pass) = door.next().await;
                let warn = |error: &_| tracing::warn!(%error, "cannot watch a new connection");
                let Ok(stream) = TcpStream::from_std(stream).inspect_err(warn) else { continue };
                while connections.try_join_next().is_some() {}
                let mut seat = port.capacity.take_api_seat();
                let mut place = None;
                if seat.is_none() {
                    place = refusing.clone().acquire_owned().await.ok();
                    seat = port.capacity.take_api_seat();
                }
                let (port, place) = (port.clone(), place.filter(|_| seat.is_none()));
                connections.spawn(async move {
                    port.connection(stream, seat).await;
                    drop((place, pass));
                });
            }
        };
        tokio::select! {
            () = accepting => {}
            () = stopped(port.stopping.clone()) => {}
        }
        while connections.join_next().await.is_some() {}
    }

    async fn connection(&self, stream: TcpStream, seat: Option<ApiSeat>) {
        let (watch, is_seated) = (Watch::new(), seat.is_some());
        let stream = Watched { inner: stream, watch: watch.clone(), _seat: seat };
        let stream: Box<dyn Io> = match &self.tls {
            None => Box::new(stream),
            Some(tls) => {
                let span = if is_seated { self.config.timeouts.api_read } else { LINGER };
                let Some(stream) = secure(tls, stream, span).await else { return };
                stream
            }
        };
        if !is_seated {
            tracing::warn!(
                "turning away connections to the HTTP API; see `limits.api_connections`"
            );
            let msg = "too many connections to the HTTP API; this request had no effect";
            return self.refuse(stream, 503, msg).await;
        }
        self.exchange(stream, watch).await;
    }

    async fn refuse(&self, stream: impl Io, status: u16, msg: &str) {
        self.node.responses.count(status);
        refuse(stream, status, msg).await;
    }

    async fn exchange(&self, stream: Box<dyn Io>, watch: Watch) {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|request: Request<Incoming>| {
            watch.patience().handle_serving();
            let (watch, responses) = (&watch, &self.node.responses);
            let watched = |inner| Watched { inner, watch: watch.clone(), _seat: None };
            let answer = router.call(request.map(watched));
            Box::pin(async move {
                let answer = answer.await;
                watch.patience().handle_answered(watch.now());
                answer.inspect(|answer| responses.count(answer.status().as_u16()))
            })
        });
        let conn =
            http1::Builder::new().writev(false).serve_connection(TokioIo::new(stream), service);
        let mut conn = conn.with_upgrades();
        let mut stop = pin!(futures_util::FutureExt::fuse(stopped(self.stopping.clone())));
        let mut sleep = pin!(tokio::time::sleep_until(watch.origin));
        let mut gate = pin!(self.gate.next_change());
        let overdue = poll_fn(|cx| {
            while gate.as_mut().poll(cx).is_ready() {
                gate.set(self.gate.next_change());
            }
            let is_leaving = !self.gate.is_open();
            if stop.as_mut().poll(cx).is_ready() || (is_leaving && self.tls.is_some()) {
                Pin::new(&mut conn).graceful_shutdown();
            }
            if Pin::new(&mut conn).poll(cx).is_ready() {
                return Poll::Ready(None);
            }
            // All that moves the deadline happens within that poll.
            let Some((at, wait)) = watch.patience().deadline(&self.config.timeouts) else {
                return Poll::Pending;
            };
            if is_leaving && matches!(wait, Wait::First | Wait::Next) {
                return Poll::Ready(Some(wait));
            }
            let at = watch.origin + (at - Instant::ORIGIN);
            // A timer that rang early is set again.
            while crate::shard::sleep_until(sleep.as_mut(), at, cx).is_ready() {
                if at <= tokio::time::Instant::now() {
                    return Poll::Ready(Some(wait));
                }
            }
            Poll::Pending
        });
        let Some((wait, parts)) = overdue.await.and_then(|it| Some((it, conn.into_parts()?)))
        else {
            return;
        };
        let mut stream = parts.io.into_inner();
        match wait {
            Wait::First | Wait::Next if !self.gate.is_open() && parts.read_buf.is_empty() => {
                let plain = (stream as Box<dyn Any>).downcast::<Watched<TcpStream>>().ok();
                plain
                    .and_then(|it| it.inner.into_std().ok())
                    .into_iter()
                    .for_each(|it| self.lobby.add(it));
            }
            Wait::Head | Wait::Body => self.refuse(stream, 408, "the request took too long").await,
            Wait::First | Wait::Next => _ = timeout(LINGER, stream.shutdown()).await,
            Wait::Write => {}
        }
    }
}

async fn secure(tls: &Acceptor, stream: Watched<TcpStream>, span: Duration) -> Option<Box<dyn Io>> {
    let (deadline, mut first) = (stream.watch.origin + span, [0]);
    let peeked = tokio::time::timeout_at(deadline, stream.inner.peek(&mut first)).await;
    peeked.ok()?.ok().filter(|&count| count > 0)?;
    if first != [HANDSHAKE_RECORD] {
        tls.tally.failed(Failure::NotTls);
        refuse(stream, 400, NOT_TLS).await;
        return None;
    }
    let accept = tokio_rustls::TlsAcceptor::from(tls.config.clone()).accept(stream);
    let error = match tokio::time::timeout_at(deadline, accept).await {
        Ok(Ok(stream)) => {
            let (Watched { watch, .. }, session) = stream.get_ref();
            tls.tally.succeeded(session.handshake_kind());
            // The handshake was no part of a request.
            *watch.patience() = Patience::new(watch.now());
            return Some(Box::new(stream));
        }
        Ok(Err(error)) => error.downcast::<rustls::Error>().ok(),
        Err(_) => None,
    };
    match error {
        Some(error) => tls.tally.broke(&error),
        None => tls.tally.failed(Failure::Unfinished),
    }
    None
}

/// Answers and closes. Input that is left unread would make that a reset, which can overtake the answer.
async fn refuse(mut stream: impl Io, status: u16, msg: &str) {
    let mut answer = Vec::new();
    Answer::new(status, msg).write(&mut answer);
    let exchange = async {
        // Some clients take an answer that comes before their request for a broken connection.
        if status == 503 {
            stream.read_u8().await?;
        }
        stream.write_all(&answer).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    _ = timeout(LINGER, exchange).await;
}
