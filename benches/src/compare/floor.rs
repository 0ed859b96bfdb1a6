//! The floor: a server that makes the system calls which no server can do without, and little else.
//!
//! It speaks the [bare](crate::protocol::peers::bare) protocol. In each turn it reads once from a
//! socket that is ready, and sends once to one that has something coming. Its sends block, which is
//! safe with a load generator that always reads.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use httparse::{EMPTY_HEADER, Status};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use moorline_core::ws::{self, Decoder, Frame, Kind, Role};
use rustix::net::{RecvFlags, recv};
use socket2::{Domain, SockRef, Socket, Type};
use tungstenite::handshake::derive_accept_key;

use crate::workload::http::callers::content_length;

/// Deliveries are padded to the size of Moorline's, which are this much and their data.
const ENVELOPE: usize = r#"{"type":"message","channel":"00000000:0","offset":1000,"id":"100000000000000000","time":1800000000000,"from":"00000000:0","data":}"#.len();
const LISTENER: Token = Token(usize::MAX);

/// Serves until it is killed. A `crowd` is subscribed to channel `0` as it connects.
pub(crate) fn serve(crowd: bool) -> Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    // Accepted sockets inherit the first of these, and on Linux not the second.
    socket.set_tcp_nodelay(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())?;
    socket.listen(4096)?;
    let (mut listener, mut poll) = (TcpListener::from_std(socket.into()), Poll::new()?);
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    println!("ws://{0}/ http://{0}", listener.local_addr()?);

    let (mut floor, mut events) = (Floor::default(), Events::with_capacity(1024));
    let mut buffer = vec![0; 256 * 1024];
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other?,
        }
        for event in &events {
            if event.token() != LISTENER {
                floor.read(event.token().0, &mut buffer)?;
                continue;
            }
            while let Ok((socket, _)) = SockRef::from(&listener).accept() {
                let mut stream = TcpStream::from_std(socket.into());
                let id = stream.as_raw_fd() as usize;
                poll.registry().register(&mut stream, Token(id), Interest::READABLE)?;
                floor.conns.resize_with(floor.conns.len().max(id + 1), || None);
                floor.conns[id] =
                    Some(Conn { stream, state: State::Http(Vec::new()), is_reader: crowd });
                if crowd {
                    floor.channels.subscribe("0", id);
                }
            }
        }
        floor.deliver();
    }
}

#[derive(Default)]
struct Floor {
    /// By descriptor.
    conns: Vec<Option<Conn>>,
    channels: Channels,
    answers: Vec<u8>,
}

struct Conn {
    stream: TcpStream,
    state: State,
    is_reader: bool,
}

enum State {
    /// With the request so far.
    Http(Vec<u8>),
    WebSocket(Decoder),
}

#[derive(Default)]
struct Channels {
    numbers: HashMap<String, usize>,
    all: Vec<Channel>,
    /// Those with frames to deliver.
    due: Vec<usize>,
}

#[derive(Default)]
struct Channel {
    readers: Vec<usize>,
    frames: Vec<u8>,
    /// Who published last, and is not sent the frames.
    author: usize,
}

impl Floor {
    fn read(&mut self, id: usize, buffer: &mut [u8]) -> Result<()> {
        while let Some(conn) = &mut self.conns[id] {
            let length = match recv(&conn.stream, &mut *buffer, RecvFlags::DONTWAIT) {
                Ok((length @ 1.., _)) => length,
                Err(rustix::io::Errno::AGAIN) => break,
                _ => {
                    if conn.is_reader {
                        self.channels
                            .all
                            .iter_mut()
                            .for_each(|it| it.readers.retain(|&it| it != id));
                    }
                    self.conns[id] = None;
                    break;
                }
            };
            conn.take(id, &mut buffer[..length], &mut self.channels, &mut self.answers)?;
            if !self.answers.is_empty() {
                // Whoever is gone is found by the next read.
                _ = conn.stream.write_all(&self.answers);
                self.answers.clear();
            }
            if length < buffer.len() {
                break;
            }
        }
        Ok(())
    }

    fn deliver(&mut self) {
        for number in self.channels.due.drain(..) {
            let Channel { readers, frames, author } = &mut self.channels.all[number];
            for reader in readers.iter().filter(|&reader| reader != author) {
                if let Some(conn) = &mut self.conns[*reader] {
                    _ = conn.stream.write_all(frames);
                }
            }
            frames.clear();
        }
    }
}

impl Conn {
    fn take(
        &mut self,
        id: usize,
        mut input: &mut [u8],
        channels: &mut Channels,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let decoder = match &mut self.state {
            State::WebSocket(decoder) => decoder,
            State::Http(request) => {
                request.extend_from_slice(input);
                if answer_http(request, out)? {
                    self.state = State::WebSocket(Decoder::default());
                }
                return Ok(());
            }
        };
        while let Some(Frame::Text(text)) = decoder.next(&mut input, Role::Server, usize::MAX)? {
            let answer = if let Some(name) = text.strip_prefix('S') {
                self.is_reader = true;
                channels.subscribe(name, id);
                &text
            } else {
                let words = text.strip_prefix('P').and_then(|rest| rest.split_once(' '));
                let (name, rest) = words.context("a frame is not of the bare protocol")?;
                let (answer, data) = rest.split_once(' ').context("a publish has no data")?;
                channels.publish(name, id, &text, data.len() + ENVELOPE);
                answer
            };
            ws::write_frame(out, Kind::Text, answer.as_bytes(), None);
        }
        Ok(())
    }
}

/// Answers the request if it is whole, and tells whether it was an upgrade.
fn answer_http(input: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<bool> {
    let mut headers = [EMPTY_HEADER; 16];
    let mut request = httparse::Request::new(&mut headers);
    let Status::Complete(head) = request.parse(input)? else { return Ok(false) };
    if let Some(key) = request.headers.iter().find(|header| header.name == "Sec-WebSocket-Key") {
        let accept = derive_accept_key(key.value);
        write!(
            out,
            "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Accept: {accept}\r\n\r\n"
        )?;
        return Ok(true);
    }
    if input.len() >= head + content_length(request.headers).unwrap_or(0) {
        out.extend_from_slice(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}");
        input.clear();
    }
    Ok(false)
}

impl Channels {
    fn subscribe(&mut self, name: &str, reader: usize) {
        let number = *self.numbers.entry(name.into()).or_insert(self.all.len());
        self.all.resize_with(self.numbers.len(), Channel::default);
        self.all[number].readers.push(reader);
    }

    fn publish(&mut self, name: &str, author: usize, text: &str, size: usize) {
        let Some(&number) = self.numbers.get(name) else { return };
        let channel = &mut self.all[number];
        if channel.frames.is_empty() {
            self.due.push(number);
        }
        channel.author = author;
        ws::write_text(&mut channel.frames, None, |out| {
            let end = out.len() + size;
            out.extend_from_slice(text.as_bytes());
            out.resize(end, b' ');
        });
    }
}
