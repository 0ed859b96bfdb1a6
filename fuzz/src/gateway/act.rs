//! Turns steps into bytes and calls, and notes what each may be answered with.

use moorline_core::api::{Call, ReadQuery};
use moorline_core::id::MessageId;
use moorline_core::position::Position;
use moorline_core::ws::Kind;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::conn::{Ask, Conn, Subscription};
use super::step::{Act, Api, Content, End, Hello, Start};
use super::{Awaited, World};
use crate::fixture::{UPGRADE, masked, pieces};
use crate::scenario::Channel;

fn user(is_ann: bool) -> &'static str {
    if is_ann { "ann" } else { "bob" }
}

impl World {
    pub(super) fn connect(&mut self, shard: usize, hello: &Hello) {
        let (session, token, resume, attempt) = match *hello {
            Hello::Open { is_ann, token } => {
                (self.accounts.open(user(is_ann)), Some(token), None, None)
            }
            Hello::Resume { welcome, token, attempt } => {
                let mut welcomes = self.accounts.welcomes.iter().rev().cycle();
                let Some((session, resume)) = welcomes.nth(welcome.into()) else { return };
                (*session, token, Some(resume.clone()), attempt)
            }
        };
        let (now, user) = (self.cluster.now, self.accounts.sessions[session].user);
        let token = token.map(|kind| self.accounts.issue(kind, user, now));
        let text = token.as_ref().map(|token| &token.text);
        let hello = json!({ "type": "hello", "token": text, "resume": resume, "attempt": attempt });

        self.conns.push(Conn {
            shard,
            socket: self.cluster.shards[shard].accept(now),
            session,
            token,
            next_seq: 1,
            answered_before: self.accounts.sessions[session].answered(),
            replaces: self.welcomed(|other| other.session == session),
            ..Conn::default()
        });
        self.write(self.conns.len() - 1, UPGRADE);
        self.say(self.conns.len() - 1, &hello);
    }

    fn welcomed(&self, wanted: impl Fn(&Conn) -> bool) -> Vec<usize> {
        let all = 0..self.conns.len();
        all.filter(|&index| self.conns[index].is_welcomed && wanted(&self.conns[index])).collect()
    }

    pub(super) fn act(&mut self, index: usize, act: &Act) {
        let (now, conn) = (self.cluster.now, &mut self.conns[index]);
        let shard = &mut self.cluster.shards[conn.shard];
        match *act {
            Act::Publish { content, count } => {
                (0..=count % 4).for_each(|_| self.publish(index, content));
            }
            Act::Seek(by) => {
                conn.next_seq = conn.next_seq.saturating_add_signed((by % 8).into()).max(1);
            }
            Act::Subscribe { channel, start, cursor, redeliver } => {
                self.subscribe(index, channel, start, cursor, redeliver);
            }
            Act::Unsubscribe(channel) => {
                self.ask(index, channel, Ask::Unsubscribe, json!({ "type": "unsubscribe" }));
            }
            Act::Ack(channel, by) => {
                let follow = &mut conn.channels[channel as usize];
                let last = follow.position().unwrap_or_default().offset;
                let offset = last.saturating_add_signed((by % 4).into());
                follow.acked = follow.acked.max(offset);
                let ack = json!({ "type": "ack", "channel": channel.name(), "offset": offset });
                self.say(index, &ack);
            }
            Act::History { channel, before, limit } => {
                let frame = json!({ "type": "history", "before": before, "limit": limit });
                let (before, limit) = (before.map_or(u64::MAX, u64::from), limit.into());
                self.ask(index, channel, Ask::History { before, limit }, frame);
            }
            Act::Signal(channel) => {
                self.say(index, &json!({ "type": "signal", "channel": channel.name(), "data": 0 }));
            }
            Act::Heartbeat => {
                conn.heartbeats += 1;
                self.say(index, &json!({ "type": "heartbeat", "seq": 1 }));
            }
            Act::Refresh(kind) => {
                let user = self.accounts.sessions[conn.session].user;
                let token = self.accounts.issue(kind, user, now);
                let refresh = json!({ "type": "refresh", "token": token.text });
                conn.refreshes.push_back(token);
                self.say(index, &refresh);
            }
            Act::End(End::Bye) => self.say(index, &json!({ "type": "bye" })),
            Act::Babble => self.say(index, &json!([])),
            Act::Ping => self.write(index, &masked(Kind::Ping, &[0; 125])),
            Act::End(End::Binary) => self.write(index, &masked(Kind::Binary, &[])),
            Act::End(End::Close) => self.write(index, &masked(Kind::Close, &[])),
            Act::End(End::Hangup) => shard.hang_up(now, conn.socket),
            Act::Split(size) => conn.split = Some(size),
            Act::Room(room) => shard.set_room(conn.socket, room.map_or(usize::MAX, usize::from)),
        }
    }

    fn publish(&mut self, index: usize, content: Content) {
        let conn = &mut self.conns[index];
        let seq = conn.next_seq;
        conn.next_seq += 1;
        conn.publishes.push_back((seq, conn.is_ousted));
        let bound = self.accounts.bind(conn.session, seq, content);
        let publish = json!({
            "type": "publish",
            "seq": seq,
            "channel": bound.content.channel.name(),
            "data": RawValue::from_string(bound.data.clone()).expect("it is JSON"),
            "headers": bound.content.key().map(|key| json!({ "Idempotency-Key": key })),
        });
        self.say(index, &publish);
    }

    fn subscribe(
        &mut self,
        index: usize,
        channel: Channel,
        start: Start,
        cursor: Option<bool>,
        redeliver: bool,
    ) {
        let (position, last) = match start {
            Start::Default => (None, None),
            Start::Last(count) => (None, Some(count % 8)),
            Start::After(offset) => (Some(Position::trusted((offset % 8).into())), None),
            Start::Seen => (self.ledger.newest(channel), None),
            Start::Foreign(offset) => {
                let id = MessageId::new(if offset < 128 { 1 } else { u64::MAX >> 1 });
                (Some(Position { offset: (offset % 8).into(), id }), None)
            }
        };
        let frame = json!({
            "type": "subscribe",
            "after": position,
            "last": last,
            "cursor": cursor.map(|which| which.to_string()),
            "redeliver": redeliver,
        });
        let window = cursor.map(|_| self.cluster.config.limits.unacknowledged);
        let (received, has_news) = (Vec::new(), false);
        let asked = Subscription { start, position, window, redeliver, received, has_news };
        self.ask(index, channel, Ask::Subscribe(asked), frame);
    }

    fn ask(&mut self, index: usize, channel: Channel, ask: Ask, mut frame: Value) {
        self.conns[index].channels[channel as usize].asked.push_back(ask);
        frame["channel"] = channel.name().into();
        self.say(index, &frame);
    }

    fn say(&mut self, index: usize, message: &Value) {
        self.write(index, &masked(Kind::Text, message.to_string().as_bytes()));
    }

    fn write(&mut self, index: usize, bytes: &[u8]) {
        let Conn { shard, socket, split, .. } = self.conns[index];
        let unread = &mut self.cluster.shards[shard].sockets[socket].unread;
        match (split, unread.back_mut()) {
            (Some(size), _) => unread.extend(pieces(bytes, &[size]).into_iter().map(Vec::from)),
            (None, Some(last)) => last.extend(bytes),
            (None, None) => unread.push_back(bytes.into()),
        }
    }

    pub(super) fn call(&mut self, shard: usize, api: &Api) {
        let (config, id) = (&self.cluster.config, self.calls.len());
        let (call, awaited) = match *api {
            Api::Publish(content) => {
                let data = content.data("api", &format!("call-{id}"));
                let keys = Vec::from_iter(content.key().map(|key| ("Idempotency-Key", key)));
                let call =
                    Call::publish(config, content.channel.name(), None, &keys, data.as_ref());
                (call, Awaited::Receipt(content.channel, data))
            }
            Api::Signal(channel) => {
                (Call::signal(config, channel.name(), None, b"0"), Awaited::Anything)
            }
            Api::Read { channel, after, wait } => {
                let (after, cursor) = (after.map(|at| u64::from(at % 8)), Some("api".into()));
                let wait = Some((wait % 32).into());
                let query = ReadQuery { after, cursor, wait, ..ReadQuery::default() };
                (Call::read(config, channel.name(), query), Awaited::Page(after))
            }
            Api::SetCursor(channel, offset) => {
                let body = json!({ "offset": offset % 8 }).to_string();
                (Call::set_cursor(channel.name(), "api", body.as_ref()), Awaited::Anything)
            }
            Api::Describe(channel) => (Call::describe(channel.name()), Awaited::Anything),
            Api::Revoke { is_ann } => {
                let sessions = &self.accounts.sessions;
                let theirs = self.welcomed(|conn| sessions[conn.session].user == user(is_ann));
                (Call::revoke(user(is_ann)), Awaited::Revoked(theirs))
            }
        };
        if let Ok(call) = call {
            self.calls.push(Some(awaited));
            self.cluster.shards[shard].gateway.handle_call(self.cluster.now, id, call);
        }
    }
}
