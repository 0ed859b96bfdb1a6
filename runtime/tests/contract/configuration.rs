//! Where settings come from, and what a bad one is told.

use std::net::TcpListener;

use crate::support::*;

/// A port that is taken, so that a server which uses this setting fails.
fn taken() -> (TcpListener, String) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn file(address: &str) -> String {
    format!("listen = '{address}'\napi_listen = '{address}'\ndata_dir = 'by-file'\nthreads = 1")
}

fn variables(address: &str) -> [(&str, &str); 4] {
    [
        ("MOORLINE_CONFIG", "test.toml"),
        ("MOORLINE_LISTEN", address),
        ("MOORLINE_API_LISTEN", address),
        ("MOORLINE_DATA_DIR", "by-variable"),
    ]
}

/// Which of the data directories that the file, a variable and a flag name were made.
fn directories(home: &Home) -> [bool; 3] {
    ["by-file", "by-variable", "data"].map(|name| home.path(name).exists())
}

#[test]
fn the_file_beats_the_defaults() {
    let home = Home::new(&file(ANY_PORT));
    let server = home.start_with(&mut home.moorline(&["serve", "--config", "test.toml"]));
    assert_ne!((server.address.port(), server.api_address.port()), (7400, 7401));
    assert_eq!(directories(&home), [true, false, false]);
}

#[test]
fn variables_beat_the_file() {
    let (_listener, address) = taken();
    let home = Home::new(&(file(&address) + "\n[limits]\nsubscriptions = 7"));
    let mut command = home.moorline(&["serve"]);
    let server = home.start_with(command.envs(variables(ANY_PORT)).env("MOORLINE_SECRET", SECRET));
    assert_like!(server.user("ann").welcome["limits"], {"subscriptions": 7});
    assert_eq!(directories(&home), [false, true, false]);
}

#[test]
fn flags_beat_variables() {
    let (_listener, address) = taken();
    let home = Home::new(&file(&address));
    home.start_with(home.serve().envs(variables(&address)).env("MOORLINE_CONFIG", "missing.toml"));
    assert_eq!(directories(&home), [false, false, true]);
}

#[test]
fn a_bad_setting_is_refused_with_its_key_and_line() {
    for (config, key, line) in [
        ("# A comment.\nthreads = 'two'", "threads", 2),
        ("\n\nlisten = 'nowhere'", "listen", 3),
        ("[limits]\nsubscriptions = 5\ndata_size = 'big'", "data_size", 3),
        ("[limits]\nsubscriptions = 0", "subscriptions", 2),
        ("[timeouts]\n\n\nhello = 10", "hello", 4),
        ("[[channels]]\npattern = 'a'\n[[channels]]\npattern = 'org:1*'", "pattern", 4),
        ("[timeouts]\nsilence = '10s'", "silence", 2),
        ("\n[limits]\ndata_size = '4MiB'", "data_size", 3),
        ("\n[limits]\nheaders_size = '4MiB'", "headers_size", 3),
        (
            "[limits]\ndata_size = 9\n[[channels]]\npattern = 'a'\ndata_size = '4MiB'",
            "data_size",
            5,
        ),
        ("[limits]\nframe_size = '6GiB'", "at most 512MiB", 2),
        ("[timeouts]\nheartbeat = '100ns'", "at least 1ms", 2),
        ("[timeouts]\nprobing = true", "\"adaptive\", \"fixed\" or \"off\"", 2),
        ("[timeouts]\nprobing = 'Fixed'\nkeepalive = '500ms'", "whole seconds", 3),
        ("[timeouts]\nkeepalive_interval = '1d'", "up to 9h", 2),
        ("[timeouts]\nkeepalive_probes = 128", "at most 127", 2),
        ("[limits]\nredeliveries = 0", "above zero", 2),
        ("[[channels]]\npattern = 'a'\nmax_messages = 0", "above zero", 3),
        ("\nsecret = 'x'", "MOORLINE_SECRET", 2),
        ("\napi_key = 'x'", "MOORLINE_API_KEY", 2),
        ("\ndata_dir = '~/x'", "`~`", 2),
    ] {
        assert_mentions(&fails(&mut Home::new(config).serve()), &[key, &format!("line {line}")]);
    }
}

#[test]
fn an_unknown_key_is_refused_at_every_level() {
    for table in
        ["", "[limits]", "[timeouts]", "[tokens]", "[retention]", "[buffers]", "[[channels]]"]
    {
        let home = Home::new(&format!("{table}\nspeling = 1"));
        assert_mentions(&fails(&mut home.serve()), &["speling", "line 2"]);
        assert!(!home.path("data").exists());
    }
}

#[test]
fn a_file_that_is_missing_or_not_toml_is_named() {
    let home = Home::new("\n[limits");
    assert_mentions(&fails(&mut home.serve()), &["test.toml", "line 2"]);
    std::fs::remove_file(home.path("test.toml")).unwrap();
    assert_mentions(&fails(&mut home.serve()), &["test.toml"]);
}

#[test]
fn a_secret_on_a_line_of_its_own_is_not_quoted() {
    for line in ["hunter2", "hunter2=", "whsec_hunter2==", "hunter2/x+y", "'hunter2'"] {
        let complaint = fails(&mut Home::new(&format!("threads = 1\n{line}\n")).serve());
        assert!(complaint.contains("line 2") && !complaint.contains("hunter2"), "{complaint}");
    }
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let server = Server::with("\u{feff}[limits]\r\n# A comment.\r\nsubscriptions = 7\r\n");
    assert_like!(server.user("ann").welcome["limits"], {"subscriptions": 7});
    let broken = Home::new("\u{feff}[limits]\r\n\r\nspeling = 7\r\n");
    assert_mentions(&fails(&mut broken.serve()), &["speling", "line 3"]);
}

#[test]
fn an_address_in_use_is_named() {
    let ((_listener, address), home) = (taken(), Home::new(""));
    for [listen, api] in [[&address, ANY_PORT], [ANY_PORT, &address]] {
        let mut serve = home.moorline(&["serve", "--listen", listen, "--api-listen", api]);
        assert_mentions(&fails(&mut serve), &[&address, "in use"]);
    }
}

#[test]
fn zero_threads_are_refused() {
    let home = Home::new("");
    let mut command = home.moorline(&["serve", "--listen", ANY_PORT, "--api-listen", ANY_PORT]);
    assert_mentions(&fails(command.env("MOORLINE_THREADS", "0")), &["threads"]);
}
