//! A drain: the shard stops being ready, and closes its connections one after another, so that
//! other nodes get their clients as a trickle and not as a storm.

use std::time::Duration;

use super::conn::ConnId;
use super::{Gateway, Timer};
use crate::time::{Instant, Now};

/// Closes are never further apart, so that a shard with few connections is soon done.
const LONGEST_GAP: Duration = Duration::from_millis(100);
/// Closes that are due within this time share a wake-up.
const STEP: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct WindDown {
    /// Those that are still to be closed, the next one last.
    left: Vec<ConnId>,
    next: Instant,
    gap: Duration,
}

impl Gateway {
    /// Closes the connections with 1012, spread over `timeouts.drain`, and serves each until its
    /// turn. The caller stops accepting, and once the shard [`is_drained`](Self::is_drained) calls
    /// [`handle_shutdown`](Self::handle_shutdown).
    pub fn handle_drain(&mut self, now: Now) {
        self.now = now;
        if self.wind_down.is_none() {
            let left = self.conns.ids();
            let gap = (self.config.timeouts.drain / left.len().max(1) as u32).min(LONGEST_GAP);
            self.wind_down = Some(WindDown { left, next: now.mono, gap });
            self.close_next();
        }
    }

    /// Whether a drain has given every connection its turn.
    pub fn is_drained(&self) -> bool {
        self.wind_down.as_ref().is_some_and(|it| it.left.is_empty())
    }

    pub(super) fn close_next(&mut self) {
        while let Some(WindDown { left, next, gap }) = &mut self.wind_down
            && let Some(&id) = left.last()
        {
            if *next > self.now.mono {
                return self.timers.arm((*next).max(self.now.mono + STEP), Timer::WindDown);
            }
            left.pop();
            *next += *gap;
            self.send_off(id);
        }
    }
}
