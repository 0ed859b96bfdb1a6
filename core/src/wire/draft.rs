//! A message on its way in, from a client or the HTTP API, and the checks on its content.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Field, Fields, json};
use crate::config::{Config, Limits};
use crate::name;
use crate::refusal::Refusal;

/// The names under which `headers` may carry an idempotency key, in any letter case.
pub const KEY_HEADERS: [&str; 2] = ["X-Idempotency-Key", "Idempotency-Key"];

/// A message or signal with a valid channel name and `data` that is valid JSON.
#[derive(Clone, Debug)]
pub struct Draft<'a> {
    pub(crate) channel: Cow<'a, str>,
    pub(crate) data: &'a str,
    /// Valid JSON, of a shape not yet checked.
    pub(crate) headers: Option<&'a str>,
}

impl<'a> Draft<'a> {
    /// A draft for `channel`.
    pub fn new(
        channel: &'a str,
        data: &'a RawValue,
        headers: Option<&'a RawValue>,
    ) -> Result<Self, Refusal> {
        name::check(channel).or(Err(Refusal::BadChannel))?;
        Ok(Self { channel: channel.into(), data: data.get(), headers: headers.map(RawValue::get) })
    }

    pub(crate) fn from_fields(fields: &Fields<'a>) -> Result<Self, Refusal> {
        if fields.repeats(&[Field::Channel, Field::Data, Field::Headers]) {
            return Err(Refusal::RepeatedField);
        }
        let channel = fields.raw(Field::Channel).and_then(json::as_text);
        let channel = channel.ok_or(Refusal::NoChannel)?;
        name::check(&channel).or(Err(Refusal::BadChannel))?;
        let data = fields.raw(Field::Data).ok_or(Refusal::NoData)?;
        Ok(Self { channel, data, headers: fields.given(Field::Headers) })
    }

    /// Checks sizes and shapes, and gives the idempotency key if there is one.
    pub(crate) fn check(
        &self,
        limits: &Limits,
        data_size: usize,
    ) -> Result<Option<Cow<'a, str>>, Refusal> {
        if self.data.len() > data_size {
            return Err(Refusal::DataTooLarge);
        }
        if json::deeper_than(self.data, limits.data_depth) {
            return Err(Refusal::DataTooDeep);
        }
        let Some(headers) = self.headers else { return Ok(None) };
        if headers.len() > limits.headers_size {
            return Err(Refusal::HeadersTooLarge);
        }
        let mut headers = serde_json::Deserializer::from_str(headers);
        headers.deserialize_map(FindKey).unwrap_or(Err(Refusal::BadHeaders))
    }

    /// Checks a signal and gives its body.
    pub(crate) fn signal_body(
        &self,
        config: &Config,
        from: Option<&str>,
    ) -> Result<Bytes, Refusal> {
        self.check(&config.limits, config.policy(&self.channel).data_size)?;
        let mut body = Vec::new();
        self.write_body(from, &mut body);
        Ok(body.into())
    }

    /// Appends the *body*: the last fields of a `message` or `signal` frame, as readers get them.
    /// Stores keep this text, so delivery copies it and parses nothing.
    pub(crate) fn write_body(&self, from: Option<&str>, out: &mut Vec<u8>) {
        if let Some(from) = from {
            json::string(out, r#""from":"#, from);
            out.push(b',');
        }
        if let Some(headers) = self.headers {
            out.extend_from_slice(br#""headers":"#);
            out.extend_from_slice(headers.as_bytes());
            out.push(b',');
        }
        out.extend_from_slice(br#""data":"#);
        out.extend_from_slice(self.data.as_bytes());
    }
}

/// Checks that `headers` maps text to text, and finds the idempotency key.
struct FindKey;

impl<'de> Visitor<'de> for FindKey {
    type Value = Result<Option<Cow<'de, str>>, Refusal>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        // The whole object is read even after a defect, as the parser requires.
        let mut found = Ok(None);
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let Ok(key) = &mut found else { continue };
            let Some((name, value)) = json::as_text(name.get()).zip(json::as_text(value.get()))
            else {
                found = Err(Refusal::BadHeaders);
                continue;
            };
            if !KEY_HEADERS.iter().any(|header| header.eq_ignore_ascii_case(&name)) {
                continue;
            }
            if value.is_empty() || key.as_ref().is_some_and(|key| *key != value) {
                found = Err(Refusal::BadKey);
            } else {
                *key = Some(value);
            }
        }
        Ok(found)
    }
}
