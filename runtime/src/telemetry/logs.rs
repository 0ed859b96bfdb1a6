//! The log of `moorline serve`: one line for each event, on standard error.
//!
//! A thread of its own writes them, so that a reader who falls behind holds up no shard.

use std::fmt::{self, Write};
use std::io::{self, IsTerminal};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tracing::field::Field;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::layer::{Layer, SubscriberExt};

use super::throttle::{Throttle, Ticker};
use super::{BadVariable, choice, variable};

/// Only our own events are logged, since a library's may hold a header or a payload.
const OURS: &str = "moorline";
/// Lines that may wait for standard error. Further ones are lost. Their places are allocated at
/// the start, at 32 bytes each.
const WAITING_LINES: usize = 4096;
/// How long the end of the process waits for them.
const FLUSH: Duration = Duration::from_secs(1);

/// The process's log. Dropping it reports the lines that were left out and not yet reported, and
/// writes those that wait.
#[derive(Debug)]
pub struct Logs {
    /// It goes first, since it has a last word.
    _ticker: Ticker,
    _flush: Flush,
}

/// Writes the lines that wait, when it is dropped.
#[derive(Debug)]
struct Flush(Option<WorkerGuard>);

impl Logs {
    /// Logs as `MOORLINE_LOG` and `MOORLINE_LOG_FORMAT` say.
    ///
    /// # Panics
    /// If the program has a `tracing` subscriber already.
    pub fn from_env() -> Result<Self, BadVariable> {
        let usual = Targets::new().with_target(OURS, LevelFilter::INFO);
        let levels = variable(&["MOORLINE_LOG"], |text| levels(usual.clone(), text))?;
        let (writer, guard) = NonBlockingBuilder::default()
            .lossy(true)
            .buffered_lines_limit(WAITING_LINES)
            .thread_name("moorline-stderr")
            .finish(io::stderr());
        // A log that nobody reads any more is no reason to stop, or to complain to it.
        let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
        let lines = match choice(&["MOORLINE_LOG_FORMAT"], &[("text", false), ("json", true)])? {
            Some(true) => lines
                .json()
                .flatten_event(true)
                .with_current_span(false)
                .with_span_list(false)
                .boxed(),
            _ => lines
                .with_ansi(io::stderr().is_terminal())
                .fmt_fields(debug_fn(write_field).delimited(" "))
                .boxed(),
        };
        let (throttle, _ticker) = Throttle::start();
        let subscriber =
            tracing_subscriber::registry().with(lines).with(throttle).with(levels.unwrap_or(usual));
        tracing::subscriber::set_global_default(subscriber).expect("no subscriber is set yet");
        Ok(Self { _ticker, _flush: Flush(Some(guard)) })
    }
}

impl Drop for Flush {
    /// A guard that finds no place for its order complains on standard output, which may be the
    /// same full pipe. So another thread drops it.
    fn drop(&mut self) {
        let (guard, (done, is_done)) = (self.0.take(), mpsc::channel::<()>());
        _ = thread::Builder::new().spawn(move || drop((guard, done)));
        _ = is_done.recv_timeout(FLUSH);
    }
}

/// Reads a list such as `warn,moorline::lifecycle=debug`.
fn levels(usual: Targets, text: &str) -> Result<Targets, String> {
    let mut entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    entries.try_fold(usual, |levels, entry| {
        let (target, level) = entry.split_once('=').unwrap_or((OURS, entry));
        let (target, level) = (target.trim().to_ascii_lowercase(), level.trim());
        match level.parse::<LevelFilter>() {
            Ok(level) if target.starts_with(OURS) => Ok(levels.with_target(target, level)),
            Ok(_) => Err(format!("{target:?} is no target; they all start with `{OURS}`")),
            Err(_) => {
                Err(format!("{level:?} is no level; write off, error, warn, info, debug or trace"))
            }
        }
    })
}

fn write_field(out: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(out, "{field}=")?;
    }
    write!(Escaped(out), "{value:?}")
}

/// Keeps a value from starting a line of its own, or steering a terminal.
struct Escaped<W>(W);

impl<W: Write> Write for Escaped<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|it| match it {
            // Unicode's line ends, and the marks that change the direction of text.
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(self.0, "{}", it.escape_unicode())
            }
            _ if it.is_control() => write!(self.0, "{}", it.escape_debug()),
            _ => self.0.write_char(it),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_on_its_line() {
        let mut out = Escaped(String::new());
        out.write_str("é\r\n\u{1b}[2J\u{85}\u{2028}\u{202e}\"").unwrap();
        assert_eq!(out.0, r#"é\r\n\u{1b}[2J\u{85}\u{2028}\u{202e}""#);
    }
}
