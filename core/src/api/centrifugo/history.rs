//! `history`. Its callers take a short answer for the end, so pages are read until it is full.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::publish::is_key_header;
use super::users::ClientInfo;
use super::{Backend, Error, Exchange, Outcome, Params, raw};
use crate::api::input::checked_channel;
use crate::api::{Call, Response, Work};
use crate::name::Name;
use crate::position::{Gap, Position};
use crate::store::{Read, Reply, Request, Start};

/// Roughly what a publication adds to its `data`, tags and user.
const OVERHEAD: usize = 64;

#[derive(Deserialize)]
struct Page {
    messages: Vec<Message>,
    gap: Option<Gap>,
}

#[derive(Deserialize)]
struct Message {
    offset: u64,
    from: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    data: Box<RawValue>,
}

#[derive(Serialize)]
struct Publication {
    offset: u64,
    data: Box<RawValue>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    info: Option<ClientInfo>,
}

#[derive(Serialize)]
struct History {
    publications: Vec<Publication>,
    offset: u64,
    epoch: String,
}

impl From<Message> for Publication {
    fn from(Message { offset, from, headers: mut tags, data }: Message) -> Self {
        tags.retain(|name, _| !is_key_header(name));
        Self {
            offset,
            data,
            tags,
            info: from.map(|user| ClientInfo { user, client: String::new() }),
        }
    }
}

impl Message {
    fn size(&self) -> usize {
        let tags = self.headers.iter().map(|(name, value)| name.len() + value.len());
        OVERHEAD
            + self.data.get().len()
            + self.from.as_ref().map_or(0, String::len)
            + tags.sum::<usize>()
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn history(&mut self, mut params: Params<'_>) -> Outcome {
        let channel = checked_channel(&params.require::<String>("channel")?)?;
        // Below 0 there is no limit.
        let limit = params.take_whole("limit")?.map_or(0, |n| n.try_into().unwrap_or(usize::MAX));
        let is_reverse = params.take::<bool>("reverse")?.is_some();
        let (mut since, mut their_epoch) = (None, None);
        if let Some(mut position) = params.take::<Params<'_>>("since")? {
            let offset = u64::try_from(position.take_whole("offset")?.unwrap_or(0));
            since = Some(offset.map_err(|_| Error::bad_request("`offset` is below 0"))?);
            their_epoch = position.take::<String>("epoch")?;
            position.end()?;
        }
        params.end()?;

        let (epoch, head) = (self.epoch().await?, self.head(&channel).await?);
        if their_epoch.is_some_and(|theirs| theirs != epoch) {
            return Err(Error::unrecoverable("`since` has the epoch of another store"));
        }
        if since > Some(head + u64::from(is_reverse)) {
            return Err(Error::unrecoverable(&format!(
                "`since` is beyond the head, which is {head}"
            )));
        }
        let publications = match (is_reverse, since) {
            (true, Some(0)) => return Err(Error::bad_request("nothing comes before offset 0")),
            (true, since) => self.backwards(&channel, since.unwrap_or(head + 1), limit).await?,
            (false, since) => self.forwards(&channel, since.unwrap_or(0), head, limit).await?,
        };
        Ok(raw(&History { publications, offset: head, epoch }))
    }

    async fn forwards(
        &mut self,
        channel: &Name,
        mut after: u64,
        head: u64,
        limit: usize,
    ) -> Outcome<Vec<Publication>> {
        let mut found = Vec::new();
        while found.len() < limit && after < head {
            let start = Start::After(Position::trusted(after));
            let Page { messages, gap } = self.page(channel, start, limit - found.len()).await?;
            // Offset 0 asks for whatever is kept.
            if gap.is_some() && after > 0 {
                return Err(Error::unrecoverable(&format!("what followed offset {after} is gone")));
            }
            after = messages.last().map_or(head, |last| last.offset);
            found
                .extend(messages.into_iter().filter(|it| it.offset <= head).map(Publication::from));
        }
        Ok(found)
    }

    async fn backwards(
        &mut self,
        channel: &Name,
        mut before: u64,
        limit: usize,
    ) -> Outcome<Vec<Publication>> {
        let mut found = Vec::new();
        while found.len() < limit && before > 1 {
            let page = self.page(channel, Start::Before(before), limit - found.len()).await?;
            before = page.messages.first().map_or(0, |first| first.offset);
            found.extend(page.messages.into_iter().rev().map(Publication::from));
        }
        Ok(found)
    }

    async fn page(&mut self, channel: &Name, start: Start, wanted: usize) -> Outcome<Page> {
        self.make_room(OVERHEAD)?;
        let read = self.read(channel, start, wanted.min(self.config.limits.page_messages));
        let page: Page = self.ask(Call(Work::Read(read, Default::default()))).await?;
        self.make_room(page.messages.iter().map(Message::size).sum())?;
        Ok(page)
    }

    async fn head(&self, channel: &Name) -> Outcome<u64> {
        let request = Request::Read(self.read(channel, Start::Last(0), 0));
        let respond = |reply: Reply| Some(Response::json(200, &reply.head()?.offset));
        self.ask(Call::ask(request, respond)).await
    }

    fn read(&self, channel: &Name, start: Start, limit: usize) -> Read {
        Read {
            member: None,
            channel: channel.clone(),
            start,
            limit,
            bytes: self.config.limits.page_size,
            watch: false,
        }
    }
}
