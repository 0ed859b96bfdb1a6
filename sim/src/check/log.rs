//! What was published, what each publisher was told, and where messages turned out to be.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checker, Frame, Place, require};
use crate::Lookup;
use crate::Time;
use crate::plan::Channel;
use crate::tally::Situation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Author {
    User(u32),
    Api,
}

/// A publish as its caller made it.
#[derive(Clone, Debug)]
pub(crate) struct Publish {
    pub channel: Channel,
    pub author: Author,
    /// Publishes of one writer must keep their order.
    pub writer: usize,
    pub key: Option<String>,
    /// The length of `data`, which is a string of that many `x`.
    pub size: usize,
}

/// What a caller was told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Stored(Place),
    Duplicate(Place),
    /// Stored or a duplicate; the answer that said which was lost.
    Repeat,
    /// Surely not stored, with a code if it was refused.
    NotStored(u16),
    Unknown,
    /// The caller died first.
    Abandoned,
}

#[derive(Debug)]
struct Record {
    publish: Publish,
    begun: Time,
    /// When a client first learned of its being durable.
    known: Time,
    answer: Option<Answer>,
    /// Where it was last seen.
    place: Option<Place>,
    /// If its session is lost before it hears of that, its key has it sent again, out of its turn.
    was_refused: bool,
}

#[derive(Debug, Default)]
pub(super) struct Logs {
    /// Message `m` is at index `m - 1`.
    records: Vec<Record>,
    unanswered: BTreeSet<usize>,
    /// How many of them have been seen somewhere.
    seen: usize,
    by_id: Lookup<u64, (usize, u64)>,
    by_offset: Lookup<(Channel, u64), usize>,
    by_key: BTreeMap<(Channel, Author, String), usize>,
    /// The id of each writer's messages, in the order of publishing.
    by_writer: BTreeMap<(usize, Channel, usize), u64>,
    /// The highest offset that any client has learned of, and when that was published.
    highest: Lookup<Channel, (u64, Time)>,
}

impl Checker {
    fn record(&self, message: usize) -> &Record {
        &self.logs.records[message - 1]
    }

    fn is_doubtful(&self, message: usize) -> bool {
        self.may_be_undone(self.record(message).begun, self.record(message).known)
    }

    /// The number that the next publish will have.
    pub(crate) fn next_message(&self) -> usize {
        self.logs.records.len() + 1
    }

    pub(crate) fn begin_publish(&mut self, publish: Publish) -> usize {
        let message = self.next_message();
        self.note(Some(message), || format!("publishes message {message}: {publish:?}"));
        self.offered(&publish);
        let (begun, known) = (self.now, Time::MAX);
        self.logs.records.push(Record {
            publish,
            begun,
            known,
            answer: None,
            place: None,
            was_refused: false,
        });
        self.logs.unanswered.insert(message);
        self.tally.messages += 1;
        message
    }

    pub(crate) fn has_unseen(&self) -> bool {
        self.logs.seen < self.logs.records.len() || !self.rollbacks.is_empty()
    }

    pub(crate) fn first_unanswered(&self) -> Option<usize> {
        self.logs.unanswered.first().copied()
    }

    /// The channel of each publish.
    pub(crate) fn channels(&self) -> impl Iterator<Item = Channel> {
        self.logs.records.iter().map(|record| record.publish.channel)
    }

    /// Each message that has been seen, and that no rollback may have undone, with its channel and
    /// its offset.
    pub(super) fn surely_stored(&self) -> impl Iterator<Item = (usize, Channel, u64)> {
        let sure = (1..).zip(&self.logs.records).filter(|&(it, _)| !self.is_doubtful(it));
        sure.filter_map(|(it, record)| Some((it, record.publish.channel, record.place?.offset)))
    }

    pub(super) fn begun(&self, message: usize) -> Time {
        self.record(message).begun
    }

    /// An offset that the channel's head has surely reached.
    pub(crate) fn known_head(&self, channel: Channel) -> u64 {
        let known = self.logs.highest.get(&channel);
        known.filter(|&&(_, begun)| !self.rolled_back_since(begun)).map_or(0, |&(offset, _)| offset)
    }

    pub(crate) fn answered(&mut self, message: usize, answer: Answer) {
        self.note(Some(message), || format!("is told of message {message}: {answer:?}"));
        let first = self.logs.unanswered.remove(&message);
        require!(self, NoGuessing, Some(message), first, "it was answered twice");
        let record = &mut self.logs.records[message - 1];
        record.answer = Some(answer);
        if !matches!(answer, Answer::NotStored(_) | Answer::Unknown | Answer::Abandoned) {
            record.known = record.known.min(self.now);
        }
        match answer {
            Answer::Stored(place) => self.place(message, place),
            Answer::Duplicate(_) => {
                let Publish { key, channel, .. } = &self.record(message).publish;
                let may_be = key.is_some() || *channel == Channel::Deduped;
                require!(
                    self,
                    NoLoss,
                    Some(message),
                    may_be,
                    "it only looks like another, and was dropped"
                );
            }
            Answer::NotStored(code) => {
                self.check_not_stored(message);
                let holds = self.refusals.has_cause(&self.record(message).publish, code);
                require!(self, NoGuessing, Some(message), holds, "it got {code} without cause");
            }
            Answer::Repeat | Answer::Unknown | Answer::Abandoned => {}
        }
    }

    pub(crate) fn store_refused(&mut self, message: usize) {
        self.logs.records[message - 1].was_refused = true;
    }

    fn check_not_stored(&mut self, message: usize) {
        let record = self.record(message);
        if let (Some(Answer::NotStored(code)), Some(place)) = (record.answer, record.place) {
            let excused = self.is_doubtful(message);
            require!(
                self,
                NoGuessing,
                Some(message),
                excused,
                "it was refused ({code}), and is at {place}"
            );
        }
    }

    /// A message was read, by anyone and in any way. Gives its number.
    pub(crate) fn saw(&mut self, channel: Channel, frame: &Frame<'_>) -> Option<usize> {
        let message = frame.message().filter(|&message| message < self.next_message());
        require!(self, NoLoss, None, message.is_some(), "nobody published {frame:?}");
        let publish = &self.record(message?).publish;
        let from = match publish.author {
            Author::User(user) => Some(format!("u{user}")),
            Author::Api => None,
        };
        let text = frame.data.and_then(|data| data.get().strip_prefix('"')?.strip_suffix('"'));
        let is_intact = publish.channel == channel
            && frame.from == from.as_deref()
            && text
                .is_some_and(|text| text.len() == publish.size && text.bytes().all(|b| b == b'x'));
        require!(self, NoLoss, message, is_intact, "it was altered into {frame:?}");
        self.place(message?, frame.place());
        message
    }

    /// The number of the message with this id.
    pub(crate) fn message_with(&self, id: u64) -> Option<usize> {
        self.logs.by_id.get(&id).map(|&(message, _)| message)
    }

    pub(super) fn place(&mut self, message: usize, place: Place) {
        if let Some(&(other, offset)) = self.logs.by_id.get(&place.id) {
            let same = (other, offset) == (message, place.offset);
            require!(
                self,
                Order,
                Some(message),
                same,
                "it is at {place}, and that id is message {other}'s at {offset}"
            );
            return;
        }
        self.logs.by_id.insert(place.id, (message, place.offset));
        let record = &mut self.logs.records[message - 1];
        record.known = record.known.min(self.now);
        let (earlier, begun) = (record.place.replace(place), record.begun);
        let Publish { channel, author, writer, key, size } = record.publish.clone();
        self.logs.seen += usize::from(earlier.is_none());
        let is_doubtful = self.is_doubtful(message);
        if let Some(earlier) = earlier {
            require!(
                self,
                NoDuplicate,
                Some(message),
                is_doubtful,
                "it is stored at {earlier} and at {place}"
            );
        }
        if let Some(other) = self.logs.by_offset.insert((channel, place.offset), message) {
            let excused = is_doubtful || self.is_doubtful(other);
            require!(
                self,
                NoLoss,
                Some(other),
                excused,
                "message {message} has taken its offset, {}",
                place.offset
            );
        }
        if let Some(other) =
            key.and_then(|key| self.logs.by_key.insert((channel, author, key), message))
        {
            let excused = is_doubtful || self.is_doubtful(other);
            require!(
                self,
                NoDuplicate,
                Some(message),
                excused,
                "its key is stored already, by message {other}"
            );
        }
        self.check_not_stored(message);
        self.charge(message, author, size);
        if !is_doubtful && !self.record(message).was_refused {
            self.check_writer_order(writer, channel, message, place.id);
        }
        if place.offset > self.known_head(channel) {
            self.logs.highest.insert(channel, (place.offset, begun));
        }
    }

    fn check_writer_order(&mut self, writer: usize, channel: Channel, message: usize, id: u64) {
        let (all, own) = (&self.logs.by_writer, (writer, channel, message));
        let before =
            all.range((writer, channel, 0)..own).next_back().filter(|&(_, &other)| other > id);
        let after =
            all.range(own..(writer, channel, usize::MAX)).next().filter(|&(_, &other)| other < id);
        if let Some((&(_, _, other), _)) = before.or(after) {
            let excused = self.is_doubtful(other);
            require!(
                self,
                Order,
                Some(message),
                excused,
                "it has changed places with message {other}"
            );
        }
        self.logs.by_writer.insert(own, id);
    }

    /// Holds every answer and delivery against the logs as they were read at the end.
    pub(crate) fn audit_publishes(&mut self) {
        self.peer = None;
        let mut sizes_by_key = BTreeMap::<_, BTreeSet<_>>::new();
        let mut contents = BTreeSet::new();
        for Record { publish, place, .. } in &self.logs.records {
            if let Some(key) = &publish.key {
                sizes_by_key
                    .entry((publish.channel, publish.author, key.clone()))
                    .or_default()
                    .insert(publish.size);
            }
            if place.is_some() && publish.channel == Channel::Deduped {
                contents.insert((publish.author, publish.size));
            }
        }
        for message in 1..self.next_message() {
            if self.is_doubtful(message) {
                continue;
            }
            let Record { publish, answer, place, .. } = self.record(message);
            let (Publish { channel, author, size, key, .. }, answer, place) =
                (publish.clone(), *answer, *place);
            let key = key.map(|key| (channel, author, key));
            if let Some(place) = place {
                require!(
                    self,
                    NoLoss,
                    Some(message),
                    self.survives(channel, place),
                    "it was at {place}, and is gone"
                );
            }
            match answer {
                Some(Answer::Duplicate(first)) => {
                    let original =
                        self.message_with(first.id).map(|other| &self.record(other).publish);
                    let is_same = original.map_or(self.may_shrink(channel), |original| {
                        (original.channel, original.author, original.size)
                            == (channel, author, size)
                            && (channel == Channel::Deduped
                                || original.key.as_ref() == key.as_ref().map(|key| &key.2))
                    });
                    let holds = is_same && self.survives(channel, first);
                    require!(
                        self,
                        NoGuessing,
                        Some(message),
                        holds,
                        "it is no duplicate of what is at {first}"
                    );
                }
                Some(Answer::Repeat) => {
                    let holds = place.is_some()
                        || self.may_shrink(channel)
                        || key.is_some_and(|key| self.logs.by_key.contains_key(&key))
                        || (channel == Channel::Deduped && contents.contains(&(author, size)));
                    require!(
                        self,
                        NoGuessing,
                        Some(message),
                        holds,
                        "it was confirmed, and is not stored"
                    );
                }
                Some(Answer::NotStored(422)) => {
                    let holds = key.is_some_and(|key| sizes_by_key[&key].len() > 1);
                    require!(
                        self,
                        NoGuessing,
                        Some(message),
                        holds,
                        "it got 422, and no other data had its key"
                    );
                }
                Some(Answer::Unknown) => self.tally.note(Situation::OutcomeUnknown),
                _ => {}
            }
        }
    }
}
