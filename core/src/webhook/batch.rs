//! The messages of one request, and its body.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use serde::Serialize;

use super::{Post, PostId, Secrets, Traced, dead, preamble};
use crate::hash::digest;
use crate::id::MessageId;
use crate::name::Name;
use crate::position::Gap;
use crate::store::Page;
use crate::store::backlog::Step;
use crate::time::WallTime;
use crate::trace::TraceContext;
use crate::wire::json;
use crate::wire::outbound::Messages;

/// Roughly what a message grows by when it is written out, apart from its channel's name.
const FIELDS_BYTES: usize = 80;

#[derive(Debug)]
pub(super) struct Batch {
    /// How the cursors move if the backend takes it.
    pub steps: Vec<Step>,
    /// Each message's id, and where it is in the body.
    messages: Vec<(MessageId, Range<usize>)>,
    has_gaps: bool,
    traced: Vec<Traced>,
    body: Bytes,
}

#[derive(Serialize)]
struct ChannelGap<'a> {
    channel: &'a str,
    #[serde(flatten)]
    gap: Gap,
}

impl Batch {
    /// Leaves out what the webhook's own responses published, which it might answer for ever.
    pub(super) fn new(webhook: &str, pages: &[(Name, Page)]) -> Self {
        let size = |(channel, page): &(Name, Page)| {
            page.run.packed.len() + page.run.count() * (FIELDS_BYTES + channel.len())
        };
        let mut body = Vec::with_capacity(128 + pages.iter().map(size).sum::<usize>());
        json::string(&mut body, r#"{"type":"messages","webhook":"#, webhook);
        body.extend_from_slice(br#","messages":["#);
        let (own, mut messages, mut gaps) = (preamble(webhook), Vec::new(), Vec::new());
        let mut traced = Vec::new();
        for (channel, page) in pages {
            let (writer, is_replay) = (Messages::of(channel), dead::replayed_to(channel).is_some());
            for (position, record) in page.run.messages().filter(|it| !it.1.body.starts_with(&own))
            {
                if !messages.is_empty() {
                    body.push(b',');
                }
                let (start, mut id) = (body.len(), record.id);
                let context = match is_replay.then(|| dead::original(record.body)).flatten() {
                    Some((first_id, original)) => {
                        id = first_id;
                        body.extend_from_slice(original);
                        TraceContext::of_message(original)
                    }
                    None => {
                        writer.write(&mut body, position, &record);
                        TraceContext::of_body(record.body)
                    }
                };
                if let Some(context) = context {
                    traced.push(Traced { channel: channel.clone(), position, context });
                }
                messages.push((id, start..body.len()));
            }
            gaps.extend(page.gap().map(|gap| ChannelGap { channel, gap }));
        }
        body.push(b']');
        if !gaps.is_empty() {
            body.extend_from_slice(br#","gaps":"#);
            json::value(&mut body, &gaps);
        }
        body.push(b'}');
        let step = |(channel, page): &(Name, Page)| Step {
            channel: channel.clone(),
            from: page.asked,
            to: page.run.last,
        };
        let steps = pages.iter().map(step).collect();
        traced.sort_by_key(|it| !it.context.is_sampled());
        Self { steps, messages, has_gaps: !gaps.is_empty(), traced, body: body.into() }
    }

    /// Whether there is nothing to tell the backend.
    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty() && !self.has_gaps
    }

    pub(super) fn count(&self) -> usize {
        self.messages.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.body.len()
    }

    /// Each message's id and JSON text.
    pub(super) fn messages(&self) -> impl Iterator<Item = (MessageId, &[u8])> {
        self.messages.iter().map(|(id, span)| (*id, &self.body[span.clone()]))
    }

    /// The request. Its `webhook-id` is the same whenever it holds the same messages.
    pub(super) fn post(&self, id: PostId, secrets: &Secrets, now: WallTime) -> Post {
        let mut identity = Vec::new();
        for Step { from, to, .. } in &self.steps {
            // An id belongs to one channel.
            identity.extend(from.offset.to_le_bytes());
            identity.extend(to.id.map_or(0, MessageId::get).to_le_bytes());
        }
        let name = format!("msg_{}", URL_SAFE_NO_PAD.encode(digest(&[&identity])));
        let signature = secrets.sign(&name, now.seconds(), &self.body);
        let headers = [
            ("webhook-id", name),
            ("webhook-timestamp", now.seconds().to_string()),
            ("webhook-signature", signature),
        ];
        Post { id, headers, body: self.body.clone(), traced: self.traced.clone() }
    }
}
