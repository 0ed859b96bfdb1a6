//! When key sets are fetched, and what is kept when that fails.

use std::time::Duration;

use moorline_core::issuers::{Fetcher, KeyReport};
use moorline_core::time::Instant;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn fetcher() -> Fetcher {
    Fetcher::new(&issuers(json!({})).all()[0], [1; 32])
}

/// Fetches when that is next due. Gives the time since the start, and the report.
fn fetch(fetcher: &mut Fetcher, is_up: bool) -> (Duration, KeyReport) {
    let body = json!({"keys": [jwk(json!({}))]}).to_string().into_bytes();
    let (at, body) = (fetcher.next_fetch(), is_up.then_some(body).ok_or("down".into()));
    (at - Instant::ORIGIN, fetcher.handle_fetched(at, at, body))
}

#[test]
fn a_set_is_fetched_at_once_and_then_every_ten_minutes() {
    let mut fetcher = fetcher();
    assert_eq!([(); 3].map(|()| fetch(&mut fetcher, true).0.as_secs()), [0, 600, 1200]);
}

#[test]
fn the_first_unknown_key_causes_a_fetch_at_once_and_others_one_in_ten_seconds() {
    let mut fetcher = fetcher();
    fetch(&mut fetcher, true);
    let times = [(); 3].map(|()| {
        fetcher.handle_wanted();
        fetch(&mut fetcher, true).0.as_secs()
    });
    assert_eq!(times, [0, 10, 20]);
}

#[test]
fn through_an_outage_tries_slow_down_and_keys_are_kept_for_a_day() {
    let mut fetcher = fetcher();
    fetch(&mut fetcher, true);
    let (began, mut report) = fetch(&mut fetcher, false);
    assert!(report.pause <= SECOND);
    let (mut at, mut tries) = (began, 0);
    while report.keys.count() == 1 {
        assert_eq!(report.failure.as_deref(), Some("down"));
        fetcher.handle_wanted();
        ((at, report), tries) = (fetch(&mut fetcher, false), tries + 1);
    }
    assert!((86_400..86_430).contains(&(at - began).as_secs()));
    assert!((86_400 / 30..86_400 / 15).contains(&tries), "{tries}");
    let (_, report) = fetch(&mut fetcher, true);
    assert_eq!((report.keys.count(), report.failure), (1, None));
}

#[test]
fn an_answer_that_is_no_key_set_says_what_it_is() {
    let cause = |body: &str| KeySet::parse(body.as_bytes()).unwrap_err();
    assert!(cause("<!doctype html>").contains("no key set"));
    assert!(cause(r#"{"a1b2": "-----BEGIN CERTIFICATE-----"}"#).contains("no `keys`"));
    assert!(cause(r#"{"jwks_uri": "https://idp.test/keys"}"#).contains("discovery document"));
    assert_eq!(KeySet::parse("\u{feff}{\"keys\": []}\r\n".as_bytes()).unwrap().count(), 0);
}
