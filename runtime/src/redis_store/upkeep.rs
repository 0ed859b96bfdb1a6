//! Expiry, in steps small enough that commits do not wait on it. One node at a time sweeps.
//!
//! Redis's own expiry is not used: it goes by the wall clock, which may step, and much of what ends
//! must be told of. Tables whose records can go late are scanned in turn, and need no index.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use moorline_core::name::Name;
use moorline_core::quota::Spending;
use moorline_core::rate::Allowance;
use moorline_core::store::engine::Transaction;
use moorline_core::store::engine::append::instant;
use moorline_core::store::engine::backlog::{Backlogs, patterns};
use moorline_core::store::engine::cursors::Cursors;
use moorline_core::store::engine::logs::STEP_WORK;
use moorline_core::store::engine::seats::Vigil;
use moorline_core::store::engine::tokens::{Kind, Memo, credibly_forgotten};
use moorline_core::time::{Instant, millis};
use moorline_core::webhook::Webhook;

use super::codec::Take;
use super::draft::{Draft, Step};
use super::layout::{Duty, Field, Key, Log, Marked, Patterns, Revocation, Row};
use super::node::Node;
use super::snapshot::Span;
use super::tables::tokens::forgotten;
use super::{Error, RedisStore, Result};

/// The pause after a step that found less than it could do.
const REST: Duration = Duration::from_secs(1);
/// Records that one step looks at in each table, and in one where it found little to do last time.
const ROWS: usize = 500;
const FEW_ROWS: usize = 100;
/// The runs that a node adds to a channel of limited size before it trims it out of turn.
const UNTRIMMED: usize = 64;
/// The name of the sweep's duty. No webhook has it.
const SWEEP: &str = "";

#[derive(Debug)]
pub(super) struct Sweep {
    due: Instant,
    next_survey: Instant,
    /// For each table, where the scan goes on and whether it is finding much.
    scans: HashMap<Key, (u64, bool)>,
    vigil: Vigil,
    /// Whether shards may just have been unable to renew their leases.
    was_away: bool,
}

impl Sweep {
    pub(super) fn new(now: Instant) -> Self {
        let (due, vigil) = (now + REST, Vigil::default());
        Self { due, next_survey: due, scans: HashMap::new(), vigil, was_away: true }
    }

    pub(super) fn due(&self, node: &Node) -> Instant {
        if node.is_trim_due { Instant::ORIGIN } else { self.due }
    }

    pub(super) fn rest(&mut self, now: Instant, is_behind: bool) {
        if !is_behind && self.due <= now {
            self.due = now + REST;
        }
    }

    pub(super) fn note_absence(&mut self) {
        self.was_away = true;
    }
}

impl Node {
    /// It has added a run to a channel whose size is limited.
    pub(super) fn note_untrimmed(&mut self, channel: &Name) {
        let runs = self.untrimmed.entry(channel.clone()).or_default();
        *runs += 1;
        self.is_trim_due |= *runs >= UNTRIMMED || self.untrimmed.len() >= ROWS;
    }
}

impl RedisStore {
    /// What a start writes.
    pub(crate) fn enrol(&mut self) -> Result<()> {
        let config = self.node.config.clone();
        config.webhooks.iter().try_for_each(|hook| self.enrol_webhook(hook))?;
        let known = self.work(|draft| {
            let hooks = draft.survey::<Name>(Span::within(Key::WebhooksInOrder, []))?;
            hooks
                .into_iter()
                .map(|hook| Ok((draft.lag(&hook)?.channels, hook)))
                .collect::<Step<Vec<_>>>()
        })?;
        for (channels, name) in known {
            if channels > 0 && config.webhooks.iter().all(|hook| hook.name != name) {
                crate::store::warn_of_removal(&name, channels);
            }
        }
        self.work(|draft| {
            let credible = credibly_forgotten(&config, draft.time.wall);
            for field in Kind::ALL.map(forgotten) {
                if draft.get::<i64>(&field)? > Some(credible) {
                    draft.put::<i64>(field, None)?;
                }
            }
            draft.touch()
        })?;
        self.must_enrol = false;
        Ok(())
    }

    /// Drops its cursors in the channels that it no longer follows.
    fn enrol_webhook(&mut self, hook: &Webhook) -> Result<()> {
        let (field, now) = (Key::Webhooks.at(&hook.name), Patterns(patterns(hook).into()));
        let mut is_done = self.work(|draft| draft.get(&field))?.as_ref() == Some(&now);
        // A try that failed has left the scan beyond cursors that it did not drop.
        self.sweep.scans.remove(&Key::Backlog);
        while !is_done {
            let cursors = self.scan::<Bytes>(Key::Backlog, ROWS)?;
            is_done = self.sweep.scans[&Key::Backlog].0 == 0;
            self.work(|draft| {
                for (name, channel) in
                    cursors.iter().filter_map(|it| <(Name, Name)>::whole(&it.0.1))
                {
                    if name == hook.name && !hook.follows(&channel) {
                        draft.put_lagging(&name, &channel, None)?;
                    }
                }
                if is_done { draft.put(field.clone(), Some(&now)).map(drop) } else { Ok(()) }
            })?;
        }
        Ok(())
    }

    /// Says whether there is more to do at once, as the next ones do.
    pub(super) fn sweep(&mut self, now: Instant) -> Result<bool> {
        self.trim_own()?;
        if now < self.sweep.due {
            return Ok(false);
        }
        if self.sweep.next_survey <= now {
            self.sweep.next_survey = now + REST;
            let config = self.node.config.clone();
            self.node.space = self.link()?.survey(&config.limits)?;
            self.link()?.catch_up()?;
            self.node.tidy(self.time.steady);
        }
        if !self.work(|draft| draft.take_duty(&SWEEP.into()))? {
            self.sweep.was_away = true;
            return Ok(false);
        }
        let was_away = std::mem::take(&mut self.sweep.was_away);
        let mut is_behind = self.sweep.vigil.allows_sweep(self.time.steady, was_away)
            && self.work(|draft| draft.engine().expire_seats())?;
        is_behind |= self.work(|draft| draft.engine().expire_sessions(ROWS))? == ROWS;
        Ok(is_behind | self.expire_channels()? | self.expire_records()?)
    }

    /// A channel whose size is limited cannot wait for the scan to come round.
    fn trim_own(&mut self) -> Result<()> {
        let channels = Vec::from_iter(std::mem::take(&mut self.node.untrimmed).into_keys());
        self.node.is_trim_due = false;
        self.trim(&channels)
    }

    /// Those that one step cannot finish are taken up again at once.
    fn trim(&mut self, channels: &[Name]) -> Result<()> {
        let unfinished = self.work(|draft| {
            let (mut work, mut unfinished) = (0, Vec::new());
            for channel in channels {
                let done = if work < 4 * STEP_WORK { draft.trim(channel)? } else { STEP_WORK };
                work += done;
                unfinished.extend((done >= STEP_WORK).then(|| (channel.clone(), UNTRIMMED)));
            }
            Ok(unfinished)
        })?;
        self.node.is_trim_due |= !unfinished.is_empty();
        self.node.untrimmed.extend(unfinished);
        Ok(())
    }

    /// Channels are visited in turn, since rules may have changed since each was written.
    fn expire_channels(&mut self) -> Result<bool> {
        let (config, now) = (self.node.config.clone(), self.time.steady);
        let (mut overflowing, mut quiet) = (Vec::new(), Vec::new());
        for (field, log) in self.scan::<Log>(Key::Channels, ROWS)? {
            let channel = Name::whole(&field.1).ok_or(Error::Damaged("channels"))?;
            if log.summary().overflows(&config.policy(&channel), now) {
                overflowing.push(channel);
            } else if log.summary().is_quiet(&config, now) {
                quiet.push(channel);
            }
        }
        let trims = self.node.trims;
        self.trim(&overflowing)?;
        self.work(|draft| quiet.iter().try_for_each(|channel| draft.forget(channel)))?;
        let has_worked = self.node.trims > trims || !quiet.is_empty();
        Ok(has_worked && self.sweep.scans[&Key::Channels].0 != 0)
    }

    fn expire_records(&mut self) -> Result<bool> {
        let (now, kept) = (self.time.steady, millis(self.node.config.retention.sessions));
        Ok(self.delete_due(Key::Marks, |it: &Marked| it.expires <= now)?
            | self.delete_due(Key::Spending, |it: &Spending| it.until <= now)?
            | self.delete_due(Key::Allowances, |it: &Allowance| it.is_whole(instant(now)))?
            | self.delete_due(Key::Holders, |heard: &u64| heard + kept < now)?
            | self.delete_due(Key::Duties, |it: &Duty| it.expires <= now)?
            | self.expire_tokens(Key::Spent, Kind::Spent, |it: &mut Memo| it)?
            | self.expire_tokens(Key::Revocations, Kind::Revocation, |it: &mut Revocation| {
                &mut it.memo
            })?)
    }

    fn delete_due<V: Row>(&mut self, table: Key, is_due: impl Fn(&V) -> bool) -> Result<bool> {
        self.visit_due(table, is_due, |draft, field, _| draft.put::<V>(field, None).map(drop))
    }

    fn expire_tokens<V: Row + Clone>(
        &mut self,
        table: Key,
        kind: Kind,
        memo: fn(&mut V) -> &mut Memo,
    ) -> Result<bool> {
        let (config, time) = (self.node.config.clone(), self.time);
        let is_due = |row: &V| memo(&mut row.clone()).expires <= time.steady;
        self.visit_due(table, is_due, |draft, field, mut row| {
            let issued = memo(&mut row).issued;
            if issued > kind.forgettable(&config, time.wall) {
                memo(&mut row).expires = kind.expiry(&config, time);
                return draft.put(field, Some(&row)).map(drop);
            }
            let newest = draft.get(&forgotten(kind))?.max(Some(issued));
            draft.put(forgotten(kind), newest.as_ref())?;
            draft.put::<V>(field, None).map(drop)
        })
    }

    /// Goes on with the scan of a table. It is behind while over a tenth of what it finds is due,
    /// so that no more than that waits.
    fn visit_due<V: Row>(
        &mut self,
        table: Key,
        is_due: impl Fn(&V) -> bool,
        visit: impl Fn(&mut Draft<'_>, Field, V) -> Step,
    ) -> Result<bool> {
        let was_behind = self.sweep.scans.get(&table).is_some_and(|scan| scan.1);
        let mut rows = self.scan::<V>(table, if was_behind { 4 * ROWS } else { FEW_ROWS })?;
        let scanned = rows.len();
        rows.retain(|(_, row)| is_due(row));
        self.work(|draft| {
            for (field, _) in &rows {
                if let Some(row) = draft.get(field)?.filter(&is_due) {
                    visit(draft, field.clone(), row)?;
                }
            }
            Ok(())
        })?;
        let is_behind = rows.len() * 10 > scanned;
        self.sweep.scans.entry(table).or_default().1 = is_behind;
        Ok(is_behind)
    }

    /// About so many more of a table's records. After the last it starts again.
    fn scan<V: Take>(&mut self, table: Key, count: usize) -> Result<Vec<(Field, V)>> {
        let link = self.link.as_mut().ok_or(Error::Away)?;
        let (cursor, _) = self.sweep.scans.entry(table).or_default();
        let mut scan = redis::cmd("HSCAN");
        scan.arg(format!("{}{}", link.settings.prefix, table.name())).arg(*cursor);
        let rows: Vec<Vec<u8>>;
        (*cursor, rows) = scan.arg("COUNT").arg(count).query(&mut link.connection)?;
        let row = |[field, value]: &[Vec<u8>; 2]| Some((table.at(&field[..]), V::whole(value)?));
        rows.as_chunks()
            .0
            .iter()
            .map(row)
            .collect::<Option<_>>()
            .ok_or(Error::Damaged(table.name()))
    }
}

impl Draft<'_> {
    /// What one channel wants does not keep the next from saying what it does.
    fn trim(&mut self, channel: &str) -> Step<usize> {
        self.is_astray = false;
        match self.engine().trim(channel) {
            Err(_) if !self.wanted.is_empty() => Ok(0),
            work => work,
        }
    }

    /// Forgets a channel and its cursors, if it is still quiet.
    fn forget(&mut self, channel: &Name) -> Step {
        self.is_astray = false;
        let (field, node, now) = (Key::Channels.at(channel), self.node, self.time.steady);
        let log = self.get::<Log>(&field)?.filter(|log| log.summary().is_quiet(&node.config, now));
        let Some(log) = log else { return Ok(()) };
        for hook in self.list::<Name>(Span::within(Key::WebhooksInOrder, []))? {
            self.put_lagging(&hook, channel, None)?;
        }
        self.is_astray = false;
        for (cursor, _) in self.cursors_in(channel)? {
            self.delete_cursor(channel, &cursor)?;
        }
        self.is_astray = false;
        self.engine().forget_offsets(channel, log.head.offset)?;
        self.put::<Bytes>(Key::Remnants.at(channel), None)?;
        self.effects.cuts.push((channel.clone(), None));
        self.put::<Log>(field, None).map(drop)
    }
}
