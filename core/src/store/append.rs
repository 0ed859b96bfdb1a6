//! A batch of publishes for one commit, kept in a few flat buffers.

use std::ops::Range;

use super::Hold;
use crate::config::Config;
use crate::dedup::{Author, Mark};
use crate::quota::LEAST_CHARGE;
use crate::refusal::Refusal;
use crate::wire::Draft;

/// Publishes in the order in which they came, grouped by the session that made them.
///
/// An entry of a session counts only if its `seq` is that session's next, so a batch whose outcome
/// is unknown can be sent again. The HTTP API's entries have no such guard.
#[derive(Debug, Default)]
pub struct Append {
    groups: Vec<(Option<Hold>, Range<usize>)>,
    entries: Vec<(u64, Result<Spans, Refusal>)>,
    channels: String,
    bodies: Vec<u8>,
    /// What each body starts with.
    preamble: Vec<u8>,
    marks: Vec<Mark>,
}

#[derive(Debug)]
struct Spans {
    channel: Range<usize>,
    body: Range<usize>,
    marks: Range<usize>,
    charge: usize,
    needs_membership: bool,
}

/// Consecutive entries of one session, or of the HTTP API.
#[derive(Clone, Copy, Debug)]
pub struct Group<'a> {
    /// The claim under which they were made.
    pub hold: Option<Hold>,
    append: &'a Append,
    entries: &'a [(u64, Result<Spans, Refusal>)],
}

/// One publish.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// Its number in its session.
    pub seq: u64,
    /// What to store, or the refusal with which to use up the `seq`.
    pub message: Result<Message<'a>, Refusal>,
}

/// A message that passed every check that needs no store.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// Its channel.
    pub channel: &'a str,
    /// See [`Record::body`](super::Record::body).
    pub body: &'a [u8],
    /// Its marks, the key's first. The first that an earlier message left decides the outcome.
    pub marks: &'a [Mark],
    /// The bytes that it counts for against its user's quota.
    pub charge: usize,
    /// Whether it is forbidden unless its user's membership allows it.
    pub needs_membership: bool,
}

impl Append {
    /// Roughly what an entry costs apart from its body, on its way to the store and back.
    const ENTRY_BYTES: usize = 128;

    /// An empty batch with room for as much as `like` holds.
    pub(crate) fn sized_like(like: &Self) -> Self {
        Self {
            groups: Vec::with_capacity(like.groups.len()),
            entries: Vec::with_capacity(like.entries.len()),
            channels: String::with_capacity(like.channels.len()),
            bodies: Vec::with_capacity(like.bodies.len()),
            preamble: Vec::new(),
            marks: Vec::with_capacity(like.marks.len()),
        }
    }

    /// An empty batch with room for about as much as this request's body holds.
    pub(crate) fn sized_for(json: &[u8]) -> Self {
        let entries = Vec::with_capacity((json.len() / 128).clamp(1, 1024));
        Self { entries, bodies: Vec::with_capacity(json.len() + 64), ..Self::default() }
    }

    /// An empty batch whose messages all have these fields, which end in a comma.
    pub(crate) fn with_preamble(preamble: Vec<u8>) -> Self {
        Self { preamble, ..Self::default() }
    }

    /// Starts the group to which the next entries belong.
    pub fn begin(&mut self, hold: Option<Hold>) {
        self.groups.push((hold, self.entries.len()..self.entries.len()));
    }

    /// Checks `draft` and adds it to the current group. If it is refused, nothing is added.
    pub fn push(
        &mut self,
        config: &Config,
        author: Author<'_>,
        seq: u64,
        draft: &Draft<'_>,
    ) -> Result<(), Refusal> {
        let Draft { channel, data, .. } = draft;
        let policy = config.policy(channel);
        let key = draft.check(&config.limits, policy.data_size)?;

        let by_key = key.map(|key| Mark::key(channel, author, &key, data, config.retention.keys));
        let by_content =
            policy.dedup_content.map(|span| Mark::content(channel, author, data, span));
        self.write(seq, author.from(), draft, by_key.into_iter().chain(by_content));
        Ok(())
    }

    /// Adds a message of the gateway's own. No limit applies, since `data` may wrap a whole message.
    pub(crate) fn push_wrapper(&mut self, channel: &str, data: &str, mark: Option<Mark>) {
        let draft = Draft { channel: channel.into(), data, headers: None };
        self.write(0, None, &draft, mark.into_iter());
    }

    fn write(
        &mut self,
        seq: u64,
        from: Option<&str>,
        draft: &Draft<'_>,
        marks: impl Iterator<Item = Mark>,
    ) {
        let starts = (self.channels.len(), self.bodies.len(), self.marks.len());
        self.channels.push_str(&draft.channel);
        self.bodies.extend_from_slice(&self.preamble);
        draft.write_body(from, &mut self.bodies);
        marks.for_each(|mark| self.marks.push(mark));
        let spans = Spans {
            channel: starts.0..self.channels.len(),
            body: starts.1..self.bodies.len(),
            marks: starts.2..self.marks.len(),
            charge: (draft.data.len() + draft.headers.map_or(0, str::len)).max(LEAST_CHARGE),
            needs_membership: false,
        };
        self.add(seq, Ok(spans));
    }

    /// Says that the token does not allow the message that was added last.
    pub fn require_membership(&mut self) {
        if let Some((_, Ok(spans))) = self.entries.last_mut() {
            spans.needs_membership = true;
        }
    }

    /// Replaces each message's body with what `write` appends for it.
    pub(crate) fn rewrite_bodies(&mut self, write: impl Fn(&[u8], &mut Vec<u8>)) {
        let old = std::mem::take(&mut self.bodies);
        for spans in self.entries.iter_mut().filter_map(|(_, spans)| spans.as_mut().ok()) {
            let start = self.bodies.len();
            write(&old[spans.body.clone()], &mut self.bodies);
            spans.body = start..self.bodies.len();
        }
    }

    /// Adds a refused publish to the current group.
    pub fn push_refusal(&mut self, seq: u64, refusal: Refusal) {
        self.add(seq, Err(refusal));
    }

    fn add(&mut self, seq: u64, message: Result<Spans, Refusal>) {
        self.entries.push((seq, message));
        self.groups.last_mut().expect("a group was begun").1.end = self.entries.len();
    }

    /// The groups, in order.
    pub fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        self.groups.iter().map(|(hold, range)| Group {
            hold: *hold,
            append: self,
            entries: &self.entries[range.clone()],
        })
    }

    /// How many entries there are.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// The memory that it stands for, in bytes.
    pub fn weight(&self) -> usize {
        self.bodies.len() + self.channels.len() + self.entries.len() * Self::ENTRY_BYTES
    }
}

impl<'a> Group<'a> {
    /// The entries, in order.
    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        self.entries.iter().map(move |(seq, spans)| Entry {
            seq: *seq,
            message: spans.as_ref().map_err(|refusal| *refusal).map(|spans| Message {
                channel: &self.append.channels[spans.channel.clone()],
                body: &self.append.bodies[spans.body.clone()],
                marks: &self.append.marks[spans.marks.clone()],
                charge: spans.charge,
                needs_membership: spans.needs_membership,
            }),
        })
    }

    /// The entries' numbers, in order.
    pub fn seqs(self) -> impl Iterator<Item = u64> {
        self.entries.iter().map(|(seq, _)| *seq)
    }
}
