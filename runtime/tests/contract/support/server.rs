//! `moorline serve`, on ports and in a directory of its own.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use rustix::process::Signal;
use tempfile::TempDir;

use super::*;

pub(crate) const API_KEY: &str = "the-tests-own-api-key-0123456789abcdef";
pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

/// The working directory of a test's commands, and their Redis if the run is for that store.
#[derive(Clone)]
pub(crate) struct Home(Arc<TempDir>, Arc<OnceLock<redis::Redis>>);

impl Home {
    pub(crate) fn new(config: &str) -> Self {
        let home = Self(Arc::new(TempDir::new().unwrap()), Arc::default());
        home.configure(config);
        home
    }

    pub(crate) fn configure(&self, config: &str) {
        fs::write(self.path("test.toml"), config).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn redis(&self) -> Option<&redis::Redis> {
        redis::chosen().map(|_| self.1.get_or_init(redis::Redis::durable))
    }

    /// The binary with these arguments and no variables.
    pub(crate) fn moorline(&self, args: &[&str]) -> Command {
        let mut command = isolated(BINARY, self.0.path());
        command.args(args);
        command
    }

    /// `serve` with the configuration file, on free ports, left to make its own secrets.
    pub(crate) fn serve_without_secrets(&self) -> Command {
        let mut command = self.moorline(&["serve", "--config", "test.toml", "--data-dir", "data"]);
        command.args(["--listen", ANY_PORT, "--api-listen", ANY_PORT, "--threads", "2"]);
        command
    }

    /// The same with the tests' secrets.
    pub(crate) fn serve(&self) -> Command {
        let mut command = self.serve_without_secrets();
        self.equip(&mut command);
        command
    }

    /// Gives a `serve` the tests' secrets, and the store that the run is for.
    pub(crate) fn equip<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.envs(self.redis().map(|redis| ("MOORLINE_REDIS_URL", redis.url())));
        command.env("MOORLINE_SECRET", SECRET).env("MOORLINE_API_KEY", API_KEY)
    }

    pub(crate) fn start(&self) -> Server {
        self.start_with(&mut self.serve())
    }

    /// Runs `command` until its banner says where it listens.
    pub(crate) fn start_with(&self, command: &mut Command) -> Server {
        self.await_banner(Process::spawn(command))
    }

    pub(crate) fn await_banner(&self, mut process: Process) -> Server {
        let find = |process: &Process, scheme| {
            let banner = process.stdout();
            let url = banner
                .split_whitespace()
                .find_map(|word| word.strip_prefix(scheme).filter(|it| it.contains("://")))?;
            url.split('/').nth(2)?.parse().ok()
        };
        let mut addresses = None;
        eventually("the server prints its banner", || {
            assert!(!process.has_ended(), "the server did not start");
            addresses = find(&process, "ws").zip(find(&process, "http"));
            addresses.is_some()
        });
        let (address, api_address) = addresses.unwrap();
        Server { process, address, api_address, home: self.clone() }
    }
}

pub(crate) struct Server {
    pub(crate) process: Process,
    pub(crate) address: SocketAddr,
    pub(crate) api_address: SocketAddr,
    pub(crate) home: Home,
}

impl Server {
    /// A server with the default settings.
    pub(crate) fn start() -> Self {
        Self::with("")
    }

    /// A server with this configuration file.
    pub(crate) fn with(config: &str) -> Self {
        Home::new(config).start()
    }

    /// Ends the server with SIGKILL, and leaves its files.
    pub(crate) fn kill(mut self) -> Home {
        self.process.signal(Signal::KILL);
        self.process.wait();
        self.home
    }

    /// Kills the server and starts another on its files, on new ports.
    pub(crate) fn restart(self) -> Self {
        self.kill().start()
    }
}
