//! Reading many channels at once, each from a webhook's cursor.

use super::backlog::Behind;
use super::logs::Reach;
use super::{Done, Engine, Tables};
use crate::name::Name;
use crate::store::backlog::{Among, Fetch, Fetched};
use crate::store::{Read, Start};

/// Cursors listed at a time. One of them may fill a fetch, or a thousand may not.
const ROWS: usize = 64;

/// A fetch in progress.
struct Gathering<'a> {
    fetch: &'a Fetch,
    fetched: Fetched,
    /// The messages and the bytes that it still has room for.
    room: (usize, usize),
}

impl<T: Tables> Engine<'_, T> {
    pub(super) fn fetch_backlog(&mut self, hook: &str, mut fetch: Fetch) -> Done<T, Vec<Fetched>> {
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

    fn fetch_batch(&mut self, hook: &str, fetch: &Fetch) -> Done<T, Fetched> {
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
    ) -> Done<T> {
        while !gathering.fetched.is_cut_short {
            let rows = self.tables.clear_after(hook, &after, ROWS)?;
            self.foresee(&rows, gathering);
            for row in &rows {
                if gathering.fetched.is_cut_short || last.is_some_and(|last| row.channel > *last) {
                    return Ok(());
                }
                self.gather(row, gathering)?;
            }
            let Some(row) = rows.get(ROWS - 1) else { break };
            after = row.channel.clone();
        }
        Ok(())
    }

    fn gather_set_back(&mut self, hook: &str, gathering: &mut Gathering<'_>) -> Done<T> {
        let most = gathering.fetch.limit.saturating_add(gathering.fetch.busy.len());
        let rows = self.tables.rested(hook, most)?;
        self.foresee(&rows, gathering);
        for row in &rows {
            let Gathering { fetch, fetched, room } = gathering;
            if fetched.pages.is_empty() {
                fetched.setback = row.setback;
                room.0 = fetch.limit.min(row.setback.width as usize);
            }
            fetched.is_cut_short |= row.setback != fetched.setback;
            if fetched.is_cut_short {
                break;
            }
            self.gather(row, gathering)?;
        }
        Ok(())
    }

    /// Each channel may take a few times its even share of the room.
    fn foresee(&mut self, rows: &[Behind], gathering: &Gathering<'_>) {
        let (limit, bytes) = gathering.room;
        let share = |whole: usize| whole.div_ceil(rows.len().div_ceil(4));
        for Behind { channel, at, .. } in rows.iter().take(limit) {
            if gathering.fetch.busy.binary_search(channel).is_err() {
                let reach = Reach::forward(share(limit) as u64, share(bytes));
                self.tables.foresee(channel, at.offset + 1, reach);
            }
        }
    }

    fn gather(&mut self, row: &Behind, gathering: &mut Gathering<'_>) -> Done<T> {
        let Gathering { fetch, fetched, room } = gathering;
        if fetch.busy.binary_search(&row.channel).is_ok() {
            return Ok(());
        }
        let (channel, start, (limit, bytes)) = (row.channel.clone(), Start::After(row.at), *room);
        let read = Read { channel, start, member: None, limit, bytes, watch: false };
        let page = self.read(&read, 0)?;
        let size = page.run.packed.len();
        if size > bytes && !fetched.pages.is_empty() {
            fetched.is_cut_short = true;
            return Ok(());
        }
        *room = (limit.saturating_sub(page.run.count().max(1)), bytes.saturating_sub(size));
        fetched.is_cut_short = room.0 == 0 || room.1 == 0;
        fetched.pages.push((read.channel, page));
        Ok(())
    }
}
