//! Connections that take up room and do nothing with it. One that is closed comes back.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use memchr::memmem;
use moorline_core::ws;
use socket2::SockRef;

use crate::net::{Endpoint, MASK};
use crate::protocol::{Channel, Client, Protocol, Request};

const FRAME_SIZE: usize = 1 << 20;
/// Close to the most that a request may have.
const REQUEST_SIZE: usize = 30_000;
/// What the server leaves unread would otherwise fill the kernel's memory on this side.
const SEND_BUFFER: usize = 16 * 1024;
const ROUND: Duration = Duration::from_secs(1);
/// Rounds in which all who open a session must have been let in.
const PATIENCE: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Vice {
    NeverReads(Channel),
    HalfFrame,
    /// Every tenth sends most of a large request at once. All then send a byte a second.
    SlowRequest,
}

pub(super) struct Crowd<P> {
    endpoint: Endpoint,
    protocol: P,
    members: Vec<Member>,
    /// The first half of a frame.
    half_frame: Vec<u8>,
    closed: u64,
}

struct Member {
    user: Client,
    vice: Vice,
    stream: Option<TcpStream>,
    /// Whether the server has confirmed its session, and its subscription if it asked for one.
    is_in: bool,
    /// How much of the half frame it has sent.
    sent: usize,
}

impl<P: Protocol> Crowd<P> {
    pub(super) fn new(
        endpoint: Endpoint,
        protocol: P,
        first: Client,
        vices: &[(Vice, usize)],
    ) -> Self {
        let vices = vices.iter().flat_map(|&(vice, count)| std::iter::repeat_n(vice, count));
        let member = |(vice, user)| Member { user, vice, stream: None, is_in: false, sent: 0 };
        let mut half_frame = Vec::new();
        ws::write_frame(&mut half_frame, ws::Kind::Text, &[b' '; FRAME_SIZE], MASK);
        half_frame.truncate(FRAME_SIZE / 2);
        let members = vices.zip(first..).map(member).collect();
        Self { endpoint, protocol, members, half_frame, closed: 0 }
    }

    /// Returns once every reader is subscribed, and every sender has been welcomed at some time.
    pub(super) fn gather(&mut self) -> Result<()> {
        let is_ready = |member: &Member| member.is_in || member.vice == Vice::SlowRequest;
        for _ in 0..PATIENCE {
            self.round()?;
            if self.members.iter().all(is_ready) {
                return Ok(());
            }
        }
        let missing = self.members.iter().filter(|member| !is_ready(member)).count();
        ensure!(missing == 0, "{missing} of the crowd were never let in");
        Ok(())
    }

    /// Keeps it up until `stop`, and tells how many connections the server has closed.
    pub(super) fn persist(mut self, stop: &AtomicBool) -> Result<u64> {
        while !stop.load(Ordering::Relaxed) {
            self.round()?;
        }
        Ok(self.closed)
    }

    /// Visits each member once, evenly over a second.
    fn round(&mut self) -> Result<()> {
        let (start, count) = (Instant::now(), self.members.len());
        for index in 0..count {
            if index % 16 == 0 {
                thread::sleep(
                    (ROUND * index as u32 / count as u32).saturating_sub(start.elapsed()),
                );
            }
            let member = &mut self.members[index];
            if member.stream.is_none() {
                member.dial(&self.endpoint, &mut self.protocol)?;
            } else if !member.carry_on(&self.half_frame) {
                (member.stream, self.closed) = (None, self.closed + 1);
            }
        }
        thread::sleep(ROUND.saturating_sub(start.elapsed()));
        Ok(())
    }
}

impl Member {
    fn dial(&mut self, endpoint: &Endpoint, protocol: &mut impl Protocol) -> Result<()> {
        let mut opening = endpoint.request.clone().into_bytes();
        let mut say = |request: Request<'_>| {
            ws::write_text(&mut opening, MASK, |out| protocol.encode(self.user, request, out));
        };
        match self.vice {
            Vice::NeverReads(channel) => {
                say(Request::Hello(None));
                say(Request::Subscribe { channel, from_start: false });
            }
            Vice::HalfFrame => say(Request::Hello(None)),
            Vice::SlowRequest => {
                opening.truncate(opening.len() - 2);
                opening.extend_from_slice(b"Cookie: ");
                opening.resize(if self.user.is_multiple_of(10) { REQUEST_SIZE } else { 500 }, b'x');
            }
        }
        let mut stream = TcpStream::from(endpoint.dial(self.user, true)?);
        SockRef::from(&stream).set_send_buffer_size(SEND_BUFFER)?;
        // A server that has turned it away already is found out at the next visit.
        _ = stream.write_all(&opening);
        stream.set_nonblocking(true)?;
        (self.stream, self.sent) = (Some(stream), 0);
        Ok(())
    }

    /// Says whether the connection is still open.
    fn carry_on(&mut self, half_frame: &[u8]) -> bool {
        let mut stream = self.stream.as_ref().expect("the caller has checked");
        let (awaited, next) = match self.vice {
            Vice::NeverReads(_) if self.is_in => {
                return stream.take_error().is_ok_and(|it| it.is_none());
            }
            Vice::NeverReads(_) => ("\"subscribed\"", &[][..]),
            Vice::HalfFrame => ("\"welcome\"", &half_frame[self.sent..]),
            Vice::SlowRequest => ("\"welcome\"", &b"x"[..]),
        };
        let mut buffer = [0; 4096];
        match stream.read(&mut buffer) {
            Ok(length @ 1..) => {
                self.is_in |= memmem::find(&buffer[..length], awaited.as_bytes()).is_some();
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => return false,
        }
        let mut next = next;
        while !next.is_empty() {
            match stream.write(next) {
                Ok(length) => (next, self.sent) = (&next[length..], self.sent + length),
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            }
        }
        true
    }
}
