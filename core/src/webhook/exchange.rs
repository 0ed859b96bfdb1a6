//! What passes between [`Delivery`](super::Delivery) and the adapter that speaks HTTP.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;

use crate::breaker::Health;
use crate::name::Name;
use crate::position::Position;
use crate::refusal::Refusal;
use crate::time::WallTime;
use crate::trace::TraceContext;

/// A mistaken `Retry-After` must not stop a webhook for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Names a request until it is answered.
pub type PostId = u64;

/// A POST of JSON to the webhook's URL. The adapter follows no redirect, and gives exactly one
/// [`Answer`] within the webhook's `timeout`.
#[derive(Clone, Debug)]
pub struct Post {
    /// To be given back with the answer.
    pub id: PostId,
    /// The headers that sign it.
    pub headers: [(&'static str, String); 3],
    /// The body.
    pub body: Bytes,
    /// Its messages that name a trace, with those first whose publishers recorded theirs.
    pub traced: Vec<Traced>,
}

/// A message that names a trace.
#[derive(Clone, Debug)]
pub struct Traced {
    /// Its channel.
    pub channel: Name,
    /// Its place there.
    pub position: Position,
    /// Its publisher's span.
    pub context: TraceContext,
}

/// How a [`Post`] ended.
#[derive(Clone, Debug)]
pub enum Answer {
    /// With a 2xx and this body.
    Accepted(Bytes),
    /// With another status, and perhaps a `Retry-After`.
    Refused(u16, Option<String>),
    /// With no whole response.
    Failed(Failure),
}

/// Why a request must be made again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// Nothing was sent, so no message can be the cause.
    #[error("no connection: {0}")]
    Unreachable(String),
    /// The webhook's `timeout` passed.
    #[error("no answer in time")]
    TimedOut,
    /// The connection failed part-way.
    #[error("the connection broke: {0}")]
    Broken(String),
    /// The response's body is over `limits.api_body_size`.
    #[error("the response is larger than `limits.api_body_size`")]
    TooLarge,
    /// The status is not a 2xx.
    #[error("the status was {0}{hint}", hint = if .0 / 100 == 3 { ", and redirects are not followed" } else { "" })]
    Status(u16),
    /// The response asks for something that cannot be done.
    #[error("the response is invalid: {0}")]
    Invalid(String),
}

impl Failure {
    /// Whether fewer messages in a request might have avoided it.
    pub(super) fn suggests_less(&self) -> bool {
        matches!(self, Self::TimedOut | Self::TooLarge | Self::Status(413 | 504))
    }
}

/// Something that an operator should be told.
#[derive(Clone, Debug)]
pub enum Report {
    /// A request failed. At most one of these comes in a second.
    Failed {
        /// Why.
        failure: Failure,
        /// How many messages it held.
        messages: usize,
        /// The channel and the offset of the first.
        first: (Name, u64),
    },
    /// The circuit breaker has changed to this.
    Health(Health),
    /// The store refused one of a response's messages, and took the rest.
    Refused(Refusal),
}

/// The wait that a `Retry-After` asks for, in seconds or as a date.
pub(super) fn retry_after(value: &str, now: WallTime) -> Option<Duration> {
    let wait = match value.trim().parse::<f64>() {
        Ok(seconds) if seconds >= 0.0 => {
            Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
        }
        _ => {
            let date = httpdate::parse_http_date(value).ok()?.duration_since(UNIX_EPOCH).ok()?;
            date.saturating_sub(Duration::from_millis(now.0))
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_an_hour_at_most() {
        let new_year = WallTime(1_798_761_600_000);
        let wait = |value| retry_after(value, new_year).map(|wait| wait.as_millis());
        assert_eq!(wait(" 120 "), Some(120_000));
        assert_eq!(wait("0.5"), Some(500));
        assert_eq!(wait("Fri, 01 Jan 2027 00:01:30 GMT"), Some(90_000));
        assert_eq!(wait("Thu, 31 Dec 2026 23:00:00 GMT"), Some(0));
        assert_eq!(wait("1e400"), Some(3_600_000));
        assert_eq!([wait("-1"), wait("NaN"), wait("soon"), wait("")], [None; 4]);
    }
}
