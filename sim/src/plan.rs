//! A run as plain data: the cast, the limits, and a script of work and faults.
//!
//! Times are milliseconds. Any script is valid: an index beyond the cast wraps, and a step that
//! finds its client down does nothing. That is what lets a failing plan be shrunk.

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use moorline_core::client;
use moorline_core::config::Config;
use moorline_core::rules::Rule;

use crate::bugs::Bug;
use crate::webhooks::{Hooked, Outage};

/// Everything that decides a run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Decides all that the script leaves open: latencies, splits, delays and ids.
    pub seed: u64,
    /// Who takes part, under which limits.
    pub setup: Setup,
    /// What happens when. After the last step every fault is mended.
    pub steps: Vec<(u64, Step)>,
}

/// The cast and the conditions.
#[derive(Clone, Debug)]
pub struct Setup {
    /// How many clients there are.
    pub clients: usize,
    /// How many of them in a row belong to one user.
    pub devices: usize,
    /// The networks that they sit in: client `n` is in site `n % sites`.
    pub sites: usize,
    /// The time over which they start, and over which they leave.
    pub ramp_up: u64,
    /// How many shards share the store. Each connection goes to any of them.
    pub shards: usize,
    /// Whether each shard has a URL of its own instead, among which clients fail over.
    pub failover: bool,
    /// The gateway's settings. The rules of [`Channel`]'s kinds are added to them.
    pub gateway: Config,
    /// Whether [`Channel::ROOMS`] have presence.
    pub rooms: bool,
    /// The clients' settings.
    pub client: client::Config,
    /// How long a token's rights last. Once the faults have stopped, it is at least a minute.
    pub token_life: u64,
    /// An identity provider, which then signs most tokens.
    pub issuer: Option<Issuer>,
    /// The least and the most that bytes take, one way.
    pub latency: (u64, u64),
    /// Bytes that a connection holds towards its client before writes block. (Queue driver only.)
    pub window: usize,
    /// The bits a second that a connection carries each way. (Queue driver only.)
    pub bandwidth: Option<u64>,
    /// The chance that bytes are split on their way.
    pub split: f64,
    /// The most that a shard puts its turn off, which merges its events. (Queue driver only.)
    pub lag: u64,
    /// The most that a commit takes.
    pub commit: u64,
    /// The chance that a notice is lost.
    pub lost_notices: f64,
    /// The chance that a notice is late.
    pub late_notices: f64,
    /// The chance that a handler fails, and asks for its message again.
    pub failing_handlers: f64,
    /// A proxy cuts connections on which the gateway has sent nothing for this long.
    pub idle_cut: Option<u64>,
    /// Clients' timers fire only at multiples of this, as a hidden tab's do.
    pub timer_grain: Option<u64>,
    /// How long after the faults have stopped everything must have converged.
    pub patience: u64,
    /// The webhook, if there is one.
    pub webhook: Option<Hooked>,
    /// Whether nothing in the script may cost a client its connection.
    pub unbroken: bool,
    /// A bug to plant, to show that the checker finds it.
    pub bug: Option<Bug>,
}

impl Default for Setup {
    /// Two clients, one shard, a good network and the product's default settings.
    fn default() -> Self {
        Self {
            clients: 2,
            devices: 1,
            sites: 2,
            ramp_up: 0,
            shards: 1,
            failover: false,
            gateway: Config::default(),
            rooms: false,
            client: client::Config::default(),
            token_life: 24 * 60 * 60 * 1000,
            issuer: None,
            latency: (5, 15),
            window: 256 * 1024,
            bandwidth: None,
            split: 0.0,
            lag: 0,
            commit: 2,
            lost_notices: 0.0,
            late_notices: 0.0,
            failing_handlers: 0.0,
            idle_cut: None,
            timer_grain: None,
            patience: 120_000,
            webhook: None,
            unbroken: false,
            bug: None,
        }
    }
}

impl Setup {
    pub(crate) fn config(&self) -> Config {
        let rule = |channel: Channel| Rule::new(channel.to_string().parse().expect("a plain name"));
        let mut rules = vec![
            Rule { max_messages: NonZeroU64::new(Channel::CAP), ..rule(Channel::Capped) },
            Rule { retention: Some(Duration::from_millis(Channel::BRIEF)), ..rule(Channel::Brief) },
            Rule { dedup_content: Some(Duration::from_secs(2)), ..rule(Channel::Deduped) },
        ];
        for room in Channel::ROOMS.map(rule).into_iter().filter(|_| self.rooms) {
            let known = rules.iter().position(|rule| rule.pattern == room.pattern);
            let rule = known.map_or(room, |index| rules.remove(index));
            rules.push(Rule { presence: Some(true), ..rule });
        }
        Config {
            webhooks: self.webhook.map(Hooked::webhooks).unwrap_or_default(),
            channels: rules.try_into().expect("the names differ"),
            issuers: self.issuer.map(Issuer::settings).unwrap_or_default(),
            ..self.gateway.clone()
        }
    }
}

/// How the gateway treats an identity provider.
#[derive(Clone, Copy, Debug)]
pub struct Issuer {
    /// Whether its tokens work more than once. Clients then often offer one again.
    pub is_reusable: bool,
    /// How often its keys are fetched.
    pub refresh: u64,
}

/// A channel, by the way in which it behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    /// An ordinary one, open to all.
    Room(u32),
    /// Keeps 5 messages.
    Capped,
    /// Keeps messages for 3 s.
    Brief,
    /// Takes identical content within 2 s for a repeat.
    Deduped,
    /// Open only to tokens that were issued while [`Step::Entrust`] held, and to its members.
    Vault,
    /// This user's inbox. Anyone may publish to it, and only they may read it.
    Inbox(u32),
}

impl Channel {
    /// Those that have presence, if the setup says so.
    pub const ROOMS: [Self; 3] = [Self::Room(0), Self::Capped, Self::Vault];
    /// The messages that `Capped` keeps.
    pub(crate) const CAP: u64 = 5;
    /// The milliseconds for which `Brief` keeps one.
    pub(crate) const BRIEF: u64 = 3000;
    /// Whether retention removes messages within a run.
    pub(crate) fn expires(self) -> bool {
        matches!(self, Self::Capped | Self::Brief)
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let number = |prefix| name.strip_prefix(prefix)?.parse().ok();
        Some(match name {
            "open:capped" => Self::Capped,
            "open:brief" => Self::Brief,
            "open:deduped" => Self::Deduped,
            "vault" => Self::Vault,
            _ => number("open:").map(Self::Room).or_else(|| number("user:u").map(Self::Inbox))?,
        })
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Room(number) => write!(f, "open:{number}"),
            Self::Capped => f.write_str("open:capped"),
            Self::Brief => f.write_str("open:brief"),
            Self::Deduped => f.write_str("open:deduped"),
            Self::Vault => f.write_str("vault"),
            Self::Inbox(user) => write!(f, "user:u{user}"),
        }
    }
}

/// What to publish. Messages differ in a header, so their `data` may well be the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    /// Where to.
    pub channel: Channel,
    /// How many messages.
    pub count: u32,
    /// The length of each one's `data`, and all that tells one `data` from another.
    pub size: u32,
    /// Whether they have idempotency keys.
    pub keys: Keys,
}

impl Burst {
    /// So many small messages with no key.
    pub fn plain(channel: Channel, count: u32) -> Self {
        Self { channel, count, size: 8, keys: Keys::None }
    }
}

/// The idempotency keys of a [`Burst`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    /// None.
    None,
    /// One of its own for each message.
    Fresh,
    /// This one for all, which other bursts may use too.
    Shared(u8),
}

/// Where a subscription starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the head.
    Live,
    /// At the first message.
    Beginning,
    /// With the newest so many.
    Last(u8),
    /// At the client's cursor, with or without redelivery.
    Cursor(bool),
}

/// What a member of [`Channel::Vault`] may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// Read it.
    pub subscribe: bool,
    /// Publish and signal.
    pub publish: bool,
    /// Signal.
    pub signal: bool,
    /// The first offset to read, counted from the next one. Without it, that is the very first.
    pub from: Option<i8>,
}

impl Terms {
    /// Those of a member who may do nothing.
    pub const NOTHING: Self = Self { subscribe: false, publish: false, signal: false, from: None };
}

/// One line of the script. The first number of a variant is a client's, unless its text says not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The client publishes.
    Publish(usize, Burst),
    /// The backend publishes over the HTTP API, and repeats what has a key until it is answered.
    Post(Burst),
    /// The client calls the webhook's backend, and waits so long for the reply.
    Call(usize, Channel, u64),
    /// The client subscribes.
    Subscribe(usize, Channel, Start),
    /// The client unsubscribes.
    Unsubscribe(usize, Channel),
    /// The client asks for so many of the newest messages.
    History(usize, Channel, u8),
    /// The client sends a signal.
    Signal(usize, Channel),
    /// The backend waits so long for the channel's next message.
    LongPoll(Channel, u64),
    /// The backend asks who is in the room.
    Roll(Channel),
    /// The backend waits so long for the receipt of the channel's newest message.
    AwaitReceipt(Channel, u64),
    /// The client's next tokens open [`Channel::Vault`], or do not.
    Entrust(usize, bool),
    /// The backend makes the client's user a member of [`Channel::Vault`], or withdraws that.
    SetMember(usize, Option<Terms>),
    /// The backend erases all but so many of the messages that anyone has seen.
    Erase(Channel, u8),
    /// The backend revokes the client's user.
    Revoke(usize),
    /// The backend ends the sessions of the client's user, and refuses no token.
    Disconnect(usize),
    /// A copy of the store is taken, for [`Fault::RollBack`].
    Backup,
    /// Nothing happens, but the script lasts until now.
    Wait,
    /// Something goes wrong.
    Fault(Fault),
}

/// A direction of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// From the client.
    Up,
    /// To the client.
    Down,
    /// Both. As a count of bytes, whichever gets there first.
    Both,
}

/// Whose wall clock is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// This shard's.
    Shard(usize),
    /// The store's.
    Store,
    /// That of the backend, which signs tokens.
    Backend,
}

/// How a takeover ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Every connection moves.
    Succeeds,
    /// Every other connection cannot move, as with TLS.
    LeavesSome,
    /// The new shard dies, and the old one carries on.
    Fails,
}

/// Something that goes wrong. A `u64` is for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The client's connection is cut after so many more bytes.
    Cut(usize, Way, usize),
    /// Every connection that is opened meanwhile is cut after so many bytes from the gateway.
    Bounce(usize, u64),
    /// What the client sends on its present connection, or else after the upgrade of its next one,
    /// arrives this late: perhaps after it has resumed on another.
    Straggle(usize, bool, u64),
    /// Every connection is cut at once.
    Storm,
    /// This site's bytes are held, and arrive afterwards. Long enough, it is a partition.
    Stall(usize, Way, u64),
    /// This site's connections die without a word, and no new one gets through meanwhile.
    BlackHole(usize, u64),
    /// This shard's connections die without a word, and dials to it get no answer meanwhile.
    Vanish(usize, u64),
    /// The client dies, and starts again from the positions that it saved.
    CrashClient(usize, u64),
    /// The client's process is frozen: no timer fires and nothing is read.
    Freeze(usize, u64),
    /// The client's handlers are blocked, while the client itself runs.
    SlowReader(usize, u64),
    /// This shard dies, while the store and the others go on.
    CrashShard(usize, u64),
    /// This shard is stopped in good order, and started again.
    StopShard(usize, u64),
    /// This shard closes its connections one after another, and is started again.
    Drain(usize, u64),
    /// This shard pauses for a new one to take over. Only the queue driver can move a connection,
    /// so under turmoil it always carries on.
    Takeover(usize, Fate, u64),
    /// Every shard dies, and the store with them.
    CrashNode(u64),
    /// The store starts again under running shards.
    RestartStore,
    /// No commit begins.
    StallStore(u64),
    /// Commits fail before they do anything.
    FailCommits(u64),
    /// Commits succeed, and are reported as failed.
    LoseReplies(u64),
    /// SQLite refuses to write, so transactions are rolled back half-way.
    BreakDisk(u64),
    /// The webhook's backend fails in this way.
    Backend(Outage, u64),
    /// The storage budget is used up.
    Full(u64),
    /// Another program takes all the free space on the disk.
    FillDisk(u64),
    /// The store goes back to the last [`Step::Backup`], or is wiped if there was none.
    RollBack,
    /// This clock steps to being so many milliseconds off.
    Skew(Clock, i64),
    /// The provider signs with a key that nobody has seen, and withdraws the others or does not.
    RotateKeys(bool),
    /// The provider's keys cannot be fetched.
    ProviderDown(u64),
    /// Someone presents a token that has been used.
    ReplayToken,
    /// Someone presents a resume token that this client has since replaced.
    ReplayResume(usize),
    /// A copy of this client resumes its session and publishes once, as a duplicated tab would.
    Twin(usize),
}

impl Fault {
    /// For how long it lasts; 0 if it is over at once.
    pub fn duration(self) -> u64 {
        match self {
            Self::Bounce(_, span)
            | Self::Straggle(.., span)
            | Self::Stall(.., span)
            | Self::BlackHole(_, span)
            | Self::Vanish(_, span)
            | Self::CrashClient(_, span)
            | Self::Freeze(_, span)
            | Self::SlowReader(_, span)
            | Self::CrashShard(_, span)
            | Self::StopShard(_, span)
            | Self::Drain(_, span)
            | Self::Takeover(.., span)
            | Self::CrashNode(span)
            | Self::StallStore(span)
            | Self::FailCommits(span)
            | Self::LoseReplies(span)
            | Self::ProviderDown(span)
            | Self::BreakDisk(span)
            | Self::Backend(_, span)
            | Self::FillDisk(span)
            | Self::Full(span) => span,
            _ => 0,
        }
    }
}
