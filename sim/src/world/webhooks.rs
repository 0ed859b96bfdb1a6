//! The real `Delivery`s as further clients of the store, and the backend that they post to.

use moorline_core::api::Response;
use moorline_core::store::Event;
use moorline_core::store::backlog::Lag;
use moorline_core::webhook::{Action, Answer, Delivery, Failure, Post, dead};
use rand::RngExt;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::{Due, World, time};
use crate::bugs::Bug;
use crate::check::{Frame, Promise};
use crate::plan::{Channel, Clock};
use crate::store::Life;
use crate::tally::Situation;
use crate::webhooks::{ECHOES, Hooked, Outage};
use crate::{MS, SECOND, Time};

/// The node of `audit`. Those of `orders` follow it.
const AUDIT: usize = 0;
/// The least and the most milliseconds that a request or a response is on its way.
const LATENCY: (u64, u64) = (0, 20);

#[derive(Default)]
pub(super) struct Webhooks {
    nodes: Vec<Node>,
    /// How the backend fails, and until when.
    pub outage: Option<(Outage, Time)>,
}

#[derive(Default)]
struct Node {
    delivery: Option<Delivery>,
    life: Life,
    timer: Option<Time>,
}

/// What happens to a node in one of its lives.
pub(super) enum Happening {
    Timer,
    Arrival(Post),
    /// With whether it is a valid 2xx.
    Answer(Post, Answer, bool),
}

impl Webhooks {
    pub(super) fn new(hooked: Option<Hooked>) -> Self {
        let count = hooked.map_or(0, |hooked| 1 + hooked.nodes);
        Self { nodes: (0..count).map(|_| Node::default()).collect(), outage: None }
    }

    pub(super) fn count(&self) -> usize {
        self.nodes.len()
    }
}

impl World {
    /// The life of a client of the store. The nodes are numbered after the shards.
    pub(super) fn life_of(&self, index: usize) -> Life {
        match index.checked_sub(self.shards.len()) {
            Some(node) => self.webhooks.nodes[node].life,
            None => self.shards[index].life,
        }
    }

    /// Ends the nodes that live with this shard, and starts them again if it is `starting`.
    pub(super) fn reset_webhooks(&mut self, shard: usize, starting: bool) {
        for node in (shard..self.webhooks.count()).step_by(self.shards.len()) {
            let delivery = starting.then(|| {
                let webhook = self.config.webhooks[usize::from(node == AUDIT)].clone();
                let secrets = webhook.secret.clone().expect("it was given one");
                Delivery::new(self.config.clone(), webhook, secrets, self.rng.random())
            });
            let life = self.webhooks.nodes[node].life + 1;
            self.webhooks.nodes[node] = Node { delivery, life, timer: None };
            self.check.webhook_restarted(node);
            self.pump_node(node);
        }
    }

    pub(super) fn tell_node(&mut self, node: usize, events: Vec<Event>) {
        let now = self.clock(Clock::Shard(node % self.shards.len()));
        if let Some(delivery) = &mut self.webhooks.nodes[node].delivery {
            events.into_iter().for_each(|event| delivery.handle_store(now, event));
            self.pump_node(node);
        }
    }

    pub(super) fn on_webhook(&mut self, node: usize, life: Life, happening: Happening) {
        let (now, at) = (self.clock(Clock::Shard(node % self.shards.len())), self.now);
        match happening {
            // A request outlives its sender.
            Happening::Arrival(post) => self.on_arrival(node, life, post),
            _ if self.webhooks.nodes[node].life != life => {}
            Happening::Timer => {
                if self.webhooks.nodes[node].timer.take_if(|set| *set <= at).is_some() {
                    self.pump_node(node);
                }
            }
            Happening::Answer(post, mut answer, is_taken) => {
                let mut wait = 0;
                if let Answer::Refused(_, header @ Some(_)) = &mut answer {
                    wait = header.iter().flat_map(|it| it.parse::<Time>()).sum::<Time>() * SECOND;
                    header.take_if(|_| self.setup.bug == Some(Bug::IgnoredRetryAfter));
                }
                let body = serde_json::from_slice(&post.body).ok().filter(|_| is_taken);
                if node != AUDIT {
                    self.check.webhook_answered(node, post.id, body.as_ref(), wait);
                }
                let delivery = self.webhooks.nodes[node].delivery.as_mut();
                delivery.expect("it made the request").handle_answer(now, post.id, answer);
                self.pump_node(node);
            }
        }
    }

    /// Does what the node asks. It is woken at its deadline and at no other time.
    fn pump_node(&mut self, node: usize) {
        let now = self.clock(Clock::Shard(node % self.shards.len()));
        let Node { delivery: Some(delivery), life, timer } = &mut self.webhooks.nodes[node] else {
            return;
        };
        let requests: Vec<_> = std::iter::from_fn(|| delivery.poll_request(now)).collect();
        let actions: Vec<_> = std::iter::from_fn(|| delivery.poll_action()).collect();
        let life = *life;
        let deadline = delivery.next_deadline().map(time);
        if let Some(at) = deadline.filter(|&at| timer.is_none_or(|set| at < set)) {
            assert!(at > self.now, "a webhook has left a deadline behind");
            *timer = Some(at);
            self.agenda.add(at, Due::Webhook(node, life, Box::new(Happening::Timer)));
        }
        if !requests.is_empty() {
            self.request(self.shards.len() + node, requests);
        }
        for action in actions {
            let Action::Post(post) = action else { continue };
            self.check.trace.digest(self.now, node, &post.body);
            match (serde_json::from_slice(&post.body), self.setup.webhook) {
                (Ok(body), Some(hooked)) if node != AUDIT => {
                    self.check.webhook_posted(hooked, node, post.id, &body);
                }
                (Ok(_), _) => {}
                (Err(cause), _) => {
                    return self.check.fail(Promise::Protocol, None, cause.to_string());
                }
            }
            let at = self.within(LATENCY);
            self.agenda.add(at, Due::Webhook(node, life, Box::new(Happening::Arrival(post))));
        }
    }

    fn on_arrival(&mut self, node: usize, life: Life, post: Post) {
        let body: Frame<'_> = serde_json::from_slice(&post.body).expect("it was checked");
        let outage = self.webhooks.outage.filter(|&(_, until)| self.now < until);
        let poisoned = self.setup.webhook.and_then(|hooked| hooked.poisoned);
        let is_poison = |frame: &Frame<'_>| {
            Channel::named(frame.channel) == poisoned
                && frame.message().is_some_and(|it| it % 5 == 0)
        };
        let (mut at, mut is_taken) = (self.within(LATENCY), false);
        let answer = match outage.map(|(outage, _)| outage) {
            _ if node == AUDIT => self.audit(&body),
            Some(Outage::Down) => {
                self.check.tally.note(Situation::WebhookUnreachable);
                Answer::Failed(Failure::Unreachable("refused".into()))
            }
            Some(Outage::Failing) => match self.rng.random_range(0..4) {
                0 => Answer::Refused(503, Some(self.rng.random_range(0..4).to_string())),
                1 => Answer::Refused(413, None),
                2 => Answer::Refused(302, None),
                _ => Answer::Accepted(self.respond(&body).replacen('}', "", 1).into()),
            },
            Some(Outage::Mute) if self.rng.random_bool(0.2) => {
                at += self.config.webhooks[0].timeout.as_millis() as Time * MS;
                Answer::Failed(Failure::TimedOut)
            }
            Some(Outage::Mute) => Answer::Failed(Failure::Broken("reset".into())),
            None if body.messages.iter().any(is_poison) => {
                self.check.tally.note(Situation::WebhookPoisoned);
                Answer::Refused(500, None)
            }
            None => {
                is_taken = true;
                Answer::Accepted(self.respond(&body).into())
            }
        };
        let happening = Happening::Answer(post, answer, is_taken);
        self.agenda.add(at, Due::Webhook(node, life, Box::new(happening)));
    }

    /// Every message has an echo and a reply, unless it is rejected.
    fn respond(&self, body: &Frame<'_>) -> String {
        let (mut publish, mut reply, mut reject) = (Vec::new(), Vec::new(), Vec::new());
        let mut seen = std::collections::BTreeSet::new();
        for frame in body.messages.iter().filter(|frame| seen.insert(frame.id)) {
            let (message, id) = (frame.message().unwrap_or_default(), frame.id.to_string());
            if message % 7 == 0 && !self.check.is_buried(message) {
                reject.push(json!({ "id": id }));
                continue;
            }
            let crossed = usize::from(self.setup.bug == Some(Bug::CrossedReplies));
            publish.push(json!({ "channel": ECHOES, "data": message }));
            reply.push(json!({ "id": id, "data": message + crossed }));
        }
        json!({ "publish": publish, "reply": reply, "reject": reject }).to_string()
    }

    /// Shows the checker the echoes and the dead letters, and has the operator replay the letters.
    fn audit(&mut self, body: &Frame<'_>) -> Answer {
        #[derive(Deserialize)]
        struct Letter<'a> {
            #[serde(borrow)]
            message: Frame<'a>,
        }
        for frame in &body.messages {
            let data = frame.data.map_or("", RawValue::get);
            let Ok(Letter { message }) = serde_json::from_str(data) else {
                self.check.webhook_effect(data.parse().unwrap_or_default(), frame.id, false);
                continue;
            };
            self.check.webhook_effect(message.message().unwrap_or_default(), frame.id, true);
            self.check.tally.note(Situation::DeadLetter);
            let (offset, id) = (frame.offset, frame.id);
            let page =
                format!(r#"{{"messages":[{{"offset":{offset},"id":"{id}","data":{data}}}]}}"#);
            let found = Response { status: 200, body: page.into() };
            self.replay(dead::replay(&self.config, offset, found));
        }
        Answer::Accepted("".into())
    }

    /// What the webhooks have yet to do, once the faults have stopped.
    pub(super) fn webhooks_amiss(&self) -> Option<(Option<usize>, String)> {
        let hooked = self.setup.webhook?;
        if let Some(message) = self.check.first_unechoed(hooked) {
            return Some((Some(message), "the webhook's response to it is not stored".into()));
        }
        let lags = self.webhooks.nodes.iter().flat_map(|it| &it.delivery).map(|it| it.status().lag);
        let is_due = |lag: &Lag| match lag.channels {
            0 => *lag == Lag::default(),
            channels => channels == 1 && hooked.poisoned.is_some(),
        };
        lags.into_iter()
            .find(|lag| !is_due(lag))
            .map(|lag| (None, format!("a webhook has {lag:?}")))
    }
}
