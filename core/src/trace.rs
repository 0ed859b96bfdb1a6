//! [W3C trace context](https://www.w3.org/TR/trace-context/), which travels in a message's `headers`.
//!
//! Publishers write it, so only what has been parsed here is ever put into a request's header.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::wire::{Field, Fields, json};

/// The header that names the trace and the span.
pub const PARENT: &str = "traceparent";
/// The header in which tracing vendors keep data of their own.
pub const STATE: &str = "tracestate";
/// The length that the standard asks everyone to pass on.
const LONGEST_STATE: usize = 512;

/// A span in somebody's trace. It is displayed as its `traceparent`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceContext {
    /// The trace's id.
    pub trace: u128,
    /// The span's id.
    pub span: u64,
    /// The lowest bit says whether the span was recorded.
    pub flags: u8,
    /// The `tracestate`, in printable ASCII.
    pub state: Option<String>,
}

impl TraceContext {
    /// Reads the two headers. The standard has a receiver ignore one that is malformed.
    pub fn parse(parent: &str, state: Option<&str>) -> Option<Self> {
        let mut parts = parent.trim().split('-');
        let mut hex = |digits| {
            let is_hex = |part: &&str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
            let part = parts.next().filter(|part| part.len() == digits).filter(is_hex)?;
            u128::from_str_radix(part, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)? as u8);
        // A later version may add parts.
        let is_known = version < 0xff && (version > 0 || parts.next().is_none());
        let state = state.map(str::trim).filter(|state| {
            (1..=LONGEST_STATE).contains(&state.len())
                && state.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        });
        (is_known && trace != 0 && span != 0).then(|| Self {
            trace,
            span,
            flags,
            state: state.map(String::from),
        })
    }

    /// The context in a stored message's [body](crate::store::Record::body).
    pub fn of_body(body: &[u8]) -> Option<Self> {
        Self::of_headers(after_sender(body).strip_prefix(HEADERS)?)
    }

    /// The context in a message as readers get it.
    pub(crate) fn of_message(message: &[u8]) -> Option<Self> {
        let fields: Fields<'_> = serde_json::from_slice(message).ok()?;
        Self::of_headers(fields.given(Field::Headers)?.as_bytes())
    }

    /// Reads the object that `text` starts with.
    fn of_headers(text: &[u8]) -> Option<Self> {
        serde_json::Deserializer::from_slice(text).deserialize_map(Find).ok()?
    }

    /// Whether the span was recorded.
    pub fn is_sampled(&self) -> bool {
        self.flags & 1 == 1
    }

    /// The headers that carry it.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        [(PARENT, self.to_string())].into_iter().chain(self.state.clone().map(|it| (STATE, it)))
    }

    /// Appends `body` with this context among its headers, unless it names a trace of its own.
    pub(crate) fn write_into(&self, body: &[u8], out: &mut Vec<u8>) {
        let rest = after_sender(body);
        let (own, data) = match rest.strip_prefix(HEADERS).and_then(split_value) {
            Some((own, data)) => (own, data),
            None => (&b"{}"[..], rest),
        };
        let names: BTreeMap<String, IgnoredAny> =
            serde_json::from_slice(own).expect("headers are checked before they are in a body");
        let is_context =
            |name: &String| [PARENT, STATE].iter().any(|it| name.eq_ignore_ascii_case(it));
        if names.keys().any(is_context) {
            return out.extend_from_slice(body);
        }
        out.extend_from_slice(&body[..body.len() - rest.len()]);
        out.extend_from_slice(HEADERS);
        out.extend_from_slice(&own[..own.len() - 1]);
        let mut separator = if names.is_empty() { "" } else { "," };
        for (name, value) in self.headers() {
            json::string(out, separator, name);
            json::string(out, ":", &value);
            separator = ",";
        }
        out.extend_from_slice(b"},");
        out.extend_from_slice(data);
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace, self.span, self.flags)
    }
}

const HEADERS: &[u8] = br#""headers":"#;

/// What follows the fields that say who made a message: its `headers`, or else its `data`.
fn after_sender(body: &[u8]) -> &[u8] {
    [&br#""webhook":"#[..], br#""from":"#]
        .into_iter()
        .fold(body, |rest, field| rest.strip_prefix(field).and_then(after_string).unwrap_or(rest))
}

/// What follows the JSON string that `text` starts with, and its comma. Every message that a
/// webhook gets comes through here, and a parser would cost several times as much.
fn after_string(text: &[u8]) -> Option<&[u8]> {
    let mut bytes = text.get(1..)?.iter();
    loop {
        match bytes.next()? {
            b'"' => return bytes.as_slice().get(1..),
            b'\\' => _ = bytes.next(),
            _ => {}
        }
    }
}

/// The JSON value that `text` starts with, and what follows its comma.
fn split_value(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, rest) = text.split_at(values.byte_offset());
    Some((value, rest.strip_prefix(b",")?))
}

struct Find;

impl<'de> Visitor<'de> for Find {
    type Value = Option<TraceContext>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut parent, mut state) = (None, None);
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            match json::as_text(name.get()) {
                Some(name) if name.eq_ignore_ascii_case(PARENT) => {
                    parent = json::as_text(value.get())
                }
                Some(name) if name.eq_ignore_ascii_case(STATE) => {
                    state = json::as_text(value.get())
                }
                _ => {}
            }
        }
        Ok(parent.and_then(|parent| TraceContext::parse(&parent, state.as_deref())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

    #[test]
    fn only_a_well_formed_traceparent_is_read() {
        let read = |text: &str| TraceContext::parse(text, None).map(|it| it.to_string());
        let later = format!("01{}-more", &GOOD[2..]);
        for good in [GOOD, &GOOD.to_uppercase(), &format!(" {GOOD}\r\n"), &later] {
            assert_eq!(read(good).as_deref(), Some(GOOD));
        }
        for bad in [
            "",
            &GOOD[..54],
            &format!("{GOOD}-more"),
            &format!("{GOOD}\r\nX: y"),
            &format!("ff{}", &GOOD[2..]),
            &GOOD.replace("-00f", "-+0f"),
            &GOOD.replace("00f067aa0ba902b7", &"0".repeat(16)),
            &GOOD.replace("4bf92f3577b34da6a3ce929d0e0e4736", &"0".repeat(32)),
        ] {
            assert_eq!(read(bad), None, "{bad:?}");
        }
    }

    #[test]
    fn a_tracestate_that_is_no_header_value_is_left_out() {
        let state = |text: &str| TraceContext::parse(GOOD, Some(text)).unwrap().state;
        assert_eq!(state(" a=1, b=2 ").as_deref(), Some("a=1, b=2"));
        assert!(state(&"a".repeat(512)).is_some());
        assert_eq!(["", "a=1\r\nX: y", "a=é", &"a".repeat(513)].map(state), [const { None }; 4]);
    }

    #[test]
    fn a_context_is_written_among_the_headers_and_found_there() {
        let context = TraceContext::parse(GOOD, Some(r#"a="\"#)).unwrap();
        let added = format!(r#""traceparent":"{GOOD}","tracestate":"a=\"\\""#);
        let data = format!(r#""data":{{"headers":{{"traceparent":"{GOOD}"}}}}"#);
        for sender in ["", r#""from":"a\",\"headers\":{","#, r#""webhook":"w","from":"a","#] {
            for (own, merged) in [
                ("", format!("{{{added}}}")),
                (r#""headers":{ },"#, format!("{{ {added}}}")),
                (r#""headers":{"k" : "}"},"#, format!(r#"{{"k" : "}}",{added}}}"#)),
            ] {
                let (body, mut out) = (format!("{sender}{own}{data}"), Vec::new());
                assert_eq!(TraceContext::of_body(body.as_bytes()), None);
                context.write_into(body.as_bytes(), &mut out);
                assert_eq!(out, format!(r#"{sender}"headers":{merged},{data}"#).as_bytes());
                assert_eq!(TraceContext::of_body(&out).as_ref(), Some(&context));
            }
        }
    }

    #[test]
    fn a_message_keeps_its_own_context() {
        let own = GOOD.replace("4bf9", "1111");
        let (body, mut out) = (format!(r#""headers":{{"TraceParent":"{own}"}},"data":1"#), vec![]);
        TraceContext::parse(GOOD, None).unwrap().write_into(body.as_bytes(), &mut out);
        assert_eq!(out, body.as_bytes());
        assert_eq!(TraceContext::of_body(&out).unwrap().to_string(), own);
    }
}
