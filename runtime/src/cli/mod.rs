//! The command line: its flags, and how they combine with the environment and the file.

mod backup;
mod doctor;
mod publish;
mod serve;
mod subscribe;
mod target;
mod tls;
mod token;

use std::env::{self, VarError};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, Subcommand};
use moorline::{Address, Directory, Secret, Settings};

const SECRETS: &str = "\
Secrets:
  MOORLINE_SECRET signs tokens (at least 32 bytes) and MOORLINE_API_KEY opens the HTTP API. If they \
are not set, `serve` makes them and keeps them in the data directory, where the other commands find them. \
During a rotation, MOORLINE_OLD_SECRET and MOORLINE_OLD_API_KEY are accepted too.";

/// A WebSocket gateway that never loses, doubles or reorders an acknowledged message.
#[derive(Parser)]
#[command(name = "moorline", version, after_help = SECRETS)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    gateway: Gateway,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    #[command(after_help = SECRETS)]
    Serve(serve::Serve),
    /// Print a connection token, which works once and within 5 minutes
    Token(token::Token),
    /// Publish one message
    Pub(publish::Publish),
    /// Publish one message, and print the backend's reply
    Call(publish::Call),
    /// Print a channel's messages as JSON Lines
    Sub(subscribe::Subscribe),
    /// Check this machine against a number of connections, and change nothing
    Doctor(doctor::Doctor),
    /// Copy the store into one file, while the gateway runs or not
    Backup(backup::Backup),
    /// Make a backup the store of a gateway that is stopped
    Restore(backup::Restore),
    /// Print a script that lets a shell complete commands and flags
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// Which gateway is meant. Flags beat variables, which beat the file.
#[derive(Args)]
#[command(next_help_heading = "Gateway (flags beat variables, which beat the file)")]
struct Gateway {
    /// A TOML file of settings
    #[arg(long, global = true, env = "MOORLINE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where messages, sessions and made secrets are kept [default: ./moorline-data]
    #[arg(long, global = true, env = "MOORLINE_DATA_DIR", value_name = "DIR")]
    #[arg(value_parser = PathBufValueParser::new().try_map(Directory::try_from))]
    data_dir: Option<Directory>,
    /// Where clients connect [default: 127.0.0.1:7400]
    #[arg(long, global = true, env = "MOORLINE_LISTEN", value_name = "HOST:PORT", value_parser = address)]
    listen: Option<Address>,
    /// Where the HTTP API listens [default: 127.0.0.1:7401]
    #[arg(long, global = true, env = "MOORLINE_API_LISTEN", value_name = "HOST:PORT", value_parser = address)]
    api_listen: Option<Address>,
    /// Keep everything in this Redis or Valkey, which other nodes may share; MOORLINE_REDIS_PASSWORD
    /// gives its password
    #[arg(
        long,
        global = true,
        env = "MOORLINE_REDIS_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    redis_url: Option<String>,
}

impl Cli {
    pub(crate) fn run(self) -> Result<()> {
        let settings = self.gateway.settings()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let is_listen_set =
            self.gateway.listen.is_some() || settings.listen != Settings::default().listen;
        let outcome = match self.command {
            Command::Serve(serve) => runtime.block_on(serve.run(settings)),
            Command::Doctor(doctor) => doctor.run(&settings),
            Command::Backup(backup) => backup.run(&settings),
            Command::Restore(restore) => restore.run(&settings),
            Command::Completions { shell } => {
                // `generate` would panic at a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "moorline", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
            Command::Token(token) => token.run(settings),
            Command::Pub(publish) => runtime.block_on(publish.run(settings, is_listen_set)),
            Command::Call(call) => runtime.block_on(call.run(settings, is_listen_set)),
            Command::Sub(subscribe) => runtime.block_on(subscribe.run(settings, is_listen_set)),
        };
        // A write to a pipe that nobody reads may never return.
        runtime.shutdown_background();
        outcome
    }
}

impl Gateway {
    fn settings(&self) -> Result<Settings> {
        let mut settings =
            self.config.as_deref().map(Settings::from_file).transpose()?.unwrap_or_default();
        settings.listen = self.listen.map_or(settings.listen, |address| address.0);
        settings.api_listen = self.api_listen.map_or(settings.api_listen, |address| address.0);
        settings.data_dir = self.data_dir.clone().map_or(settings.data_dir, |dir| dir.0);
        settings.secret = secret("MOORLINE_SECRET")?;
        settings.api_key = secret("MOORLINE_API_KEY")?;
        // Deployment files often keep a variable, empty, between rotations.
        let unless_empty =
            |variable| anyhow::Ok(secret(variable)?.filter(|it| !it.expose().is_empty()));
        settings.old_secret = unless_empty("MOORLINE_OLD_SECRET")?;
        settings.old_api_key = unless_empty("MOORLINE_OLD_API_KEY")?;
        settings.redis.password = unless_empty("MOORLINE_REDIS_PASSWORD")?;
        // Not by clap, whose complaint would quote the password.
        if let Some(url) = &self.redis_url {
            let unusable = |hint| anyhow::anyhow!("the Redis URL cannot be used: {hint}");
            settings.redis.url = Some(url.parse().map_err(unusable)?);
        }
        Ok(settings)
    }
}

fn address(text: &str) -> Result<Address, String> {
    text.to_owned().try_into()
}

/// Secrets have no flags, since any user of the machine can read a process's arguments.
fn secret(variable: &str) -> Result<Option<Secret>> {
    match env::var(variable) {
        Ok(text) => Ok(Some(text.into())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{variable} is not UTF-8"),
    }
}

/// Tells the user something beside the output. Nobody may be reading, which is no reason to stop.
fn note(text: &str) {
    _ = writeln!(std::io::stderr(), "moorline: {text}");
}

/// Resolves at SIGTERM or Ctrl-C. It listens from the call on, not from the first poll.
fn interrupted() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
