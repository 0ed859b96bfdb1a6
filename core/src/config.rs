//! The settings that decisions depend on, with their defaults. Each struct is a table of the
//! configuration file; `docs/configuration.md` describes the keys.

use std::num::NonZeroU64;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use crate::events::Events;
use crate::heartbeat::Probing;
use crate::issuers::Issuers;
use crate::proxies::Proxies;
use crate::rules::{Policy, Rules};
use crate::webhook::Webhooks;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
/// The most for a size that bounds a message or a batch: SQLite takes no blob over 1 GB, and
/// lengths are kept in 32 bits.
const MAX_PIECE: usize = 512 * MIB;
const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Everything that a gateway and its store are told.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The browser origins that may connect. `None` admits any.
    pub allowed_origins: Option<Vec<Origin>>,
    /// Who may say what a client's address is.
    pub proxies: Proxies,
    /// Sizes and counts that clients meet.
    pub limits: Limits,
    /// What one user may use.
    pub quotas: Quotas,
    /// How long the gateway waits.
    pub timeouts: Timeouts,
    /// How tokens are judged.
    pub tokens: Tokens,
    /// Who else may sign them.
    pub issuers: Issuers,
    /// How long things are kept.
    pub retention: Retention,
    /// What each shard may hold in memory.
    pub buffers: Buffers,
    /// What is written to `$events`.
    pub events: Events,
    /// Settings by channel pattern.
    pub channels: Rules,
    /// The backends that are sent messages.
    pub webhooks: Webhooks,
}

impl Config {
    /// What holds for `channel`: its rules over the defaults.
    pub fn policy(&self, channel: &str) -> Policy {
        self.channels.policy(channel, &self.limits, &self.retention)
    }

    /// The largest `data` that any channel takes.
    pub fn largest_data(&self) -> usize {
        self.channels.largest_data().map_or(0, |(size, _)| size).max(self.limits.data_size)
    }

    /// Checks the settings that must agree with each other.
    pub fn check(&self) -> Result<(), Conflict> {
        let Self { limits, timeouts, .. } = self;
        // The rest of a publish: its field names, a `seq`, and a channel with every byte escaped.
        let publish = self.largest_data() + limits.headers_size + 2 * KIB;
        if limits.frame_size < publish {
            let rule = self.channels.largest_data().filter(|&(size, _)| size > limits.data_size);
            return Err(Conflict {
                keys: &[
                    "limits.frame_size",
                    "channels.data_size",
                    "limits.data_size",
                    "limits.headers_size",
                ],
                rule: rule.map(|(_, pattern)| pattern.as_str().into()),
                msg: format!(
                    "`limits.frame_size` must be at least {publish} bytes, to hold a publish with \
                     the largest `data_size` and `headers_size`"
                ),
            });
        }
        if timeouts.lease < Duration::from_secs(3) {
            return Err(Conflict {
                keys: &["timeouts.lease"],
                rule: None,
                msg:
                    "`timeouts.lease` must be at least 3s, since a shard renews it at most once a \
                      second"
                        .into(),
            });
        }
        if timeouts.silence <= timeouts.heartbeat {
            return Err(Conflict {
                keys: &["timeouts.silence", "timeouts.heartbeat"],
                rule: None,
                msg: "`timeouts.silence` must be longer than `timeouts.heartbeat`".into(),
            });
        }
        Ok(())
    }
}

/// A scheme, a host and perhaps a port, as a browser's `Origin` header has them.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(String);

impl Origin {
    pub(crate) fn matches(&self, header: &[u8]) -> bool {
        self.0.as_bytes().eq_ignore_ascii_case(header)
    }
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let origin = text.trim().trim_end_matches('/').to_ascii_lowercase();
        let default_port = match origin.split_once("://") {
            Some((_, host)) if host.is_empty() || host.contains(['/', '*', '?', ' ']) => None,
            Some(("http", _)) => Some(":80"),
            Some(("https", _)) => Some(":443"),
            Some(_) => Some(""),
            None => None,
        };
        let hint = "write it like \"https://app.example.com\", with no path or wildcard";
        let port = default_port.ok_or_else(|| format!("{text:?} is not an origin; {hint}"))?;
        // Browsers leave a scheme's own port out.
        Ok(Self(origin.strip_suffix(port).unwrap_or(&origin).into()))
    }
}

/// Settings that cannot all hold.
#[derive(Debug, thiserror::Error)]
#[error("{msg}")]
pub struct Conflict {
    /// The settings, each as `table.key`.
    pub keys: &'static [&'static str],
    /// The pattern of the `[[channels]]` rule that is involved, if one is.
    pub rule: Option<String>,
    msg: String,
}

/// Declares a table: each key once, with its documentation, its parser and its default.
macro_rules! table {
    (
        $(#[$doc:meta])* $name:ident {
            $($(#[$key_doc:meta])* $key:ident: $type:ty as $parse:literal = $default:expr,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$key_doc])* #[serde(deserialize_with = $parse)] pub $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

table! {
    /// `[limits]`: sizes and counts that clients meet.
    Limits {
        /// Bytes of a message's `data`.
        data_size: usize as "piece" = MIB,
        /// Levels of arrays and objects in `data`.
        data_depth: usize as "count" = 128,
        /// Bytes of a message's `headers`.
        headers_size: usize as "piece" = 8 * KIB,
        /// Bytes of a frame or an assembled message.
        frame_size: usize as "piece" = 2 * MIB,
        /// Bytes of the HTTP request that opens a connection.
        request_size: usize as "piece" = 32 * KIB,
        /// Bytes of a `hello`.
        hello_size: usize as "piece" = 64 * KIB,
        /// Bytes of a request body on the HTTP API.
        api_body_size: usize as "piece" = 16 * MIB,
        /// Connections with a session. By default, as many as the open-file limit leaves room for.
        connections: Option<NonZeroU64> as "some_count" = None,
        /// Connections to the HTTP API, as far as the open-file limit leaves room for them.
        api_connections: usize as "count" = 4096,
        /// Subscriptions of one connection.
        subscriptions: usize as "count" = 1000,
        /// Messages sent on a cursor and not yet acknowledged.
        unacknowledged: usize as "count" = 1000,
        /// Times that an unacknowledged message is sent again.
        redeliveries: usize as "count" = 3,
        /// Refusals that a session remembers.
        refusals: usize as "count" = 1000,
        /// Messages in a `history` answer or an HTTP page.
        page_messages: usize as "count" = 1000,
        /// Bytes after which such a page ends early.
        page_size: usize as "piece" = 512 * KIB,
        /// Sessions in a room above which subscribers are told only how many there are.
        presence_members: usize as "count" = 1000,
        /// Bytes of storage above which publishes get 507.
        storage_size: Option<usize> as "some_size" = None,
        /// Bytes of the disk that are set aside, so that all but publishing goes on when it is full.
        disk_reserve: usize as "size" = 64 * MIB,
    }
}

table! {
    /// `[quotas]`: what one user may use, over all their sessions.
    Quotas {
        /// Bytes of `data` and `headers` published in one `publish_period`.
        publish_size: usize as "size" = 1024 * MIB,
        /// How long after its first publish that count starts again.
        publish_period: Duration as "span" = Duration::from_secs(DAY),
        /// Cursors, over all channels.
        cursors: usize as "count" = 1000,
        /// Sessions. For one more, the longest idle one is ended.
        sessions: usize as "count" = 1000,
        /// Signals a second.
        signals: usize as "count" = 100,
    }
}

table! {
    /// `[timeouts]`: how long the gateway waits.
    Timeouts {
        /// For the whole HTTP request that opens a connection.
        request: Duration as "span" = Duration::from_secs(5),
        /// For the whole `hello` after it.
        hello: Duration as "span" = Duration::from_secs(10),
        /// At most, for a sign of life before it sends a heartbeat.
        heartbeat: Duration as "span" = Duration::from_secs(30),
        /// For a sign of life, or for waiting output to move, before it closes with 4408.
        silence: Duration as "span" = Duration::from_secs(90),
        /// How it probes clients that have promised prompt answers.
        probing: Probing as "probing" = Probing::Adaptive,
        /// For any message from a connection whose socket shows life. `silence` holds if longer.
        zombie: Duration as "span" = Duration::from_secs(15 * MINUTE),
        /// On a silent socket, before TCP sends a keepalive probe.
        keepalive: Duration as "tcp_span" = Duration::from_secs(2 * MINUTE),
        /// Between those probes.
        keepalive_interval: Duration as "tcp_span" = Duration::from_secs(30),
        /// How many of them go unanswered before TCP gives up.
        keepalive_probes: u32 as "tcp_count" = 3,
        /// For a peer to take the close frame and hang up.
        close: Duration as "span" = Duration::from_secs(5),
        /// In a drain, between the first connection's close and the last one's.
        drain: Duration as "span" = Duration::from_secs(10),
        /// For an `ack` before it sends a message again.
        redelivery: Duration as "span" = Duration::from_secs(3),
        /// For a session to connect again, before it leaves its rooms and is offline.
        grace: Duration as "span" = Duration::from_secs(10),
        /// For word from a shard, before it counts as dead and its sessions' `grace` begins.
        lease: Duration as "span" = Duration::from_secs(12),
        /// On the HTTP API, for the whole head of a request, and for each further piece of its body.
        api_read: Duration as "span" = Duration::from_secs(5),
        /// On the HTTP API, for a caller to take more of an answer.
        api_write: Duration as "span" = Duration::from_secs(10),
        /// On the HTTP API, for a connection's next request.
        api_idle: Duration as "span" = Duration::from_secs(30),
        /// At most, for a message or a receipt in a long poll.
        long_poll: Duration as "span" = Duration::from_secs(5 * MINUTE),
    }
}

table! {
    /// `[tokens]`: how tokens are judged.
    Tokens {
        /// How far either side of `iat` a token works.
        window: Duration as "span" = Duration::from_secs(5 * MINUTE),
        /// How long rights last after `iat` when a token has no `exp`.
        default_life: Duration as "span" = Duration::from_secs(DAY),
    }
}

table! {
    /// `[retention]`: how long things are kept.
    Retention {
        /// Messages, other than in inboxes.
        messages: Duration as "span" = Duration::from_secs(DAY),
        /// Messages in inboxes.
        inboxes: Duration as "span" = Duration::from_secs(7 * DAY),
        /// Messages that webhooks rejected.
        dead: Duration as "span" = Duration::from_secs(30 * DAY),
        /// A channel's head and cursors, after its last message.
        quiet_channels: Duration as "span" = Duration::from_secs(30 * DAY),
        /// A session, after its rights end.
        sessions: Duration as "span" = Duration::from_secs(DAY),
        /// Idempotency keys.
        keys: Duration as "span" = Duration::from_secs(2 * DAY),
        /// Spent tokens and revocations, beyond the time in which they matter, in case the wall clock
        /// steps back. After a longer step, every token that is as old as a forgotten one is refused.
        tokens: Duration as "span" = Duration::from_secs(DAY),
    }
}

table! {
    /// `[buffers]`: what each shard may hold in memory.
    Buffers {
        /// Bytes of recent messages, encoded and ready to send.
        cache_size: usize as "size" = 32 * MIB,
        /// How long a message stays in that cache.
        cache_age: Duration as "span" = Duration::from_secs(15),
        /// Bytes of messages that one connection is given per write.
        write_size: usize as "piece" = 64 * KIB,
        /// Bytes of publishes gathered for the next commit before publishers must wait.
        commit_size: usize as "piece" = 4 * MIB,
        /// Bytes of those that one user's connections may have.
        share_size: usize as "piece" = 256 * KIB,
        /// Bytes of input that is incomplete, or waits to be served.
        input_size: usize as "size" = 32 * MIB,
        /// Bytes of output that is kept only for slow readers.
        output_size: usize as "size" = 32 * MIB,
        /// Connections that are opening or closing.
        handshakes: usize as "count" = 10_000,
        /// Sessions that the store is opening or resuming at once.
        claims: usize as "count" = 256,
    }
}

pub(crate) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let count = i64::deserialize(deserializer).ok().and_then(|count| count.try_into().ok());
    count
        .filter(|&count| count > 0)
        .ok_or_else(|| de::Error::custom("write a whole number above zero"))
}

/// A [`size`] of something that is held in one piece.
pub(crate) fn piece<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    match size(deserializer)? {
        bytes @ ..=MAX_PIECE => Ok(bytes),
        _ => Err(de::Error::custom(format!("this size must be at most {}MiB", MAX_PIECE / MIB))),
    }
}

/// A number of bytes, or text such as `"64KiB"`.
fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let bytes = NonZeroU64::new(bytesize::ByteSize::deserialize(deserializer)?.as_u64());
    let bytes = bytes.ok_or_else(|| de::Error::custom("a size must be above zero"))?;
    isize::try_from(bytes.get()).map(isize::unsigned_abs).map_err(de::Error::custom)
}

/// Text such as `"30s"` or `"7d"`.
pub(crate) fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let hint = |cause: &dyn std::fmt::Display| {
        let cause = cause.to_string();
        de::Error::custom(format!(r#"{}; write a time such as "30s" or "7d""#, cause.trim_end()))
    };
    let text = String::deserialize(deserializer).map_err(|cause| hint(&cause))?;
    match humantime::parse_duration(&text).map_err(|cause| hint(&cause))? {
        span if span < Duration::from_millis(1) => {
            Err(de::Error::custom("a time must be above zero, and at least 1ms"))
        }
        span => Ok(span),
    }
}

/// A [`span`] that Linux takes for TCP keepalive.
fn tcp_span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Some(span(deserializer)?)
        .filter(|span| span.subsec_nanos() == 0 && span.as_secs() <= 9 * HOUR)
        .ok_or_else(|| de::Error::custom("TCP takes whole seconds, up to 9h"))
}

/// A [`count`] that Linux takes for TCP keepalive.
fn tcp_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match count(deserializer)? {
        probes @ ..=127 => Ok(probes as u32),
        _ => Err(de::Error::custom("TCP takes at most 127 probes")),
    }
}

fn probing<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Probing, D::Error> {
    String::deserialize(deserializer).unwrap_or_default().parse().map_err(de::Error::custom)
}

pub(crate) fn some_count<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<NonZeroU64>, D::Error> {
    count(from).map(|count| NonZeroU64::new(count as u64))
}

pub(crate) fn some_size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    size(from).map(Some)
}

pub(crate) fn some_span<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    span(from).map(Some)
}
