//! Shards on the real SQLite store, in memory, with the events between them held in queues.

use std::collections::VecDeque;
use std::sync::Arc;

use moorline::store::Store;
use moorline::store::rusqlite::Connection;
use moorline_core::api::{Call, Response};
use moorline_core::config::Config;
use moorline_core::gateway::CallId;
use moorline_core::store::{Event, Reply};
use moorline_core::time::Now;

use crate::fixture::START;
use crate::shard::{MAX_TURNS, Shard};

pub(crate) struct Cluster {
    pub now: Now,
    pub config: Arc<Config>,
    pub shards: Vec<Shard>,
    /// For each shard, what the store has said and the shard has not yet heard.
    pub events: Vec<VecDeque<Event>>,
    /// Whether [`Cluster::settle`] leaves the store and its events alone.
    pub is_held: bool,
    pub loses_notices: bool,
    store: Store,
}

impl Cluster {
    pub(crate) fn new(config: Config, shards: u8) -> Self {
        config.check().expect("only settings that a server would start with");
        let config = Arc::new(config);
        let memory = Connection::open_in_memory().expect("SQLite opens in memory");
        let store = Store::on(memory, config.clone(), shards.into(), 0, START);
        Self {
            now: START,
            shards: (0..shards).map(|seed| Shard::new(config.clone(), seed)).collect(),
            events: vec![VecDeque::new(); shards.into()],
            store: store.expect("an empty store opens"),
            is_held: false,
            loses_notices: false,
            config,
        }
    }

    /// Has the store carry out all that the shards have asked, in one commit.
    pub(crate) fn commit(&mut self) {
        let shards = self.shards.iter_mut().enumerate();
        let asked = shards.flat_map(|(id, shard)| shard.requests.drain(..).map(move |r| (id, r)));
        let said = self.store.execute(self.now, asked.collect());
        for (queue, events) in self.events.iter_mut().zip(said) {
            let failed = |event: &Event| matches!(event, Event::Reply(Reply::Failed));
            assert!(!events.iter().any(failed), "a request made the commit fail");
            queue.extend(events);
        }
    }

    /// Gives a shard up to `most` of the events that wait for it.
    pub(crate) fn hear(&mut self, shard: usize, most: usize) {
        let events = &mut self.events[shard];
        for event in events.drain(..most.min(events.len())) {
            if !self.loses_notices || matches!(event, Event::Reply(_)) {
                self.shards[shard].gateway.handle_store(self.now, event);
            }
        }
    }

    /// Runs everything until nothing is left to do at this instant.
    pub(crate) fn settle(&mut self) {
        for _ in 0..MAX_TURNS {
            for shard in 0..self.shards.len() {
                self.hear(shard, if self.is_held { 0 } else { usize::MAX });
                self.shards[shard].run(self.now);
            }
            if self.is_held || self.shards.iter().all(|shard| shard.requests.is_empty()) {
                return;
            }
            self.commit();
        }
        panic!("the shards and the store never stop talking");
    }

    /// Ends the store's faults.
    pub(crate) fn heal(&mut self) {
        (self.is_held, self.loses_notices) = (false, false);
    }

    /// Has the last shard serve a call that does not wait. The store must not be held.
    pub(crate) fn call(&mut self, call: Result<Call, Response>) -> Response {
        call.map_or_else(std::convert::identity, |call| {
            let last = self.shards.len() - 1;
            self.shards[last].gateway.handle_call(self.now, CallId::MAX, call);
            self.settle();
            let answers = &mut self.shards[last].answers;
            let ours: Vec<_> = answers.extract_if(.., |(id, _)| *id == CallId::MAX).collect();
            let [(_, response)] = ours.try_into().expect("a call has one answer");
            response
        })
    }

    /// Hangs up on every connection, and checks that nothing is left.
    pub(crate) fn hang_up(&mut self) {
        for shard in &mut self.shards {
            (0..shard.sockets.len()).for_each(|socket| shard.hang_up(self.now, socket));
        }
        self.settle();
        for shard in &self.shards {
            shard.assert_empty();
            assert!(shard.gateway.is_settled());
        }
    }
}
