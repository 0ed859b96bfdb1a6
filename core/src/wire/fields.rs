//! Splits a JSON object into the raw text of the fields that we know, in one pass.
//!
//! No field's type is judged here. That is what lets a publish with a usable `seq` be answered
//! under that `seq`, whatever else is wrong with it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json;

macro_rules! fields {
    ($($field:ident = $name:literal,)*) => {
        /// A field that some message has.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Field {
            $($field,)*
        }

        const NAMES: &[&str] = &[$($name,)*];

        impl Field {
            fn named(name: &[u8]) -> Option<Self> {
                $(if name == $name.as_bytes() { return Some(Self::$field); })*
                None
            }
        }
    };
}

fields! {
    Type = "type",
    Seq = "seq",
    Channel = "channel",
    Data = "data",
    Headers = "headers",
    Offset = "offset",
    Id = "id",
    Token = "token",
    Resume = "resume",
    Attempt = "attempt",
    Prompt = "prompt",
    Probes = "probes",
    After = "after",
    Cursor = "cursor",
    Last = "last",
    Redeliver = "redeliver",
    Before = "before",
    Limit = "limit",
    From = "from",
    Presence = "presence",
    Paused = "paused",
}

/// The known fields of one object.
#[derive(Debug, Default)]
pub(crate) struct Fields<'a> {
    raw: [Option<&'a str>; NAMES.len()],
    /// A bit for each field that was given twice.
    repeated: u32,
}

impl<'a> Fields<'a> {
    /// The field's JSON text, even if that is `null`.
    pub(crate) fn raw(&self, field: Field) -> Option<&'a str> {
        self.raw[field as usize]
    }

    /// The field's JSON text. Many serializers write `null` for an option that was not set.
    pub(crate) fn given(&self, field: Field) -> Option<&'a str> {
        self.raw(field).filter(|&raw| raw != "null")
    }

    /// Whether any of `fields` was given twice.
    pub(crate) fn repeats(&self, fields: &[Field]) -> bool {
        self.repeated != 0 && fields.iter().any(|&field| self.repeated & 1 << field as u32 != 0)
    }

    /// An optional field read by `parse`, or an error that says what it `must_be`.
    pub(crate) fn read<T>(
        &self,
        field: Field,
        must_be: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let name = NAMES[field as usize];
        if self.repeats(&[field]) {
            return Err(format!("`{name}` is given twice"));
        }
        let parse = |raw| parse(raw).ok_or_else(|| format!("`{name}` must be {must_be}"));
        self.given(field).map(parse).transpose()
    }

    pub(crate) fn text(&self, field: Field) -> Result<Option<Cow<'a, str>>, String> {
        self.read(field, "a string", json::as_text)
    }

    /// A [whole](json::whole) number.
    pub(crate) fn count(&self, field: Field) -> Result<Option<u64>, String> {
        self.read(field, "a whole number, not below 0", |raw| {
            raw.parse().ok().or_else(|| raw.parse().ok().and_then(json::whole))
        })
    }

    /// False unless it is given as true.
    pub(crate) fn flag(&self, field: Field) -> Result<bool, String> {
        Ok(self.read(field, "true or false", |raw| raw.parse().ok())?.unwrap_or(false))
    }

    /// Turns the absence of `field` into an error.
    pub(crate) fn require<T>(field: Field, value: Option<T>) -> Result<T, String> {
        value.ok_or_else(|| format!("`{}` is missing", NAMES[field as usize]))
    }
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Object;

        impl<'de> Visitor<'de> for Object {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                let mut fields = Fields::default();
                while let Some(Key(field)) = map.next_key()? {
                    let Some(field) = field else {
                        map.next_value::<IgnoredAny>()?;
                        continue;
                    };
                    let raw = map.next_value::<&RawValue>()?.get();
                    if fields.raw[field as usize].replace(raw).is_some() {
                        fields.repeated |= 1 << field as u32;
                    }
                }
                Ok(fields)
            }
        }

        deserializer.deserialize_map(Object)
    }
}

struct Key(Option<Field>);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Name;

        impl Visitor<'_> for Name {
            type Value = Key;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a field's name")
            }

            fn visit_bytes<E>(self, name: &[u8]) -> Result<Key, E> {
                Ok(Key(Field::named(name)))
            }
        }

        // As bytes, so that an unknown name with half a surrogate pair is ignored like any other.
        deserializer.deserialize_bytes(Name)
    }
}
