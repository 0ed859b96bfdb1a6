//! `moorline serve`.

use std::io::Write;
use std::mem::ManuallyDrop;

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use moorline::telemetry::{Logs, Spans};
use moorline::{DataDir, Server, Settings, Threads};
use sd_notify::NotifyState;

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Threads that serve connections [default: one per core]
    #[arg(long, env = "MOORLINE_THREADS", value_name = "N", value_parser = threads)]
    threads: Option<Threads>,
    /// Inherit the listeners and the live connections of the gateway that runs in the data directory
    #[arg(long)]
    takeover: bool,
    /// Share both addresses with other nodes of the same Redis on this machine
    #[arg(long, env = "MOORLINE_REUSE_PORT", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    reuse_port: Option<bool>,
    #[command(flatten)]
    tls: super::tls::Tls,
}

impl Serve {
    pub(super) async fn run(self, mut settings: Settings) -> Result<()> {
        let _logs = Logs::from_env()?;
        let _spans = Spans::from_env()?;
        settings.threads = self.threads.map_or(settings.threads, |threads| threads.0);
        settings.takeover = self.takeover;
        settings.reuse_port = self.reuse_port.unwrap_or(settings.reuse_port);
        self.tls.apply(&mut settings)?;
        rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the open-file limit")?;
        let interrupted = super::interrupted()?;
        let server = Server::start(settings.clone())?;
        tell_systemd(&[NotifyState::MainPid(std::process::id()), NotifyState::Ready]);
        // Nobody may be reading, and that is no reason to stop serving.
        _ = std::io::stdout().write_all(banner(&server, &settings)?.as_bytes());

        let is_signalled = tokio::select! {
            () = interrupted => true,
            _ = server.replaced() => false,
            () = server.failed() => bail!("a thread failed; all that was acknowledged is on disk"),
        };
        // Dropping it would wait for its connections, which a second signal must not.
        let (again, mut server) = (super::interrupted()?, ManuallyDrop::new(Some(server)));
        let ending = async {
            wind_down(server.as_ref().expect("it is taken only below"), is_signalled).await;
            let server = server.take();
            tokio::task::spawn_blocking(|| drop(server)).await
        };
        tokio::select! {
            ended = ending => ended?,
            () = again => tracing::info!("stopping at once"),
        }
        Ok(())
    }
}

async fn wind_down(server: &Server, is_signalled: bool) {
    if is_signalled {
        tracing::info!("draining; a second signal stops it at once");
        tell_systemd(&[NotifyState::Stopping]);
        server.drain().await;
    }
    // The new process says so too, but this one may end first.
    if let Some(pid) = server.replaced().now_or_never() {
        tell_systemd(&[NotifyState::MainPid(pid)]);
    }
}

/// Does nothing unless systemd has asked for it.
fn tell_systemd(news: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(news) {
        tracing::warn!(%error, "cannot reach systemd");
    }
}

fn banner(server: &Server, settings: &Settings) -> Result<String> {
    let quoted = |text: &str| shlex::try_quote(text).map(String::from);
    let program = quoted(&std::env::args().next().unwrap_or_default())?;
    let dir = settings.data_dir.to_string_lossy();
    let flag = match settings.data_dir == Settings::default().data_dir {
        true => String::new(),
        false => format!(" --data-dir {}", quoted(&dir)?),
    };
    let key = match settings.api_key {
        Some(_) => "MOORLINE_API_KEY".into(),
        None => DataDir::new(&settings.data_dir).api_key_file().display().to_string(),
    };
    let same_secret =
        if settings.secret.is_some() { ", with the same MOORLINE_SECRET" } else { "" };
    Ok(format!(
        "Moorline {version} is running ({threads} thread(s), up to {connections} connections).

  clients   ws{s}://{addr}/ws
  HTTP API  http{api_s}://{api_addr}  (its key is in {key})
  console   {api_url}/console/
  data      {data}

Try it from two other terminals{same_secret}:

  {program} sub{flag} news
  {program} pub{flag} news '{{\"text\":\"hello\"}}'

",
        version = env!("CARGO_PKG_VERSION"),
        s = if settings.tls.is_some() { "s" } else { "" },
        api_s = if settings.api_tls.is_some() { "s" } else { "" },
        data = settings.redis.url.as_ref().map_or(dir.to_string(), ToString::to_string),
        threads = settings.threads,
        connections = server.most_connections(),
        addr = server.addr(),
        api_addr = server.api_addr(),
        api_url = server.api_url(),
    ))
}

pub(super) fn threads(text: &str) -> Result<Threads, String> {
    Ok(text.trim().parse::<usize>().map_err(|cause| cause.to_string())?.try_into()?)
}
