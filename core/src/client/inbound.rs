//! Hands each of the gateway's messages to the part of the client that it concerns.

use std::collections::VecDeque;
use std::time::Duration;

use super::frame::{Frame, Type, required};
use super::machine::{Phase, Welcomed};
use super::{Cause, Client, Event, Link, State, Stored, TokenError};
use crate::code;
use crate::position::Position;
use crate::time::Instant;

impl Client {
    /// Bytes arrived on `link` that are not a whole text message. `is_partial` says that they are
    /// the start of one, whose rest must follow.
    pub fn handle_activity(&mut self, now: Instant, link: Link, is_partial: bool) {
        if self.link() == Some(link) {
            let took = self.liveness.heard(now);
            if is_partial && let Phase::Welcomed(welcomed) = &mut self.phase {
                self.liveness.prober.expect(now);
                // The gateway's probes may be queued behind this message.
                welcomed.must_speak |= self.config.prompt && self.liveness.has_paused(now);
            }
            self.after_input(now, took);
        }
    }

    /// Takes a text message from `link`.
    pub fn handle_text(&mut self, now: Instant, link: Link, text: &str) {
        if self.link() != Some(link) {
            return;
        }
        let took = self.liveness.heard(now);
        let mut retry_after = Duration::ZERO;
        let handled = Frame::parse(text).and_then(|mut frame| match (frame.r#type, &self.phase) {
            // It says why the connection is about to close, and the close itself may be lost.
            (Type::Error, _) if frame.code >= code::NORMAL => {
                retry_after = Duration::from_millis(frame.retry_after_ms);
                Err(Cause::Gateway { code: frame.code, msg: frame.msg.into() })
            }
            (Type::Welcome, &Phase::Greeting { hello_sent: true, since, dialed_in, .. }) => {
                let greeted_in = now - since;
                self.gateways.answered(greeted_in.max(dialed_in));
                self.liveness.begin(now, &self.config, greeted_in.min(dialed_in));
                self.handle_welcome(now, link, frame)
            }
            _ => self.handle_frame(now, &mut frame, text.len()),
        });
        self.serve_calls();
        match handled {
            Ok(()) => self.after_input(now, took),
            Err(cause) => self.disconnect(now, cause, retry_after),
        }
    }

    /// `took` is how long a heartbeat had been waiting for this sign of life, if one had.
    fn after_input(&mut self, now: Instant, took: Option<Duration>) {
        if !self.outbox.is_empty() || !self.histories.is_empty() {
            self.liveness.prober.expect(now);
        }
        let Some(took) = took else { return };
        self.gateways.answered(took);
        if self.gateways.is_worth_leaving() {
            self.disconnect(
                now,
                Cause::TimedOut("a gateway that keeps answering late"),
                Duration::ZERO,
            );
        }
    }

    fn handle_welcome(&mut self, now: Instant, link: Link, frame: Frame<'_>) -> Result<(), Cause> {
        let left = rights_left(&frame)?;
        let limits = *required(frame.limits, "limits")?;
        let session = required(frame.session, "session")?;
        let resume = required(frame.resume, "resume")?;
        let resumed = self.session().map(|ours| ours == session);
        if resumed == Some(false) {
            return Err(Cause::SessionShared);
        }
        // What one user published must never leave under the name of the next, for whom its key
        // would stop no repeat.
        if self.user().zip(frame.user.as_deref()).is_some_and(|(ours, named)| ours != named) {
            return Err(Cause::Token(TokenError::Fatal("the token is for another user".into())));
        }
        self.outbox.handle_welcome(frame.last_seq)?;
        self.user = frame.user.map(Into::into);
        self.credentials.handle_welcome(now, &session, &resume, left);

        if self.outbox.is_empty() {
            self.liveness.progressed();
        }
        self.phase = Phase::Welcomed(Welcomed {
            link,
            since: now,
            limits,
            // The resume token just used stays good, to a thief too, until we send something.
            must_speak: resumed.is_some(),
            heartbeat_due: false,
            heartbeat_owed: None,
            signals: VecDeque::new(),
            bye_sent: false,
        });
        self.events.push_back(Event::State(State::Connected, None));
        Ok(())
    }

    fn handle_frame(
        &mut self,
        now: Instant,
        frame: &mut Frame<'_>,
        bytes: usize,
    ) -> Result<(), Cause> {
        let Phase::Welcomed(welcomed) = &mut self.phase else { return Ok(()) };
        if !matches!(frame.r#type, Type::Heartbeat | Type::HeartbeatAck) {
            self.liveness.prober.carried(now);
        }
        let events = &mut self.events;
        match (frame.r#type, frame.op) {
            (Type::Published, _) | (Type::Error, Type::Publish) => {
                let answer = if frame.r#type == Type::Error {
                    Err(frame.refusal())
                } else {
                    let position = frame.offset.map(|offset| Position { offset, id: frame.id });
                    Ok(Stored { position, duplicate: frame.duplicate })
                };
                self.liveness.progressed();
                self.outbox.handle_answer(required(frame.seq, "seq")?, answer, events)?;
            }
            (Type::Message | Type::Gap | Type::Signal | Type::Presence, _)
            | (Type::Subscribed | Type::Unsubscribed | Type::Acked, _)
            | (Type::Error, Type::Subscribe | Type::Unsubscribe | Type::Ack) => {
                self.subscriptions.handle(frame, bytes, self.config.unread, events)?;
            }
            (Type::History, _) | (Type::Error, Type::History) => {
                self.histories.handle(frame, events)?;
            }
            (Type::Heartbeat, _) => welcomed.heartbeat_owed = Some(frame.seq.unwrap_or_default()),
            (Type::HeartbeatAck, _) => {
                self.liveness.prober.acked(now - welcomed.since, frame.seq.unwrap_or_default());
            }
            (Type::Refreshed, _) => self.credentials.handle_rights(now, rights_left(frame)?),
            (Type::Error, op) => {
                let what = match op {
                    Type::Refresh => {
                        self.credentials.token_failed(now, &mut self.rng);
                        "a refresh"
                    }
                    Type::Signal => "a signal",
                    _ => "a frame",
                };
                events.push_back(Event::Warning(format!("{what} was {}", frame.refusal())));
            }
            _ => {}
        }
        Ok(())
    }
}

fn rights_left(frame: &Frame<'_>) -> Result<Duration, Cause> {
    required(frame.expires_in_ms, "expires_in_ms").map(Duration::from_millis)
}
