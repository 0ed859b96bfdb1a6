//! The event loop, which drives one [`Step`] at a time over all clients.

use std::io::ErrorKind;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use humantime::format_duration;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mio::{Events, Interest, Poll, Token};
use moorline_core::code;
use moorline_core::ws::{Frame, Kind};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::link::{Link, Upgrade};
use super::{Endpoint, Next, Step};
use crate::measure::{Nanos, nanos, now};
use crate::protocol::{Client, Event, Log, Protocol, Request};

/// Holds a burst for one client, and still fits a core's cache.
const READ_SIZE: usize = 256 * 1024;
/// How often progress is drawn and the deadline looked at.
const TICK: Duration = Duration::from_millis(100);

/// Every client of a run.
pub(crate) struct Fleet<P> {
    clients: Clients<P>,
    events: Events,
    /// Clients that may have something to read, each with whether its peer has hung up.
    readable: Vec<(Client, bool)>,
    buffer: Vec<u8>,
    timeout: Duration,
    interrupted: Arc<AtomicBool>,
}

/// The side of a [`Fleet`] that a step acts on.
pub(crate) struct Clients<P> {
    protocol: P,
    endpoint: Endpoint,
    poll: Poll,
    /// By client; `None` once closed.
    links: Vec<Option<Link>>,
    /// By client, what resumes its session once it has one.
    resumes: Vec<Option<Box<str>>>,
    /// Clients that may have something to write.
    unflushed: Vec<Client>,
    /// Answers that the server does not give, and that the step has yet to hear.
    implied: Vec<(Client, Event<'static>)>,
    heartbeats: u64,
}

impl<P: Protocol> Fleet<P> {
    /// A fleet with no clients yet. A step fails once it is `timeout` late or `interrupted` is set.
    pub(crate) fn new(
        endpoint: Endpoint,
        protocol: P,
        timeout: Duration,
        interrupted: Arc<AtomicBool>,
    ) -> Result<Self> {
        let (poll, (links, resumes, unflushed, implied)) = (Poll::new()?, Default::default());
        Ok(Self {
            clients: Clients {
                protocol,
                endpoint,
                poll,
                links,
                resumes,
                unflushed,
                implied,
                heartbeats: 0,
            },
            events: Events::with_capacity(1024),
            readable: Vec::new(),
            buffer: vec![0; READ_SIZE],
            timeout,
            interrupted,
        })
    }

    /// How many clients have been opened.
    pub(crate) fn opened(&self) -> usize {
        self.clients.links.len()
    }

    /// What other threads need in order to be clients of the same run.
    pub(crate) fn twin(&self) -> (Endpoint, P)
    where
        P: Clone,
    {
        (self.clients.endpoint.clone(), self.clients.protocol.clone())
    }

    /// For acting between steps.
    pub(crate) fn clients(&mut self) -> &mut Clients<P> {
        &mut self.clients
    }

    pub(crate) fn protocol(&self) -> &P {
        &self.clients.protocol
    }

    /// How many heartbeats have been answered.
    pub(crate) fn heartbeats(&self) -> u64 {
        self.clients.heartbeats
    }

    /// Drives `step`, which is meant to take the `planned` time, to its end.
    pub(crate) fn run(
        &mut self,
        name: &'static str,
        planned: Duration,
        step: &mut impl Step,
    ) -> Result<()> {
        // It draws on standard error, and only if that is a terminal.
        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template(
                "{msg:13} {wide_bar} {percent:>3}% {elapsed}",
            )?)
            .with_message(name)
            .with_finish(ProgressFinish::AndClear);
        let result = self.drive(step, planned + self.timeout, &bar);
        // Ctrl-C reaches the server too, whose leaving is then no fault of its own.
        self.check_interrupt().and(result).context(name)
    }

    pub(crate) fn check_interrupt(&self) -> Result<()> {
        ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }

    fn drive(&mut self, step: &mut impl Step, limit: Duration, bar: &ProgressBar) -> Result<()> {
        let mut tick = now();
        let deadline = tick + nanos(limit);
        loop {
            let now = now();
            let wake = match self.clients.act(now, step)? {
                Next::Done => return Ok(()),
                Next::Wait => Nanos::MAX,
                Next::WakeAt(time) => time,
            };
            if now >= tick {
                tick = now + nanos(TICK);
                self.check_interrupt()?;
                let (done, total) = step.progress(now);
                bar.set_length(total);
                bar.set_position(done);
                if now >= deadline {
                    let late = format!("not done within {} (--timeout)", format_duration(limit));
                    step.missing().context(late.clone())?;
                    bail!("{late}: {done} of {total}");
                }
            }
            self.wait(if self.readable.is_empty() { wake.min(tick) } else { now })?;
            for (client, hung_up) in mem::take(&mut self.readable) {
                self.read(client, hung_up, step)?;
            }
        }
    }

    fn wait(&mut self, until: Nanos) -> Result<()> {
        let poll = &mut self.clients.poll;
        let mut timeout = Duration::from_nanos(until.saturating_sub(now()));
        // mio rounds up to a millisecond, which would count as latency in a paced run. So it is
        // given less, and the last stretch is waited out on its descriptor by a finer call.
        let grain = Duration::from_millis(1);
        if !timeout.is_zero() && timeout <= grain {
            let descriptor = PollFd::new(poll.registry(), PollFlags::IN);
            match rustix::event::poll(&mut [descriptor], Some(&timeout.try_into()?)) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        timeout = timeout.saturating_sub(grain);
        match poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            other => other?,
        }
        for event in &self.events {
            let client = event.token().0;
            if event.is_readable() || event.is_read_closed() {
                self.readable.push((client, event.is_read_closed()));
            } else {
                self.clients.unflushed.push(client);
            }
        }
        Ok(())
    }

    /// Reads once, so that no client starves the others, and lets the step answer at once.
    fn read(&mut self, client: Client, hung_up: bool, step: &mut impl Step) -> Result<()> {
        let length = self.clients.receive(client, &mut self.buffer, step);
        let length = length.with_context(|| self.clients.describe(client))?;
        // A short read empties a stream (epoll(7)), which saves the call that would say so.
        if length == READ_SIZE || (hung_up && length > 0) {
            self.readable.push((client, hung_up));
        }
        self.clients.unflushed.push(client);
        self.clients.act(now(), step).map(drop)
    }
}

impl<P: Protocol> Clients<P> {
    pub(crate) fn log(&self) -> Log {
        self.protocol.log()
    }

    /// Opens a connection, which says hello once it is upgraded.
    pub(crate) fn connect(&mut self) -> Result<()> {
        self.links.push(None);
        self.resumes.push(None);
        self.resume(self.links.len() - 1)
    }

    /// Opens a connection for a client that has none.
    pub(crate) fn resume(&mut self, client: Client) -> Result<()> {
        let link = self.links[client].insert(Link::connect(&self.endpoint, client)?);
        let interest = Interest::READABLE | Interest::WRITABLE;
        Ok(self.poll.registry().register(&mut link.stream, Token(client), interest)?)
    }

    /// Resets the client's connection, as a proxy that dies would.
    pub(crate) fn cut(&mut self, client: Client) -> Result<()> {
        let link = self.links[client].take().expect("only an open connection is cut");
        Ok(socket2::SockRef::from(&link.stream).set_linger(Some(Duration::ZERO))?)
    }

    /// Queues a request, which is written when the step has finished acting.
    pub(crate) fn send(&mut self, client: Client, request: Request<'_>) {
        if let Some(answer) = self.protocol.implied(request) {
            self.implied.push((client, answer));
            if !matches!(request, Request::Publish { .. }) {
                return;
            }
        }
        let link = self.links[client].as_mut().expect("steps fail on a close they did not ask for");
        link.queue_text(|out| self.protocol.encode(client, request, out));
        if self.unflushed.last() != Some(&client) {
            self.unflushed.push(client);
        }
    }

    fn act(&mut self, now: Nanos, step: &mut impl Step) -> Result<Next> {
        let mut next = step.act(now, self)?;
        while !self.implied.is_empty() {
            self.implied
                .drain(..)
                .try_for_each(|(client, event)| step.hear(now, client, event, ""))?;
            next = step.act(now, self)?;
        }
        while let Some(client) = self.unflushed.pop() {
            let flushed = self.links[client].as_mut().map_or(Ok(()), Link::flush);
            flushed.with_context(|| self.describe(client))?;
        }
        Ok(next)
    }

    /// Hands one read's frames to `step`, and tells how many bytes it had.
    fn receive(
        &mut self,
        client: Client,
        buffer: &mut [u8],
        step: &mut impl Step,
    ) -> Result<usize> {
        let Some(link) = &mut self.links[client] else { return Ok(0) };
        let mut input = match link.read(buffer) {
            Err(error) if !link.is_welcomed => {
                self.links[client] = None;
                let refusal = Event::Refused(Duration::ZERO);
                return step.hear(now(), client, refusal, &error.to_string()).map(|()| 0);
            }
            read => read?,
        };
        let (length, now) = (input.len(), now());
        match link.upgrade(&mut input)? {
            Some(Upgrade::Done) => {
                let hello = Request::Hello(self.resumes[client].as_deref());
                match self.protocol.implied(hello) {
                    Some(welcome) => {
                        link.is_welcomed = true;
                        self.implied.push((client, welcome));
                    }
                    None => link.queue_text(|out| self.protocol.encode(client, hello, out)),
                }
            }
            Some(Upgrade::Refused) => {
                self.links[client] = None;
                return step
                    .hear(now, client, Event::Refused(Duration::from_secs(1)), "503")
                    .map(|()| 0);
            }
            None => {}
        }
        loop {
            if link.between_messages {
                step.recognise(now, client, &mut input);
            }
            let Some(frame) = link.frame(&mut input)? else { break };
            let text = match &frame {
                Frame::Text(text) => text,
                Frame::Binary(bytes) if P::IS_BINARY => str::from_utf8(bytes)?,
                Frame::Ping(payload) => {
                    link.queue_control(Kind::Pong, payload);
                    continue;
                }
                Frame::Pong(_) => continue,
                Frame::Binary(_) => bail!("the server sent a binary frame"),
                Frame::Close(Some((code, reason))) if *code != code::NORMAL => {
                    bail!("the server closed with {code} {reason}")
                }
                Frame::Close(_) => {
                    link.queue_control(Kind::Close, &code::NORMAL.to_be_bytes());
                    // The server need not wait for this echo.
                    _ = link.flush();
                    self.links[client] = None;
                    step.hear(now, client, Event::Closed, "")?;
                    break;
                }
            };
            let (mut heartbeat, mut is_refused) = (None, false);
            self.protocol.events(client, text, |event, text| {
                match event {
                    Event::Heartbeat(seq) => {
                        heartbeat = Some(seq);
                        return Ok(());
                    }
                    Event::Refused(_) => is_refused = true,
                    Event::Welcome { resume, .. } => {
                        self.resumes[client] = Some(resume.into());
                        link.is_welcomed = !P::SURVIVES_CUTS;
                    }
                    _ => {}
                }
                step.hear(now, client, event, text)
            })?;
            if is_refused {
                self.links[client] = None;
                return Ok(0);
            }
            if let Some(seq) = heartbeat {
                link.queue_text(|out| {
                    self.protocol.encode(client, Request::HeartbeatAck(seq), out)
                });
                self.heartbeats += 1;
            }
        }
        Ok(length)
    }

    fn describe(&self, client: Client) -> String {
        format!("connection {client} to {}", self.endpoint.address)
    }
}
