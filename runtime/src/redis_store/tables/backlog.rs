//! Webhooks' cursors. `commit.lua` puts one into the backlog, and the rest is here.

use bytes::Bytes;
use moorline_core::name::Name;
use moorline_core::position::Position;
use moorline_core::store::backlog::{self, Lag, Setback};
use moorline_core::store::engine::backlog::{Backlogs, Behind};

use crate::redis_store::draft::{Draft, Step};
use crate::redis_store::layout::{Field, Key, Lagging};
use crate::redis_store::snapshot::Span;

const MESSAGES: &[u8] = b"messages";
const CHANNELS: &[u8] = b"channels";
const SET_BACK: &[u8] = b"set-back";

impl Draft<'_> {
    /// Moves a cursor that is behind, or takes it out of the backlog, and keeps the totals.
    pub(in crate::redis_store) fn put_lagging(
        &mut self,
        hook: &str,
        channel: &str,
        new: Option<Lagging>,
    ) -> Step {
        let Some(old) = self.put(Key::Backlog.at((hook, channel)), new.as_ref())? else {
            return Ok(());
        };
        let to = match new {
            Some(new) => Some(new.at.offset),
            None => self.put::<u64>(Key::Counted.at((hook, channel)), None)?,
        };
        let is_set_back =
            |it: Option<Lagging>| i64::from(it.is_some_and(|it| it.setback.failures > 0));
        for (total, by) in [
            (MESSAGES, to.map_or(0, |to| old.at.offset as i64 - to as i64)),
            (CHANNELS, -i64::from(new.is_none())),
            (SET_BACK, is_set_back(new) - is_set_back(Some(old))),
        ] {
            *self.effects.increments.entry(Key::Counts.at((hook, total))).or_default() += by;
        }
        Ok(())
    }

    fn lagging(&mut self, hook: &str, channel: &str) -> Step<Option<Lagging>> {
        let field = Key::Backlog.at((hook, channel));
        self.read_head_with(channel, &field);
        self.get(&field)
    }

    fn listed(&mut self, hook: &str, channels: Vec<Name>) -> Step<Vec<Behind>> {
        let mut found = Vec::with_capacity(channels.len());
        for channel in channels {
            let lagging = self.lagging(hook, &channel)?;
            found.extend(lagging.map(|Lagging { at, setback, .. }| Behind {
                channel,
                at,
                setback,
            }));
        }
        Ok(found)
    }

    fn total(&mut self, field: &Field) -> Step<u64> {
        let text = self.peek::<Bytes>(field)?.unwrap_or_default();
        let stored = str::from_utf8(&text).ok().and_then(|text| text.parse().ok()).unwrap_or(0i64);
        Ok((stored + self.effects.increments.get(field).unwrap_or(&0)).max(0) as u64)
    }
}

impl Backlogs for Draft<'_> {
    /// A move has the duty as a premise, so a node that has lost it while frozen moves nothing.
    fn may_deliver(&mut self, hook: &Name) -> Step<bool> {
        self.take_duty(hook)
    }

    fn behind(&mut self, hook: &str, channel: &str) -> Step<Option<Position>> {
        Ok(self.lagging(hook, channel)?.map(|it| it.at))
    }

    fn clear_after(&mut self, hook: &str, after: &str, most: usize) -> Step<Vec<Behind>> {
        let span = Span::within(Key::BacklogClear, hook).after((hook, after)).most(most);
        let channels = self.list::<(Name, Name)>(span)?;
        self.listed(hook, channels.into_iter().map(|(_, channel)| channel).collect())
    }

    /// Among those with one number of failures the rested come first, so it skips the others.
    fn rested(&mut self, hook: &str, most: usize) -> Step<Vec<Behind>> {
        let (now, mut channels, mut least) = (self.time.steady, Vec::new(), Some(1u32));
        while let Some(failures) = least.filter(|_| channels.len() < most) {
            let span = Span::within(Key::BacklogSetBack, hook).starting((hook, failures));
            let page = self.list::<(Name, u32, u64, Name)>(span.most(most))?;
            least = page.get(most - 1).and_then(|last| last.1.checked_add(1));
            channels.extend(page.into_iter().filter(|it| it.2 <= now).map(|it| it.3));
        }
        channels.truncate(most);
        self.listed(hook, channels)
    }

    fn pass(&mut self, hook: &str, steps: &[(&backlog::Step, bool)]) -> Step {
        for &(backlog::Step { channel, to, .. }, leaves) in steps {
            if leaves {
                self.pin_head(channel)?;
            }
            let moved = Lagging { at: *to, ..Lagging::default() };
            self.put_lagging(hook, channel, (!leaves).then_some(moved))?;
        }
        Ok(())
    }

    fn set_back(&mut self, hook: &str, step: &backlog::Step, setback: Setback, due: u64) -> Step {
        match self.behind(hook, &step.channel)? {
            Some(at) if at.offset == step.from.offset => {
                self.put_lagging(hook, &step.channel, Some(Lagging { at, setback, due }))
            }
            _ => Ok(()),
        }
    }

    fn lag(&mut self, hook: &str) -> Step<Lag> {
        let [messages, channels, set_back] =
            [MESSAGES, CHANNELS, SET_BACK].map(|total| self.total(&Key::Counts.at((hook, total))));
        Ok(Lag { messages: messages?, channels: channels?, set_back: set_back? })
    }
}
