//! `publish` and `broadcast`. Tags become headers, and so does the idempotency key.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Backend, Envelope, Error, Exchange, MAX_PARTS, Outcome, Params, raw};
use crate::api::{Call, Failure};
use crate::dedup::Author;
use crate::store::Append;
use crate::wire::{Draft, KEY_HEADERS};

/// A request's publications, in order.
#[derive(Default)]
pub(super) struct Publications {
    /// Each one's offset. It is 0 for those that still wait.
    results: Vec<Outcome<u64>>,
    /// Those that wait for a commit, and their places in `results`.
    waiting: (Append, Vec<usize>),
}

struct Content<'a> {
    data: &'a RawValue,
    headers: Option<Box<RawValue>>,
}

/// A result of our own batch.
#[derive(Deserialize)]
#[serde(untagged)]
enum Receipt {
    Stored { offset: u64 },
    Refused(Failure),
}

#[derive(Serialize)]
pub(super) struct Place<'a> {
    offset: u64,
    epoch: &'a str,
}

pub(super) fn is_key_header(name: &str) -> bool {
    KEY_HEADERS.iter().any(|header| header.eq_ignore_ascii_case(name))
}

impl<'a> Content<'a> {
    fn from_rest(mut params: Params<'a>) -> Outcome<Self> {
        let data = params.take_raw("data");
        let mut headers: BTreeMap<String, String> = params.take("tags")?.unwrap_or_default();
        if let Some(name) = headers.keys().find(|name| is_key_header(name)) {
            let cause = format!("the tag `{name}` would act as a key; use `idempotency_key`");
            return Err(Error::bad_request(&cause));
        }
        headers.extend(params.take("idempotency_key")?.map(|key| ("Idempotency-Key".into(), key)));
        params.end()?;
        let data = data.ok_or_else(|| Error::bad_request("`data` is missing"))?;
        Ok(Self { data, headers: (!headers.is_empty()).then(|| raw(&headers)) })
    }
}

impl<B: Backend> Exchange<'_, B> {
    /// Gives the publication's place among the request's.
    pub(super) async fn publish(&mut self, mut params: Params<'_>) -> Outcome<usize> {
        let channel = params.require("channel")?;
        Ok(self.add(vec![channel], &Content::from_rest(params)?).await?.start)
    }

    pub(super) async fn broadcast(&mut self, mut params: Params<'_>) -> Outcome<Range<usize>> {
        let channels = params.require("channels")?;
        self.add(channels, &Content::from_rest(params)?).await
    }

    async fn add(&mut self, channels: Vec<String>, content: &Content<'_>) -> Outcome<Range<usize>> {
        let first = self.publications.results.len();
        if first + channels.len() > MAX_PARTS {
            return Err(Error::bad_request(&format!(
                "a request makes at most {MAX_PARTS} publications"
            )));
        }
        // Asked first, so that its failure cannot hide a publication that was stored.
        self.epoch().await?;
        for channel in channels {
            let Publications { results, waiting: (append, places) } = &mut self.publications;
            if append.groups().next().is_none() {
                append.begin(None);
            }
            let pushed = Draft::new(&channel, content.data, content.headers.as_deref())
                .and_then(|draft| append.push(self.config, Author::Api(None), 0, &draft));
            places.extend(pushed.is_ok().then_some(results.len()));
            results.push(pushed.map(|()| 0).map_err(|refusal| Failure::from(refusal).into()));
            // A broadcast copies its `data` for each channel, so it is not gathered whole.
            if append.weight() >= self.config.buffers.commit_size {
                self.commit().await;
            }
        }
        Ok(first..self.publications.results.len())
    }

    /// Stores the publications that wait.
    pub(super) async fn commit(&mut self) {
        let (append, places) = mem::take(&mut self.publications.waiting);
        if places.is_empty() {
            return;
        }
        let receipts: Outcome<Vec<Receipt>> = self.ask(Call::append(append)).await;
        for (index, place) in places.into_iter().enumerate() {
            self.publications.results[place] = match receipts.as_ref().map(|all| &all[index]) {
                Ok(Receipt::Stored { offset }) => Ok(*offset),
                Ok(Receipt::Refused(failure)) => Err(failure.clone().into()),
                Err(error) => Err(error.clone()),
            };
        }
    }

    pub(super) fn published(&self, index: usize) -> Outcome<Place<'_>> {
        let Some(Ok(epoch)) = &self.epoch else { unreachable!("a publication needs the epoch") };
        Ok(Place { offset: self.publications.results[index].clone()?, epoch })
    }

    pub(super) fn broadcast_result(&self, range: Range<usize>) -> Box<RawValue> {
        let responses: Vec<_> = range.map(|index| Envelope::from(self.published(index))).collect();
        raw(&BTreeMap::from([("responses", responses)]))
    }
}
