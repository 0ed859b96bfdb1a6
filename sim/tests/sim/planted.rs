//! A checker that cannot fail proves nothing: each planted bug must be caught, as what it is.

use moorline_sim::bugs::Bug;
use moorline_sim::{Driver, Promise, swarm};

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
    kept_keys: KeptKeys breaks Tokens,
    an_outage_as_no_keys: OutageAsNoKeys breaks Tokens,
    a_lost_ack: LostAck breaks NoLoss,
    forgotten_spending: ForgottenSpending breaks Quotas,
    uncounted_cursors: UncountedCursors breaks Quotas,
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

/// The seeds are among those that pass without the bug.
fn assert_caught(bug: Bug, promise: Promise) {
    let mut broken = Vec::new();
    for seed in 0..moorline_sim::sweep::THOROUGH {
        let mut plan = swarm::plan(seed);
        plan.setup.bug = Some(bug);
        match moorline_sim::run(&plan, Driver::Queue).violation {
            Some(violation) if violation.promise == promise => return,
            other => broken.extend(other.map(|violation| violation.promise)),
        }
    }
    panic!("{bug:?} never broke {promise:?}, only {broken:?}");
}
