//! Moorline's protocol for clients that are cut off and come back, in one generator of several.

use std::time::Duration;

use anyhow::Result;
use moorline_core::wire::json;
use serde::Deserialize;

use super::plan::{EVERYONE, Plan};
use crate::protocol::{Channel, Client, Event, Listener, Log, Moorline, Protocol, Request};

/// It subscribes after the last message that a client had. A 1012 is a refusal, and a 409 an answer
/// with no offset.
pub(super) struct Roaming {
    plain: Moorline,
    plan: Plan,
    /// By client and [`lane`], the offset and id of the last message.
    positions: Vec<[(u64, u64); 2]>,
}

#[derive(Deserialize)]
struct Complaint {
    code: u16,
    seq: Option<u64>,
    #[serde(default)]
    retry_after_ms: u64,
}

/// Which of a client's two channels this is.
pub(super) fn lane(channel: Channel) -> usize {
    usize::from(channel != Channel::Shared(EVERYONE))
}

impl Roaming {
    pub(super) fn new(plain: Moorline, plan: Plan) -> Self {
        Self { plain, plan, positions: vec![[(0, 0); 2]; plan.connections()] }
    }
}

impl Protocol for Roaming {
    const SURVIVES_CUTS: bool = true;

    fn log(&self) -> Log {
        self.plain.log()
    }

    fn name(&self, channel: Channel) -> String {
        self.plain.name(channel)
    }

    fn encode(&mut self, client: Client, request: Request<'_>, out: &mut Vec<u8>) {
        if let Request::Subscribe { channel, .. } = request
            && let (offset @ 1.., id) = self.positions[client][lane(channel)]
        {
            json::string(out, r#"{"type":"subscribe","channel":"#, &self.name(channel));
            json::number(out, r#","after":{"offset":"#, offset);
            json::number(out, r#","id":""#, id);
            return out.extend_from_slice(br#""}}"#);
        }
        self.plain.encode(self.plan.name(client), request, out);
    }

    fn events(&mut self, client: Client, text: &str, mut each: impl Listener) -> Result<()> {
        let event = self.plain.decode(text).or_else(|error| match serde_json::from_str(text) {
            Ok(Complaint { code: 1012 | 1013, retry_after_ms, .. }) => {
                Ok(Event::Refused(Duration::from_millis(retry_after_ms)))
            }
            Ok(Complaint { code: 409, seq: Some(seq), .. }) => {
                Ok(Event::Published { seq, offset: 0, id: 0 })
            }
            _ => Err(error),
        })?;
        if let Event::Message { channel, offset, id, .. } = event {
            self.positions[client][lane(channel)] = (offset, id);
        }
        each(event, text)
    }
}
