//! What the two targets of event sequences share: the gateway's settings, and the faults of its
//! store and clock.

use std::num::NonZeroU64;
use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};
use moorline_core::config::Config;
use moorline_core::rules::Rule;
use moorline_core::store::{Event, Notice, Reply};

use crate::cluster::Cluster;

/// With [`span`], this keeps a run well short of the day after which messages and keys expire.
const MAX_STEPS: usize = 200;
pub(crate) const SHARDS: u8 = 2;

/// Reads `input` as a set-up and then steps.
pub(crate) fn decode<'a, S: Arbitrary<'a>, T: Arbitrary<'a>>(input: &'a [u8]) -> (S, Vec<T>) {
    let mut input = Unstructured::new(input);
    let setup = input.arbitrary().expect("a set-up is made of numbers, which never run out");
    let next = || (!input.is_empty()).then(|| input.arbitrary().ok()).flatten();
    (setup, std::iter::from_fn(next).take(MAX_STEPS).collect())
}

/// From nothing to 130 s, and finer at the short end.
pub(crate) fn span(size: u8) -> Duration {
    Duration::from_millis(2 * u64::from(size).pow(2))
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Channel {
    /// It loses nothing.
    Kept,
    /// It keeps three messages, for ten seconds.
    Short,
    /// Ann's inbox, which only she reads and only the HTTP API writes to.
    Inbox,
}

impl Channel {
    pub(crate) const ALL: [Self; 3] = [Self::Kept, Self::Short, Self::Inbox];

    pub(crate) fn name(self) -> &'static str {
        ["kept", "short", "user:ann"][self as usize]
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|channel| channel.name() == name).expect("a channel in use")
    }
}

/// Each bit makes one bound small enough for a few steps to reach it.
#[derive(Arbitrary, Debug)]
pub(crate) struct Tight(u8);

impl Tight {
    pub(crate) fn config(&self) -> Config {
        let mut config = Config::default();
        let Config { limits, buffers, .. } = &mut config;
        limits.data_size = 200;
        let bounds = [
            (&mut limits.subscriptions, 2),
            (&mut limits.unacknowledged, 2),
            (&mut limits.refusals, 1),
            (&mut limits.page_size, 200),
            (&mut buffers.cache_size, 500),
            (&mut buffers.write_size, 64),
            (&mut buffers.commit_size, 100),
        ];
        for (bit, (bound, small)) in bounds.into_iter().enumerate() {
            if self.0 >> bit & 1 == 1 {
                *bound = small;
            }
        }
        if self.0 >> 7 == 1 {
            (buffers.input_size, buffers.output_size) = (1, 1);
            (buffers.share_size, buffers.claims) = (1, 1);
        }
        let short = Rule {
            retention: Some(Duration::from_secs(10)),
            max_messages: NonZeroU64::new(3),
            ..Rule::new(Channel::Short.name().parse().expect("a name is a pattern"))
        };
        config.channels = vec![short].try_into().expect("one rule repeats nothing");
        config
    }
}

#[derive(Arbitrary, Debug)]
pub(crate) enum Fault {
    /// From now on the store moves only when told to, or it keeps up again.
    Hold(bool),
    LoseNotices(bool),
    /// The store serves what it was asked, and its answers wait.
    Commit,
    /// It says that it failed, whether or not it did.
    Fail {
        carried_out: bool,
    },
    /// A shard hears some of what waits.
    Hear {
        shard: bool,
        count: u8,
    },
    /// A shard's first notice falls behind all else that waits.
    DelayNotice {
        shard: bool,
    },
    /// The wall clock steps by so many times ten seconds.
    StepClock(i8),
}

impl Fault {
    pub(crate) fn strike(&self, cluster: &mut Cluster) {
        match *self {
            Self::Hold(held) => cluster.is_held = held,
            Self::LoseNotices(lost) => cluster.loses_notices = lost,
            Self::Commit => cluster.commit(),
            Self::Fail { carried_out } => fail(cluster, carried_out),
            Self::Hear { shard, count } => cluster.hear(shard.into(), usize::from(count % 8) + 1),
            Self::DelayNotice { shard } => {
                let events = &mut cluster.events[usize::from(shard)];
                let first = events.iter().position(|event| matches!(event, Event::Notice(_)));
                let notice = first.and_then(|index| events.remove(index));
                events.extend(notice);
            }
            Self::StepClock(by) => {
                let wall = &mut cluster.now.wall.0;
                *wall = wall.saturating_add_signed(i64::from(by) * 10_000);
            }
        }
    }
}

fn fail(cluster: &mut Cluster, carried_out: bool) {
    let before: Vec<_> = (cluster.events.iter().zip(&cluster.shards))
        .map(|(events, shard)| (events.len(), shard.requests.len()))
        .collect();
    if carried_out {
        cluster.commit();
    }
    for (shard, (waiting, asked)) in before.into_iter().enumerate() {
        cluster.shards[shard].requests.clear();
        let events = &mut cluster.events[shard];
        events.truncate(waiting);
        events.extend(std::iter::repeat_n(Event::Reply(Reply::Failed), asked));
        events.push_back(Event::Notice(Notice::Doubt));
    }
}
