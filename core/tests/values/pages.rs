//! How a shard spends its store on the HTTP API's reads.

use moorline_core::api::{Call, ReadQuery, Response};
use moorline_core::config::Config;
use moorline_core::gateway::{Action, Gateway, Inventory};
use moorline_core::id::MessageId;
use moorline_core::position::Position;
use moorline_core::store::{Event, Notice, Page, Record, Reply, Request, Run};
use moorline_core::time::Now;
use moorline_core::token::Key;

struct Shard {
    gateway: Gateway,
    now: Now,
}

impl Shard {
    fn new() -> Self {
        let (key, now) = (Key::new(&[7; 32]).unwrap(), Now::default());
        Self { gateway: Gateway::new(Default::default(), key, [1; 32], now), now }
    }

    fn read(&mut self, id: usize, channel: &str, wait: f64) {
        let query = ReadQuery { wait: Some(wait), ..ReadQuery::default() };
        let call = Call::read(&Config::default(), channel, query).unwrap();
        self.gateway.handle_call(self.now, id, call);
    }

    fn requests(&mut self) -> Vec<Request> {
        std::iter::from_fn(|| self.gateway.poll_request()).collect()
    }

    fn reply(&mut self, reply: Reply) {
        self.gateway.handle_store(self.now, Event::Reply(reply));
    }

    fn answers(&mut self) -> Vec<Response> {
        let answer = |action| match action {
            Action::Answer(_, response) => response,
            other => panic!("{other:?}"),
        };
        std::iter::from_fn(|| self.gateway.poll_action()).map(answer).collect()
    }
}

fn page(run: Run) -> Reply {
    Reply::Page(Page {
        asked: run.before,
        floor: Position::START,
        head: run.last,
        run,
        is_early: false,
        edition: Default::default(),
    })
}

#[test]
fn polls_at_one_position_share_a_read_and_a_body() {
    let mut shard = Shard::new();
    (0..300).for_each(|id| shard.read(id, "c", 60.0));
    assert_eq!(shard.requests().len(), 1);
    shard.reply(page(Run::default()));
    assert!(shard.answers().is_empty());

    let (id, mut packed) = (MessageId::new(9).unwrap(), Vec::new());
    Record { id, time: shard.now.wall, stamp: 0, body: br#""data":1"# }.write(&mut packed);
    let run = Run { before: Position::START, last: Position::new(1, id), packed: packed.into() };
    shard.gateway.handle_store(
        shard.now,
        Event::Notice(Notice::Appended("c".into(), run.clone(), Default::default())),
    );
    assert_eq!(shard.requests().len(), 1);
    shard.reply(page(run));
    let answers = shard.answers();
    assert_eq!((answers.len(), answers[0].status), (300, 200));
    assert!(answers.iter().all(|answer| answer.body.as_ptr() == answers[0].body.as_ptr()));
    assert_eq!(shard.gateway.inventory(), Inventory::default());
}

#[test]
fn a_read_does_not_join_one_that_has_left() {
    let mut shard = Shard::new();
    for id in 0..2 {
        shard.read(id, "c", 0.0);
        assert_eq!(shard.requests().len(), 1);
    }
}

#[test]
fn only_a_few_pages_are_read_at_once_and_all_in_the_end() {
    let mut shard = Shard::new();
    (0..100).for_each(|id| shard.read(id, &format!("c{id}"), 0.0));
    for expected in [32, 32, 32, 4] {
        assert_eq!(shard.gateway.next_deadline(), shard.now.mono);
        assert_eq!(shard.requests().len(), expected);
        (0..expected).for_each(|_| shard.reply(page(Run::default())));
        assert_eq!(shard.answers().len(), expected);
    }
}
