//! A transaction as it is being decided, from a [`Snapshot`] that may not have all that it needs.
//!
//! A read of something that has not been fetched notes it as wanted, and finds nothing. The engine
//! goes on, so that one run discovers the wants of a whole batch. Such a draft is thrown away, and
//! made again once they have been fetched. In a draft that wants nothing, the reads that its
//! writes depend on are its *premises*, which the commit checks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use moorline_core::name::Name;
use moorline_core::quota::Spending;
use moorline_core::store::Reading;
use moorline_core::store::engine::Engine;

use super::codec::Take;
use super::layout::{Field, Row};
use super::node::Node;
use super::snapshot::{Snapshot, Span, Wanted};
use super::tables::logs::Appends;
use super::{Error, Result};

/// Why a draft cannot go on.
#[derive(Debug)]
pub(super) enum Halt {
    /// It wants something without which the request in hand cannot go on.
    Wanting,
    /// Another node has removed messages between one round and the next.
    Overtaken,
    /// The request reads a channel that the draft appends to, whose offsets only the commit gives.
    TooEarly,
    Failed(Error),
}

pub(super) type Step<V = ()> = Result<V, Halt>;

/// What a draft does if its premises hold.
#[derive(Debug, Default)]
pub(super) struct Effects {
    pub fields: HashMap<Field, Option<Vec<u8>>>,
    /// Whether each is added or removed.
    pub entries: BTreeMap<Field, bool>,
    pub increments: BTreeMap<Field, i64>,
    /// For each channel, the offset below which its stream is emptied, or `None` to delete it.
    pub cuts: Vec<(Name, Option<u64>)>,
    /// What each user publishes, as if they had published nothing before.
    pub charges: HashMap<Name, Spending>,
    pub appends: Appends,
    /// Topics and messages: those for every shard, and those for watchers.
    pub notices: [Vec<(String, Vec<u8>)>; 2],
    /// Whether it writes although it may have nothing else to.
    pub is_touched: bool,
    /// The duties that it has looked at, and whether they are this node's.
    pub duties: Vec<(Name, bool)>,
}

/// The reads that a draft's effects depend on.
#[derive(Debug, Default)]
pub(super) struct Premises<'a> {
    pub fields: HashMap<Field, Option<&'a [u8]>>,
    pub spans: BTreeSet<Span>,
    /// Whether any of them was not read but guessed.
    pub has_guesses: bool,
}

#[derive(Debug)]
pub(super) struct Draft<'a> {
    pub node: &'a Node,
    pub snapshot: &'a Snapshot,
    pub time: Reading,
    /// Whether it may guess, to save a read. A wrong guess costs a try.
    pub may_guess: bool,
    /// The highest id that it knows of.
    pub last_id: u64,
    /// Whether what the request in hand reads becomes a premise. One that only looks needs none.
    pub is_strict: bool,
    /// Whether the request in hand has missed a field, so that its further wants may be idle.
    pub is_astray: bool,
    pub wanted: Wanted,
    pub premises: Premises<'a>,
    pub effects: Effects,
}

impl<'a> Draft<'a> {
    pub(super) fn engine(&mut self) -> Engine<'_, Self> {
        let (node, time) = (self.node, self.time);
        Engine::new(self, &node.config, time)
    }

    /// Reads a field, which is a premise if the request in hand is strict.
    pub(super) fn get<V: Row>(&mut self, field: &Field) -> Step<Option<V>> {
        self.read(field, self.is_strict)
    }

    /// Reads a field that is surely a premise.
    pub(super) fn rely_on<V: Row>(&mut self, field: &Field) -> Step<Option<V>> {
        self.read(field, true)
    }

    /// Reads a field that is no premise.
    pub(super) fn peek<V: Row>(&mut self, field: &Field) -> Step<Option<V>> {
        self.read(field, false)
    }

    /// As [`get`](Self::get), but takes the field to be as this node last saw it, if it has.
    pub(super) fn recall<V: Row>(&mut self, field: &Field) -> Step<Option<V>> {
        match self.node.recollection(field) {
            Some(value) => self.guess(field, Some(value)),
            None => self.get(field),
        }
    }

    /// As [`get`](Self::get), but takes the field to have this `value` unless it has been fetched.
    pub(super) fn guess<V: Row>(
        &mut self,
        field: &Field,
        value: Option<&'a [u8]>,
    ) -> Step<Option<V>> {
        if self.may_guess && self.is_strict && !self.snapshot.fields.contains_key(field) {
            self.premises.fields.entry(field.clone()).or_insert(value);
            self.premises.has_guesses = true;
        }
        self.get(field)
    }

    fn read<V: Row>(&mut self, field: &Field, is_premise: bool) -> Step<Option<V>> {
        let value = if let Some(written) = self.effects.fields.get(field) {
            written.as_deref()
        } else if let Some(premise) = self.premises.fields.get(field) {
            *premise
        } else if let Some(found) = self.snapshot.fields.get(field) {
            if is_premise {
                self.premises.fields.insert(field.clone(), found.value.as_deref());
            }
            found.value.as_deref()
        } else {
            self.wanted.fields.insert(field.clone());
            self.is_astray = true;
            None
        };
        value.map(|bytes| decode(field, bytes)).transpose()
    }

    /// Replaces a field and its entries in indexes. Gives what it was, which is a premise.
    pub(super) fn put<V: Row>(&mut self, field: Field, new: Option<&V>) -> Step<Option<V>> {
        let old = self.rely_on::<V>(&field)?;
        let entries = |row: Option<&V>| row.map_or(Vec::new(), |row| row.entries(&field.1));
        let (before, after) = (entries(old.as_ref()), entries(new));
        let gone = before.iter().filter(|it| !after.contains(it)).map(|it| (it.clone(), false));
        let added = after.iter().filter(|it| !before.contains(it)).map(|it| (it.clone(), true));
        self.effects.entries.extend(gone.chain(added));
        if old.is_some() || new.is_some() {
            self.effects.fields.insert(field, new.map(|row| row.bytes()));
        }
        Ok(old)
    }

    /// Changes a field, if it exists.
    pub(super) fn update<V: Row>(&mut self, field: Field, change: impl FnOnce(&mut V)) -> Step {
        let Some(mut row) = self.rely_on::<V>(&field)? else { return Ok(()) };
        change(&mut row);
        self.put(field, Some(&row)).map(drop)
    }

    /// Reads part of an index, which is a premise if the request in hand is strict.
    pub(super) fn list<K: Take>(&mut self, span: Span) -> Step<Vec<K>> {
        self.members(span, self.is_strict)
    }

    /// Reads part of an index that is no premise.
    pub(super) fn survey<K: Take>(&mut self, span: Span) -> Step<Vec<K>> {
        self.members(span, false)
    }

    fn members<K: Take>(&mut self, span: Span, is_premise: bool) -> Step<Vec<K>> {
        let own = self.effects.entries.range(&span.from..).take_while(|it| span.reaches(it.0));
        let removed = own.clone().filter(|(_, is_added)| !**is_added).count();
        let wider = span.clone().most(span.most.saturating_add(removed));
        let Some(found) = self.snapshot.spans.get(&wider) else {
            if !self.is_astray {
                self.wanted.spans.insert(wider);
            }
            return Ok(Vec::new());
        };
        let mut members: BTreeSet<_> = found.value.iter().map(|member| &member[..]).collect();
        for (Field(_, member), &is_added) in own {
            _ = if is_added { members.insert(member) } else { members.remove(&member[..]) };
        }
        if is_premise {
            self.premises.spans.insert(wider);
        }
        members.into_iter().take(span.most).map(|member| decode(&span.from, member)).collect()
    }
}

pub(super) fn decode<V: Take>(field: &Field, bytes: &[u8]) -> Step<V> {
    V::whole(bytes).ok_or(Halt::Failed(Error::Damaged(field.0.name())))
}
