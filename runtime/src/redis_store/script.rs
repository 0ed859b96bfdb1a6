//! The Lua scripts, and how their arguments are laid out.

use std::sync::LazyLock;

use moorline_core::store::Reading;
use redis::Cmd;

use super::codec::Take;
use super::layout::Field;
use super::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub(super) enum Script {
    Read,
    Commit,
    Turn,
    Rights,
}

/// `allow-oom` lets connecting, acking and expiry go on when Redis is full. Publishes stop before.
macro_rules! script {
    ($flag:literal, $file:literal) => {
        redis::Script::new(concat!(
            concat!("#!lua flags=no-cluster,", $flag, "\n"),
            include_str!("scripts/prelude.lua"),
            include_str!($file)
        ))
    };
}

impl Script {
    pub(super) fn code(self) -> &'static redis::Script {
        static ALL: LazyLock<[redis::Script; 4]> = LazyLock::new(|| {
            [
                script!("no-writes", "scripts/read.lua"),
                script!("allow-oom", "scripts/commit.lua"),
                script!("allow-oom", "scripts/turn.lua"),
                script!("no-writes", "scripts/rights.lua"),
            ]
        });
        &ALL[self as usize]
    }
}

/// The arguments that `prelude.lua` reads.
pub(super) trait Arguments {
    /// Begins a command on `key`, to which so many more arguments belong.
    fn command(&mut self, name: &str, key: &str, count: usize);

    /// Ends a list.
    fn end(&mut self);
}

impl Arguments for Cmd {
    fn command(&mut self, name: &str, key: &str, count: usize) {
        self.arg(name).arg(key).arg(count);
    }

    fn end(&mut self) {
        self.arg("");
    }
}

/// The most fields in one command. Lua's stack takes 8,000 arguments.
pub(super) const CHUNK: usize = 1000;

/// Splits items that are sorted by their fields into those that one command can take.
pub(super) fn chunks<T>(items: &[T], field: fn(&T) -> &Field) -> impl Iterator<Item = &[T]> {
    items.chunk_by(move |a, b| field(a).0 == field(b).0).flat_map(|same| same.chunks(CHUNK))
}

/// A count, capped at what Lua's numbers hold exactly.
pub(super) fn number(count: u64) -> u64 {
    count.min(1 << 53)
}

/// A reply that has a place for each of several values, which may be empty.
pub(super) type Values = Vec<Option<Vec<u8>>>;

/// What a script found of the whole store, before it wrote.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Header {
    /// The highest id issued.
    pub last: u64,
    /// The latest time at which any node has written.
    pub clock: Reading,
}

impl Header {
    /// From the fields `last` and `clock`, which an empty store lacks.
    pub(super) fn read(fields: Values) -> Result<Self> {
        let [Some(last), Some(clock), ..] = &fields[..] else { return Ok(Self::default()) };
        let header = Take::whole(last).zip(Take::whole(clock));
        header.map(|(last, clock)| Self { last, clock }).ok_or(Error::Damaged("`meta`"))
    }
}
