//! The store as the engine's tables. The other parts of them are with their topics.

use moorline_core::id::MessageId;
use moorline_core::store::Notice;
use moorline_core::store::engine::watchers::Topic;
use moorline_core::store::engine::{Engine, Tables, Transaction};

use super::{Error, Result, Store, db};

impl Store {
    /// Has the engine do something in the transaction in hand.
    pub(super) fn decide<V>(&mut self, work: impl FnOnce(&mut Engine<'_, Self>) -> V) -> V {
        let (config, time) = (self.config.clone(), self.time);
        work(&mut Engine::new(self, &config, time))
    }
}

impl Tables for Store {}

impl Transaction for Store {
    type Error = Error;

    fn serial(&mut self, _previous: u64) -> MessageId {
        self.ids.next(self.time.wall)
    }

    fn tell(&mut self, topic: Topic<'_>, notice: impl FnOnce() -> Notice) {
        self.watchers.tell(topic, notice);
    }

    /// An id is spent so that the row surely changes.
    fn touch(&mut self) -> Result<()> {
        self.ids.next(self.time.wall);
        self.save_meta()
    }

    fn epoch(&mut self) -> Result<MessageId> {
        if let Some(kept) = self.db.one("SELECT id FROM epoch", (), |row| db::unsigned(row, 0))? {
            return MessageId::new(kept).ok_or(Error::Damaged("the epoch"));
        }
        let epoch = self.ids.next(self.time.wall);
        self.db.run("INSERT INTO epoch VALUES (?)", [epoch.get() as i64]).map(|_| epoch)
    }
}
