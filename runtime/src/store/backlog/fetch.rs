//! Reading many channels at once, each from a webhook's cursor.

use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::backlog::{Among, Fetch, Fetched, Setback};
use moorline_core::store::{Read, Start};

use crate::store::{Result, Store, db};

/// Cursors listed at a time. One of them may fill a fetch, or a thousand may not.
const ROWS: usize = 64;

/// A fetch in progress.
struct Gathering<'a> {
    fetch: &'a Fetch,
    fetched: Fetched,
    /// The messages and the bytes that it still has room for.
    room: (usize, usize),
}

impl Store {
    pub(super) fn fetch_backlog(&mut self, hook: &str, mut fetch: Fetch) -> Result<Vec<Fetched>> {
        let mut batches = Vec::new();
        loop {
            let batch = self.fetch_batch(hook, &fetch)?;
            let Some((last, _)) = batch.pages.last() else { return Ok(batches) };
            if !batch.is_cut_short || batches.len() + 1 >= fetch.batches {
                batches.push(batch);
                return Ok(batches);
            }
            if let Among::Clear(turn) = &mut fetch.among {
                *turn = last.clone();
            }
            fetch.busy.extend(batch.pages.iter().map(|(channel, _)| channel.clone()));
            fetch.busy.sort();
            batches.push(batch);
        }
    }

    fn fetch_batch(&mut self, hook: &str, fetch: &Fetch) -> Result<Fetched> {
        let mut gathering =
            Gathering { fetch, fetched: Fetched::default(), room: (fetch.limit, fetch.bytes) };
        match &fetch.among {
            Among::Clear(turn) => {
                self.gather_clear(hook, turn.clone(), None, &mut gathering)?;
                self.gather_clear(hook, "".into(), Some(turn), &mut gathering)?;
            }
            Among::SetBack => self.gather_set_back(hook, &mut gathering)?,
        }
        Ok(gathering.fetched)
    }

    /// Takes the channels whose names come after `after`, up to `last`.
    fn gather_clear(
        &mut self,
        hook: &str,
        mut after: Name,
        last: Option<&Name>,
        gathering: &mut Gathering<'_>,
    ) -> Result<()> {
        let sql = "SELECT channel, at, at_id FROM backlog
                   WHERE webhook = ? AND channel > ? AND failures = 0 ORDER BY channel LIMIT ?";
        while !gathering.fetched.is_cut_short {
            let rows = self.db.all(sql, (hook, &*after, ROWS as i64), |row| {
                Ok((row.get::<_, Name>(0)?, db::position(row, 1)?))
            })?;
            for (channel, at) in &rows {
                if gathering.fetched.is_cut_short || last.is_some_and(|last| channel > last) {
                    return Ok(());
                }
                self.gather(channel, *at, gathering)?;
            }
            let Some((channel, _)) = rows.get(ROWS - 1) else { break };
            after = channel.clone();
        }
        Ok(())
    }

    fn gather_set_back(&mut self, hook: &str, gathering: &mut Gathering<'_>) -> Result<()> {
        let sql = "SELECT channel, at, at_id, failures, width
                   FROM backlog INDEXED BY backlog_set_back
                   WHERE webhook = ? AND failures > 0 AND due <= ?
                   ORDER BY failures, due, channel LIMIT ?";
        let most = gathering.fetch.limit.saturating_add(gathering.fetch.busy.len());
        let rows = self.db.all(sql, (hook, self.steady(), most as i64), |row| {
            let setback = Setback { failures: row.get(3)?, width: row.get(4)? };
            Ok((row.get::<_, Name>(0)?, db::position(row, 1)?, setback))
        })?;
        for (channel, at, setback) in rows {
            let Gathering { fetch, fetched, room } = gathering;
            if fetched.pages.is_empty() {
                (fetched.setback, room.0) = (setback, fetch.limit.min(setback.width as usize));
            }
            fetched.is_cut_short |= setback != fetched.setback;
            if fetched.is_cut_short {
                break;
            }
            self.gather(&channel, at, gathering)?;
        }
        Ok(())
    }

    fn gather(
        &mut self,
        channel: &Name,
        at: Position,
        gathering: &mut Gathering<'_>,
    ) -> Result<()> {
        let Gathering { fetch, fetched, room } = gathering;
        if fetch.busy.binary_search(channel).is_ok() {
            return Ok(());
        }
        let (start, (limit, bytes)) = (Start::After(at), *room);
        let page = self.read(
            &Read { channel: channel.clone(), start, member: None, limit, bytes, watch: false },
            0,
        )?;
        let size = page.run.packed.len();
        if size > bytes && !fetched.pages.is_empty() {
            fetched.is_cut_short = true;
            return Ok(());
        }
        *room = (limit.saturating_sub(page.run.count().max(1)), bytes.saturating_sub(size));
        fetched.is_cut_short = room.0 == 0 || room.1 == 0;
        fetched.pages.push((channel.clone(), page));
        Ok(())
    }
}
