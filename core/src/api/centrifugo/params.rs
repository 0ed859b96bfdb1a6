//! A command's fields. Each is taken by whatever honours it, and one that is left over is refused.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Error, Method, Outcome};
use crate::wire::json;

#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Params<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl<'a> Params<'a> {
    /// The field's JSON text, whatever it is.
    pub(super) fn take_raw(&mut self, name: &str) -> Option<&'a RawValue> {
        self.0.remove(name)
    }

    /// The field's value, unless it is missing or is a default.
    pub(super) fn take<T: Deserialize<'a>>(&mut self, name: &str) -> Outcome<Option<T>> {
        let given = self.take_raw(name).filter(|raw| !is_default(raw));
        let value = given.map(|raw| serde_json::from_str(raw.get())).transpose();
        value.map_err(|cause| Error::bad_request(&format!("`{name}`: {}", json::cause(&cause))))
    }

    /// As [`take`](Self::take), for a number that may also be written as `7.0`.
    pub(super) fn take_whole(&mut self, name: &str) -> Outcome<Option<i64>> {
        let whole = |number: f64| json::whole(number.abs()).map(|_| number as i64);
        let bad = || Error::bad_request(&format!("`{name}` must be a whole number"));
        self.take(name)?.map(|number| whole(number).ok_or_else(bad)).transpose()
    }

    pub(super) fn require<T: Deserialize<'a>>(&mut self, name: &str) -> Outcome<T> {
        self.take(name)?.ok_or_else(|| Error::bad_request(&format!("`{name}` is missing or empty")))
    }

    /// Refuses whatever has not been taken.
    pub(super) fn end(self) -> Outcome<()> {
        match self.0.iter().find(|(_, raw)| !is_default(raw)) {
            Some((name, _)) => {
                Err(Error::not_available(&format!("Moorline cannot honour `{name}`")))
            }
            None => Ok(()),
        }
    }
}

/// Centrifugo's requests are Protocol Buffers, where a field with such a value is one not given.
/// Many libraries send them all the same, and PHP writes an empty map as `[]`.
fn is_default(raw: &RawValue) -> bool {
    // A longer text is no default, and is not worth building a value from.
    let value = (raw.get().len() <= 32).then(|| serde_json::from_str(raw.get()).ok());
    value.flatten().is_some_and(|value| match value {
        Value::Null => true,
        Value::Bool(is_set) => !is_set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    })
}

/// Reads an entry of a batch, such as `{"publish":{…}}`.
pub(super) fn command(raw: &RawValue) -> Outcome<(Method, Params<'_>)> {
    let bad = || Error::bad_request(r#"a command is an object with one method: {"publish":{…}}"#);
    let Params(fields) = serde_json::from_str(raw.get()).map_err(|_| bad())?;
    let mut given = fields.into_iter().filter(|(_, raw)| raw.get() != "null");
    let (Some((name, params)), None) = (given.next(), given.next()) else { return Err(bad()) };
    let params = if is_default(params) { "{}" } else { params.get() };
    Ok((Method::named(&name)?, serde_json::from_str(params).map_err(|_| bad())?))
}
