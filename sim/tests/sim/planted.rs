//! A checker that cannot fail proves nothing: each planted bug must be caught, as what it is.

use moorline_sim::bugs::Bug;
use moorline_sim::plan::{Channel, Fault::*, Setup, Start, Step};
use moorline_sim::webhooks::Outage;
use moorline_sim::{Driver, Plan, Promise, swarm};

macro_rules! caught {
    ($($test:ident: $bug:ident breaks $promise:ident,)*) => {$(
        #[test]
        fn $test() {
            assert_caught(Bug::$bug, Promise::$promise);
        }
    )*};
}

caught! {
    an_answer_before_the_commit: AnswerBeforeCommit breaks NoLoss,
    a_forgotten_fence: ForgottenFence breaks Rights,
    a_blind_retry: BlindRetry breaks NoDuplicate,
    forgotten_keys: ForgottenKeys breaks NoDuplicate,
    a_guessed_outcome: GuessedOutcome breaks NoGuessing,
    a_hidden_gap: HiddenGap breaks NoSilentGap,
    swapped_messages: SwappedMessages breaks Order,
    a_reusable_token: ReusableToken breaks SingleUse,
    a_lasting_resume_token: LastingResumeToken breaks SingleUse,
    wide_rights: WideRights breaks Rights,
    an_ignored_revocation: IgnoredRevocation breaks Rights,
    a_cursor_past_a_failure: CursorPastFailure breaks NoSilentGap,
    a_dropped_response: DroppedResponse breaks Convergence,
    an_unconditional_response: UnconditionalResponse breaks NoDuplicate,
    lasting_setbacks: LastingSetbacks breaks Convergence,
    overlapping_requests: OverlappingRequests breaks Order,
    an_expiring_backlog: ExpiringBacklog breaks NoLoss,
    an_ignored_retry_after: IgnoredRetryAfter breaks Protocol,
    crossed_replies: CrossedReplies breaks NoGuessing,
    lasting_tokens: LastingTokens breaks Tokens,
    a_harsh_disconnect: HarshDisconnect breaks Tokens,
    a_false_replay: FalseReplay breaks Tokens,
    short_rights: ShortRights breaks Tokens,
    kept_keys: KeptKeys breaks Tokens,
    an_outage_as_no_keys: OutageAsNoKeys breaks Tokens,
    a_lost_ack: LostAck breaks NoLoss,
    forgotten_spending: ForgottenSpending breaks Quotas,
    uncounted_cursors: UncountedCursors breaks Quotas,
    uncounted_signals: UncountedSignals breaks Quotas,
    pooled_signals: PooledSignals breaks Quotas,
    stale_heads: StaleHeads breaks Convergence,
    no_grace: NoGrace breaks Presence,
    an_endless_lease: EndlessLease breaks Presence,
    an_ignored_leave: IgnoredLeave breaks Presence,
    unchecked_rooms: UncheckedRooms breaks Convergence,
    users_counted_twice: UsersCountedTwice breaks Presence,
    a_repeated_event: RepeatedEvent breaks Events,
    a_missing_receipt: MissingReceipt breaks Events,
    an_eager_receipt: EagerReceipt breaks Events,
    an_overlooked_receipt: OverlookedReceipt breaks Events,
    an_ignored_withdrawal: IgnoredWithdrawal breaks Membership,
    a_lost_grant: LostGrant breaks Membership,
    an_ignored_from: IgnoredFrom breaks Membership,
    publishing_readers: PublishingReaders breaks Membership,
    unchecked_signals: UncheckedSignals breaks Membership,
    one_edition: OneEdition breaks Membership,
    a_greedy_erasure: GreedyErasure breaks NoSilentGap,
    a_shallow_erasure: ShallowErasure breaks Erasure,
    a_leaked_connection: LeakedConnection breaks NothingLeft,
    a_hasty_timeout: HastyTimeout breaks Protocol,
}

/// The plan that shows the bug must pass without it.
fn assert_caught(bug: Bug, promise: Promise) {
    let plans = (0..100_000).filter_map(|seed| aim(bug, swarm::plan(seed)));
    let mut broken = Vec::new();
    for plan in plans.take(300) {
        let planted =
            Plan { setup: Setup { bug: Some(bug), ..plan.setup.clone() }, ..plan.clone() };
        match moorline_sim::run(&planted, Driver::Queue).violation.map(|it| it.promise) {
            Some(found) if found == promise => {
                println!("caught by seed {}, after {} others", plan.seed, broken.len());
                moorline_sim::verify(&plan, Driver::Queue);
                return;
            }
            other => broken.push(other),
        }
    }
    panic!("{bug:?} never broke {promise:?}, only {broken:?}");
}

/// The plan, if it has what the bug needs in order to show, less the faults that could only excuse
/// it. A sweep gets by without this, but takes hundreds of seeds for some bugs.
fn aim(bug: Bug, mut plan: Plan) -> Option<Plan> {
    if !suits(bug, &plan.setup) || !plan.steps.iter().any(|(_, step)| provokes(bug, step)) {
        return None;
    }
    for (_, step) in &mut plan.steps {
        let is_kept = match (bug, *step) {
            (_, Step::Fault(Cut(..) | Storm)) => true,
            (Bug::EndlessLease, Step::Fault(CrashClient(..))) => true,
            (Bug::LastingResumeToken, Step::Fault(ReplayResume(_))) => true,
            (_, Step::Fault(_) | Step::Revoke(_) | Step::Disconnect(_)) => provokes(bug, step),
            _ => true,
        };
        if !is_kept {
            *step = Step::Wait;
        }
    }
    Some(plan)
}

fn suits(bug: Bug, setup: &Setup) -> bool {
    let Setup { gateway, issuer, webhook, rooms, .. } = setup;
    let is_reusable = issuer.is_some_and(|it| it.is_reusable);
    match bug {
        Bug::ReusableToken => issuer.is_none(),
        Bug::LastingTokens | Bug::HarshDisconnect => is_reusable,
        Bug::KeptKeys => is_reusable && setup.token_life <= 10_000,
        Bug::OutageAsNoKeys => {
            issuer.is_some_and(|it| it.refresh == 1000) && setup.token_life <= 4000
        }
        Bug::UnconditionalResponse => webhook.is_some_and(|it| it.nodes > 1),
        Bug::DroppedResponse | Bug::OverlappingRequests => webhook.is_some(),
        Bug::ForgottenSpending => gateway.quotas.publish_size <= 4000,
        Bug::UncountedCursors => gateway.quotas.cursors == 1,
        Bug::UncountedSignals | Bug::PooledSignals => gateway.quotas.signals <= 2,
        Bug::ShortRights => setup.token_life <= 10_000,
        Bug::NoGrace => *rooms && setup.token_life > 30_000 && gateway.quotas.sessions > 100,
        Bug::EndlessLease | Bug::IgnoredLeave => *rooms,
        Bug::UncheckedRooms => *rooms && setup.lost_notices > 0.5,
        Bug::UsersCountedTwice => *rooms && setup.devices > 1,
        Bug::RepeatedEvent | Bug::MissingReceipt => !gateway.events.kinds.is_empty(),
        Bug::ShallowErasure => webhook.is_none(),
        Bug::HastyTimeout => gateway.timeouts.silence.as_secs() < 30,
        _ => true,
    }
}

fn provokes(bug: Bug, step: &Step) -> bool {
    macro_rules! needs {
        ($($bugs:pat => $steps:pat,)*) => {
            match bug {
                $($bugs => matches!(step, $steps),)*
                _ => matches!(step, Step::Publish(..)),
            }
        };
    }
    use Bug::*;
    use Step::Fault;
    needs! {
        AnswerBeforeCommit => Fault(CrashNode(_) | RestartStore),
        ForgottenFence => Fault(Straggle(_, true, _) | Twin(_)),
        GuessedOutcome => Fault(FailCommits(1500..)),
        HiddenGap | GreedyErasure | ShallowErasure => Step::Erase(..),
        ReusableToken => Fault(ReplayToken),
        LastingResumeToken => Step::Subscribe(_, Channel::Room(2), Start::Cursor(_)),
        IgnoredRevocation | LastingTokens => Step::Revoke(_),
        HarshDisconnect => Step::Disconnect(_),
        KeptKeys => Fault(RotateKeys(true)),
        OutageAsNoKeys => Fault(ProviderDown(4000..)),
        CursorPastFailure | LastingSetbacks | IgnoredRetryAfter => Fault(Backend(Outage::Failing, 4000..)),
        ExpiringBacklog => Fault(Backend(_, 6000..)),
        UncountedSignals | PooledSignals => Step::Signal(..),
        CrossedReplies => Step::Call(..),
        LostAck => Fault(CrashClient(..)),
        NoGrace | RepeatedEvent => Fault(Storm),
        EndlessLease => Fault(CrashNode(1000)),
        EagerReceipt | OverlookedReceipt => Step::AwaitReceipt(..),
        IgnoredWithdrawal | LostGrant | IgnoredFrom | PublishingReaders | UncheckedSignals | OneEdition => Step::SetMember(..),
        HastyTimeout => Fault(Freeze(_, 6000..)),
    }
}
