//! Runs `scenarios.txt`, which the JavaScript client passes too. That file explains its words.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use moorline_core::client::*;
use moorline_core::position::Position;
use serde_json::{Value, json};

use crate::rig::*;

const SCENARIOS: &str = include_str!("scenarios.txt");

#[test]
fn the_client_does_what_the_shared_scenarios_say() {
    let scenarios: Vec<_> = SCENARIOS.split("\n== ").skip(1).collect();
    assert!(!scenarios.is_empty());
    for scenario in scenarios {
        let mut lines = scenario.lines();
        let name = lines.next().unwrap();
        let mut stage = Stage::new(&Value::Null);
        for line in lines.filter(|line| !line.is_empty()) {
            println!("{name}: {line}");
            let (word, text) = line.split_once(' ').unwrap_or((line, "null"));
            stage.step(word, text);
        }
        stage.assert_all_expected();
    }
}

/// The client, with an application that writes down what it is told.
struct Stage {
    rig: Rig,
    /// What the client has done, by the word that expects it.
    done: BTreeMap<&'static str, VecDeque<Value>>,
    /// The application's requests, in order. One that was refused at once has no ticket.
    requests: Vec<Option<Ticket>>,
    has_cursor: bool,
    handler: Handler,
    call_id: String,
    waited: Duration,
}

enum Handler {
    Free,
    WillBlock,
    BlockedAt(Position),
}

impl Stage {
    fn new(settings: &Value) -> Self {
        let number = |name: &str| settings[name].as_u64().map(|number| number as usize);
        let max_retries = number("maxRetries").map(|retries| retries as u32);
        let mut config = Config { max_retries, ..Config::default() };
        config.outbox.messages = number("outbox").unwrap_or(config.outbox.messages);
        config.unread.messages = number("unread").unwrap_or(config.unread.messages);
        let mut rig = Rig::with_gateways(number("gateways").unwrap_or(1), config);
        rig.pump();
        Self {
            rig,
            done: BTreeMap::new(),
            requests: Vec::new(),
            has_cursor: false,
            handler: Handler::Free,
            call_id: "CALL".into(),
            waited: Duration::ZERO,
        }
    }

    fn step(&mut self, word: &str, text: &str) {
        let value: Value = text.parse().unwrap();
        match word {
            "→" | "answer" | "read" => {
                assert_eq!(self.done.get_mut(word).and_then(VecDeque::pop_front), Some(value));
            }
            "state" => assert_eq!(lower_case(self.rig.client.state()), value),
            "waited" => assert!((span(&value[0])..=span(&value[1])).contains(&self.waited)),
            _ => {
                self.assert_all_expected();
                self.input(word, text, &value);
                self.settle();
            }
        }
    }

    fn assert_all_expected(&self) {
        assert!(self.done.values().all(VecDeque::is_empty), "not expected: {:?}", self.done);
    }

    fn input(&mut self, word: &str, text: &str, value: &Value) {
        let rig = &mut self.rig;
        match word {
            "settings" => *self = Self::new(value),
            "publish" | "call" | "history" => self.request(word, value),
            "signal" => _ = rig.client.signal("c", text),
            "subscribe" => {
                let start = Subscribe {
                    after: value.get("after").map(|at| at.to_string()).map(position),
                    cursor: value["cursor"].as_str().map(Into::into),
                    last: value["last"].as_u64(),
                    redeliver: false,
                };
                self.has_cursor = start.cursor.is_some();
                rig.client.subscribe("c", start).unwrap();
            }
            "unsubscribe" => rig.client.unsubscribe("c"),
            "close" => rig.client.close(rig.now),
            "hold" => self.handler = Handler::WillBlock,
            "release" => match std::mem::replace(&mut self.handler, Handler::Free) {
                Handler::BlockedAt(position) => self.handled(position),
                _ => panic!("the handler is not blocked"),
            },
            "open" | "refuse" => {
                let since = rig.now;
                while rig.link.is_none() {
                    rig.wake();
                }
                self.waited = rig.now - since;
                assert_eq!(rig.client.gateway() as u64, value.as_u64().unwrap_or(0));
                match word {
                    "open" => rig.client.handle_open(rig.now, rig.link.unwrap()),
                    _ => rig.cut(),
                }
            }
            "welcome" => {
                let changes = if value.is_null() { json!({}) } else { value.clone() };
                let limits = json!({"headers_bytes": 200, "frame_bytes": 400});
                let usual =
                    json!({"user": "alice", "limits": with(welcome()["limits"].take(), limits)});
                rig.say(with(with(welcome(), usual), changes));
            }
            "connect" => {
                assert_eq!(rig.open()["token"], "t1");
                self.input("welcome", text, value);
            }
            "←" => rig.say(text.replace("CALL", &self.call_id)),
            "deliver" => value.as_array().unwrap().iter().for_each(|offset| {
                self.rig.deliver(offset.as_u64());
                self.settle();
            }),
            "cut" => rig.cut(),
            "closed" => rig.close_with(value.as_u64().unwrap() as u16),
            "pass" => {
                let end = rig.now + span(value);
                while self.rig.client.next_deadline().is_some_and(|deadline| deadline <= end) {
                    self.rig.wake();
                    self.settle();
                }
                self.rig.now = end;
            }
            "sleep" => {
                rig.now += span(value);
                rig.client.handle_timeout(rig.now);
            }
            _ => panic!("there is no word {word}"),
        }
    }

    fn request(&mut self, word: &str, value: &Value) {
        let (client, data) = (&mut self.rig.client, value["data"].to_string());
        let publish = Publish { key: value["key"].as_str(), ..Publish::new("c", &data) };
        let ticket = match word {
            "publish" => client.publish(publish),
            "call" => client.call(self.rig.now, publish, span(&value["timeout"])),
            _ => {
                let limit = value["limit"].as_u64().unwrap() as usize;
                client.history("c", value["before"].as_u64(), limit)
            }
        };
        self.requests.push(ticket.clone().ok());
        if let Err(error) = ticket {
            self.note("answer", format!("{} {}", self.requests.len(), describe(&error)));
        }
    }

    /// Lets the application and the transport take all that there is.
    fn settle(&mut self) {
        self.rig.pump();
        self.read();
        for frame in self.rig.sent() {
            if let Some(id) = frame["headers"]["Call-Id"].as_str() {
                self.call_id = id.into();
            }
            let frame: Value = frame.to_string().replace(&self.call_id, "CALL").parse().unwrap();
            self.note("→", frame);
        }
        for (ticket, outcome) in std::mem::take(&mut self.rig.events).into_iter().filter_map(answer)
        {
            let index = self.requests.iter().position(|&asked| asked == Some(ticket)).unwrap();
            let outcome = outcome.unwrap_or_else(|error| describe(&error));
            self.note("answer", format!("{} {outcome}", index + 1));
        }
    }

    fn read(&mut self) {
        while !matches!(self.handler, Handler::BlockedAt(_))
            && let Some(delivery) = self.rig.client.poll_delivery("c")
        {
            let text = match delivery {
                Delivery::Started { .. } | Delivery::Ended(Error::Closed(Cause::Bye)) => continue,
                Delivery::Ended(error) => describe(&error),
                Delivery::Gap(gap) => format!("{} {}", lower_case(gap.reason), gap.position.offset),
                Delivery::Message(ref message) => {
                    match self.handler {
                        Handler::WillBlock => self.handler = Handler::BlockedAt(message.position()),
                        _ => self.handled(message.position()),
                    }
                    in_short(delivery)
                }
                delivery => in_short(delivery),
            };
            self.note("read", text);
        }
    }

    fn handled(&mut self, position: Position) {
        if self.has_cursor {
            self.rig.client.ack("c", position).unwrap();
        }
    }

    fn note(&mut self, word: &'static str, what: impl Into<Value>) {
        self.done.entry(word).or_default().push_back(what.into());
    }
}

fn answer(event: Event) -> Option<(Ticket, Result<String, Error>)> {
    let stored = |Stored { position, duplicate }| {
        let place = position.map(|at: Position| format!(" at {}", at.offset)).unwrap_or_default();
        format!("{}{place}", if duplicate { "duplicate" } else { "stored" })
    };
    let page = |page: Vec<Message>| {
        page.iter().fold("page".into(), |all, it| format!("{all} {}", it.data))
    };
    match event {
        Event::Published(ticket, result) => Some((ticket, result.map(stored))),
        Event::Replied(ticket, result) => {
            Some((ticket, result.map(|it| format!("reply {}", it.data))))
        }
        Event::History(ticket, result) => Some((ticket, result.map(page))),
        _ => None,
    }
}

fn describe(error: &Error) -> String {
    match error {
        Error::Refused { code, .. } => return format!("refused {code}"),
        Error::Invalid(_) => "invalid",
        Error::OutcomeUnknown(_) => "unknown",
        Error::NoReply => "no-reply",
        Error::Expired => "expired",
        Error::OutboxFull => "full",
        Error::Offline => "offline",
        Error::Closed(_) => "closed",
    }
    .into()
}

fn position(text: String) -> Position {
    serde_json::from_str(&text).unwrap()
}

fn span(milliseconds: &Value) -> Duration {
    ms(milliseconds.as_u64().unwrap())
}

fn lower_case(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}
