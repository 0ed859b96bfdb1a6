//! One connection as its client sees it: what it has asked, and what it may therefore be told.

use std::collections::VecDeque;

use moorline_core::position::Position;

use super::accounts::{Accounts, Issued};
use super::step::{Start, Token};
use crate::ledger::Ledger;
use crate::said::Said;
use crate::scenario::Channel;

#[derive(Default)]
pub(super) struct Conn {
    pub shard: usize,
    pub socket: usize,
    pub session: usize,
    pub split: Option<u8>,
    pub next_seq: u64,
    /// The token of its `hello`.
    pub token: Option<Issued>,
    /// The highest `seq` that had been answered when it said `hello`.
    pub answered_before: u64,
    /// The connections that had the session then.
    pub replaces: Vec<usize>,
    pub is_welcomed: bool,
    /// Whether the session is known to have been resumed elsewhere, or revoked.
    pub is_ousted: bool,
    /// Whether its rights are known to be none.
    pub is_bare: bool,
    /// Each unanswered `seq`, and whether it was sent after the connection was ousted.
    pub publishes: VecDeque<(u64, bool)>,
    pub refreshes: VecDeque<Issued>,
    pub heartbeats: usize,
    pub channels: [Follow; 3],
}

/// A connection's dealings with one channel.
#[derive(Default)]
pub(super) struct Follow {
    pub asked: VecDeque<Ask>,
    /// The highest offset that it has acked.
    pub acked: u64,
    /// The highest position that any of its subscriptions has reached.
    reached: u64,
    /// Whether the 403 that ended a subscription may also have answered a `subscribe` that replaced it.
    may_be_answered: bool,
    pub subscription: Option<Subscription>,
}

#[derive(Debug)]
pub(super) enum Ask {
    Subscribe(Subscription),
    Unsubscribe,
    History { before: u64, limit: usize },
}

#[derive(Debug)]
pub(super) struct Subscription {
    pub start: Start,
    /// What `after` said, and once it has started, the last message received.
    pub position: Option<Position>,
    /// With a cursor, how many messages may be unacknowledged.
    pub window: Option<usize>,
    pub redeliver: bool,
    pub received: Vec<u64>,
    /// Whether a message has come since this was last cleared.
    pub has_news: bool,
}

impl Conn {
    pub(super) fn take(&mut self, said: &Said, accounts: &mut Accounts, ledger: &mut Ledger) {
        match (&*said.kind, &*said.op) {
            ("error", _) if said.code >= 1000 => {}
            ("welcome", _) => self.take_welcome(said, accounts),
            _ if !self.is_welcomed => panic!("{said:?} comes before the welcome"),
            ("published", _) | ("error", "publish") => {
                let (seq, is_void) = self.publishes.pop_front().expect("one answer to a publish");
                assert_eq!(said.seq.0, seq.to_string(), "an answer is out of order");
                assert!(!is_void, "an ousted connection is served: {said:?}");
                accounts.sessions[self.session].take_answer(seq, said, ledger);
            }
            ("refreshed", _) | ("error", "refresh") => {
                let token = self.refreshes.pop_front().expect("one answer to a refresh");
                if said.code == 0 {
                    self.spend(&token, accounts);
                }
            }
            ("heartbeat_ack", _) => {
                self.heartbeats = self.heartbeats.checked_sub(1).expect("one ack to a heartbeat");
            }
            ("heartbeat", _) | ("error", "" | "signal" | "ack") => {}
            (kind, _) => {
                let channel = Channel::named(&said.channel);
                let may_read = match channel {
                    Channel::Inbox => accounts.sessions[self.session].user == "ann",
                    _ => !self.is_bare,
                };
                // An ack that follows a refresh is taken under the old rights, and answered after it.
                let tells_nothing = matches!(kind, "error" | "unsubscribed" | "acked");
                assert!(may_read || tells_nothing, "no right: {said:?}");
                self.channels[channel as usize].take(channel, said, ledger);
            }
        }
    }

    fn take_welcome(&mut self, welcome: &Said, accounts: &mut Accounts) {
        assert!(!self.is_welcomed, "a second welcome");
        assert!(welcome.last_seq >= self.answered_before, "`last_seq` went back");
        self.is_welcomed = true;
        self.next_seq = self.next_seq.max(welcome.last_seq + 1);
        accounts.welcomes.push((self.session, welcome.resume.clone()));
        if let Some(token) = self.token.take() {
            self.spend(&token, accounts);
        }
    }

    fn spend(&mut self, token: &Issued, accounts: &mut Accounts) {
        accounts.spend(token);
        self.is_bare = token.kind == Token::Bare;
    }

    /// Checks a connection that is still open once the faults have stopped.
    pub(super) fn assert_served(&self, ledger: &Ledger) {
        assert!(self.is_welcomed && !self.is_ousted, "the connection should have closed");
        let owed = (self.publishes.len(), self.refreshes.len(), self.heartbeats);
        assert_eq!(owed, (0, 0, 0), "publishes, refreshes or heartbeats have no answer");
        for (channel, follow) in Channel::ALL.into_iter().zip(&self.channels) {
            let is_answered = follow.asked.len() <= usize::from(follow.may_skip());
            assert!(is_answered, "{:?} has no answer", follow.asked);
            if let Some(position) = follow.position() {
                assert_eq!(position.offset, ledger.head(channel), "{channel:?} is not delivered");
            }
        }
    }
}

impl Follow {
    pub(super) fn position(&self) -> Option<Position> {
        self.subscription.as_ref()?.position
    }

    /// Whether the oldest request may have had its answer.
    fn may_skip(&self) -> bool {
        self.may_be_answered && matches!(self.asked.front(), Some(Ask::Subscribe(_)))
    }

    fn take(&mut self, channel: Channel, said: &Said, ledger: &mut Ledger) {
        match (&*said.kind, &mut self.subscription) {
            ("message" | "gap" | "signal", None) => panic!("{said:?} without a subscription"),
            ("message", Some(subscription)) => {
                ledger.note_message(said);
                subscription.take_message(said, self.acked);
            }
            ("gap", Some(subscription)) => subscription.take_gap(channel, said),
            ("signal", _) => {}
            ("acked", _) => assert!(said.offset <= self.reached, "it was never sent: {said:?}"),
            // Only a refresh can take away the right to a channel that is being read.
            ("error", Some(_)) if said.op == "subscribe" && said.code == 403 => {
                self.subscription = None;
                self.may_be_answered = matches!(self.asked.front(), Some(Ask::Subscribe(_)));
            }
            _ => self.take_answer(said, ledger),
        }
        self.reached = self.reached.max(self.position().unwrap_or_default().offset);
    }

    fn take_answer(&mut self, said: &Said, ledger: &mut Ledger) {
        if self.may_skip() && !said.answers("subscribed", "subscribe") {
            self.may_be_answered = false;
            self.asked.pop_front();
        }
        match self.asked.pop_front() {
            Some(Ask::Subscribe(mut asked)) if said.kind == "subscribed" => {
                assert!(asked.position.is_none_or(|at| at.agrees_with(said.position)), "{said:?}");
                asked.position = Some(said.position);
                self.subscription = Some(asked);
            }
            Some(Ask::Subscribe(_)) if said.op == "subscribe" => {}
            Some(Ask::Unsubscribe) if said.kind == "unsubscribed" => self.subscription = None,
            Some(Ask::History { before, limit }) if said.answers("history", "history") => {
                assert!(said.messages.len() <= limit, "{said:?}");
                assert!(said.messages.iter().all(|message| message.offset < before), "{said:?}");
                ledger.note_page(said);
            }
            asked => panic!("{asked:?} is answered with {said:?}"),
        }
    }
}

impl Subscription {
    fn take_message(&mut self, message: &Said, acked: u64) {
        if message.redelivered {
            return assert!(self.redeliver && self.received.contains(&message.offset));
        }
        let last = self.position.replace(Position { offset: message.offset, id: message.id });
        assert_eq!(last.map(|last| last.offset + 1), Some(message.offset), "a silent gap");
        self.received.push(message.offset);
        self.has_news = true;
        let unacknowledged = self.received.iter().filter(|&&offset| offset > acked).count();
        assert!(self.window.is_none_or(|most| unacknowledged <= most), "the window is overrun");
    }

    fn take_gap(&mut self, channel: Channel, gap: &Said) {
        let last = self.position.replace(gap.position).expect("it has started");
        let was_lost = matches!(self.start, Start::After(_) | Start::Foreign(_));
        let has_expired = channel == Channel::Short && gap.position.offset > last.offset;
        assert!(has_expired || was_lost && self.received.is_empty(), "no cause for {gap:?}");
    }
}
