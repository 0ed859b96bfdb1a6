//! A driver whose gateway is the test. It wakes the client only at the deadlines that it asks for.

use std::time::Duration;

use moorline_core::client::*;
use moorline_core::heartbeat::Probing;
use moorline_core::id::MessageId;
use moorline_core::position::Position;
use moorline_core::time::Instant;
use serde_json::{Value, json};

pub(crate) const DAY: u64 = 24 * 3600;

pub(crate) fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The position of the message that [`Rig::message`] makes.
pub(crate) fn at(offset: u64) -> Position {
    Position { offset, id: MessageId::new(offset * 10) }
}

pub(crate) fn welcome() -> Value {
    json!({"type": "welcome", "session": "s", "resume": "r", "last_seq": 0,
        "expires_in_ms": DAY * 1000,
        "limits": {"data_bytes": 100, "data_depth": 3, "headers_bytes": 60, "frame_bytes": 200,
            "subscriptions": 10, "unacknowledged": 10}})
}

/// `base` with the fields of `changes`.
pub(crate) fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

pub(crate) struct Rig {
    pub(crate) client: Client,
    pub(crate) now: Instant,
    /// The one connection that is open or opening.
    pub(crate) link: Option<Link>,
    /// Each request for a token, and when it was made.
    pub(crate) token_requests: Vec<(Ticket, Instant)>,
    /// Whether tokens are given at once, as "t1", "t2" and so on.
    pub(crate) backend_up: bool,
    pub(crate) events: Vec<Event>,
}

impl Rig {
    /// A client that neither probes nor promises, so that the gateway may take its time.
    pub(crate) fn new(config: Config) -> Self {
        Self::with_gateways(1, Config { probing: Probing::Off, prompt: false, ..config })
    }

    pub(crate) fn with_gateways(count: usize, config: Config) -> Self {
        let now = Instant::ORIGIN;
        let client = Client::with_gateways(now, count.try_into().unwrap(), config.into(), 1);
        Self { client, now, link: None, token_requests: vec![], backend_up: true, events: vec![] }
    }

    pub(crate) fn connected() -> Self {
        Self::connected_with(Config::default())
    }

    pub(crate) fn connected_with(config: Config) -> Self {
        let mut rig = Self::new(config);
        rig.accept(json!({}));
        rig
    }

    pub(crate) fn pump(&mut self) {
        while let Some(action) = self.client.poll_action() {
            match action {
                Action::Open(link) => assert_eq!(self.link.replace(link), None, "a second socket"),
                Action::Close(link) => assert_eq!(self.link.take(), Some(link)),
                Action::FetchToken(ticket) => {
                    self.token_requests.push((ticket, self.now));
                    if self.backend_up {
                        let token = format!("t{}", self.token_requests.len());
                        self.client.handle_token(self.now, ticket, Ok(token));
                    }
                }
            }
        }
        self.events.extend(std::iter::from_fn(|| self.client.poll_event()));
    }

    /// Goes to the next deadline, and gives the time that it took.
    pub(crate) fn wake(&mut self) -> Duration {
        let deadline = self.client.next_deadline().unwrap();
        assert!(deadline > self.now, "a deadline was left behind");
        let slept = deadline - std::mem::replace(&mut self.now, deadline);
        self.client.handle_timeout(self.now);
        self.pump();
        slept
    }

    /// Lets time pass with a gateway that says nothing.
    pub(crate) fn pass(&mut self, span: Duration) {
        let end = self.now + span;
        self.pump();
        while self.client.next_deadline().is_some_and(|deadline| deadline <= end) {
            self.wake();
        }
        self.now = end;
    }

    /// Lets time pass with a gateway that answers heartbeats, and refreshes with `rights` of life.
    /// Gives the time and type of each frame sent.
    pub(crate) fn idle(&mut self, span: Duration, rights: Duration) -> Vec<(Instant, String)> {
        let (end, mut log) = (self.now + span, Vec::new());
        while self.client.next_deadline().unwrap() <= end {
            self.wake();
            for frame in self.sent() {
                let kind = frame["type"].as_str().unwrap();
                self.say(match kind {
                    "heartbeat" => json!({"type": "heartbeat_ack", "seq": frame["seq"]}),
                    _ => json!({"type": "refreshed", "expires_in_ms": rights.as_millis() as u64}),
                });
                log.push((self.now, kind.into()));
            }
        }
        self.now = end;
        log
    }

    /// Waits for the next connection, opens it, and gives the `hello`.
    pub(crate) fn open(&mut self) -> Value {
        self.pump();
        while self.link.is_none() {
            self.wake();
        }
        self.client.handle_open(self.now, self.link.unwrap());
        self.only_sent()
    }

    /// Opens and welcomes the next connection, and gives its `hello`.
    pub(crate) fn accept(&mut self, changes: Value) -> Value {
        let hello = self.open();
        self.say(with(welcome(), changes));
        if hello.get("resume").is_some() && self.link.is_some() {
            // An ack goes before all else, so the resume is confirmed with nothing left over.
            self.say(json!({"type": "heartbeat", "seq": 1}));
            assert!(self.text().unwrap().contains("heartbeat_ack"));
        }
        hello
    }

    pub(crate) fn cut(&mut self) {
        self.client.handle_closed(self.now, self.link.unwrap(), Cause::Transport("cut".into()));
        self.pump();
    }

    pub(crate) fn close_with(&mut self, code: u16) {
        let cause = Cause::Gateway { code, msg: "why".into() };
        self.client.handle_closed(self.now, self.link.unwrap(), cause);
        self.pump();
    }

    pub(crate) fn say(&mut self, frame: impl ToString) {
        self.client.handle_text(self.now, self.link.unwrap(), &frame.to_string());
        self.pump();
    }

    pub(crate) fn text(&mut self) -> Option<String> {
        let mut out = Vec::new();
        let written = self.client.poll_text(self.now, &mut out);
        self.pump();
        assert_eq!(written, !out.is_empty());
        written.then(|| String::from_utf8(out).unwrap())
    }

    pub(crate) fn sent(&mut self) -> Vec<Value> {
        std::iter::from_fn(|| self.text()).map(|text| text.parse().unwrap()).collect()
    }

    pub(crate) fn only_sent(&mut self) -> Value {
        let [frame] = self.sent().try_into().unwrap();
        frame
    }

    pub(crate) fn assert_quiet(&mut self) {
        assert_eq!(self.text(), None);
    }

    /// The cause of the last disconnection or failure.
    pub(crate) fn cause(&self) -> Option<Cause> {
        self.events.iter().rev().find_map(|event| match event {
            Event::State(_, cause) => cause.clone(),
            _ => None,
        })
    }

    pub(crate) fn publish(&mut self, data: impl ToString) -> Ticket {
        self.client.publish(Publish::new("c", &data.to_string())).unwrap()
    }

    pub(crate) fn publish_keyed(&mut self, data: u64) -> Ticket {
        self.client.publish(Publish::new("c", &data.to_string()).key("k")).unwrap()
    }

    /// The `seq` and `data` of each frame sent.
    pub(crate) fn publishes(&mut self) -> Vec<(u64, u64)> {
        let pair = |frame: Value| (frame["seq"].as_u64().unwrap(), frame["data"].as_u64().unwrap());
        self.sent().into_iter().map(pair).collect()
    }

    pub(crate) fn store(&mut self, seq: u64) {
        self.say(json!({"type": "published", "seq": seq, "offset": seq, "id": at(seq).id}));
    }

    pub(crate) fn refuse(&mut self, seq: u64, code: u16) {
        self.say(json!({"type": "error", "op": "publish", "seq": seq, "code": code, "msg": "no"}));
    }

    /// The one answer to a publish, if it has come.
    pub(crate) fn answer(&self, ticket: Ticket) -> Option<Result<Stored, Error>> {
        let mut answers = self.events.iter().filter_map(|event| match event {
            Event::Published(answered, answer) if *answered == ticket => Some(answer.clone()),
            _ => None,
        });
        let answer = answers.next();
        assert_eq!(answers.next(), None, "answered twice");
        answer
    }

    pub(crate) fn is_unknown(&self, ticket: Ticket) -> bool {
        matches!(self.answer(ticket), Some(Err(Error::OutcomeUnknown(_))))
    }

    /// Subscribes to "c", which starts after `offset`.
    pub(crate) fn subscribe(&mut self, start: Subscribe, offset: u64) -> Value {
        self.client.subscribe("c", start).unwrap();
        let request = self.confirm(offset);
        assert_eq!(self.read(), [format!("started {offset}")]);
        request
    }

    /// Expects a `subscribe`, and answers it.
    pub(crate) fn confirm(&mut self, offset: u64) -> Value {
        let request = self.only_sent();
        assert_eq!(request["type"], "subscribe");
        let channel = &request["channel"];
        self.say(
            json!({"type": "subscribed", "channel": channel, "position": at(offset), "head": 99}),
        );
        request
    }

    /// Expects an `unsubscribe`, and answers it.
    pub(crate) fn confirm_leaving(&mut self) {
        assert_eq!(self.only_sent(), json!({"type": "unsubscribe", "channel": "c"}));
        self.say(json!({"type": "unsubscribed", "channel": "c"}));
    }

    /// Expects an `ack`, and answers it.
    pub(crate) fn confirm_ack(&mut self, offset: u64) {
        assert_eq!(
            self.only_sent(),
            json!({"type": "ack", "channel": "c", "offset": offset, "id": at(offset).id})
        );
        self.say(json!({"type": "acked", "channel": "c", "offset": offset}));
    }

    pub(crate) fn message(offset: u64) -> Value {
        json!({"type": "message", "channel": "c", "offset": offset, "id": at(offset).id,
            "time": 5, "data": offset})
    }

    pub(crate) fn deliver(&mut self, offsets: impl IntoIterator<Item = u64>) {
        offsets.into_iter().for_each(|offset| self.say(Self::message(offset)));
    }

    /// The next delivery from "c", in short.
    pub(crate) fn take(&mut self) -> Option<String> {
        self.client.poll_delivery("c").map(in_short)
    }

    pub(crate) fn read(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.take()).collect()
    }
}

pub(crate) fn in_short(delivery: Delivery) -> String {
    match delivery {
        Delivery::Started { position, .. } => format!("started {}", position.offset),
        Delivery::Message(it) if it.redelivered => format!("{} again", it.offset),
        Delivery::Message(it) => it.offset.to_string(),
        Delivery::Gap(gap) => format!("{:?} {}", gap.reason, gap.position.offset),
        Delivery::Presence(news) => {
            let came = news.joined.iter().map(|member| format!(" +{}", member.user));
            let went = news.left.iter().map(|member| format!(" -{}", member.user));
            format!("{} here{}", news.count.sessions, came.chain(went).collect::<String>())
        }
        Delivery::Signal(signal) => format!("signal {}", signal.data),
        Delivery::Ended(error) => format!("ended: {error}"),
    }
}
