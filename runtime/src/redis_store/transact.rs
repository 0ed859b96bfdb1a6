//! Carries a transaction through: drafts it until it wants nothing, commits, and tries again if
//! another node got in between.
//!
//! Appends, floors and charges are no premises, so nodes that share a hot channel never get in each
//! other's way. A transaction that fails twice all the same takes the *turn*, which makes later
//! ones wait, so that the oldest always gets through. The turn is only a courtesy: it runs out by
//! itself, and the premises are checked whoever has it.

use std::time::{Duration, Instant};

use moorline_core::dedup::Outcome;
use moorline_core::name::Name;
use moorline_core::store::backlog::{Ask, Told};
use moorline_core::store::{Reply, Request};

use super::codec::{Put, Take};
use super::commit::{Ticket, Verdict};
use super::draft::{Draft, Halt, Step};
use super::layout::Anchor;
use super::script::Script;
use super::snapshot::Snapshot;
use super::tables::logs::resolve;
use super::{Error, RedisStore, Result};

/// The tries after which a transaction takes the turn, and after which it gives up.
const POLITE_TRIES: usize = 2;
const MOST_TRIES: usize = 20;
/// The least time for which the turn is taken. A node that freezes holds the others up that long.
const TURN: Duration = Duration::from_millis(100);
/// How long a transaction waits for the turn, and how often it looks.
const PATIENCE: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_micros(500);
/// The rounds after which a request that still wants more no longer keeps the rest waiting.
const SHARED_ROUNDS: usize = 8;

impl RedisStore {
    /// Carries out the first of `requests`, and as many more as one transaction can.
    pub(super) fn serve(&mut self, requests: &[&Request]) -> Result<Vec<Reply>> {
        let mut count = requests.len();
        let (mut replies, anchors) = self.transact(|draft| {
            let mut replies = Vec::with_capacity(count);
            for (index, request) in requests[..count].iter().enumerate() {
                (draft.is_strict, draft.is_astray) = (is_strict(request), false);
                let was_whole = draft.wanted.is_empty();
                let reply = draft.engine().serve(request);
                let is_deep = !draft.wanted.is_empty() && draft.snapshot.rounds >= SHARED_ROUNDS;
                if was_whole && index > 0 && (is_deep || matches!(reply, Err(Halt::TooEarly))) {
                    count = index;
                    return Err(Halt::TooEarly);
                }
                match reply {
                    _ if was_whole && is_deep => {
                        count = 1;
                        break;
                    }
                    Err(Halt::TooEarly) if index == 0 => {
                        unreachable!("a request reads before it appends")
                    }
                    Ok(reply) => replies.push(reply),
                    Err(halt) if draft.wanted.is_empty() => return Err(halt),
                    Err(_) => {}
                }
            }
            Ok(replies)
        })?;
        replies.iter_mut().for_each(|reply| settle(reply, &anchors));
        Ok(replies)
    }

    /// Does some work of the store's own in a transaction.
    pub(super) fn work<V>(&mut self, work: impl FnMut(&mut Draft<'_>) -> Step<V>) -> Result<V> {
        self.transact(work).map(|(value, _)| value)
    }

    /// If `work` finds that it is too early for some of it, it must leave that out the next time.
    fn transact<V>(
        &mut self,
        mut work: impl FnMut(&mut Draft<'_>) -> Step<V>,
    ) -> Result<(V, Vec<Anchor>)> {
        let ticket = (self.time.steady, self.node.id);
        let (mut took, mut is_blocked) = (Duration::ZERO, false);
        for tries in 0..MOST_TRIES {
            let turn = (tries >= POLITE_TRIES).then_some(TURN + 4 * took);
            if is_blocked || turn.is_some() {
                self.await_turn(ticket, turn)?;
            }
            let began = Instant::now();
            match self.attempt(&mut work, ticket, tries == 0, turn.is_some())? {
                Ok(done) => return Ok(done),
                Err(Verdict::Stale(over_quota)) => {
                    self.node.near_quota.extend(over_quota.iter().filter_map(|it| Name::whole(it)));
                    is_blocked = false;
                }
                Err(_) => is_blocked = true,
            }
            took = began.elapsed();
        }
        Err(Error::Contended)
    }

    fn attempt<V>(
        &mut self,
        work: &mut impl FnMut(&mut Draft<'_>) -> Step<V>,
        ticket: Ticket,
        may_guess: bool,
        has_turn: bool,
    ) -> Result<Result<(V, Vec<Anchor>), Verdict>> {
        let link = self.link.as_mut().ok_or(Error::Away)?;
        let (mut snapshot, proposal) = (Snapshot::default(), self.ids.next(self.time.wall).get());
        loop {
            let mut draft = Draft {
                node: &self.node,
                snapshot: &snapshot,
                time: self.time,
                may_guess,
                last_id: proposal.max(self.seen.last),
                is_strict: true,
                is_astray: false,
                wanted: Default::default(),
                premises: Default::default(),
                effects: Default::default(),
            };
            let value = match work(&mut draft) {
                _ if !draft.wanted.is_empty() => {
                    let wanted = draft.wanted;
                    self.seen.note(snapshot.fetch(link, wanted)?);
                    continue;
                }
                Ok(value) => value,
                Err(Halt::TooEarly) => continue,
                Err(Halt::Wanting | Halt::Overtaken) => return Ok(Err(Verdict::Stale(Vec::new()))),
                Err(Halt::Failed(error)) => return Err(error),
            };
            let (verdict, header) = draft.commit(link, ticket, has_turn)?;
            header.into_iter().for_each(|header| self.seen.note(header));
            let Verdict::Done(anchors) = verdict else { return Ok(Err(verdict)) };
            self.seen.issue(draft.last_id);
            let effects = draft.effects;
            if let Some(anchor) = anchors.first() {
                self.seen.issue(anchor.base + effects.appends.messages);
            }
            self.node.learn(snapshot, effects);
            return Ok(Ok((value, anchors)));
        }
    }

    /// Waits until no earlier transaction has the turn, and takes it if a time is given.
    fn await_turn(&mut self, ticket: Ticket, time: Option<Duration>) -> Result<()> {
        let (link, began) = (self.link.as_mut().ok_or(Error::Away)?, Instant::now());
        let mut script = link.script(Script::Turn);
        script.arg(ticket.bytes()).arg(time.unwrap_or_default().min(PATIENCE).as_millis() as u64);
        while !link.run::<bool>(Script::Turn, &script)? {
            if began.elapsed() > PATIENCE {
                return Err(Error::Contended);
            }
            std::thread::sleep(GLANCE);
        }
        Ok(())
    }
}

/// Whether the request does more than look. A member's read does: it must not see a message that
/// came after the membership went.
fn is_strict(request: &Request) -> bool {
    match request {
        Request::Read(read) => read.member.is_some(),
        Request::Backlog(_, ask) => !matches!(**ask, Ask::Fetch(_) | Ask::Lag),
        Request::Load(_)
        | Request::Check(_)
        | Request::Revocations(_)
        | Request::Members(..)
        | Request::Describe(_)
        | Request::Profile(_)
        | Request::Rooms(_)
        | Request::Roll(_)
        | Request::Inquire(_) => false,
        _ => true,
    }
}

/// Puts in the positions that the commit gave.
fn settle(reply: &mut Reply, anchors: &[Anchor]) {
    if let Reply::Appended(_, outcomes) | Reply::Backlog(Told::Advanced(outcomes)) = reply {
        for outcome in outcomes {
            if let Outcome::Stored(position) | Outcome::Duplicate(position) = outcome {
                *position = resolve(*position, anchors);
            }
        }
    }
}
