//! `moorline serve`.

use std::io::Write;

use anyhow::{Context, Result, bail};
use moorline::telemetry::{Logs, Spans};
use moorline::{DataDir, Server, Settings, Threads};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Threads that serve connections [default: one per core]
    #[arg(long, env = "MOORLINE_THREADS", value_name = "N", value_parser = threads)]
    threads: Option<Threads>,
    #[command(flatten)]
    tls: super::tls::Tls,
}

impl Serve {
    pub(super) async fn run(self, mut settings: Settings) -> Result<()> {
        let _logs = Logs::from_env()?;
        let _spans = Spans::from_env()?;
        settings.threads = self.threads.map_or(settings.threads, |threads| threads.0);
        self.tls.apply(&mut settings)?;
        rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the open-file limit")?;
        let interrupted = super::interrupted()?;
        let server = Server::start(settings.clone())?;
        // Nobody may be reading, and that is no reason to stop serving.
        _ = std::io::stdout().write_all(banner(&server, &settings)?.as_bytes());

        tokio::select! {
            () = interrupted => tracing::info!("stopping"),
            () = server.failed() => bail!("a thread failed; all that was acknowledged is on disk"),
        }
        server.stop();
        Ok(())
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
  data      {dir}

Try it from two other terminals{same_secret}:

  {program} sub{flag} news
  {program} pub{flag} news '{{\"text\":\"hello\"}}'

",
        version = env!("CARGO_PKG_VERSION"),
        s = if settings.tls.is_some() { "s" } else { "" },
        api_s = if settings.api_tls.is_some() { "s" } else { "" },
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
