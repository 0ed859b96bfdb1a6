//! `moorline pub` and `moorline call`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use moorline::client::{self, Config};
use moorline::{Claims, Client, Settings};
use serde_json::value::RawValue;

use super::target::{self, Target};

/// Enough to outlast a restart of the gateway, and few enough that a script is not left hanging.
const RETRIES: u32 = 8;

#[derive(clap::Args)]
#[command(after_help = "\
It prints the message's offset and id once the message is on disk.

Examples:
  moorline pub news '{\"text\":\"hello\"}'
  moorline pub orders - --key order-17 < order.json")]
pub(super) struct Publish {
    #[command(flatten)]
    message: Message,
}

#[derive(clap::Args)]
#[command(after_help = "\
It prints the reply's data. With --key, calling again gets the same reply and stores nothing more.

Example:
  moorline call orders '{\"item\":\"rope\"}' --timeout 10s")]
pub(super) struct Call {
    #[command(flatten)]
    message: Message,
    /// How long to wait for the reply
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(clap::Args)]
struct Message {
    /// The channel
    #[arg(value_parser = target::name)]
    channel: String,
    /// The message's data, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    json: String,
    /// An idempotency key: publishing again with it stores nothing more
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Message {
    /// Connects, and gives the answer to what `send` does with the message.
    async fn send<T>(
        self,
        settings: Settings,
        is_listen_set: bool,
        send: impl FnOnce(&Client, client::Publish<'_>) -> client::Answer<T>,
    ) -> Result<T> {
        let text = match &*self.json {
            "-" => io::read_to_string(io::stdin()).context("cannot read standard input")?,
            _ => self.json,
        };
        let data: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .context("the data is not JSON (a string needs its own quotes: '\"hello\"')")?;

        let rights = Claims { publish: vec![self.channel.clone()], ..Claims::default() };
        let config = Config { max_retries: Some(RETRIES), ..Config::default() };
        let client = self.target.connect(settings, is_listen_set, rights, config).await?;
        let message = client::Publish::new(&self.channel, data.get());
        let answer = send(&client, client::Publish { key: self.key.as_deref(), ..message }).await;
        // The answer stands whether or not the session ends tidily.
        _ = client.close().await;

        Ok(answer?)
    }
}

impl Call {
    pub(super) async fn run(self, settings: Settings, is_listen_set: bool) -> Result<()> {
        let sent =
            self.message.send(settings, is_listen_set, |it, call| it.call_raw(call, self.timeout));
        let reply = sent.await?;
        Ok(writeln!(io::stdout(), "{}", reply.data)?)
    }
}

impl Publish {
    pub(super) async fn run(self, settings: Settings, is_listen_set: bool) -> Result<()> {
        let stored = self.message.send(settings, is_listen_set, Client::publish_raw).await?;
        if stored.duplicate {
            super::note("it was already stored");
        }
        let Some(position) = stored.position else {
            super::note("it is stored, but the answer that said where was lost with a connection");
            return Ok(writeln!(io::stdout(), r#"{{"offset":null,"id":null}}"#)?);
        };
        Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&position)?)?)
    }
}
