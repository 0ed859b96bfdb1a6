//! Reads the bodies and names of requests. Whatever is wrong with one is a 400 that names the cause.

use std::marker::PhantomData;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeSeed;
use serde_json::value::RawValue;

use super::Response;
use crate::config::{Config, Timeouts};
use crate::name::{self, Name, NameError};
use crate::store::Cursor;
use crate::wire::json;

pub(super) fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Response> {
    parse_with(body, PhantomData)
}

/// Reads a body as JSON, with or without a byte order mark.
pub(super) fn parse_with<'a, S: DeserializeSeed<'a>>(
    body: &'a [u8],
    seed: S,
) -> Result<S::Value, Response> {
    let text = str::from_utf8(json::without_bom(body))
        .map_err(|cause| Response::error(400, &format!("the body is not UTF-8: {cause}")))?;
    let mut reader = serde_json::Deserializer::from_str(text);
    seed.deserialize(&mut reader).and_then(|value| reader.end().map(|()| value)).map_err(|cause| {
        let fault = if cause.is_data() { "has the wrong shape" } else { "is not JSON" };
        Response::error(400, &format!("the body {fault}: {cause}"))
    })
}

pub(super) fn bad_name(what: &str) -> impl FnOnce(NameError) -> Response {
    move |cause| Response::error(400, &format!("{what} {cause}"))
}

pub(super) fn checked_channel(channel: &str) -> Result<Name, Response> {
    name::check(channel).map(|()| channel.into()).map_err(bad_name("the channel's name"))
}

pub(super) fn checked_user(user: &str) -> Result<Name, Response> {
    name::check_user(user).map(|()| user.into()).map_err(bad_name("the user's name"))
}

pub(super) fn checked_cursor(name: &str) -> Result<Name, Response> {
    name::check(name).map(|()| name.into()).map_err(bad_name("the cursor's name"))
}

/// A cursor of the API's own.
pub(super) fn own_cursor(name: &str) -> Result<Cursor, Response> {
    let prefix = Cursor::WEBHOOK_PREFIX;
    if name.starts_with(prefix) {
        let cause = "which marks a webhook's cursor, and only that webhook uses or moves it";
        return Err(Response::error(
            400,
            &format!("the cursor's name starts with `{prefix}`, {cause}"),
        ));
    }
    Ok(Cursor { user: None, name: checked_cursor(name)? })
}

impl Timeouts {
    /// `long_poll` in seconds. `as_secs_f64` would make 1.3599999999999999 of 1360 ms.
    pub fn longest_wait(&self) -> f64 {
        self.long_poll.as_nanos() as f64 / 1e9
    }
}

/// The `wait` of a long poll, which is in seconds.
pub(super) fn checked_wait(config: &Config, wait: Option<f64>) -> Result<Duration, Response> {
    // Compared as given: a `Duration` would round what is just over the limit down to it.
    let (wait, most) = (wait.unwrap_or(0.0), config.timeouts.longest_wait());
    let allowed = Duration::try_from_secs_f64(wait).ok().filter(|_| wait <= most);
    allowed.ok_or_else(|| Response::error(400, &format!("`wait` must be from 0 to {most} seconds")))
}

/// Reads a body that must be a JSON object. `what` names it in an error.
pub(super) fn parse_object<'a, T: Deserialize<'a>>(
    what: &str,
    body: &'a [u8],
) -> Result<T, Response> {
    json::object(parse::<&RawValue>(body)?.get().as_bytes()).map_err(|cause| {
        Response::error(400, &format!("the body is no {what}: {}", json::cause(&cause)))
    })
}
