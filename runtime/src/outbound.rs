//! The gateway's own requests to other servers.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{Client, ClientBuilder, Response, Url, redirect};

/// A client for requests to `url`, each of which ends within `timeout`. It goes nowhere else: it
/// follows no redirect, and takes no proxy from the environment.
pub(crate) fn client(url: &Url, timeout: Duration) -> reqwest::Result<Client> {
    builder(url, timeout).build()
}

/// The settings of a [`client`].
pub(crate) fn builder(url: &Url, timeout: Duration) -> ClientBuilder {
    // A program that embeds the gateway may have installed a provider of its own.
    _ = std::sync::Arc::unwrap_or_clone(crate::tls::provider()).install_default();
    let builder = Client::builder()
        .user_agent(concat!("moorline/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .no_proxy()
        .connect_timeout(timeout / 2)
        .timeout(timeout);
    // Plain HTTP must work on a system that has no root certificates.
    if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }
}

/// The response's body, or `None` as soon as it is over `limit` bytes.
pub(crate) async fn body(mut response: Response, limit: usize) -> reqwest::Result<Option<Bytes>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body.into()))
}

/// What went wrong at the root, without the URL, which may hold a secret.
pub(crate) fn cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
