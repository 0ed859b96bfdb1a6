//! Judges one connection by its bytes, below the client library, whose own filtering and
//! retrying could otherwise hide the gateway's mistakes.

use std::collections::{BTreeSet, VecDeque};

use super::access::Hello;
use super::frames::{CLOSE, Splitter, TEXT};
use super::pulse::Pulse;
use super::tokens::Offer;
use super::{Checker, Follower, Frame, Promise, Reason, require};
use crate::Time;
use crate::plan::Channel;
use crate::tally::Situation;

#[derive(Debug, Default)]
pub(crate) struct Wire {
    up: Splitter,
    down: Splitter,
    shard: usize,
    pulse: Pulse,
    hello: Option<Hello>,
    has_greeted: bool,
    /// The session's number, and when the welcome came.
    session: Option<(usize, Time)>,
    offer: Option<Offer>,
    /// The token of the `refresh` that has no answer yet.
    refreshing: Option<String>,
    unanswered: VecDeque<Sent>,
    subscriptions: Vec<Follower>,
    /// Every channel that it has asked to subscribe to.
    asked_for: BTreeSet<String>,
    visit: super::stays::Visit,
    views: super::presence::Views,
    asks: super::members::Asks,
    heard: super::signals::Heard,
    user: String,
    /// From the welcome.
    pub last_seq: Option<u64>,
}

#[derive(Debug)]
struct Sent {
    seq: u64,
    message: Option<usize>,
    channel: Option<Channel>,
    /// Whether its session's token may have allowed it. It may be answered after a refresh.
    is_allowed: bool,
}

impl Wire {
    pub(crate) fn to(shard: usize) -> Self {
        Self { shard, ..Self::default() }
    }
}

impl Checker {
    pub(crate) fn sent(&mut self, wire: &mut Wire, bytes: &[u8]) {
        self.trace.digest(self.now, self.peer.unwrap_or_default(), bytes);
        wire.up.push(bytes);
        while let Some((opcode, payload)) = wire.up.next() {
            let Some(frame) = self.parse(opcode, &payload) else { continue };
            self.pulse_sent(&mut wire.pulse, &frame);
            self.note_frame("→", &frame, frame.message(), &payload);
            frame.token.into_iter().for_each(|token| self.token_sent(token));
            self.visitor_sent(&mut wire.visit, &frame);
            wire.asks.note(self.now, &frame);
            match (frame.kind, Channel::named(frame.channel)) {
                ("subscribe", channel) => {
                    self.subscribe_sent(&mut wire.views, &payload);
                    wire.asked_for.insert(frame.channel.into());
                    if let Some(channel) = channel.filter(|_| frame.cursor.is_some()) {
                        self.cursor_asked(channel);
                    }
                }
                ("ack", Some(channel)) => self.note_ack(&wire.user, channel, frame.offset, false),
                _ => {}
            }
            wire.offer = frame.token.and_then(|token| self.offer(token)).or(wire.offer.take());
            let token = frame.token.map(String::from);
            match frame.kind {
                "hello" => {
                    wire.has_greeted = true;
                    self.greeted(frame.resume.is_none());
                    wire.hello = Some(Hello {
                        sent: self.now,
                        token,
                        resume: frame.resume.map(String::from),
                    })
                }
                "refresh" => wire.refreshing = token,
                "signal" => {
                    if let Some((session, _)) = wire.session {
                        self.signal_sent(self.user_of(session));
                    }
                }
                "publish" => {
                    let channel = Channel::named(frame.channel);
                    let is_allowed = channel != Some(Channel::Vault)
                        || wire.session.is_some_and(|(session, _)| self.may_use_vault(session));
                    wire.unanswered.push_back(Sent {
                        seq: frame.seq,
                        message: frame.message(),
                        channel,
                        is_allowed,
                    });
                }
                _ => {}
            }
        }
    }

    pub(crate) fn received(&mut self, wire: &mut Wire, bytes: &[u8]) {
        self.trace.digest(self.now, self.peer.unwrap_or_default(), bytes);
        wire.down.push(bytes);
        while let Some((opcode, payload)) = wire.down.next() {
            if let (CLOSE, Some(code)) = (opcode, payload.first_chunk()) {
                self.closed_by_gateway(wire, u16::from_be_bytes(*code));
            }
            let Some(frame) = self.parse(opcode, &payload) else { continue };
            let is_answer = frame.kind == "published" || frame.op == "publish";
            let message = if is_answer {
                wire.unanswered.front().and_then(|sent| sent.message)
            } else {
                frame.message()
            };
            self.pulse_received(&mut wire.pulse, &frame);
            self.note_frame("←", &frame, message, &payload);
            self.visitor_got(&mut wire.visit, &frame);
            match (frame.kind, Channel::named(frame.channel)) {
                ("welcome", _) => wire.user = frame.user.into(),
                ("signal", _) => self.signal_heard(&mut wire.heard, &frame),
                ("subscribed", Some(room)) => _ = wire.views.take(room),
                ("presence", Some(room)) => self.on_presence(&mut wire.views, room, &payload),
                ("acked", Some(channel)) => self.note_ack(&wire.user, channel, frame.offset, true),
                _ => {}
            }
            self.judge_offer(&mut wire.offer, wire.shard, &frame);
            if let Some((session, _)) = wire.session {
                self.judge_access(&mut wire.asks, session, &frame);
            }
            match (wire.session, frame.kind) {
                (None, "welcome") => self.on_welcome(wire, &frame),
                (Some((session, since)), _) if is_answer => {
                    self.on_answer(wire, session, since, &frame)
                }
                (_, "error") => self.on_error(wire, &frame),
                (Some((session, _)), _) => self.on_frame(wire, session, &frame),
                (None, kind) => {
                    self.fail(Promise::Protocol, None, format!("`{kind}` came before `welcome`"))
                }
            }
        }
    }

    /// The client has dropped the connection.
    pub(crate) fn hung_up(&mut self, wire: &Wire) {
        self.visitor_hung_up(&wire.visit, wire.unanswered.len());
        if wire.has_greeted {
            self.greeter_left();
        }
        if wire.session.is_some() {
            self.tally.sample(self.now).connections -= 1;
        }
    }

    /// Heartbeats are left out of the story, or a long wait would push all else out of it.
    fn note_frame(&mut self, arrow: &str, frame: &Frame<'_>, message: Option<usize>, text: &[u8]) {
        if !frame.kind.starts_with("heartbeat") {
            self.note(message, || format!("{arrow} {}", String::from_utf8_lossy(text)));
        }
    }

    fn parse<'a>(&mut self, opcode: u8, payload: &'a [u8]) -> Option<Frame<'a>> {
        let parsed = (opcode == TEXT).then(|| serde_json::from_slice(payload))?;
        let malformed = |cause| format!("{cause}: {}", String::from_utf8_lossy(payload));
        parsed.map_err(|cause| self.fail(Promise::Protocol, None, malformed(cause))).ok()
    }

    fn on_welcome(&mut self, wire: &mut Wire, frame: &Frame<'_>) {
        let hello = wire.hello.as_ref();
        require!(self, Protocol, None, hello.is_some(), "a welcome came with no hello");
        if let Some(session) = hello.and_then(|hello| self.welcomed(hello, frame, wire.shard)) {
            (wire.session, wire.last_seq) = (Some((session, self.now)), Some(frame.last_seq));
            self.tally.connected(self.now);
        }
    }

    fn on_answer(&mut self, wire: &mut Wire, session: usize, since: Time, frame: &Frame<'_>) {
        let Some(sent) = wire.unanswered.pop_front().filter(|sent| sent.seq == frame.seq) else {
            return self.fail(
                Promise::Order,
                None,
                format!("the answer to seq {} is out of turn", frame.seq),
            );
        };
        self.confirmed(wire, session);
        let situation = match (frame.code, sent.message.zip(sent.channel)) {
            (0, _) if frame.duplicate => Situation::RepeatedKey,
            (0, Some((message, channel))) => {
                if !sent.is_allowed {
                    self.member_published(session, message);
                }
                self.place(message, frame.place());
                self.check_fence(session, since, sent.seq, Some(message));
                return self.check_right(session, channel, false, Some(message));
            }
            (403, Some((message, Channel::Vault))) => {
                self.member_refused(session, self.begun(message), "publish");
                Situation::Forbidden
            }
            (403, _) => Situation::Forbidden,
            (409, _) => Situation::RepeatedSeq,
            (410, _) => Situation::Forgotten,
            (412, _) if !self.rollbacks.is_empty() => Situation::SkippedSeq,
            (413, _) => Situation::TooLarge,
            (422, _) => Situation::KeyReused,
            (429, _) => {
                self.over_quota(sent.message, self.user_of(session));
                Situation::OverQuota
            }
            (507, _) => Situation::StorageFull,
            // A client sends a bare `seq` in place of what it may no longer send.
            (400, None) => return,
            (code, _) => {
                return self.fail(
                    Promise::Protocol,
                    sent.message,
                    format!("a correct publish got {code}"),
                );
            }
        };
        self.tally.note(situation);
        if matches!(situation, Situation::RepeatedKey | Situation::RepeatedSeq) {
            self.tally.sample(self.now).duplicates += 1;
        }
    }

    /// A durable answer shows that the gateway has had a frame since its welcome.
    fn confirmed(&mut self, wire: &mut Wire, session: usize) {
        if let Some(used) = wire.hello.take().and_then(|hello| hello.resume) {
            self.retire(session, used);
        }
    }

    fn on_frame(&mut self, wire: &mut Wire, session: usize, frame: &Frame<'_>) {
        if frame.kind == "refreshed" {
            let token = wire.refreshing.take();
            require!(self, Protocol, None, token.is_some(), "`refreshed` came with no `refresh`");
            token.iter().for_each(|token| self.refreshed(session, token));
            return self.tally.note(Situation::Refreshed);
        }
        let Some(channel) = Channel::named(frame.channel) else { return };
        match frame.kind {
            "subscribed" | "unsubscribed" => {
                wire.subscriptions.retain(|reader| reader.channel != channel);
                if frame.kind == "subscribed" {
                    wire.subscriptions.push(Follower { channel, at: frame.position });
                    self.check_right(session, channel, true, None);
                }
            }
            "history" => {
                self.page(channel, frame, None);
                self.check_right(session, channel, true, None);
                self.tally.note(Situation::History);
            }
            "acked" => self.confirmed(wire, session),
            kind => match wire.subscriptions.iter_mut().find(|reader| reader.channel == channel) {
                Some(reader) => self.on_delivery(reader, session, frame),
                None => self.fail(
                    Promise::Rights,
                    frame.message(),
                    format!("`{kind}` of {channel} came with no subscription"),
                ),
            },
        }
    }

    fn on_delivery(&mut self, reader: &mut Follower, session: usize, frame: &Frame<'_>) {
        let message = (frame.kind == "message").then(|| self.saw(reader.channel, frame)).flatten();
        self.check_right(session, reader.channel, true, message);
        let situation = match frame.kind {
            "message" if frame.redelivered => {
                let was_sent = frame.offset <= reader.at.offset;
                require!(
                    self,
                    Order,
                    message,
                    was_sent,
                    "it was redelivered before it was delivered"
                );
                Situation::Redelivered
            }
            "message" => return self.advance(reader, frame.place()),
            "gap" => match self.gap_frame(reader, frame) {
                Reason::Expired => Situation::ExpiredGap,
                Reason::Reset => Situation::ResetGap,
            },
            "signal" => Situation::Signal,
            "presence" => Situation::Presence,
            kind => {
                return self.fail(Promise::Protocol, None, format!("`{kind}` is no known message"));
            }
        };
        self.tally.note(situation);
    }

    fn on_error(&mut self, wire: &mut Wire, frame: &Frame<'_>) {
        let channel = Channel::named(frame.channel);
        match (frame.code, frame.op) {
            (403, op) if matches!(channel, Some(Channel::Vault | Channel::Inbox(_))) => {
                let before = wire.subscriptions.len();
                wire.subscriptions
                    .retain(|reader| op != "subscribe" || Some(reader.channel) != channel);
                self.tally
                    .add(Situation::RightsNarrowed, (before - wire.subscriptions.len()) as u64);
            }
            (429, "subscribe") if frame.msg.contains("cursors") => self.cursor_refused(),
            (429, "subscribe") => self.subscription_refused(&wire.asked_for),
            (401 | 503, "refresh") => wire.refreshing = None,
            (4401, _) if frame.msg.contains("rights have ended") => self.rights_ended(),
            (1012 | 1013, _) => self.sent_away(frame),
            (429, "signal") => {
                wire.session.iter().for_each(|&(it, _)| self.signal_refused(self.user_of(it)))
            }
            // The verdict on a token is judged with its offer.
            (4401, "hello") | (4403, _) | (413, "signal") => {}
            // An ack may cross the end of its subscription on its way.
            (400, "ack") if channel == Some(Channel::Vault) => {}
            _ => self.fail(Promise::Protocol, None, format!("a correct client got {frame:?}")),
        }
    }

    fn closed_by_gateway(&mut self, wire: &Wire, code: u16) {
        self.note(None, || format!("← close {code}"));
        self.visitor_closed(&wire.visit, code);
        let situation = match code {
            1012 => Situation::Restarting,
            1013 => Situation::StoreAway,
            4403 => Situation::Revoked,
            4409 => Situation::Fenced,
            4410 => Situation::SessionUnknown,
            4408 if wire.session.is_some() => return self.timed_out(&wire.pulse),
            1000 | 4401 | 4408 => return,
            _ => {
                return self.fail(
                    Promise::Protocol,
                    None,
                    format!("a correct client was closed with {code}"),
                );
            }
        };
        self.tally.note(situation);
        if code == 4410 && wire.session.is_some() {
            self.ended_while_connected();
        }
        if let (4403, Some((session, _))) = (code, wire.session) {
            self.check_revoked(session);
        }
    }
}
