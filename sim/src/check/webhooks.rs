//! What a webhook's backend is sent, and what its responses lead to.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checker, Frame, require};
use crate::plan::Channel;
use crate::tally::Situation;
use crate::webhooks::Hooked;
use crate::{Lookup, Time};

/// The failures in a row after which the breaker allows only probes.
const STRIKES: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Webhooks {
    /// By channel, the highest offset in a request that got a 2xx.
    taken: Lookup<Channel, u64>,
    /// By message: the id of its echo, and of its dead letter.
    echoes: Lookup<usize, u64>,
    letters: Lookup<usize, u64>,
    /// Messages that were in a request.
    posted: BTreeSet<usize>,
    nodes: BTreeMap<usize, Node>,
}

/// One life of one node.
#[derive(Debug, Default)]
struct Node {
    /// The channels of each request under way.
    requests: BTreeMap<u64, BTreeSet<Channel>>,
    failures: usize,
    /// When the wait that the backend asked for ends.
    asked_to_wait: Time,
}

impl Checker {
    pub(crate) fn webhook_restarted(&mut self, node: usize) {
        self.webhooks.nodes.remove(&node);
    }

    /// A request of `orders` leaves.
    pub(crate) fn webhook_posted(
        &mut self,
        hooked: Hooked,
        node: usize,
        id: u64,
        body: &Frame<'_>,
    ) {
        let mut next = BTreeMap::new();
        for gap in &body.gaps {
            self.webhook_gap(gap);
            next.extend(Channel::named(gap.channel).map(|it| (it, gap.position.offset + 1)));
        }
        for frame in &body.messages {
            let channel =
                Channel::named(frame.channel).filter(|_| frame.channel.starts_with("open:"));
            require!(self, Protocol, None, channel.is_some(), "a webhook was sent {frame:?}");
            let Some((channel, message)) = channel.and_then(|it| Some((it, self.saw(it, frame)?)))
            else {
                continue;
            };
            self.note(Some(message), || format!("request {id} of node {node} has {frame:?}"));
            let is_again = !self.webhooks.posted.insert(message);
            self.tally.add(Situation::WebhookRepeat, is_again.into());
            let (offset, taken) =
                (frame.offset, self.webhooks.taken.get(&channel).map_or(0, |it| *it));
            // A replay looks just like the message that was rejected.
            if self.is_buried(message) && next.get(&channel) != Some(&offset) && offset != taken + 1
            {
                continue;
            }
            let follows = next.insert(channel, offset + 1).is_some_and(|due| offset <= due);
            let holds = follows || offset <= taken + 1;
            require!(
                self,
                NoSilentGap,
                Some(message),
                holds,
                "a webhook was sent offset {offset} of {channel}, and had taken {taken}"
            );
        }
        let ordered =
            body.messages.iter().filter(|it| !it.message().is_some_and(|m| self.is_buried(m)));
        let (mut last, mut channels) = (BTreeMap::new(), BTreeSet::new());
        let is_ordered = ordered.fold(true, |so_far, frame| {
            channels.extend(Channel::named(frame.channel));
            so_far && last.insert(frame.channel, frame.offset) < Some(frame.offset)
        });
        require!(self, Order, None, is_ordered, "a request has a channel out of order");
        self.check_pace(hooked, node, id, channels, body.messages.len());
    }

    fn check_pace(
        &mut self,
        hooked: Hooked,
        node: usize,
        id: u64,
        channels: BTreeSet<Channel>,
        count: usize,
    ) {
        let node = self.webhooks.nodes.entry(node).or_default();
        let is_alone = node.requests.values().all(|other| other.is_disjoint(&channels));
        node.requests.insert(id, channels);
        // Requests that fail while it is being read may be what breaks the circuit.
        let is_probe = node.failures >= STRIKES + hooked.concurrency;
        let (under_way, has_waited) = (node.requests.len(), node.asked_to_wait <= self.now);
        let most = if is_probe { 1 } else { hooked.batch_messages };
        self.tally.add(Situation::WebhookProbe, is_probe.into());
        require!(self, Order, None, is_alone, "a channel is in two requests at once");
        require!(self, Protocol, None, has_waited, "a request did not wait for `Retry-After`");
        require!(self, Protocol, None, count <= most, "a request has {count} messages, not {most}");
        require!(
            self,
            Protocol,
            None,
            under_way <= hooked.concurrency,
            "{under_way} requests at once"
        );
    }

    /// Retention must wait for a webhook, so only an erasure can cause a gap.
    fn webhook_gap(&mut self, gap: &Frame<'_>) {
        let (channel, to) = (gap.channel, gap.position);
        let is_erased = Channel::named(channel).is_some_and(|it| self.may_be_erased(it, to.offset));
        self.tally.note(Situation::WebhookGap);
        require!(
            self,
            NoLoss,
            None,
            is_erased,
            "{channel} expired up to {to} before its webhook had it"
        );
    }

    /// The node has the end of a request. If that is a valid 2xx, `taken` is the request's body.
    pub(crate) fn webhook_answered(
        &mut self,
        node: usize,
        id: u64,
        taken: Option<&Frame<'_>>,
        wait: Time,
    ) {
        let node = self.webhooks.nodes.entry(node).or_default();
        node.requests.remove(&id);
        node.failures = if taken.is_some() { 0 } else { node.failures + 1 };
        node.asked_to_wait = node.asked_to_wait.max(self.now + wait);
        let messages =
            taken.iter().flat_map(|body| &body.messages).map(|it| (it.channel, it.offset));
        let gaps =
            taken.iter().flat_map(|body| &body.gaps).map(|it| (it.channel, it.position.offset));
        for (channel, offset) in messages.chain(gaps) {
            let Some(channel) = Channel::named(channel) else { continue };
            let highest = self.webhooks.taken.entry(channel).or_default();
            *highest = offset.max(*highest);
        }
    }

    /// Whether the message has been seen in `$dead`.
    pub(crate) fn is_buried(&self, message: usize) -> bool {
        self.webhooks.letters.contains_key(&message)
    }

    /// The echo of `message`, or its dead letter, is stored with this id.
    pub(crate) fn webhook_effect(&mut self, message: usize, id: u64, is_letter: bool) {
        let (all, what) = match is_letter {
            true => (&mut self.webhooks.letters, "dead letter"),
            false => (&mut self.webhooks.echoes, "echo"),
        };
        let is_only = all.insert(message, id).is_none_or(|first| first == id);
        self.note(Some(message), || format!("its {what} has id {id}"));
        let excused = !self.rollbacks.is_empty();
        require!(self, NoDuplicate, Some(message), is_only || excused, "it has a second {what}");
    }

    /// A message that is surely stored and has no echo yet.
    pub(crate) fn first_unechoed(&self, hooked: Hooked) -> Option<usize> {
        let mut owed = self.surely_stored().filter(|&(_, channel, offset)| {
            hooked.serves(channel) && !self.may_be_erased(channel, offset)
        });
        // A rollback may undo a replay and keep its letter, of which the operator hears no more.
        let is_excused = |message| self.is_buried(message) && !self.rollbacks.is_empty();
        owed.find(|&(it, ..)| !self.webhooks.echoes.contains_key(&it) && !is_excused(it))
            .map(|it| it.0)
    }

    /// A call has ended with a reply, whose `data` the backend made from the call's number.
    pub(crate) fn replied(&mut self, message: usize, data: &str) {
        self.tally.note(Situation::Replied);
        let is_own = data == message.to_string() && self.webhooks.posted.contains(&message);
        require!(self, NoGuessing, Some(message), is_own, "its reply is {data}");
    }
}
