//! No user gets more than their quotas, and none is refused without having come near them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Author, Checker, Publish, require};
use crate::plan::{Channel, Fault, Setup};
use crate::tally::Situation;
use crate::{SECOND, Time};

/// The least that a message counts for, and more than the `headers` of any here.
const LEAST: usize = 64;
/// How long the store may take to learn that a connection has ended, while nothing holds it up.
const NEWS: Time = 5 * SECOND;

#[derive(Debug, Default)]
pub(super) struct Quotas {
    /// Bytes, cursors and sessions. No run lasts for a whole period of publishing.
    most: (usize, usize, usize),
    devices: usize,
    users: BTreeMap<u32, User>,
    /// The users whose tokens intruders have presented, by peer.
    borrowed: BTreeMap<usize, u32>,
    /// Whether a fault may have kept the store from knowing who is connected.
    is_in_the_dark: bool,
}

#[derive(Debug, Default)]
struct User {
    /// The most that all their publishes could count for, and the least that those stored do.
    offered: usize,
    stored: usize,
    /// By client and channel: the cursors that were asked for, and those seen to exist.
    asked_cursors: BTreeSet<(usize, Channel)>,
    cursors: BTreeSet<(usize, Channel)>,
    /// Each `hello` without a resume token, which may have opened a session.
    openings: usize,
    /// Connections that have sent a `hello`, and when some of them ended.
    greeted: usize,
    ended: Vec<Time>,
}

impl Quotas {
    pub(super) fn new(setup: &Setup) -> Self {
        let quotas = &setup.gateway.quotas;
        let most = (quotas.publish_size, quotas.cursors, quotas.sessions);
        Self { most, devices: setup.devices, ..Self::default() }
    }

    pub(super) fn note_fault(&mut self, fault: Fault) {
        let is_plain = matches!(fault, Fault::Cut(..) | Fault::Storm | Fault::CrashClient(..));
        self.is_in_the_dark |= !is_plain;
    }
}

impl Checker {
    /// The user of the client in hand.
    fn user(&mut self) -> &mut User {
        let (peer, quotas) = (self.peer.unwrap_or_default(), &mut self.quotas);
        let user = quotas.borrowed.get(&peer).copied().unwrap_or((peer / quotas.devices) as u32);
        quotas.users.entry(user).or_default()
    }

    pub(super) fn offered(&mut self, publish: &Publish) {
        if let Author::User(user) = publish.author {
            self.quotas.users.entry(user).or_default().offered += publish.size + LEAST;
        }
    }

    /// A call has two more headers than any other publish here.
    pub(crate) fn offered_call(&mut self) {
        self.user().offered += 2 * LEAST;
    }

    pub(super) fn charge(&mut self, message: usize, author: Author, size: usize) {
        let Author::User(user) = author else { return };
        let user = self.quotas.users.entry(user).or_default();
        user.stored += size.max(LEAST);
        let holds = user.stored <= self.quotas.most.0 || !self.rollbacks.is_empty();
        require!(self, Quotas, Some(message), holds, "it was stored beyond its user's quota");
    }

    pub(super) fn over_quota(&mut self, message: Option<usize>, user: u32) {
        let holds = self.quotas.users.entry(user).or_default().offered > self.quotas.most.0;
        require!(self, Quotas, message, holds, "it got 429, though its user had room");
    }

    pub(super) fn cursor_asked(&mut self, channel: Channel) {
        let client = self.peer.unwrap_or_default();
        self.user().asked_cursors.insert((client, channel));
    }

    pub(super) fn cursor_refused(&mut self) {
        let holds = self.user().asked_cursors.len() > self.quotas.most.1;
        require!(self, Quotas, None, holds, "a cursor got 429, though its user had room");
        self.tally.note(Situation::TooManyCursors);
    }

    pub(super) fn cursor_used(&mut self, client: usize, channel: Channel) {
        self.user().cursors.insert((client, channel));
        let holds = self.user().cursors.len() <= self.quotas.most.1 || !self.rollbacks.is_empty();
        require!(self, Quotas, None, holds, "a cursor in {channel} is beyond its user's quota");
    }

    /// The intruder that is this peer has a token of this user's.
    pub(crate) fn lend_token(&mut self, peer: usize, token: &str) {
        self.quotas.borrowed.extend(self.origin(token).map(|(user, _)| (peer, user)));
    }

    pub(super) fn greeted(&mut self, is_opening: bool) {
        let user = self.user();
        user.greeted += 1;
        user.openings += usize::from(is_opening);
    }

    pub(super) fn greeter_left(&mut self) {
        let now = self.now;
        self.user().ended.push(now);
    }

    /// Whether the client's session may have been ended to make way for another.
    pub(super) fn may_have_made_way(&mut self) -> bool {
        let is_crowded = self.user().openings > self.quotas.most.2;
        self.tally.add(Situation::MadeWay, is_crowded.into());
        is_crowded
    }

    /// A session has ended under its connection, which only a crowd of connected ones may cause.
    pub(super) fn ended_while_connected(&mut self) {
        let (now, user) = (self.now, self.user());
        let recent = user.greeted - user.ended.iter().filter(|&&at| at + NEWS < now).count();
        let holds = recent > self.quotas.most.2 || self.quotas.is_in_the_dark;
        require!(self, Quotas, None, holds, "a connected session made way while another was idle");
    }
}
