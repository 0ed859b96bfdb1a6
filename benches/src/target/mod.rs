//! The server under load: one that is started for the run, or one that is running already.

mod child;
mod cluster;
mod host;
pub(crate) mod redis;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use moorline_core::token::Key;
use tempfile::TempDir;

use self::child::Child;
pub(crate) use self::cluster::Cluster;
pub(crate) use self::host::{Placement, allow_sockets};
use crate::cli;
use crate::measure::Process;
use crate::net::Endpoint;

/// The file with the certificate and key of a server that is started with TLS.
const CERTIFICATE: &str = "tls.pem";

#[derive(Debug, Args)]
#[group(skip)]
pub(crate) struct Options {
    /// The `moorline` binary to start [default: the one beside this program]
    #[arg(long, global = true, value_name = "PATH")]
    server: Option<PathBuf>,
    /// Where to make the server's temporary data directory, and so which disk is measured
    /// [default: the system's temporary directory]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The server's threads. It gets a core for each, if that leaves one for the generator
    #[arg(long, global = true, value_name = "N", default_value_t = 1, value_parser = cli::count())]
    threads: usize,
    /// Give its client port TLS, with a P-256 key. Every handshake is a full one
    #[arg(long, global = true)]
    tls: bool,
    /// Use the gateway running at this URL, whose secret is in MOORLINE_SECRET (and private CA in the file
    /// MOORLINE_CA). Nothing is started or pinned, and what is published stays there until it expires
    #[arg(long, global = true, conflicts_with_all = ["server", "data_dir", "threads", "tls"])]
    url: Option<Endpoint>,
    /// That gateway's process on this machine, for its CPU time and memory
    #[arg(long, global = true, requires = "url")]
    pid: Option<u32>,
}

impl Options {
    /// For a workload whose clients have only plain text.
    pub(crate) fn refuse_tls(&self) -> Result<()> {
        ensure!(!self.tls, "this workload does not speak TLS");
        Ok(())
    }

    /// Makes a directory for a server that is about to be started.
    fn directory(&self) -> Result<TempDir> {
        ensure!(self.url.is_none(), "this workload starts its own servers, and takes no --url");
        let parent = self.data_dir.clone().unwrap_or_else(env::temp_dir);
        let directory = TempDir::with_prefix_in("moorline-bench-", parent)
            .context("cannot make a data directory")?;
        host::warn_if_in_memory(directory.path());
        Ok(directory)
    }

    /// The `moorline` command, with this token secret.
    fn command(&self, secret: &str) -> Result<Command> {
        let beside = env::current_exe()?.with_file_name("moorline");
        let program = self.server.as_ref().unwrap_or(&beside);
        ensure!(
            program.is_file(),
            "there is no server at {}: build it with `cargo build --release`, or give --server",
            program.display()
        );
        let mut command = Command::new(std::path::absolute(program)?);
        // Settings meant for another gateway must not reach this one.
        let inherited = env::vars_os().map(|(name, _)| name);
        for name in inherited.filter(|name| name.as_encoded_bytes().starts_with(b"MOORLINE_")) {
            command.env_remove(name);
        }
        command.env("MOORLINE_SECRET", secret);
        Ok(command)
    }

    /// `moorline serve` in `directory`, with this `config` as the text of its file.
    fn serve(
        &self,
        directory: &Path,
        listen: &str,
        [secret, api_key]: &[String; 2],
        config: &str,
    ) -> Result<Command> {
        let mut command = self.command(secret)?;
        // A few users stand for many here. What they publish is still counted.
        let file = directory.join("config.toml");
        std::fs::write(&file, format!("quotas.publish_size = '1PiB'\n{config}"))?;
        command
            .args(["serve", "--listen", listen, "--api-listen", "127.0.0.1:0"])
            .args(["--threads", &self.threads.to_string(), "--data-dir"])
            .arg(directory.join("data"))
            .env("MOORLINE_CONFIG", file)
            .env("MOORLINE_API_KEY", api_key);
        Ok(command)
    }
}

/// A server that is ready for clients. Dropping it stops one that was started here.
pub(crate) struct Target {
    pub(crate) endpoint: Endpoint,
    pub(crate) key: Key,
    pub(crate) process: Option<Process>,
    pub(crate) placement: Option<Placement>,
    /// The server is dropped before the directory that it uses.
    started: Option<(Child, TempDir)>,
    secret: String,
    api_key: String,
}

impl Target {
    /// Finds the server, or starts it and waits up to `timeout` for it to listen.
    pub(crate) fn new(options: &Options, timeout: Duration) -> Result<Self> {
        let Some(endpoint) = options.url.clone() else { return Self::start(options, timeout, "") };
        let secret = env::var("MOORLINE_SECRET")
            .context("--url needs the gateway's token secret in MOORLINE_SECRET")?;
        let key = Key::new(secret.as_bytes()).context("MOORLINE_SECRET")?;
        let endpoint = endpoint.trusting(env::var_os("MOORLINE_CA").map(PathBuf::from))?;
        let process = options.pid.map(Process);
        process.map(Process::rss).transpose().context("--pid")?;
        Ok(Self {
            endpoint,
            key,
            process,
            placement: None,
            started: None,
            secret,
            api_key: String::new(),
        })
    }

    /// Its URL, if it has no TLS.
    pub(crate) fn url(&self) -> String {
        format!("ws://{}/ws", self.endpoint.address)
    }

    /// `moorline pub` or `moorline sub`, as the `verb` says, on this server.
    pub(crate) fn command(&self, options: &Options, verb: &str) -> Result<Command> {
        let mut command = options.command(&self.secret)?;
        command.args([verb, "--url", &self.url()]);
        Ok(command)
    }

    /// Prints the end of the log of a server that was started here.
    pub(crate) fn show_log(&self) {
        if let Some((child, _)) = &self.started {
            child.show_log();
        }
    }

    /// The address and the key of the HTTP API of a server that was started here. Asked once.
    pub(crate) fn api(&self, timeout: Duration) -> Result<(String, String)> {
        let url = self.started.as_ref().context("its HTTP API is not known")?.0.url(timeout)?;
        Ok((url.trim_start_matches("http://").into(), self.api_key.clone()))
    }

    /// Has a new process take over from the one that was started here, on the same cores. Gives the
    /// time until the old one had ended.
    pub(crate) fn take_over(&mut self, timeout: Duration) -> Result<Duration> {
        let (child, _) = self.started.as_mut().context("it was not started here")?;
        let began = std::time::Instant::now();
        host::again(self.placement.as_ref(), || child.hand_over(timeout))?;
        self.process = Some(child.process());
        Ok(began.elapsed())
    }

    /// Starts a server with this `config` as the text of its file.
    pub(crate) fn start(options: &Options, timeout: Duration, config: &str) -> Result<Self> {
        let directory = options.directory()?;
        let secrets = [random_secret()?, random_secret()?];
        let mut command = options.serve(directory.path(), "127.0.0.1:0", &secrets, config)?;
        if options.tls {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
            let file = directory.path().join(CERTIFICATE);
            std::fs::write(&file, made.cert.pem() + &made.signing_key.serialize_pem())?;
            command.env("MOORLINE_TLS_CERT", &file).env("MOORLINE_TLS_KEY", &file);
        }
        Self::launch(options, timeout, command, directory, secrets)
    }

    /// Starts another server than Moorline, with the `command` made for a temporary directory. It
    /// must print its URLs as Moorline does.
    pub(crate) fn peer(
        options: &Options,
        timeout: Duration,
        command: impl FnOnce(&Path) -> Result<Command>,
    ) -> Result<Self> {
        ensure!(!options.tls, "other servers are measured without TLS");
        let directory = options.directory()?;
        let (command, unused) = (command(directory.path())?, [random_secret()?, String::new()]);
        Self::launch(options, timeout, command, directory, unused)
    }

    fn launch(
        options: &Options,
        timeout: Duration,
        command: Command,
        directory: TempDir,
        [secret, api_key]: [String; 2],
    ) -> Result<Self> {
        let log = directory.path().join("log");
        let (child, placement) = host::apart(options.threads, || Child::spawn(command, log))?;
        let endpoint: Endpoint = child.url(timeout).inspect_err(|_| child.show_log())?.parse()?;
        Ok(Self {
            endpoint: endpoint.trusting(Some(directory.path().join(CERTIFICATE)))?,
            key: Key::new(secret.as_bytes())?,
            process: Some(child.process()),
            placement,
            started: Some((child, directory)),
            secret,
            api_key,
        })
    }
}

fn random_secret() -> Result<String> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}
