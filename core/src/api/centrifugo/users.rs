//! `presence`, `presence_stats` and `disconnect`. What Centrifugo calls a client is our session.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::{Backend, Error, Exchange, Outcome, Params, raw};
use crate::api::{Call, Presence, PresenceQuery};
use crate::store::Selection;

/// What Centrifugo closes with unless told otherwise. Its clients then stay away, as ours do at 4403.
const USUAL_CLOSE: (u32, &str) = (3503, "force disconnect");

#[derive(Serialize)]
pub(super) struct ClientInfo {
    pub user: String,
    pub client: String,
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn presence(&mut self, params: Params<'_>) -> Outcome {
        self.make_room(1)?;
        let room = self.roll(params, PresenceQuery::MOST).await?;
        if room.sessions > room.members.len() as u64 {
            let cause =
                format!("the room has {} sessions; page through it with /v1", room.sessions);
            return Err(Error::not_available(&cause));
        }
        let clients = room.members.iter().map(|member| {
            let client = member.session.to_string();
            (client.clone(), ClientInfo { user: member.user.to_string(), client })
        });
        let result = raw(&BTreeMap::from([("presence", clients.collect::<BTreeMap<_, _>>())]));
        self.make_room(result.get().len()).map(|()| result)
    }

    pub(super) async fn presence_stats(&mut self, params: Params<'_>) -> Outcome {
        let room = self.roll(params, 0).await?;
        Ok(raw(&json!({"num_clients": room.sessions, "num_users": room.users})))
    }

    async fn roll(&self, mut params: Params<'_>, limit: usize) -> Outcome<Presence> {
        let channel: String = params.require("channel")?;
        params.end()?;
        let query = PresenceQuery { limit: Some(limit), ..PresenceQuery::default() };
        self.ask(Call::presence(self.config, &channel, query)?).await
    }

    pub(super) async fn disconnect(&mut self, mut params: Params<'_>) -> Outcome {
        let user: String = params.require("user")?;
        let selection = Selection {
            only: params.take("client")?,
            except: params.take("whitelist")?.unwrap_or_default(),
        };
        if let Some(mut close) = params.take::<Params<'_>>("disconnect")? {
            let (code, reason) = (close.take::<u32>("code")?, close.take::<String>("reason")?);
            close.end()?;
            if code.is_some_and(|code| code != USUAL_CLOSE.0)
                || reason.is_some_and(|reason| reason != USUAL_CLOSE.1)
            {
                let cause = "Moorline cannot honour `disconnect`: it always closes with 4403";
                return Err(Error::not_available(cause));
            }
        }
        params.end()?;
        self.ask::<()>(Call::disconnect(&user, selection)?).await?;
        Ok(raw(&json!({})))
    }
}
