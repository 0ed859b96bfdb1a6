//! Webhooks that come, change and go between one start and the next.
//!
//! One that has gone holds nothing back, but its cursors stay as long as their channels do. A start
//! with the wrong configuration file therefore costs no message that retention would have kept.

use moorline_core::name::Name;
use moorline_core::store::engine::backlog::patterns;
use moorline_core::webhook::Webhook;

use crate::store::{Result, Store, db};

/// Cursors that a recount lists at a time.
const ROWS: i64 = 1000;

impl Store {
    /// Brings `webhooks` into line with the configuration.
    pub(in crate::store) fn enrol_webhooks(&self) -> Result<()> {
        let known = self.db.all("SELECT name, patterns, channels FROM webhooks", (), |row| {
            Ok((row.get::<_, Name>(0)?, row.get::<_, String>(1)?, db::unsigned(row, 2)?))
        })?;
        for (name, _, channels) in &known {
            if self.config.webhooks.iter().any(|hook| hook.name == *name) {
                continue;
            }
            if *channels == 0 {
                self.db.run("DELETE FROM webhooks WHERE name = ?", [name])?;
                continue;
            }
            warn_of_removal(name, *channels);
            self.db.run("UPDATE webhooks SET patterns = '' WHERE name = ?", [name])?;
        }
        for hook in self.config.webhooks.iter() {
            let patterns = patterns(hook);
            if !known.iter().any(|it| (&it.0, &it.1) == (&hook.name, &patterns)) {
                let (messages, channels) = self.recount(hook)?;
                let row = (&hook.name, patterns, messages, channels);
                self.db.run("REPLACE INTO webhooks VALUES (?, ?, ?, ?)", row)?;
            }
        }
        Ok(())
    }

    /// Drops the cursors in channels that it no longer follows, and gives the messages and the
    /// channels of the rest.
    fn recount(&self, hook: &Webhook) -> Result<(i64, i64)> {
        let sql = "SELECT channel, at FROM backlog WHERE webhook = ? AND channel > ?
                   ORDER BY channel LIMIT ?";
        let (mut after, mut messages, mut channels) = (Name::from(""), 0, 0);
        loop {
            let rows = self.db.all(sql, (&hook.name, &after, ROWS), |row| {
                Ok((row.get::<_, Name>(0)?, row.get::<_, i64>(1)?))
            })?;
            if rows.is_empty() {
                return Ok((messages, channels));
            }
            for (channel, at) in rows {
                if hook.follows(&channel) {
                    messages += self.head_of(&channel)?.offset as i64 - at;
                    channels += 1;
                } else {
                    self.leave_backlog(&hook.name, &channel)?;
                }
                after = channel;
            }
        }
    }

    /// Drops every webhook's cursor in a channel that is being forgotten, with this `head`.
    pub(in crate::store) fn forget_backlog(&self, channel: &str, head: u64) -> Result<()> {
        let sql = "DELETE FROM backlog WHERE webhook IN (SELECT name FROM webhooks) AND channel = ?
                   RETURNING webhook, at";
        let gone = self
            .db
            .all(sql, [channel], |row| Ok((row.get::<_, Name>(0)?, row.get::<_, i64>(1)?)))?;
        gone.into_iter().try_for_each(|(hook, at)| self.count_backlog(&hook, at - head as i64, -1))
    }
}

/// The `webhook` has gone from the configuration while it was behind in so many `channels`.
pub(crate) fn warn_of_removal(webhook: &str, channels: u64) {
    tracing::warn!(
        webhook,
        channels,
        "this webhook is no longer configured; what it has not been sent may now expire"
    );
}
