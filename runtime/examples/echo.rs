//! A WebSocket echo server on `moorline_core::ws` alone, with a thread for each connection.
//!
//! `cargo run --example echo [ADDRESS]` prints its URL and serves until it is killed. The Autobahn
//! suite judges the gateway's framing through it: see `.ci/autobahn`.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use moorline_core::code;
use moorline_core::ws::upgrade::{self, RequestReader};
use moorline_core::ws::{self, Decoder, Frame, Kind, Role};

const MAX_REQUEST: usize = 32 * 1024;
/// The largest message that the Autobahn suite sends.
const MAX_MESSAGE: usize = 16 * 1024 * 1024;

fn main() -> io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:0".into());
    let listener = TcpListener::bind(address)?;
    println!("ws://{}", listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept()?;
        std::thread::spawn(|| serve(stream));
    }
}

fn serve(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut echo = Echo::Upgrading(RequestReader::default());
    let (mut input, mut output) = (vec![0; 64 * 1024], Vec::new());
    while !matches!(echo, Echo::Closed) {
        let count @ 1.. = stream.read(&mut input)? else { return Ok(()) };
        echo.handle(&mut input[..count], &mut output);
        stream.write_all(&output)?;
        output.clear();
    }
    // Unread input would turn the close into a reset, which can overtake the close frame.
    stream.shutdown(Shutdown::Write)?;
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    io::copy(&mut stream, &mut io::sink()).map(drop)
}

/// One connection: bytes in, bytes out.
enum Echo {
    Upgrading(RequestReader),
    Open(Decoder),
    Closed,
}

impl Echo {
    fn handle(&mut self, mut input: &mut [u8], out: &mut Vec<u8>) {
        if let Self::Upgrading(reader) = self {
            let Some(request) = reader.push(input, MAX_REQUEST).transpose() else { return };
            match request.and_then(|(request, used)| upgrade::accept(request, out).map(|()| used)) {
                Ok(used) => (*self, input) = (Self::Open(Decoder::default()), &mut input[used..]),
                Err(refusal) => {
                    refusal.write(out);
                    *self = Self::Closed;
                }
            }
        }
        while let Self::Open(decoder) = self {
            match decoder.next(&mut input, Role::Server, MAX_MESSAGE) {
                Ok(None) => return,
                Ok(Some(Frame::Text(text))) => {
                    ws::write_text(out, None, |to| to.extend(text.as_bytes()))
                }
                Ok(Some(Frame::Binary(bytes))) => ws::write_frame(out, Kind::Binary, &bytes, None),
                Ok(Some(Frame::Ping(bytes))) => ws::write_frame(out, Kind::Pong, &bytes, None),
                Ok(Some(Frame::Pong(_))) => {}
                Ok(Some(Frame::Close(status))) => {
                    self.close(status.map_or(code::NORMAL, |(code, _)| code), "", out);
                }
                Err(fault) => self.close(fault.close_code(), &fault.to_string(), out),
            }
        }
    }

    fn close(&mut self, code: u16, reason: &str, out: &mut Vec<u8>) {
        ws::write_close(out, code, reason, None);
        *self = Self::Closed;
    }
}
