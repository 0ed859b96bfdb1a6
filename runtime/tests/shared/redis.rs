//! A Redis or a Valkey of a test's own, on loopback.

#![allow(dead_code, reason = "several suites share this file, and none uses all of it")]

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use redis::{Connection, FromRedisValue};
use rustix::process::Signal;
use tempfile::TempDir;

/// The settings that Moorline wants.
pub(crate) const DURABLE: &str = "appendonly yes\nappendfsync always\n";

/// The program that `TEST_REDIS_SERVER` names. With it the suites that suit either store use Redis.
pub(crate) fn chosen() -> Option<PathBuf> {
    env::var_os("TEST_REDIS_SERVER").map(PathBuf::from)
}

/// A port that was free a moment ago.
pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A running server. Dropping it kills it.
pub(crate) struct Redis {
    pub(crate) port: u16,
    dir: TempDir,
    flags: &'static [&'static str],
    child: Option<Child>,
}

impl Redis {
    pub(crate) fn durable() -> Self {
        Self::with(DURABLE)
    }

    /// With these lines in its configuration.
    pub(crate) fn with(config: &str) -> Self {
        Self::launch(&format!("save \"\"\nrepl-diskless-sync-delay 0\n{config}"), &[])
    }

    /// A durable replica of this one, once it has caught up.
    pub(crate) fn replica(&self) -> Self {
        let replica = Self::with(&format!("{DURABLE}replicaof 127.0.0.1 {}", self.port));
        self.await_info(&format!("port={},state=online", replica.port));
        replica.await_info("master_link_status:up");
        replica
    }

    /// A Sentinel that knows this one as `main`, with these further lines.
    pub(crate) fn sentinel(&self, config: &str) -> Self {
        let monitor = format!("sentinel monitor main 127.0.0.1 {} 1\n{config}", self.port);
        Self::launch(&monitor, &["--sentinel"])
    }

    fn launch(config: &str, flags: &'static [&'static str]) -> Self {
        // Another program may take the port first.
        for _ in 0..5 {
            let (port, dir) = (free_port(), TempDir::new().unwrap());
            let head = format!("bind 127.0.0.1\nport {port}\nunixsocket socket\nlogfile log");
            fs::write(dir.path().join("conf"), format!("{head}\n{config}\n")).unwrap();
            let mut redis = Self { port, dir, flags, child: None };
            if redis.try_start() {
                return redis;
            }
            eprintln!("{}", fs::read_to_string(redis.dir().join("log")).unwrap_or_default());
        }
        panic!("Redis did not start");
    }

    fn try_start(&mut self) -> bool {
        let socket = self.dir().join("socket");
        _ = fs::remove_file(&socket);
        let mut command = Command::new(chosen().unwrap_or("redis-server".into()));
        command.arg(self.dir().join("conf")).args(self.flags).current_dir(self.dir());
        let mut child = command.stdin(Stdio::null()).spawn().expect("Redis must be installed");
        // It listens on the socket after the port, and answers once it has loaded its data.
        let is_up = || {
            let answer = self.try_connect().and_then(|mut it| redis::cmd("PING").exec(&mut it));
            answer.map_or_else(|error| error.code() == Some("NOAUTH"), |()| true)
        };
        wait("Redis starts", || child.try_wait().unwrap().is_some() || is_up());
        self.child.insert(child).try_wait().unwrap().is_none()
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Where its files are.
    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn try_connect(&self) -> redis::RedisResult<Connection> {
        redis::Client::open(format!("unix://{}/socket", self.dir().display()))?.get_connection()
    }

    /// Runs a command whose words are apart by spaces.
    pub(crate) fn ask<V: FromRedisValue>(&self, command: &str) -> V {
        let words = Vec::from_iter(command.split(' '));
        redis::Cmd::new().arg(words).query(&mut self.try_connect().unwrap()).unwrap()
    }

    /// The same, for no answer.
    pub(crate) fn run(&self, command: &str) {
        self.ask(command)
    }

    /// Waits until its `INFO` has this text.
    pub(crate) fn await_info(&self, text: &str) {
        wait(text, || self.ask::<String>("INFO").contains(text));
    }

    pub(crate) fn signal(&self, signal: Signal) {
        super::signal::send(self.child.as_ref().unwrap(), signal);
    }

    /// Ends it with SIGKILL, and leaves its files.
    pub(crate) fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }

    /// Kills it if it runs, and starts it again on its files and its port.
    pub(crate) fn restart(&mut self) {
        self.kill();
        wait("Redis has its port again", || self.try_start());
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Tries `holds` until it is true.
#[track_caller]
pub(crate) fn wait(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
