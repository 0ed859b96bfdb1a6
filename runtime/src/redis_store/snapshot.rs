//! What one try at a transaction has read from Redis, and what it still wants.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use moorline_core::name::Name;
use moorline_core::store::Run;
use moorline_core::store::engine::logs::Reach;
use redis::Cmd;

use super::codec::{Put, Take};
use super::layout::{Anchor, Field, Key};
use super::link::Link;
use super::script::{self, Arguments, Header, Script, Values};
use super::{Error, Result};

/// The members of an index from one up to another, which is left out; so many at most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Span {
    pub from: Field,
    /// Without one it goes to the end.
    pub to: Option<Vec<u8>>,
    pub most: usize,
}

impl Span {
    /// The members that start with `prefix`.
    pub(super) fn within(index: Key, prefix: impl Put) -> Self {
        let mut to = prefix.bytes();
        while to.pop_if(|byte| *byte == u8::MAX).is_some() {}
        let to = to.pop().map(|last| [&to[..], &[last + 1]].concat());
        Self { from: index.at(prefix), to, most: usize::MAX }
    }

    /// The members up to the last that starts with `prefix`.
    pub(super) fn through(index: Key, prefix: impl Put) -> Self {
        Self { from: index.at([]), ..Self::within(index, prefix) }
    }

    /// Those of them from `first` on.
    pub(super) fn starting(self, first: impl Put) -> Self {
        Self { from: self.from.0.at(first).max(self.from), ..self }
    }

    /// Those of them above `member`.
    pub(super) fn after(self, member: impl Put) -> Self {
        self.starting((member, 0u8))
    }

    pub(super) fn most(self, most: usize) -> Self {
        Self { most, ..self }
    }

    pub(super) fn reaches(&self, Field(index, member): &Field) -> bool {
        *index == self.from.0 && self.to.as_ref().is_none_or(|to| member[..] < to[..])
    }

    /// Adds the command that reads it.
    pub(super) fn write(&self, script: &mut Cmd) {
        let to = self.to.as_ref().map_or(b"+".to_vec(), |to| (b'(', &to[..]).bytes());
        script.command("ZRANGEBYLEX", self.from.0.name(), 5);
        script.arg((b'[', &self.from.1[..]).bytes()).arg(to);
        script.arg("LIMIT").arg(0).arg(i64::try_from(self.most).unwrap_or(-1));
    }
}

/// Something that was read, and in which round.
#[derive(Debug)]
pub(super) struct Found<T> {
    pub value: T,
    pub round: usize,
}

/// What a transaction found missing.
#[derive(Debug, Default)]
pub(super) struct Wanted {
    pub fields: BTreeSet<Field>,
    pub spans: BTreeSet<Span>,
    pub runs: BTreeMap<(Name, u64), Reach>,
}

impl Wanted {
    pub(super) fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.spans.is_empty() && self.runs.is_empty()
    }
}

#[derive(Debug, Default)]
pub(super) struct Snapshot {
    pub fields: HashMap<Field, Found<Option<Vec<u8>>>>,
    pub spans: HashMap<Span, Found<Vec<Vec<u8>>>>,
    /// By channel and last offset.
    runs: HashMap<Name, BTreeMap<u64, Run>>,
    /// The messages whose runs have been asked for.
    pub sought: HashSet<(Name, u64)>,
    /// How many times Redis has been asked.
    pub rounds: usize,
}

impl Snapshot {
    /// The run that holds the message at `offset`.
    pub(super) fn run(&self, channel: &str, offset: u64) -> Option<&Run> {
        let (_, run) = self.runs.get(channel)?.range(offset..).next()?;
        (run.before.offset < offset).then_some(run)
    }

    /// Reads all that is `wanted`, at one moment.
    pub(super) fn fetch(&mut self, link: &mut Link, mut wanted: Wanted) -> Result<Header> {
        if self.rounds == 0 {
            // So that nothing else is from an earlier one.
            wanted.fields.insert(edition());
        }
        self.rounds += 1;
        let (round, fields) = (self.rounds, Vec::from_iter(wanted.fields));
        let mut script = link.script(Script::Read);
        script.end();
        for chunk in script::chunks(&fields, |field| field) {
            script.command("HMGET", chunk[0].0.name(), chunk.len());
            chunk.iter().for_each(|field| _ = script.arg(&field.1[..]));
        }
        wanted.spans.iter().for_each(|span| span.write(&mut script));
        script.end();
        for ((channel, offset), reach) in &wanted.runs {
            let [messages, bytes] = [reach.messages, reach.bytes as u64].map(script::number);
            script.arg(&**channel).arg((offset, messages, bytes, reach.is_backward).bytes());
        }
        script.end();

        let (header, replies, logs): (_, Vec<Values>, Vec<Vec<Vec<u8>>>) =
            link.run(Script::Read, &script)?;
        let mut replies = replies.into_iter();
        let values = replies.by_ref().take(script::chunks(&fields, |it| it).count()).flatten();
        let values: Vec<_> = values.map(|value| Found { value, round }).collect();
        self.fields.extend(fields.into_iter().zip(values));
        for (span, members) in wanted.spans.into_iter().zip(replies) {
            self.spans
                .insert(span, Found { value: members.into_iter().flatten().collect(), round });
        }
        for (sought, parts) in wanted.runs.into_keys().zip(logs) {
            let runs = self.runs.entry(sought.0.clone()).or_default();
            for [anchor, packed] in parts.as_chunks().0 {
                let run = Anchor::whole(anchor).and_then(|anchor| anchor.run(packed));
                let run = run.ok_or(Error::Damaged("a run of messages"))?;
                runs.insert(run.last.offset, run);
            }
            self.sought.insert(sought);
        }
        Header::read(header)
    }
}

pub(super) fn edition() -> Field {
    Key::Meta.at(b"edition")
}
