//! A server to test, the clients that talk to it, and assertions on JSON.

#[path = "../../../../benches/src/net/blocking.rs"]
mod blocking;
mod conn;
mod http;
mod process;
mod python;
#[path = "../../shared/redis.rs"]
pub(crate) mod redis;
mod server;
mod session;
#[path = "../../shared/signal.rs"]
mod signal;
mod stream;
mod token;

use std::time::{Duration, Instant};

pub(crate) use serde_json::{Value, json};

pub(crate) use blocking::*;
pub(crate) use conn::*;
pub(crate) use http::*;
pub(crate) use process::*;
pub(crate) use python::*;
pub(crate) use server::*;
pub(crate) use session::*;
pub(crate) use stream::*;
pub(crate) use token::*;

/// How long anything may take before a test fails. No passing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) const KIB: usize = 1024;
pub(crate) const MIB: usize = 1024 * KIB;

/// Asserts that a JSON value has these fields, and maybe more. `null` means that one is absent.
macro_rules! assert_like {
    ($actual:expr, $($expected:tt)+) => {
        $crate::support::check_like(&$actual, &serde_json::json!($($expected)+))
    };
}
pub(crate) use assert_like;

#[track_caller]
pub(crate) fn check_like(actual: &Value, expected: &Value) {
    assert!(
        is_like(actual, expected),
        "expected {expected}\n but got {:.2000}",
        actual.to_string()
    );
}

fn is_like(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, expected)| is_like(&actual[name], expected))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(a, e)| is_like(a, e))
        }
        _ => actual == expected,
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "expected {words:?} in {text:?}");
}

/// `base` with the fields of `more` laid over it.
pub(crate) fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Tries `holds` until it is true.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The position of a message, or of the answer to its publish.
pub(crate) fn position(of: &Value) -> Value {
    json!({"offset": of["offset"], "id": of["id"]})
}

/// The offsets in a page or a `history` answer.
#[track_caller]
pub(crate) fn offsets(page: &Value) -> Vec<u64> {
    let messages = page["messages"].as_array().unwrap_or_else(|| panic!("not a page: {page}"));
    messages.iter().map(|message| message["offset"].as_u64().unwrap()).collect()
}

/// A message's id as a number.
pub(crate) fn id(of: &Value) -> u64 {
    of["id"].as_str().unwrap().parse().unwrap()
}

/// A string that is `bytes` long as JSON.
pub(crate) fn sized(bytes: usize) -> Value {
    "x".repeat(bytes - 2).into()
}

/// The JSON text of arrays nested `depth` deep.
pub(crate) fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// Valid JSON that no parser would write back the same.
pub(crate) const QUIRKY: &str =
    "{ \"z\":1.0,\n\t\"a\":[1e400, -0, 123456789012345678901234567890],\"z\":\"\\u00e9\\/é\" }";
