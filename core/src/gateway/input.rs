//! From received bytes to commands, in order.
//!
//! A message that cannot be served yet is *parked* with everything behind it, and the connection
//! is not read until it has been. That is the only backpressure: load never becomes a refusal.

use std::mem;

use super::admission::Entry;
use super::conn::{Busy, ConnId, Phase, State};
use super::intake::SMALL;
use super::{Action, Cause, Gateway};
use crate::code;
use crate::time::Now;
use crate::wire::inbound::{Command, Inbound};
use crate::wire::outbound::{self, Error, Outbound};
use crate::ws::{self, Frame, Kind, Role};

/// Subscribes, acks and signals of one connection that may be with the store at once.
const MAX_REQUESTS: u16 = 256;
/// The same, while the store owes the shard more than [`CROWDED`] replies: everyone waits behind
/// all of those.
const MAX_REQUESTS_IN_A_CROWD: u16 = 2;
const CROWDED: usize = 1024;
/// The weight of signals and publishes that a connection may have with the store, and still signal.
const MAX_UNANSWERED: u32 = 1024 * 1024;

#[derive(Debug, Default)]
pub(super) struct Parked {
    /// The message that must wait.
    message: Option<String>,
    /// The bytes that came after it.
    bytes: Vec<u8>,
    /// Whether the connection is already in the queue to be tried again.
    runnable: bool,
    /// Whether the message is a publish that found no room in the next commit.
    awaits_commit: bool,
}

impl Parked {
    pub(super) fn size(&self) -> usize {
        self.message.as_ref().map_or(0, String::len) + self.bytes.len()
    }

    /// Appends it as bytes that the client could have sent.
    pub(super) fn replay(&self, out: &mut Vec<u8>) {
        if let Some(text) = &self.message {
            ws::write_frame(out, Kind::Text, text.as_bytes(), ws::PLAIN_MASK);
        }
        out.extend_from_slice(&self.bytes);
    }
}

impl Gateway {
    /// Takes bytes received on a connection, and may overwrite them.
    pub fn handle_input(&mut self, now: Now, id: ConnId, bytes: &mut [u8]) {
        self.now = now;
        let Some(conn) = self.conns.get(id) else { return };
        if let State::Idle = conn.state {
            self.enter(id, State::Upgrading(Default::default()), Cause::Request);
        }
        self.charge_turn(id, bytes.len());
        let frames = self.read_request(id, bytes);
        let conn = &mut self.conns[id];
        if let State::Active(active) = &mut conn.state {
            conn.heard = now.mono;
            match &mut active.parked {
                Some(parked) => parked.bytes.extend_from_slice(frames),
                None => self.read_frames(id, frames),
            }
            self.note_input(id);
        }
        self.count_input(id);
    }

    /// Takes input that another shard had read and not served. Frames wait for the next turn.
    pub(super) fn read_again(&mut self, id: ConnId, mut bytes: Vec<u8>) {
        if self.conns.phase(id).is_some() {
            self.park(id, Parked { bytes, ..Parked::default() });
            self.unpark(id);
        } else {
            self.read_request(id, &mut bytes);
        }
        self.count_input(id);
    }

    /// Stops reading the connection until it is unparked.
    pub(super) fn pause(&mut self, id: ConnId) {
        self.park(id, Parked::default());
    }

    /// Serves the `hello` that was parked for want of room for its claim.
    pub(super) fn serve_parked_hello(&mut self, id: ConnId) {
        let parked = self.conns.get_mut(id).and_then(|conn| conn.active()?.parked.as_mut());
        let Some(text) = parked.and_then(|parked| parked.message.take()) else { return };
        if let Ok(Command::Hello(hello)) = Inbound::parse(&text).command {
            self.on_hello(id, &hello);
        }
        self.unpark(id);
    }

    /// Something that the connection may be waiting for has happened.
    pub(super) fn unpark(&mut self, id: ConnId) {
        let parked = self.conns.get_mut(id).and_then(|conn| conn.active()?.parked.as_mut());
        if parked.is_some_and(|parked| !mem::replace(&mut parked.runnable, true)) {
            self.runnable.push_back(id);
        }
    }

    pub(super) fn run_parked(&mut self) {
        while let Some(id) = self.runnable.pop_front() {
            let Some(conn) = self.conns.get_mut(id) else { continue };
            let Some(mut parked) = conn.active().and_then(|a| a.parked.take()) else { continue };
            // A whole crowd is unparked at each commit, and most would be parsed only to wait again.
            let is_hopeless = parked.awaits_commit && !self.has_room_to_publish(id);
            if is_hopeless || parked.message.as_ref().is_some_and(|text| !self.on_text(id, text)) {
                self.park(id, Parked { runnable: false, ..*parked });
                continue;
            }
            // Silence does not count while we were the ones not reading.
            self.conns[id].heard = self.now.mono;
            self.read_frames(id, &mut parked.bytes);
            self.note_input(id);
            self.count_input(id);
            if self.read_size(id) > 0 {
                self.actions.push_back(Action::Read(id));
            }
        }
    }

    fn park(&mut self, id: ConnId, mut parked: Parked) {
        parked.awaits_commit = parked.message.is_some() && self.commits.is_waiting(id);
        let active = self.conns[id].active().expect("a message that waits changes nothing");
        active.parked = Some(Box::new(parked));
        self.arm(id);
    }

    fn read_frames(&mut self, id: ConnId, mut input: &mut [u8]) {
        while !input.is_empty() {
            let portion = self.portion();
            let conn = &mut self.conns[id];
            let State::Active(active) = &mut conn.state else { return };
            if conn.output.is_overfull(portion) {
                return self.park(id, Parked { bytes: input.into(), ..Parked::default() });
            }
            let max = match active.phase {
                Phase::Greeting => self.config.limits.hello_size,
                _ => self.config.limits.frame_size,
            };
            match active.decoder.next(&mut input, Role::Server, max) {
                Ok(Some(Frame::Text(text))) if self.on_text(id, &text) => {}
                Ok(Some(Frame::Text(text))) => {
                    let (message, bytes) = (Some(text.into()), input.into());
                    return self.park(id, Parked { message, bytes, ..Parked::default() });
                }
                Ok(Some(Frame::Ping(payload))) => {
                    self.write(id, |out| ws::write_frame(out, Kind::Pong, &payload, None));
                }
                Ok(Some(Frame::Close(status))) => {
                    let code = status.map_or(code::NORMAL, |(code, _)| code);
                    self.write(id, |out| ws::write_close(out, code, "", None));
                    self.drain(id, Cause::PeerClosed, code);
                }
                Ok(Some(Frame::Binary(_))) => {
                    self.close(id, Cause::PeerFault, code::BINARY, "messages must be text");
                }
                Ok(Some(Frame::Pong(_)) | None) => {}
                Err(fault) => {
                    self.close(id, Cause::PeerFault, fault.close_code(), &fault.to_string())
                }
            }
        }
    }

    /// Serves one message, or returns false if it must wait.
    fn on_text(&mut self, id: ConnId, text: &str) -> bool {
        match self.conns.phase(id) {
            None => {}
            Some(Phase::Claiming) => return false,
            Some(Phase::Greeting) => return self.on_first_message(id, Inbound::parse(text)),
            Some(Phase::Open(session)) => {
                if mem::take(&mut session.unconfirmed) {
                    self.confirm(id);
                }
                let message = Inbound::parse(text);
                if self.must_wait(id, &message) {
                    return false;
                }
                self.note_message(id, message.command.as_ref().ok());
                self.dispatch(id, message);
                if text.len() > SMALL {
                    self.conns[id].has_sent_large = true;
                    self.end_large(id);
                }
            }
        }
        true
    }

    fn on_first_message(&mut self, id: ConnId, message: Inbound<'_>) -> bool {
        let cause = match message.command {
            Ok(Command::Hello(hello)) if self.awaits_keys(id, hello.token.as_deref()) => {
                return false;
            }
            Ok(Command::Hello(hello)) => {
                self.start_pulse(id, &hello);
                let entry = self.admit(id);
                if entry == Entry::Now {
                    self.on_hello(id, &hello);
                }
                return entry != Entry::Queued;
            }
            Ok(_) => String::new(),
            Err(cause) => format!(": {cause}"),
        };
        let msg = format!("the first message must be a valid `hello`{cause}");
        self.close_over(id, message.op.as_deref(), Cause::PeerFault, code::NO_HELLO, &msg);
        true
    }

    fn must_wait(&mut self, id: ConnId, message: &Inbound<'_>) -> bool {
        let is_crowded = self.link.awaited() > CROWDED;
        let most = if is_crowded { MAX_REQUESTS_IN_A_CROWD } else { MAX_REQUESTS };
        let session = self.conns.open(id);
        match message.command {
            Ok(Command::Heartbeat(_) | Command::HeartbeatAck(_)) => false,
            _ if session.busy == Busy::Changing => true,
            Ok(Command::Publish { .. }) => !self.has_room_to_publish(id),
            Ok(Command::Bye) => session.requests > 0 || session.unanswered > 0,
            Ok(Command::Refresh(ref token)) => {
                session.requests > 0 || self.awaits_keys(id, token.as_deref())
            }
            _ if session.requests >= most => true,
            Ok(Command::Signal(_)) => session.unanswered > MAX_UNANSWERED,
            // Answers about one channel keep the order of their questions.
            _ => message.channel.as_ref().is_some_and(|channel| {
                self.conns.open(id).busy == Busy::Reading || self.is_locating(id, channel)
            }),
        }
    }

    fn dispatch(&mut self, id: ConnId, message: Inbound<'_>) {
        let Inbound { op, channel: named, command } = message;
        let channel = named.as_deref().unwrap_or_default();
        let served = command.map_err(|msg| (400, msg)).and_then(|command| {
            match command {
                Command::Publish { seq, draft } => self.on_publish(id, seq, draft),
                Command::Ack(position) => self.on_ack(id, channel, position)?,
                Command::Signal(draft) => self.on_signal(id, draft)?,
                Command::Subscribe(subscribe) => self.on_subscribe(id, channel, subscribe)?,
                Command::Unsubscribe => self.on_unsubscribe(id, channel),
                Command::History { before, limit } => self.on_history(id, channel, before, limit),
                Command::Heartbeat(seq) => {
                    self.send_text(id, |out| outbound::heartbeat_ack(out, seq))
                }
                Command::HeartbeatAck(_) => {}
                Command::Refresh(token) => self.on_refresh(id, token.as_deref())?,
                Command::Bye => self.on_bye(id),
                Command::Hello(_) => return Err((400, "the session is already open".into())),
            }
            Ok(())
        });
        if let Err((code, msg)) = served {
            self.send_error(id, op.as_deref(), named.as_deref(), code, &msg);
        }
    }

    pub(super) fn send_error(
        &mut self,
        id: ConnId,
        op: Option<&str>,
        channel: Option<&str>,
        code: u16,
        msg: &str,
    ) {
        self.send(id, &Outbound::Error(Error { op, channel, code, msg, ..Error::default() }));
    }
}

/// A command's result. An error is the code and text of the `error` frame that answers it.
pub(super) type Served = Result<(), (u16, String)>;
