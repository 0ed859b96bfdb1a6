//! Has Redis check a draft's premises and write its effects.

use redis::Cmd;

use super::codec::{Put, Take};
use super::draft::{Draft, Effects, Premises};
use super::layout::{Anchor, FORMAT};
use super::link::Link;
use super::script::{self, Arguments, Header, Script, Values};
use super::snapshot::Snapshot;
use super::{Error, Result};

/// The time at which a transaction began, and its node. An earlier one goes first.
pub(super) type Ticket = (u64, u64);

/// What became of a draft.
#[derive(Debug)]
pub(super) enum Verdict {
    /// It holds. There is an anchor for each run that it appended.
    Done(Vec<Anchor>),
    /// A premise no longer holds, or else these users' charges did not fit.
    Stale(Vec<Vec<u8>>),
    /// An earlier transaction has the turn.
    Busy,
}

impl Effects {
    fn has_writes(&self) -> bool {
        self.is_touched
            || !(self.fields.is_empty() && self.increments.is_empty() && self.cuts.is_empty())
            || !(self.charges.is_empty() && self.appends.is_empty())
    }
}

impl Draft<'_> {
    /// Gives the store's header too, if Redis had to be asked.
    pub(super) fn commit(
        &self,
        link: &mut Link,
        ticket: Ticket,
        has_turn: bool,
    ) -> Result<(Verdict, Option<Header>)> {
        let (effects, premises) = (&self.effects, &self.premises);
        if effects.has_writes() || effects.notices.iter().any(|it| !it.is_empty()) || has_turn {
            return self.write(link, ticket).map(|(verdict, header)| (verdict, Some(header)));
        }
        let has_premises = !(premises.fields.is_empty() && premises.spans.is_empty());
        // What was all read at one moment was true together.
        if !premises.has_guesses && (self.snapshot.rounds <= 1 || !has_premises) {
            return Ok((Verdict::Done(Vec::new()), None));
        }
        let mut script = link.script(Script::Read);
        premises.write(self.snapshot, &mut script);
        script.end();
        script.end();
        let (header, replies, _): (_, Option<Vec<()>>, ()) = link.run(Script::Read, &script)?;
        let verdict = replies.map_or(Verdict::Stale(Vec::new()), |_| Verdict::Done(Vec::new()));
        Ok((verdict, Some(Header::read(header)?)))
    }

    fn write(&self, link: &mut Link, ticket: Ticket) -> Result<(Verdict, Header)> {
        let (effects, mut script) = (&self.effects, link.script(Script::Commit));
        script.arg(link.topics()).arg(ticket.bytes()).arg(FORMAT).arg(self.time.bytes());
        script.arg(self.last_id.bytes()).arg(effects.appends.messages).arg(effects.has_writes());
        self.premises.write(self.snapshot, &mut script);
        script.arg(self.node.config.quotas.publish_size);
        for chunk in Vec::from_iter(&effects.charges).chunks(script::CHUNK) {
            script.arg(chunk.len());
            chunk.iter().for_each(|(user, _)| _ = script.arg(user.bytes()));
            chunk.iter().for_each(|(_, spending)| _ = script.arg(spending.bytes()));
        }
        script.end();
        effects.write_commands(&mut script);
        effects.appends.write_floors(&mut script);
        write_notices(&effects.notices[0], &mut script);
        effects.appends.write_runs(&self.node.config, &mut script);
        write_notices(&effects.notices[1], &mut script);

        let (verdict, header, more): (String, Values, Vec<Vec<u8>>) =
            link.run(Script::Commit, &script)?;
        let verdict = match (&*verdict, &more[..]) {
            ("done", [base, befores]) => {
                let anchor = |before| Anchor::whole(&[before, &base[..]].concat());
                let anchors = befores.chunks(16).map(anchor).collect::<Option<_>>();
                Verdict::Done(anchors.ok_or(Error::Damaged("channels"))?)
            }
            ("busy", _) => Verdict::Busy,
            ("stale", _) => Verdict::Stale(more),
            _ => return Err(Error::NewerFormat),
        };
        Ok((verdict, Header::read(header)?))
    }
}

impl Premises<'_> {
    fn write(&self, snapshot: &Snapshot, script: &mut Cmd) {
        let mut fields = Vec::from_iter(&self.fields);
        fields.sort_unstable_by_key(|(field, _)| field.0);
        for chunk in script::chunks(&fields, |it| it.0) {
            script.command("HMGET", chunk[0].0.0.name(), chunk.len());
            chunk.iter().for_each(|(field, _)| _ = script.arg(&field.1[..]));
            script.arg(chunk.len());
            chunk.iter().for_each(|(_, value)| _ = script.arg(value.unwrap_or_default()));
        }
        for span in &self.spans {
            let members = &snapshot.spans[span].value;
            span.write(script);
            script.arg(members.len()).arg(members);
        }
        script.end();
    }
}

impl Effects {
    fn write_commands(&self, script: &mut Cmd) {
        let mut fields = Vec::from_iter(&self.fields);
        fields.sort_unstable_by_key(|(field, _)| field.0);
        let (set, deleted): (Vec<_>, Vec<_>) = fields.into_iter().partition(|it| it.1.is_some());
        for chunk in script::chunks(&set, |it| it.0) {
            script.command("HSET", chunk[0].0.0.name(), 2 * chunk.len());
            chunk.iter().for_each(|(field, value)| _ = script.arg(&field.1[..]).arg(value));
        }
        let (added, removed): (Vec<_>, Vec<_>) = self.entries.iter().partition(|it| *it.1);
        for chunk in script::chunks(&added, |it| it.0) {
            script.command("ZADD", chunk[0].0.0.name(), 2 * chunk.len());
            chunk.iter().for_each(|(entry, _)| _ = script.arg(0).arg(&entry.1[..]));
        }
        let deleted = Vec::from_iter(deleted.into_iter().map(|it| it.0));
        for (name, fields) in [("HDEL", deleted), ("ZREM", removed.iter().map(|it| it.0).collect())]
        {
            for chunk in script::chunks(&fields, |it| it) {
                script.command(name, chunk[0].0.name(), chunk.len());
                chunk.iter().for_each(|field| _ = script.arg(&field.1[..]));
            }
        }
        for (field, by) in &self.increments {
            script.command("HINCRBY", field.0.name(), 2);
            script.arg(&field.1[..]).arg(by);
        }
        for (channel, first) in &self.cuts {
            let log = format!("log:{channel}");
            match first {
                Some(first) => {
                    script.command("XTRIM", &log, 2);
                    script.arg("MINID").arg(first);
                }
                None => script.command("DEL", &log, 0),
            }
        }
        script.end();
    }
}

fn write_notices(notices: &[(String, Vec<u8>)], script: &mut Cmd) {
    notices.iter().for_each(|(topic, message)| _ = script.arg(topic).arg(message));
    script.end();
}
