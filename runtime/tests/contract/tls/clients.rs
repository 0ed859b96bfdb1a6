//! `wss://` in the Rust client and the commands.

use std::fs;

use super::*;

fn publish_at(home: &Home, args: &[&str]) -> std::process::Command {
    let mut command = home.moorline(&["pub", "room", "1", "--data-dir", "data"]);
    command.args(args).env("MOORLINE_SECRET", SECRET);
    command
}

#[test]
fn the_commands_know_the_gateway_of_their_data_directory_whatever_its_name() {
    let ca = Authority::new("ca");
    let home = ca.home(CLIENT_PORT);
    ca.issue("realtime.example.com").install(&home);
    let server = home.start();
    assert_mentions(&server.process.stdout(), &["wss://127.0.0.1:", "http://127.0.0.1:"]);
    succeeds(&mut publish_at(&home, &[]));
    succeeds(&mut publish_at(&home, &["--listen", &server.address.to_string()]));
    assert_eq!(server.head("room"), 2);
}

#[test]
fn elsewhere_they_check_the_issuer_and_the_name() {
    let ca = Authority::new("ca");
    let server = ca.home(CLIENT_PORT).start();
    let (home, url) = (&server.home, format!("wss://{}", server.address));
    fs::write(home.path("other.pem"), Authority::new("other").pem()).unwrap();
    let at = |url: &str, more: &[&str]| publish_at(home, &[&["--url", url], more].concat());

    succeeds(&mut at(&url, &["--ca", "ca.pem"]));
    succeeds(at(&url, &[]).env("SSL_CERT_FILE", "ca.pem"));
    assert_mentions(&fails(at(&url, &[]).env("SSL_CERT_FILE", "other.pem")), &["not signed by"]);
    assert_mentions(&fails(&mut at(&url, &["--ca", "other.pem"])), &["not signed by", "--ca"]);
    let misnamed = url.replace("127.0.0.1", "localhost");
    assert_mentions(&fails(&mut at(&misnamed, &["--ca", "ca.pem"])), &["not valid for name"]);
    assert_mentions(&fails(&mut at(&url, &["--ca", "key.pem"])), &["key.pem", "CERTIFICATE"]);
    let plain = format!("wss://{}", server.api_address);
    assert_mentions(&fails(&mut at(&plain, &["--ca", "ca.pem"])), &["does not speak TLS"]);
    assert_mentions(&fails(&mut at(&url.replace("wss", "ws"), &[])), &["400", "wss://"]);
    assert_eq!(server.head("room"), 2);
}
