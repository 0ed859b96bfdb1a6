//! `--redis-url`, from the command line to a Redis that goes away. With `TEST_REDIS_SERVER` the rest
//! of this suite uses Redis too.

use crate::cluster::{await_readiness, node};
use crate::support::redis::{Redis, free_port};
use crate::support::*;

#[test]
fn a_start_that_cannot_use_redis_says_why_and_shows_no_password() {
    let (home, port) = (Home::new(""), free_port());
    let url = format!("redis://:hunter2@127.0.0.1:{port}");
    for (url, words) in [(&*url, "cannot use Redis at 127.0.0.1:"), ("redis://:hunter2/x@h", "%2F")]
    {
        let complaint = fails(home.serve().args(["--redis-url", url]));
        assert!(complaint.contains(words) && !complaint.contains("hunter2"), "{complaint}");
    }
    let unshared = fails(home.serve_without_secrets().env("MOORLINE_REDIS_URL", &url));
    assert_mentions(&unshared, &["MOORLINE_SECRET", "MOORLINE_API_KEY"]);
    let backup = fails(&mut home.moorline(&["backup", "copy", "--redis-url", &url]));
    assert_mentions(&backup, &["Redis's own backups"]);
    let help = succeeds(home.moorline(&["serve", "--help"]).env("MOORLINE_REDIS_URL", &url));
    assert!(help.contains("--redis-url") && !help.contains("hunter2"));

    for line in [format!("url = '{url}'"), "password = 'hunter2'".into()] {
        home.configure(&format!("[redis]\n{line}"));
        let complaint = fails(&mut home.serve());
        assert_mentions(&complaint, &["line 2", "MOORLINE_REDIS_PASSWORD"]);
        assert!(!complaint.contains("hunter2"));
    }
}

#[test]
fn a_redis_that_takes_the_connection_and_says_nothing_is_called_silent() {
    let mute = std::net::TcpListener::bind(ANY_PORT).unwrap();
    let url = format!("redis://{}", mute.local_addr().unwrap());
    let complaint = fails(Home::new("").serve().args(["--redis-url", &url]));
    assert_mentions(&complaint, &["cannot use Redis at 127.0.0.1:", "did not answer in time"]);
}

#[test]
#[ignore = "needs Redis"]
fn the_file_names_redis_and_a_variable_its_password() {
    let redis = Redis::with("requirepass p@ss/word");
    let home = Home::new("");
    let serve = |more: &str| {
        home.configure(&format!("[redis]\nurl = '{}'\nprefix = 'app'\n{more}", redis.url()));
        let mut command = home.serve();
        command.env_remove("MOORLINE_REDIS_URL").env("MOORLINE_REDIS_PASSWORD", "p@ss/word");
        command
    };
    assert_mentions(&fails(&mut serve("")), &["`appendonly yes` and `appendfsync always`"]);
    let server = home.start_with(&mut serve("accept_data_loss = true"));
    server.post_batch(json!([{"channel": "c", "data": 1}])).json(200);
    assert_mentions(&server.process.stdout(), &[&format!("Redis at 127.0.0.1:{}", redis.port)]);
}

#[test]
#[ignore = "needs Redis"]
fn while_redis_is_away_no_node_is_ready_and_then_all_go_on_by_themselves() {
    let mut redis = Redis::durable();
    let nodes = [(); 2].map(|()| node(&redis.url(), ""));
    let post = |data: u32| nodes[0].post_batch(json!([{"channel": "c", "data": data}]));
    post(1).json(200);
    redis.kill();
    nodes.iter().for_each(|node| await_readiness(node, 503));
    // One open breaker fails `/readyz`. The other must not be left to open after Redis is back.
    let broken = |node: &Server| node.process.stderr().matches("taking no new work").count();
    eventually("every shard's breaker is open", || nodes.iter().all(|node| broken(node) >= 2));
    post(2).error(503);

    redis.restart();
    nodes.iter().for_each(|node| await_readiness(node, 200));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let reply = nodes[1].api("GET /v1/channels/c/messages?after=1&wait=25", "");
            assert_like!(reply.json(200), {"messages": [{"data": 3}]});
        });
        post(3).json(200);
    });
    assert_like!(json!(nodes[1].stored("c")), [{"data": 1}, {"data": 3}]);
}
