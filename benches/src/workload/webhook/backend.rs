//! A webhook's backend that answers 503 until it is opened, and then keeps what it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::check::Entry;
use crate::measure::{Meter, Process};
use crate::payload::Payload;

#[derive(Clone)]
pub(super) struct Backend(Arc<Mutex<Taken>>);

#[derive(Default)]
pub(super) struct Taken {
    /// By channel, each message with its offset, as they came.
    pub channels: Vec<Vec<(u64, Entry)>>,
    pub requests: u64,
    /// Started by the first of them.
    meter: Option<Meter>,
    count: u64,
    /// The server, once the backend is open.
    server: Option<Process>,
    fault: Option<String>,
}

#[derive(Deserialize)]
struct Batch<'a> {
    #[serde(borrow)]
    messages: Vec<Message<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    channel: &'a str,
    offset: u64,
    id: &'a str,
    data: &'a RawValue,
}

/// A port, and the configuration of a webhook that posts everything to it. Only the pause between
/// tries is not the default, so that delivery begins soon after the backend opens.
pub(super) fn listen() -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (address, [a, b]) = (listener.local_addr()?, [getrandom::u64()?, getrandom::u64()?]);
    let config = format!(
        "[[webhooks]]\nchannels = ['*']\nurl = 'http://{address}/'\n\
         secret = 'whsec_{a:016x}{b:016x}'\nmax_backoff = '500ms'"
    );
    Ok((listener, config))
}

impl Backend {
    pub(super) fn start(listener: TcpListener, channels: usize, size: usize) -> Self {
        let taken = Taken { channels: vec![Vec::new(); channels], ..Taken::default() };
        let backend = Self(Arc::new(Mutex::new(taken)));
        let shared = backend.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let backend = shared.clone();
                // A connection that breaks shows as messages that come twice, or never.
                thread::spawn(move || backend.serve(&stream, Payload::new(size)));
            }
        });
        backend
    }

    pub(super) fn open(&self, server: Process) {
        self.lock().server = Some(server);
    }

    /// How many messages it has, unless one was wrong.
    pub(super) fn count(&self) -> Result<u64> {
        match &*self.lock() {
            Taken { fault: Some(fault), .. } => bail!("{fault}"),
            taken => Ok(taken.count),
        }
    }

    pub(super) fn take_meter(&self) -> Option<Meter> {
        self.lock().meter.take()
    }

    /// All that it has, unless a message was wrong.
    pub(super) fn take(&self) -> Result<Taken> {
        match std::mem::take(&mut *self.lock()) {
            Taken { fault: Some(fault), .. } => bail!("{fault}"),
            taken => Ok(taken),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Taken> {
        self.0.lock().expect("no thread panics")
    }

    fn serve(&self, mut stream: &TcpStream, mut payload: Payload) -> Result<()> {
        let (mut reader, mut body) = (BufReader::new(stream), Vec::new());
        loop {
            let head =
                reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
            let length = head.filter_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
            body.resize(length.max().context("the connection has ended")?, 0);
            reader.read_exact(&mut body)?;
            let mut taken = self.lock();
            let status = match taken.server.map(|server| taken.add(server, &body, &mut payload)) {
                None => "503 Down",
                Some(added) => {
                    taken.fault = taken.fault.take().or(added.err().map(|it| format!("{it:#}")));
                    "200 OK"
                }
            };
            drop(taken);
            stream
                .write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").as_bytes())?;
        }
    }
}

impl Taken {
    fn add(&mut self, server: Process, body: &[u8], payload: &mut Payload) -> Result<()> {
        if self.meter.is_none() {
            self.meter = Some(Meter::start(Some(server))?);
        }
        self.requests += 1;
        let Batch { messages } = serde_json::from_str(str::from_utf8(body)?)?;
        for Message { channel, offset, id, data } in messages {
            let number = channel.rsplit(':').next().and_then(|it| it.parse::<usize>().ok());
            let messages = number.and_then(|number| self.channels.get_mut(number));
            let entry = Entry { stamp: payload.stamp_of(data.get())?, id: id.parse()? };
            messages.with_context(|| format!("made up: {channel:?}"))?.push((offset, entry));
            self.count += 1;
        }
        Ok(())
    }
}
