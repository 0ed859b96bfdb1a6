//! Whole sequences of events against a client, on a faulty link to real gateways.
//!
//! Until a step lies to it, all that the client reports must be true, and once the faults stop it
//! must catch up. After a lie it must still answer each call once, deliver in order and stop.

mod app;
mod step;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use moorline_core::api;
use moorline_core::client::{Action, Cause, Link, State, Ticket, TokenError, WsClient};
use moorline_core::gateway::Stage;
use moorline_core::token::Claims;
use moorline_core::ws::{Kind, write_frame};
use serde_json::json;

use crate::cluster::Cluster;
use crate::fixture::{START, UPGRADE, claims, key, masked};
use crate::scenario::{SHARDS, decode, span};
use crate::shard::MAX_TURNS;
use app::App;
use step::{Lie, Setup, Step, Tokens, false_message};
use wire::Wire;

/// Seconds in which a client gives up on a silent token source or link, and its gateway finds a
/// lost notice.
const RECOVERY: u64 = 45;

struct World {
    cluster: Cluster,
    ws: WsClient,
    app: App,
    wire: Option<Wire>,
    holds_up: bool,
    holds_down: bool,
    route: Option<bool>,
    tokens: Tokens,
    /// Makes each token and each message of others unique.
    serial: u64,
    /// The resume token of the latest welcome that a gateway sent.
    resume: String,
}

/// Checks one input.
pub fn check(input: &[u8]) {
    let (setup, steps) = decode::<Setup, Step<'_>>(input);
    let endpoint = Arc::new("ws://gateway/ws".parse().expect("a URL"));
    let mut world = World {
        cluster: Cluster::new(setup.gateway.config(), SHARDS),
        ws: WsClient::new(START.mono, endpoint, setup.config().into(), 0),
        app: App::default(),
        wire: None,
        holds_up: false,
        holds_down: false,
        route: Some(false),
        tokens: Tokens::Full,
        serial: 0,
        resume: String::new(),
    };
    let mut latest = START.wall;
    for step in steps.iter().filter(|step| setup.lies || !matches!(step, Step::Lie(_))) {
        world.take(step);
        world.run(Duration::ZERO);
        latest = latest.max(world.cluster.now.wall);
    }
    // While the clock is behind a revocation, every new token is rightly refused.
    world.cluster.now.wall = latest;
    world.recover();
    world.close();
}

impl World {
    fn take(&mut self, step: &Step<'_>) {
        let now = self.cluster.now;
        match *step {
            Step::Call(ref call) => self.app.call(&mut self.ws.client, now.mono, call),
            Step::Append(channel, count) => {
                for _ in 0..=count % 4 {
                    let data = format!("[{}]", self.next_serial());
                    let (config, name) = (&self.cluster.config, channel.name());
                    self.call_api(api::Call::publish(config, name, None, &[], data.as_ref()));
                }
            }
            Step::Wait(size) => self.cluster.now = now + span(size),
            Step::Fault(ref fault) => fault.strike(&mut self.cluster),
            Step::HoldUp(held) => self.holds_up = held,
            Step::HoldDown(held) => self.holds_down = held,
            Step::Carry { up, down } => _ = self.carry(up.into(), down.into()),
            Step::Cut { is_noticed } => self.cut(is_noticed),
            Step::Route(route) => self.route = route,
            Step::Tokens(tokens) => self.tokens = tokens,
            Step::Steal => {
                let hello = json!({ "type": "hello", "resume": self.resume }).to_string();
                let shard = &mut self.cluster.shards[0];
                let socket = shard.accept(now);
                let bytes = [UPGRADE, &masked(Kind::Text, hello.as_ref())].concat();
                shard.sockets[socket].unread.push_back(bytes);
            }
            Step::Revoke => self.call_api(api::Call::revoke("ann")),
            Step::Close => self.ws.client.close(now.mono),
            Step::Lie(ref lie) => self.lie(lie),
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn call_api(&mut self, call: Result<api::Call, api::Response>) {
        let call = call.expect("the call is valid");
        self.cluster.shards[0].gateway.handle_call(self.cluster.now, 0, call);
    }

    fn lie(&mut self, lie: &Lie<'_>) {
        let Some(Wire { down, .. }) = &mut self.wire else { return };
        self.app.is_deceived = true;
        match *lie {
            Lie::Message { kind, op, channel, code, numbers } => {
                let text = false_message(kind, op, channel, code, numbers);
                write_frame(down, Kind::Text, text.as_ref(), None);
            }
            Lie::Text(text) => write_frame(down, Kind::Text, text, None),
            Lie::Bytes(bytes) => down.extend(bytes),
        }
    }

    /// Lets `span` pass, and everything move until it rests.
    fn run(&mut self, span: Duration) {
        self.cluster.now = self.cluster.now + span;
        let now = self.cluster.now.mono;
        let is_due = |ws: &WsClient| ws.client.next_deadline().is_some_and(|at| at <= now);
        let most = |is_held| if is_held { 0 } else { usize::MAX };
        for _ in 0..MAX_TURNS {
            // It is woken only when it asked to be, so a forgotten deadline shows.
            if is_due(&self.ws) {
                self.ws.client.handle_timeout(now);
            }
            let is_busy = self.drive() | self.carry(most(self.holds_up), most(self.holds_down));
            if !is_busy && !is_due(&self.ws) {
                let has_stopped = matches!(self.ws.client.state(), State::Failed | State::Closed);
                assert_eq!(self.ws.client.next_deadline().is_none(), has_stopped);
                return assert_eq!(self.ws.client.link(), self.wire.as_ref().map(|w| w.link));
            }
        }
        panic!("the client never rests");
    }

    /// Does what the client asks, and says whether it asked anything.
    fn drive(&mut self) -> bool {
        let now = self.cluster.now;
        if let Some(wire) = &mut self.wire {
            if let (None, Some(shard)) = (wire.place, self.route.map(usize::from)) {
                wire.place = Some((shard, self.cluster.shards[shard].accept(now)));
                self.ws.handle_connected(wire.link);
            }
            let mut bytes = Vec::new();
            self.ws.poll_bytes(now.mono, wire.link, &mut bytes, usize::MAX);
            if !bytes.is_empty() {
                wire.send(&bytes);
            }
        }
        let actions = Vec::from_iter(std::iter::from_fn(|| self.ws.client.poll_action()));
        for &action in &actions {
            match action {
                Action::FetchToken(ticket) => self.give_token(ticket),
                Action::Open(link) => assert!(self.wire.replace(Wire::new(link)).is_none()),
                Action::Close(link) => self.drop_wire(link),
            }
        }
        while let Some(event) = self.ws.client.poll_event() {
            self.app.hear(event);
        }
        !actions.is_empty()
    }

    fn drop_wire(&mut self, link: Link) {
        let wire = self.wire.take().filter(|wire| wire.link == link).expect("one close to a link");
        if let Some((shard, socket)) = wire.place.filter(|_| !self.holds_up) {
            self.cluster.shards[shard].hang_up(self.cluster.now, socket);
        }
    }

    fn give_token(&mut self, ticket: Ticket) {
        let jti = Some(self.next_serial().to_string());
        let full = Claims { jti, ..claims("ann", self.cluster.now) };
        let token = match self.tokens {
            Tokens::Full => Ok(key().sign(&full)),
            Tokens::Brief => Ok(key().sign(&Claims { exp: Some(full.iat + 20), ..full })),
            Tokens::Bare => Ok(key().sign(&Claims { subscribe: vec![], publish: vec![], ..full })),
            Tokens::Garbage => Ok("\"\n".into()),
            Tokens::Silent => return,
            Tokens::Transient => Err(TokenError::Transient("not now".into())),
            Tokens::Fatal => Err(TokenError::Fatal("never".into())),
        };
        self.ws.client.handle_token(self.cluster.now.mono, ticket, token);
    }

    /// Moves at most so many bytes each way, with the gateways' work in between. Says whether
    /// anything reached the client.
    fn carry(&mut self, up: usize, down: usize) -> bool {
        let Some(wire @ &mut Wire { place: Some((shard, socket)), .. }) = self.wire.as_mut() else {
            self.cluster.settle();
            return false;
        };
        let bytes = Vec::from_iter(wire.up.drain(..up.min(wire.up.len())));
        let unread = &mut self.cluster.shards[shard].sockets[socket].unread;
        unread.extend((!bytes.is_empty()).then_some(bytes));
        self.cluster.settle();

        let socket = &mut self.cluster.shards[shard].sockets[socket];
        if let Some(welcome) = socket.peer.said.drain(..).rfind(|said| said.kind == "welcome") {
            self.resume = welcome.resume;
        }
        wire.down.extend(&socket.peer.bytes[wire.taken..]);
        wire.taken = socket.peer.bytes.len();
        let mut bytes = Vec::from_iter(wire.down.drain(..down.min(wire.down.len())));
        if !bytes.is_empty() {
            self.ws.handle_bytes(self.cluster.now.mono, wire.link, &mut bytes);
        } else if socket.stage == Stage::Closed && down > 0 {
            self.cut(false);
        } else {
            return false;
        }
        true
    }

    fn cut(&mut self, is_noticed: bool) {
        let Some(wire) = &mut self.wire else { return };
        if let Some((shard, socket)) = wire.place.filter(|_| is_noticed) {
            self.cluster.shards[shard].hang_up(self.cluster.now, socket);
        }
        let cause = Cause::Transport("the link broke".into());
        self.ws.client.handle_closed(self.cluster.now.mono, wire.link, cause);
    }

    /// Stops the faults, and checks that the client catches up.
    fn recover(&mut self) {
        self.cluster.heal();
        (self.holds_up, self.holds_down, self.tokens) = (false, false, Tokens::Full);
        self.route.get_or_insert(false);
        for _ in 0..RECOVERY {
            self.run(Duration::from_secs(1));
            while self.app.read(&mut self.ws.client) {
                self.run(Duration::ZERO);
            }
        }
        if !self.app.is_deceived {
            let state = self.ws.client.state();
            assert!(!matches!(state, State::Disconnected | State::Connecting), "still {state:?}");
            self.app.assert_answered();
            self.app.ledger.read_all(&mut self.cluster);
            self.app.audit();
        }
    }

    fn close(&mut self) {
        self.take(&Step::Close);
        self.run(Duration::ZERO);
        self.run(Duration::from_secs(10));
        assert!(matches!(self.ws.client.state(), State::Failed | State::Closed));
        self.app.assert_answered();
        self.cluster.hang_up();
    }
}
