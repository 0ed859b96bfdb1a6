//! Waiting output, and the turns in which connections write.
//!
//! A connection's queue holds its own answers and references to frames that were encoded once for
//! all readers. Messages join it only when the connection is about to write, and only up to
//! `buffers.write_size`, so a slow reader holds a position and little else.

use std::collections::VecDeque;
use std::mem;

use bytes::{Buf, Bytes};
use smallvec::SmallVec;

use super::conn::{ConnId, State};
use super::intake::SMALL;
use super::ledger::Ledger;
use super::subscribe::SubKey;
use super::{Action, Gateway};

use crate::time::{Instant, Now};
use crate::wire::json;
use crate::wire::outbound::Outbound;
use crate::ws;

/// What a queue may hold without counting against the budget: a small portion, and the small
/// message that crossed its end.
const UNCOUNTED: usize = 2 * SMALL;

/// Bytes to write to one connection. Report the result with [`Gateway::handle_written`] or
/// [`Gateway::handle_hangup`] before any other call.
#[derive(Debug)]
pub struct Transmit<'a> {
    /// The connection.
    pub conn: ConnId,
    /// The bytes, never none.
    pub bytes: &'a [u8],
}

#[derive(Debug, Default)]
pub(super) struct Output {
    queue: Option<Box<Queue>>,
    /// Subscriptions that may have something to send, in the order of their turns.
    pub ready: SmallVec<[SubKey; 4]>,
    flow: Flow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Flow {
    #[default]
    Quiet,
    /// In one of the writer's lists.
    Listed,
    /// The stream took less than it was offered.
    Blocked,
}

#[derive(Debug, Default)]
struct Queue {
    pieces: VecDeque<Bytes>,
    /// The sum of their lengths.
    in_pieces: usize,
    /// Our own frames, which follow the pieces.
    tail: Vec<u8>,
    /// When the stream last took any of it, if it has since refused more.
    stalled: Option<Instant>,
}

impl Queue {
    fn len(&self) -> usize {
        self.in_pieces + self.tail.len()
    }

    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().map(|piece| &piece[..]).chain([&self.tail[..]])
    }

    fn push(&mut self, piece: Bytes) {
        self.in_pieces += piece.len();
        self.pieces.push_back(piece);
    }

    /// Makes the tail a piece. One that is not small then counts against the shard's budget.
    fn seal(&mut self, ledger: &Ledger) {
        match mem::take(&mut self.tail) {
            tail if tail.is_empty() => self.tail = tail,
            tail if tail.len() > UNCOUNTED => self.push(ledger.enter(tail)),
            tail => self.push(tail.into()),
        }
    }

    /// The queue's first bytes as one slice. Pieces that are smaller than `enough` are joined in
    /// `scratch`, because a copy costs far less than another system call.
    fn front<'a>(&'a self, scratch: &'a mut Vec<u8>, enough: usize) -> &'a [u8] {
        let first = self.pieces.front().map_or(&self.tail[..], |piece| piece);
        if first.len() == self.len() || first.len() >= enough {
            return first;
        }
        scratch.clear();
        for piece in self.parts() {
            scratch.extend_from_slice(&piece[..piece.len().min(2 * enough - scratch.len())]);
        }
        scratch
    }

    fn advance(&mut self, mut count: usize, ledger: &Ledger) {
        if count == self.len() {
            self.pieces.clear();
            self.tail.clear();
            self.in_pieces = 0;
            return;
        }
        self.seal(ledger);
        self.in_pieces -= count;
        while let Some(first) = self.pieces.front_mut() {
            if count < first.len() {
                return first.advance(count);
            }
            count -= first.len();
            self.pieces.pop_front();
        }
    }
}

impl Output {
    pub(super) fn len(&self) -> usize {
        self.queue.as_ref().map_or(0, |queue| queue.len())
    }

    /// How many bytes of messages may still be added.
    pub(super) fn room(&self, portion: usize) -> usize {
        match self.flow {
            Flow::Blocked => 0,
            _ => portion.saturating_sub(self.len()),
        }
    }

    /// Whether so much waits that input, which would be answered, must wait too.
    pub(super) fn is_overfull(&self, portion: usize) -> bool {
        self.len() > 4 * portion
    }

    /// Whether the stream has taken all that it was offered, and not too much waits for its turn.
    pub(super) fn is_keeping_up(&self, portion: usize) -> bool {
        self.flow != Flow::Blocked && !self.is_overfull(portion)
    }

    /// If little waits, copies that out of the larger buffers that it keeps alive, and says so.
    pub(super) fn copy_if_small(&mut self) -> bool {
        let Some(queue) = self.queue.as_mut().filter(|queue| queue.len() <= UNCOUNTED) else {
            return false;
        };
        let parts: Vec<_> = queue.parts().collect();
        **queue = Queue { tail: parts.concat(), stalled: queue.stalled, ..Queue::default() };
        true
    }

    /// What waits, in order, with no piece empty.
    pub(super) fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.queue.iter().flat_map(|queue| queue.parts()).filter(|piece| !piece.is_empty())
    }

    pub(super) fn set_stalled(&mut self, since: Option<Instant>) {
        self.queue.iter_mut().for_each(|queue| queue.stalled = since);
    }

    /// Since when waiting output has made no progress.
    pub(super) fn stalled_since(&self) -> Option<Instant> {
        self.queue.as_ref()?.stalled
    }
}

#[derive(Debug, Default)]
pub(super) struct Writer {
    this_turn: VecDeque<ConnId>,
    /// Connections that have had their write in this turn and have more.
    next_turn: VecDeque<ConnId>,
    scratch: Vec<u8>,
    /// An empty queue, so that fan-out allocates nothing per reader.
    spare: Option<Box<Queue>>,
    /// The length of the last [`Transmit`].
    offered: usize,
}

impl Writer {
    pub(super) fn begin_turn(&mut self) {
        self.this_turn.append(&mut self.next_turn);
    }

    pub(super) fn has_work(&self) -> bool {
        !self.this_turn.is_empty() || !self.next_turn.is_empty()
    }
}

impl Gateway {
    /// The next connection's output. Each has one write a turn; if it has more,
    /// [`next_deadline`](Self::next_deadline) asks for another turn at once.
    pub fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        if self.is_paused() {
            return None;
        }
        let id = loop {
            let id = self.writer.this_turn.pop_front()?;
            if self.conns.get(id).is_none() {
                continue;
            }
            self.deliver(id);
            let output = &mut self.conns[id].output;
            if output.len() > 0 {
                break id;
            }
            output.flow = Flow::Quiet;
        };
        let queue = self.conns[id].output.queue.as_ref()?;
        let bytes = queue.front(&mut self.writer.scratch, self.config.buffers.write_size);
        self.writer.offered = bytes.len();
        Some(Transmit { conn: id, bytes })
    }

    /// The stream took `count` bytes of the last [`Transmit`]. If that was not all of it, the
    /// connection gets no more until [`handle_writable`](Self::handle_writable).
    pub fn handle_written(&mut self, now: Now, id: ConnId, count: usize) {
        self.now = now;
        let conn = &mut self.conns[id];
        conn.pulse.wrote(now.mono, count, self.config.timeouts.silence);
        let output = &mut conn.output;
        let queue = output.queue.as_mut().expect("it was just offered for writing");
        queue.advance(count, &self.backlog.ledger);
        let since = queue.stalled.take().filter(|_| count == 0).unwrap_or(now.mono);
        if count < self.writer.offered {
            queue.stalled = Some(since);
            output.flow = Flow::Blocked;
            self.arm(id);
        } else if queue.len() > 0 || !output.ready.is_empty() {
            self.writer.next_turn.push_back(id);
        } else {
            output.flow = Flow::Quiet;
            if let State::Draining { finished: finished @ false, .. } = &mut conn.state {
                *finished = true;
                self.actions.push_back(Action::Finish(id));
            }
        }
        let output = &mut self.conns[id].output;
        if output.len() == 0 {
            let small = |queue: &Queue| queue.tail.capacity() <= self.config.buffers.write_size;
            self.writer.spare = output.queue.take().filter(|queue| small(queue));
        }
        if count > 0 {
            self.unpark(id);
        }
        if count < self.writer.offered {
            self.keep_under_ceiling();
        }
    }

    /// A stream that took less than it was offered may take more now.
    pub fn handle_writable(&mut self, id: ConnId) {
        if let Some(conn) = self.conns.get_mut(id).filter(|c| c.output.flow == Flow::Blocked) {
            conn.output.flow = Flow::Quiet;
            self.list_for_writing(id);
        }
    }

    pub(super) fn list_for_writing(&mut self, id: ConnId) {
        let output = &mut self.conns[id].output;
        if output.flow == Flow::Quiet {
            output.flow = Flow::Listed;
            self.writer.this_turn.push_back(id);
        }
    }

    fn queue(&mut self, id: ConnId) -> (&mut Queue, &Ledger) {
        self.list_for_writing(id);
        let (spare, queue) = (&mut self.writer.spare, &mut self.conns[id].output.queue);
        (queue.get_or_insert_with(|| spare.take().unwrap_or_default()), &self.backlog.ledger)
    }

    /// Queues frames that other connections share.
    pub(super) fn write_shared(&mut self, id: ConnId, frames: Bytes) {
        if frames.len() <= SMALL && self.is_output_tight() {
            return self.write(id, |out| out.extend_from_slice(&frames));
        }
        let (queue, ledger) = self.queue(id);
        queue.seal(ledger);
        queue.push(frames);
    }

    /// Queues the bytes that `fill` appends.
    pub(super) fn write(&mut self, id: ConnId, fill: impl FnOnce(&mut Vec<u8>)) {
        let (queue, ledger) = self.queue(id);
        queue.tail.reserve(256);
        fill(&mut queue.tail);
        if queue.stalled.is_some() && queue.tail.len() > UNCOUNTED {
            queue.seal(ledger);
        }
    }

    /// Queues a text frame of what `fill` appends.
    pub(super) fn send_text(&mut self, id: ConnId, fill: impl FnOnce(&mut Vec<u8>)) {
        self.write(id, |out| ws::write_text(out, None, fill));
    }

    pub(super) fn send(&mut self, id: ConnId, message: &Outbound<'_>) {
        self.send_text(id, |out| json::value(out, message));
    }
}
