//! Who may read what, and keeping that true when a membership changes or messages are erased.
//!
//! A subscription that rests on a membership is good for the [`Edition`] that the shard knows. An
//! amendment that follows on from it affects one user or one channel. Any other sign of another
//! edition means that one was missed: then the cache goes, and every such subscription is sent
//! nothing until the store has been asked about it again.

use std::collections::VecDeque;

use super::Gateway;
use super::channels::Sighting;
use super::conn::ConnId;
use super::link::Purpose;
use super::subscribe::{Progress, SubKey};
use crate::name::Name;
use crate::rights::{Access, MAY_NOT_READ, Right};
use crate::store::members::{Amendment, Edition};
use crate::store::{Page, Read, Reply, Request, Start};

/// Subscriptions that the store is asked about at once.
const ROUND: usize = 256;

/// What a subscription rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pass {
    Token,
    Member,
    /// A membership that begins beyond the head. The store must be asked about each new message.
    Early,
    /// A membership that may have changed. It waits for its turn to be checked.
    Doubted,
    Checking,
}

impl Pass {
    pub(super) fn is_in_doubt(self) -> bool {
        matches!(self, Self::Doubted | Self::Checking)
    }

    /// That of a member who was given this page.
    pub(super) fn shown_by(page: &Page) -> Self {
        if page.is_early { Self::Early } else { Self::Member }
    }
}

#[derive(Debug, Default)]
pub(super) struct Passes {
    pub edition: Edition,
    /// A key may be stale: its subscription's pass tells.
    doubted: VecDeque<SubKey>,
    /// Checks with the store. The next round waits for them, so no reply is taken for another's.
    checking: usize,
}

impl Passes {
    pub(super) fn can_send(&self) -> bool {
        self.checking == 0 && !self.doubted.is_empty()
    }
}

impl Gateway {
    /// The user whose membership the store must look at, unless the session's token lets it read.
    pub(super) fn reads_as(&mut self, id: ConnId, channel: &str) -> Option<Name> {
        let session = self.conns.open(id);
        let access = session.rights.access(&session.user, Right::Subscribe, channel);
        (access != Access::Granted).then(|| session.user.clone())
    }

    /// Ends a subscription that neither the token nor a membership allows.
    pub(super) fn forbid(&mut self, key: SubKey) {
        self.end_sub(key, 403, MAY_NOT_READ);
    }

    /// Sees what each subscription rests on under the session's new token.
    pub(super) fn review_subs(&mut self, id: ConnId) {
        for (channel, key) in self.conns.open(id).subs.clone() {
            let member = self.reads_as(id, &self.channels[channel].name.clone());
            match (member, &mut self.subs[key as usize].pass) {
                (None, Pass::Token) => {}
                (None, pass) => {
                    *pass = Pass::Token;
                    self.wake(key);
                }
                (Some(_), pass @ Pass::Token) => {
                    *pass = Pass::Member;
                    self.doubt_pass(key);
                }
                (Some(_), _) => {}
            }
        }
    }

    /// Holds a member's subscription back until the store has been asked about it. One that waits
    /// for a reply is left to that, which will show its own edition.
    pub(super) fn doubt_pass(&mut self, key: SubKey) {
        let sub = &mut self.subs[key as usize];
        if matches!(sub.pass, Pass::Member | Pass::Early) && sub.progress != Progress::Locating {
            sub.pass = Pass::Doubted;
            self.passes.doubted.push_back(key);
        }
    }

    pub(super) fn on_amended(&mut self, amendment: &Amendment) {
        if amendment.from != self.passes.edition {
            self.see_hinted_edition(amendment.to);
            return;
        }
        self.passes.edition = amendment.to;
        let channel = self.channels.find(&amendment.channel);
        let Some(user) = &amendment.user else {
            channel.into_iter().for_each(|channel| self.cache.forget(channel));
            return self.cache.free_forgotten();
        };
        let Some((channel, claims)) = channel.zip(self.users.get(user).cloned()) else { return };
        for (_, id) in claims {
            if let Some(key) = self.conns.open(id).sub_on(channel) {
                self.doubt_pass(key);
            }
        }
    }

    /// Takes the edition of a notice, and says whether that is the present one. It may be late.
    pub(super) fn see_hinted_edition(&mut self, edition: Edition) -> bool {
        self.see_edition(edition.max(self.passes.edition));
        edition == self.passes.edition
    }

    /// Takes the edition of a reply.
    pub(super) fn see_edition(&mut self, edition: Edition) {
        if std::mem::replace(&mut self.passes.edition, edition) != edition {
            self.cache.forget_all();
            self.cache.free_forgotten();
            let keys: Vec<_> = self.subs.iter().map(|(key, _)| key as SubKey).collect();
            keys.into_iter().for_each(|key| self.doubt_pass(key));
        }
    }

    pub(super) fn send_pass_checks(&mut self) {
        if !self.passes.can_send() || self.is_paused() {
            return;
        }
        while self.passes.checking < ROUND
            && let Some(key) = self.passes.doubted.pop_front()
        {
            let sub = self.subs.get_mut(key as usize).filter(|sub| sub.pass == Pass::Doubted);
            let Some(sub) = sub else { continue };
            sub.pass = Pass::Checking;
            let read = Read {
                channel: self.channels[sub.channel].name.clone(),
                start: Start::After(sub.position),
                member: Some(self.conns.open(sub.conn).user.clone()),
                limit: 0,
                bytes: 0,
                watch: false,
            };
            self.passes.checking += 1;
            let sighting = self.channels.begin_sighting(sub.channel);
            self.link.ask(Request::Read(read), Purpose::Pass(key, sighting));
        }
    }

    pub(super) fn on_pass_checked(&mut self, key: SubKey, sighting: Sighting, reply: Reply) {
        self.end_sighting(sighting, reply.head());
        self.passes.checking -= 1;
        let sub = self.subs.get(key as usize).filter(|sub| sub.pass == Pass::Checking);
        let Some((id, position)) = sub.map(|sub| (sub.conn, sub.position)) else { return };
        match reply {
            Reply::NotMember => self.forbid(key),
            // A gap has moved it meanwhile, perhaps back to what it may not read.
            Reply::Page(page) if position != page.asked => {
                self.subs[key as usize].pass = Pass::Member;
                self.doubt_pass(key);
            }
            Reply::Page(page) => {
                page.gap().into_iter().for_each(|gap| self.skip_gap(key, gap));
                self.subs[key as usize].pass = Pass::shown_by(&page);
                self.wake(key);
            }
            _ => self.store_away(id, None),
        }
    }
}
