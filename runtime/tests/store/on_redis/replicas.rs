//! Nothing leaves a node before the replicas have it, and a failover loses nothing that has.

use std::io::{Read, Write};
use std::net::TcpStream;

use moorline_core::config::Config;
use moorline_core::position::GapReason;
use rustix::process::Signal;

use super::refusal;
use crate::backend::{Place, settings};
use crate::redis::{Redis, free_port, wait};
use crate::rig::*;

#[test]
#[ignore = "needs Redis"]
fn no_answer_notice_or_read_shows_what_a_replica_lacks() {
    let primary = Redis::durable();
    let (replica, mut place) = (primary.replica(), Place::of(primary));
    let [mut watcher, mut reader, mut writer] =
        [(); 3].map(|()| Rig::at(place.clone(), Config::default()));
    watcher.ask(Request::Heads(vec!["c".into()]));
    writer.publish("c", "1");
    assert!(matches!(watcher.notices()[..], [Notice::Appended(..)]));

    replica.signal(Signal::STOP);
    place.settings.replicas = Some(0);
    Rig::at(place, Config::default()).publish("c", "2");
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(writer.fails("3")));
        scope.spawn(|| assert!(watcher.notices().iter().all(|it| matches!(it, Notice::Doubt))));
        assert!(matches!(reader.ask(Request::Heads(vec!["c".into()])), Reply::Failed));
    });
    replica.signal(Signal::CONT);
    writer.publish_at_last("4");
    assert_eq!(reader.kept("c"), ["1", "2", "3", "4"]);
}

#[test]
#[ignore = "needs Redis"]
fn a_backup_that_is_under_way_is_not_waited_for() {
    let primary = Redis::durable();
    primary.run("CONFIG SET repl-diskless-sync yes repl-diskless-sync-delay 600");
    let mut backup = TcpStream::connect(("127.0.0.1", primary.port)).unwrap();
    backup.write_all(b"REPLCONF capa eof\r\n").unwrap();
    backup.read_exact(&mut [0; b"+OK\r\n".len()]).unwrap();
    backup.write_all(b"SYNC\r\n").unwrap();
    primary.await_info("state=wait_bgsave");
    let mut rig = Rig::at(Place::of(primary), Config::default());
    assert_eq!(rig.publish("c", "1").offset, 1);
}

#[test]
#[ignore = "needs Redis"]
fn a_notice_is_passed_on_only_after_redis_has_answered_since() {
    let place = Place::of(Redis::durable());
    let [mut watcher, mut writer] = [(); 2].map(|()| Rig::at(place.clone(), Config::default()));
    watcher.ask(Request::Heads(vec!["c".into()]));
    let mut notices_and_pings = || {
        place.server.run("CONFIG RESETSTAT");
        let notices = watcher.notices().len();
        let stats: String = place.server.ask("INFO commandstats");
        let calls = stats.split_once("cmdstat_ping:calls=").unwrap().1.split_once(',').unwrap().0;
        (notices, calls.parse::<u32>().unwrap())
    };
    let (notices, pings) = notices_and_pings();
    assert_eq!(notices, 0);
    writer.publish("c", "1");
    assert_eq!(notices_and_pings(), (1, pings + 1));
}

#[test]
#[ignore = "needs Redis"]
fn sentinel_leads_to_the_new_primary_which_has_all_that_was_answered() {
    let mut primary = Redis::durable();
    let replicas = [primary.replica(), primary.replica()];
    let sentinel = primary.sentinel("sentinel down-after-milliseconds main 300");
    sentinel.await_info("slaves=2");
    let url = |name| {
        format!("redis+sentinel://127.0.0.1:{},127.0.0.1:{}/{name}", free_port(), sentinel.port)
    };
    assert!(refusal(&settings(&url("other"))).contains("knows no primary of that name"));
    let mut rig =
        Rig::at(Place { settings: settings(&url("main")), ..Place::new() }, Config::default());
    let hold = rig.session("ann");
    rig.append(Some((hold, 1)), &[("c", "1", None)]);

    primary.kill();
    rig.publish_at_last("2");
    assert_eq!(rig.append(Some((hold, 1)), &[("c", "1", None)]), [Outcome::Repeat]);
    assert_eq!(rig.kept("c"), ["1", "2"]);
    assert!(replicas.iter().all(|it| it.ask::<usize>("XLEN moorline:log:c") == 2));
}

#[test]
#[ignore = "needs Redis"]
fn a_failover_on_demand_loses_nothing_though_the_old_primary_keeps_a_replica_for_a_while() {
    let primary = Redis::durable();
    let (_replicas, sentinel) = ([primary.replica(), primary.replica()], primary.sentinel(""));
    wait("it knows both", || {
        let replicas: Vec<Vec<String>> = sentinel.ask("SENTINEL replicas main");
        replicas.concat().windows(2).filter(|it| *it == ["master-link-status", "ok"]).count() == 2
    });
    let url = format!("redis+sentinel://127.0.0.1:{}/main", sentinel.port);
    let mut rig = Rig::at(Place { settings: settings(&url), ..Place::new() }, Config::default());
    sentinel.run("SENTINEL FAILOVER main");
    let mut answered = Vec::new();
    wait("the new primary has answered", || {
        let has_switched = !sentinel.ask::<String>("INFO").contains(&format!(":{},", primary.port));
        answered.push(answered.len().to_string());
        // Each time with a survey, which sees that a replica has left.
        rig.now = rig.now + SECOND;
        rig.execute(Vec::new());
        rig.publish_at_last(&answered[answered.len() - 1]);
        has_switched
    });
    assert_eq!(rig.kept("c"), answered);
}

#[test]
#[ignore = "needs Redis"]
fn under_sentinel_a_primary_whose_replica_was_promoted_acknowledges_nothing() {
    let primary = Redis::durable();
    let (replica, sentinel) = (primary.replica(), primary.sentinel(""));
    let url = format!("redis+sentinel://127.0.0.1:{}/main", sentinel.port);
    let mut rig = Rig::at(Place { settings: settings(&url), ..Place::new() }, Config::default());
    sentinel.signal(Signal::STOP);
    replica.run("REPLICAOF NO ONE");
    primary.await_info("connected_slaves:0");
    sentinel.signal(Signal::CONT);
    rig.pass(SECOND);
    assert!(rig.fails("x"));
}

#[test]
#[ignore = "needs Redis"]
fn after_a_rollback_no_id_comes_again_and_a_reader_who_was_ahead_gets_a_reset() {
    let mut rig = Rig::at(Place::new(), Config::default());
    let (kept, server) = (rig.publish("c", "kept"), rig.store.place().server.clone());
    let keys: Vec<String> = server.ask("KEYS *");
    keys.iter().for_each(|key| server.run(&format!("COPY {key} old{key}")));
    let lost = rig.publish("c", "lost");
    rig.describe("c");
    keys.iter().for_each(|key| server.run(&format!("RENAME old{key} {key}")));

    let is_doubt = |event: &Event| matches!(event, Event::Notice(Notice::Doubt));
    wait("it doubts", || rig.execute(vec![Request::Revocations(0)]).iter().any(is_doubt));
    let new = rig.publish("c", "new");
    assert!(new.offset == lost.offset && new.id > lost.id);
    let gap = rig.read("c", Start::After(lost), 9, 999).gap().unwrap();
    assert_eq!((gap.reason, gap.position), (GapReason::Reset, kept));
}
