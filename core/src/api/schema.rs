//! For the OpenAPI description: the shapes of JSON that is read or written without serde, for speed.
//! No value of these types is made. The tests hold the gateway's real answers against them.

use std::collections::BTreeMap;

use utoipa::openapi::schema::{ObjectBuilder, Schema, SchemaType, Type};
use utoipa::openapi::{RefOr, SchemaFormat};
use utoipa::{PartialSchema, ToSchema};

use crate::id::{MessageId, SessionId};
use crate::name;
use crate::position::Gap;

/// The name of a channel or a cursor.
#[derive(Debug)]
pub struct Name;

/// The name of a user.
#[derive(Debug)]
pub struct User;

/// A message's place in its channel.
#[derive(Debug)]
pub struct Offset;

/// Any JSON value.
#[derive(Debug)]
pub struct Data;

/// Text by name, delivered with the message. `Idempotency-Key` makes a retry safe.
#[derive(Debug, ToSchema)]
pub struct Headers(pub BTreeMap<String, String>);

/// A message to publish.
#[derive(Debug, ToSchema)]
pub struct Entry {
    /// Where it goes.
    pub channel: Name,
    /// Its content.
    pub data: Data,
    /// Its headers.
    pub headers: Option<Headers>,
    /// The user that readers see as its sender.
    pub from: Option<User>,
}

/// A stored message.
#[derive(Debug, ToSchema)]
pub struct Message {
    /// Always `message`.
    pub r#type: String,
    /// Its channel.
    pub channel: Name,
    /// Its place in the channel, from 1.
    pub offset: Offset,
    /// Its id.
    pub id: MessageId,
    /// When it was stored, in milliseconds since 1970.
    pub time: u64,
    /// The webhook whose response stored it.
    #[schema(nullable = false)]
    pub webhook: Option<String>,
    /// Its sender.
    #[schema(nullable = false)]
    pub from: Option<User>,
    /// Its headers.
    #[schema(nullable = false)]
    pub headers: Option<Headers>,
    /// Its content.
    pub data: Data,
}

/// Consecutive messages of a channel.
#[derive(Debug, ToSchema)]
pub struct Page {
    /// The messages, oldest first.
    pub messages: Vec<Message>,
    /// Present if messages before these cannot be had.
    #[schema(nullable = false)]
    pub gap: Option<Gap>,
}

macro_rules! schemas {
    ($($type:ty => $schema:expr,)*) => {$(
        impl ToSchema for $type {}

        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }
    )*};
}

schemas! {
    Name => name_of("a channel or a cursor", name::MAX_BYTES).examples(["room:1"]),
    User => name_of("a user", name::MAX_BYTES - name::inbox("").len()).examples(["alice"]),
    Offset => of(Type::Integer, "A message's place in its channel. 0 is before the first.")
        .format(Some(SchemaFormat::Custom("uint64".into())))
        .minimum(Some(0))
        .maximum(Some(u64::MAX)),
    Data => of(SchemaType::AnyValue, "Any JSON value. Readers get it byte for byte."),
    SessionId => of(Type::String, "A session, as its `welcome` names it.")
        .pattern(Some("^[0-9a-fA-F]{32}$")),
    MessageId => of(Type::String, "A message's id, in decimal.").pattern(Some("^[1-9][0-9]{0,18}$")),
}

fn of(kind: impl Into<SchemaType>, description: &str) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(kind).description(Some(description))
}

fn name_of(what: &str, bytes: usize) -> ObjectBuilder {
    let rule = "bytes of UTF-8, with no control character and no `*`";
    of(Type::String, &format!("The name of {what}: 1 to {bytes} {rule}."))
        .min_length(Some(1))
        .max_length(Some(bytes))
        .pattern(Some(r"^[^*\x00-\x1f\x7f-\x9f]+$"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_may_name_its_webhook() {
        let schema = serde_json::to_value(Message::schema()).unwrap();
        assert_eq!(schema["properties"]["webhook"]["type"], "string");
        assert!(!schema["required"].as_array().unwrap().contains(&"webhook".into()));
    }
}
