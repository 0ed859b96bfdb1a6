//! A store on a small disk, which is real files and a count of their bytes.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use moorline::store::rusqlite::Connection;
use moorline::store::{Disk, Survey};
use moorline_core::config::Config;
use moorline_core::refusal::Refusal;
use moorline_core::store::Signaller;
use tempfile::TempDir;

use crate::rig::*;

const MIB: u64 = 1024 * 1024;
const CAPACITY: u64 = 16 * MIB;
const FULL: Outcome = Outcome::Refused(Refusal::StorageFull);

#[derive(Clone, Debug)]
struct SmallDisk {
    dir: PathBuf,
    /// The reserve, and what another program has taken.
    taken: Arc<Mutex<(u64, u64)>>,
}

impl Disk for SmallDisk {
    fn survey(&mut self) -> Option<Survey> {
        let length = |name| fs::metadata(self.dir.join(name)).unwrap().len();
        let (database, (reserved, other)) = (length("db"), *self.taken.lock().unwrap());
        let free = CAPACITY.checked_sub(database + length("db-wal") + reserved + other);
        Some(Survey { capacity: CAPACITY, free: free.expect("it overflowed"), reserved, database })
    }

    fn reserve(&mut self, bytes: u64) {
        self.taken.lock().unwrap().0 = bytes;
    }
}

fn start() -> (Rig, SmallDisk, TempDir) {
    start_with(Config::default())
}

fn start_with(config: Config) -> (Rig, SmallDisk, TempDir) {
    let dir = TempDir::new().unwrap();
    let connection = Connection::open(dir.path().join("db")).unwrap();
    let mut rig = Rig::on(connection, config.into(), START);
    let disk = SmallDisk { dir: dir.path().into(), taken: Arc::default() };
    rig.store.embedded().set_disk(Box::new(disk.clone()));
    (rig, disk, dir)
}

#[test]
fn messages_of_any_shape_stop_short_of_the_reserve_and_go_on_after_expiry() {
    // The bytes of a message and the messages in a commit. Each has a channel and a key of its own.
    for (size, count) in [(1_000_000, 12), (3000, 300), (1, 3000)] {
        let ((mut rig, mut disk, _dir), data) = (start(), "x".repeat(size));
        let mut stored = 0;
        for round in 0.. {
            let names: Vec<_> = (0..count).map(|n| format!("{n}.{round}")).collect();
            let batch: Vec<_> = names.iter().map(|name| (&**name, &*data, Some(&**name))).collect();
            let outcomes = rig.append(None, &batch);
            rig.settle();
            stored += outcomes.iter().filter(|&&outcome| outcome != FULL).count();
            if outcomes[0] == FULL {
                break;
            }
        }
        let survey = disk.survey().unwrap();
        assert!(survey.reserved == CAPACITY / 4 && survey.database > CAPACITY / 3, "{survey:?}");
        assert_eq!(rig.kept("0.0"), [&*data], "one of {stored}");

        rig.pass(2 * DAY);
        (0..200).for_each(|_| rig.pass(SECOND));
        rig.publish("c", &data);
    }
}

#[test]
fn space_that_another_program_takes_and_gives_back_stops_and_starts_publishes() {
    let (mut rig, mut disk, _dir) = start();
    let first = rig.publish_keyed("c", "key");
    disk.taken.lock().unwrap().1 = disk.clone().survey().unwrap().free - MIB;
    assert_eq!(rig.publish_keyed("c", "other"), FULL);
    assert_eq!(rig.publish_keyed("c", "key"), Outcome::Duplicate(inside!(first, Outcome::Stored)));
    rig.session("ann");

    disk.taken.lock().unwrap().1 = 0;
    inside!(rig.publish_keyed("c", "other"), Outcome::Stored);
    assert_eq!(disk.survey().unwrap().reserved, CAPACITY / 4);
}

#[test]
fn a_commit_that_finds_the_disk_full_is_made_again_without_its_messages() {
    let (mut rig, mut disk, _dir) = start();
    let (hold, first) = (rig.session("ann"), rig.publish("c", "first"));
    rig.allow_growth(false);
    let events = rig.execute(vec![
        Request::Ack(hold, "c".into(), cursor(), first),
        rig.batch(Some((hold, 1)), &[("c", &"x".repeat(100_000), None)]),
    ]);
    let [Event::Reply(Reply::Cursor(at)), Event::Reply(Reply::Appended(_, outcomes))] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!((*at, &outcomes[..]), (first, &[FULL][..]));
    assert_eq!(disk.survey().unwrap().reserved, CAPACITY / 4);
    assert_eq!(rig.publish("c", "next").offset, 2);
}

#[test]
fn expiry_that_a_full_disk_has_undone_is_done_again_in_the_same_commit() {
    let (mut rig, _disk, _dir) = start();
    rig.publish("old", "x");
    rig.pass(DAY - SECOND);
    rig.now = rig.now + SECOND;
    rig.allow_growth(false);
    // Small messages are written after the step of expiry.
    let data = "x".repeat(100);
    assert_eq!(rig.append(None, &[("c", &*data, None); 1000]), [FULL; 1000]);
    // A read would hide an expired message whether or not it is there.
    let sql = "SELECT count(*) FROM runs WHERE channel = 'old'";
    assert_eq!(rig.store.embedded().connection().query_row(sql, (), |row| row.get(0)), Ok(0));
}

#[test]
fn a_signal_counts_once_although_its_commit_is_made_again() {
    let mut config = Config::default();
    config.quotas.signals = 3;
    let (mut rig, _disk, _dir) = start_with(config);
    let from = Signaller { hold: rig.session("ann"), user: "ann".into(), needs_membership: false };
    let signal = || Request::Signal(Some(from.clone()), "c".into(), "1".into());
    inside!(rig.execute(vec![signal()]).remove(0), Event::Reply);
    rig.allow_growth(false);
    let large = rig.batch(None, &[("c", &"x".repeat(100_000), None)]);
    let events = rig.execute(vec![signal(), signal(), signal(), large]);
    let replies = Vec::from_iter(events.into_iter().map(|event| inside!(event, Event::Reply)));
    let [Reply::Done, Reply::Done, Reply::TooOften, Reply::Appended(_, outcomes)] = &replies[..]
    else {
        panic!("{replies:?}");
    };
    assert_eq!(outcomes[..], [FULL]);
}

#[test]
fn messages_over_their_quota_take_no_room_from_others_in_the_commit() {
    let mut config = Config::default();
    config.quotas.publish_size = 1000;
    let ((mut rig, _disk, _dir), data) = (start_with(config), "x".repeat(1_000_000));
    let (hold, message) = (rig.session("ann"), ("c", &*data, None));
    let events =
        rig.execute(vec![rig.batch(Some((hold, 1)), &[message; 16]), rig.batch(None, &[message])]);
    let [Event::Reply(Reply::Appended(_, anns)), Event::Reply(Reply::Appended(_, others))] =
        &events[..]
    else {
        panic!("{events:?}");
    };
    inside!(others[0], Outcome::Stored);
    assert_eq!(anns[..], [Outcome::Refused(Refusal::OverQuota); 16]);
}
