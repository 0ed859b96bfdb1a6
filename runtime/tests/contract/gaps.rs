//! A reader gets every message after its position, or a `gap` that says why not.

use std::fs;
use std::path::Path;

use crate::support::*;

/// Subscribes after `asked` and asserts that a gap comes first, over HTTP too.
#[track_caller]
fn expect_gap(server: &Server, asked: &Value, reason: &str, goes_on_after: &Value) -> Conn {
    let gap = json!({"reason": reason, "position": goes_on_after});
    let id = asked["id"].as_str().map(|id| format!("&after_id={id}")).unwrap_or_default();
    assert_like!(server.page("c", &format!("after={}{id}", asked["offset"])), {"gap": gap});

    let mut conn = server.user("ann");
    assert_like!(conn.subscribe("c", json!({"after": asked})), {"position": asked});
    assert_like!(conn.recv(), merged(gap, json!({"type": "gap", "channel": "c"})));
    conn
}

fn start() -> Value {
    json!({"offset": 0})
}

fn keeping(rule: &str) -> Server {
    Server::with(&format!("[[channels]]\npattern = 'c'\n{rule}"))
}

#[test]
fn messages_expire_by_age_and_offsets_go_on() {
    let (server, before) = (keeping("retention = '300ms'"), clock());
    server.post("other", 1);
    let positions = server.fill("c", 3);
    server.await_expiry("c", 3);
    assert!(clock() - before > 0.29, "they expired early");
    assert_eq!(server.stored("other").len(), 1);

    let mut conn = expect_gap(&server, &positions[0], "expired", &positions[2]);
    server.post("c", 4);
    conn.expect_messages([4]);
}

#[test]
fn messages_expire_by_count() {
    let server = keeping("max_messages = 3");
    let positions = server.fill("c", 10);
    server.await_expiry("c", 7);
    for asked in [&start(), &positions[5], &json!({"offset": 6})] {
        expect_gap(&server, asked, "expired", &positions[6]).expect_messages(8..=10);
    }
    assert_like!(server.info("c"), {"oldest": 8, "head": positions[9]});
}

#[test]
fn messages_expire_by_bytes() {
    let server = keeping("max_bytes = 35000");
    let positions: Vec<_> = (0..10).map(|_| server.post("c", sized(10_000))).collect();
    server.await_expiry("c", 7);
    expect_gap(&server, &positions[0], "expired", &positions[6]).expect_messages(8..=10);
}

#[test]
fn inboxes_have_a_retention_of_their_own() {
    let server = Server::with("[retention]\nmessages = '50ms'");
    server.post("user:ann", 1);
    server.post("c", 1);
    server.await_expiry("c", 1);
    assert_eq!(server.stored("user:ann").len(), 1);
}

#[test]
fn a_reader_who_missed_nothing_gets_no_gap() {
    let server = keeping("retention = '50ms'");
    let head = server.fill("c", 3).remove(2);
    server.await_expiry("c", 3);
    let options = [json!({"after": head}), json!({"after": {"offset": 3}}), json!({"last": 2})];
    for options in options {
        server.reader("c", options).expect_nothing();
    }
    assert_like!(server.page("c", "after=3"), {"messages": [], "gap": null});
}

#[test]
fn a_cursor_that_retention_has_passed_gets_a_gap_and_may_ack_it() {
    let server = keeping("retention = '50ms'");
    server.fill("c", 3);
    server.await_expiry("c", 3);
    let mut conn = server.reader("c", json!({"cursor": "phone"}));
    assert_like!(conn.recv(), {"type": "gap", "reason": "expired", "position": {"offset": 3}});
    assert_like!(conn.ask(json!({"type": "ack", "channel": "c", "offset": 3})), {"type": "acked"});
    server.reader("c", json!({"cursor": "phone"})).expect_nothing();
}

#[test]
fn a_connected_reader_whom_retention_passes_gets_a_gap() {
    let config = "[buffers]\ncache_size = '1MiB'\n[[channels]]\npattern = 'c'\nmax_messages = 2";
    let server = Server::with(config);
    let mut slow = server.reader("c", json!({}));
    let head = server.flood("c");
    server.await_expiry("c", head - 2);
    let (mut at, mut gaps) = (0, 0);
    while at < head {
        let frame = slow.recv();
        if frame["type"] == "gap" {
            assert_like!(frame, {"reason": "expired"});
            (at, gaps) = (frame["position"]["offset"].as_u64().unwrap(), gaps + 1);
        } else {
            at += 1;
            assert_like!(frame, {"type": "message", "offset": at});
        }
    }
    assert!(gaps > 0);
}

#[test]
fn a_quiet_channel_is_forgotten_with_its_cursors_and_its_readers_are_told() {
    let server = Server::with("[retention]\nmessages = '50ms'\nquiet_channels = '500ms'");
    let old = server.post("c", 1);
    server.api("PUT /v1/channels/c/cursors/job", &old.to_string()).no_content();
    eventually("the channel is forgotten", || server.head("c") == 0);
    eventually("its cursors are forgotten", || server.info("c")["cursors"] == json!([]));
    expect_gap(&server, &old, "reset", &start());
}

#[test]
fn a_position_beyond_the_head_is_a_reset() {
    let server = Server::start();
    server.fill("c", 2);
    let mut conn = server.reader("c", json!({"after": {"offset": u64::MAX >> 11}}));
    assert_like!(conn.recv(), {"type": "gap", "reason": "reset"});
}

#[test]
fn a_wiped_store_is_a_reset_even_once_offsets_have_passed_the_readers() {
    let server = Server::start();
    let (seen, session) = (server.fill("c", 2).remove(1), server.user("ann"));
    let home = server.kill();
    fs::remove_dir_all(home.path("data")).unwrap();
    home.redis().inspect(|redis| redis.run("FLUSHALL"));
    let server = home.start();
    server.try_resume(&session, json!({})).expect_close(4410);

    let mut early = expect_gap(&server, &seen, "reset", &start());
    server.fill("c", 3);
    early.expect_messages(1..=3);
    expect_gap(&server, &seen, "reset", &start()).expect_messages(1..=3);
    server.reader("c", json!({"after": {"offset": 2}})).expect_messages([3]);
}

fn copy_dir(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.file_type().unwrap().is_file() {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// Runs `lost` against the server, then puts back the store as it was before it.
fn roll_back<T>(server: Server, lost: impl FnOnce(&Server) -> T) -> (Server, T) {
    let home = server.kill();
    copy_dir(&home.path("data"), &home.path("backup"));
    if let Some(redis) = home.redis() {
        let keys: Vec<String> = redis.ask("KEYS *");
        keys.iter().for_each(|key| redis.run(&format!("COPY {key} {key} DB 1")));
    }
    let server = home.start();
    let result = lost(&server);
    server.kill();
    fs::remove_dir_all(home.path("data")).unwrap();
    fs::rename(home.path("backup"), home.path("data")).unwrap();
    home.redis().inspect(|redis| redis.run("SWAPDB 0 1"));
    (home.start(), result)
}

#[test]
fn a_restored_backup_is_a_reset_and_delivery_goes_on_with_what_is_newer() {
    let server = Server::start();
    let kept = server.fill("c", 3);
    let (server, seen) = roll_back(server, |server| server.fill("c", 2).remove(1));

    let mut early = expect_gap(&server, &seen, "reset", &kept[2]);
    server.fill("c", 4);
    early.expect_messages(4..=7);
    expect_gap(&server, &seen, "reset", &kept[2]).expect_messages(4..=7);
    server.reader("c", json!({"after": kept[1]})).expect_messages(3..=7);
}

#[test]
fn a_restored_backup_shows_a_publisher_that_data_was_lost() {
    let server = Server::start();
    let mut conn = server.user("ann");
    conn.publish("c", 1);
    let (server, latest) = roll_back(server, |server| {
        let mut latest = server.resume(&conn);
        assert_like!(latest.publish("c", 2), {"seq": 2, "offset": 2});
        latest
    });
    server.try_resume(&latest, json!({})).expect_close(4410);
    let mut conn = server.resume(&conn);
    assert_like!(conn.welcome, {"last_seq": 1});
    assert_like!(conn.ask(publish(3, "c", 3)), {"code": 412});
}
