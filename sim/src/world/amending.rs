//! The backend changes memberships and erases messages, and asks until it is answered.

use std::collections::BTreeMap;

use moorline_core::api::{Call, MembersQuery, Response};
use serde_json::{Value, json};

use super::World;
use super::backend::Purpose;
use crate::plan::{Channel, Terms};

/// The vault's members, as entries of the HTTP API's list.
#[derive(Default)]
pub(super) struct Roster {
    granted: BTreeMap<String, Value>,
    listed: Vec<Value>,
}

#[derive(Clone, Copy)]
pub(super) enum Amendment {
    Member(u32),
    Erasure(usize),
    List,
}

impl World {
    pub(super) fn set_member(&mut self, user: u32, terms: Option<Terms>) {
        if self.check.is_changing(user) {
            return;
        }
        let (vault, name) = (Channel::Vault.to_string(), format!("u{user}"));
        let next = self.check.known_head(Channel::Vault) + 1;
        let ahead = terms.and_then(|terms| terms.from);
        let from = ahead.map_or(1, |ahead| next.saturating_add_signed(ahead.into()).max(1));
        self.check.change_asked(user, terms.unwrap_or(Terms::NOTHING), from);
        let call = if let Some(Terms { subscribe, publish, signal, .. }) = terms {
            let all = [("subscribe", subscribe), ("publish", publish), ("signal", signal)];
            let rights: Vec<_> = all.iter().filter(|it| it.1).map(|it| it.0).collect();
            let mut entry = json!({ "rights": rights, "from": from });
            let call = Call::grant(&vault, &name, entry.to_string().as_bytes());
            entry["user"] = name.as_str().into();
            self.roster.granted.insert(name, entry);
            call
        } else {
            self.roster.granted.remove(&name);
            Call::withdraw(&vault, &name)
        };
        self.begin_call(call, Purpose::Amend(Amendment::Member(user)));
    }

    pub(super) fn erase(&mut self, channel: Channel, kept: u8) {
        let through = self.check.known_head(channel).saturating_sub(kept.into());
        let erasure = Amendment::Erasure(self.check.erasure_asked(channel, through));
        self.begin_call(Call::erase(&channel.to_string(), through), Purpose::Amend(erasure));
    }

    /// Takes an answer, unless it has the wrong form.
    pub(super) fn on_amended(&mut self, amendment: Amendment, answer: &Response) -> Option<()> {
        match (amendment, answer.status) {
            (Amendment::Member(user), 204) => self.check.change_confirmed(user),
            (Amendment::Erasure(index), 204) => {
                let database = self.setup.webhook.is_none().then(|| self.store.backup());
                self.check.erasure_confirmed(index, database.as_deref());
            }
            (Amendment::Erasure(index), 409) => self.check.erasure_refused(index),
            (Amendment::List, 200) => {
                let list: Value = serde_json::from_slice(&answer.body).ok()?;
                self.roster.listed = list["members"].as_array()?.clone();
            }
            _ => return None,
        }
        Some(())
    }

    /// Every change has been answered. Gives what has not followed from them yet.
    pub(super) fn members_amiss(&mut self) -> Option<(Option<usize>, String)> {
        let is_intruder = |&client: &usize| {
            self.actors[client].readings.iter().any(|reading| reading.channel == Channel::Vault)
                && self.check.is_shut_out(client)
        };
        if let Some(client) = (0..self.actors.len()).find(is_intruder) {
            return Some((Some(client), "it is still subscribed to the vault".into()));
        }
        let Roster { granted, listed } = &self.roster;
        if self.check.has_rolled_back() || granted.values().eq(listed) {
            return None;
        }
        let text = format!("the vault's members are {listed:?}, not {granted:?}");
        let call = Call::members(&Channel::Vault.to_string(), &MembersQuery::default());
        self.begin_call(call, Purpose::Amend(Amendment::List));
        Some((None, text))
    }
}
