//! Which publishes count as repeats of each other.

use std::collections::BTreeSet;
use std::time::Duration;

use moorline_core::dedup::Author::{self, Api, User};
use moorline_core::dedup::{Mark, Outcome};
use moorline_core::position::Position;
use moorline_core::refusal::Refusal;

const WINDOW: Duration = Duration::from_secs(30);

fn key(channel: &str, author: Author<'_>, key: &str, data: &str) -> Mark {
    Mark::key(channel, author, key, data, WINDOW)
}

fn content(channel: &str, author: Author<'_>, data: &str) -> Mark {
    Mark::content(channel, author, data, WINDOW)
}

fn assert_all_differ(marks: &[Mark]) {
    assert_eq!(marks.iter().map(|mark| mark.id).collect::<BTreeSet<_>>().len(), marks.len());
}

#[test]
fn a_key_holds_per_channel_and_author() {
    assert_all_differ(&[
        key("c", User("ann"), "k", "1"),
        key("d", User("ann"), "k", "1"),
        key("c", User("bob"), "k", "1"),
        key("c", User("ann"), "K", "1"),
        key("c", Api(Some("ann")), "k", "1"),
    ]);
}

#[test]
fn for_keys_the_api_is_one_author_whatever_its_from() {
    assert_eq!(key("c", Api(Some("ann")), "k", "1"), key("c", Api(None), "k", "1"));
}

#[test]
fn the_same_key_is_a_duplicate_only_with_the_same_bytes() {
    let (first, at) = (key("c", User("ann"), "k", "[1]"), Position::trusted(4));
    for (data, outcome) in [
        ("[1]", Outcome::Duplicate(at)),
        ("[2]", Outcome::Refused(Refusal::KeyReused)),
        ("[ 1]", Outcome::Refused(Refusal::KeyReused)),
    ] {
        let again = key("c", User("ann"), "k", data);
        assert_eq!((again.id, again.repeats(&first.fingerprint, at)), (first.id, outcome));
    }
}

#[test]
fn the_fingerprint_begins_the_sha256_of_the_data() {
    let abc = "ba7816bf8f01cfea";
    for mark in [key("c", Api(None), "k", "abc"), content("c", Api(None), "abc")] {
        assert_eq!(mark.fingerprint.map(|byte| format!("{byte:02x}")).concat(), abc);
        assert_eq!(mark.window, WINDOW);
    }
}

#[test]
fn content_repeats_only_for_the_same_channel_author_and_bytes() {
    assert_eq!(content("c", User("ann"), "1"), content("c", User("ann"), "1"));
    assert_all_differ(&[
        content("c", User("ann"), "1"),
        content("d", User("ann"), "1"),
        content("c", User("bob"), "1"),
        content("c", User("ann"), "1.0"),
        content("c", Api(Some("ann")), "1"),
        content("c", Api(Some("bob")), "1"),
        content("c", Api(None), "1"),
        key("c", User("ann"), "1", "1"),
    ]);
}

#[test]
fn names_cannot_run_together() {
    assert_all_differ(&[
        key("ab", User("c"), "de", "1"),
        key("a", User("bc"), "de", "1"),
        key("ab", User("cd"), "e", "1"),
        key("abc", Api(None), "de", "1"),
    ]);
}
