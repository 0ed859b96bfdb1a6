//! Does what the state machine asks: fetches tokens, connects, moves bytes and sleeps. It polls in
//! a fixed order, so a seeded run repeats.

use std::future::poll_fn;
use std::io;
use std::mem::{self, MaybeUninit};
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use moorline_core::client::{Action, Link, Ticket};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep};

use super::shared::Shared;
use super::stream::Stream;
use super::{BoxError, Cause, Endpoint, TokenError};

/// Bytes of one read, and those gathered for one write.
const BATCH: usize = 64 * 1024;
/// Turns before other tasks get theirs. The readers among them must keep up with what is read.
const TURNS: usize = 4;

pub(super) struct Driver<T, Token, C, Dial, S> {
    shared: Shared,
    tokens: T,
    connect: C,
    token: Option<(Ticket, Pin<Box<Token>>)>,
    transport: Transport<Dial, S>,
    timer: Option<Pin<Box<Sleep>>>,
    _stop: StopOnDrop,
}

enum Transport<Dial, S> {
    None,
    Dialing(Link, Pin<Box<Dial>>),
    Open(Link, Stream<S>),
}

/// Answers whoever still waits when the driver is dropped, as when its runtime shuts down.
struct StopOnDrop(Shared);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let mut machine = self.0.lock();
        machine.ws.client.abort(Cause::Transport("the client's driver was dropped".into()));
        machine.dispatch();
    }
}

impl<T, Token, C, Dial, S> Driver<T, Token, C, Dial, S>
where
    T: FnMut() -> Token,
    Token: Future<Output = Result<String, BoxError>>,
    C: FnMut(Arc<Endpoint>) -> Dial,
    Dial: Future<Output = io::Result<S>>,
    S: AsyncRead + AsyncWrite + Unpin,
{
    pub(super) fn new(shared: Shared, tokens: T, connect: C) -> Self {
        let (_stop, transport) = (StopOnDrop(shared.clone()), Transport::None);
        Self { shared, tokens, connect, token: None, transport, timer: None, _stop }
    }

    /// Ends once the client has stopped.
    pub(super) async fn run(mut self) {
        while poll_fn(|cx| self.poll(cx)).await.is_continue() {
            // Waking itself would keep a reader in `main` waiting for 60 more polls.
            tokio::task::yield_now().await;
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<ControlFlow<()>> {
        for _ in 0..TURNS {
            // Input comes before timeouts, so that a stall of our own is not taken for silence.
            let mut is_busy = self.poll_token(cx) | self.poll_dial(cx) | self.read(cx);
            let (actions, alarm) = self.turn(cx);
            is_busy |= !actions.is_empty();
            actions.into_iter().for_each(|action| self.act(cx, action));
            let Some(alarm) = alarm else {
                self.shared.lock().dispatch();
                return Poll::Ready(ControlFlow::Break(()));
            };
            if let Transport::Open(_, stream) = &mut self.transport {
                is_busy |= stream.write(cx);
            }
            if !is_busy && self.poll_alarm(cx, alarm).is_pending() {
                return Poll::Pending;
            }
        }
        Poll::Ready(ControlFlow::Continue(()))
    }

    /// Takes all that the state machine has: output, events, actions and its deadline.
    fn turn(&mut self, cx: &Context<'_>) -> (Vec<Action>, Option<Instant>) {
        let mut machine = self.shared.lock();
        let now = machine.clock.now();
        if machine.ws.client.next_deadline().is_some_and(|deadline| deadline <= now) {
            machine.ws.client.handle_timeout(now);
        }
        if let Transport::Open(link, stream) = &mut self.transport {
            machine.ws.poll_bytes(now, *link, &mut stream.out, BATCH);
        }
        machine.driver = Some(cx.waker().clone());
        let alarm = machine.ws.client.next_deadline().map(|deadline| machine.clock.alarm(deadline));
        // The last events wait for the close frame, since a program may exit on seeing them.
        if alarm.is_some() {
            machine.dispatch();
        }
        (std::iter::from_fn(|| machine.ws.client.poll_action()).collect(), alarm)
    }

    fn act(&mut self, cx: &mut Context<'_>, action: Action) {
        match action {
            Action::FetchToken(ticket) => self.token = Some((ticket, Box::pin((self.tokens)()))),
            Action::Open(link) => {
                let endpoint = self.shared.lock().ws.endpoint().clone();
                let dial = (self.connect)(endpoint);
                self.transport = Transport::Dialing(link, Box::pin(dial));
            }
            Action::Close(_) => {
                if let Transport::Open(_, mut stream) =
                    mem::replace(&mut self.transport, Transport::None)
                {
                    stream.write(cx);
                }
            }
        }
    }

    fn poll_token(&mut self, cx: &mut Context<'_>) -> bool {
        let Some((ticket, token)) = &mut self.token else { return false };
        let (ticket, Poll::Ready(token)) = (*ticket, token.as_mut().poll(cx)) else { return false };
        self.token = None;
        let token = token.map_err(|error| match error.downcast() {
            Ok(error) => *error,
            Err(error) => TokenError::Transient(error.to_string().into()),
        });
        let mut machine = self.shared.lock();
        let now = machine.clock.now();
        machine.ws.client.handle_token(now, ticket, token);
        true
    }

    fn poll_dial(&mut self, cx: &mut Context<'_>) -> bool {
        let Transport::Dialing(link, dial) = &mut self.transport else { return false };
        let (link, Poll::Ready(dialed)) = (*link, dial.as_mut().poll(cx)) else { return false };
        match dialed {
            Ok(stream) => {
                self.transport = Transport::Open(link, Stream::new(stream));
                self.shared.lock().ws.handle_connected(link);
            }
            Err(error) => self.lose(link, "cannot connect to", &error),
        }
        true
    }

    fn read(&mut self, cx: &mut Context<'_>) -> bool {
        let Transport::Open(link, stream) = &mut self.transport else { return false };
        let mut space = [MaybeUninit::uninit(); BATCH];
        let (link, mut buffer) = (*link, ReadBuf::uninit(&mut space));
        match stream.poll_read(cx, &mut buffer) {
            Poll::Pending => return false,
            Poll::Ready(Err(error)) => self.lose(link, "lost the connection to", &error),
            Poll::Ready(Ok(())) => {
                let mut machine = self.shared.lock();
                let now = machine.clock.now();
                machine.ws.handle_bytes(now, link, buffer.filled_mut());
            }
        }
        true
    }

    fn lose(&mut self, link: Link, what: &str, error: &io::Error) {
        self.transport = Transport::None;
        let mut machine = self.shared.lock();
        let cause = Cause::Transport(
            format!("{what} {}: {error}", machine.ws.endpoint().authority()).into(),
        );
        let now = machine.clock.now();
        machine.ws.client.handle_closed(now, link, cause);
    }

    /// Traffic keeps putting the deadline off, so the timer is moved only to ring earlier.
    fn poll_alarm(&mut self, cx: &mut Context<'_>, alarm: Instant) -> Poll<()> {
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(alarm)));
        if alarm < timer.deadline() || timer.is_elapsed() {
            timer.as_mut().reset(alarm);
        }
        timer.as_mut().poll(cx)
    }
}
