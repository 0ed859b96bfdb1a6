//! Nothing of an erased message stays in the store's files, wherever it has been.

use std::collections::BTreeSet;
use std::fs;

use moorline::store::rusqlite::Connection;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

use crate::rig::*;

fn start(dir: &TempDir) -> Rig {
    Rig::on(Connection::open(dir.path().join("db")).unwrap(), Default::default(), START)
}

/// Gives the steps that it took.
fn erase(rig: &mut Rig, channel: &str, through: u64) -> usize {
    match rig.ask(Request::Erase(channel.into(), through)) {
        Reply::Erased { is_wiped: true } => 1,
        Reply::Unfinished(_) => 1 + erase(rig, channel, through),
        other => panic!("{other:?}"),
    }
}

/// A message that says all along which it is.
fn marked(channel: usize, offset: u64, marks: usize) -> String {
    format!("<~{channel:02}{offset:04}~>").repeat(marks)
}

/// The channel and offset of each message that has a mark in any file.
fn traces(dir: &TempDir) -> BTreeSet<(usize, u64)> {
    let mut found = BTreeSet::new();
    for file in fs::read_dir(dir).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let digits = text.split("<~").filter_map(|rest| rest.get(..8)?.strip_suffix("~>"));
        found.extend(digits.map(|it| (it[..2].parse().unwrap(), it[2..].parse().unwrap())));
    }
    found
}

/// Rows of many sizes, deleted in no order, make SQLite move the others from page to page.
#[test]
fn no_trace_is_left_of_messages_that_were_journalled_folded_and_moved_about() {
    const CHANNELS: usize = 40;
    let (dir, mut rng) = (TempDir::new().unwrap(), ChaCha8Rng::seed_from_u64(1));
    let (mut rig, mut heads, mut floors) = (start(&dir), [0; CHANNELS], [0; CHANNELS]);
    for round in 0..200 {
        let mut batch = Vec::new();
        for channel in (0..50).map(|_| rng.random_range(0..CHANNELS)).collect::<Vec<_>>() {
            heads[channel] += 1;
            let marks = [2, 3, 10, 20, 90, 600][rng.random_range(0..6)];
            batch.push((channel.to_string(), marked(channel, heads[channel], marks)));
        }
        let batch: Vec<_> = batch.iter().map(|(to, data)| (&**to, &**data, None)).collect();
        rig.append(None, &batch);
        rig.pass(SECOND);
        if round > 100 {
            let channel = rng.random_range(0..CHANNELS);
            floors[channel] = rng.random_range(floors[channel]..=heads[channel]);
            erase(&mut rig, &channel.to_string(), floors[channel]);
        }
        if round % 20 == 19 {
            let traces = traces(&dir);
            assert_eq!(traces.iter().find(|&&(channel, offset)| offset <= floors[channel]), None);
            assert!(traces.len() > 900, "the search finds what is there");
        }
    }
    rig = rig.crash(SECOND);
    for channel in 0..CHANNELS {
        let kept = rig.kept(&channel.to_string());
        let expected = (floors[channel] + 1..=heads[channel]).map(|at| marked(channel, at, 2));
        assert!(kept.iter().map(|data| data[..20].to_owned()).eq(expected));
    }
}

#[test]
fn a_crash_does_not_bring_back_what_was_only_in_the_journal_or_lose_its_neighbours() {
    let dir = TempDir::new().unwrap();
    let (mut rig, data) = (start(&dir), [(0, 1), (1, 1), (0, 2)].map(|(c, at)| marked(c, at, 1)));
    let batch = [("c", &*data[0], Some("key")), ("cc", &data[1], None), ("c", &data[2], None)];
    let first = inside!(rig.append(None, &batch)[0], Outcome::Stored);
    assert_eq!(traces(&dir).len(), 3);
    erase(&mut rig, "c", 1);
    assert_eq!(traces(&dir), [(0, 2), (1, 1)].into());

    rig = rig.crash(SECOND);
    assert_eq!([rig.kept("c"), rig.kept("cc")], [[&*data[2]], [&*data[1]]]);
    assert_eq!(rig.append(None, &batch[..1]), [Outcome::Duplicate(first)], "its key still holds");
}

#[test]
fn a_long_channel_is_erased_in_steps() {
    let (mut rig, data) = (Rig::new(), "x".repeat(1_000_000));
    rig.append(None, &[("c", &*data, None); 30]);
    assert!(erase(&mut rig, "c", 29) > 2);
    assert_eq!(rig.describe("c").oldest, 30);
}

#[test]
fn while_another_program_reads_the_files_they_are_not_said_to_be_wiped() {
    let dir = TempDir::new().unwrap();
    let mut rig = start(&dir);
    rig.publish("c", &marked(0, 1, 1));
    let backup = Connection::open(dir.path().join("db")).unwrap();
    backup.execute_batch("BEGIN; SELECT * FROM meta").unwrap();
    assert!(matches!(rig.ask(Request::Erase("c".into(), 1)), Reply::Erased { is_wiped: false }));
    assert!(rig.kept("c").is_empty());

    backup.execute_batch("COMMIT").unwrap();
    erase(&mut rig, "c", 1);
    assert_eq!(traces(&dir), [].into());
}
