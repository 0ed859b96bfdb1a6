//! Tokens of an identity provider, whose key set the gateway fetches.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::support::*;

/// A provider on a port of its own. Its keys are known by number.
struct Provider {
    url: String,
    /// Its answer from the status on, and how often it has been asked.
    state: Arc<Mutex<(String, usize)>>,
}

fn pair(key: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[key; 32]).unwrap()
}

/// A `hello`'s fields, with a token that this key has signed.
fn signed(key: u8, changes: Value) -> Value {
    let header = json!({"alg": "EdDSA", "kid": key.to_string()});
    let claims = claims(merged(json!({"iss": "idp", "aud": "us"}), changes));
    let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    json!({"token": format!("{signed}.{}", BASE64.encode(pair(key).sign(signed.as_bytes())))})
}

impl Provider {
    fn with(keys: &[u8]) -> Self {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let url = format!("http://{}/keys?code=hunter2", listener.local_addr().unwrap());
        let provider = Self { url, state: Arc::default() };
        provider.publish(keys);
        let state = provider.state.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let mut state = state.lock().unwrap();
                state.1 += 1;
                _ = write!(stream, "HTTP/1.0 {}", state.0);
            }
        });
        provider
    }

    fn publish(&self, keys: &[u8]) {
        let jwk = |&key: &u8| {
            let x = BASE64.encode(pair(key).public_key());
            json!({"kty": "OKP", "crv": "Ed25519", "kid": key.to_string(), "x": x})
        };
        self.answer(&format!(
            "200 OK\r\n\r\n{}",
            json!({"keys": Value::from_iter(keys.iter().map(jwk))})
        ));
    }

    fn answer(&self, text: &str) {
        self.state.lock().unwrap().0 = text.into();
    }

    fn fetches(&self) -> usize {
        self.state.lock().unwrap().1
    }

    fn gateway(&self, settings: &str) -> Server {
        let url = &self.url;
        Server::with(&format!(
            "[[issuers]]\nissuer = 'idp'\naudience = 'us'\njwks_url = '{url}'\n{settings}"
        ))
    }
}

#[test]
fn a_token_gives_the_rights_of_the_templates_and_not_its_own() {
    let provider = Provider::with(&[1]);
    let server = provider.gateway("user_prefix = 'idp|'\npublish = ['telemetry:{sub}']");
    let hello = signed(1, json!({"publish": ["*"]}));
    let mut conn = server.hello(hello.clone()).welcomed();
    assert_like!(conn.welcome, {"user": "idp|ann"});
    assert_like!(conn.publish("telemetry:idp|ann", 1), {"type": "published"});
    assert_like!(conn.publish("telemetry:ann", 1), {"code": 403});
    assert_like!(conn.subscribe("user:ann", json!({})), {"code": 403});
    assert_like!(server.stored("telemetry:idp|ann")[0], {"from": "idp|ann"});
    assert_mentions(&server.hello(hello).expect_refusal(4401), &["already used"]);

    // The gateway's own Ann is someone else, and her tokens work as before.
    assert_like!(conn.refresh(&token(json!({}))), {"code": 401});
    assert_like!(server.user("ann").publish("telemetry:ann", 1), {"type": "published"});
    assert_eq!(provider.fetches(), 1);
}

#[test]
fn a_reusable_token_works_again_until_its_user_is_revoked() {
    let server = Provider::with(&[1]).gateway("reusable = true\nmax_age = '1h'");
    let hello = signed(1, json!({"iat": now() - 3000}));
    let mut conns = [(); 2].map(|()| server.hello(hello.clone()).welcomed());
    server.api("POST /v1/users/ann/revoke", "").no_content();
    conns.iter_mut().for_each(|conn| conn.expect_close(4403));
    let server = server.restart();
    assert_mentions(&server.hello(hello).expect_refusal(4401), &["revoked"]);
    server.hello(signed(1, json!({"iat": now() + 2}))).welcomed();
}

#[test]
fn the_first_token_of_a_new_key_works_in_a_hello_or_a_refresh() {
    for refreshes in [false, true] {
        let provider = Provider::with(&[1]);
        let server = provider.gateway("");
        let mut conn = server.hello(signed(1, json!({}))).welcomed();
        provider.publish(&[2]);
        let new = signed(2, json!({}));
        match refreshes {
            true => {
                assert_like!(conn.refresh(new["token"].as_str().unwrap()), {"type": "refreshed"})
            }
            false => _ = server.hello(new).welcomed(),
        }
        // One for each shard, and no further fetch.
        (0..2).for_each(|_| _ = server.hello(signed(2, json!({}))).welcomed());
        assert_eq!(provider.fetches(), 2);
        conn.expect_nothing();
    }
}

#[test]
fn a_withdrawn_key_stops_working_at_the_next_refresh() {
    let provider = Provider::with(&[1, 2]);
    let server = provider.gateway("refresh = '50ms'");
    let conn = server.hello(signed(1, json!({}))).welcomed();
    provider.publish(&[2]);
    server.process.await_log(&["keys=1"]);
    assert_mentions(&server.hello(signed(1, json!({}))).expect_refusal(4401), &["`kid` \"1\""]);
    server.resume(&conn);
}

#[test]
fn unknown_keys_cause_one_fetch_in_ten_seconds() {
    let provider = Provider::with(&[1]);
    let server = provider.gateway("");
    server.hello(signed(1, json!({}))).welcomed();
    let began = clock();
    assert_mentions(&server.hello(signed(2, json!({}))).expect_refusal(4401), &["key is unknown"]);
    for key in 3..60 {
        let code = server.hello(signed(key, json!({}))).recv()["code"].clone();
        assert!(code == 1013 || code == 4401, "{code}");
    }
    assert!(provider.fetches() <= 2 + ((clock() - began) / 10.0) as usize);
    server.hello(signed(1, json!({}))).welcomed();
}

#[test]
fn a_set_that_cannot_be_fetched_yet_is_passing_trouble() {
    let provider = Provider::with(&[]);
    provider.answer("503 Service Unavailable\r\n\r\n");
    let server = provider.gateway("");
    let hello = signed(1, json!({}));
    assert_mentions(&server.hello(hello.clone()).expect_refusal(1013), &["keys"]);
    let mut own = server.user("ann");
    assert_like!(own.refresh(hello["token"].as_str().unwrap()), {"op": "refresh", "code": 503});
    server.try_resume(&own, hello.clone()).expect_close(1013);
    own.expect_nothing();

    provider.publish(&[1]);
    server.process.await_log(&["fetched the key set"]);
    server.hello(hello).welcomed();
}

#[test]
fn known_keys_outlast_bad_answers_whose_causes_are_logged_without_the_url() {
    let (provider, elsewhere) = (Provider::with(&[1]), Provider::with(&[2]));
    let server = provider.gateway("refresh = '50ms'");
    server.hello(signed(1, json!({}))).welcomed();
    for (answer, logged) in [
        (format!("302 Found\r\nLocation: {}\r\n\r\n", elsewhere.url), "redirects are not followed"),
        ("200 OK\r\n\r\n<html>".into(), "no key set"),
        (format!("200 OK\r\n\r\n{}", sized(300 * KIB)), "over 262144 bytes"),
    ] {
        provider.answer(&answer);
        server.process.await_log(&[logged]);
        server.hello(signed(1, json!({}))).welcomed();
        server.hello(signed(2, json!({}))).expect_close(1013);
    }
    assert_eq!(elsewhere.fetches(), 0);
    assert!(!server.process.stderr().contains("hunter2"));
}

#[test]
fn single_brackets_are_told_from_double_ones() {
    let complaint = fails(&mut Home::new("\n[issuers]\nissuer = 'idp'").serve());
    assert_mentions(&complaint, &["line 2", "`issuers`", "double brackets"]);
}
