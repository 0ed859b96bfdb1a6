//! HTTP/1.1 connections on one thread, each kept alive with one request in flight.

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use httparse::{EMPTY_HEADER, Header, Response, Status};
use mio::{Events, Interest, Poll, Token};
use moorline_core::wire::json;

pub(crate) struct Callers {
    poll: Poll,
    events: Events,
    /// Each with as much of its answer as has come.
    connections: Vec<(mio::net::TcpStream, Vec<u8>)>,
    /// What follows the path, up to the body's length.
    headers: String,
    buffer: Vec<u8>,
    request: Vec<u8>,
    timeout: Duration,
}

impl Callers {
    /// Opens `count` connections to the API at `address`.
    pub(crate) fn open(
        (address, key): &(String, String),
        count: usize,
        timeout: Duration,
    ) -> Result<Self> {
        let poll = Poll::new()?;
        let connect = |caller| {
            let stream = TcpStream::connect(address).context("cannot connect to the HTTP API")?;
            stream.set_nodelay(true)?;
            // Writes block: a server reads a request whether or not its other answers are read.
            stream.set_write_timeout(Some(timeout))?;
            let mut stream = mio::net::TcpStream::from_std(stream);
            poll.registry().register(&mut stream, Token(caller), Interest::READABLE)?;
            Ok((stream, Vec::new()))
        };
        let connections = (0..count).map(connect).collect::<Result<_>>()?;
        let headers = format!(
            " HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {key}\r\nContent-Length: "
        );
        let (events, buffer) = (Events::with_capacity(count), vec![0; 256 * 1024]);
        Ok(Self { poll, events, connections, headers, buffer, request: Vec::new(), timeout })
    }

    pub(crate) fn post(&mut self, caller: usize, path: &str, body: &[u8]) -> Result<()> {
        self.request.clear();
        write!(self.request, "POST {path}")?;
        json::number(&mut self.request, &self.headers, body.len() as u64);
        self.request.extend_from_slice(b"\r\n\r\n");
        self.request.extend_from_slice(body);
        Ok(self.connections[caller].0.write_all(&self.request)?)
    }

    /// Waits for some of the callers to be sent something.
    pub(crate) fn wait(&mut self) -> Result<Vec<usize>> {
        match self.poll.poll(&mut self.events, Some(self.timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(Vec::new()),
            other => other?,
        }
        ensure!(!self.events.is_empty(), "lost: no answer came in time (--timeout)");
        Ok(self.events.iter().map(|event| event.token().0).collect())
    }

    /// Reads, and gives the body of the caller's answer once it is whole. It must be a success.
    pub(crate) fn answer(&mut self, caller: usize) -> Result<Option<Vec<u8>>> {
        let (stream, input) = &mut self.connections[caller];
        loop {
            let flags = rustix::net::RecvFlags::DONTWAIT;
            match rustix::net::recv(&*stream, &mut self.buffer[..], flags) {
                Ok((0, _)) => bail!("the server hung up"),
                Ok((length, _)) => {
                    input.extend_from_slice(&self.buffer[..length]);
                    if length < self.buffer.len() {
                        break;
                    }
                }
                Err(rustix::io::Errno::AGAIN) => break,
                Err(error) => return Err(error.into()),
            }
        }
        let mut headers = [EMPTY_HEADER; 16];
        let mut response = Response::new(&mut headers);
        let Status::Complete(head) = response.parse(input)? else { return Ok(None) };
        let length = content_length(response.headers).context("the answer has no length")?;
        if input.len() < head + length {
            return Ok(None);
        }
        let is_success = matches!(response.code, Some(200 | 201)) && input.len() == head + length;
        ensure!(is_success, "the server sent {:.600}", String::from_utf8_lossy(input));
        let body = input[head..].to_vec();
        input.clear();
        Ok(Some(body))
    }
}

pub(crate) fn content_length(headers: &[Header<'_>]) -> Option<usize> {
    let header =
        headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"))?;
    str::from_utf8(header.value).ok()?.parse().ok()
}
