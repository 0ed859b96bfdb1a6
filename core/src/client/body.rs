//! A publish or a signal: checked and encoded once, then sent as often as it takes.

use serde::Serializer;
use serde_json::value::RawValue;

use super::error::{Error, check_name};
use crate::refusal::Refusal;
use crate::wire::{Announced, KEY_HEADERS, json};

/// A message to publish.
#[derive(Clone, Copy, Debug)]
pub struct Publish<'a> {
    /// The channel to append it to.
    pub channel: &'a str,
    /// One JSON value. It is sent byte for byte, without the white space around it.
    pub data: &'a str,
    /// An idempotency key, which makes the publish safe to repeat in another session.
    pub key: Option<&'a str>,
    /// Names and values that are delivered with the message.
    pub headers: &'a [(&'a str, &'a str)],
}

impl<'a> Publish<'a> {
    /// A publish with no key and no headers.
    pub fn new(channel: &'a str, data: &'a str) -> Self {
        Self { channel, data, key: None, headers: &[] }
    }

    /// The same with an idempotency key.
    pub fn key(self, key: &'a str) -> Self {
        Self { key: Some(key), ..self }
    }

    /// The same with headers.
    pub fn headers(self, headers: &'a [(&'a str, &'a str)]) -> Self {
        Self { headers, ..self }
    }

    fn all_headers(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.headers.iter().copied().chain(self.key.map(|key| (KEY_HEADERS[0], key)))
    }

    /// Its idempotency key, as `key` or among `headers`.
    pub(super) fn idempotency_key(&self) -> Result<Option<&'a str>, Error> {
        let is_key = |name: &str| KEY_HEADERS.iter().any(|key| key.eq_ignore_ascii_case(name));
        let mut keys = self.all_headers().filter(|(name, _)| is_key(name)).map(|(_, key)| key);
        let Some(key) = keys.next() else { return Ok(None) };
        if key.is_empty() || keys.any(|other| other != key) {
            return Err(Error::Invalid(Refusal::BadKey.to_string()));
        }
        Ok(Some(key))
    }
}

/// The end of a frame: all that follows its `type` and `seq`.
#[derive(Debug)]
pub(super) struct Body {
    /// Ends in `data` and the closing brace.
    text: Vec<u8>,
    data_bytes: usize,
    headers_bytes: usize,
    pub(super) keyed: bool,
    pub(super) is_call: bool,
}

impl Body {
    pub(super) fn new(publish: Publish<'_>) -> Result<Self, Error> {
        check_name("channel", publish.channel)?;
        let keyed = publish.idempotency_key()?.is_some();
        let data = serde_json::from_str::<&RawValue>(publish.data)
            .map_err(|cause| Error::Invalid(format!("`data` is not JSON: {cause}")))?
            .get();
        let framing = r#","channel":"","data":}"#.len();
        // Growing would copy it and double its room, which it keeps for as long as it has no answer.
        let pairs = publish.all_headers().map(|(name, value)| name.len() + value.len());
        let headers = pairs.map(|pair| pair + r#""":"","#.len()).sum::<usize>();
        let headers = if headers == 0 { 0 } else { r#","headers":{"#.len() + headers };
        let mut text = Vec::with_capacity(framing + publish.channel.len() + headers + data.len());
        json::string(&mut text, r#","channel":"#, publish.channel);
        let mut headers_bytes = 0;
        if publish.all_headers().next().is_some() {
            text.extend_from_slice(br#","headers":"#);
            let start = text.len();
            let mut headers = serde_json::Serializer::new(&mut text);
            headers.collect_map(publish.all_headers()).expect("a Vec takes any write");
            headers_bytes = text.len() - start;
        }
        text.extend_from_slice(br#","data":"#);
        text.extend_from_slice(data.as_bytes());
        text.push(b'}');
        Ok(Self { text, data_bytes: data.len(), headers_bytes, keyed, is_call: false })
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.text
    }

    /// Refuses what the gateway would. `head` is the length of the frame before this body.
    pub(super) fn check(&self, head: usize, limits: &Announced) -> Result<(), Error> {
        for (what, bytes, max) in [
            ("`data`", self.data_bytes, limits.data_bytes),
            ("`headers`", self.headers_bytes, limits.headers_bytes),
            ("the frame", head + self.text.len(), limits.frame_bytes),
        ] {
            if bytes > max {
                let msg = format!("{what} has {bytes} bytes, and the gateway takes {max}");
                return Err(Error::Refused { code: 413, msg });
            }
        }
        let end = self.text.len() - 1;
        let data = str::from_utf8(&self.text[end - self.data_bytes..end]).expect("it was a str");
        if json::deeper_than(data, limits.data_depth) {
            let msg = format!("`data` is nested more than {} deep", limits.data_depth);
            return Err(Error::Refused { code: 400, msg });
        }
        Ok(())
    }
}
