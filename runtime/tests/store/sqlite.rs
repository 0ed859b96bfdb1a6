//! What concerns the embedded store alone: its files and their format.

use std::fs;
use std::path::Path;

use moorline::store::rusqlite::Connection;
use moorline::store::rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use moorline::store::{Error, FORMAT, Store};
use moorline_core::time::Now;
use tempfile::TempDir;

use crate::rig::*;

const DATABASE: &str = "moorline.db";

fn connect(dir: &TempDir) -> Connection {
    Connection::open(dir.path().join(DATABASE)).unwrap()
}

fn start(dir: &TempDir, now: Now) -> Rig {
    Rig::on(connect(dir), Default::default(), now)
}

/// The database and its log. The `-shm` file holds no data, and any reader rebuilds it.
fn files(dir: &Path) -> [Vec<u8>; 2] {
    [DATABASE, "moorline.db-wal"].map(|name| fs::read(dir.join(name)).unwrap_or_default())
}

/// Why the store does not open, which must leave its files as they were.
fn refusal(dir: &TempDir) -> Error {
    let before = files(dir.path());
    let opened = Store::open(&dir.path().join(DATABASE), Default::default(), 1, 7, START);
    assert!(files(dir.path()) == before, "the files were changed");
    opened.unwrap_err()
}

#[test]
fn a_newer_format_is_refused_untouched() {
    for was_killed in [false, true] {
        let dir = TempDir::new().unwrap();
        let newer = start(&dir, START).store.into_connection();
        newer.pragma_update(None, "user_version", FORMAT + 1).unwrap();
        newer.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, was_killed).unwrap();
        drop(newer);
        assert_eq!(files(dir.path())[1].is_empty(), !was_killed);
        assert!(matches!(refusal(&dir), Error::NewerFormat(found) if found == FORMAT + 1));
    }
}

#[test]
fn an_inherited_store_writes_nothing_until_it_is_used_and_outlasts_a_failure_of_that() {
    let (dir, config) = (TempDir::new().unwrap(), crate::backlog::hooked(&["*"]));
    let mut old = Rig::on(connect(&dir), config.into(), START);
    ["a", "b"].into_iter().for_each(|channel| _ = old.publish(channel, "x"));
    let (before, config) = (files(dir.path()), std::sync::Arc::new(crate::backlog::hooked(&["a"])));
    let store = Store::inherit(&dir.path().join(DATABASE), config.clone(), 1, 7, START).unwrap();
    assert!(files(dir.path()) == before && old.lag() == [2, 2, 0]);

    let mut new = Rig::around(crate::backend::Backend::Sqlite(store.into()), config, START);
    new.allow_writes(false);
    assert!(matches!(new.ask(Request::Probe), Reply::Failed));
    new.allow_writes(true);
    assert_eq!(new.lag(), [1, 1, 0]);
}

#[test]
fn a_foreign_file_is_refused_untouched() {
    let dir = TempDir::new().unwrap();
    connect(&dir).execute_batch("CREATE TABLE recipes (name)").unwrap();
    assert!(matches!(refusal(&dir), Error::Foreign));
    fs::write(dir.path().join(DATABASE), "not a database\n".repeat(100)).unwrap();
    assert!(refusal(&dir).to_string().contains("not a database"));
}

/// `format-1.db` must never be made again: it stands for the files that users have.
///
/// Ann's session published "old" with that key, and had a `seq` refused. She acknowledged the
/// message, and Bob was revoked. After a fold she published "new" with that key, which is only in
/// the journal.
#[test]
fn format_1_opens_whole() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join(DATABASE), include_bytes!("format-1.db")).unwrap();
    let rows = connect(&dir).query_row("SELECT count(*) FROM journal", (), |row| row.get(0));
    assert_eq!(rows, Ok(1));
    let [ann, bob] = ["ann", "bob"].map(|user| Rig::new().token(user));

    let mut rig = start(&dir, START + HOUR);
    assert_eq!(rig.kept("c"), ["old", "new"]);
    let sql = "SELECT user, sessions, cursors FROM holdings WHERE user = 'ann'";
    let holdings = rig.store.embedded().connection().query_row(sql, (), |row| row.try_into());
    assert_eq!(holdings, Ok(("ann".to_owned(), 1, 1)));
    for (key, offset) in [("old", 1), ("new", 2)] {
        assert_eq!(inside!(rig.publish_keyed("c", key), Outcome::Duplicate).offset, offset);
    }
    assert_eq!(rig.read("c", Start::Cursor(cursor()), 0, 0).asked.offset, 1);
    let session = inside!(rig.ask(Request::Load(hold(1).session)), Reply::Session);
    assert_eq!((&*session.user, session.rights_for), ("ann", DAY - HOUR));
    let outcomes = rig.append(Some((hold(1), 2)), &[("c", "next", None); 3]);
    assert!(matches!(outcomes[..], [Outcome::Refused(_), Outcome::Repeat, Outcome::Stored(_)]));
    assert_eq!([rig.open(&ann), rig.open(&bob)], [Err(TokenError::Used), Err(TokenError::Revoked)]);
    rig.pass(DAY - HOUR);
    assert_eq!(rig.kept("c"), ["new", "next"]);
}

#[test]
fn expiry_goes_in_small_steps_and_gives_the_space_back() {
    let dir = TempDir::new().unwrap();
    let (mut rig, data) = (start(&dir, START), "x".repeat(5000));
    let names: Vec<_> = (0..1200).map(|index| format!("c{index}")).collect();
    let batch: Vec<_> = names.iter().map(|name| (&**name, &*data, Some(&**name))).collect();
    rig.append(None, &batch);
    rig.pass(3 * SECOND);
    let size = || files(dir.path()).iter().map(Vec::len).sum::<usize>();
    let rows = |rig: &mut Rig| {
        ["runs", "marks"].map(|table| {
            let sql = format!("SELECT count(*) FROM {table}");
            rig.store
                .embedded()
                .connection()
                .query_row(&sql, (), |row| row.get::<_, u32>(0))
                .unwrap()
        })
    };
    let full = size();
    assert_eq!(rows(&mut rig), [1200, 15]);

    rig.now = rig.now + 2 * DAY;
    rig.execute(Vec::new());
    assert!((600..1200).contains(&rows(&mut rig)[0]));
    (0..3).for_each(|_| rig.pass(SECOND));
    assert_eq!(rows(&mut rig), [0; 2]);
    assert!(size() < full / 4, "{} of {full} bytes", size());
}
