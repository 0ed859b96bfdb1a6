//! Someone who has a client's token or resume token, and tries it once over a bare WebSocket.

use moorline_core::client::ws::{Received, Socket};
use serde_json::json;

use super::{Due, World, actor};
use crate::SECOND;
use crate::check::{Answer, Author, Publish};
use crate::plan::Channel;
use crate::tally::Situation;

pub(super) struct Intruder {
    socket: Socket,
    hello: String,
    /// The user as whom it publishes once it is welcomed.
    publishes_as: Option<u32>,
    is_stale: bool,
}

impl World {
    pub(super) fn replay_token(&mut self) {
        if let Some(token) = self.check.spent_token().map(String::from) {
            self.check.lend_token(self.conns.len(), &token);
            self.add_intruder(json!({ "type": "hello", "token": token }).to_string(), None, false);
        }
    }

    pub(super) fn steal_session(&mut self, client: usize, is_stale: bool) {
        if let Some((user, resume)) = self.check.steal(client, is_stale) {
            self.add_intruder(
                json!({ "type": "hello", "resume": resume }).to_string(),
                Some(user),
                is_stale,
            );
        }
    }

    fn add_intruder(&mut self, hello: String, publishes_as: Option<u32>, is_stale: bool) {
        let socket = Socket::new(&self.endpoints[0], &mut self.rng);
        self.intruders.push(Intruder { socket, hello, publishes_as, is_stale });
        self.conns.push(None);
        self.dial(self.conns.len() - 1, None);
        self.agenda.add(self.now + 3 * SECOND, Due::Dismiss(self.conns.len() - 1));
    }

    pub(super) fn intrude(&mut self, peer: usize, mut bytes: &mut [u8]) {
        let writer = self.next_serial();
        let intruder = &mut self.intruders[peer - self.actors.len()];
        let mut texts = Vec::new();
        let is_closed = loop {
            match intruder.socket.read(&mut bytes, usize::MAX) {
                Ok(Some(Received::Open)) => texts.push(intruder.hello.clone()),
                Ok(Some(Received::Text(_))) => {}
                Ok(None) => break false,
                Err(_) => break true,
            }
        };
        let last_seq = self.conns[peer].as_ref().and_then(|conn| conn.wire.last_seq);
        if let Some(last_seq) = last_seq
            && let Some(user) = intruder.publishes_as.take()
        {
            let (channel, author) = (Channel::Room(0), Author::User(user));
            let message =
                self.check.begin_publish(Publish { channel, author, writer, key: None, size: 1 });
            // The wire's checks see its answer, if it gets one.
            self.check.answered(message, Answer::Abandoned);
            let (seq, data) = (last_seq + 1, actor::data(1));
            texts.push(format!(
                r#"{{"type":"publish","seq":{seq},"channel":"{channel}","headers":{{"m":"{message}"}},"data":{data}}}"#
            ));
        }
        let mut out = Vec::new();
        intruder.socket.write_own(&mut self.rng, &mut out);
        for text in texts {
            intruder.socket.write_text(&mut self.rng, &mut out, |out| {
                out.extend_from_slice(text.as_bytes());
                true
            });
        }
        let is_refused = is_closed && intruder.is_stale && last_seq.is_none();
        self.check.tally.add(Situation::ResumeReplay, is_refused.into());
        self.send(peer, out);
        if is_closed {
            self.hang_up(peer);
        }
    }
}
