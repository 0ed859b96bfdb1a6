//! `moorline pub` and `moorline sub`.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::support::*;

/// A command that must find the gateway through its data directory.
fn command(home: &Home, args: &[&str]) -> Command {
    let mut command = home.moorline(args);
    command.args(["--data-dir", "data"]).env("MOORLINE_SECRET", SECRET);
    command
}

fn lines(text: &str) -> Value {
    text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

#[test]
fn pub_stores_its_data_and_prints_the_position() {
    let server = Server::start();
    let publish = |args: &[&str]| lines(&succeeds(&mut command(&server.home, args)));
    let keyed = ["pub", "c", "-1.5", "--key", "k", "--user", "cy"];
    let printed = publish(&keyed);
    assert_eq!(publish(&keyed), printed);
    fs::write(server.home.path("input"), "\u{feff}[1,\r\n2]\r\n").unwrap();
    let input = File::open(server.home.path("input")).unwrap();
    succeeds(command(&server.home, &["pub", "c", "-"]).stdin(input));

    let stored = json!(server.stored("c"));
    assert_like!(stored, [{"from": "cy", "data": -1.5}, {"from": "cli", "data": [1, 2]}]);
    assert_eq!(printed, json!([position(&stored[0])]));
    assert_mentions(&fails(&mut command(&server.home, &["pub", "c", "hello"])), &["not JSON"]);
}

#[test]
fn sub_prints_a_line_per_message_from_where_it_is_told() {
    let server = Server::start();
    server.fill("c", 2);
    server.api("POST /v1/channels/c/messages", "{\r\n\"a\":\n\"b\\nc\"}").json(201);
    let read = |args: &[&str]| lines(&succeeds(command(&server.home, &["sub", "c"]).args(args)));
    assert_like!(read(&["--last", "1", "--count", "1"]), [{"offset": 3, "data": {"a": "b\nc"}}]);
    assert_like!(read(&["--after", "1", "--count", "2"]), [{"offset": 2}, {"offset": 3}]);
    assert_like!(read(&["--cursor", "k", "--count", "2"]), [{"offset": 1}, {"offset": 2}]);
    assert_like!(read(&["--cursor", "k", "--count", "1"]), [{"offset": 3}]);
}

#[test]
fn sub_reports_a_gap_and_a_restart_and_stops_quietly_at_ctrl_c() {
    let server = Server::with("[[channels]]\npattern = 'c'\nmax_messages = 1");
    server.fill("c", 2);
    let mut sub = Process::spawn(&mut command(&server.home, &["sub", "c", "--after", "0"]));
    eventually("it prints", || !sub.stdout().is_empty());

    let (address, home) = (server.address.to_string(), server.kill());
    let mut again = command(&home, &["serve", "--listen", &address, "--api-listen", ANY_PORT]);
    let server = home.start_with(home.equip(&mut again));
    server.post("c", 3);
    eventually("it prints again", || sub.stdout().lines().count() == 2);
    sub.signal(Signal::INT);
    assert!(sub.wait().success());
    assert_like!(lines(&sub.stdout()), [{"offset": 2}, {"offset": 3}]);
    assert_mentions(&sub.stderr(), &["gap", "expired", "reconnecting", "reconnected"]);
}

#[test]
fn sub_takes_several_urls_and_uses_the_first_that_works() {
    let server = Server::start();
    server.fill("c", 1);
    let (wrong, right) =
        (format!("ws://{}", server.api_address), format!("ws://{}", server.address));
    let sub = || command(&server.home, &["sub", "c", "--after", "0", "--count", "1"]);
    assert_like!(lines(&succeeds(sub().args(["--url", &wrong, "--url", &right]))), [{"offset": 1}]);
    assert_like!(lines(&succeeds(sub().args(["--url", &format!("{wrong}, {right}")]))), [{"offset": 1}]);
    let both = format!("no gateway at {wrong} or {wrong}");
    assert_mentions(&fails(sub().args(["--url", &wrong, "--url", &wrong])), &[&both]);
}

#[test]
fn sub_stops_quietly_at_a_closed_pipe_and_leaves_its_cursor() {
    let server = Server::start();
    server.post("c", 1);
    let mut sub = command(&server.home, &["sub", "c", "--cursor", "k"]);
    let closed = std::io::pipe().unwrap().1;
    let mut child = sub.stdout(closed).stderr(Stdio::piped()).spawn().unwrap();
    eventually("it ends", || {
        server.post("c", 2);
        child.try_wait().unwrap().is_some()
    });
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    assert_like!(server.info("c"), {"cursors": [{"name": "k", "offset": 0}]});
}

#[test]
fn both_go_where_they_are_told_and_name_a_wrong_secret_or_a_missing_gateway() {
    let (server, other) = (Server::start(), Server::start());
    let (listen, url) = (other.address.to_string(), format!("ws://{}/ws", server.address));
    succeeds(&mut command(&server.home, &["pub", "a", "1", "--listen", &listen]));
    succeeds(&mut command(&other.home, &["pub", "b", "1", "--listen", &listen, "--url", &url]));
    assert_eq!([other.head("a"), server.head("b")], [1, 1]);

    let both = [&["pub", "c", "1"][..], &["sub", "c"]];
    for args in both {
        let complaint = fails(command(&server.home, args).env("MOORLINE_SECRET", "x".repeat(32)));
        assert_mentions(&complaint, &["MOORLINE_SECRET", "signature"]);
    }
    // The API's port is ours and is no gateway, whereas a freed port may go to another test.
    let nowhere = format!("ws://{}/ws", server.api_address);
    for args in both {
        let complaint = fails(command(&server.home, args).args(["--url", &nowhere]));
        assert_mentions(&complaint, &["no gateway", &nowhere]);
    }
}

#[test]
fn both_find_the_secret_that_the_first_start_made() {
    let home = Home::new("");
    let _server = home.start_with(&mut home.serve_without_secrets());
    let run = |args: &[&str]| succeeds(command(&home, args).env_remove("MOORLINE_SECRET"));
    run(&["pub", "user:bob", r#"{"n":1}"#]);
    let printed = run(&["sub", "user:bob", "--last", "1", "--count", "1"]);
    assert_like!(lines(&printed), [{"channel": "user:bob", "data": {"n": 1}}]);
}

#[test]
fn pub_sends_its_json_byte_for_byte_and_fails_if_it_is_refused() {
    let server = Server::with("[limits]\ndata_size = 100");
    let complaint = fails(&mut command(&server.home, &["pub", "c", &sized(101).to_string()]));
    assert_mentions(&complaint, &["`data`"]);
    succeeds(&mut command(&server.home, &["pub", "c", QUIRKY]));
    assert_mentions(&server.api("GET /v1/channels/c/messages?after=0", "").text, &[QUIRKY]);
}
