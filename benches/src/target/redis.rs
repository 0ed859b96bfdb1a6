//! A Redis that is started for the run, with the settings that Moorline wants.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use redis::Connection;
use tempfile::TempDir;

use super::Options;
use super::child::Child;
use crate::measure::Process;

pub(crate) struct Redis {
    child: Child,
    pub(crate) url: String,
    /// Dropped after the server that uses it.
    _directory: TempDir,
}

impl Redis {
    /// Starts `program` on no core in particular, and waits up to `timeout` for it to answer.
    pub(crate) fn start(program: &Path, options: &Options, timeout: Duration) -> Result<Self> {
        let directory = options.directory()?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
        let mut command = Command::new(program);
        command.args(["--bind", "127.0.0.1", "--port", &port, "--logfile", "/dev/stderr"]);
        command.args(["--appendonly", "yes", "--appendfsync", "always", "--save", ""]);
        command.arg("--dir").arg(directory.path());
        let child = Child::spawn(command, directory.path().join("log"))?;
        let (redis, began) = (
            Self { child, url: format!("redis://127.0.0.1:{port}"), _directory: directory },
            Instant::now(),
        );
        loop {
            match redis.connect().and_then(|mut it| Ok(redis::cmd("PING").exec(&mut it)?)) {
                Ok(()) => return Ok(redis),
                Err(_) if began.elapsed() < timeout => {
                    std::thread::sleep(Duration::from_millis(10))
                }
                Err(error) => {
                    redis.child.show_log();
                    return Err(error.context("Redis did not answer in time (--timeout)"));
                }
            }
        }
    }

    pub(crate) fn process(&self) -> Process {
        self.child.process()
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        Ok(redis::Client::open(&*self.url)?.get_connection()?)
    }

    /// The bytes that it has allocated.
    pub(crate) fn memory(&self) -> Result<u64> {
        let info: redis::InfoDict = redis::cmd("INFO").arg("memory").query(&mut self.connect()?)?;
        info.get("used_memory").context("Redis does not tell its memory")
    }
}
