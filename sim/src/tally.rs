//! Counts of what happened, so that a sweep can tell whether it reached the rare situations.

use crate::liveness::Liveness;
use crate::plan::Fault;
use crate::{SECOND, Time};

macro_rules! situations {
    ($($name:ident: $text:literal,)*) => {
        /// Something that a sweep must have met at least once.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Situation {
            $(#[doc = $text] $name,)*
        }

        impl Situation {
            /// Each of them, with its description.
            pub const ALL: &[(Self, &str)] = &[$((Self::$name, $text),)*];
        }
    };
}

situations! {
    TokenFetched: "a client asked the backend for a token",
    Dialled: "a client dialled",
    Resumed: "a session was resumed",
    Moved: "a session was resumed on another shard",
    LostWelcome: "a welcome was lost, and the old resume token worked again",
    LateAttempt: "a late resume was turned away",
    Refreshed: "rights were refreshed",
    RightsEnded: "a session's rights ended",
    RightsNarrowed: "a refresh ended a subscription",
    RevokedToken: "a token from before a revocation was refused",
    CachedToken: "a client was given a reusable token again",
    RotatedKey: "a token of the provider's new key worked",
    WithdrawnKey: "a token of a withdrawn key was refused",
    KeysUnavailable: "a token could not be checked for want of keys",
    TokenReplay: "a replayed token was refused",
    ResumeReplay: "a replayed resume token was refused",
    Fenced: "a connection was closed with 4409",
    FencedAppend: "a fenced connection's publishes were left out of a commit",
    Revoked: "a connection was closed with 4403",
    SessionUnknown: "a connection was closed with 4410",
    StoreAway: "a connection was closed with 1013",
    Restarting: "a connection was closed with 1012",
    TakenOver: "a connection moved to a new shard",
    MovedHandshake: "a connection moved while it was opening or closing",
    MovedInput: "a connection moved with input that had not been served",
    MovedOutput: "a connection moved with output that had not been written",
    CarriedOn: "a takeover failed, and the old shard carried on",
    SilentServer: "a client gave up on a silent connection",
    SilentClient: "a shard gave up on a silent connection",
    DeadLink: "a shard gave up on a connection that answered no probe",
    FailedOver: "a client was welcomed at a URL other than its first",
    RepeatedSeq: "a publish got 409",
    RepeatedKey: "a publish was a duplicate by key or content",
    Forbidden: "a publish got 403",
    Forgotten: "a publish got 410",
    SkippedSeq: "a publish got 412",
    TooLarge: "a publish got 413",
    KeyReused: "a publish got 422",
    OverQuota: "a publish got 429",
    StorageFull: "a publish got 507",
    FoundFull: "a commit found the disk full, and was made again",
    TooManyCursors: "a subscription was refused for its new cursor",
    MadeWay: "a session was lost by a user who had too many",
    OutcomeUnknown: "a caller was told that the outcome is unknown",
    OutboxFull: "a client's outbox was full",
    ExpiredGap: "a gap said `expired`",
    ResetGap: "a gap said `reset`",
    Redelivered: "a message was redelivered",
    CursorResumed: "a subscription went on from a saved cursor",
    CatchUp: "a shard read the store for a reader who was behind",
    Signal: "a signal arrived",
    History: "a history page arrived",
    LongPoll: "a long poll brought a message",
    Presence: "a subscriber was told of its room",
    Left: "a subscriber saw a member leave",
    Crowded: "a room was too large to list",
    Relisted: "a subscriber who was behind got a room's members afresh",
    RoomUnchanged: "a subscriber came back to a room that had not changed",
    PausedInRoom: "a full reader stayed in its room",
    LeaseLapsed: "a shard's lease had lapsed",
    WentOffline: "a session went offline",
    Receipt: "a wait for a receipt found one",
    NoReceipt: "a wait for a receipt found none",
    MemberRead: "a member read what no token of theirs opens",
    MemberPublished: "a member published where no token of theirs may",
    Withdrawn: "a member's subscription was ended",
    HiddenFromMember: "a gap passed over what came before a membership",
    ErasedGap: "a gap passed over erased messages",
    WebhookGap: "a webhook was told of erased messages",
    Wiped: "the store's file was searched for erased messages",
    PartialWrite: "a shard's write was taken only in part",
    Paused: "a shard stopped reading a connection",
    AtCap: "a client met the connection cap",
    GuestsCrowded: "a handshake was turned away or made way",
    ClaimsCrowded: "a `hello` was sent away because claims had queued",
    InputShed: "a large message was given up for lack of room",
    Deferred: "a large message or page waited for room",
    ReaderShed: "a stalled reader was dropped for lack of room",
    TooManySignals: "a signal got 429",
    BreakerOpen: "a shard's breaker took the store for broken",
    WebhookRepeat: "a webhook was sent a message again",
    WebhookUnreachable: "a webhook's backend took no connection",
    WebhookProbe: "a webhook's breaker allowed only a probe",
    WebhookPoisoned: "one message made a webhook's request fail",
    StaleResponse: "a response was dropped, because its cursors had moved",
    ResponseWithoutRoom: "a response was dropped, because the disk was full",
    DeadLetter: "a rejected message reached `$dead`",
    Replied: "a call got its reply",
    NoReply: "a call was stored and timed out",
    CallExpired: "a call timed out before it was sent",
    LostNotice: "a notice was lost",
    LateNotice: "a notice was late",
    RolledBackCommit: "SQLite rolled a transaction back",
    UnansweredCommit: "a crash came between a commit and its answers",
}

/// One simulated second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// Connections that were welcomed and open at its end, as their clients saw it.
    pub connections: u64,
    /// Messages that handlers took in it.
    pub deliveries: u64,
    /// Publishes that were recognised as repeats in it.
    pub duplicates: u64,
}

/// What a run did, or several runs together.
#[derive(Clone, Debug)]
pub struct Tally {
    /// The most connections that were welcomed and open at once.
    pub connections: u64,
    /// Messages published.
    pub messages: u64,
    /// Messages that handlers took.
    pub deliveries: u64,
    /// Faults injected.
    pub faults: u64,
    /// The most bytes of input, output, commits and cache that a shard was seen to hold.
    pub peak_bytes: u64,
    /// Milliseconds from the end of the faults until everything had converged.
    pub convergence: u64,
    /// The millisecond at which a client last asked the backend for a token, in a single run.
    pub last_token: u64,
    /// What heartbeats achieved, and what they cost.
    pub liveness: Liveness,
    /// Each second of a single run.
    pub timeline: Vec<Sample>,
    /// The faults of a single run, each with its time in milliseconds.
    pub fault_times: Vec<(u64, Fault)>,
    situations: Vec<u64>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            connections: 0,
            messages: 0,
            deliveries: 0,
            faults: 0,
            peak_bytes: 0,
            convergence: 0,
            last_token: 0,
            liveness: Liveness::default(),
            timeline: Vec::new(),
            fault_times: Vec::new(),
            situations: vec![0; Situation::ALL.len()],
        }
    }
}

impl Tally {
    /// How often it happened.
    pub fn count(&self, situation: Situation) -> u64 {
        self.situations[situation as usize]
    }

    /// The descriptions of the situations that never came about.
    pub fn unreached(&self) -> Vec<&'static str> {
        let unreached = Situation::ALL.iter().filter(|&&(situation, _)| self.count(situation) == 0);
        unreached.map(|&(_, text)| text).collect()
    }

    /// Adds another run's totals, and keeps the higher of the peaks.
    pub fn absorb(&mut self, other: &Self) {
        self.connections = self.connections.max(other.connections);
        self.peak_bytes = self.peak_bytes.max(other.peak_bytes);
        self.convergence = self.convergence.max(other.convergence);
        self.messages += other.messages;
        self.deliveries += other.deliveries;
        self.faults += other.faults;
        self.liveness.absorb(&other.liveness);
        self.situations
            .iter_mut()
            .zip(&other.situations)
            .for_each(|(mine, theirs)| *mine += theirs);
    }

    pub(crate) fn note(&mut self, situation: Situation) {
        self.add(situation, 1);
    }

    pub(crate) fn add(&mut self, situation: Situation, count: u64) {
        self.situations[situation as usize] += count;
    }

    pub(crate) fn sample(&mut self, now: Time) -> &mut Sample {
        let second = (now / SECOND) as usize;
        let connections = self.timeline.last().map_or(0, |sample| sample.connections);
        if self.timeline.len() <= second {
            self.timeline.resize(second + 1, Sample { connections, ..Sample::default() });
        }
        &mut self.timeline[second]
    }

    pub(crate) fn connected(&mut self, now: Time) {
        let sample = self.sample(now);
        sample.connections += 1;
        let open = sample.connections;
        self.connections = self.connections.max(open);
    }
}
