//! When a session must be in a room or online, and when it must not, by what its client did.
//!
//! Clients see things late, so each answer errs on the side of excusing the gateway.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checker, Frame};
use crate::plan::{Channel, Fault, Setup};
use crate::{MS, SECOND, Time};

/// A room, or `None` for being online.
pub(crate) type Where = Option<Channel>;

/// For a frame to arrive, a commit to be made and the store's sweep to come round.
const MARGIN: Time = 3 * SECOND;

#[derive(Debug, Default)]
pub(super) struct Stays {
    sessions: BTreeMap<String, Visitor>,
    /// The session that each client was last welcomed to.
    by_peer: BTreeMap<usize, String>,
    grace: Time,
    lease: Time,
    /// The longest that a commit takes.
    commit: Time,
    clients: usize,
    sites: usize,
    /// Sites whose connections may have ended long before, or after, their clients knew.
    obscured: BTreeSet<usize>,
    /// The time for which the store may have kept shards from saying who is there.
    troubled: Time,
    has_crashed: bool,
    pub has_stopped: bool,
    /// Whether the quota of sessions is low enough to end some.
    pub is_cramped: bool,
    /// Whether presence or events are on. If not, nothing is kept here.
    is_on: bool,
}

#[derive(Debug, Default)]
pub(super) struct Visitor {
    pub user: String,
    pub welcomed: Time,
    pub said_bye: bool,
    /// When it was seen to be over.
    pub ended: Option<Time>,
    peer: usize,
    /// Whether a copy of its client has had it.
    is_shared: bool,
    /// Its connections that are open, welcomed or not, and by when the last one's end was read.
    connections: (usize, Time),
    /// Its rights last at least until then.
    rights_end: Time,
    /// Whether they may ever have run out.
    has_lapsed: bool,
    stays: BTreeMap<Where, Stay>,
}

#[derive(Debug, Default)]
struct Stay {
    /// When it was first seen to be there.
    since: Option<Time>,
    /// When it lost the connection on which it was, unless it is there again.
    away: Option<Time>,
    longest_away: Time,
    /// Whether it has ever asked to leave.
    has_left: bool,
    /// When that was confirmed, unless it has asked to come back.
    left: Option<Time>,
}

/// One connection's part in this.
#[derive(Debug, Default)]
pub(crate) struct Visit {
    /// The session that it has, or asked to resume.
    pub session: Option<String>,
    /// When it last asked for new rights.
    asked: Time,
}

impl Stays {
    pub(super) fn new(setup: &Setup) -> Self {
        let timeouts = &setup.gateway.timeouts;
        Self {
            grace: timeouts.grace.as_micros() as Time,
            lease: timeouts.lease.as_micros() as Time,
            commit: setup.commit * MS,
            clients: setup.clients,
            sites: setup.sites,
            is_cramped: setup.gateway.quotas.sessions < 100,
            is_on: setup.rooms || !setup.gateway.events.kinds.is_empty(),
            ..Self::default()
        }
    }

    pub(super) fn note_fault(&mut self, fault: Fault) {
        match fault {
            Fault::Stall(site, ..) | Fault::BlackHole(site, _) => {
                self.obscured.insert(site % self.sites);
            }
            Fault::Straggle(client, ..) | Fault::Freeze(client, _) | Fault::Twin(client) => {
                self.obscured.insert(client % self.clients % self.sites);
            }
            Fault::Vanish(..) => self.obscured.extend(0..self.sites),
            Fault::CrashShard(..) | Fault::CrashNode(_) | Fault::StopShard(..) => {
                self.has_crashed = true;
                self.has_stopped |= matches!(fault, Fault::StopShard(..));
            }
            Fault::Drain(..) => self.has_crashed = true,
            // The old lease is left to run out, waits end early, and a paused shard tells nothing.
            Fault::Takeover(.., pause) => {
                (self.has_crashed, self.has_stopped) = (true, true);
                self.troubled += pause * MS;
            }
            _ => {}
        }
    }

    pub(super) fn sessions(&self) -> &BTreeMap<String, Visitor> {
        &self.sessions
    }

    fn of(&mut self, visit: &Visit) -> Option<&mut Visitor> {
        self.sessions.get_mut(visit.session.as_ref()?)
    }

    fn is_obscure(&self, visitor: &Visitor) -> bool {
        visitor.is_shared || self.obscured.contains(&(visitor.peer % self.sites))
    }
}

impl Visitor {
    fn arrive(&mut self, place: Where, now: Time) {
        let stay = self.stays.entry(place).or_default();
        stay.since.get_or_insert(now);
        stay.longest_away = stay.longest_away.max(stay.away.take().map_or(0, |away| now - away));
    }

    fn go_away(&mut self, now: Time) {
        self.stays.values_mut().for_each(|stay| _ = stay.away.get_or_insert(now));
    }
}

impl Checker {
    /// The store is away until then, or has just started again.
    pub(super) fn note_trouble(&mut self, until: Time) {
        self.stays.troubled += until.saturating_sub(self.now) + MARGIN;
    }

    pub(super) fn visitor_sent(&mut self, visit: &mut Visit, frame: &Frame<'_>) {
        if frame.kind == "hello" && frame.resume.is_some() {
            visit.session = self.peer.and_then(|peer| self.stays.by_peer.get(&peer)).cloned();
            self.stays.of(visit).into_iter().for_each(|visitor| visitor.connections.0 += 1);
        }
        if let "hello" | "refresh" = frame.kind {
            visit.asked = self.now;
        }
        let Some(visitor) = self.stays.of(visit) else { return };
        let place = Channel::named(frame.channel);
        match frame.kind {
            "subscribe" => visitor.stays.entry(place).or_default().left = None,
            "unsubscribe" => visitor.stays.entry(place).or_default().has_left = true,
            "bye" => visitor.said_bye = true,
            _ => {}
        }
    }

    pub(super) fn visitor_got(&mut self, visit: &mut Visit, frame: &Frame<'_>) {
        let (now, peer) = (self.now, self.peer.unwrap_or_default());
        if frame.kind == "welcome" && self.stays.is_on {
            let new = || Visitor {
                user: frame.user.into(),
                welcomed: now,
                rights_end: Time::MAX,
                peer,
                ..Visitor::default()
            };
            let visitor = self.stays.sessions.entry(frame.session.into()).or_insert_with(new);
            visitor.is_shared |= visitor.peer != peer;
            visitor.connections.0 +=
                usize::from(visit.session.replace(frame.session.into()).is_none());
            visitor.arrive(None, now);
            self.stays.by_peer.insert(peer, frame.session.into());
        }
        let Some(visitor) = self.stays.of(visit) else { return };
        let place = Channel::named(frame.channel);
        match frame.kind {
            "welcome" | "refreshed" => {
                visitor.has_lapsed |= visitor.rights_end <= now;
                visitor.rights_end = visit.asked + frame.expires_in_ms * MS;
            }
            "presence" => visitor.arrive(place, now),
            "unsubscribed" => visitor.stays.entry(place).or_default().left = Some(now),
            "error" if frame.op == "subscribe" => {
                visitor.stays.entry(place).or_default().has_left = true;
            }
            _ => {}
        }
    }

    pub(super) fn visitor_closed(&mut self, visit: &Visit, code: u16) {
        if let Some(visitor) = self.stays.of(visit)
            && (code == 4403 || (code == 1000 && visitor.said_bye))
        {
            visitor.ended.get_or_insert(self.now);
        }
    }

    /// The gateway reads the connection's end only after its `unanswered` publishes, each of which
    /// may wait for a commit that is under way and then take one.
    pub(super) fn visitor_hung_up(&mut self, visit: &Visit, unanswered: usize) {
        let noticed = self.now + unanswered as Time * 2 * self.stays.commit;
        if let Some(visitor) = self.stays.of(visit) {
            visitor.connections = (visitor.connections.0 - 1, noticed.max(visitor.connections.1));
            visitor.go_away(self.now);
        }
    }

    /// The client's session, and its user.
    pub(crate) fn session_of(&self, peer: usize) -> Option<(&str, &str)> {
        let session = self.stays.by_peer.get(&peer)?;
        Some((&self.stays.sessions[session].user, session))
    }

    /// Whether this session of `user` has ever asked to be in the room.
    pub(super) fn has_asked_in(&self, user: &str, session: &str, room: Channel) -> bool {
        let visitor = self.stays.sessions.get(session);
        visitor.is_some_and(|it| it.user == user && it.stays.contains_key(&Some(room)))
    }

    /// Since when the session has been there, unless it may at some time have had cause to leave.
    pub(super) fn steady_since(&self, session: &str, place: Where) -> Option<Time> {
        let stays = &self.stays;
        let visitor = stays.sessions.get(session)?;
        let stay = visitor.stays.get(&place)?;
        let away = stay.longest_away.max(stay.away.map_or(0, |away| self.now - away));
        let may_have_ended =
            visitor.said_bye || self.may_be_revoked(&visitor.user) || stays.is_cramped;
        let may_lack_right = visitor.has_lapsed
            || visitor.rights_end <= self.now
            || self.was_skewed()
            || place == Some(Channel::Vault);
        let has_cause = stay.has_left
            || may_have_ended
            || (place.is_some() && may_lack_right)
            || away + stays.troubled + SECOND > stays.grace
            || stays.is_obscure(visitor)
            || !self.rollbacks.is_empty();
        stay.since.filter(|_| !has_cause).map(|since| since + stays.troubled)
    }

    /// When the session must be gone from there at the latest, if it must.
    pub(super) fn gone_by(&self, session: &str, place: Where) -> Option<Time> {
        let stays = &self.stays;
        let visitor = stays.sessions.get(session).filter(|_| self.rollbacks.is_empty())?;
        let is_clear = !stays.is_obscure(visitor);
        let left = visitor.stays.get(&place).and_then(|stay| stay.left);
        let left = left.filter(|_| is_clear && stays.troubled == 0 && !stays.has_crashed);

        let (open, dropped) = visitor.connections;
        let lease = if stays.has_crashed || stays.troubled > 0 { stays.lease } else { 0 };
        let lapsed = dropped + lease + stays.grace * 6 / 5 + stays.troubled + MARGIN;
        let lapsed = (is_clear && open == 0).then_some(lapsed);
        [visitor.ended, left.map(|left| left + SECOND), lapsed].into_iter().flatten().min()
    }
}
