//! A message of the client protocol, read by serde with none of core's parsers.

use moorline_core::id::MessageId;
use moorline_core::position::{Gap, Position};
use serde::Deserialize;
use serde_json::value::RawValue;

/// The fields that the checks look at. Those that a message lacks are empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Said {
    #[serde(rename = "type")]
    pub kind: String,
    pub op: String,
    pub code: u16,
    pub msg: String,
    pub channel: String,
    pub seq: Raw,
    pub offset: u64,
    pub id: Option<MessageId>,
    pub from: Option<String>,
    pub data: Raw,
    pub duplicate: bool,
    pub redelivered: bool,
    pub messages: Vec<Said>,
    pub position: Position,
    pub gap: Option<Gap>,
    pub resume: String,
    pub last_seq: u64,
}

/// A value's JSON text, byte for byte.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Raw(pub String);

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(from).map(|raw| Self(raw.get().into()))
    }
}

impl Said {
    /// Panics unless `json` is one valid object, with fields of the right types.
    pub(crate) fn parse(json: &[u8]) -> Self {
        let text = str::from_utf8(json).expect("all output is UTF-8");
        assert!(text.starts_with('{'), "not an object: {text}");
        let said: Self = serde_json::from_str(text).unwrap_or_else(|why| panic!("{why}: {text}"));
        let is_explained = said.code != 0 && !said.msg.is_empty();
        assert!(said.kind != "error" || is_explained, "an error has a code and a text: {text}");
        said
    }

    /// Whether this is of type `kind`, or is the error that answers an `op`.
    pub(crate) fn answers(&self, kind: &str, op: &str) -> bool {
        self.kind == kind || self.kind == "error" && self.op == op
    }
}
