//! Takeovers that go wrong.

use rustix::process::Signal;

use super::Kept;
use super::relay::Relay;
use crate::cluster::node;
use crate::support::redis::Redis;
use crate::support::*;

const STEPS: [&str; 8] = ["hello", "offer", "go", "parcel", "api", "end", "ready", "commit"];
const BURST: u64 = 50;

/// A gateway with a publisher, a reader and a backend.
struct Scene {
    server: Server,
    ann: Conn,
    bob: Conn,
    backend: Kept,
}

impl Scene {
    fn new() -> Self {
        let server = Server::start();
        let (ann, bob) = (server.user("ann"), server.reader("c", json!({})));
        let mut backend = Kept::to(&server);
        backend.post("other");
        Self { server, ann, bob, backend }
    }

    fn relay(&self) -> (Relay, Process) {
        Relay::start(&self.server.home, &mut self.server.home.successor())
    }

    /// Publishes, and waits for no answer.
    fn burst(&mut self) {
        for _ in 0..BURST {
            self.ann.seq += 1;
            self.ann.send(publish(self.ann.seq, "c", self.ann.seq));
        }
    }

    /// Nobody was closed, and all the bursts so far come through once.
    #[track_caller]
    fn assert_unbroken(&mut self) {
        self.burst();
        for seq in 1..=self.ann.seq {
            assert_like!(self.ann.recv(), {"type": "published", "seq": seq, "offset": seq});
            assert_like!(self.bob.recv(), {"offset": seq, "data": seq});
        }
        assert_like!(self.backend.post("other"), {"offset": 2});
        self.server.user("cy");
    }

    /// Whatever was answered or delivered is stored, and sending everything again stores the rest.
    fn assert_resumable(mut self) {
        let server = &self.server;
        let count = |conn: &mut Conn| {
            let frames = std::iter::from_fn(|| conn.socket.read().ok());
            frames.filter(|frame| frame.to_string().contains("offset")).count() as u64
        };
        let (answered, delivered) = (count(&mut self.ann), count(&mut self.bob));
        let mut ann = server.resume(&self.ann);
        let stored = ann.seq;
        assert!(stored >= answered.max(delivered));
        for seq in 1..=self.ann.seq {
            let code = (seq <= stored).then_some(409);
            assert_like!(ann.ask(publish(seq, "c", seq)), {"seq": seq, "code": code});
        }
        let data = server.stored("c").into_iter().map(|message| message["data"].as_u64().unwrap());
        assert!(data.eq(1..=self.ann.seq));
    }
}

#[test]
fn the_old_process_carries_on_if_the_new_is_killed_at_any_step_before_it_has_everything() {
    for step in STEPS {
        let mut scene = Scene::new();
        let (mut relay, mut new) = scene.relay();
        scene.burst();
        let held = relay.hold(step);
        scene.burst();
        new.signal(Signal::KILL);
        new.wait();
        drop((held, relay));
        if step == "commit" {
            assert!(scene.server.process.wait().success());
            scene.server = scene.server.home.start();
            scene.assert_resumable();
        } else {
            scene.server = scene.server.taken_over();
            scene.assert_unbroken();
        }
    }
}

#[test]
fn the_new_process_serves_if_the_old_is_killed_at_any_step() {
    for step in STEPS {
        let mut scene = Scene::new();
        let (mut relay, new) = scene.relay();
        scene.burst();
        let held = relay.hold(step);
        scene.burst();
        drop(scene.server.process);
        relay.pass(held);
        drop(relay);
        scene.server = scene.server.home.await_banner(new);
        if step == "commit" {
            scene.assert_unbroken();
        } else {
            scene.assert_resumable();
        }
    }
}

#[test]
fn a_new_process_that_hangs_is_given_up_and_does_no_harm_when_it_wakes() {
    let mut scene = Scene::new();
    let (mut relay, mut new) = scene.relay();
    let ready = relay.hold("ready");
    scene.assert_unbroken();
    relay.pass(ready);
    let refusal = relay.hold("refused");
    relay.pass(refusal);
    assert_eq!(new.wait().code(), Some(1));
    assert_mentions(&new.stderr(), &["cannot take over", "took too long"]);
    scene.bob.expect_nothing();
    assert_like!(scene.ann.publish("c", 0), {"offset": BURST + 1});
}

#[test]
fn a_parcel_that_cannot_be_read_fails_the_takeover_and_closes_nobody() {
    let mut scene = Scene::new();
    let (mut relay, mut new) = scene.relay();
    let mut frame = relay.hold("parcel");
    frame.parcel.pop();
    relay.pass(frame);
    let end = relay.hold("end");
    relay.pass(end);
    assert_eq!(new.wait().code(), Some(1));
    assert_mentions(&new.stderr(), &["damaged"]);
    drop(relay);
    scene.assert_unbroken();
}

#[test]
fn clients_resume_if_the_new_release_has_other_snapshots() {
    let mut scene = Scene::new();
    let (mut relay, new) = scene.relay();
    let mut hello = relay.hold("hello");
    hello.message["terms"]["parcels"] = 99.into();
    relay.pass(hello);
    let commit = relay.hold("commit");
    relay.pass(commit);
    let new = scene.server.home.await_banner(new);
    scene.bob.expect_refusal(1012);
    scene.ann.expect_refusal(1012);
    assert_like!(new.resume(&scene.ann).publish("c", 1), {"offset": 1});
    assert_like!(scene.backend.post("other"), {"offset": 2});
    drop((scene.ann, scene.bob));
    assert!(scene.server.process.wait().success());
}

#[test]
fn a_process_that_cannot_start_says_why_and_disturbs_nobody() {
    let mut scene = Scene::new();
    let home = scene.server.home.clone();
    home.configure("limits.data_sise = 1");
    assert_mentions(&fails(&mut home.successor()), &["data_sise"]);
    home.configure("");
    assert_mentions(&fails(home.successor().env("MOORLINE_SECRET", "short")), &["32"]);
    for secret in ["MOORLINE_SECRET", "MOORLINE_API_KEY"] {
        assert_mentions(&fails(home.successor().env_remove(secret)), &[secret]);
        assert!(!home.path("data/secret").exists() && !home.path("data/api-key").exists());
    }

    let taken = std::net::TcpListener::bind(ANY_PORT).unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let mut command = home.successor_with("--listen", &address);
    assert_mentions(&fails(&mut command), &["listen on", &address]);
    scene.assert_unbroken();
}

#[test]
fn a_process_with_too_few_descriptors_is_refused_or_finds_out() {
    let mut scene = Scene::new();
    let home = scene.server.home.clone();
    let mut command = isolated("/bin/sh", &home.path(""));
    command.args(["-c", r#"ulimit -n 100 && exec "$0" "$@""#, BINARY]);
    let mut command = home.successor_behind(command, "--threads", "1");
    let crowd = || (0..120).map(|_| scene.server.user("di")).collect::<Vec<_>>();

    // They come after it has been told how many there are.
    let (mut relay, mut new) = Relay::start(&home, &mut command);
    let go = relay.hold("go");
    let mut crowd = crowd();
    relay.pass(go);
    let end = relay.hold("end");
    assert_eq!(new.wait().code(), Some(1));
    assert_mentions(&new.stderr(), &["reached its open-file limit"]);
    drop((end, relay));

    assert_mentions(&fails(&mut command), &["122 connections", "ulimit -n"]);
    crowd.iter_mut().for_each(Conn::expect_nothing);
    scene.assert_unbroken();
}

#[test]
#[ignore = "needs Redis"]
fn another_database_of_the_same_redis_is_another_store() {
    let redis = Redis::durable();
    let (old, other) = (node(&redis.url(), ""), format!("{}/1", redis.url()));
    let complaint = fails(old.home.successor().args(["--redis-url", &other]));
    assert_mentions(&complaint, &["database 1", "a stop and a start"]);
    old.post("c", 1);
}

#[test]
#[ignore = "needs Redis"]
fn redis_is_dialled_before_any_client_is_paused() {
    let redis = Redis::durable();
    let old = node(&redis.url(), "");
    let (mut relay, _new) =
        Relay::start(&old.home, old.home.successor().args(["--redis-url", &redis.url()]));
    let _go = relay.hold("go");
    assert_eq!(redis.ask::<(String, u32)>("PUBSUB NUMSUB moorline:0:all").1, 2);
}
