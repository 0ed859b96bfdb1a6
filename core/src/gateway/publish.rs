//! Group commit: every publish, good or refused, joins one batch, and is answered from its reply.
//!
//! One batch is with the store while the next gathers. The shard keeps no `seq` of its own: the
//! store's [`SeqWindow`](crate::dedup::SeqWindow) judges each, so no answer can be ahead of what
//! is durable, and answers keep their order without a queue per connection.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;
use indexmap::{IndexMap, IndexSet};

use super::conn::ConnId;
use super::link::Purpose;
use super::{Gateway, Timer};
use crate::dedup::{Author, Outcome};
use crate::latency::Histogram;
use crate::name::Name;
use crate::refusal::Refusal;
use crate::rights::{Access, Right};
use crate::store::{Append, Ousted, Reply, Request};
use crate::time::Instant;
use crate::wire::{Draft, outbound};
use crate::ws;

/// The waits before a failed commit is sent again. After the last, its connections close.
const RETRIES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];

/// For each group of a batch, its connection and its weight.
type Owners = Vec<(ConnId, u32)>;

#[derive(Debug)]
pub(super) struct Commits {
    gathering: Append,
    /// When its first publish arrived.
    since: Instant,
    owners: Owners,
    shares: Shares,
    sent: Option<Sent>,
    /// Connections that found the gathering batch, or their share of it, full, in the order in which they did.
    waiting: IndexSet<ConnId, FixedState>,
    /// One span for each batch, the API's too: the longest that any publish in it waited.
    pub latency: Histogram,
}

/// Each user's weight in the gathering batch, so that no one user fills it.
#[derive(Debug)]
struct Shares {
    weights: IndexMap<Name, usize, FixedState>,
    /// The last look-up, since publishes come in runs.
    last: Option<(ConnId, usize)>,
}

impl Shares {
    fn of(&mut self, id: ConnId, user: &Name) -> &mut usize {
        let index = match self.last {
            Some((last, index)) if last == id => index,
            _ => {
                let entry = self.weights.entry(user.clone());
                let index = entry.index();
                entry.or_default();
                self.last.insert((id, index)).1
            }
        };
        &mut self.weights[index]
    }

    fn clear(&mut self) {
        self.weights.clear();
        self.last = None;
    }
}

#[derive(Debug)]
struct Sent {
    append: Arc<Append>,
    owners: Owners,
    since: Instant,
    failures: usize,
    /// When it is sent again, unless it is with the store.
    retry: Option<Instant>,
}

impl Commits {
    pub(super) fn new(seed: u64) -> Self {
        let weights = IndexMap::with_hasher(FixedState::with_seed(seed));
        Self {
            gathering: Append::default(),
            since: Instant::ORIGIN,
            latency: Histogram::default(),
            owners: Vec::new(),
            shares: Shares { weights, last: None },
            sent: None,
            waiting: IndexSet::default(),
        }
    }

    pub(super) fn is_waiting(&self, id: ConnId) -> bool {
        self.waiting.contains(&id)
    }

    pub(super) fn can_send(&self) -> bool {
        self.sent.is_none() && !self.owners.is_empty()
    }

    pub(super) fn next_retry(&self) -> Option<Instant> {
        self.sent.as_ref()?.retry
    }

    pub(super) fn weight(&self) -> usize {
        self.gathering.weight() + self.sent.as_ref().map_or(0, |sent| sent.append.weight())
    }
}

impl Gateway {
    /// If there is none, the connection is unparked when there may be.
    pub(super) fn has_room_to_publish(&mut self, id: ConnId) -> bool {
        let (buffers, user) = (&self.config.buffers, &self.conns.open(id).user);
        let has_room = self.commits.gathering.weight() < buffers.commit_size
            && *self.commits.shares.of(id, user) < buffers.share_size;
        if !has_room {
            self.commits.waiting.insert(id);
        }
        has_room
    }

    pub(super) fn on_publish(&mut self, id: ConnId, seq: u64, draft: Result<Draft<'_>, Refusal>) {
        let session = self.conns.open(id);
        let Commits { gathering, since, owners, shares, .. } = &mut self.commits;
        if owners.last().is_none_or(|&(owner, _)| owner != id) {
            if owners.is_empty() {
                *since = self.now.mono;
            }
            gathering.begin(Some(session.hold));
            owners.push((id, 0));
        }
        let before = gathering.weight();
        let pushed = draft.and_then(|draft| {
            let access = session.rights.access(&session.user, Right::Publish, &draft.channel);
            if access == Access::Denied {
                return Err(Refusal::Forbidden);
            }
            gathering.push(&self.config, Author::User(&session.user), seq, &draft)?;
            if access == Access::IfMember {
                gathering.require_membership();
            }
            Ok(())
        });
        if let Err(refusal) = pushed {
            gathering.push_refusal(seq, refusal);
        }
        let weight = (gathering.weight() - before) as u32;
        session.unanswered += weight;
        *shares.of(id, &session.user) += weight as usize;
        owners.last_mut().expect("a group was begun").1 += weight;
    }

    /// Hands the gathered batch to the store, unless one is there already.
    pub(super) fn begin_commit(&mut self) {
        let commits = &mut self.commits;
        if !commits.can_send() {
            return;
        }
        let next = Append::sized_like(&commits.gathering);
        let append = Arc::new(mem::replace(&mut commits.gathering, next));
        let owners = mem::take(&mut commits.owners);
        commits.sent =
            Some(Sent { append, owners, since: commits.since, failures: 0, retry: None });
        commits.shares.clear();
        for id in mem::take(&mut commits.waiting) {
            self.unpark(id);
        }
        self.send_commit();
    }

    pub(super) fn retry_commit_if_due(&mut self) {
        if let Some(sent) = &mut self.commits.sent
            && let Some(at) = sent.retry.take_if(|at| *at <= self.now.mono)
        {
            self.timers.cancel(at, Timer::RetryCommit);
            self.send_commit();
        }
    }

    fn send_commit(&mut self) {
        let sent = self.commits.sent.as_ref().expect("a batch is kept until it is answered");
        self.link.ask(Request::Append(sent.append.clone()), Purpose::Commit);
    }

    pub(super) fn on_committed(&mut self, reply: Reply) {
        let mut sent = self.commits.sent.take().expect("a batch is kept until it is answered");
        if let Reply::Appended(verdicts, outcomes) = reply {
            self.commits.latency.record(self.now.mono - sent.since);
            self.answer_publishes(&sent, &verdicts, &outcomes);
        } else if let Some(&wait) = RETRIES.get(sent.failures) {
            sent.failures += 1;
            self.timers.arm(*sent.retry.insert(self.now.mono + wait), Timer::RetryCommit);
            self.commits.sent = Some(sent);
        } else {
            // Nothing is answered, and each resume fences whatever of this may still land.
            for (id, _) in sent.owners {
                self.store_away(id, None);
            }
        }
    }

    fn answer_publishes(&mut self, sent: &Sent, verdicts: &[Option<Ousted>], outcomes: &[Outcome]) {
        self.count_outcomes(outcomes);
        let mut outcomes = outcomes.iter();
        for ((group, &(id, weight)), verdict) in
            sent.append.groups().zip(&sent.owners).zip(verdicts)
        {
            if let Some(why) = *verdict {
                self.oust(id, why);
                continue;
            }
            let answers = group.seqs().zip(outcomes.by_ref());
            let Some(session) = self.conns.session(id) else {
                answers.for_each(drop);
                continue;
            };
            session.unanswered -= weight;
            self.write(id, |out| {
                out.reserve(answers.size_hint().0 * 96);
                for (seq, &outcome) in answers {
                    ws::write_text(out, None, |out| outbound::answer(out, seq, outcome));
                }
            });
            self.unpark(id);
        }
    }
}
