//! What `pub`, `call` and `sub` share: finding the gateway, and connecting with a token of their own.

use std::future::ready;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use moorline::client::{Builder, Cause, Config, Error};
use moorline::core::{code, name};
use moorline::tls::Trust;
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
    /// For wss://, a PEM file with a private CA or the gateway's own certificate [default: with --url
    /// the system's CAs, else the certificate of the gateway in the data directory]
    #[arg(long, env = "MOORLINE_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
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
        let saved = dir.url()?;
        let had_tls = saved.as_ref().is_some_and(|url| url.starts_with("wss:"));
        let has_tls = had_tls || settings.tls.is_some();
        let ca =
            self.ca.or_else(|| (had_tls && self.url.is_empty()).then(|| dir.certificate_file()));
        let mut urls = self.url.into_iter();
        let url = match urls.next() {
            Some(url) => url,
            // With port 0, only the gateway knows where it is.
            None if is_listen_set && settings.listen.port() != 0 => {
                client_url(settings.listen, has_tls)
            }
            None => saved.unwrap_or_else(|| client_url(Settings::default().listen, has_tls)),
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
        let builder = ca.map(Trust::file).transpose()?.into_iter().fold(builder, Builder::trust);
        let url = urls.fold(url, |all, url| format!("{all} or {}", url.trim()));
        match builder.config(config).connect().await {
            Err(Error::Closed(Cause::Gateway { code: code::UNAUTHORIZED, msg })) => {
                bail!("the gateway at {url} refused a token signed with {source}: {msg}")
            }
            Err(Error::Closed(Cause::Transport(cause))) if cause.contains("certificate") => {
                bail!("{cause}; --ca names a private CA, or the gateway's own certificate")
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
