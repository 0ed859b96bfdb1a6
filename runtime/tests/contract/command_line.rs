//! `moorline serve` as an operator meets it, and the commands that go with it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::*;

/// The text of the token secret and the API key that a first start kept in the data directory.
fn kept_secrets(home: &Home) -> [String; 2] {
    ["data/secret", "data/api-key"].map(|name| {
        let mode = fs::metadata(home.path(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{name}");
        fs::read_to_string(home.path(name)).unwrap().trim().to_owned()
    })
}

/// Uses both secrets, rightly and wrongly, then stops the server and gives all that it printed.
fn use_secrets(mut server: Server, [secret, key]: [&str; 2]) -> String {
    let token = sign(secret, &claims(json!({})));
    server.hello(json!({"token": token})).welcomed();
    server.hello(json!({"token": token})).expect_refusal(4401);
    for (key, status) in [(key.to_owned(), 200), (format!("{key}x"), 401)] {
        let header = [("Authorization", &*format!("Bearer {key}"))];
        http(server.api_address, "GET /v1/channels/c", &header, b"").json(status);
    }
    server.process.signal(Signal::TERM);
    server.process.wait();
    let printed = server.process.stdout() + &server.process.stderr();
    assert!(!printed.contains(&token), "{printed}");
    printed
}

#[test]
fn help_names_the_defaults_and_no_secret() {
    let home = Home::new("");
    let mut help = home.moorline(&["serve", "--help"]);
    let help = succeeds(help.env("MOORLINE_SECRET", SECRET).env("MOORLINE_API_KEY", API_KEY));
    assert_mentions(&help, &["127.0.0.1:7400", "127.0.0.1:7401", "moorline-data"]);
    assert!(!help.contains(SECRET) && !help.contains(API_KEY), "{help}");
}

#[test]
fn serve_needs_no_configuration_and_token_finds_its_secret() {
    let home = Home::new("");
    let mut serve = home.moorline(&["serve", "--listen", ANY_PORT, "--api-listen", ANY_PORT]);
    let server = home.start_with(&mut serve);
    assert!(home.path("moorline-data").is_dir());
    let token = succeeds(&mut home.moorline(&["token", "--user", "ann"]));
    server.hello(json!({"token": token.strip_suffix('\n').unwrap()})).welcomed();
}

#[test]
fn the_first_start_makes_private_secrets_that_last_and_are_never_logged() {
    let home = Home::new("");
    let start =
        |home: &Home| home.start_with(home.serve_without_secrets().env("MOORLINE_LOG", "trace"));
    let first = start(&home);
    let [secret, key] = kept_secrets(&home);
    assert!(secret.len() >= 32 && key.len() >= 32 && secret != key);
    let printed = use_secrets(first, [&secret, &key]) + &use_secrets(start(&home), [&secret, &key]);
    assert!(!printed.contains(&secret) && !printed.contains(&key), "{printed}");

    let elsewhere = start(&Home::new(""));
    assert!(kept_secrets(&elsewhere.home).iter().all(|other| *other != secret && *other != key));
}

#[test]
fn given_secrets_are_neither_logged_nor_written_down() {
    let home = Home::new("");
    let server = home.start_with(home.serve().env("MOORLINE_LOG", "trace"));
    let mut written = use_secrets(server, [SECRET, API_KEY]);
    for entry in fs::read_dir(home.path("data")).unwrap() {
        written += &String::from_utf8_lossy(&fs::read(entry.unwrap().path()).unwrap());
    }
    assert!(!written.contains(SECRET) && !written.contains(API_KEY));
}

#[test]
fn a_short_secret_or_an_empty_key_is_refused() {
    let (home, short) = (Home::new(""), "s".repeat(31));
    let complaint = fails(home.serve().env("MOORLINE_SECRET", &short));
    assert_mentions(&complaint, &["secret", "31 bytes", "32"]);
    assert!(!complaint.contains(&short), "{complaint}");
    assert_mentions(&fails(home.serve().env("MOORLINE_API_KEY", "")), &["API key", "empty"]);
}

#[test]
fn the_data_directory_is_locked_while_in_use() {
    let server = Server::start();
    assert_mentions(&fails(&mut server.home.serve()), &["data directory", "locked"]);
    assert_like!(server.post("c", 1), {"offset": 1});
}

#[test]
fn serve_raises_its_own_limit_on_open_files() {
    let home = Home::new("");
    let serve = home.serve();
    let mut shell = isolated("/bin/sh", serve.get_current_dir().unwrap());
    shell.args(["-c", r#"ulimit -Sn 48 && exec "$@""#, "sh", BINARY]).args(serve.get_args());
    let server = home.start_with(shell.env("MOORLINE_SECRET", SECRET));
    let _idle: Vec<_> = (0..64).map(|_| server.user("ann")).collect();
    assert_like!(server.user("ann").publish("c", 1), {"type": "published"});
}

#[test]
fn token_prints_a_new_token_each_time_with_the_rights_asked_for() {
    let server = Server::start();
    let mut command = server.home.moorline(&["token", "--user", "cy", "--publish", "w"]);
    command.args(["--subscribe", "r:*", "--subscribe", "other"]).env("MOORLINE_SECRET", SECRET);
    for _ in 0..2 {
        let mut conn = server.hello(json!({"token": succeeds(&mut command).trim()})).welcomed();
        for channel in ["r:1", "other", "user:cy"] {
            assert_like!(conn.subscribe(channel, json!({})), {"type": "subscribed"});
        }
        assert_like!(conn.subscribe("w", json!({})), forbidden("subscribe", "w"));
        assert_like!(conn.publish("w", 1), {"type": "published"});
        assert_like!(conn.publish("other", 1), {"code": 403});
    }
}

#[test]
fn token_refuses_what_the_server_would_and_has_no_secret_of_its_own() {
    let home = Home::new("");
    for (args, cause) in [(&["a*"][..], "`*`"), (&["ann", "--publish", "org:1*"], "org:1*")] {
        let mut command = home.moorline(&["token", "--user"]);
        assert_mentions(&fails(command.args(args).env("MOORLINE_SECRET", SECRET)), &[cause]);
    }
    assert_mentions(&fails(&mut home.moorline(&["token", "--user", "ann"])), &["MOORLINE_SECRET"]);
}
