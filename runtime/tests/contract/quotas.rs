//! What one user may use: at the default values, over both shards, and across a restart.

use crate::support::*;

const CURSOR: &str = "phone";

#[test]
fn a_user_may_publish_one_gib_a_day() {
    // The channel keeps one message, so that the test needs little disk.
    let server = Server::with("[[channels]]\npattern = 'c'\nmax_messages = 1");
    let mut conns = [(); 2].map(|()| server.user("ann"));
    let data = sized(MIB).to_string();
    for seq in 1..=512 {
        let frame = format!(r#"{{"type":"publish","seq":{seq},"channel":"c","data":{data}}}"#);
        // A mask of zeros, which an unoptimised test need not apply.
        let bytes = [&header_only(TEXT, frame.len()), frame.as_bytes()].concat();
        conns.iter_mut().for_each(|conn| conn.send_bytes(&bytes));
        conns.iter_mut().for_each(|conn| assert_like!(conn.recv(), {"type": "published"}));
    }
    let server = server.restart();
    let refusal = server.resume(&conns[0]).publish("c", 1);
    assert_like!(refusal, {"op": "publish", "code": 429});
    assert_mentions(refusal["msg"].as_str().unwrap(), &["quota"]);
    assert_like!(server.user("bob").publish("c", 1), {"offset": 1025});
}

#[test]
fn only_what_a_client_newly_stores_counts_and_a_refusal_uses_up_its_seq() {
    let server = Server::with("[quotas]\npublish_size = 1000");
    let mut conn = server.user("ann");
    let key = json!({"headers": {"Idempotency-Key": "k"}});
    let data = sized(600 - key["headers"].to_string().len());
    assert_like!(conn.publish_with("c", data.clone(), key.clone()), {"offset": 1});
    assert_like!(conn.ask(publish(1, "c", data.clone())), {"code": 409});
    assert_like!(conn.publish("$system", sized(300)), {"code": 403});
    server.api("POST /v1/channels/c/messages?from=ann", &sized(2000).to_string()).json(201);

    assert_like!(conn.publish("c", sized(401)), {"code": 429, "seq": 3});
    assert_like!(conn.ask(publish(3, "c", 1)), {"code": 429});
    assert_like!(conn.publish("c", sized(400)), {"offset": 3});
    assert_like!(conn.publish_with("c", data, key), {"offset": 1, "duplicate": true});
    assert_like!(server.user("ann").publish("c", 1), {"code": 429});
}

#[test]
fn the_count_starts_again_after_its_period() {
    let server = Server::with("[quotas]\npublish_size = 100\npublish_period = '1s'");
    let (mut conn, began) = (server.user("ann"), clock());
    assert_like!(conn.publish("c", sized(100)), {"offset": 1});
    eventually("a publish fits", || conn.publish("c", sized(100))["offset"] == 2);
    assert!(clock() - began > 0.99);
}

#[test]
fn a_user_may_have_a_thousand_cursors() {
    let server = Server::start();
    let subscribe = |n| json!({"type": "subscribe", "channel": format!("c{n}"), "cursor": CURSOR});
    for channels in [0..500, 500..1000] {
        let mut conn = server.user("ann");
        channels.clone().for_each(|n| conn.send(subscribe(n)));
        channels.for_each(|_| assert_like!(conn.recv(), {"type": "subscribed"}));
    }
    let server = server.restart();
    let (mut conn, _bob) = (server.user("ann"), server.reader("more", json!({"cursor": CURSOR})));
    for (channel, options) in [
        ("more", json!({"cursor": CURSOR})),
        ("more", json!({"cursor": CURSOR, "after": {"offset": 0}})),
        ("c0", json!({"cursor": "tablet"})),
    ] {
        let refusal = conn.subscribe(channel, options);
        assert_like!(refusal, {"op": "subscribe", "channel": channel, "code": 429});
        assert_mentions(refusal["msg"].as_str().unwrap(), &["1000 cursors"]);
    }
    server.post("more", 1);
    conn.expect_nothing();

    assert_like!(conn.subscribe("more", json!({})), {"type": "subscribed"});
    assert_like!(conn.ask(subscribe(999)), {"type": "subscribed"});
    server.post("c999", 1);
    conn.expect_messages([1]);
    assert_like!(conn.ask(json!({"type": "ack", "channel": "c999", "offset": 1})), {"type": "acked"});
}

/// Lets the store's clock move on after `it`. That counts milliseconds, and a commit may take less.
fn apart<T>(it: T) -> T {
    std::thread::sleep(std::time::Duration::from_millis(20));
    it
}

/// Opens a session of Ann's and leaves it idle. Gives what resumes it.
fn idle_session(server: &Server) -> Value {
    let mut conn = server.user("ann");
    conn.socket.close(None).unwrap();
    while conn.socket.read().is_ok() {}
    json!({"resume": conn.welcome["resume"]})
}

#[test]
fn a_user_may_have_a_thousand_sessions_and_the_longest_idle_one_makes_way() {
    let server = Server::start();
    let mut connected = server.user("ann");
    let idle = [(); 3].map(|()| apart(idle_session(&server)));
    (4..1000).for_each(|_| _ = idle_session(&server));
    let mut revived = server.hello(idle[0].clone()).welcomed();

    server.user("ann");
    server.hello(idle[1].clone()).expect_close(4410);
    server.hello(idle[2].clone()).welcomed();
    connected.expect_nothing();
    revived.expect_nothing();
}

#[test]
fn if_every_session_is_connected_the_oldest_is_closed_with_4410() {
    let server = Server::with("[quotas]\nsessions = 3");
    let [mut oldest, rest @ ..] = [(); 4].map(|()| apart(server.user("ann")));
    oldest.expect_close(4410);
    rest.into_iter().for_each(|mut conn| conn.expect_nothing());
}

#[test]
fn a_lowered_quota_is_reached_as_sessions_are_opened() {
    let server = Server::start();
    let old = [(); 4].map(|()| idle_session(&server));
    let home = server.kill();
    home.configure("[quotas]\nsessions = 2");
    let server = home.start();
    let new = [(); 2].map(|()| server.user("ann"));
    old.into_iter().for_each(|resume| server.hello(resume).expect_close(4410));
    new.into_iter().for_each(|mut conn| conn.expect_nothing());
}
