//! A draft as the engine's tables.

pub(super) mod backlog;
mod cursors;
mod ledger;
pub(super) mod logs;
mod members;
mod seats;
mod sessions;
pub(super) mod tokens;

use moorline_core::id::MessageId;
use moorline_core::name::Name;
use moorline_core::store::Notice;
use moorline_core::store::engine::watchers::Topic;
use moorline_core::store::engine::{Tables, Transaction};

use super::draft::{Draft, Halt, Step};
use super::layout::{Duty, Holdings, Key};
use super::notices;

/// The milliseconds for which a duty is taken, and those left at which it is renewed. Another node
/// looks once a second, so it has a dead one's duties within 7 s.
const DUTY: u64 = 6000;
const RENEWAL: u64 = 4000;

impl Tables for Draft<'_> {}

impl Transaction for Draft<'_> {
    type Error = Halt;

    fn serial(&mut self, previous: u64) -> MessageId {
        self.last_id = self.last_id.max(previous) + 1;
        MessageId::new(self.last_id).expect("it is above another number")
    }

    fn tell(&mut self, topic: Topic<'_>, notice: impl FnOnce() -> Notice) {
        let list = &mut self.effects.notices[usize::from(topic != Topic::All)];
        list.push((notices::name(topic), notices::encode(&notice())));
    }

    fn touch(&mut self) -> Step {
        self.effects.is_touched = true;
        Ok(())
    }

    fn epoch(&mut self) -> Step<MessageId> {
        let field = Key::Meta.at(b"epoch");
        if let Some(epoch) = self.get(&field)?.and_then(MessageId::new) {
            return Ok(epoch);
        }
        let epoch = self.serial(0);
        self.put(field, Some(&epoch.get())).map(|_| epoch)
    }
}

impl Draft<'_> {
    /// Takes or renews a duty, unless another node has it. Says whether it is this node's.
    pub(super) fn take_duty(&mut self, name: &Name) -> Step<bool> {
        let (field, node, now) = (Key::Duties.at(name), self.node.id, self.time.steady);
        let duty = self.get::<Duty>(&field)?.filter(|duty| duty.expires > now);
        let is_ours = duty.is_none_or(|duty| duty.node == node);
        if is_ours && duty.is_none_or(|duty| duty.expires <= now + RENEWAL) {
            self.put(field, Some(&Duty { node, expires: now + DUTY }))?;
        }
        self.effects.duties.push((name.clone(), is_ours));
        Ok(is_ours)
    }

    /// Gives up this node's duties.
    pub(super) fn resign(&mut self) -> Step {
        for field in self.node.duties.iter().map(|name| Key::Duties.at(name)) {
            if self.get::<Duty>(&field)?.is_some_and(|duty| duty.node == self.node.id) {
                self.put::<Duty>(field, None)?;
            }
        }
        Ok(())
    }

    fn holdings(&mut self, user: &str) -> Step<Holdings> {
        Ok(self.get(&Key::Holdings.at(user))?.unwrap_or_default())
    }

    fn add_holdings(&mut self, user: &str, sessions: i64, cursors: i64) -> Step {
        let old = self.holdings(user)?;
        let new = Holdings {
            sessions: old.sessions.saturating_add_signed(sessions),
            cursors: old.cursors.saturating_add_signed(cursors),
        };
        self.put(Key::Holdings.at(user), (new != Holdings::default()).then_some(&new)).map(drop)
    }
}
