//! A server process that does not outlive its owner.

mod restart;
mod signals;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::measure::Process;

const LOG_LINES_SHOWN: usize = 10;

pub(super) struct Child {
    command: Command,
    process: process::Child,
    log: PathBuf,
    /// The words that it prints and that are URLs on loopback.
    urls: Receiver<String>,
}

impl Child {
    /// Starts `command` with its standard error going to the end of the file `log`.
    pub(super) fn spawn(mut command: Command, log: PathBuf) -> Result<Self> {
        let (process, urls) = Self::start(&mut command, &log)?;
        Ok(Self { command, process, log, urls })
    }

    /// Its data is about to be deleted or is meant to see a crash, so no stop is gentler.
    fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    /// Starts it again once it is killed.
    fn respawn(&mut self) -> Result<()> {
        (self.process, self.urls) = Self::start(&mut self.command, &self.log)?;
        Ok(())
    }

    fn start(command: &mut Command, log: &Path) -> Result<(process::Child, Receiver<String>)> {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::options().create(true).append(true).open(log)?);
        let process = command.spawn();
        let program = command.get_program().display();
        let mut process = process.with_context(|| format!("cannot start {program}"))?;
        let output = process.stdout.take().expect("it was piped");
        let (found, urls) = mpsc::channel();
        // The thread reads on to the end, so the server never meets a full or a closed pipe.
        thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                let urls = line.split_whitespace().filter(|word| word.contains("://127.0.0.1:"));
                urls.for_each(|url| _ = found.send(url.to_owned()));
            }
        });
        Ok((process, urls))
    }

    /// Has a new process take over, and waits until the old one has ended well.
    pub(super) fn hand_over(&mut self, timeout: Duration) -> Result<()> {
        if !self.command.get_args().any(|word| word == "--takeover") {
            self.command.arg("--takeover");
        }
        let (process, urls) = Self::start(&mut self.command, &self.log)?;
        let command = Command::new(self.command.get_program());
        let mut other = Self { command, process, log: self.log.clone(), urls };
        other.url(timeout)?;
        std::mem::swap(&mut self.process, &mut other.process);
        std::mem::swap(&mut self.urls, &mut other.urls);
        // Its output ends when it does.
        while other.urls.recv_timeout(timeout).is_ok() {}
        let has_ended = other.urls.try_recv() == Err(mpsc::TryRecvError::Disconnected);
        anyhow::ensure!(has_ended, "the old server did not end in time (--timeout)");
        let status = other.process.wait()?;
        anyhow::ensure!(status.success(), "the old server ended with {status}");
        Ok(())
    }

    pub(super) fn process(&self) -> Process {
        Process(self.process.id())
    }

    /// Waits for the next URL that the server prints: its clients', and then its API's.
    pub(super) fn url(&self, timeout: Duration) -> Result<String> {
        self.urls.recv_timeout(timeout).map_err(|cause| match cause {
            RecvTimeoutError::Timeout => anyhow!("the server did not listen in time (--timeout)"),
            RecvTimeoutError::Disconnected => anyhow!("the server ended before it listened"),
        })
    }

    /// Prints the end of the log to standard error.
    pub(super) fn show_log(&self) {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        for line in log.lines().skip(log.lines().count().saturating_sub(LOG_LINES_SHOWN)) {
            eprintln!("server: {line}");
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}
