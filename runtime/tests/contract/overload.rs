//! The connection cap, and running out of descriptors.

use std::process::Command;
use std::time::Duration;

use crate::support::*;

/// `serve`, in a process that may open so many `files`.
fn with_open_files(home: &Home, files: usize) -> Command {
    let serve = home.serve();
    let mut command = isolated("/bin/sh", serve.get_current_dir().unwrap());
    command.args(["-c", &format!(r#"ulimit -n {files} && exec "$@""#), "sh", BINARY]);
    command.args(serve.get_args());
    command.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

fn cap(server: &Server) -> usize {
    let banner = server.process.stdout();
    let (_, rest) = banner.split_once("up to ").unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}

fn expect_full(server: &Server, cap: usize) {
    let mut conn = server.hello(json!({"token": token(json!({"sub": "late"}))}));
    let error = conn.recv();
    assert_like!(&error, {"type": "error", "op": "hello", "code": 1013});
    assert_mentions(error["msg"].as_str().unwrap(), &[&format!("limit of {cap} connections")]);
    assert!(error["retry_after_ms"].as_u64() >= Some(1000));
    conn.expect_close(1013);
}

#[test]
fn the_cap_is_exact_over_two_threads() {
    let server = Server::with("limits.connections = 5");
    let mut conns: Vec<_> = (0..5).map(|_| server.user("ann")).collect();
    (0..2).for_each(|_| expect_full(&server, 5));
    conns[0].send(json!({"type": "bye"}));
    conns[0].expect_close(1000);
    server.user("bob").publish("c", 1);
}

#[test]
fn by_default_the_cap_is_what_the_open_file_limit_allows_and_the_api_keeps_its_share() {
    let home = Home::new("");
    let server = home.start_with(&mut with_open_files(&home, 256));
    let mut conns: Vec<_> = (0..cap(&server)).map(|_| server.user("ann")).collect();
    assert!(conns.len() > 150);
    expect_full(&server, conns.len());
    let _crowd: Vec<_> = (0..300).map(|_| dial(server.address)).collect();
    server.post("c", 1);
    conns.iter_mut().for_each(|conn| conn.expect_nothing());
}

#[test]
fn a_cap_that_the_open_file_limit_cannot_hold_is_refused_at_the_start() {
    let complaint = fails(&mut with_open_files(&Home::new("limits.connections = 1000"), 256));
    assert_mentions(&complaint, &["limits.connections", "256 open files", "ulimit"]);
}

#[test]
fn without_descriptors_it_does_not_spin_drops_nobody_and_accepts_again_when_it_can() {
    let home = Home::new("");
    let server = home.start_with(&mut with_open_files(&home, 128));
    let mut conn = server.reader("c", json!({}));
    // The API's port has no cap, so it can take every descriptor.
    let crowd: Vec<_> = (0..200).map(|_| dial(server.api_address)).collect();
    eventually("accepting fails", || server.process.stderr().contains("cannot accept"));
    let waiting = dial(server.address);

    let before = server.process.cpu_time();
    std::thread::sleep(Duration::from_secs(2));
    assert!(server.process.cpu_time() - before < Duration::from_millis(100));
    conn.send(publish(1, "c", 1));
    let mut types = [conn.recv(), conn.recv()].map(|frame| frame["type"].to_string());
    types.sort();
    assert_eq!(types, [r#""message""#, r#""published""#]);

    drop((crowd, waiting));
    server.user("bob").publish("c", 2);
    conn.expect_messages([2]);
}
