//! A disk that really fills: a small tmpfs, mounted in a mount namespace of the test's own.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::process::Command;

use rustix::process::Signal;

use crate::support::*;

const INSIDE: &str = "MOORLINE_TEST_IN_NAMESPACE";

/// Runs `test` in a copy of this process that may mount, with a data directory of this `size`.
fn on_small_disk(size: &str, config: &str, test: impl FnOnce(Home)) {
    if std::env::var_os(INSIDE).is_none() {
        let mut again = Command::new("unshare");
        again.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap());
        again.args(["--ignored", "--exact", std::thread::current().name().unwrap()]);
        let output = again.env(INSIDE, "1").output().expect("`unshare` is installed");
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        return assert!(output.status.success() && said.contains(" 1 passed"), "{said}");
    }
    let home = Home::new(config);
    let data = home.path("data");
    fs::create_dir(&data).unwrap();
    let options = format!("size={size}");
    succeeds(Command::new("mount").args(["-t", "tmpfs", "-o", &options, "tmpfs"]).arg(&data));
    test(home.clone());
    succeeds(Command::new("umount").arg(&data));
}

/// Another program takes every byte that is free.
fn hog(home: &Home) {
    let mut file = File::options().append(true).create(true).open(home.path("data/hog")).unwrap();
    let error = io::copy(&mut io::repeat(1), &mut file).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
}

/// The same beside a running server, at a moment when that has not given its reserve up for a write.
fn hog_beside(server: &mut Server) {
    eventually("the reserve is held", || {
        server.process.signal(Signal::STOP);
        let is_held = fs::metadata(server.home.path("data/reserve")).unwrap().len() > 0;
        if is_held {
            hog(&server.home);
        }
        server.process.signal(Signal::CONT);
        is_held
    });
}

/// Publishes in bursts until one is refused whole, and gives the answers that said "stored".
fn fill(conn: &mut Conn, size: usize, burst: u64) -> Vec<Value> {
    let mut stored = Vec::new();
    loop {
        let before = stored.len();
        for seq in conn.seq + 1..=conn.seq + burst {
            let key = json!({"headers": {"Idempotency-Key": seq.to_string()}});
            conn.send(merged(publish(seq, "c", sized(size)), key));
        }
        conn.seq += burst;
        for answer in (0..burst).map(|_| conn.recv()) {
            match answer["type"].as_str() {
                Some("published") => stored.push(position(&answer)),
                _ => assert_like!(answer, {"op": "publish", "code": 507}),
            }
        }
        if stored.len() == before {
            return stored;
        }
    }
}

fn assert_only_publishes_are_refused(server: &Server, user: &str) {
    assert_like!(server.user(user).publish("c", 1), {"code": 507});
    server.api("POST /v1/channels/c/messages", "1").error(507);
    assert_all_else_goes_on(server, user);
}

/// Connects, resumes, reads and acks.
fn assert_all_else_goes_on(server: &Server, user: &str) {
    let mut conn = server.resume(&server.user(user));
    let head = server.head("c");
    let start = json!({"cursor": "phone", "after": {"offset": head - 1}});
    assert_like!(conn.subscribe("c", start), {"type": "subscribed"});
    conn.expect_messages([head]);
    assert_like!(conn.ask(json!({"type": "ack", "channel": "c", "offset": head})), {"offset": head});
    assert_eq!(server.api("GET /readyz", "").status, 200);
}

fn assert_kept(server: &Server, acknowledged: &[Value]) {
    assert!(server.stored("c").iter().map(position).eq(acknowledged.iter().cloned()));
}

#[test]
#[ignore = "needs `unshare` and the right to mount in a namespace"]
fn a_disk_that_publishes_fill_loses_nothing_and_serves_all_else() {
    on_small_disk("16m", "", |home| {
        let mut server = home.start();
        let mut acknowledged = Vec::new();
        for (size, burst) in [(MIB, 3), (300, 100)] {
            for n in 0..50 {
                // A fold may give a little room back, and that is filled too.
                acknowledged.extend(fill(&mut server.user(&format!("{size}-{n}")), size, burst));
                assert_all_else_goes_on(&server, &format!("u{n}"));
            }
            server.process.await_log(&["disk is full"]);
            server = server.restart();
            assert_kept(&server, &acknowledged);

            succeeds(Command::new("mount").args(["-o", "remount,size=24m"]).arg(home.path("data")));
        }
        assert!(acknowledged.len() > 5000, "{}", acknowledged.len());
    });
}

#[test]
#[ignore = "needs `unshare` and the right to mount in a namespace"]
fn a_disk_that_another_program_fills_loses_nothing_even_across_a_start() {
    on_small_disk("16m", "", |home| {
        let mut server = home.start();
        let mut acknowledged = server.fill("c", 100);
        for restart in [None, Some(Signal::KILL), Some(Signal::TERM)] {
            if let Some(signal) = restart {
                server.process.signal(signal);
                server.process.wait();
                hog(&home);
                server = home.start();
            }
            for n in 0..50 {
                // It comes back for whatever has been freed.
                hog_beside(&mut server);
                assert_only_publishes_are_refused(&server, &format!("u{n}"));
            }
            assert_kept(&server, &acknowledged);
        }
        fs::remove_file(home.path("data/hog")).unwrap();
        acknowledged.push(position(&server.user("ann").publish("c", 1)));
        server.process.await_log(&["room again"]);
        assert_kept(&server.restart(), &acknowledged);
    });
}

#[test]
#[ignore = "needs `unshare` and the right to mount in a namespace"]
fn a_disk_that_fills_under_load_answers_every_publish_truly() {
    on_small_disk("64m", "", |home| {
        let mut server = home.start();
        let mut conn = server.user("ann");
        let acknowledged = std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually("the journal is busy", || server.head("c") > 3000);
                hog_beside(&mut server);
            });
            fill(&mut conn, 100, 20)
        });
        assert_only_publishes_are_refused(&server, "bob");
        assert_kept(&server.restart(), &acknowledged);
    });
}

#[test]
#[ignore = "needs `unshare` and the right to mount in a namespace"]
fn expiry_goes_on_on_a_full_disk_and_ends_the_refusals() {
    on_small_disk("16m", "", |home| {
        let server = home.start();
        let kept = server.post("kept", 1);
        fill(&mut server.user("ann"), 100 * KIB, 5);
        server.kill();
        hog(&home);
        home.configure("[[channels]]\npattern = 'c'\nretention = '1s'");
        let server = home.start();
        let mut conn = server.user("ann");
        eventually("there is room", || conn.publish("other", sized(100 * KIB))["code"] != 507);
        assert_like!(json!(server.stored("kept")), [kept]);
        assert_eq!(server.head("other"), 1);
    });
}
