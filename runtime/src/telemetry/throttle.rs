//! Keeps the log quiet under a storm: each place in the code gets a few lines in each period, and
//! one more line says how many it was denied. `debug` lines were asked for, and all go through.

use std::collections::HashMap;
use std::fmt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

const PERIOD: Duration = Duration::from_secs(10);
const LINES: u64 = 10;
/// The target of the lines that tell what was left out.
const TARGET: &str = "moorline::log";

#[derive(Clone, Default)]
pub(super) struct Throttle(Arc<Mutex<HashMap<Identifier, Place>>>);

#[derive(Default)]
struct Place {
    events: u64,
    /// That of the first event to be left out.
    message: String,
}

/// Ends each period, and the last when it is dropped.
#[derive(Debug)]
pub(super) struct Ticker(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Throttle {
    pub(super) fn start() -> (Self, Ticker) {
        let (throttle, (stop, stopped)) = (Self::default(), mpsc::channel());
        let shared = throttle.clone();
        let thread = thread::Builder::new().name("moorline-log".into()).spawn(move || {
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                shared.end_period();
            }
            shared.end_period();
        });
        (throttle, Ticker(Some((stop, thread.expect("a new process can start a thread")))))
    }

    fn places(&self) -> MutexGuard<'_, HashMap<Identifier, Place>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn end_period(&self) {
        let places = std::mem::take(&mut *self.places());
        for Place { events, message } in places.into_values().filter(|it| it.events > LINES) {
            tracing::warn!(target: TARGET, count = events - LINES, like = message, "left out repeated lines");
        }
    }
}

impl<S: Subscriber> Layer<S> for Throttle {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let metadata = event.metadata();
        if *metadata.level() > Level::INFO || metadata.target() == TARGET {
            return true;
        }
        let mut places = self.places();
        let place = places.entry(metadata.callsite()).or_default();
        place.events += 1;
        if place.events == LINES + 1 {
            event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
                if field.name() == "message" {
                    place.message = format!("{value:?}");
                }
            });
        }
        place.events <= LINES
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    #[test]
    fn each_place_gets_ten_lines_a_period_and_the_rest_are_counted() {
        let (throttle, file) = (Throttle::default(), tempfile::NamedTempFile::new().unwrap());
        let lines =
            tracing_subscriber::fmt::layer().with_ansi(false).with_writer(file.reopen().unwrap());
        let subscriber = tracing_subscriber::registry().with(lines).with(throttle.clone());
        tracing::subscriber::with_default(subscriber, || {
            for storm in [1000, 10] {
                for _ in 0..storm {
                    tracing::warn!("common");
                    tracing::debug!("asked for");
                }
                tracing::warn!("rare");
                throttle.end_period();
            }
        });
        let log = std::fs::read_to_string(file).unwrap();
        let count = |end| log.lines().filter(|line| line.ends_with(end)).count();
        assert_eq!(["common", "asked for", "rare"].map(count), [20, 1010, 2]);
        assert_eq!((count(r#"count=990 like="common""#), log.matches("left out").count()), (1, 1));
    }
}
