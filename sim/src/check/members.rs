//! Who may use the vault, by a token or as a member, and who is refused.
//!
//! A client sees things late, so a frame is not judged by when it arrives. Each connection has a
//! *horizon*: a time of which its earlier frames show that its shard has heard from the store since.

use std::collections::VecDeque;

use super::{Checker, Frame, Promise, require};
use crate::plan::{Channel, Terms};
use crate::tally::Situation;
use crate::{Lookup, Time};

/// What each user has been given, in order. The backend makes one change at a time for a user.
pub(super) type Memberships = Lookup<u32, Vec<Change>>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Change {
    /// A withdrawal allows nothing.
    terms: Terms,
    from: u64,
    asked: Time,
    confirmed: Time,
}

/// What a user has before the first change.
const NONE: Change = Change { terms: Terms::NOTHING, from: 1, asked: 0, confirmed: 0 };

/// One connection's horizon, and when it asked for what has no answer yet.
#[derive(Debug, Default)]
pub(super) struct Asks {
    horizon: Time,
    histories: VecDeque<Time>,
    /// These three are of the vault.
    subscribes: VecDeque<Time>,
    subscription: Option<Time>,
    first_signal: Option<Time>,
}

impl Asks {
    pub(super) fn note(&mut self, now: Time, frame: &Frame<'_>) {
        match (frame.kind, Channel::named(frame.channel)) {
            ("history", _) => self.histories.push_back(now),
            ("subscribe", Some(Channel::Vault)) => self.subscribes.push_back(now),
            ("signal", Some(Channel::Vault)) => _ = self.first_signal.get_or_insert(now),
            _ => {}
        }
    }
}

impl Checker {
    pub(crate) fn is_changing(&self, user: u32) -> bool {
        self.changes(user).last().is_some_and(|change| change.confirmed == Time::MAX)
    }

    pub(crate) fn change_asked(&mut self, user: u32, terms: Terms, from: u64) {
        let change = Change { terms, from, asked: self.now, confirmed: Time::MAX };
        self.note(None, || format!("user u{user} is given {change:?}"));
        self.memberships.entry(user).or_insert_with(|| vec![NONE]).push(change);
    }

    pub(crate) fn change_confirmed(&mut self, user: u32) {
        let change = self.memberships.get_mut(&user).and_then(|all| all.last_mut());
        change.expect("it was asked for").confirmed = self.now;
    }

    fn changes(&self, user: u32) -> &[Change] {
        self.memberships.get(&user).map_or(&[NONE], |all| all)
    }

    /// Whether the user may have had such a membership at some time from `since` until now.
    fn may_have_had(&self, user: u32, since: Time, is_such: impl Fn(&Change) -> bool) -> bool {
        let all = self.changes(user);
        all.iter().enumerate().filter(|(_, change)| is_such(change)).any(|(index, change)| {
            let end = all.get(index + 1).map_or(Time::MAX, |next| next.confirmed);
            let is_restored = |&(backup, _): &(Time, Time)| (change.asked..=end).contains(&backup);
            since <= end || self.rollbacks.iter().any(is_restored)
        })
    }

    /// Whether a membership may have kept the message at this offset from the client in hand.
    pub(super) fn may_be_hidden(&self, channel: Channel, offset: u64) -> bool {
        let session = self.session_in_hand().filter(|_| channel == Channel::Vault);
        session.is_some_and(|it| self.may_have_had(self.user_of(it), 0, |it| offset < it.from))
    }

    /// Whether the client must by now have lost any subscription to the vault.
    pub(crate) fn is_shut_out(&self, client: usize) -> bool {
        self.session_at(client).is_some_and(|session| {
            !self.may_use_vault(session)
                && !self.may_have_had(self.user_of(session), self.now, |it| it.terms.subscribe)
        })
    }

    /// The user has done something that no token of theirs allows.
    fn check_member(
        &mut self,
        user: u32,
        since: Time,
        message: Option<usize>,
        what: &str,
        allows: impl Fn(&Change) -> bool,
    ) {
        if !self.may_have_had(user, since, allows) {
            let was_member = self.memberships.contains_key(&user);
            let promise = if was_member { Promise::Membership } else { Promise::Rights };
            self.fail(promise, message, format!("u{user} has no right to {what}"));
        }
    }

    /// A message is in the vault, whose publisher's token did not allow that.
    pub(super) fn member_published(&mut self, session: usize, message: usize) {
        let (user, since) = (self.user_of(session), self.begun(message));
        self.check_member(user, since, Some(message), "publish it", |it| it.terms.publish);
        self.tally.note(Situation::MemberPublished);
    }

    /// The session got 403 in the vault, for something that it asked at `since` or later.
    pub(super) fn member_refused(&mut self, session: usize, since: Time, op: &str) {
        let lacks = |&Change { terms, .. }: &Change| match op {
            "publish" => !terms.publish,
            "signal" => !terms.publish && !terms.signal,
            _ => !terms.subscribe,
        };
        let has_cause = self.may_have_had(self.user_of(session), since, lacks);
        require!(self, Membership, None, has_cause, "a member's `{op}` got 403");
    }

    /// Moves the horizon by a frame that the session got, and then judges the frame by it.
    pub(super) fn judge_access(&mut self, asks: &mut Asks, session: usize, frame: &Frame<'_>) {
        let channel = Channel::named(frame.channel);
        let (is_vault, user) = (channel == Some(Channel::Vault), self.user_of(session));
        let by_membership = is_vault && !self.may_use_vault(session);
        if frame.kind == "error" {
            let asked = match frame.op {
                "history" => asks.histories.pop_front(),
                // If it could be an answer or the end of a subscription, the earlier time stands.
                "subscribe" if is_vault => {
                    self.tally.add(
                        Situation::Withdrawn,
                        (asks.subscription.is_some() && self.memberships.contains_key(&user))
                            .into(),
                    );
                    asks.subscription.take().or_else(|| asks.subscribes.pop_front())
                }
                "signal" => asks.first_signal,
                _ => None,
            };
            if let Some(asked) = asked.filter(|_| is_vault && frame.code == 403) {
                self.member_refused(session, asked, frame.op);
            }
            return;
        }
        let known = |frame: &Frame<'_>| frame.message().filter(|&it| it < self.next_message());
        let heard = match frame.kind {
            "message" => known(frame).map(|message| self.begun(message)),
            "history" => asks.histories.pop_front(),
            "subscribed" if is_vault => {
                asks.subscription = asks.subscribes.pop_front();
                // With a token, a shard need not ask the store.
                asks.subscription.filter(|_| by_membership)
            }
            "signal" if is_vault => self.signalled(frame),
            "presence" => None,
            _ => return,
        };
        asks.horizon = asks.horizon.max(heard.unwrap_or(0));
        let first = if frame.kind == "message" { Some(frame) } else { frame.messages.first() };
        if let Some((channel, first)) = channel.zip(first) {
            self.check_not_erased(channel, first, asks.horizon);
        }
        if by_membership {
            // What is sent again has been judged, and tells its reader nothing new.
            let offset = first.filter(|it| !it.redelivered).map_or(u64::MAX, |it| it.offset);
            let allows = |it: &Change| it.terms.subscribe && it.from <= offset;
            let (message, what) =
                (first.and_then(Frame::message), format!("this `{}`", frame.kind));
            self.check_member(user, asks.horizon, message, &what, allows);
            self.tally.add(Situation::MemberRead, first.is_some().into());
        }
    }

    /// Judges the sender of a signal in the vault, and gives its time.
    fn signalled(&mut self, signal: &Frame<'_>) -> Option<Time> {
        let (sender, sent) = signal.signaller()?;
        if !self.was_entrusted(sender) {
            self.check_member(sender, sent, None, "signal", |it| {
                it.terms.signal || it.terms.publish
            });
        }
        Some(sent)
    }
}
