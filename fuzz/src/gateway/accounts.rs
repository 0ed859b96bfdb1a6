//! The tokens and sessions of a run, and what each session was told of its publishes.

use std::collections::{BTreeMap, BTreeSet};

use moorline_core::time::Now;
use moorline_core::token::{Claims, Key};

use super::step::{Content, Token};
use crate::fixture::{claims, key};
use crate::ledger::Ledger;
use crate::said::Said;
use crate::scenario::Channel;

#[derive(Default)]
pub(super) struct Accounts {
    pub sessions: Vec<Session>,
    /// Each welcome's session and resume token.
    pub welcomes: Vec<(usize, String)>,
    issued: Vec<Issued>,
    spent: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Issued {
    pub text: String,
    pub kind: Token,
    user: &'static str,
}

pub(super) struct Session {
    pub user: &'static str,
    /// A `seq` is bound to one payload for ever.
    publishes: BTreeMap<u64, Publish>,
}

pub(super) struct Publish {
    pub content: Content,
    pub data: String,
    /// The code of its refusal, or 409 if it is stored.
    outcome: Option<u16>,
}

impl Accounts {
    pub(super) fn issue(&mut self, kind: Token, user: &'static str, now: Now) -> Issued {
        let last = self.issued.iter().rfind(|issued| issued.user == user);
        if let (Token::Replayed, Some(last)) = (kind, last) {
            return last.clone();
        }
        let full = Claims { jti: Some(self.issued.len().to_string()), ..claims(user, now) };
        let text = match kind {
            Token::Full | Token::Replayed => key().sign(&full),
            Token::Brief => key().sign(&Claims { exp: Some(full.iat + 20), ..full }),
            Token::Bare => key().sign(&Claims { subscribe: vec![], publish: vec![], ..full }),
            Token::Forged => Key::new(&[0; 32]).expect("it is long enough").sign(&full),
        };
        self.issued.push(Issued { text, kind, user });
        self.issued[self.issued.len() - 1].clone()
    }

    /// The gateway has accepted `token`.
    pub(super) fn spend(&mut self, token: &Issued) {
        assert_ne!(token.kind, Token::Forged, "a forged token is accepted");
        assert!(self.spent.insert(token.text.clone()), "a token is accepted twice");
    }

    pub(super) fn open(&mut self, user: &'static str) -> usize {
        self.sessions.push(Session { user, publishes: BTreeMap::new() });
        self.sessions.len() - 1
    }

    /// What `seq` is bound to, which is `content` if it is new.
    pub(super) fn bind(&mut self, session: usize, seq: u64, content: Content) -> &Publish {
        let Session { user, publishes } = &mut self.sessions[session];
        let data = content.data(user, &format!("{session}-{seq}"));
        publishes.entry(seq).or_insert(Publish { content, data, outcome: None })
    }
}

impl Session {
    /// The highest `seq` that is known to be used.
    pub(super) fn answered(&self) -> u64 {
        let answered = self.publishes.iter().rfind(|(_, publish)| publish.outcome.is_some());
        answered.map_or(0, |(&seq, _)| seq)
    }

    pub(super) fn take_answer(&mut self, seq: u64, answer: &Said, ledger: &mut Ledger) {
        let publish = self.publishes.get_mut(&seq).expect("only what was sent is answered");
        let outcome = match answer.code {
            410 | 412 => return,
            0 => {
                let id = answer.id.expect("`published` has an id");
                ledger.note(publish.content.channel, answer.offset, id, &publish.data);
                assert!(!answer.duplicate || publish.content.key.is_some(), "{answer:?}");
                409
            }
            code => code,
        };
        assert_eq!(*publish.outcome.get_or_insert(outcome), outcome, "{seq} has two outcomes");
    }

    /// Checks every answer against the whole log.
    pub(super) fn audit(&self, ledger: &Ledger) {
        let mut last = BTreeMap::<Channel, u64>::new();
        for Publish { content, data, outcome } in self.publishes.values() {
            let Some(outcome) = *outcome else { continue };
            if content.key.is_some() && outcome != 409 {
                continue;
            }
            let offset = ledger.confirm(content.channel, data, outcome == 409);
            if let Some(offset) = offset.filter(|_| content.key.is_none()) {
                assert!(last.insert(content.channel, offset) < Some(offset), "{data} overtook");
            }
        }
    }
}
