//! How long a connection of the HTTP API may keep the gateway waiting.
//!
//! Only the peer's delays count. No deadline runs while a request is being served, so a long poll
//! takes as long as it asked to.

use crate::config::Timeouts;
use crate::time::Instant;

/// What one connection is being waited for.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    awaited: Option<(Wait, Instant)>,
    /// Since when the stream has refused output.
    stalled: Option<Instant>,
}

/// Something that the peer owes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The first byte of its first request.
    First,
    /// The first byte of another.
    Next,
    /// The rest of a request's head.
    Head,
    /// More of a request's body.
    Body,
    /// That it takes more of an answer.
    Write,
}

impl Patience {
    /// For a connection that has just been accepted.
    pub fn new(now: Instant) -> Self {
        Self { awaited: Some((Wait::First, now)), stalled: None }
    }

    /// Bytes have come.
    pub fn handle_read(&mut self, now: Instant) {
        self.awaited = match self.awaited {
            Some((Wait::First, since)) => Some((Wait::Head, since)),
            Some((Wait::Next, _)) => Some((Wait::Head, now)),
            Some((Wait::Body, _)) => Some((Wait::Body, now)),
            other => other,
        };
    }

    /// A request's handler has what it needs for now: the head, or a piece of the body.
    pub fn handle_serving(&mut self) {
        self.awaited = None;
    }

    /// The handler wants more of the body than has come.
    pub fn handle_starved(&mut self, now: Instant) {
        self.awaited.get_or_insert((Wait::Body, now));
    }

    /// The handler has given its answer.
    pub fn handle_answered(&mut self, now: Instant) {
        self.awaited = Some((Wait::Next, now));
    }

    /// The stream has taken output, or refused it.
    pub fn handle_write(&mut self, now: Instant, was_taken: bool) {
        self.stalled = (!was_taken).then(|| self.stalled.unwrap_or(now));
        if let Some((Wait::Next, since)) = &mut self.awaited {
            *since = now;
        }
    }

    /// When the connection is to be closed, and for want of what.
    pub fn deadline(&self, timeouts: &Timeouts) -> Option<(Instant, Wait)> {
        let (wait, since) = self.stalled.map(|since| (Wait::Write, since)).or(self.awaited)?;
        let span = match wait {
            Wait::First | Wait::Head | Wait::Body => timeouts.api_read,
            Wait::Next => timeouts.api_idle,
            Wait::Write => timeouts.api_write,
        };
        Some((since + span, wait))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn at(seconds: u64) -> Instant {
        Instant::ORIGIN + Duration::from_secs(seconds)
    }

    #[test]
    fn each_wait_has_its_default_and_a_request_being_served_has_none() {
        let deadline = |patience: &Patience| patience.deadline(&Timeouts::default());
        let mut patience = Patience::new(at(0));
        assert_eq!(deadline(&patience), Some((at(5), Wait::First)));
        patience.handle_read(at(4));
        assert_eq!(deadline(&patience), Some((at(5), Wait::Head)));
        patience.handle_serving();
        patience.handle_starved(at(4));
        patience.handle_read(at(8));
        assert_eq!(deadline(&patience), Some((at(13), Wait::Body)));
        patience.handle_serving();
        patience.handle_read(at(9));
        assert_eq!(deadline(&patience), None);

        patience.handle_answered(at(300));
        patience.handle_write(at(300), false);
        patience.handle_write(at(305), false);
        assert_eq!(deadline(&patience), Some((at(310), Wait::Write)));
        patience.handle_write(at(309), true);
        assert_eq!(deadline(&patience), Some((at(339), Wait::Next)));
        patience.handle_read(at(320));
        patience.handle_read(at(324));
        assert_eq!(deadline(&patience), Some((at(325), Wait::Head)));
    }
}
