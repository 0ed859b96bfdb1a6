//! Failures that users of other clustered systems have met.

use std::fs;

use super::cable::Cable;
use super::{await_readiness, node};
use crate::support::redis::Redis;
use crate::support::*;

/// Debian's `libfaketime`. The loader fills in `$LIB`.
const FAKETIME: &str = "/usr/$LIB/faketime/libfaketimeMT.so.1";

/// Publishes `number` to `c` once, however many tries that takes.
fn insist(node: &Server, number: u64) {
    let text = number.to_string();
    eventually("the node takes a publish", || {
        let headers = [("Idempotency-Key", &*text)];
        node.api_with("POST /v1/channels/c/messages", &headers, &text).status != 503
    });
}

fn read(conn: &mut Conn, count: usize) -> Vec<Value> {
    (0..count).map(|_| conn.recv()).collect()
}

/// What tells each message from every other.
fn marks(messages: &[Value]) -> Vec<Value> {
    messages.iter().map(|it| json!([it["offset"], it["id"], it["data"]])).collect()
}

#[test]
#[ignore = "needs Redis"]
fn publishes_at_two_nodes_have_one_order_for_a_reader_who_drops_and_for_those_who_stay() {
    let redis = Redis::durable();
    let nodes = [(); 2].map(|()| node(&redis.url(), ""));
    let mut steady = nodes.each_ref().map(|node| node.reader("c", json!({})));
    let mut writers = nodes.each_ref().map(|node| node.user("ann"));
    let (mut roamer, mut seen) = (nodes[0].reader("c", json!({})), Vec::new());
    for round in 0..10 {
        // The two race, and the reader leaves with half of it unread.
        for seq in round * 10 + 1..=round * 10 + 10 {
            writers[0].send(publish(seq, "c", seq));
            writers[1].send(publish(seq, "c", 1000 + seq));
        }
        seen.extend(read(&mut roamer, 10));
        roamer = nodes[(round as usize + 1) % 2].resume(&roamer);
        let after = position(seen.last().unwrap());
        assert_like!(roamer.subscribe("c", json!({"after": after})), {"type": "subscribed"});
    }
    seen.extend(read(&mut roamer, 100));
    let log = marks(&nodes[0].stored("c"));
    assert_eq!(marks(&seen), log);
    steady.iter_mut().for_each(|reader| assert_eq!(marks(&read(reader, 200)), log));
}

#[test]
#[ignore = "needs Redis and libfaketime"]
fn offsets_and_ids_rise_though_clocks_are_apart_and_one_steps_back() {
    let (redis, home) = (Redis::durable(), Home::new(""));
    let set_clock = |offset: &str| {
        fs::write(home.path("next"), offset).unwrap();
        fs::rename(home.path("next"), home.path("clock")).unwrap();
    };
    set_clock("+30");
    let mut command = home.serve();
    command.args(["--redis-url", &redis.url()]).env("LD_PRELOAD", FAKETIME);
    command.env("FAKETIME_TIMESTAMP_FILE", home.path("clock"));
    command.envs(
        ["NO_CACHE", "DONT_FAKE_MONOTONIC", "DISABLE_SHM"]
            .map(|it| (format!("FAKETIME_{it}"), "1")),
    );
    let nodes = [home.start_with(&mut command), node(&redis.url(), "")];
    let mut reader = nodes[1].reader("c", json!({}));

    // Only a node whose clock is off takes a token from so far off.
    for (clock, issued) in [("+30", 325), ("-30", -305)] {
        set_clock(clock);
        let hello = json!({"token": token(json!({"iat": now() + issued}))});
        nodes[1].hello(hello.clone()).expect_refusal(4401);
        nodes[0].hello(hello).welcomed();
        (0..20).for_each(|number| _ = nodes[number % 2].post("c", number));
    }
    let seen = read(&mut reader, 40);
    assert!(seen.iter().map(|it| it["offset"].as_u64().unwrap()).eq(1..=40));
    assert!(seen.iter().map(id).is_sorted_by(|one, next| one < next), "{seen:?}");
    assert_eq!(marks(&nodes[0].stored("c")), marks(&seen));
}

#[test]
#[ignore = "needs Redis"]
fn when_redials_after_a_failover_are_refused_everything_arrives_or_the_node_is_not_ready() {
    let mut primary = Redis::durable();
    let (replica, cables) = (primary.replica(), [(); 2].map(|()| Cable::to(&primary)));
    let [writer, refused] = cables.each_ref().map(|cable| node(&cable.url(), ""));
    let mut reader = refused.reader("c", json!({}));
    writer.post("c", 1);
    reader.expect_messages([1]);

    cables.iter().for_each(|cable| cable.aim(None));
    primary.kill();
    replica.run("REPLICAOF NO ONE");
    cables[0].aim(Some(&replica));
    insist(&writer, 2);
    eventually("redials are refused", || cables[1].refusals() >= 3);
    cables[1].aim(Some(&replica));
    // Its notice was missed, and no later message comes to show that.
    reader.expect_messages([2]);

    cables[1].aim(None);
    replica.run("CLIENT KILL TYPE normal");
    replica.run("CLIENT KILL TYPE pubsub");
    insist(&writer, 3);
    await_readiness(&refused, 503);
    reader.expect_close(1013);
    cables[1].aim(Some(&replica));
    await_readiness(&refused, 200);
    let mut reader = refused.resume(&reader);
    reader.subscribe("c", json!({"after": {"offset": 2}}));
    reader.expect_messages([3]);
}

#[test]
#[ignore = "needs Redis"]
fn when_a_lagging_replica_is_promoted_and_passes_the_old_head_every_reader_gets_a_reset() {
    let mut primary = Redis::durable();
    let (replica, cables) = (primary.replica(), [(); 2].map(|()| Cable::to(&primary)));
    let nodes = cables.each_ref().map(|cable| node(&cable.url(), "redis.replicas = 0"));
    let mut readers = nodes.each_ref().map(|node| node.reader("c", json!({})));
    let kept = nodes[0].fill("c", 2).remove(1);
    eventually("the replica has them", || replica.ask::<usize>("EXISTS moorline:log:c") == 1);
    replica.run("REPLICAOF NO ONE");
    let lost = nodes[0].fill("c", 3).remove(2);
    readers.iter_mut().for_each(|reader| reader.expect_messages(1..=5));

    // The second node sees the new log only once that is longer than the old.
    cables[0].aim(Some(&replica));
    cables[1].aim(None);
    primary.kill();
    (3..=7).for_each(|number| insist(&nodes[0], number));
    cables[1].aim(Some(&replica));
    await_readiness(&nodes[1], 200);
    let [first, second] = readers;
    for mut reader in [first, second, nodes[0].reader("c", json!({"after": lost}))] {
        assert_like!(reader.recv(), {"type": "gap", "reason": "reset", "position": kept});
        for number in 3..=7 {
            assert_like!(reader.recv(), {"type": "message", "offset": number, "data": number});
        }
    }
}
