//! Keeps the store told which sessions have a connection, so that it can tell which are idle.

use std::num::NonZeroU64;

use super::Gateway;
use super::link::Purpose;
use crate::quota::Holder;
use crate::store::{Hold, Reply, Request};

#[derive(Debug)]
pub(super) struct Attendance {
    pub holder: Holder,
    /// Claims whose connections have gone, and of which the store is still to be told.
    left: Vec<Hold>,
    /// Whether to speak to the store even if there are none.
    is_due: bool,
    /// What the store is being told now.
    sent: Option<Vec<Hold>>,
    /// The last word failed, so the next waits for a tick.
    is_paused: bool,
}

impl Attendance {
    pub(super) fn new(random: u64) -> Self {
        let holder = Holder(NonZeroU64::MIN | random);
        Self { holder, left: Vec::new(), is_due: false, sent: None, is_paused: false }
    }

    pub(super) fn can_send(&self) -> bool {
        (self.is_due || !self.left.is_empty()) && self.sent.is_none() && !self.is_paused
    }
}

impl Gateway {
    /// The claim has no connection any more. A shard that is stopping does not say so: the store
    /// finds that out after [`HOLDER_SILENCE`](crate::quota::HOLDER_SILENCE).
    pub(super) fn let_go(&mut self, hold: Hold) {
        if !self.stopping {
            self.attendance.left.push(hold);
        }
    }

    /// Lets the store hear from the shard, if that holds any session.
    pub(super) fn on_attendance_tick(&mut self) {
        self.attendance.is_paused = false;
        self.attendance.is_due = !self.users.is_empty();
    }

    pub(super) fn send_attendance(&mut self) {
        let attendance = &mut self.attendance;
        if attendance.can_send() {
            attendance.is_due = false;
            let left = attendance.sent.insert(std::mem::take(&mut attendance.left));
            self.link.ask(Request::Attend(attendance.holder, left.clone()), Purpose::Attend);
        }
    }

    pub(super) fn on_attended(&mut self, reply: &Reply) {
        let sent = self.attendance.sent.take().expect("it is kept until it is answered");
        if matches!(reply, Reply::Failed) {
            self.attendance.left.extend(sent);
            self.attendance.is_paused = true;
        }
    }
}
