//! The events that an input spells out, and the frames of a gateway that lies.

use arbitrary::{Arbitrary, Result, Unstructured};
use moorline_core::client::{Bound, Config};
use serde_json::json;

use crate::scenario::{Channel, Fault, Tight};

#[derive(Arbitrary, Debug)]
pub(super) struct Setup {
    pub gateway: Tight,
    small_outbox: bool,
    small_unread: bool,
    max_retries: Option<u8>,
    /// Without this, the steps that lie are left out.
    pub lies: bool,
}

impl Setup {
    pub(super) fn config(&self) -> Config {
        let (usual, small) = (Config::default(), Bound { messages: 3, bytes: 500 });
        Config {
            outbox: if self.small_outbox { small } else { usual.outbox },
            unread: if self.small_unread { small } else { usual.unread },
            max_retries: self.max_retries.map(u32::from),
            ..usual
        }
    }
}

#[derive(Debug)]
pub(super) enum Step<'a> {
    Call(Call),
    /// Someone else publishes a few messages.
    Append(Channel, u8),
    Wait(u8),
    Fault(Fault),
    /// From now on the link carries bytes to the gateway only when told to, or freely again.
    HoldUp(bool),
    /// The same for bytes to the client.
    HoldDown(bool),
    Carry {
        up: u8,
        down: u8,
    },
    /// The link breaks. The gateway may not notice.
    Cut {
        is_noticed: bool,
    },
    /// Where new connections go: to a shard, or nowhere.
    Route(Option<bool>),
    Tokens(Tokens),
    /// A copy of the client resumes its session.
    Steal,
    Revoke,
    Close,
    Lie(Lie<'a>),
}

/// Weighted, so that random bytes mostly keep the client busy and seldom stop it.
impl<'a> Arbitrary<'a> for Step<'a> {
    fn arbitrary(input: &mut Unstructured<'a>) -> Result<Self> {
        Ok(match input.arbitrary::<u8>()? {
            0..120 => Self::Call(input.arbitrary()?),
            count @ 120..136 => Self::Append(input.arbitrary()?, count),
            136..156 => Self::Wait(input.arbitrary::<u8>()? / 4),
            156..160 => Self::Wait(input.arbitrary()?),
            160..180 => Self::Fault(input.arbitrary()?),
            odd @ 180..190 => Self::HoldUp(odd % 2 == 1),
            odd @ 190..200 => Self::HoldDown(odd % 2 == 1),
            200..212 => Self::Carry { up: input.arbitrary()?, down: input.arbitrary()? },
            odd @ 212..222 => Self::Cut { is_noticed: odd % 2 == 1 },
            222..228 => Self::Route(input.arbitrary()?),
            228..234 => Self::Tokens(input.arbitrary()?),
            234..240 => Self::Steal,
            240 => Self::Revoke,
            241 => Self::Close,
            242.. => Self::Lie(input.arbitrary()?),
        })
    }
}

/// What the application does.
#[derive(Arbitrary, Debug)]
pub(super) enum Call {
    Publish { channel: Channel, size: u8, is_keyed: bool, count: u8 },
    Subscribe { channel: Channel, after: Option<u8>, last: Option<u8>, cursor: Option<bool> },
    Unsubscribe(Channel),
    Take(Channel, u8),
    Ack(Channel),
    Retry(Channel),
    History(Channel, Option<u8>, u8),
    Signal(Channel),
}

/// How the token source answers.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Tokens {
    Full,
    /// The rights last 20 s.
    Brief,
    /// They grant nothing.
    Bare,
    Garbage,
    Silent,
    Transient,
    Fatal,
}

/// Something that the gateway did not say.
#[derive(Arbitrary, Debug)]
pub(super) enum Lie<'a> {
    /// A message whose fields all hold one of two numbers.
    Message {
        kind: u8,
        op: u8,
        channel: Channel,
        code: u8,
        numbers: [u8; 2],
    },
    Text(&'a [u8]),
    Bytes(&'a [u8]),
}

pub(super) fn false_message(kind: u8, op: u8, channel: Channel, code: u8, of: [u8; 2]) -> String {
    fn pick<T: Copy>(from: &[T], index: u8) -> T {
        from[usize::from(index) % from.len()]
    }
    let kinds = "welcome published error subscribed unsubscribed message gap signal acked \
                 history heartbeat refreshed";
    let ops = ["publish", "subscribe", "unsubscribe", "ack", "history", "refresh", "signal"];
    let codes = [400, 403, 409, 410, 412, 422, 1000, 1009, 1013, 4401, 4403, 4409, 4410];
    let [a, b] = of.map(|n| if n < 240 { u64::from(n % 8) } else { u64::MAX - u64::from(!n) });
    let position = json!({ "offset": a, "id": b.to_string() });
    let limits = json!({
        "data_bytes": b, "data_depth": b, "headers_bytes": b, "frame_bytes": b,
        "subscriptions": b, "unacknowledged": b,
    });
    let message = json!({
        "type": pick(&Vec::from_iter(kinds.split(' ')), kind),
        "op": pick(&ops, op), "code": pick(&codes, code), "msg": "a lie", "retry_after_ms": b,
        "channel": channel.name(), "seq": a, "offset": a, "id": b.to_string(), "data": 0,
        "position": position, "head": b, "reason": pick(&["expired", "reset"], code),
        "messages": [position],
        "session": "s", "resume": "r", "last_seq": a, "expires_in_ms": b, "limits": limits,
    });
    message.to_string()
}
