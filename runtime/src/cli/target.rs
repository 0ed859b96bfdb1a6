//! What `pub` and `sub` share: finding the gateway, and connecting with a token of their own.

use std::future::ready;

use anyhow::{Context, Result, bail};
use moorline::client::{Cause, Config, Error};
use moorline::core::{code, name};
use moorline::{Claims, Client, DataDir, Settings, client_url, fresh_claims};

#[derive(clap::Args)]
pub(super) struct Target {
    /// The user to connect as
    #[arg(long, default_value = "cli", value_parser = super::token::user)]
    user: String,
    /// The gateway, such as ws://127.0.0.1:7400/ws. Give several to fail over among them [default: the
    /// listen address if one is set, else that of the gateway that last started in the data directory]
    #[arg(long, value_delimiter = ',')]
    url: Vec<String>,
}

impl Target {
    /// Connects with the rights in `rights`. One of the gateways must answer at the first attempt.
    pub(super) async fn connect(
        self,
        settings: Settings,
        is_listen_set: bool,
        rights: Claims,
        config: Config,
    ) -> Result<Client> {
        let dir = DataDir::new(&settings.data_dir);
        let mut urls = self.url.into_iter();
        let url = match urls.next() {
            Some(url) => url,
            // With port 0, only the gateway knows where it is.
            None if is_listen_set && settings.listen.port() != 0 => client_url(settings.listen),
            None => dir.url()?.unwrap_or_else(|| client_url(Settings::default().listen)),
        };
        let source = match settings.secret {
            Some(_) => "MOORLINE_SECRET".into(),
            None => format!("the secret in {}", settings.data_dir.display()),
        };
        let key = dir.secret(settings.secret)?;
        let tokens = move || {
            let Claims { sub, iat, jti, .. } = fresh_claims(&self.user);
            ready(Ok(key.sign(&Claims { sub, iat, jti, ..rights.clone() })))
        };
        let builder = Client::builder(&url, tokens)?.fallbacks(urls.as_slice())?;
        let url = urls.fold(url, |all, url| format!("{all} or {}", url.trim()));
        match builder.config(config).connect().await {
            Err(Error::Closed(Cause::Gateway { code: code::UNAUTHORIZED, msg })) => {
                bail!("the gateway at {url} refused a token signed with {source}: {msg}")
            }
            result => result
                .with_context(|| format!("no gateway at {url} (is `moorline serve` running?)")),
        }
    }
}

/// Checks the name of a channel or a cursor.
pub(super) fn name(text: &str) -> Result<String, String> {
    name::check(text).map(|()| text.into()).map_err(|cause| format!("the name {cause}"))
}
