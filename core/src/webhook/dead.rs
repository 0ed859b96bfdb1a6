//! `$dead`, where rejected messages go, and their way back.
//!
//! A replay must reach only the webhook that rejected the message, since the channel's other readers
//! have had it. So it is appended to `$replay:<webhook>`, which that webhook alone follows, and is
//! unwrapped when it is posted.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::api::{Call, ReadQuery, Response};
use crate::config::Config;
use crate::dedup::{Author, Mark};
use crate::id::MessageId;
use crate::store::Append;
use crate::wire::json;

/// The channel of rejected messages.
pub const CHANNEL: &str = "$dead";
const REPLAY_PREFIX: &str = "$replay:";
/// Characters of a rejection's reason that are kept.
const LONGEST_REASON: usize = 1000;

/// The `data` of a message in [`CHANNEL`].
#[derive(Serialize, Deserialize)]
struct Letter<'a> {
    webhook: &'a str,
    reason: Option<String>,
    #[serde(borrow)]
    message: &'a RawValue,
}

/// The webhook whose replays `channel` holds, if it is such a channel.
pub(super) fn replayed_to(channel: &str) -> Option<&str> {
    channel.strip_prefix(REPLAY_PREFIX)
}

/// Adds a letter for `message`, which is as the webhook got it.
pub(super) fn bury(append: &mut Append, webhook: &str, reason: Option<&str>, message: &[u8]) {
    let reason = reason.map(|reason| reason.chars().take(LONGEST_REASON).collect());
    let message = serde_json::from_slice(message).expect("we wrote it from checked JSON");
    let letter = serde_json::to_string(&Letter { webhook, reason, message });
    append.push_wrapper(CHANNEL, &letter.expect("our own values serialize"), None);
}

/// The id and the text of the message that a replay's body wraps.
pub(super) fn original(body: &[u8]) -> Option<(MessageId, &[u8])> {
    #[derive(Deserialize)]
    struct Identified {
        id: MessageId,
    }
    let message = body.strip_prefix(br#""data":"#)?;
    json::object(message).ok().map(|Identified { id }| (id, message))
}

/// The first half of `POST /v1/dead/{offset}/replay`, which reads the letter.
pub fn find(config: &Config, offset: u64) -> Result<Call, Response> {
    let after = offset.checked_sub(1).ok_or_else(|| missing(offset))?;
    let query = ReadQuery { after: Some(after), limit: Some(1), ..ReadQuery::default() };
    Call::read(config, CHANNEL, query)
}

/// The second half, given the response to the first. A repeat is known as an idempotency key is.
pub fn replay(config: &Config, offset: u64, found: Response) -> Result<Call, Response> {
    #[derive(Deserialize)]
    struct Page<'a> {
        #[serde(borrow)]
        messages: Vec<Stored<'a>>,
    }
    #[derive(Deserialize)]
    struct Stored<'a> {
        offset: u64,
        id: MessageId,
        #[serde(borrow)]
        data: &'a RawValue,
    }
    let Ok(Page { messages }) = serde_json::from_slice(&found.body) else { return Err(found) };
    let stored =
        messages.first().filter(|it| it.offset == offset).ok_or_else(|| missing(offset))?;
    let Ok(Letter { webhook, message, .. }) = json::object(stored.data.get().as_bytes()) else {
        return Err(Response::error(409, "this message is not one that a webhook rejected"));
    };
    if !config.webhooks.iter().any(|other| *other.name == *webhook) {
        return Err(Response::error(409, &format!("no webhook is named {webhook:?} any more")));
    }
    let (channel, key) = (format!("{REPLAY_PREFIX}{webhook}"), stored.id.to_string());
    let mark = Mark::key(&channel, Author::Api(None), &key, message.get(), config.retention.keys);
    let mut append = Append::default();
    append.begin(None);
    append.push_wrapper(&channel, message.get(), Some(mark));
    Ok(Call::append_one(append))
}

fn missing(offset: u64) -> Response {
    Response::error(404, &format!("`{CHANNEL}` has no message at offset {offset}"))
}
