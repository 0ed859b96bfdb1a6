//! Bugs planted between the gateway and its store, to show that the checker can fail.
//!
//! Each is a mistake that the product could have made. None touches the product's code.

mod amendments;
mod presence;
mod webhooks;

use std::num::NonZeroU64;

use moorline::store::{ShardId, Store};
use moorline_core::dedup::Outcome;
use moorline_core::id::Generation;
use moorline_core::position::Position;
use moorline_core::quota::Holder;
use moorline_core::rights::{Right, Rights};
use moorline_core::store::{Event, Hold, Notice, Record, Reply, Request, Run, records};
use moorline_core::time::Now;
use moorline_core::token::TokenError;

use crate::store::copy;

/// A bug to plant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Bug {
    /// Publishes are answered before their commit is synced, so a crash loses the last.
    AnswerBeforeCommit,
    /// A connection can still publish after its session was resumed elsewhere.
    ForgottenFence,
    /// A publish of the HTTP API, which has no `seq`, is tried a second time.
    BlindRetry,
    /// Idempotency keys are forgotten after a few seconds.
    ForgottenKeys,
    /// A commit that failed is reported as already stored.
    GuessedOutcome,
    /// A read that starts later than was asked does not say so.
    HiddenGap,
    /// A notice has its first two messages the wrong way round.
    SwappedMessages,
    /// Spent tokens are not remembered.
    ReusableToken,
    /// A replaced resume token is never retired.
    LastingResumeToken,
    /// Every session may read everything.
    WideRights,
    /// A revocation is confirmed and not carried out.
    IgnoredRevocation,
    /// A webhook's cursor moves although the request failed.
    CursorPastFailure,
    /// A webhook's cursor moves without the messages of the response.
    DroppedResponse,
    /// A response's messages are stored although another node has moved the cursor.
    UnconditionalResponse,
    /// The channels of a failed request are never tried again.
    LastingSetbacks,
    /// A channel is fetched for a webhook while a request with it is under way.
    OverlappingRequests,
    /// Retention does not wait for a webhook.
    ExpiringBacklog,
    /// `Retry-After` never reaches the webhook's state machine.
    IgnoredRetryAfter,
    /// A caller gets the reply to another call.
    CrossedReplies,
    /// A revocation ends sessions, and leaves their tokens good.
    LastingTokens,
    /// A disconnect refuses tokens, as a revocation does.
    HarshDisconnect,
    /// A token that nobody has used is refused as spent.
    FalseReplay,
    /// A session's rights end half-way through its token's life.
    ShortRights,
    /// A key set is added to those fetched before, so that no key is ever withdrawn.
    KeptKeys,
    /// A fetch that failed is taken for a set with no keys.
    OutageAsNoKeys,
    /// An ack is confirmed and not saved.
    LostAck,
    /// What users have published is forgotten after a few seconds.
    ForgottenSpending,
    /// Cursors are not counted.
    UncountedCursors,
    /// Each signal has a quota of its own.
    UncountedSignals,
    /// All users share one quota of signals.
    PooledSignals,
    /// The store is never told that a connection has ended.
    NeverIdle,
    /// Notices stop, and the heads that a shard checks are always empty.
    StaleHeads,
    /// A session leaves its rooms as soon as its connection is lost.
    NoGrace,
    /// A dead shard's lease never runs out.
    EndlessLease,
    /// An unsubscribe leaves the session in its room.
    IgnoredLeave,
    /// A shard that has missed a change of a room never finds out.
    UncheckedRooms,
    /// Each session in a room counts as a user.
    UsersCountedTwice,
    /// A session that resumes is said to come online again.
    RepeatedEvent,
    /// An ack moves its cursor and writes no receipt.
    MissingReceipt,
    /// A message that nobody has acknowledged has a receipt.
    EagerReceipt,
    /// A wait for a receipt does not find one that is there.
    OverlookedReceipt,
    /// A withdrawal is confirmed and not carried out.
    IgnoredWithdrawal,
    /// A grant is confirmed and not carried out.
    LostGrant,
    /// Every member may read from the first offset.
    IgnoredFrom,
    /// Every member may publish.
    PublishingReaders,
    /// Anyone may signal where a member could.
    UncheckedSignals,
    /// Shards never learn that a membership has changed, or that messages were erased.
    OneEdition,
    /// An erasure takes one message more than was asked.
    GreedyErasure,
    /// What is deleted is not overwritten.
    ShallowErasure,
    /// The queue driver loses hangups, and the gateway has no deadline that would notice.
    LeakedConnection,
    /// A takeover leaves one connection behind.
    LostDescriptor,
    /// The old shard goes on serving connections that it has packed.
    StaleSnapshot,
    /// The gateway waits a third as long for a silent client as it has promised.
    HastyTimeout,
}

pub(crate) struct Saboteur {
    bug: Option<Bug>,
    /// The database before the last append, for [`Bug::AnswerBeforeCommit`].
    synced: Option<Vec<u8>>,
    serial: u128,
}

impl Saboteur {
    pub(crate) fn new(bug: Option<Bug>) -> Self {
        Self { bug, synced: None, serial: 0 }
    }

    /// What a crash leaves of the database, if that is not all of it.
    pub(crate) fn lose_unsynced(&mut self) -> Option<Vec<u8>> {
        self.synced.take()
    }

    /// [`Store::execute`], with the bug if there is one. If it is `failing`, nothing is carried out.
    pub(crate) fn execute(
        &mut self,
        store: &mut Store,
        now: Now,
        requests: Vec<(ShardId, Request)>,
        shards: usize,
        failing: bool,
    ) -> Vec<Vec<Event>> {
        let mut by_shard = vec![Vec::new(); shards];
        match self.bug {
            _ if failing => {
                for (shard, request) in requests {
                    by_shard[shard].push(Event::Reply(self.failure(&request)));
                }
            }
            Some(bug) if !requests.is_empty() => {
                for (shard, request) in requests {
                    for (all, events) in
                        by_shard.iter_mut().zip(self.serve(bug, store, now, shard, request))
                    {
                        all.extend(events);
                    }
                }
            }
            _ => return store.execute(now, requests),
        }
        by_shard
    }

    fn failure(&self, request: &Request) -> Reply {
        match request {
            Request::Append(append)
                if self.bug == Some(Bug::GuessedOutcome)
                    && append.groups().all(|g| g.hold.is_some()) =>
            {
                Reply::Appended(
                    append.groups().map(|_| None).collect(),
                    vec![Outcome::Repeat; append.count()],
                )
            }
            _ => Reply::Failed,
        }
    }

    fn serve(
        &mut self,
        bug: Bug,
        store: &mut Store,
        now: Now,
        shard: ShardId,
        mut request: Request,
    ) -> Vec<Vec<Event>> {
        let (mut fences, mut lie) = (Vec::new(), None);
        match (bug, &mut request) {
            (Bug::AnswerBeforeCommit, Request::Append(_)) => self.synced = Some(copy(store)),
            (Bug::ForgottenFence, Request::Append(append)) => {
                fences.extend(append.groups().filter_map(|group| lend(store, now, group.hold?)));
            }
            (Bug::BlindRetry, Request::Append(append))
                if append.groups().all(|g| g.hold.is_none()) =>
            {
                store.execute(now, vec![(shard, request.clone())]);
            }
            (Bug::ForgottenKeys, Request::Append(_)) => {
                _ = store.connection().execute("DELETE FROM marks", ())
            }
            (Bug::ForgottenSpending, Request::Append(_)) => {
                _ = store.connection().execute("DELETE FROM spending", ())
            }
            (Bug::UncountedCursors, Request::Enrol(..)) => {
                _ = store.connection().execute("UPDATE holdings SET cursors = 0", ())
            }
            (Bug::UncountedSignals, Request::Signal(Some(from), ..)) if !from.needs_membership => {
                self.serial += 1;
                from.user = self.serial.to_string().as_str().into();
            }
            (Bug::PooledSignals, Request::Signal(Some(from), ..)) if !from.needs_membership => {
                from.user = "all".into();
            }
            (Bug::FalseReplay, Request::Open { .. }) => {
                self.serial += 1;
                lie = (self.serial == 2).then_some(Reply::TokenRefused(TokenError::Used));
            }
            (Bug::ShortRights, Request::Open { grant, .. }) => grant.rights_for /= 2,
            (Bug::NeverIdle, Request::Attend(_, left)) => left.clear(),
            (Bug::ReusableToken, Request::Open { grant, .. }) => {
                self.serial += 1;
                grant.stub.id = self.serial.to_le_bytes();
            }
            (Bug::LastingResumeToken, Request::Confirm(_))
            | (Bug::IgnoredRevocation, Request::Revoke(..)) => {
                lie = Some(Reply::Done);
            }
            (_, Request::Backlog(_, ask)) => webhooks::tamper(bug, store, now, ask),
            (Bug::LastingTokens, Request::Revoke(_, issued)) => *issued = 0,
            (Bug::HarshDisconnect, Request::Disconnect(user, _)) => {
                request = Request::Revoke(user.clone(), now.wall.seconds());
            }
            (Bug::LostAck, Request::Ack(.., to)) => lie = Some(Reply::Cursor(*to)),
            _ => {}
        }
        presence::tamper(bug, store, &mut request);
        lie = lie.or(amendments::tamper(bug, store, &mut request));
        if lie.is_some() {
            request = Request::Check(Vec::new());
        }
        let mut by_shard = webhooks::execute(bug, store, now, shard, request);
        for hold in fences.into_iter().rev() {
            lend(store, now, hold);
        }
        for events in &mut by_shard {
            events.retain_mut(|it| amendments::distort(bug, it) && distort(bug, it, &mut lie));
        }
        by_shard
    }
}

/// Makes `hold` its session's claim, and gives the claim that it had.
fn lend(store: &mut Store, now: Now, hold: Hold) -> Option<Hold> {
    let events = store.execute(now, vec![(0, Request::Load(hold.session))]);
    let Some(Event::Reply(Reply::Session(session))) = events[0].last() else { return None };
    let (generation, proofs, attempt): (Generation, _, _) =
        (session.generation, session.proofs, session.attempt);
    let (from, holder) = (Hold { generation, ..hold }, Holder(NonZeroU64::MIN));
    store.execute(
        now,
        vec![(
            0,
            Request::Claim {
                from,
                generation: hold.generation,
                holder,
                proofs,
                attempt,
                grant: None,
            },
        )],
    );
    Some(from)
}

/// Says whether to pass the event on.
fn distort(bug: Bug, event: &mut Event, lie: &mut Option<Reply>) -> bool {
    presence::distort(bug, event);
    match (bug, event) {
        (_, Event::Reply(reply)) if lie.is_some() => *reply = lie.take().expect("it was checked"),
        (Bug::ForgottenFence, Event::Notice(Notice::Ousted(..))) => return false,
        (Bug::StaleHeads, Event::Notice(Notice::Appended(..))) => return false,
        (Bug::StaleHeads, Event::Reply(Reply::Heads(heads))) => heads.clear(),
        (Bug::HiddenGap, Event::Reply(Reply::Page(page))) => {
            (page.asked, page.floor) = (page.run.before, Position::START)
        }
        (Bug::SwappedMessages, Event::Notice(Notice::Appended(_, run, _))) => swap_first_two(run),
        (Bug::WideRights, Event::Reply(Reply::Claimed(claimed))) => {
            let all = ["*", "user:*"].map(|text| text.parse().expect("these are patterns"));
            claimed.rights =
                Rights::new(all.iter().flat_map(|p| [(Right::Subscribe, p), (Right::Publish, p)]));
        }
        _ => {}
    }
    true
}

fn swap_first_two(run: &mut Run) {
    let mut all: Vec<Record<'_>> = records(&run.packed).collect();
    if let [first, second, ..] = &mut all[..] {
        std::mem::swap(&mut first.body, &mut second.body);
    }
    let mut packed = Vec::new();
    all.iter().for_each(|record| record.write(&mut packed));
    run.packed = packed.into();
}
