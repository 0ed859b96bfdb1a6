//! Rooms and events: their settings, their members, and what was said of them.

use moorline_core::api::{Call, PresenceQuery, ReadQuery};
use moorline_core::events::{CHANNEL, Kind};

use super::*;

pub(crate) const ROOM: &str = "room";

impl Rig {
    /// Every ordinary channel is a room, and every kind of event is written.
    pub(crate) fn with_rooms(change: impl FnOnce(&mut Config)) -> Self {
        Self::with(|config| {
            rule(config, json!({"presence": true}));
            config.events.kinds = Kind::ALL.into();
            change(config);
        })
    }

    /// A new session in [`ROOM`], with what it was sent taken.
    pub(crate) fn member(&mut self, shard: usize, user: &str) -> Peer {
        let peer = self.open_on(shard, user);
        self.enter(peer, json!({}));
        peer
    }

    /// Subscribes to [`ROOM`], waits for the first `presence` frame, and gives it.
    pub(crate) fn enter(&mut self, peer: Peer, fields: Value) -> Value {
        self.send(peer, subscribe(ROOM, fields));
        self.pass(MOMENT);
        let [subscribed, first] = self.frames(peer).try_into().unwrap();
        assert_eq!((&subscribed["presence"], &first["type"]), (&json!(true), &json!("presence")));
        first
    }

    /// Ann on the first shard, who has seen Bob come in on the second.
    pub(crate) fn ann_and_bob(&mut self) -> (Peer, Peer) {
        let (ann, bob) = (self.member(0, "ann"), self.member(1, "bob"));
        assert_eq!(self.heard(ann), ["presence +bob"]);
        (ann, bob)
    }

    /// Resumes the session of `peer` and subscribes again.
    pub(crate) fn come_back(&mut self, shard: usize, peer: Peer) -> Peer {
        let peer = self.welcomed(shard, self.resuming(peer));
        self.enter(peer, json!({}));
        peer
    }

    /// What `peer` hears in this `span`.
    pub(crate) fn heard_in(&mut self, peer: Peer, span: Duration) -> Vec<String> {
        self.pass(span);
        self.heard(peer)
    }

    /// The body of the answer to a call that does not wait.
    pub(crate) fn get(&mut self, call: Call) -> Value {
        self.call(call);
        serde_json::from_slice(&self.answers.pop().unwrap().body).unwrap()
    }

    /// The user of each member of [`ROOM`], as the HTTP API has them.
    pub(crate) fn present(&mut self) -> Vec<String> {
        let room = self.get(Call::presence(&self.config, ROOM, PresenceQuery::default()).unwrap());
        users(&room["members"]).map(String::from).collect()
    }

    /// The `data` of each event so far.
    pub(crate) fn event_data(&mut self) -> Vec<Value> {
        let query = ReadQuery { limit: Some(1000), ..ReadQuery::default() };
        let page = self.get(Call::read(&self.config, CHANNEL, query).unwrap());
        page["messages"].as_array().unwrap().iter().map(|event| event["data"].clone()).collect()
    }

    /// Each event of `user` so far, in a few words.
    pub(crate) fn events(&mut self, user: &str) -> Vec<String> {
        let words = |event: &Value| match (event["event"].as_str().unwrap(), &event["reason"]) {
            ("receipt", _) => {
                format!("receipt {}..{}", event["after"], event["position"]["offset"])
            }
            (_, Value::String(reason)) => format!("ended {reason}"),
            (kind, _) => kind.into(),
        };
        self.event_data().iter().filter(|event| event["user"] == user).map(words).collect()
    }
}

/// Long enough for a small room's changes to be shown.
pub(crate) const MOMENT: Duration = Duration::from_millis(50);

fn users(members: &Value) -> impl Iterator<Item = &str> {
    members.as_array().into_iter().flatten().map(|member| member["user"].as_str().unwrap())
}

/// Such as `ann bob` for the members, `+cy -bob` for a change, and `of 7` for a crowd.
pub(super) fn gist(frame: &Value) -> String {
    let marked = |list, mark| users(&frame[list]).map(move |user| format!("{mark}{user} "));
    match frame["crowded"] == true {
        true => format!("of {}", frame["sessions"]),
        false => {
            marked("members", "").chain(marked("joined", "+")).chain(marked("left", "-")).collect()
        }
    }
}
