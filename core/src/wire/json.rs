//! Small pieces of JSON handling that the hot paths need.

use std::borrow::Cow;

use serde::{Deserialize, Serialize, de};

/// Appends any value of our own.
pub fn value(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("our own values serialize");
}

/// Appends `before` as it is, then a number.
pub fn number(out: &mut Vec<u8>, before: &str, number: u64) {
    out.extend_from_slice(before.as_bytes());
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Appends `before` as it is, then a string in quotes.
pub fn string(out: &mut Vec<u8>, before: &str, text: &str) {
    out.extend_from_slice(before.as_bytes());
    value(out, text);
}

/// `text` without the byte order mark that Windows tools put first.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Reads a struct from a JSON object. serde alone would also fill it from an array, by position.
pub fn object<'a, T: Deserialize<'a>>(text: &'a [u8]) -> serde_json::Result<T> {
    if text.trim_ascii_start().starts_with(b"[") {
        return Err(de::Error::invalid_type(de::Unexpected::Seq, &"a JSON object"));
    }
    serde_json::from_slice(text)
}

/// The text of `raw`, a valid JSON value, if it is a string.
pub fn as_text(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(raw).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inner))
    }
}

/// `number` if it is whole. `7.0` is, since some languages have no other way to write it.
pub(crate) fn whole(number: f64) -> Option<u64> {
    (number.fract() == 0.0 && (0.0..u64::MAX as f64).contains(&number)).then_some(number as u64)
}

/// Whether `raw`, a valid JSON value, has more than `max` levels of arrays and objects.
pub fn deeper_than(raw: &str, max: usize) -> bool {
    let bytes = raw.as_bytes();
    if bytes.len() / 2 <= max || memchr::memchr2_iter(b'[', b'{', bytes).nth(max).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0, false, bytes.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string && depth == max => return true,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
    }
    false
}

/// What went wrong with one field, without a line and column that count from the field's start.
pub fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depth_counts_nesting_and_not_brackets() {
        assert!(!deeper_than(r#"[{"a":[]}]"#, 3));
        assert!(deeper_than(r#"[{"a":[]}]"#, 2));
        assert!(deeper_than("[[[]]]", 2));
        assert!(!deeper_than("[[],[],[],[]]", 2));
        assert!(!deeper_than(r#"["[[[\"[[[{{{"]"#, 1));
        assert!(deeper_than(r#"["\\",[]]"#, 1));
    }
}
