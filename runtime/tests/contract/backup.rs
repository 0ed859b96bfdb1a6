//! `moorline backup` and `moorline restore`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::support::*;

fn on(home: &Home, command: &str, file: &str) -> std::process::Command {
    home.moorline(&[command, file, "--data-dir", "data"])
}

#[test]
fn a_backup_under_load_holds_all_that_was_acknowledged_and_restores_elsewhere() {
    let (server, elsewhere) = (Server::start(), Home::new(""));
    let file = elsewhere.path("copy.db").display().to_string();
    let (acknowledged, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
    let mut alice = server.user("alice");
    let before = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) && alice.seq < 100_000 {
                assert_like!(alice.publish("room", alice.seq + 1), {"type": "published"});
                acknowledged.store(alice.seq, SeqCst);
            }
        });
        eventually("some are stored", || acknowledged.load(SeqCst) >= 100);
        let before = acknowledged.load(SeqCst);
        succeeds(&mut on(&server.home, "backup", &file));
        is_done.store(true, SeqCst);
        before
    });
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    succeeds(&mut on(&elsewhere, "restore", "copy.db"));
    assert_eq!(fs::read_dir(elsewhere.path("")).unwrap().count(), 3, "no file is left beside it");
    let restored = elsewhere.start();
    let kept = restored.stored("room");
    assert!(kept.len() as u64 >= before);
    assert_eq!(kept, server.stored("room")[..kept.len()]);
    assert_eq!(restored.resume(&alice).seq, kept.len() as u64);
}

#[test]
fn a_restore_sets_a_crashed_store_aside_and_readers_learn_what_was_lost() {
    let server = Server::start();
    let home = server.home.clone();
    let epoch = |server: &Server| {
        let asked = server.api_with(
            "POST /api/history",
            &[("X-API-Key", API_KEY)],
            r#"{"channel":"room"}"#,
        );
        asked.json(200)["result"]["epoch"].as_str().unwrap().to_owned()
    };
    server.fill("room", 3);
    let old_epoch = epoch(&server);
    succeeds(&mut on(&home, "backup", "copy.db"));
    let lost = server.post("room", "lost");
    assert_mentions(&fails(&mut on(&home, "restore", "copy.db")), &["locked"]);

    server.kill();
    succeeds(&mut on(&home, "restore", "copy.db"));
    let server = home.start();
    assert_eq!(server.head("room"), 3);
    assert_ne!(epoch(&server), old_epoch);
    assert_like!(server.reader("room", json!({"after": lost})).recv(), {"type": "gap", "reason": "reset"});

    server.kill();
    let entries = fs::read_dir(home.path("data")).unwrap().map(|entry| entry.unwrap().path());
    let aside = entries.filter(|path| path.is_dir()).max().unwrap().join("moorline.db");
    succeeds(&mut on(&home, "restore", aside.to_str().unwrap()));
    assert_eq!(home.start().head("room"), 4, "what was set aside is whole");
}

#[test]
fn a_store_in_an_older_format_is_copied_as_it_is() {
    let home = Home::new("");
    fs::write(home.path("old.db"), include_bytes!("../store/format-1.db")).unwrap();
    succeeds(&mut on(&home, "restore", "old.db"));
    succeeds(&mut on(&home, "backup", "copy.db"));
    // These bytes of SQLite's header are its `user_version`.
    assert_eq!(fs::read(home.path("copy.db")).unwrap()[60..64], [0, 0, 0, 1]);
    assert_eq!(home.start().post("new", 1)["offset"], 1);
}

#[test]
fn neither_harms_anything_when_it_is_given_the_wrong_file() {
    let home = Home::new("# no database");
    assert_mentions(&fails(&mut on(&home, "backup", "copy.db")), &["data/moorline.db"]);
    assert!(!home.path("copy.db").exists() && !home.path("data").exists());

    let server = home.start();
    server.flood("room");
    assert_mentions(&fails(&mut on(&home, "backup", "test.toml")), &["it exists"]);
    assert_mentions(&fails(&mut on(&home, "backup", "no/copy.db")), &["cannot write in"]);
    succeeds(&mut on(&home, "backup", "copy.db"));
    server.kill();

    let whole = fs::read(home.path("copy.db")).unwrap();
    let mut newer = whole.clone();
    // SQLite's `user_version`.
    newer[60] = 1;
    for (bytes, cause) in [
        (&[][..], "not a Moorline database"),
        (&[7; 4096], "not a database"),
        (&whole[..whole.len() / 2], "malformed"),
        (&newer, "newer"),
    ] {
        fs::write(home.path("bad.db"), bytes).unwrap();
        assert_mentions(&fails(&mut on(&home, "restore", "bad.db")), &["bad.db", cause]);
    }
    assert_eq!(home.start().head("room"), 24);
}
