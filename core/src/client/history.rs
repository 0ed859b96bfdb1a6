//! Requests for history that have no answer yet. They are asked again on each connection.

use std::collections::VecDeque;

use super::event::Events;
use super::frame::{Frame, Type};
use super::{Cause, Error, Event, Ticket};
use crate::name::Name;
use crate::wire::json;

/// One for each subscription that a gateway allows by default. More are refused.
const MAX_REQUESTS: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Histories {
    requests: VecDeque<Request>,
    /// How many of them the present connection has been given.
    written: usize,
}

#[derive(Debug)]
pub(super) struct Request {
    pub(super) ticket: Ticket,
    pub(super) channel: Name,
    pub(super) before: Option<u64>,
    pub(super) limit: usize,
}

impl Histories {
    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub(super) fn push(&mut self, request: Request) -> Result<(), Error> {
        if self.requests.len() == MAX_REQUESTS {
            return Err(Error::OutboxFull);
        }
        self.requests.push_back(request);
        Ok(())
    }

    pub(super) fn poll_text(&mut self, out: &mut Vec<u8>) -> bool {
        let Some(request) = self.requests.get(self.written) else { return false };
        self.written += 1;
        json::string(out, r#"{"type":"history","channel":"#, &request.channel);
        if let Some(before) = request.before {
            json::number(out, r#","before":"#, before);
        }
        json::number(out, r#","limit":"#, request.limit as u64);
        out.push(b'}');
        true
    }

    /// Takes a `history` or its `error`. Answers keep their order only within a channel.
    pub(super) fn handle(
        &mut self,
        frame: &mut Frame<'_>,
        events: &mut Events,
    ) -> Result<(), Cause> {
        let mut asked = self.requests.iter().take(self.written).enumerate();
        let Some((index, request)) = asked.find(|(_, asked)| *asked.channel == *frame.channel)
        else {
            return Ok(());
        };
        let answer = if frame.r#type == Type::Error {
            Err(frame.refusal())
        } else {
            let message = |frame: &mut Frame<'_>| frame.take_message(request.channel.clone());
            Ok(frame.messages.iter_mut().map(message).collect::<Result<_, _>>()?)
        };
        events.push_back(Event::History(request.ticket, answer));
        self.requests.remove(index);
        self.written -= 1;
        Ok(())
    }

    pub(super) fn handle_disconnect(&mut self) {
        self.written = 0;
    }

    pub(super) fn fail(&mut self, cause: &Cause, events: &mut Events) {
        let fail = |asked: Request| Event::History(asked.ticket, Err(Error::Closed(cause.clone())));
        events.extend(self.requests.drain(..).map(fail));
    }
}
