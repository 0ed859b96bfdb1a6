//! A connection that publishes without waiting for its answers, which another thread checks.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use moorline_core::code;
use moorline_core::ws::{self, Decoder, Frame, Role};

use super::finish;
use crate::net::{Blocking, Endpoint, MASK};
use crate::payload::Payload;
use crate::protocol::{Client, Event, Protocol, Request};

/// The longest that the server may leave a pump waiting.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Pump<P> {
    stream: Blocking,
    protocol: P,
    user: Client,
    channel: usize,
    payload: Payload,
    output: Vec<u8>,
    sent: u64,
}

impl<P: Protocol + Clone + Send> Pump<P> {
    pub(super) fn open(
        endpoint: &Endpoint,
        protocol: P,
        user: Client,
        channel: usize,
        size: usize,
    ) -> Result<Self> {
        let mut stream = Blocking::new(endpoint.dial(user, true)?.into(), PATIENCE)?;
        stream.write_all(endpoint.request.as_bytes())?;
        let (mut response, mut byte) = (Vec::new(), [0]);
        while !response.ends_with(b"\r\n\r\n") {
            stream.read_exact(&mut byte)?;
            response.extend(byte);
        }
        ensure!(response.starts_with(b"HTTP/1.1 101"), "{}", String::from_utf8_lossy(&response));
        let (payload, output) = (Payload::new(size), Vec::new());
        let mut pump = Self { stream, protocol, user, channel, payload, output, sent: 0 };
        pump.say(Request::Hello(None))?;
        Ok(pump)
    }

    /// Publishes `count` messages evenly over `span`, or until `stop`, and tells how many were
    /// acknowledged.
    pub(super) fn pace(self, count: u64, span: Duration, stop: &AtomicBool) -> Result<u64> {
        let start = Instant::now();
        self.run(|pump| {
            (0..count).take_while(|_| !stop.load(Ordering::Relaxed)).try_for_each(|n| {
                thread::sleep(
                    span.mul_f64(n as f64 / count as f64).saturating_sub(start.elapsed()),
                );
                pump.publish(1)
            })
        })
    }

    /// Publishes until `stop`, and tells how many were acknowledged.
    pub(super) fn flood(self, stop: &AtomicBool) -> Result<u64> {
        self.run(|pump| {
            while !stop.load(Ordering::Relaxed) {
                pump.publish(500)?;
            }
            Ok(())
        })
    }

    fn run(mut self, publish: impl FnOnce(&mut Self) -> Result<()>) -> Result<u64> {
        let stream = Blocking::new(self.stream.try_clone()?, PATIENCE)?;
        let (protocol, user) = (self.protocol.clone(), self.user);
        thread::scope(|scope| {
            let answers = scope.spawn(move || count_answers(stream, protocol, user));
            let sent = publish(&mut self).and_then(|()| self.say(Request::Bye));
            let answered = finish(answers)?;
            ensure!(sent.map(|()| self.sent)? == answered, "lost: not every publish was answered");
            Ok(answered)
        })
    }

    fn publish(&mut self, count: u64) -> Result<()> {
        for seq in self.sent + 1..=self.sent + count {
            let data = self.payload.stamped(seq);
            let request = Request::Publish { seq, channel: self.channel, data, keyed: false };
            ws::write_text(&mut self.output, MASK, |out| {
                self.protocol.encode(self.user, request, out)
            });
        }
        self.sent += count;
        self.flush()
    }

    fn say(&mut self, request: Request<'_>) -> Result<()> {
        ws::write_text(&mut self.output, MASK, |out| self.protocol.encode(self.user, request, out));
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        self.stream.write_all(&self.output)?;
        self.output.clear();
        Ok(())
    }
}

/// Reads up to the close that answers `bye`.
fn count_answers(mut stream: Blocking, mut protocol: impl Protocol, user: Client) -> Result<u64> {
    let (mut decoder, mut buffer, mut answered) = (Decoder::default(), vec![0; 64 * 1024], 0);
    loop {
        let length = stream.read(&mut buffer)?;
        ensure!(length > 0, "the server hung up");
        let mut input = &mut buffer[..length];
        while let Some(frame) = decoder.next(&mut input, Role::Client, usize::MAX)? {
            match frame {
                Frame::Text(text) => protocol.events(user, &text, |event, text| {
                    match event {
                        Event::Published { seq, .. } if seq == answered + 1 => answered = seq,
                        Event::Welcome { .. } | Event::Heartbeat(_) => {}
                        _ => bail!("after answer {answered} the server sent {text:.400}"),
                    }
                    Ok(())
                })?,
                Frame::Close(Some((code::NORMAL, _))) => return Ok(answered),
                other => bail!("the server sent {other:?}"),
            }
        }
    }
}
