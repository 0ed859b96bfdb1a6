//! Fetches the issuers' key sets when their [`Fetcher`]s say so, and hands them to the shards.

use std::sync::Arc;

use futures_util::future::join_all;
use moorline_core::issuers::{
    FETCH_TIMEOUT, Fetcher, Issuer, Issuers, KeyReport, MAX_KEY_SET_BYTES,
};
use moorline_core::time::Instant;
use reqwest::{Client, StatusCode, Url};
use tokio::sync::Notify;

use crate::shard::Handle;
use crate::{Error, os, outbound};

pub(super) struct KeySets {
    sources: Vec<Source>,
    /// For each issuer, where a shard says that it lacks a key.
    pub wants: Arc<[Notify]>,
}

struct Source {
    issuer: Issuer,
    url: Url,
    client: Client,
}

impl KeySets {
    pub(super) fn new(issuers: &Issuers) -> Result<Self, Error> {
        let sources = issuers.all().iter().map(|issuer| {
            let unusable = |cause| Error::Issuer { issuer: issuer.issuer.clone(), cause };
            let url = Url::parse(&issuer.jwks_url).map_err(|cause| unusable(cause.to_string()))?;
            let client = outbound::client(&url, FETCH_TIMEOUT).map_err(outbound::cause);
            Ok(Source { issuer: issuer.clone(), client: client.map_err(unusable)?, url })
        });
        Ok(Self {
            sources: sources.collect::<Result<_, Error>>()?,
            wants: issuers.all().iter().map(|_| Notify::new()).collect(),
        })
    }

    /// Never ends, if there is an issuer.
    pub(super) async fn run(self, shards: &[Handle]) {
        let each = self.sources.iter().zip(&*self.wants).enumerate();
        join_all(each.map(|(index, (source, want))| {
            source.follow(want, move |report| {
                shards.iter().for_each(|shard| shard.deliver_keys(index, report.clone()));
            })
        }))
        .await;
    }
}

impl Source {
    async fn follow(&self, want: &Notify, tell: impl Fn(&KeyReport)) {
        let origin = tokio::time::Instant::now();
        let now = || Instant::ORIGIN + origin.elapsed();
        let due = |fetcher: &Fetcher| tokio::time::sleep(fetcher.next_fetch() - now());
        let (mut fetcher, mut last) = (Fetcher::new(&self.issuer, os::random()), None);
        loop {
            let (began, body) = (now(), self.fetch().await);
            let report = fetcher.handle_fetched(began, now(), body);
            // From before the report, which a shard may answer at once.
            let wanted = want.notified();
            tell(&report);
            self.log_change(last.as_ref(), &report);
            last = Some(report);
            tokio::select! {
                () = due(&fetcher) => {}
                () = wanted => {
                    fetcher.handle_wanted();
                    due(&fetcher).await;
                }
            }
        }
    }

    async fn fetch(&self) -> Result<Vec<u8>, String> {
        let request = self.client.get(self.url.clone());
        let response = request.send().await.map_err(outbound::cause)?;
        match response.status() {
            StatusCode::OK => {}
            status if status.is_redirection() => {
                return Err(format!("the answer is {status}, and redirects are not followed"));
            }
            status => return Err(format!("the answer is {status}")),
        }
        let body = outbound::body(response, MAX_KEY_SET_BYTES).await.map_err(outbound::cause)?;
        body.map(Vec::from).ok_or_else(|| format!("the answer is over {MAX_KEY_SET_BYTES} bytes"))
    }

    fn log_change(&self, last: Option<&KeyReport>, report: &KeyReport) {
        let (issuer, keys) = (&self.issuer.issuer, report.keys.count());
        match &report.failure {
            _ if last.is_some_and(|it| it.failure == report.failure && it.keys == report.keys) => {}
            Some(cause) => tracing::warn!(issuer, cause, keys, "cannot fetch the key set"),
            None if keys == 0 => {
                tracing::warn!(issuer, "the key set has no key for RS256, ES256 or EdDSA");
            }
            None => tracing::info!(issuer, keys, "fetched the key set"),
        }
    }
}
