//! `[[webhooks]]` as people write it.

use super::Backend;
use super::backend::secret;
use crate::support::*;

#[test]
fn a_bad_webhook_stops_the_start_with_its_cause_and_without_its_secrets() {
    let good = Backend::new().config("");
    let (secret, key) = (secret(), format!("secret = '{}'", secret()));
    for (config, words) in [
        (good.replace("whsec_", ""), &["line 5", "starts with `whsec_`"][..]),
        (good.replace(&secret, "whsec_c2hvcnQ="), &["line 5", "24 to 64 bytes"]),
        (good.replace(&key, ""), &["`secret` or `secret_env`"]),
        (good.replace("secret =", "secret_env ="), &["must name a variable"]),
        (good.replace(&key, "secret_env = 'UNSET'"), &["shop", "UNSET is not set"]),
        (good.replace("http://", "ftp://me:hunter2@"), &["line 4", "`https://`"]),
        (good.replace("http://", ""), &["line 4", "write a URL"]),
        (good.replace("['*']", "[]"), &["line 3", "at least one channel"]),
        (good.replace("['*']", "['a*']"), &["line 3", "`*`"]),
        (good.replace("'shop'", "'my shop'"), &["letters, digits"]),
        (good.replace("max_backoff", "retries"), &["line 6", "retries"]),
        (good.repeat(2), &["two webhooks are named \"shop\""]),
    ] {
        let complaint = fails(&mut Home::new(&config).serve());
        assert_mentions(&complaint, words);
        assert!(!complaint.contains(&secret[6..]) && !complaint.contains("hunter2"), "{complaint}");
    }
}

#[test]
fn secrets_from_a_variable_each_sign_and_nothing_secret_is_logged() {
    let backend = Backend::new();
    let config =
        backend.config("").replace(&format!("secret = '{}'", secret()), "secret_env = 'KEYS'");
    let home =
        Home::new(&config.replace("http://", "HTTP://me:hunter2@").replace("a=1", "a=hunter2"));
    let keys = format!("whsec_{} {}\r\n", "A".repeat(32), secret());
    let server = home.start_with(home.serve().env("KEYS", keys).env("MOORLINE_LOG", "trace"));
    server.post("a", 1);
    let posted = backend.next();
    assert_eq!(posted.headers["webhook-signature"].split(' ').count(), 2);
    assert_eq!(posted.headers["authorization"], "Basic bWU6aHVudGVyMg==");
    drop(posted);
    backend.next();
    server.process.await_log(&["the connection broke"]);
    let log = server.process.stderr();
    assert!(!log.contains("hunter2") && !log.contains(&secret()[6..]), "{log}");
}

#[test]
#[ignore = "needs trustme, which .ci/venv installs"]
fn https_delivers_only_to_a_backend_whose_certificate_is_trusted() {
    let home = Home::new("");
    let [backend, _other] = ["own.pem", "other.pem"].map(|authority| {
        let script = in_repository("runtime/tests/python/tls_backend.py");
        let process = Process::spawn(home.venv("python").arg(script).arg(authority));
        eventually("the backend listens", || !process.stdout().is_empty());
        process
    });
    let url = format!("https://127.0.0.1:{}/", backend.stdout().trim());
    let secret = secret();
    home.configure(&format!(
        "[[webhooks]]\nname = 'shop'\nchannels = ['a']\nurl = '{url}'\nsecret = '{secret}'"
    ));
    let server = home.start_with(home.serve().env("SSL_CERT_FILE", "other.pem"));
    server.post("a", "private");
    server.await_webhook_metric("breaker", 2);
    server.process.await_log(&["no connection", "certificate"]);
    assert!(!backend.stdout().contains("private"));

    let home = server.kill();
    let server = home.start_with(home.serve().env("SSL_CERT_FILE", "own.pem"));
    server.await_webhook_metric("delivered_total", 1);
    assert_mentions(&backend.stdout(), &["private"]);
}

#[test]
fn a_start_that_fails_drops_nothing_that_its_patterns_leave_out() {
    let (server, backend) = super::start("");
    server.post("a", 1);
    let (home, taken) = (server.kill(), backend.address.to_string());
    home.configure(&backend.config("").replace("'*'", "'b'"));
    assert_mentions(&fails(home.serve().env("MOORLINE_SECRET", "short")), &["32"]);
    let mut serve = home.moorline(&["serve", "--config", "test.toml", "--data-dir", "data"]);
    serve.args(["--listen", ANY_PORT, "--api-listen", &taken]);
    assert_mentions(&fails(home.equip(&mut serve)), &["in use"]);

    let backend = Backend::new();
    home.configure(&backend.config(""));
    let _server = home.start();
    assert_like!(backend.next().body(), {"messages": [{"channel": "a", "offset": 1}]});
}
