//! Several nodes on one Redis, as one gateway.

pub(crate) mod cable;
mod field_cases;
mod webhooks;

use rustix::process::Signal;

use crate::support::redis::Redis;
use crate::support::*;

/// A node of the Redis at `url`, with this configuration file.
pub(crate) fn node(url: &str, config: &str) -> Server {
    let home = Home::new(config);
    home.start_with(home.serve().args(["--redis-url", url]))
}

#[track_caller]
pub(crate) fn await_readiness(node: &Server, status: u16) {
    eventually(&format!("/readyz is {status}"), || node.api("GET /readyz", "").status == status);
}

/// The figures, once so many nodes are in them and it is known whether those are all.
#[track_caller]
fn await_stats(node: &Server, nodes: usize, complete: bool) -> Value {
    let mut stats = Value::Null;
    eventually(&format!("{nodes} nodes answer, complete: {complete}"), || {
        stats = node.api("GET /v1/stats", "").json(200);
        stats["nodes"].as_array().unwrap().len() == nodes && stats["complete"] == complete
    });
    stats
}

#[test]
#[ignore = "needs Redis"]
fn tokens_sessions_signals_and_revocations_hold_across_nodes() {
    let redis = Redis::durable();
    let [a, b] = [(); 2].map(|()| node(&redis.url(), ""));
    let hello = json!({"token": token(json!({}))});
    let mut old = a.hello(hello.clone()).welcomed();
    assert_mentions(&b.hello(hello).expect_refusal(4401), &["already used"]);
    old.publish("c", 1);

    let (mut new, mut bob) = (b.resume(&old), a.reader("c", json!({})));
    old.expect_close(4409);
    assert_like!(new.ask(publish(1, "c", 1)), {"code": 409});
    new.send(signal("c", "typing"));
    assert_like!(bob.recv(), {"type": "signal", "from": "ann"});
    a.api("POST /v1/users/ann/revoke", "").no_content();
    new.expect_close(4403);
}

#[test]
#[ignore = "needs Redis"]
fn any_node_shows_the_figures_and_connections_of_all_or_says_that_some_are_missing() {
    let mut redis = Redis::durable();
    let [a, b, mut c] = [(); 3].map(|()| node(&redis.url(), ""));
    let _stranger = node(&redis.url(), "redis.prefix = 'other'");
    let _ann = [a.user("ann"), b.user("ann")];
    b.post("c", 1);
    let (from_a, from_b) = (await_stats(&a, 3, true), await_stats(&b, 3, true));
    let [id_a, id_b] = [&from_a, &from_b].map(|stats| &stats["nodes"][0]["id"]);
    let b_from_a = from_a["nodes"].as_array().unwrap()[1..].iter().find(|it| it["id"] == *id_b);
    assert_like!(b_from_a.unwrap(), {"connections": 1, "store": "healthy", "totals": {"stored": 1}});
    eventually("both connections are listed", || {
        let found = c.api("GET /v1/users/ann/connections", "").json(200);
        let nodes = found["connections"].as_array().unwrap().iter().map(|it| &it["node"]);
        found["complete"] == true && nodes.eq([id_a, id_b])
    });

    c.process.signal(Signal::STOP);
    await_stats(&a, 2, false);
    c.kill();
    await_stats(&a, 2, true);
    redis.kill();
    await_stats(&a, 1, false);
    redis.restart();
    await_stats(&a, 2, true);
}

#[test]
fn an_address_is_not_shared_without_a_shared_store() {
    let home = Home::new("reuse_port = true");
    let complaint = fails(&mut home.serve_without_secrets());
    assert_mentions(&complaint, &["--reuse-port", "--redis-url"]);
    home.start_with(home.serve_without_secrets().env("MOORLINE_REUSE_PORT", "No"));
}

#[test]
#[ignore = "needs Redis"]
fn nodes_share_their_addresses_only_with_reuse_port_and_either_can_leave() {
    let (redis, homes) = (Redis::durable(), [(); 2].map(|()| Home::new("")));
    let serve = |home: &Home, [listen, api]: [&str; 2]| {
        let mut command = home.moorline(&["serve", "--listen", listen, "--api-listen", api]);
        command.env("MOORLINE_SECRET", SECRET).env("MOORLINE_API_KEY", API_KEY);
        command.args(["--redis-url", &redis.url()]);
        command
    };
    let mut a = homes[0].start_with(serve(&homes[0], [ANY_PORT; 2]).arg("--reuse-port"));
    let (listen, api) = (a.address.to_string(), a.api_address.to_string());
    assert_mentions(&fails(&mut serve(&homes[1], [&listen, &api])), &["in use"]);
    let b = homes[1].start_with(serve(&homes[1], [&listen, &api]).arg("--reuse-port"));

    let mut readers = Vec::new();
    eventually("each node has a reader", || {
        readers.push(a.reader("c", json!({})));
        let stats = await_stats(&a, 2, true);
        stats["nodes"].as_array().unwrap().iter().all(|node| node["connections"] != 0)
    });
    a.post("c", 1);
    readers.iter_mut().for_each(|reader| reader.expect_messages([1]));
    drop(readers);
    a.process.signal(Signal::TERM);
    assert!(a.process.wait().success());
    (0..10).for_each(|_| b.reader("c", json!({"last": 1})).expect_messages([1]));
}

#[test]
#[ignore = "needs Redis"]
fn a_redis_that_refuses_writes_fails_the_start_with_its_cause() {
    let (redis, home) = (Redis::durable(), Home::new(""));
    redis.run("CONFIG SET min-replicas-to-write 1");
    let complaint = fails(home.serve().args(["--redis-url", &redis.url()]));
    assert_mentions(&complaint, &["cannot use Redis at", "Not enough good replicas"]);
}
