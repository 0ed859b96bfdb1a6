//! The application's backend, which uses the HTTP API through any shard that is up.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use moorline_core::api::{Call, ReadQuery, Response};
use rand::RngExt;
use serde_json::json;

use super::reading::position;
use super::{Due, Order, World};
use crate::Lookup;
use crate::check::{Answer, Author, Follower, Frame, Place, Promise, Publish};
use crate::plan::{Burst, Channel, Keys};
use crate::tally::Situation;
use crate::{MS, Time};

#[derive(Default)]
pub(super) struct Backend {
    pub skew: i64,
    /// Calls that have no answer, by their numbers.
    pub calls: BTreeMap<usize, Pending>,
    /// How far it has followed each channel by long polls.
    polled: BTreeMap<Channel, Place>,
    /// How far its last reading of each channel has come.
    pub finals: Lookup<Channel, Place>,
}

pub(super) struct Pending {
    call: Call,
    purpose: Purpose,
    /// When it was first made.
    asked: Time,
    /// The shard that has it, unless it waits to be sent again.
    shard: Option<usize>,
}

pub(super) enum Purpose {
    Watch(super::watching::Question),
    Amend(super::amending::Amendment),
    Post { messages: Vec<usize>, has_keys: bool, is_repeat: bool },
    Poll(Follower),
    Revoke(u32, usize),
    Final(Follower),
    Replay,
}

impl World {
    pub(super) fn post(&mut self, burst: Burst) {
        let size = (burst.size as usize).min(self.config.limits.data_size - 2);
        let (channel, writer) = (burst.channel, self.next_serial());
        let (mut messages, mut entries) = (Vec::new(), Vec::new());
        for _ in 0..burst.count {
            let key = burst.keys.of(self.check.next_message());
            let mut headers = json!({ "m": self.check.next_message().to_string() });
            key.iter().for_each(|key| headers["Idempotency-Key"] = key.as_str().into());
            entries.push(json!({ "channel": channel.to_string(), "data": "x".repeat(size), "headers": headers }));
            messages.push(self.check.begin_publish(Publish {
                channel,
                author: Author::Api,
                writer,
                key,
                size,
            }));
        }
        let call = Call::batch(&self.config, json!(entries).to_string().as_bytes());
        self.begin_call(
            call,
            Purpose::Post { messages, has_keys: burst.keys != Keys::None, is_repeat: false },
        );
    }

    pub(super) fn long_poll(&mut self, channel: Channel, wait: u64) {
        let at = self.backend.polled.get(&channel).copied().unwrap_or_default();
        self.begin_call(self.read(channel, at, wait), Purpose::Poll(Follower { channel, at }));
    }

    pub(super) fn revoke(&mut self, user: u32, refuses_tokens: bool) {
        let (name, index) = (format!("u{user}"), self.check.revocation_asked(user));
        let call = if refuses_tokens {
            self.check.note(None, || format!("user {name} is revoked"));
            self.check.ban_asked(user, index);
            Call::revoke(&name)
        } else {
            self.check.note(None, || format!("user {name} is disconnected"));
            Call::disconnect(&name, Default::default())
        };
        self.begin_call(call, Purpose::Revoke(user, index));
    }

    pub(super) fn replay(&mut self, call: Result<Call, Response>) {
        self.begin_call(call, Purpose::Replay);
    }

    /// Reads on in `channel`, up to its head.
    pub(super) fn read_final(&mut self, channel: Channel) {
        let reader = Follower { channel, at: *self.backend.finals.entry(channel).or_default() };
        self.begin_call(self.read(channel, reader.at, 0), Purpose::Final(reader));
    }

    fn read(&self, channel: Channel, after: Place, wait: u64) -> Result<Call, Response> {
        let after = position(after);
        let wait = Some(wait as f64 / 1000.0);
        let query = ReadQuery {
            after: Some(after.offset),
            after_id: after.id,
            wait,
            ..ReadQuery::default()
        };
        Call::read(&self.config, &channel.to_string(), query)
    }

    pub(super) fn begin_call(&mut self, call: Result<Call, Response>, purpose: Purpose) {
        let (id, call) = (self.next_serial(), call.expect("the backend makes valid requests"));
        self.backend.calls.insert(id, Pending { call, purpose, asked: self.now, shard: None });
        self.send_call(id);
    }

    pub(super) fn send_call(&mut self, id: usize) {
        let shard = self.rng.random_range(0..self.shards.len());
        let pending = self.backend.calls.get_mut(&id).expect("it is kept until it is answered");
        // A revocation refuses tokens up to its own second, so one made by a clock that is far
        // ahead rightly keeps its user out for longer than a run lasts.
        let is_ahead =
            matches!(pending.purpose, Purpose::Revoke(..)) && self.shards[shard].skew > 10_000;
        if self.shards[shard].is_up && !is_ahead {
            pending.shard = Some(shard);
            self.orders.push_back(Order::Call(shard, id, pending.call.clone()));
        } else {
            self.agenda.add(self.now + 200 * MS, Due::Retry(id));
        }
    }

    /// The shard has died with these calls unanswered.
    pub(super) fn drop_calls(&mut self, shard: usize) {
        let lost = self.backend.calls.iter().filter(|(_, pending)| pending.shard == Some(shard));
        for id in lost.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.answered(id, &Response::error(503, "the connection was lost"));
        }
    }

    pub(crate) fn answered(&mut self, id: usize, response: &Response) {
        // A shard on turmoil may answer in the instant of its crash, when the backend has hung up.
        let Entry::Occupied(call) = self.backend.calls.entry(id) else { return };
        if call.get().shard.is_none() {
            return;
        }
        let mut pending = call.remove();
        self.check.peer = None;
        self.check.trace.digest(self.now, id, &response.body);
        match (response.status, &mut pending.purpose) {
            (503, Purpose::Post { messages, has_keys: false, .. }) => {
                messages.iter().for_each(|&message| self.check.answered(message, Answer::Unknown));
            }
            (503, Purpose::Poll(_) | Purpose::Revoke(..)) => {}
            (200 | 201, Purpose::Replay) => {}
            (503, purpose) | (507, purpose @ Purpose::Replay) => {
                if let Purpose::Post { is_repeat, .. } = purpose {
                    *is_repeat = true;
                }
                self.backend.calls.insert(id, Pending { shard: None, ..pending });
                self.agenda.add(self.now + 200 * MS, Due::Retry(id));
            }
            (204, &mut Purpose::Revoke(user, index)) => {
                self.check.revocation_confirmed(user, index)
            }
            (_, &mut Purpose::Watch(question)) => {
                if self.on_watched(question, response).is_none() {
                    self.malformed(&response.body);
                }
            }
            (_, &mut Purpose::Amend(amendment)) => {
                if self.on_amended(amendment, response).is_none() {
                    self.malformed(&response.body);
                }
            }
            (200, Purpose::Post { messages, is_repeat, .. }) => {
                self.on_receipts(messages, *is_repeat, &response.body)
            }
            (200, purpose) => self.on_page(purpose, pending.asked, &response.body),
            _ => self.malformed(&response.body),
        }
    }

    fn on_receipts(&mut self, messages: &[usize], is_repeat: bool, body: &[u8]) {
        let receipts = serde_json::from_slice::<Vec<Frame<'_>>>(body).ok();
        let Some(receipts) = receipts.filter(|all| all.len() == messages.len()) else {
            return self.malformed(body);
        };
        for (&message, receipt) in messages.iter().zip(receipts) {
            let answer = match receipt.code {
                0 if receipt.duplicate => Answer::Duplicate(receipt.place()),
                0 => Answer::Stored(receipt.place()),
                // The try that got no answer may still be on its way to the store.
                507 if is_repeat => Answer::Unknown,
                code @ (422 | 507) => Answer::NotStored(code),
                _ => return self.malformed(body),
            };
            self.check.answered(message, answer);
        }
    }

    fn on_page(&mut self, purpose: &Purpose, asked: Time, body: &[u8]) {
        let (Ok(page), &(Purpose::Poll(reader) | Purpose::Final(reader))) =
            (serde_json::from_slice::<Frame<'_>>(body), purpose)
        else {
            return self.malformed(body);
        };
        if let Some(first) = page.messages.first() {
            self.check.check_not_erased(reader.channel, first, asked);
        }
        let Follower { channel, at } =
            self.check.page(reader.channel, &page, Some(reader)).unwrap_or(reader);
        if let Purpose::Poll(_) = purpose {
            self.check.tally.add(Situation::LongPoll, (!page.messages.is_empty()).into());
            self.backend.polled.insert(channel, at);
            return;
        }
        self.check.final_page(channel, &page);
        self.backend.finals.insert(channel, at);
        // Only a message that nobody has seen yet can lie beyond the highest known offset.
        if at != reader.at
            && (at.offset < self.check.known_head(channel) || self.check.has_unseen())
        {
            self.read_final(channel);
        }
    }

    fn malformed(&mut self, body: &[u8]) {
        let text = format!("the HTTP API answered {}", String::from_utf8_lossy(body));
        self.check.fail(Promise::Protocol, None, text);
    }
}
