//! Runs the binary, so that none outlives its test or sees the developer's own settings.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::Signal;
use tempfile::NamedTempFile;

use super::*;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_moorline");

/// `program`, to be run in `dir` with an empty environment.
pub(crate) fn isolated(program: &str, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(dir).stdin(Stdio::null());
    command
}

/// A running process whose output is kept. Dropping it kills it.
pub(crate) struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// The whole lines printed so far.
    pub(crate) fn stdout(&self) -> String {
        let bytes = fs::read(&self.stdout).unwrap();
        let end = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        String::from_utf8(bytes[..end].into()).unwrap()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// Waits until its log has all these words, which may be a little after their event.
    #[track_caller]
    pub(crate) fn await_log(&self, words: &[&str]) {
        eventually(&format!("the log says {words:?}"), || {
            let log = self.stderr();
            words.iter().all(|word| log.contains(word))
        });
    }

    /// What it has used so far, by fields 14 and 15 of proc_pid_stat(5).
    pub(crate) fn cpu_time(&self) -> std::time::Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        let ticks: u64 = fields.map(|field| field.parse::<u64>().unwrap()).sum();
        std::time::Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        assert!(!self.has_ended(), "the process ended by itself");
        signal::send(&self.child, signal);
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.has_ended());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        let stderr = self.stderr();
        if std::thread::panicking() {
            eprintln!("--- the process's standard error:\n{stderr}");
        } else {
            assert!(!stderr.contains("panicked"), "{stderr}");
        }
    }
}

/// Runs a command that must succeed, and gives what it printed.
#[track_caller]
pub(crate) fn succeeds(command: &mut Command) -> String {
    let mut process = Process::spawn(command);
    assert!(process.wait().success());
    process.stdout()
}

/// Runs a command that must fail, and gives its complaint.
#[track_caller]
pub(crate) fn fails(command: &mut Command) -> String {
    let mut process = Process::spawn(command);
    assert!(process.wait().code().is_some_and(|code| code != 0));
    process.stderr()
}
